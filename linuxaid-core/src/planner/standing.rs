//! What a node's report says beside its results.

use jiff::Timestamp;

use super::{Activity, Alarm, Pool, Subject, due, due::Wish};
use crate::{
    assignment::Mode,
    reason::{Class, Problem, Reason},
    schedule,
    status::{NodeStatus, PlanEntry, Revocation, RunRecord, State},
};

/// The fields of a report that follow from the plan. They borrow their text, as most reports do not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing<'a> {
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
    has_preview: bool,
}

impl<'a> Standing<'a> {
    pub(super) fn of(pool: &Pool<'_, 'a>, subject: &Subject<'a>, wish: &Wish, alarm: &mut Alarm) -> Self {
        let (state, cause) = state(pool, subject, wish, alarm);
        let confirmed = subject.report.revocation.filter(|_| due::knows_revoked_keys(pool, subject));
        Self {
            state,
            reason: cause.map(|(reason, _)| reason),
            message: cause.map_or("", |(_, message)| message),
            pool: &pool.view.settings.name,
            zone: subject.zone(),
            running: subject.activity.assignment().is_some(),
            next_run: wish.next_run,
            plan: plan(subject),
            revocation: pool.revocation.map(|_| confirmed.unwrap_or(Revocation::Unconfirmed)),
            has_preview: subject.preview().is_some(),
        }
    }

    /// Whether a report says this already.
    pub fn is_in(&self, report: &NodeStatus) -> bool {
        let stored = Standing {
            state: report.state,
            reason: report.reason,
            message: &report.message,
            pool: &report.pool,
            zone: &report.zone,
            running: report.running,
            next_run: report.next_run,
            plan: report.plan,
            revocation: report.revocation,
            has_preview: report.preview.is_some(),
        };
        *self == stored
    }

    /// Makes a report say this.
    pub fn put_in(&self, report: &mut NodeStatus) {
        (report.state, report.reason, report.message) = (self.state, self.reason, self.message.to_owned());
        (report.pool, report.zone) = (self.pool.to_owned(), self.zone.to_owned());
        (report.running, report.next_run) = (self.running, self.next_run);
        (report.plan, report.revocation) = (self.plan, self.revocation);
        report.preview.take_if(|_| !self.has_preview);
    }
}

type Cause<'a> = Option<(Reason, &'a str)>;

fn state<'a>(pool: &Pool<'_, 'a>, subject: &Subject<'a>, wish: &Wish, alarm: &mut Alarm) -> (State, Cause<'a>) {
    let advised = |reason: Reason| Some((reason, reason.advice()));
    let explained = |problem: &'a Problem| Some((problem.reason, problem.message.as_str()));
    if let Some(reason) = subject.skip {
        return (State::Skipped, advised(reason));
    }
    let view = pool.view;
    let is_waiting = subject.activity == Activity::Idle && wish.start.is_some();
    let obstacle = view.obstacle.filter(|_| view.target.is_none());
    let obstacle = obstacle.or(view.release.missing_secret.as_ref().filter(|_| is_waiting));
    if let Some(problem) = obstacle.filter(|problem| problem.reason.class() != Class::Waiting) {
        return (State::Failed, explained(problem));
    }
    let heard_at = subject.last_run().map(|run| run.finished_at).or(subject.report.managed_since);
    if heard_at.is_some_and(|time| alarm.has_come(schedule::later(time, view.settings.interval * 2))) {
        return (State::Stale, advised(if subject.node.ready { Reason::Overdue } else { Reason::NodeNotReady }));
    }
    match subject.last_run() {
        Some(run) => {
            let unreachable = advised(Reason::NodeNotReady).filter(|_| !subject.node.ready);
            (run.state(), run.result.problem.as_ref().map_or(unreachable, explained))
        }
        None if !subject.node.ready => (State::Pending, advised(Reason::NodeNotReady)),
        None if subject.activity != Activity::Idle => (State::Pending, advised(Reason::Running)),
        None => (State::Pending, obstacle.map_or(advised(Reason::Queued), explained)),
    }
}

fn plan(subject: &Subject) -> PlanEntry {
    if subject.skip.is_some() || subject.declines() {
        return PlanEntry::Skipped;
    }
    let run = subject.preview().or(subject.last_run().filter(|run| subject.is_wanted(run)));
    run.map_or(PlanEntry::Unknown, |run: &RunRecord| match (run.class(), run.assignment.mode, run.result.change_set) {
        (Some(Class::Skipped), ..) => PlanEntry::Skipped,
        (Some(_), ..) => PlanEntry::Failed,
        (None, Mode::Report, Some(changes)) => PlanEntry::Changes(changes),
        (None, ..) => PlanEntry::Unchanged,
    })
}
