//! The Kubernetes side of linuxaid-agents: the operator's adapters and the kubectl plugin.

pub mod cluster;
mod dashboard;
pub mod metrics;
pub mod plugin;
pub mod resources;
pub mod service;
