//! What must hold after every pass of every simulated history. It is judged from the Jobs and the machines.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use linuxaid_core::hash::{RevisionId, ShortHash};
use linuxaid_core::observed::{Body, Kind};
use linuxaid_core::reason::Class;
use linuxaid_core::status::{ConditionKind, State};

use crate::controllers::{Run, Stage};
use crate::world::World;

/// The minutes after 09:00 UTC in which a history with a window has it closed.
pub const CLOSED: Range<i64> = 12..35;

/// What the history has done, as far as the rules depend on it.
#[derive(Default)]
pub struct Invariants {
    pub limit: usize,
    pub is_manual: bool,
    pub has_windows: bool,
    pub approved: BTreeSet<RevisionId>,
    /// Nodes that something befell, so that a failure there may prove nothing.
    pub disturbed: BTreeSet<String>,
    /// Nodes that changed their pool.
    pub moved: BTreeSet<String>,
    /// The first run after the last decision to try again.
    pub second_chance: usize,
}

impl Invariants {
    /// Checks the runs from `first` on, which the last pass started.
    pub fn check_starts(&self, world: &World, first: usize) {
        if first == world.runs.len() {
            return;
        }
        let open = || world.open_runs.iter().map(|index| &world.runs[*index]);
        let mut active = BTreeMap::<_, usize>::new();
        let mut busy = BTreeSet::new();
        for run in open().filter(|run| is_on_its_node(world, run)) {
            let is_active = run.is_active(&world.cluster.state());
            *active.entry(&run.job.briefing.pool).or_default() +=
                usize::from(is_active && !self.moved.contains(run.node()));
            if matches!(run.stage, Stage::Running(_)) && world.hosts[run.node()].is_up {
                busy.insert(run.node());
            }
        }
        assert!(active.values().all(|runs| *runs <= self.limit), "over the limit of {}: {active:?}", self.limit);
        for (index, run) in world.runs.iter().enumerate().skip(first) {
            assert!(!busy.contains(run.node()), "two runs on {}", run.node());
            if run.enforces() {
                self.check_permission(world, run);
                self.check_reach(world, index);
            }
        }
    }

    fn check_permission(&self, world: &World, run: &Run) {
        let (revision, pool) = (run.job.assignment.revision, world.pool(&run.job.briefing.pool));
        let is_rolled_out = pool.rolled_out == Some(revision);
        assert_eq!(world.values["enforce"], true, "enforced in report-only");
        assert!(!self.is_manual || self.approved.contains(&revision), "enforced an unapproved revision");
        assert!(is_rolled_out || !pool.is(ConditionKind::Halted), "enforced a halted revision");
        if self.has_windows && CLOSED.contains(&(run.job.assignment.started_at.as_second() % 86_400 / 60 - 9 * 60)) {
            let is_new = self.disturbed.contains(run.node()) || !has_concluded(world, run.node());
            assert!(is_rolled_out && is_new, "enforced outside the window");
        }
    }

    fn check_reach(&self, world: &World, index: usize) {
        let run = &world.runs[index];
        if !run.inputs.data.contains_key("fail") {
            return;
        }
        let state = world.cluster.state();
        let other = world.runs[self.second_chance.min(index)..index].iter().find(|other| {
            other.enforces()
                && other.job.assignment.revision == run.job.assignment.revision
                && other.node() != run.node()
                && (other.outcome.is_some() || other.is_active(&state))
                && !self.disturbed.contains(other.node())
        });
        assert!(other.is_none(), "a failing revision reached {} after {}", run.node(), other.unwrap().node());
    }
}

/// A node is `InSync` only if its last run said so.
pub fn check_reports(world: &World) {
    let runs: BTreeMap<_, _> = world.runs.iter().map(|run| (run.job.assignment.id, run)).collect();
    for report in world.cluster.state().all(Kind::Report) {
        if let Body::Report(status) = &report.body
            && status.state == State::InSync
        {
            let run = runs[&status.last_run.as_ref().expect("InSync without a run").assignment.id];
            let said = &run.outcome.as_ref().expect("InSync from a run that never started").summary;
            assert!(run.node() == report.name && said.problem.is_none(), "a false InSync");
            assert!(run.enforces() || said.changes == 0, "a false InSync");
        }
    }
}

/// Whether the machine that the Job was meant for is still there.
fn is_on_its_node(world: &World, run: &Run) -> bool {
    let state = world.cluster.state();
    state.get(Kind::Node, run.node()).is_some_and(|node| ShortHash::of_bytes(&node.uid) == run.job.assignment.node.0)
}

fn has_concluded(world: &World, node: &str) -> bool {
    let state = world.cluster.state();
    let mut history = state.details.get(node).into_iter().flat_map(|details| &details.history);
    history.any(|entry| !entry.preview && entry.reason.is_none_or(|reason| reason.class() == Class::Persistent))
}
