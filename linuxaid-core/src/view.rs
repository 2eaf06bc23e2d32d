//! The use case "show and steer": what people see of a release, and what they may ask of it.

pub mod access;
pub mod change_plan;
pub mod overview;
pub mod revocation;
pub mod steering;
