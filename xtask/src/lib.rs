//! Builds, tests and benchmarks linuxaid-agents. `docs/development.md` describes the tasks.

mod bench;
pub mod checks;
pub mod cli;
pub mod cluster;
pub mod codegen;
pub mod debian;
pub mod demo;
pub mod e2e;
mod embedding;
pub mod image;
mod layers;
pub mod loopback;
pub mod plugin;
pub mod prerequisites;
pub mod process;
pub mod showcase;
pub mod tally;
pub mod tools;
pub mod workspace;
