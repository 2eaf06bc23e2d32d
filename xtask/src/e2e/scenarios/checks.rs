//! The checks after a run that changed a node.

use crate::e2e::Scenario;

pub const SCENARIOS: &[Scenario] = &[];
