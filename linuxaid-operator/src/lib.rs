//! The Kubernetes side of linuxaid-agents: the operator's adapters and the kubectl plugin.

pub mod cluster;
pub mod resources;
