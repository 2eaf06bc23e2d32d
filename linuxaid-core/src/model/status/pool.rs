//! What a `PoolRollout` holds.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, ConditionKind, NodeProgress, State, Truth};
use crate::model::hash::{AttemptId, EpochId, InputsHash, NodeHash, RevisionId, RevocationHash, RunId, ShortHash};
use crate::model::{assignment::Mode, names::CommitId};

/// What people decide about a pool. The operator never writes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PoolSpec {
    /// Keeps the current revision from reaching more nodes.
    pub paused: bool,
    /// With `rollout.approval: manual`, the one revision that may be enforced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_revision: Option<RevisionId>,
    /// Any new value clears a halt and tries the revision again.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resume: String,
    /// Requests for runs, under any names. Each name is served once.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub runs: BTreeMap<String, RunRequest>,
}

/// A request for a run now. It bypasses no approval, halt or window.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RunRequest {
    /// The nodes to run; all of the pool's if empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    /// Only report, even in an enforcing pool.
    pub report_only: bool,
    /// Log at Puppet's debug level.
    pub debug: bool,
}

/// A pool's state, and its rollout's memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PoolStatus {
    /// A hash of the settings that the conditions refer to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings_hash: Option<ShortHash>,
    /// `Ready`, `Progressing`, `Halted`, `SettingsValid` and `RefResolved`.
    pub conditions: Vec<Condition>,
    /// Whether the pool is set to enforce.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// The current revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<RevisionId>,
    /// The current revision's commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<CommitId>,
    /// The last revision that was rolled out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_out: Option<RevisionId>,
    /// The pool's nodes.
    pub counts: Counts,
    /// When the next window opens, while all are closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_window: Option<Timestamp>,
    /// Where revoked keys remain; none when no key is revoked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revocation: Option<RevocationStatus>,
    /// Names the time since `enforce` was last switched on. Runs of another epoch prove nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<EpochId>,
    /// The rollout's current batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<Batch>,
    /// The first nodes of the batch as they began, so that the rollout notices if one vanishes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub at_risk: BTreeMap<String, NodeProgress>,
    /// Nodes that vanished or gave no verdict since the last proof. Two of them count as regressions.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub without_verdict: Vec<Regression>,
    /// Nodes that were broken since the last revision was rolled out, and on which no fix is proven.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub regressions: Vec<Regression>,
    /// An earlier `PoolRollout` of its nodes was deleted, with any halt or pause. It holds until `resume`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub state_lost: bool,
    /// The paused pool that its nodes came from. The pause holds until `resume`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_as: Option<String>,
    /// The pools whose halts and pauses it has taken over, while reports still name them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub took_over: BTreeSet<String>,
    /// Since when all windows are closed. Only a node that joined later is enforced meanwhile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_since: Option<Timestamp>,
    /// Whether it is paused, by its spec as last seen or by `pausedAs`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    /// The spec's `approvedRevision`, as last seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_revision: Option<RevisionId>,
    /// The spec's `resume`, as last acted on.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resumed: String,
    /// The spec's `runs` that the operator has seen.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub runs: BTreeMap<String, AcceptedRequest>,
    /// The time that the last `kubectl rollout restart` of the operator gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarted_at: Option<Timestamp>,
    /// When that restart was accepted as a request to run every node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_accepted_at: Option<Timestamp>,
}

/// How many nodes a pool has, by state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Counts {
    /// All nodes.
    pub nodes: u32,
    /// Nodes that have finished the current revision in the pool's mode.
    pub updated: u32,
    /// Reachable nodes whose report does not say yet what the current revision would change.
    pub unplanned: u32,
    /// Nodes with a run under way.
    pub running: u32,
    /// Nodes with an account that left the data but can still log in.
    pub with_abandoned_accounts: u32,
    /// Nodes with a new key, password or sudo right that the data does not give.
    pub with_new_access: u32,
    /// Nodes that are `Failed`.
    pub failed: u32,
    /// Nodes that are `Stale`.
    pub stale: u32,
    /// Nodes that are `Drifted`.
    pub drifted: u32,
    /// Nodes that are `Pending`.
    pub pending: u32,
    /// Nodes that are `Skipped`.
    pub skipped: u32,
    /// Nodes that are `InSync`.
    pub in_sync: u32,
}

/// The nodes that are trying a revision together. Their Jobs and reports name the batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Batch {
    /// Names the time since the last `resume` or finished rollout.
    pub attempt: AttemptId,
    /// Counts the attempt's batches, from 1.
    pub number: u32,
    /// The revision being tried.
    pub revision: RevisionId,
    /// When that revision's first batch began.
    pub since: Timestamp,
    /// How many nodes the batch may take. A canary is 1.
    pub size: u32,
    /// How many it has taken.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub taken: u32,
    /// Which nodes it takes.
    pub wave: Wave,
}

/// Nodes that may share a batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wave {
    /// Their place in the rollout's order.
    pub tier: Tier,
    /// Whether they are control-plane nodes, which go singly.
    pub control_plane: bool,
    /// Their zone.
    pub zone: String,
}

/// A node's place in a rollout's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Tier {
    /// A revision that was not rolled out broke it.
    Suspect,
    /// It got a revision that was replaced before it was rolled out.
    Superseded,
    /// Nothing is known against it.
    Healthy,
    /// It fails on the last revision that was rolled out.
    Broken,
    /// It runs the control plane.
    ControlPlane,
    /// It joined during the rollout, or fails before anything was enforced.
    Latecomer,
    /// Its last run failed for a transient reason.
    Flaky,
}

/// A node that a revision broke.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Regression {
    /// The node's name.
    pub node: String,
    /// The run that broke it.
    pub run: RunId,
    /// A hash of its Node's UID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<NodeHash>,
    /// A hash of the part of the revision that it got.
    pub inputs: InputsHash,
    /// What it suffered: `Failure`, `FailureBeforeChanges` or `Outage`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub harm: Option<Harm>,
    /// The conditions that turned bad on it. A fix must clear them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bad_conditions: Vec<String>,
    /// Puppet's error, the failed check, or what befell the node.
    pub message: String,
    /// The start of what its run changed, and its errors, one line each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<String>,
}

/// What a revision did to a node, which decides what counts as its fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Harm {
    /// Its run or a check failed, or gave no verdict. A fix must succeed on this node.
    Failure,
    /// Its run failed before it changed anything. Any node may try a fix.
    FailureBeforeChanges,
    /// It went down, rebooted or reported a bad condition. A fix must also change something on it.
    Outage,
}

/// A run request that the operator has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AcceptedRequest {
    /// A node has served the request once its report's `requestsServed` is this time or later.
    pub accepted_at: Timestamp,
    /// How many reachable nodes have yet to serve it.
    pub remaining: u32,
}

/// Where revoked keys remain in a pool. Each list names 50 nodes at most.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RevocationStatus {
    /// The keys that this is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<RevocationHash>,
    /// How many nodes still accept a revoked key.
    pub remaining: u32,
    /// Those nodes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remaining_on: Vec<String>,
    /// How many nodes have not confirmed that the keys are gone.
    pub unconfirmed: u32,
    /// Those nodes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed_on: Vec<String>,
    /// How many nodes have them in no key file, but have another way in, which their reports name.
    pub other_way: u32,
    /// Those nodes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_way_on: Vec<String>,
}

impl PoolStatus {
    /// One of the conditions.
    pub fn condition(&self, kind: ConditionKind) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Whether a condition holds.
    pub fn is(&self, kind: ConditionKind) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == Truth::True)
    }
}

impl Counts {
    /// How many nodes are in a state.
    pub fn of(mut self, state: State) -> u32 {
        *self.of_mut(state)
    }

    pub(crate) fn of_mut(&mut self, state: State) -> &mut u32 {
        match state {
            State::Failed => &mut self.failed,
            State::Stale => &mut self.stale,
            State::Drifted => &mut self.drifted,
            State::Pending => &mut self.pending,
            State::Skipped => &mut self.skipped,
            State::InSync => &mut self.in_sync,
        }
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
