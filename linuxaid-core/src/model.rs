//! The words that all share: ids, names, keys, reasons, outcomes, and observed and stored objects.

pub mod agent_pod;
pub mod assignment;
pub mod code;
pub mod hash;
pub mod inputs;
pub(crate) mod invalid;
pub mod inventory;
pub(crate) mod job_output;
pub mod labels;
pub mod limits;
pub mod mask;
pub mod metadata;
pub mod names;
pub mod observed;
pub mod outcome;
pub mod reason;
pub mod ssh_key;
mod state;
pub mod status;
pub mod text;
pub(crate) mod wildcard;
