//! The use case "reconcile the fleet", against the fakes and a virtual clock.

mod controllers;
mod host;
mod invariants;
mod results;
mod revocation;
mod rollouts;
mod settings;
mod simulation;
mod stored;
mod triggers;
mod world;
