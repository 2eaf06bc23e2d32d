//! Puppet code, pinned to commits.

use serde::{Deserialize, Serialize};

use crate::model::names::CommitId;

/// A control repo at one commit, with the modules that its `Puppetfile` names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Code {
    /// The control repo itself.
    pub repo: Pin,
    /// Git modules by their path inside the environment.
    #[serde(default, skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub modules: std::collections::BTreeMap<String, Pin>,
}

/// One repository at one commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    /// Where to fetch from.
    pub url: String,
    /// The full name of the ref that led to the commit, such as `refs/tags/v1.8.8`; none for a commit id.
    pub reference: Option<String>,
    /// The commit.
    pub commit: CommitId,
}
