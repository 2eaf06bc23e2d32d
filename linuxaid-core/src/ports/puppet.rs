//! The port to `puppet apply`.

pub mod catalog;
pub mod report;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::model::{assignment::Mode, reason::Problem};
use crate::ports::host::Exit;
use crate::ports::puppet::catalog::Catalog;
use crate::ports::puppet::report::{LogEntry, TransactionReport};

/// Puppet on the node.
#[cfg_attr(feature = "testing", mockall::automock)]
#[async_trait]
pub trait Puppet: Send + Sync {
    /// Runs Puppet once. In report-only, it ends with [`Applied::REFUSED`] unless nothing can be changed.
    ///
    /// It applies nothing that `reviewer` has not seen. An error means that no catalog was applied.
    async fn apply<'a>(&self, request: &Apply, reviewer: AnyReviewer<'a>) -> Result<Applied, Problem>;
}

/// A borrowed [`Reviewer`].
pub type AnyReviewer<'a> = &'a dyn Reviewer;

/// Sees a catalog while Puppet waits to apply it.
#[async_trait]
pub trait Reviewer: Send + Sync {
    /// Returns the references of the resources that Puppet is to pass over. It can use the host's files, not its programs.
    async fn review(&self, catalog: &Catalog) -> Result<BTreeSet<String>, Problem>;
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
    /// What it may leave out; none for a full run. Only for report-only.
    pub reduction: Option<Reduction>,
    /// Whether LinuxAid's fact `publicip`, which calls its vendor's server, is loaded.
    pub public_ip_fact: bool,
}

/// What a run that only confirms an earlier one leaves out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reduction {
    /// The catalog is compiled from the facts with these names, and no others.
    pub facts: BTreeSet<String>,
    /// The paths of files with custom facts that are not loaded.
    pub skipped_files: BTreeSet<String>,
}

/// How one run came to its catalog.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trace {
    /// A hash of each catalog that was compiled, unless it takes more than the node's state to tell what it does.
    pub catalog: BTreeSet<String>,
    /// The facts and top-scope variables that the code looked for, whether or not they exist.
    pub read: BTreeSet<String>,
    /// The facts that Ruby code, such as a provider or another fact, asked Facter for.
    pub asked: BTreeSet<String>,
    /// The paths of the files with custom facts that were loaded.
    pub fact_files: BTreeSet<String>,
}

impl Trace {
    /// The name for a use that may have looked at any fact.
    pub const ALL: &str = "*";
}

/// What one run of Puppet left behind. It may quote secrets.
#[derive(Clone, Debug, PartialEq)]
pub struct Applied {
    /// How it ended, with `--detailed-exitcodes`.
    pub exit: Exit,
    /// Whether it began to apply a catalog.
    pub began: bool,
    /// The report of this very run, or why there is none.
    pub report: Result<TransactionReport, String>,
    /// The errors that it logged, those before any report too.
    pub errors: Vec<LogEntry>,
    /// The top-level keys that it looked for in our Hiera data; none where that is unknown.
    pub looked_up: Option<BTreeSet<String>>,
    /// How it came to its catalog; none where that is unknown, and then every run is a full one.
    pub trace: Option<Trace>,
    /// The texts that eyaml decrypted.
    pub decrypted: Vec<String>,
}

impl Applied {
    /// How a report-only run ends, before it begins to apply, if it might change the node.
    pub const REFUSED: Exit = Exit::Code(77);
}
