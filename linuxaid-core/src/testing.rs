//! Stateful fakes of the ports, for tests here and in programs that embed this crate.

pub mod cluster;
pub mod git;
pub mod host;
pub mod puppet;

/// Property tests that try the same cases on every run.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
