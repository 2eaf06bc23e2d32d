//! The scenarios, one file for each topic.

mod access;
mod agent;
mod any_repo;
mod checks;
mod confirmation;
mod faults;
mod git;
mod hiera;
mod host;
mod inventory;
mod main_job;
mod nodes;
mod obstacles;
mod packaging;
mod plugin;
mod pools;
mod results;
mod revocation;
mod rollouts;
mod secrets;
mod taking_away;
mod triggers;
mod upgrade;

use super::Scenario;

/// Every topic's scenarios, in the order in which they run.
#[rustfmt::skip]
pub const TOPICS: &[&[Scenario]] = &[
    nodes::SCENARIOS,
    main_job::SCENARIOS,
    results::SCENARIOS,
    triggers::SCENARIOS,
    pools::SCENARIOS,
    rollouts::SCENARIOS,
    faults::SCENARIOS,
    obstacles::SCENARIOS,
    secrets::SCENARIOS,
    hiera::SCENARIOS,
    upgrade::SCENARIOS,
    packaging::SCENARIOS,
    host::SCENARIOS,
    agent::SCENARIOS,
    any_repo::SCENARIOS,
    confirmation::SCENARIOS,
    git::SCENARIOS,
    access::SCENARIOS,
    inventory::SCENARIOS,
    checks::SCENARIOS,
    taking_away::SCENARIOS,
    revocation::SCENARIOS,
    plugin::SCENARIOS,
];
