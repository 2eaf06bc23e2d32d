//! Where a rollout stands: the reasons of the condition `Progressing`, beside those of an obstacle.

use serde::{Deserialize, de::value};

use super::{Condition, ConditionKind, PoolStatus};

/// Where a pool's rollout stands. Its name is the condition's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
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

impl Condition {
    /// The stage that its reason names.
    pub fn stage(&self) -> Option<Stage> {
        Stage::deserialize(value::StrDeserializer::<value::Error>::new(&self.reason)).ok()
    }
}

impl PoolStatus {
    /// Where its rollout stands; none before the first plan, and while the settings give no revision.
    pub fn stage(&self) -> Option<Stage> {
        self.condition(ConditionKind::Progressing)?.stage()
    }
}
