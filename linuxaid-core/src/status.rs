//! The stored data: what `NodeReport` and `PoolRollout` objects hold.
//!
//! Later releases must read what earlier ones wrote, so a new field needs a default.

mod node;
mod pool;
mod row;
mod stage;

pub use node::{HistoryEntry, NodeDetails, NodeStatus, PlanEntry, Revocation, RunRecord, State};
pub use pool::{
    AcceptedRequest, Batch, Condition, ConditionKind, Counts, PoolSpec, PoolStatus, Regression, RevocationStatus,
    RunRequest, Tier, Truth, Wave,
};
pub use row::{Column, NODE_COLUMNS, NodeRow};
pub use stage::Stage;
