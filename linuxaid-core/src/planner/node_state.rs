//! What a node's report says beside its results.

use jiff::{SignedDuration, Timestamp};

use super::{Activity, Clock, PoolContext, RolloutMember, due::NextRun, revocation};
use crate::model::reason::{Class, Problem, Reason};
use crate::model::status::{NewAccess, NodeStatus, PlanEntry, Revocation, RunRecord, State};
use crate::model::{assignment::Mode, hash::RevocationHash};
use crate::planner::schedule;

/// How long an unmanaged way in counts as new.
const NEW_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The fields of a report that follow from the plan. They borrow their text, as most reports do not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeState<'a> {
    /// The node's state.
    pub state: State,
    /// Why it is in that state, or why it cannot run.
    pub reason: Option<Reason>,
    message: &'a str,
    pool: &'a str,
    zone: &'a str,
    pub(super) running: bool,
    next_run: Option<Timestamp>,
    pub(super) plan: PlanEntry,
    pub(super) revocation: Option<Revocation>,
    revocation_for: Option<RevocationHash>,
    pub(super) new_access: Option<NewAccess>,
    has_preview: bool,
}

impl<'a> NodeState<'a> {
    pub(super) fn of(
        pool: &PoolContext<'_, 'a>,
        member: &RolloutMember<'a>,
        next: &NextRun,
        clock: &mut Clock,
    ) -> Self {
        let (state, cause) = state(pool, member, next, clock);

        Self {
            state,
            reason: cause.map(|(reason, _)| reason),
            message: cause.map_or("", |(_, message)| message),
            pool: &pool.view.settings.name,
            zone: member.zone(),
            running: member.activity.assignment().is_some(),
            next_run: next.at,
            plan: plan(member),
            revocation: revocation::of_node(pool, member),
            revocation_for: member.report.revocation_for.filter(|_| revocation::is_known(pool, member)),
            new_access: member.report.new_access.filter(|it| !clock.has_come(schedule::later(it.found_at, NEW_FOR))),
            has_preview: member.preview().is_some(),
        }
    }

    /// Whether a report says this already.
    pub fn is_in(&self, report: &NodeStatus) -> bool {
        let stored = NodeState {
            state: report.state,
            reason: report.reason,
            message: &report.message,
            pool: &report.pool,
            zone: &report.zone,
            running: report.running,
            next_run: report.next_run,
            plan: report.plan,
            revocation: report.revocation,
            revocation_for: report.revocation_for,
            new_access: report.new_access,
            has_preview: report.preview.is_some(),
        };
        *self == stored
    }

    /// Makes a report say this.
    pub fn put_in(&self, report: &mut NodeStatus) {
        (report.state, report.reason, report.message) = (self.state, self.reason, self.message.to_owned());
        (report.pool, report.zone) = (self.pool.to_owned(), self.zone.to_owned());
        (report.running, report.next_run) = (self.running, self.next_run);
        (report.plan, report.revocation, report.revocation_for) = (self.plan, self.revocation, self.revocation_for);
        report.other_way.take_if(|_| self.revocation != Some(Revocation::OtherWay));
        report.new_access = self.new_access;
        report.preview.take_if(|_| !self.has_preview);
    }
}

type Cause<'a> = Option<(Reason, &'a str)>;

fn state<'a>(
    pool: &PoolContext<'_, 'a>,
    member: &RolloutMember<'a>,
    next: &NextRun,
    clock: &mut Clock,
) -> (State, Cause<'a>) {
    let advised = |reason: Reason| Some((reason, reason.advice()));
    let explained = |problem: &'a Problem| Some((problem.reason, problem.message.as_str()));
    if let Some(reason) = member.skip {
        return (State::Skipped, advised(reason));
    }
    let view = pool.view;
    let is_waiting = member.activity == Activity::Idle && next.start.is_some();
    let obstacle = view.obstacle.filter(|_| view.target.is_none());
    let obstacle = obstacle.or(view.release.missing_secret.as_ref().filter(|_| is_waiting));
    if let Some(problem) = obstacle.filter(|problem| problem.reason.class() != Class::Waiting) {
        return (State::Failed, explained(problem));
    }
    let heard_at = member.last_run().map(|run| run.finished_at).or(member.report.managed_since);
    if heard_at.is_some_and(|time| clock.has_come(schedule::later(time, view.settings.interval * 2))) {
        return (State::Stale, advised(if member.node.ready { Reason::Overdue } else { Reason::NodeNotReady }));
    }
    match member.last_run() {
        Some(run) => {
            let unreachable = advised(Reason::NodeNotReady).filter(|_| !member.node.ready);
            (run.state(), run.result.problem.as_ref().map_or(unreachable, explained))
        }
        None if !member.node.ready => (State::Pending, advised(Reason::NodeNotReady)),
        None if member.activity != Activity::Idle => (State::Pending, advised(Reason::Running)),
        None => (State::Pending, obstacle.map_or(advised(Reason::Queued), explained)),
    }
}

fn plan(member: &RolloutMember) -> PlanEntry {
    if member.skip.is_some() || member.declines() {
        return PlanEntry::Skipped;
    }
    let run = member.preview().or(member.last_run().filter(|run| member.is_wanted(run)));
    run.map_or(PlanEntry::Unknown, |run: &RunRecord| match (run.class(), run.assignment.mode, run.result.change_set) {
        (Some(Class::Skipped), ..) => PlanEntry::Skipped,
        (Some(_), ..) => PlanEntry::Failed,
        (None, Mode::Report, Some(changes)) => PlanEntry::Changes(changes),
        (None, ..) => PlanEntry::Unchanged,
    })
}
