//! Revoked keys, which stay revoked.

use crate::e2e::Scenario;

pub const SCENARIOS: &[Scenario] = &[];
