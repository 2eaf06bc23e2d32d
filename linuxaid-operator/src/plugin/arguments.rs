//! The command line.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum, ValueHint};

use linuxaid_core::{hash::RevisionId, labels, status::State, view::access::KeyQuery};

use super::wording;

/// See and steer the nodes that linuxaid-agents manages.
#[derive(Parser)]
#[command(name = "kubectl-linuxaid", bin_name = "kubectl linuxaid", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster options")]
pub struct Connection {
    /// The release's namespace; found by itself where there is one release
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig file, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub impersonate: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Cluster(ClusterCommand),
    /// Check values files without a cluster
    Validate(ValuesFiles),
    /// Show a node's Hiera data and where each value comes from, without a cluster; -o json prints the data alone
    Explain(Explain),
    /// Print a shell's completion script for kubectl-linuxaid
    Completion { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Show the pools and their nodes, worst first, or one node in detail
    Status(Status),
    /// Show pending changes; exits 0 for none, 2 for changes, 1 for errors or an unfinished preview
    Plan(Plan),
    /// Let a pool enforce the revision that awaits approval
    Approve {
        /// The revision that `plan` shows
        revision: RevisionId,
        /// The pool, where several have this revision
        #[arg(long)]
        pool: Option<String>,
    },
    /// Keep a pool's revision from reaching more nodes, or stop all runs on a node
    Pause(Target),
    /// End a pause, and retry a halted rollout
    Resume(Target),
    /// Run Puppet now; bypasses no approval, halt or window
    Run(Run),
    /// Print the log of a node's Job, or its saved result once the Job is gone
    Logs {
        node: String,
        /// Stream the log until the run ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Show a node's last ten outcomes
    History {
        node: String,
        #[command(flatten)]
        output: Output,
    },
    /// Show who can log in where
    Access(Access),
    /// Take SSH keys off every node until `unrevoke`; exits 0 once all nodes confirm, 2 if one does not, 1 for errors
    Revoke(Revoke),
    /// Let revoked SSH keys in again
    Unrevoke {
        /// A public key, a fingerprint, or a file of those; - is standard input
        #[arg(value_name = "KEY", value_hint = ValueHint::FilePath, required = true)]
        keys: Vec<String>,
    },
    /// Serve a read-only web page of the fleet on this machine
    Dashboard {
        /// The port on 127.0.0.1; 0 picks a free one
        #[arg(long, default_value_t = 8484)]
        port: u16,
    },
}

#[derive(Args)]
pub struct Status {
    #[arg(conflicts_with_all = ["pool", "selector", "state"])]
    pub node: Option<String>,
    #[command(flatten)]
    pub nodes: Nodes,
    /// Only nodes in this state
    #[arg(long, value_parser = wording::parse_state)]
    pub state: Option<State>,
    /// Keep the view up to date
    #[arg(short, long)]
    pub watch: bool,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    pub nodes: Nodes,
    #[command(flatten)]
    pub wait: Wait,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
#[group(multiple = false)]
pub struct Target {
    /// The pool, where there are several
    #[arg(long)]
    pub pool: Option<String>,
    /// Every pool
    #[arg(long)]
    pub all: bool,
    /// One node, in place of a pool
    #[arg(long)]
    pub node: Option<String>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).multiple(true).args(["names", "pool", "selector", "all"]))]
pub struct Run {
    #[arg(value_name = "NODE", conflicts_with_all = ["pool", "selector"])]
    pub names: Vec<String>,
    #[command(flatten)]
    pub nodes: Nodes,
    /// Every node
    #[arg(long, conflicts_with_all = ["names", "pool", "selector"])]
    pub all: bool,
    /// Only report, even in an enforcing pool
    #[arg(long)]
    pub report_only: bool,
    /// Log at Puppet's debug level
    #[arg(long)]
    pub debug: bool,
    #[command(flatten)]
    pub wait: Wait,
}

#[derive(Args)]
pub struct Access {
    /// Only this account
    #[arg(long)]
    pub user: Option<String>,
    /// Only this key: a public key or its file, a fingerprint, or a part of a comment
    #[arg(long, value_parser = parse_key)]
    pub key: Option<KeyQuery>,
    #[command(flatten)]
    pub nodes: Nodes,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).args(["keys", "user"]))]
pub struct Revoke {
    /// A public key, a fingerprint, or a file of those; - is standard input
    #[arg(value_name = "KEY", value_hint = ValueHint::FilePath)]
    pub keys: Vec<String>,
    /// Every key that this account has on any node
    #[arg(long)]
    pub user: Option<String>,
    /// With --user, go ahead although the account's keys may be other people's
    #[arg(long)]
    pub yes: bool,
    /// Exit once the keys are stored, without the nodes' answers
    #[arg(long)]
    pub no_wait: bool,
    /// How long to wait for the nodes
    #[arg(long, default_value = "10m", value_parser = parse_timeout, conflicts_with = "no_wait")]
    pub timeout: Duration,
}

#[derive(Args)]
pub struct ValuesFiles {
    /// A values file, or - for standard input; several merge as in Helm
    #[arg(short = 'f', long = "values", value_name = "FILE", required = true)]
    pub paths: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    pub files: ValuesFiles,
    /// The node's name
    #[arg(long)]
    pub node: String,
    /// A label of the node; give it several times, or as `kubectl get node --show-labels` prints them
    #[arg(long = "label", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = labels::parse)]
    pub labels: Vec<(String, String)>,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Nodes {
    /// Only this pool
    #[arg(long)]
    pub pool: Option<String>,
    /// Only Nodes that match this label selector
    #[arg(short = 'l', long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub selector: Option<String>,
}

#[derive(Args)]
pub struct Wait {
    /// Wait until every reachable node has answered
    #[arg(long = "wait")]
    pub enabled: bool,
    /// How long to wait
    #[arg(long, default_value = "30m", value_parser = parse_timeout, requires = "enabled")]
    pub timeout: Duration,
}

#[derive(Args)]
pub struct Output {
    /// The output format; wide shortens nothing
    #[arg(short = 'o', long = "output", default_value = "text", hide_default_value = true)]
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[value(hide = true)]
    Text,
    Wide,
    Json,
    Yaml,
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let duration = linuxaid_core::settings::duration::parse(text).ok().and_then(|duration| duration.try_into().ok());
    duration.ok_or("give a duration with its unit, such as 90s")
}

fn parse_key(text: &str) -> Result<KeyQuery, String> {
    // A path that was taken for a part of a comment would wrongly find nothing.
    let is_path = text.ends_with(".pub")
        || text.starts_with(['/', '.', '~'])
        || (text.contains(['.', '/']) && Path::new(text).is_file());
    if !is_path {
        return text.parse::<KeyQuery>().map_err(|error| error.to_string());
    }
    let line = std::fs::read_to_string(text).map_err(|error| format!("cannot read the file: {error}"))?;
    match line.parse() {
        Ok(exact @ KeyQuery::Exact(_)) => Ok(exact),
        _ => Err("the file holds no SSH public key".to_owned()),
    }
}
