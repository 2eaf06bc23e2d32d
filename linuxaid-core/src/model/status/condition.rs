//! A pool's conditions, and their reasons.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PoolStatus;
use crate::model::reason::Reason;

/// A Kubernetes condition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Which condition.
    #[serde(rename = "type")]
    pub kind: ConditionKind,
    /// Whether it holds.
    pub status: Truth,
    /// A stable word for why.
    #[schemars(with = "String")]
    pub reason: ConditionReason,
    /// The explanation for a person.
    pub message: String,
    /// When `status` last changed.
    pub last_transition_time: Timestamp,
}

/// The conditions of a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ConditionKind {
    /// Every reachable node has finished the current revision, and none failed.
    Ready,
    /// The current revision is on its way to the nodes.
    Progressing,
    /// Regressions stopped the rollout.
    Halted,
    /// The newest settings are in force.
    SettingsValid,
    /// The last check of the ref succeeded.
    RefResolved,
}

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Truth {
    /// It holds.
    True,
    /// It does not.
    False,
}

/// Why a condition holds or does not. It is stored as the name of the innermost variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ConditionReason {
    /// The pool has no node to run on.
    NoNodes,
    /// None of its nodes is Ready.
    NodesNotReady,
    /// Some of its nodes failed or are stale.
    NodesFailed,
    /// A revision broke nodes.
    Regression,
    /// What its rollout had stored was deleted.
    StateLost,
    /// Nothing halts it.
    NoHalt,
    /// The newest settings are in force.
    Valid,
    /// They are not.
    SettingsRejected,
    /// The ref was checked.
    Resolved,
    /// The rollout is at this stage.
    #[serde(untagged)]
    Stage(Stage),
    /// Something keeps runs from starting.
    #[serde(untagged)]
    Obstacle(Reason),
}

/// Where a pool's rollout stands. Its name is the condition's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Stage {
    /// Every reachable node has finished the revision.
    Complete,
    /// Nodes are getting it.
    RollingOut,
    /// The nodes that it changed must stay Ready for a while.
    Soaking,
    /// No node can prove it.
    NoCanary,
    /// It waits for a window.
    WindowClosed,
    /// It waits for approval.
    AwaitingApproval,
    /// Someone paused it.
    Paused,
    /// Regressions stopped it.
    Halted,
    /// There is none yet.
    NoRevision,
}

impl PoolStatus {
    /// Whether its rollout stands still until a person acts, a window opens or a node can be the canary.
    pub fn is_held(&self) -> bool {
        use Stage::{AwaitingApproval, Halted, NoCanary, Paused, WindowClosed};
        self.condition(ConditionKind::Progressing).is_some_and(|condition| match condition.reason {
            ConditionReason::Stage(stage) => {
                matches!(stage, AwaitingApproval | Paused | WindowClosed | NoCanary | Halted)
            }
            other => other != ConditionReason::Obstacle(Reason::ResolvingRef),
        })
    }

    /// Where its rollout stands; none before the first plan, and while the settings give no revision.
    pub fn stage(&self) -> Option<Stage> {
        match self.condition(ConditionKind::Progressing)?.reason {
            ConditionReason::Stage(stage) => Some(stage),
            _ => None,
        }
    }
}

impl fmt::Display for ConditionReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
