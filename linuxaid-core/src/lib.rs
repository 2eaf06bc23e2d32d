//! The rules of linuxaid-agents. This crate does no I/O and reads no clock.

pub mod access;
pub mod agent_pod;
pub mod assignment;
pub mod code;
pub mod git;
pub mod hash;
pub mod inputs;
pub mod labels;
pub mod names;
pub mod naming;
pub mod observed;
pub mod outcome;
pub mod ports;
pub mod reason;
pub mod report;
pub mod status;
#[cfg(feature = "testing")]
pub mod testing;
pub mod wildcard;
