//! The agent that a Job runs on its node.

use std::process::ExitCode;

use clap::Parser;

/// Runs masterless Puppet on a Kubernetes node. Only the linuxaid-agents operator starts it, as a Job.
#[derive(Parser)]
#[command(version)]
struct Arguments {}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<ExitCode> {
    Arguments::parse();
    linuxaid_node::job::run().await
}
