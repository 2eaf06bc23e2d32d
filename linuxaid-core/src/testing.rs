//! Stateful fakes of the ports, for tests here and in programs that embed this crate.

pub mod host;
pub mod puppet;
