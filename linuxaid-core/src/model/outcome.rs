//! The result of one run, as the node tells it.

mod access_change;
mod fit;
mod texts;
pub mod wire;

use std::fmt;

pub use access_change::{AccessChange, Effect};
pub(crate) use fit::json_bytes;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{assignment::Mode, hash::ShortHash, inventory::Inventory, reason::Problem};

/// The result of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The verdict and the counts.
    pub summary: Summary,
    /// The lists behind the counts.
    pub findings: Findings,
    /// Who can log in, if the run got far enough to look.
    pub access: Option<Inventory>,
}

/// The verdict and the counts. Small enough for a termination message, and to keep for every node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// Why the run failed or was skipped; none only after a complete Puppet report without failures.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    /// How many changes were made or, in report-only, found.
    pub changes: u32,
    /// A hash of all those changes, equal on nodes with the same changes; none without changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change_set: Option<ShortHash>,
    /// Puppet may have changed the node: an enforcing run changed something, or started and never reported.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub touched: bool,
    /// How long the run took.
    pub duration_ms: u64,
    /// When the client certificate expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate_expires_at: Option<Timestamp>,
    /// The counts of the access inventory, if the run got far enough to look.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access: Option<AccessSummary>,
    /// A way in that may admit a revoked key and that we cannot close, such as sshd's `AuthorizedKeysCommand`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_way: Option<String>,
}

/// The counts of an [`Inventory`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessSummary {
    /// A hash of the whole inventory.
    pub hash: ShortHash,
    /// How many revoked keys accounts still hold.
    pub revoked_keys: u32,
    /// A key file could not be read whole, so a revoked key may remain unseen.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
    /// How many accounts left the data but can still log in.
    pub abandoned_accounts: u32,
}

/// The lists behind a [`Summary`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Findings {
    /// What was changed or, in report-only, would be.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// What pending changes mean for who can log in and use sudo.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub access_changes: Vec<AccessChange>,
    /// Puppet's errors.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<PuppetError>,
    /// Top-level Hiera keys of ours that Puppet never looked up, which are usually misspelt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unused_keys: Vec<String>,
    /// Other things that a person should know, such as a certificate that expires soon.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// How many entries of these lists were left out for lack of room.
    pub omitted: u32,
}

/// One property of one resource that differs from the data.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Change {
    /// The resource, such as `User[alice]`.
    pub resource: String,
    /// The property, such as `ensure`.
    pub property: String,
    /// The value on the node.
    pub from: String,
    /// The value in the data.
    pub to: String,
    /// The file's diff, with `puppet.showDiff`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

/// One error from Puppet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PuppetError {
    /// Puppet's words.
    pub message: String,
    /// The resource that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// The manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The line in the manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

impl Outcome {
    /// A run that may have begun, and whose own result is missing or cannot be used.
    pub(crate) fn lost(mode: Mode, problem: Problem) -> Self {
        let mut outcome = Self::from(problem);
        outcome.summary.touched = mode == Mode::Enforce;
        outcome
    }
}

impl From<Problem> for Outcome {
    /// A run that ended before Puppet started.
    fn from(problem: Problem) -> Self {
        let summary = Summary { problem: Some(problem), ..Summary::default() };
        Self { summary, findings: Findings::default(), access: None }
    }
}

impl fmt::Display for PuppetError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(resource) = &self.resource {
            write!(formatter, "{resource}: ")?;
        }
        formatter.write_str(&self.message)?;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(formatter, " ({file}:{line})"),
            (Some(file), None) => write!(formatter, " ({file})"),
            (None, _) => Ok(()),
        }
    }
}
