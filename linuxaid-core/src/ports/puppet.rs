//! The port to `puppet apply`.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use async_trait::async_trait;

use crate::{
    assignment::Mode,
    ports::host::Exit,
    reason::Problem,
    report::{LogEntry, Report},
};

/// Puppet on the node.
#[cfg_attr(feature = "testing", mockall::automock)]
#[async_trait]
pub trait Puppet: Send + Sync {
    /// Runs Puppet once. In report-only, fails with `GuardInactive` unless nothing can be changed.
    ///
    /// An error means that no catalog was applied.
    async fn apply(&self, request: &Apply) -> Result<Applied, Problem>;
}

/// An installed Puppet agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Agent {
    /// The Ruby that it runs on.
    pub ruby: &'static str,
    /// Its `puppet` script.
    pub puppet: &'static str,
}

/// One run of `puppet apply`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Apply {
    /// The agent to run.
    pub agent: Agent,
    /// Whether it may change the node.
    pub mode: Mode,
    /// The puppet.conf to read instead of the host's.
    pub configuration: String,
    /// The file or directory of manifests to apply.
    pub manifest: String,
    /// Whether it logs at debug level.
    pub debug: bool,
    /// Its environment, besides `PATH`.
    pub environment: BTreeMap<String, String>,
    /// It is stopped, with its children, after this time.
    pub time_limit: Duration,
}

/// What one run of Puppet left behind. It may quote secrets.
#[derive(Clone, Debug, PartialEq)]
pub struct Applied {
    /// How it ended, with `--detailed-exitcodes`.
    pub exit: Exit,
    /// Whether it began to apply a catalog.
    pub began: bool,
    /// The report of this very run, or why there is none.
    pub report: Result<Report, String>,
    /// The errors that it logged, those before any report too.
    pub errors: Vec<LogEntry>,
    /// The top-level keys that it looked for in our Hiera data; none where that is unknown.
    pub looked_up: Option<BTreeSet<String>>,
}
