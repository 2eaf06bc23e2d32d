//! The adapters that run on a node.

pub mod git;
