//! What leaves the values leaves the node.

use crate::e2e::Scenario;

pub const SCENARIOS: &[Scenario] = &[];
