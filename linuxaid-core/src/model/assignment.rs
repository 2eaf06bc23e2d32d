//! What one Job was asked to do. Only the operator writes this, so it is trusted.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::hash::{
    AttemptId, BootHash, EpochId, InputsHash, InputsSecretId, NodeHash, OverlayHash, RevisionId, RevocationHash, RunId,
    ShortHash,
};
use crate::model::names::CommitId;

/// Whether Puppet may change the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    /// Puppet reports what it would change.
    Report,
    /// Puppet changes the node.
    Enforce,
}

/// What a node is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Work {
    /// Keep to a revision that it may have.
    Converge(Mode),
    /// Only report on that revision, because someone asked for it.
    RequestedReport,
    /// Enforce the current revision as part of a rollout's batch.
    Trial(Trial),
    /// Report on a revision that has to wait.
    Preview,
}

impl Work {
    /// Whether Puppet may change the node.
    pub fn mode(self) -> Mode {
        match self {
            Self::Converge(mode) => mode,
            Self::Trial(_) => Mode::Enforce,
            Self::RequestedReport | Self::Preview => Mode::Report,
        }
    }
}

/// The operator's note on a Job, from which it can record the result after a restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    /// Names this run.
    pub id: RunId,
    /// When the Job was created.
    pub started_at: Timestamp,
    /// A hash of the Node's UID.
    pub node: NodeHash,
    /// A hash of the node's boot id.
    pub boot: BootHash,
    /// Whether Puppet may change the node.
    pub mode: Mode,
    /// The pool's revision.
    pub revision: RevisionId,
    /// The control repo's commit.
    pub commit: CommitId,
    /// A hash of the part of the revision that this node gets.
    pub inputs: InputsHash,
    /// A hash of the settings that apply to every revision.
    pub overlay: OverlayHash,
    /// Names the Secret that the Job mounts.
    pub secret: InputsSecretId,
    /// A hash of the revoked keys, and of whether they were to be removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revocation: Option<RevocationHash>,
    /// The pool's epoch, if it was enforcing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch: Option<EpochId>,
    /// The pool's last rolled-out revision at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rolled_out: Option<RevisionId>,
    /// The rollout's batch that this run is part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    /// Run requests that were accepted up to this time are served.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Timestamp>,
    /// The run previews a revision that awaits approval.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preview: bool,
    /// Someone asked for this run to only report.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub report_only: bool,
    /// The node already failed on the last rolled-out revision.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_failing: bool,
    /// The `failures` of that run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub known_failures: Vec<ShortHash>,
}

impl Assignment {
    /// The kind of work, which is stored as `mode`, `trial`, `preview` and `reportOnly`.
    pub fn work(&self) -> Work {
        match self.trial {
            Some(trial) => Work::Trial(trial),
            None if self.preview => Work::Preview,
            None if self.report_only => Work::RequestedReport,
            None => Work::Converge(self.mode),
        }
    }
}

/// A run's part in a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Trial {
    /// The `attempt` of the batch.
    pub attempt: AttemptId,
    /// The `number` of the batch.
    pub batch: u32,
    /// Since when the node had been Ready. Any other time means that it was not Ready in between.
    pub ready_since: Timestamp,
}

/// The operator's note on a pod of access-only work, which needs no revision and runs beside any Job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessOrder {
    /// Names this work.
    pub id: RunId,
    /// When the pod was created.
    pub started_at: Timestamp,
    /// A hash of the Node's UID.
    pub node: NodeHash,
    /// A hash of the revoked keys, and of whether they are to be removed.
    pub revocation: RevocationHash,
    /// The node's last saved run at the time. Once another has ended, the answer may be out of date.
    pub after: Option<RunId>,
}

/// What the agent is told, in its environment. Holds no secret.
///
/// A new field needs a default, because an operator that is being replaced may start the next release's agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Briefing {
    /// The [`Assignment::id`], which the result repeats.
    pub run: RunId,
    /// The node's name.
    pub node: String,
    /// The node's pool.
    pub pool: String,
    /// The node's labels.
    pub labels: BTreeMap<String, String>,
    /// Whether Puppet may change the node.
    pub mode: Mode,
    /// The pool's revision.
    pub revision: RevisionId,
    /// Whether to remove revoked keys. True in an enforcing pool, even when Puppet only reports.
    pub remove_revoked_keys: bool,
    /// The agent stops the run after this many seconds.
    pub deadline_seconds: u64,
    /// Whether Puppet logs at debug level.
    pub debug: bool,
    /// The run may confirm a full run that began less than this many seconds ago, in place of being one.
    #[serde(default)]
    pub confirm_within_seconds: u64,
    /// What must succeed on the host after a run that changed it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
}

/// One of `rollout.checks`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    /// What reports call it.
    pub name: String,
    /// A command for `/bin/sh`.
    pub command: String,
    /// It fails unless it has succeeded after this many seconds.
    pub timeout_seconds: u64,
}
