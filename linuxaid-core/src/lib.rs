//! The rules of linuxaid-agents. This crate does no I/O and reads no clock.

pub mod access;
pub mod agent_pod;
pub mod assignment;
pub mod code;
pub mod duration;
pub mod environment;
pub mod fleet_access;
pub mod git;
pub mod hash;
pub mod hiera;
pub mod inputs;
mod invalid;
pub mod labels;
pub mod limits;
pub mod names;
pub mod naming;
pub mod observed;
pub mod outcome;
pub mod overview;
pub mod plan;
pub mod ports;
pub mod reason;
pub mod report;
pub mod selector;
pub mod settings;
pub mod ssh_key;
pub mod status;
pub mod steering;
#[cfg(feature = "testing")]
pub mod testing;
pub mod values;
pub mod wildcard;
pub mod window;
mod yaml;
