//! What a `NodeReport` holds.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NodeProgress, State};
use crate::model::hash::{RevisionId, RunId, ShortHash};
use crate::model::outcome::{AccessSummary, Findings, Summary};
use crate::model::reason::{Class, Reason};
use crate::model::{
    assignment::{Assignment, Mode},
    hash::RevocationHash,
};
use crate::model::{inventory::Inventory, metadata, names::CommitId};

/// A report's `status`: everything but the long lists, so that the operator can hold it for every node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeStatus {
    /// The node's state.
    pub state: State,
    /// Why it is in that state. An `InSync` or `Drifted` node has none, unless it is not Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The explanation for a person.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The UID of the Node that this report is about.
    pub node_uid: String,
    /// The node's pool.
    pub pool: String,
    /// Later pools that match the node too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also_matches: Vec<String>,
    /// The node's zone.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub zone: String,
    /// The last run's mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// The last run's revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<RevisionId>,
    /// The last run's commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<CommitId>,
    /// How many changes the last run made or, in report-only, found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<u32>,
    /// Whether a run is under way.
    pub running: bool,
    /// When the next run is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_run: Option<Timestamp>,
    /// When a run last succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_success: Option<Timestamp>,
    /// What enforcing the pool's current revision would change here.
    pub plan: PlanEntry,
    /// Whether the revoked keys are gone; none when no key is revoked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revocation: Option<Revocation>,
    /// A hash of the keys that `revocation` is about, and of whether they were to be removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revocation_for: Option<RevocationHash>,
    /// The way in that keeps `revocation` from being `Gone`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_way: Option<String>,
    /// Unmanaged ways in that appeared in the last week and are still there. `details.newAccess` lists them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_access: Option<NewAccess>,
    /// The counts of the newest access inventory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<AccessSummary>,
    /// That inventory tells what the data gives, as one of 0.1.0 does not, so the next can show what is new.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_access_baseline: bool,
    /// When that inventory was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access_checked_at: Option<Timestamp>,
    /// How far it has come with its last trial in a rollout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Box<NodeProgress>>,
    /// The last run that was not a preview.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_run: Option<Box<RunRecord>>,
    /// The last enforcing run that got to judge its revision, where `lastRun` is a later one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_enforced: Option<Box<RunRecord>>,
    /// The last run in a batch of the current rollout, where `lastRun` is a later one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_trial: Option<Box<RunRecord>>,
    /// The last preview of a revision that awaits approval or a window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<Box<RunRecord>>,
    /// The newest run whose result is saved here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_saved: Option<RunId>,
    /// When this report was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub managed_since: Option<Timestamp>,
    /// Run requests that were accepted up to this time are served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests_served: Option<Timestamp>,
    /// The node has had a run that neither was skipped nor failed for a transient reason.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub established: bool,
}

/// A finished run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunRecord {
    /// What the operator asked for.
    pub assignment: Assignment,
    /// What the node answered.
    pub result: Summary,
    /// When it ended.
    pub finished_at: Timestamp,
    /// How many runs in a row, with this one, failed for a transient reason.
    #[serde(default, rename = "passingFailures")]
    pub transient_failures: u32,
    /// Hashes of what failed for good: the reason, and each resource or check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<ShortHash>,
}

/// A node's part in the fleet's plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum PlanEntry {
    /// No run has looked at the current revision here yet.
    #[default]
    Unknown,
    /// The run that looked failed.
    Failed,
    /// The node is left alone.
    Skipped,
    /// Nothing would change.
    Unchanged,
    /// The changes with this hash are pending. [`NodeDetails::planned`] lists them.
    Changes(ShortHash),
}

/// Whether the revoked keys are gone from a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Revocation {
    /// A run found none of them.
    Gone,
    /// A run found at least one.
    Remains,
    /// None is in a key file, but the node has another way in, which `otherWay` names.
    OtherWay,
    /// No run has looked everywhere for the current list.
    Unconfirmed,
}

/// Unmanaged keys, passwords and sudo rights that a node did not have at first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewAccess {
    /// How many there are.
    pub count: u32,
    /// When the newest was found.
    pub found_at: Timestamp,
}

/// A report's `details`: the long lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeDetails {
    /// What `status.lastRun` found.
    pub last_run: Findings,
    /// What `status.preview` found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<Findings>,
    /// Who can log in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Inventory>,
    /// The first of `status.newAccess`, each as `account:fingerprint`, `account:password` or `account:sudo`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub new_access: Vec<String>,
    /// The last ten outcomes, newest first.
    pub history: Vec<HistoryEntry>,
}

/// A past outcome.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// When the run ended.
    pub finished_at: Timestamp,
    /// The state that it gave.
    pub state: State,
    /// Why it failed or was skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The start of its error.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Its mode.
    pub mode: Mode,
    /// Whether it was a preview.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preview: bool,
    /// Its revision.
    pub revision: RevisionId,
    /// How many changes it made or found.
    pub changes: u32,
    /// How long it took.
    pub duration_ms: u64,
}

impl NodeStatus {
    /// The report's labels, by which `kubectl get -l` selects.
    pub fn labels(&self) -> BTreeMap<&'static str, String> {
        BTreeMap::from([
            (metadata::POOL_LABEL, self.pool.clone()),
            (metadata::STATE_LABEL, self.state.to_string()),
            (metadata::PLAN_LABEL, self.plan.to_string()),
        ])
    }

    /// Whether the node has yet to serve a request that names it. One from before it was managed is not meant for it.
    pub(crate) fn owes_request(&self, accepted_at: Timestamp) -> bool {
        self.requests_served < Some(accepted_at) && self.managed_since.is_some_and(|since| since <= accepted_at)
    }

    /// The keys that the node was last checked for. In a report of 0.1.0 they are those of its last run.
    pub(crate) fn revocation_checked(&self) -> Option<RevocationHash> {
        let is_answered = self.revocation.is_some_and(|answer| answer != Revocation::Unconfirmed);
        self.revocation_for.or(self.last_run.as_ref().filter(|_| is_answered).and_then(|run| run.assignment.revocation))
    }

    /// The run behind `plan`.
    pub fn planned(&self) -> Option<&RunRecord> {
        self.preview.as_deref().or(self.last_run.as_deref())
    }

    /// The last enforcing run that got to judge its revision.
    pub fn enforced(&self) -> Option<&RunRecord> {
        self.last_run.as_deref().filter(|run| run.left_its_mark()).or(self.last_enforced.as_deref())
    }

    /// The last run in a rollout's batch.
    pub fn trial(&self) -> Option<&RunRecord> {
        self.last_run.as_deref().filter(|run| run.assignment.trial.is_some()).or(self.last_trial.as_deref())
    }
}

impl RunRecord {
    /// The state that this run gives.
    pub fn state(&self) -> State {
        State::after(self.assignment.mode, &self.result)
    }

    /// The class of its problem; none after a success.
    pub fn class(&self) -> Option<Class> {
        self.result.problem.as_ref().map(|problem| problem.reason.class())
    }

    /// Whether it succeeded or failed for good, and so says something about its revision.
    pub(crate) fn is_conclusive(&self) -> bool {
        matches!(self.class(), None | Some(Class::Persistent))
    }

    /// Whether it failed for good, in a way in which the node did not fail on the last rolled-out revision.
    pub(crate) fn fails_anew(&self) -> bool {
        let Assignment { was_failing, known_failures: known, .. } = &self.assignment;
        // The runs of 0.1.0 do not say what failed.
        let is_known = *was_failing && (known.is_empty() || self.failures.iter().all(|it| known.contains(it)));
        self.class() == Some(Class::Persistent) && !is_known
    }

    /// Whether the node must count as being on this run's revision.
    pub(crate) fn left_its_mark(&self) -> bool {
        self.assignment.mode == Mode::Enforce && (self.is_conclusive() || self.result.touched)
    }
}

impl NodeDetails {
    /// The findings behind `status.plan`.
    pub fn planned(&self, status: &NodeStatus) -> &Findings {
        self.preview.as_ref().filter(|_| status.preview.is_some()).unwrap_or(&self.last_run)
    }
}

impl fmt::Display for PlanEntry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Changes(hash) => fmt::Display::fmt(hash, formatter),
            other => fmt::Debug::fmt(other, formatter),
        }
    }
}

impl From<PlanEntry> for String {
    fn from(entry: PlanEntry) -> Self {
        entry.to_string()
    }
}

impl TryFrom<String> for PlanEntry {
    type Error = crate::model::hash::InvalidHash;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(match text.as_str() {
            "Unknown" => Self::Unknown,
            "Failed" => Self::Failed,
            "Skipped" => Self::Skipped,
            "Unchanged" => Self::Unchanged,
            hash => Self::Changes(hash.parse()?),
        })
    }
}
