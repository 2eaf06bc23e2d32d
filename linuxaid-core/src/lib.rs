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

pub mod access;
pub mod agent_pod;
pub mod assignment;
pub mod code;
pub mod fleet;
pub mod hash;
pub mod hiera;
pub mod inputs;
pub mod labels;
pub mod names;
pub mod observed;
pub mod outcome;
pub mod planner;
pub mod ports;
pub mod reason;
pub mod report;
pub mod revision;
pub mod run;
pub mod selector;
pub mod settings;
pub mod status;
#[cfg(feature = "testing")]
pub mod testing;
pub mod window;

// These serve our own adapters, and change with them.
#[doc(hidden)]
pub mod duration;
#[doc(hidden)]
pub mod fleet_access;
#[doc(hidden)]
pub mod git;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod mask;
#[doc(hidden)]
pub mod naming;
#[doc(hidden)]
pub mod overview;
#[doc(hidden)]
pub mod plan;
#[doc(hidden)]
pub mod ssh_key;
#[doc(hidden)]
pub mod steering;
#[doc(hidden)]
pub mod values;

mod environment;
mod invalid;
mod package_lock;
mod schedule;
mod wildcard;
mod yaml;
