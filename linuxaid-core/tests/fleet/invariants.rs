//! What must hold after every pass of every simulated history. It is judged from the Jobs and the machines.

use jiff::Timestamp;
use serde_json::json;
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use linuxaid_core::hash::{RevisionId, ShortHash};
use linuxaid_core::observed::{Body, Kind};
use linuxaid_core::ssh_key;
use linuxaid_core::status::{ConditionKind, State};

use crate::controllers::{Run, Stage};
use crate::world::World;
use crate::{host, revocation::revoked_keys};

/// The minutes after 09:00 UTC in which a history with a window has it closed.
pub const CLOSED: Range<i64> = 12..35;

/// What the history has done, as far as the rules depend on it.
#[derive(Default)]
pub struct Invariants {
    pub limit: usize,
    pub is_manual: bool,
    pub has_windows: bool,
    pub approved: BTreeSet<RevisionId>,

    /// Nodes that changed their pool.
    pub moved: BTreeSet<String>,
    /// Whether a person has paused the first pool, under any of its names, and the default one.
    pub is_paused: [bool; 2],
    /// The first run after the last `resume`.
    pub resumed: usize,
    /// The first run after the values last went back to good ones.
    pub went_back: usize,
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
            let holds_revoked_key =
                || ssh_key::find_all(&json!(run.inputs.data).to_string()).any(|key| revoked_keys(world).contains(&key));
            assert!(!holds_revoked_key(), "a run was given a revoked key");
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
        assert!(
            run.job.assignment.trial.is_none() || !self.is_paused[usize::from(is_default(run))],
            "went on in a pause"
        );
        if self.has_windows && CLOSED.contains(&minute(run.job.assignment.started_at)) {
            let is_new = world.node(run.node()).is_none_or(|node| CLOSED.contains(&minute(node.created_at)))
                || !has_concluded(world, run);
            assert!(is_rolled_out && is_new, "enforced outside the window");
        }
    }

    /// A harmful change stops at one node of a pool, or at two if the first gave no verdict. While a node that it
    /// harmed is not healed, no other change harms another.
    fn check_reach(&self, world: &World, index: usize) {
        let run = &world.runs[index];
        let does_not_compile = |run: &Run| run.inputs.data.contains_key("fail");
        if host::harm(&run.inputs).is_none() && !does_not_compile(run) {
            return;
        }
        // A person saw the harm and had the change go on, and every node of the pool has come through it since.
        let is_same_change = |other: &Run| other.inputs.data.get("change") == run.inputs.data.get("change");
        let is_accepted =
            world.victims.iter().any(|victim| victim.run < self.resumed && is_same_change(&world.runs[victim.run]));
        let rolled_out = BTreeSet::from_iter(world.runs.iter().filter_map(|it| it.job.assignment.rolled_out));
        if is_accepted
            && world.runs.iter().any(|it| is_same_change(it) && rolled_out.contains(&it.job.assignment.revision))
        {
            return;
        }
        // The verdict of each other machine, which any of its runs may have given.
        let mut others = BTreeMap::new();
        for victim in world.victims.iter().filter(|victim| victim.run >= self.resumed) {
            let other = &world.runs[victim.run];
            let counts = if does_not_compile(other) {
                other.job.assignment.revision == run.job.assignment.revision && victim.run >= self.went_back
            } else {
                is_same_change(other) || !(victim.is_healed || victim.gave_no_verdict || victim.run < self.went_back)
            };
            if counts && is_default(other) == is_default(run) && other.job.assignment.node != run.job.assignment.node {
                *others.entry((other.job.assignment.node, &victim.node)).or_insert(false) |= victim.gave_no_verdict;
            }
        }
        let has_had_it = world.victims.iter().any(|victim| {
            world.runs[victim.run].job.assignment.node == run.job.assignment.node
                && !victim.is_healed
                && victim.run >= self.resumed
        });
        let is_allowed = others.is_empty()
            || (others.len() == 1 && (has_had_it || others.values().all(|gave_no_verdict| *gave_no_verdict)));
        assert!(is_allowed, "harm reached {} after {others:?}", run.node());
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

/// Whether a run on this machine delivered a result that says something, and the operator was done with its Job.
fn has_concluded(world: &World, run: &Run) -> bool {
    world
        .runs
        .iter()
        .filter(|other| other.job.assignment.node == run.job.assignment.node && !other.job.assignment.preview)
        .any(|other| other.has_concluded && world.cluster.state().times_to_live.contains_key(&other.uid))
}

fn is_default(run: &Run) -> bool {
    run.job.briefing.pool == "default"
}

/// The minutes since 09:00 UTC.
fn minute(time: Timestamp) -> i64 {
    time.as_second() % 86_400 / 60 - 9 * 60
}
