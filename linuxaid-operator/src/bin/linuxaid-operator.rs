//! The operator.

use std::process::ExitCode;

use clap::Parser;
use linuxaid_operator::service::{self, Options};

fn main() -> anyhow::Result<ExitCode> {
    let options = Options::parse();
    options.start_log();
    // One thread does all that 5,000 nodes need, and each further one would cost an allocator arena.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(service::run(options));
    // A git call that hangs must not hold up the exit.
    runtime.shutdown_background();
    Ok(result.inspect_err(|error| tracing::error!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}
