//! A node's state in one word.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{assignment::Mode, outcome::Summary, reason::Class};

/// A node's state, worst first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum State {
    /// The last run failed, or none can start.
    Failed,
    /// There was no result for two intervals.
    Stale,
    /// A report-only run found changes.
    Drifted,
    /// There is no result yet.
    #[default]
    Pending,
    /// The node is left alone.
    Skipped,
    /// There was nothing to change, or everything was changed.
    InSync,
}

impl State {
    /// Every state, worst first.
    pub const ALL: [Self; 6] = [Self::Failed, Self::Stale, Self::Drifted, Self::Pending, Self::Skipped, Self::InSync];

    /// The state that a run's result gives.
    pub fn after(mode: Mode, result: &Summary) -> Self {
        match &result.problem {
            Some(problem) if problem.reason.class() == Class::Skipped => Self::Skipped,
            Some(_) => Self::Failed,
            None if mode == Mode::Report && result.changes > 0 => Self::Drifted,
            None => Self::InSync,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
