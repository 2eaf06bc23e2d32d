//! A report as one row of the API server's table, which is all that fleet views list of every node.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{PlanEntry, State};
use crate::model::hash::{RevisionId, ShortHash};
use crate::model::{assignment::Mode, reason::Reason};

/// A printer column of the `NodeReport` CRD.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    /// The heading, and the name of its field in [`NodeRow`].
    pub name: &'static str,
    /// The OpenAPI type. The server turns a `date` into an age, so times that are read back are strings.
    pub kind: &'static str,
    /// Where the value is in the report.
    pub json_path: &'static str,
    /// Whether kubectl shows it only with `-o wide`.
    pub wide: bool,
}

/// The printer columns of `NodeReport`, from which a [`NodeRow`] is read.
pub const NODE_COLUMNS: [Column; 17] = [
    column("State", "string", ".status.state", false),
    column("Reason", "string", ".status.reason", false),
    column("Pool", "string", ".status.pool", false),
    column("Mode", "string", ".status.mode", false),
    column("Revision", "string", ".status.revision", false),
    column("Changes", "integer", ".status.changes", false),
    column("Age", "date", ".status.lastRun.finishedAt", false),
    column("Zone", "string", ".status.zone", true),
    column("Running", "boolean", ".status.running", true),
    column("Plan", "string", ".status.plan", true),
    column("Last Run", "string", ".status.lastRun.finishedAt", true),
    column("Next Run", "string", ".status.nextRun", true),
    column("Access", "string", ".status.access.hash", true),
    column("Access Checked", "string", ".status.accessCheckedAt", true),
    column("Abandoned Accounts", "integer", ".status.access.abandonedAccounts", true),
    column("New Access", "integer", ".status.newAccess.count", true),
    column("Message", "string", ".status.message", true),
];

/// One node in a fleet view. It is read from a map of [`NODE_COLUMNS`]' names to the cells that are not null.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase", deserialize = "PascalCase"), default)]
pub struct NodeRow {
    /// The node's name.
    pub name: String,
    /// Its state.
    pub state: State,
    /// Why it is in that state.
    pub reason: Option<Reason>,
    /// The explanation for a person.
    pub message: String,
    /// Its pool.
    pub pool: String,
    /// Its zone.
    pub zone: String,
    /// The last run's mode.
    pub mode: Option<Mode>,
    /// The last run's revision.
    pub revision: Option<RevisionId>,
    /// How many changes the last run made or found.
    pub changes: Option<u32>,
    /// Whether a run is under way.
    pub running: bool,
    /// Its part in the plan.
    pub plan: PlanEntry,
    /// When the last run ended.
    #[serde(rename(deserialize = "Last Run"))]
    pub last_run: Option<Timestamp>,
    /// When the next run is due.
    #[serde(rename(deserialize = "Next Run"))]
    pub next_run: Option<Timestamp>,
    /// A hash of its newest access inventory.
    pub access: Option<ShortHash>,
    /// When that inventory was taken.
    #[serde(rename(deserialize = "Access Checked"))]
    pub access_checked_at: Option<Timestamp>,
    /// How many accounts left the data but can still log in.
    #[serde(rename(deserialize = "Abandoned Accounts"))]
    pub abandoned_accounts: u32,
    /// How many unmanaged ways in are new.
    #[serde(rename(deserialize = "New Access"))]
    pub new_access: u32,
}

impl NodeRow {
    /// Whether the node is in sync, but with an earlier revision than its pool's.
    pub fn is_behind(&self) -> bool {
        self.state == State::InSync && self.plan != PlanEntry::Unchanged
    }
}

const fn column(name: &'static str, kind: &'static str, json_path: &'static str, wide: bool) -> Column {
    Column { name, kind, json_path, wide }
}
