//! That the inventory agrees with the real sshd and sudo.

use crate::e2e::Scenario;

pub const SCENARIOS: &[Scenario] = &[];
