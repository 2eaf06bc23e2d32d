//! The scenarios, one file for each topic.

mod nodes;

use super::Scenario;

/// Every topic's scenarios, in the order in which they run.
#[rustfmt::skip]
pub const TOPICS: &[&[Scenario]] = &[
    nodes::SCENARIOS,
];
