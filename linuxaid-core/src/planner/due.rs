//! Which run a node needs next, and when.

use jiff::{SignedDuration, Timestamp};

use super::{Clock, PoolContext, RolloutMember, Start, Trigger, member::is_later, rollout::RolloutPhase};
use crate::model::assignment::{Mode, Trial, Work};
use crate::model::status::{NodeStage, RunRecord, State};
use crate::{planner::schedule, settings::revision::Revision};

/// A report that is made this soon after its Node is the first one.
const JOINING: SignedDuration = SignedDuration::from_mins(1);

/// What a node needs, whether or not it can have it now.
#[derive(Default)]
pub(super) struct NextRun<'a> {
    pub start: Option<Start<'a>>,
    /// When it is due by the clock.
    pub at: Option<Timestamp>,
}

pub(super) fn next_run<'a>(pool: &PoolContext<'_, 'a>, member: &RolloutMember<'a>, clock: &mut Clock) -> NextRun<'a> {
    let (Some(target), None) = (pool.view.target, member.skip) else { return NextRun::default() };
    let (revision, mode) = ordinary_run(pool, target, member);
    let interval = pool.view.settings.interval;
    let slot = member.last_run().map(|run| schedule::next_slot(member.identity.place, interval, run));
    let retry = member.last_run().filter(|run| !(run.assignment.trial.is_some() && awaits_its_turn(pool, member)));
    let retry = retry.and_then(|run| schedule::next_retry(interval, run));
    let at = slot.into_iter().chain(retry).min();
    let request = pool.requests.unserved(member);

    let trigger = if member.is_chosen {
        Trigger::Trial
    } else if member.last_run().is_none() {
        Trigger::First
    } else if member.last_run().is_some_and(|run| is_outdated(pool, member, run, revision, mode)) {
        if member.is_ahead { Trigger::Repair } else { Trigger::Changed }
    } else if request.is_some() {
        Trigger::Requested
    } else if needs_preview(pool, member, clock) {
        Trigger::Preview
    } else if retry.is_some_and(|time| clock.has_come(time)) {
        Trigger::Retry
    } else if slot.is_some_and(|time| clock.has_come(time)) {
        Trigger::Slot
    } else {
        return NextRun { start: None, at };
    };

    let (revision, work) = match (trigger, &pool.rollout.batch) {
        (Trigger::Trial, Some(batch)) => {
            let ready_since = member.node.ready_changed_at;
            (target, Work::Trial(Trial { attempt: batch.attempt, batch: batch.number, ready_since }))
        }
        (Trigger::Preview, _) => (target, Work::Preview),
        (Trigger::Requested, _) if request.is_some_and(|request| request.report_only) => {
            (revision, Work::RequestedReport)
        }
        _ => (revision, Work::Converge(mode)),
    };
    let request = request.filter(|request| work.mode() == Mode::Report || !request.report_only);
    let start = Start {
        member: member.index,
        trigger: if request.is_some() { trigger.min(Trigger::Requested) } else { trigger },
        revision,
        work,
        request,
        known_failures: member.known_failures(),
    };
    NextRun { start: Some(start), at }
}

/// The revision and mode of any run on this node that is neither part of a batch nor a preview.
pub(super) fn ordinary_run<'a>(
    pool: &PoolContext<'_, 'a>,
    target: &'a Revision,
    member: &RolloutMember,
) -> (&'a Revision, Mode) {
    let rollout = pool.rollout;
    let is_on_its_way = rollout.phase.is_moving() || rollout.phase == RolloutPhase::WindowClosed;
    let (revision, may_enforce) = if member.reached().is_some() && member.moves() {
        // Anywhere else it is enforced only in a trial, which can halt the rollout.
        let has_passed = matches!(member.stage(), Some(NodeStage::Soaking | NodeStage::Proven));
        (target, has_passed && (is_on_its_way || rollout.phase == RolloutPhase::Paused))
    } else if member.moves() && member.is_ahead && is_on_its_way {
        // Going back for a moment would undo what the newer revision is about to do again.
        (target, false)
    } else {
        // A node's entry may take accounts away, so a newcomer must not get the pool's data without it.
        let lacks_its_entry = |stable: &Revision| {
            member.enforced.is_none() && stable.entry(member.name).is_none() && target.entry(member.name).is_some()
        };
        rollout.stable.filter(|stable| !lacks_its_entry(stable)).map_or((target, false), |stable| (stable, true))
    };
    // A report that was deleted does not make a node new.
    let is_new = |closed: Timestamp| {
        member.node.created_at.as_second() >= closed.as_second()
            || member
                .report
                .managed_since
                .is_some_and(|since| since < closed.min(schedule::later(member.node.created_at, JOINING)))
    };
    let is_first_run = !member.report.established
        && rollout.closed_since.is_some_and(is_new)
        && rollout.stable.is_some_and(|stable| stable.id() == revision.id());
    (revision, if may_enforce && (rollout.is_window_open || is_first_run) { Mode::Enforce } else { Mode::Report })
}

fn awaits_its_turn(pool: &PoolContext, member: &RolloutMember) -> bool {
    member.candidacy.is_some() && pool.rollout.phase.is_moving()
}

fn is_outdated(pool: &PoolContext, member: &RolloutMember, last: &RunRecord, revision: &Revision, mode: Mode) -> bool {
    let (job, inputs) = (&last.assignment, revision.inputs(member.name));
    if job.overlay != pool.view.release.overlay || job.boot != member.identity.boot || job.revocation != pool.revocation
    {
        return true;
    }
    let mode_changed = match (job.mode, mode) {
        (Mode::Report, Mode::Report) => false,
        // A window that closes or a rollout that halts is no reason to run.
        (Mode::Enforce, Mode::Report) => !pool.view.settings.enforce,
        (Mode::Enforce, Mode::Enforce) => job.epoch != pool.rollout.epoch,
        (Mode::Report, Mode::Enforce) => {
            member.enforced.is_none_or(|run| run.assignment.inputs != inputs || !run.is_conclusive())
                || (job.work() != Work::RequestedReport && last.state() != State::InSync)
        }
    };
    let can_wait = awaits_its_turn(pool, member) && (mode == Mode::Report || job.trial.is_some());
    (mode_changed || job.inputs != inputs) && !can_wait
}

/// A preview follows each ordinary run, so that it is as fresh as the result beside it.
fn needs_preview(pool: &PoolContext, member: &RolloutMember, clock: &mut Clock) -> bool {
    let waits = matches!(
        pool.rollout.phase,
        RolloutPhase::AwaitingApproval | RolloutPhase::WindowClosed | RolloutPhase::Paused
    );
    if !waits || !member.moves() || member.reached().is_some() || member.has_reported() || member.declines() {
        return false;
    }
    member.preview().is_none_or(|preview| {
        member.last_run().is_some_and(|run| is_later(run, preview))
            || schedule::next_retry(pool.view.settings.interval, preview).is_some_and(|time| clock.has_come(time))
    })
}
