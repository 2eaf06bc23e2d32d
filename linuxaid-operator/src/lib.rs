//! linuxaid-agents.
