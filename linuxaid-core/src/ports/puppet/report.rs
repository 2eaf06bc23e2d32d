//! Puppet's transaction report, cut down to the fields that the rules read.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_yaml::Value;

/// What Puppet did in one run.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct TransactionReport {
    /// `failed`, `changed` or `unchanged`.
    pub status: String,
    /// Whether Puppet got through the whole catalog.
    pub transaction_completed: bool,
    /// Whether the run was report-only.
    pub noop: bool,
    /// The resources by their reference, such as `User[alice]`. Unchanged ones may be absent.
    pub resource_statuses: BTreeMap<String, ResourceStatus>,
    /// What Puppet logged while it applied the catalog.
    pub logs: Vec<LogEntry>,
}

/// What happened to one resource.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ResourceStatus {
    /// The manifest that declares it.
    pub file: Option<String>,
    /// The line in that manifest.
    pub line: Option<u32>,
    /// Whether it failed.
    pub failed: bool,
    /// Whether its refresh failed.
    pub failed_to_restart: bool,
    /// What differed.
    pub events: Vec<ResourceEvent>,
}

/// One difference between a resource and its declaration.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ResourceEvent {
    /// The property; none for a refresh or for a failure of the whole resource.
    pub property: Option<String>,
    /// The value on the node.
    pub previous_value: Value,
    /// The declared value.
    pub desired_value: Value,
    /// Puppet's words.
    pub message: Option<String>,
    /// `success`, `failure`, `noop` or `audit`.
    pub status: String,
}

/// One message of Puppet's log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct LogEntry {
    /// Such as `notice` or `err`.
    pub level: String,
    /// The text.
    pub message: String,
    /// `Puppet`, `Facter` or the path of a resource.
    pub source: String,
    /// The manifest that it is about.
    pub file: Option<String>,
    /// The line in that manifest.
    pub line: Option<u32>,
}

impl TransactionReport {
    /// Reads the YAML that Puppet writes to `lastrunreport`.
    pub fn parse(yaml: &str) -> Result<Self, serde_yaml::Error> {
        serde_yaml::from_str(yaml)
    }
}

impl LogEntry {
    /// Whether its level is `err` or worse.
    pub fn is_error(&self) -> bool {
        matches!(self.level.as_str(), "err" | "alert" | "emerg" | "crit")
    }
}
