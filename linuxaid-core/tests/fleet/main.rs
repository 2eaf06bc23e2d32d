//! The use case "reconcile the fleet", against the fakes and a virtual clock.

mod access_pods;
mod controllers;
mod harm;
mod history;
mod host;
mod invariants;
mod logins;
mod proof;
mod results;
mod revocation;
mod rollouts;
mod settings;
mod simulation;
mod stored;
mod triggers;
mod world;
