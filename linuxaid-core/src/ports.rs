//! The traits through which the use cases reach the world.

pub mod access;
pub mod cluster;
pub mod git;
pub mod host;
pub mod puppet;
