//! Running scenarios on the test cluster, each from a clean start.

mod diagnostics;
mod offboarding;
mod other_repo;
mod release;
mod scenarios;
mod ssh;
mod status;

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use xshell::cmd;

pub use self::release::{Release, only_on, window_in};
pub use self::status::{Pool, Report, expect_all};
pub use crate::cluster::RELEASE;
use crate::cluster::control_repo::ControlRepo;
use crate::cluster::{Cluster, Source};
use crate::process::{Capture, retry};
use crate::tally::Tally;
use crate::workspace;

/// A valid SSH public key, whose private half was thrown away.
pub const ALICE_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKmOjqZwpiGXY6L0qkzgoQJ91R8do/M3KgmbOtjSwEoj alice@example.com";
/// Another such key.
pub const BOB_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINQFgVDkJfyzZqx7Ia/BEdhoJiexE6Z7gFK3MdWrHbqY bob@example.com";

/// Long enough for several Puppet runs on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(180);
/// So many mean that the main path is broken, and every further scenario would only time out.
const MAX_FAILURES_IN_A_ROW: usize = 5;

/// One test on the cluster. It fails by an error or by a panic, so `assert!` works.
pub struct Scenario {
    name: &'static str,
    slow: bool,
    run: fn(&Test) -> Result<()>,
}

impl Scenario {
    /// A scenario that always runs. Its name is `topic::what_it_shows`.
    pub const fn new(name: &'static str, run: fn(&Test) -> Result<()>) -> Self {
        Self { name, slow: false, run }
    }

    /// A scenario that runs with `--all`, or when a filter names it.
    pub const fn slow(name: &'static str, run: fn(&Test) -> Result<()>) -> Self {
        Self { name, slow: true, run }
    }
}

/// What a scenario works with: the [`Cluster`], as new, and its control repo.
pub struct Test<'a> {
    /// The served control repo.
    pub repo: ControlRepo,
    cluster: &'a Cluster,
    started: Instant,
}

impl<'a> Test<'a> {
    /// Resets the cluster.
    pub fn new(cluster: &'a Cluster) -> Result<Self> {
        Ok(Self { repo: cluster.reset()?, cluster, started: Instant::now() })
    }

    /// Says what the scenario turns to next.
    pub fn note(&self, text: &str) {
        println!("    {:>4.0} s  {text}", self.started.elapsed().as_secs_f64());
    }

    /// Repeats `attempt` until it succeeds, for three minutes at most.
    pub fn eventually<T>(&self, what: &str, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        retry(what, TIME_LIMIT, attempt)
    }

    /// Waits until `condition` holds, for three minutes at most.
    pub fn until(&self, what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
        self.eventually(what, || condition()?.then_some(()).context("it did not happen"))
    }
}

impl Deref for Test<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

/// Runs the scenarios whose names contain one of `filters`; without filters, all but the slow ones.
pub fn run(source: Source, filters: &[String], all: bool) -> Result<()> {
    let mut tally = Tally::default();
    run_into(&mut tally, source, filters, all)?;
    tally.conclude()
}

/// Like [`run`], but a scenario that fails is only counted.
pub fn run_into(tally: &mut Tally, source: Source, filters: &[String], all: bool) -> Result<()> {
    let known = scenarios::TOPICS.iter().copied().flatten();
    for filter in filters {
        let names: Vec<&str> = known.clone().map(|scenario| scenario.name).collect();
        let matches = names.iter().any(|name| name.contains(filter));
        ensure!(matches, "no scenario's name contains {filter:?}; there are:\n  {}", names.join("\n  "));
    }
    let is_chosen = |scenario: &&Scenario| match filters {
        [] => all || !scenario.slow,
        _ => filters.iter().any(|filter| scenario.name.contains(filter)),
    };
    let cluster = Cluster::up(source)?;
    let mut failures_in_a_row = 0;
    for scenario in known.filter(is_chosen) {
        let passed = if failures_in_a_row < MAX_FAILURES_IN_A_ROW {
            attempt(&cluster, scenario.name, scenario.run)
        } else {
            println!("FAIL {}: not run, after {MAX_FAILURES_IN_A_ROW} failures in a row", scenario.name);
            false
        };
        failures_in_a_row = if passed { 0 } else { failures_in_a_row + 1 };
        tally.record(scenario.name, passed);
    }
    Ok(())
}

/// Reports, enforces and converges an admin user with the git checkout in `directory`, at `reference`.
pub fn run_control_repo(source: Source, directory: &Path, reference: &str) -> Result<()> {
    let directory = directory.canonicalize().with_context(|| format!("{} cannot be read", directory.display()))?;
    let (sh, commit) = (workspace::shell()?, format!("{reference}^{{commit}}"));
    cmd!(sh, "git -C {directory} rev-parse --verify --end-of-options {commit}")
        .text()
        .with_context(|| format!("{} is no git checkout with the ref {reference}", directory.display()))?;
    let cluster = Cluster::up(source)?;
    let name = "control_repo::converges_an_admin_user";
    let mut tally = Tally::default();
    tally.record(name, attempt(&cluster, name, |test| other_repo::converge(test, &directory, reference)));
    tally.conclude()
}

/// Runs `scenario` on a clean cluster, prints how it went, and returns whether it passed.
fn attempt(cluster: &Cluster, name: &str, scenario: impl FnOnce(&Test) -> Result<()>) -> bool {
    println!("--- {name}");
    let start = Instant::now();
    // After a failure the release stays, to be looked at.
    let whole = || scenario(&Test::new(cluster)?).and_then(|()| cluster.remove_workloads());
    let result = catch_unwind(AssertUnwindSafe(whole));
    let seconds = start.elapsed().as_secs();
    match result.unwrap_or_else(|_| Err(anyhow!("an assertion failed; see above"))) {
        Ok(()) => {
            println!("ok   {name} ({seconds} s)");
            true
        }
        Err(error) => {
            diagnostics::print(cluster, name);
            println!("FAIL {name} ({seconds} s): {error:#}");
            false
        }
    }
}
