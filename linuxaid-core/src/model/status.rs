//! The stored data: what `NodeReport` and `PoolRollout` objects hold.
//!
//! Later releases must read what earlier ones wrote, so a new field needs a default.

mod condition;
mod node;
mod pool;
mod progress;
mod revoked_key;
mod row;

pub use super::state::State;
pub use condition::{Condition, ConditionKind, ConditionReason, Stage, Truth};
pub use node::{HistoryEntry, NewAccess, NodeDetails, NodeStatus, PlanEntry, Revocation, RunRecord};
pub use pool::{
    AcceptedRequest, Batch, Counts, Harm, PoolSpec, PoolStatus, Regression, RevocationStatus, RunRequest, Tier, Wave,
};
pub use progress::{NodeProgress, NodeStage};
pub use revoked_key::RevokedKeySpec;
pub use row::{Column, NODE_COLUMNS, NodeRow};
