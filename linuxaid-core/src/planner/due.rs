//! Which run a node needs next, and when.

use jiff::Timestamp;

use super::{Alarm, Pool, Start, Subject, Trigger, rollout::Phase, subject::is_later};
use crate::{
    assignment::{Mode, Trial},
    revision::Revision,
    schedule,
    status::{Revocation, RunRecord, State},
};

/// What a node needs, whether or not it can have it now.
#[derive(Default)]
pub(super) struct Wish<'a> {
    pub start: Option<Start<'a>>,
    /// When it is due by the clock.
    pub next_run: Option<Timestamp>,
}

pub(super) fn wish<'a>(pool: &Pool<'_, 'a>, subject: &Subject, alarm: &mut Alarm) -> Wish<'a> {
    let (Some(target), None) = (pool.view.target, subject.skip) else { return Wish::default() };
    let (revision, mode) = ordinary_run(pool, target, subject);
    let interval = pool.view.settings.interval;
    let slot = subject.last_run().map(|run| schedule::next_slot(subject.identity.place, interval, run));
    let retry = subject.last_run().filter(|run| !(run.assignment.trial.is_some() && awaits_its_turn(pool, subject)));
    let retry = retry.and_then(|run| schedule::next_retry(interval, run));
    let next_run = slot.into_iter().chain(retry).min();
    let request = pool.requests.unserved(subject);

    let trigger = if may_hold_revoked_keys(pool, subject, alarm) {
        Trigger::Revocation
    } else if subject.is_chosen {
        Trigger::Trial
    } else if subject.last_run().is_none() {
        Trigger::First
    } else if subject.last_run().is_some_and(|run| is_outdated(pool, subject, run, revision, mode)) {
        if subject.is_ahead { Trigger::Repair } else { Trigger::Changed }
    } else if request.is_some() {
        Trigger::Requested
    } else if needs_preview(pool, subject, alarm) {
        Trigger::Preview
    } else if retry.is_some_and(|time| alarm.has_come(time)) {
        Trigger::Retry
    } else if slot.is_some_and(|time| alarm.has_come(time)) {
        Trigger::Slot
    } else {
        return Wish { start: None, next_run };
    };

    let report_only = trigger == Trigger::Requested && request.is_some_and(|request| request.report_only);
    let (revision, mode) = match trigger {
        Trigger::Trial => (target, Mode::Enforce),
        Trigger::Preview => (target, Mode::Report),
        _ => (revision, if report_only { Mode::Report } else { mode }),
    };
    let request = request.filter(|request| mode == Mode::Report || !request.report_only);
    let batch = pool.rollout.batch.as_ref().filter(|_| trigger == Trigger::Trial);
    let ready_since = subject.node.ready_changed_at;
    let start = Start {
        member: subject.index,
        trigger: if request.is_some() { trigger.min(Trigger::Requested) } else { trigger },
        revision,
        mode,
        trial: batch.map(|batch| Trial { attempt: batch.attempt, batch: batch.number, ready_since }),
        preview: trigger == Trigger::Preview,
        request: request.map(|request| request.accepted_at),
        report_only,
        debug: request.is_some_and(|request| request.debug),
        was_failing: subject.was_failing(),
    };
    Wish { start: Some(start), next_run }
}

/// The revision and mode of any run on this node that is neither part of a batch nor a preview.
pub(super) fn ordinary_run<'a>(pool: &Pool<'_, 'a>, target: &'a Revision, subject: &Subject) -> (&'a Revision, Mode) {
    let rollout = pool.rollout;
    let is_on_its_way = rollout.phase.is_moving() || rollout.phase == Phase::WindowClosed;
    let (revision, may_enforce) = if let Some(run) = subject.reached().filter(|_| subject.moves()) {
        // A failure is tried again only in a batch, where it can halt the rollout.
        let is_judged = subject.candidacy.is_none() && !subject.declines() && !subject.is_leaving();
        (target, (run.class().is_none() || is_judged) && (is_on_its_way || rollout.phase == Phase::Paused))
    } else if subject.moves() && subject.is_ahead && is_on_its_way {
        // Going back for a moment would undo what the newer revision is about to do again.
        (target, false)
    } else {
        // A node's entry may take accounts away, so a newcomer must not get the pool's data without it.
        let lacks_its_entry = |stable: &Revision| {
            subject.enforced.is_none() && stable.entry(subject.name).is_none() && target.entry(subject.name).is_some()
        };
        rollout.stable.filter(|stable| !lacks_its_entry(stable)).map_or((target, false), |stable| (stable, true))
    };
    let is_first_run = !subject.report.established && rollout.stable.is_some_and(|stable| stable.id() == revision.id());
    (revision, if may_enforce && (rollout.is_window_open || is_first_run) { Mode::Enforce } else { Mode::Report })
}

/// Whether the node's newest run was told of the keys that are revoked now.
pub(super) fn knows_revoked_keys(pool: &Pool, subject: &Subject) -> bool {
    subject.last_run().is_some_and(|run| run.assignment.revocation == pool.revocation)
}

/// A run that failed before it could look for the keys is repeated with back-off, whatever the reason.
fn may_hold_revoked_keys(pool: &Pool, subject: &Subject, alarm: &mut Alarm) -> bool {
    let Some(run) = subject.last_run().filter(|_| pool.revocation.is_some()) else { return false };
    let never_looked = subject.report.revocation == Some(Revocation::Unconfirmed)
        && run.result.access.is_none()
        && run.state() == State::Failed;
    let wait = schedule::back_off(run.passing_failures.checked_sub(1).unwrap_or(u32::MAX));
    !knows_revoked_keys(pool, subject) || (never_looked && alarm.has_come(schedule::later(run.finished_at, wait)))
}

fn awaits_its_turn(pool: &Pool, subject: &Subject) -> bool {
    subject.candidacy.is_some() && pool.rollout.phase.is_moving()
}

fn is_outdated(pool: &Pool, subject: &Subject, last: &RunRecord, revision: &Revision, mode: Mode) -> bool {
    let (job, inputs) = (&last.assignment, revision.inputs(subject.name));
    if job.overlay != pool.view.release.overlay
        || job.boot != subject.identity.boot
        || job.revocation != pool.revocation
    {
        return true;
    }
    let mode_changed = match (job.mode, mode) {
        (Mode::Report, Mode::Report) => false,
        // A window that closes or a rollout that halts is no reason to run.
        (Mode::Enforce, Mode::Report) => !pool.view.settings.enforce,
        (Mode::Enforce, Mode::Enforce) => job.epoch != pool.rollout.epoch,
        (Mode::Report, Mode::Enforce) => {
            subject.enforced.is_none_or(|run| run.assignment.inputs != inputs || !run.is_conclusive())
                || (!job.report_only && last.state() != State::InSync)
        }
    };
    let can_wait = awaits_its_turn(pool, subject) && (mode == Mode::Report || job.trial.is_some());
    (mode_changed || job.inputs != inputs) && !can_wait
}

/// A preview follows each ordinary run, so that it is as fresh as the result beside it.
fn needs_preview(pool: &Pool, subject: &Subject, alarm: &mut Alarm) -> bool {
    let waits = matches!(pool.rollout.phase, Phase::AwaitingApproval | Phase::WindowClosed | Phase::Paused);
    if !waits || !subject.moves() || subject.reached().is_some() || subject.has_reported() || subject.declines() {
        return false;
    }
    subject.preview().is_none_or(|preview| {
        subject.last_run().is_some_and(|run| is_later(run, preview))
            || schedule::next_retry(pool.view.settings.interval, preview).is_some_and(|time| alarm.has_come(time))
    })
}
