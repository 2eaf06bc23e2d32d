//! A node's way through a rollout, as it is stored in its report.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::hash::{AttemptId, BootHash, InputsHash, NodeHash, RunId};

/// How far a node has come with its last trial. It is stored before the trial's Job is made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeProgress {
    /// `Running`, `Soaking` and `Watched` are at risk; `Proven`, `Unproven` and `Untouched` are final.
    pub stage: NodeStage,
    /// When that stage began, on the operator's clock.
    pub since: Timestamp,
    /// The trial's run.
    pub run: RunId,
    /// A hash of the Node's UID.
    pub node: NodeHash,
    /// A hash of the part of the revision that it got.
    pub inputs: InputsHash,
    /// The rollout's attempt.
    pub attempt: AttemptId,
    /// The number of its batch; 0 if its Job was never made.
    pub batch: u32,
    /// A hash of the boot id that it must keep.
    pub boot: BootHash,
    /// When its `Ready` condition last changed. Any other time means that it was not Ready in between.
    pub ready_since: Timestamp,
    /// The conditions that were bad before the trial.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bad_conditions: Vec<String>,
    /// Since when it is not Ready, on the operator's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub down_since: Option<Timestamp>,
    /// It has had the one short outage that is forgiven.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_down: bool,
    /// It may already have had the change, so the trial cannot show what getting it does to a node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_repeat: bool,
}

/// Where a node is on its way through a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum NodeStage {
    /// Its run may have begun.
    Running,
    /// Its run and its checks passed, and it must stay well for the soak.
    Soaking,
    /// Its run gave no verdict, but harm in the time of a soak still counts.
    Watched,
    /// It stayed well.
    Proven,
    /// It may have been changed, and was harmed or gave no verdict.
    Unproven,
    /// Its run changed nothing, and proved nothing.
    Untouched,
}

impl NodeProgress {
    /// Whether a revision that is not proven may yet harm the node.
    pub fn is_at_risk(&self) -> bool {
        matches!(self.stage, NodeStage::Running | NodeStage::Soaking | NodeStage::Watched)
    }
}
