//! The rules of linuxaid-agents. This crate does no I/O and reads no clock.
//!
//! Two use cases reach the world through the traits in [`ports`]: [`fleet::Operator`] reconciles all nodes, and
//! [`run::on_node`] is one run on one node. The rules below them are plain functions, such as
//! [`settings::Settings::parse`] and [`planner::plan`]. [`status`] holds what is stored.
//!
//! ```
//! use linuxaid_core::{labels::Labels, settings::Settings};
//!
//! let settings = Settings::parse(
//!     r#"{"certname": "prod.example", "hiera": {"motd": "hello"},
//!         "pools": [{"name": "gpu", "nodeSelector": "gpu=true", "hiera": {"motd": "mind the fans"}}]}"#,
//! )?;
//! let pool = settings.pools_of(&Labels::from_iter([("gpu", "true")])).next().expect("every node is selected");
//! assert_eq!(settings.pool_data(pool, &[]).data()["motd"], "mind the fans");
//! # Ok::<(), linuxaid_core::settings::Invalid>(())
//! ```

#![warn(missing_docs)]

// From the top down: a folder uses only those on later lines. CI checks that against `xtask/src/layers.rs`.
pub mod fleet;
pub mod run;
#[doc(hidden)]
pub mod view;

pub mod planner;

pub mod settings;

pub mod hiera;
#[doc(hidden)]
pub mod repo;

pub mod ports;
#[cfg(feature = "testing")]
pub mod testing;

mod model;

pub use model::{
    agent_pod, assignment, code, hash, inputs, inventory, labels, names, observed, outcome, reason, status,
};
// Hidden modules serve our own adapters, and change with them.
#[doc(hidden)]
pub use model::{limits, mask, metadata, ssh_key, text};
