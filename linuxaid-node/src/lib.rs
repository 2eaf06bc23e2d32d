//! The adapters that run on a node.

pub mod certificate;
pub mod git;
pub mod host;
pub mod job;
mod log;
pub mod puppet;
