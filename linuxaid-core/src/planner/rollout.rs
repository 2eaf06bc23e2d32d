//! How the current revision becomes the one that was rolled out: holds, batches and the end.

mod regressions;

use jiff::Timestamp;

use super::{Activity, Alarm, PoolView, Subject};
use crate::{
    assignment::{Assignment, Mode},
    hash::ShortHash,
    reason::Class,
    revision::Revision,
    schedule,
    status::{Batch, PoolStatus, RunRecord, Tier, Wave},
};

pub(super) struct Rollout<'a> {
    /// The last revision that was rolled out, after this step.
    pub stable: Option<&'a Revision>,
    pub phase: Phase,
    pub batch: Option<Batch>,
    pub epoch: Option<ShortHash>,
    pub is_window_open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The pool only reports, or its current revision is rolled out.
    Complete,
    /// The revision changes nothing for today's nodes, so it stays unproven until one comes that it does.
    Dormant,
    RollingOut,
    /// The batch's nodes must stay Ready until then.
    Soaking(Timestamp),
    /// No node can prove the revision.
    NoCanary,
    WindowClosed,
    AwaitingApproval,
    Paused,
    Halted,
    /// The settings give no revision.
    Blocked,
}

/// What the runs of the current attempt come to.
#[derive(Default)]
struct Tally {
    is_running: bool,
    soaks_until: Option<Timestamp>,
    /// Of the current batch.
    taken: u32,
    successes: u32,
}

impl Phase {
    /// Whether the rollout has nothing to do.
    pub fn is_at_rest(self) -> bool {
        matches!(self, Self::Complete | Self::Dormant)
    }

    /// Whether nodes get their turn without anyone's help.
    pub fn is_moving(self) -> bool {
        matches!(self, Self::RollingOut | Self::Soaking(_) | Self::NoCanary)
    }
}

impl<'a> Rollout<'a> {
    /// Takes one step, and notes it in the status.
    pub fn advance(view: &PoolView<'a>, status: &mut PoolStatus, alarm: &mut Alarm) -> (Self, Vec<Subject<'a>>) {
        let windows = &view.settings.rollout.windows;
        let is_window_open = windows.is_open(alarm.now);
        let next_change = windows.next_change(alarm.now).filter(|time| view.settings.enforce && !alarm.has_come(*time));
        status.next_window = next_change.filter(|_| !is_window_open);
        follow_decisions(view, status, alarm.now);
        let stable = view.rolled_out.filter(|_| view.status.epoch.is_some() && view.settings.enforce);
        let mut rollout = Self { stable, phase: Phase::Complete, batch: None, epoch: status.epoch, is_window_open };
        let mut subjects = rollout.subjects(view);
        match view.target {
            _ if !view.settings.enforce => {}
            None => rollout.phase = Phase::Blocked,
            Some(target) if stable.is_some_and(|stable| stable.id() == target.id()) => {}
            Some(target) => {
                regressions::update(view, target, &subjects, status, alarm.now);
                rollout.phase = rollout.step(view, target, &mut subjects, status, alarm);
                if rollout.phase == Phase::Complete {
                    rollout.stable = Some(target);
                    subjects = rollout.subjects(view);
                }
            }
        }
        if rollout.phase == Phase::Complete {
            (status.batch, status.regressions) = (None, Vec::new());
        }
        status.rolled_out = rollout.stable.map(Revision::id);
        rollout.batch = status.batch.clone();
        (rollout, subjects)
    }

    fn subjects(&self, view: &PoolView<'a>) -> Vec<Subject<'a>> {
        let members = view.members.iter().enumerate();
        members.map(|(index, member)| Subject::new(index, member, view.target, self.stable, self.epoch)).collect()
    }

    fn step(
        &self,
        view: &PoolView,
        target: &Revision,
        subjects: &mut [Subject],
        status: &mut PoolStatus,
        alarm: &mut Alarm,
    ) -> Phase {
        let batch = status.batch.as_ref().filter(|batch| batch.revision == target.id());
        let since = batch.map_or(alarm.now, |batch| batch.since);
        for subject in subjects.iter_mut() {
            subject.candidacy = is_candidate(subject, status).then(|| subject.tier(since));
        }
        let tally = Tally::of(view, subjects, status.batch.as_ref(), alarm);
        let busy = if tally.is_running { Some(Phase::RollingOut) } else { tally.soaks_until.map(Phase::Soaking) };
        if let Some(hold) = hold(view, target, status) {
            return hold;
        }
        if busy.is_none() && self.is_proven(target, subjects, status) {
            return Phase::Complete;
        }
        if !subjects.iter().any(Subject::moves) {
            return Phase::Dormant;
        }
        if !self.is_window_open {
            return busy.unwrap_or(Phase::WindowClosed);
        }
        let mut queue: Vec<_> = subjects.iter().filter_map(|subject| place(view, subject, batch, alarm)).collect();
        queue.sort_unstable();
        if batch.is_some_and(|batch| choose(subjects, &queue, batch, tally.taken)) {
            return Phase::RollingOut;
        }
        let Some(first) = queue.first().filter(|_| busy.is_none()) else {
            return busy.unwrap_or(Phase::NoCanary);
        };
        let limit = u32::try_from(view.limit(Mode::Enforce)).unwrap_or(u32::MAX);
        let grown = batch.map_or(1, |batch| batch.size.max(2 * tally.successes).min(limit));
        let next = Batch {
            attempt: status.batch.as_ref().map_or_else(|| ShortHash::of(&alarm.now), |batch| batch.attempt),
            number: status.batch.as_ref().map_or(1, |batch| batch.number + 1),
            revision: target.id(),
            since,
            size: if first.control_plane { 1 } else { grown },
            wave: Wave { tier: first.tier, control_plane: first.control_plane, zone: first.zone.to_owned() },
        };
        choose(subjects, &queue, &next, 0);
        status.batch = Some(next);
        Phase::RollingOut
    }

    /// Whether the nodes that are left may take the revision as they come.
    ///
    /// Latecomers and flaky nodes must not keep a rollout open for ever, but they may not outnumber its successes.
    fn is_proven(&self, target: &Revision, subjects: &[Subject], status: &PoolStatus) -> bool {
        let candidates = || subjects.iter().filter_map(|subject| subject.candidacy);
        if candidates().any(|tier| tier < Tier::Latecomer) {
            return false;
        }
        let succeeded = |subject: &&Subject| {
            subject.moves()
                && subject.node.ready
                && subject.reached().is_some_and(|run| run.class().is_none())
                && !status.regressions.iter().any(|regression| regression.node == subject.name)
        };
        let only_entries_changed = self.stable.is_some_and(|stable| stable.shared_inputs() == target.shared_inputs());
        subjects.iter().filter(succeeded).count() >= candidates().count().max(usize::from(!only_entries_changed))
    }
}

/// Takes in `enforce` and the spec.
fn follow_decisions(view: &PoolView, status: &mut PoolStatus, now: Timestamp) {
    let epoch = || status.epoch.unwrap_or_else(|| ShortHash::of(&(&view.settings.name, now)));
    status.epoch = view.settings.enforce.then(epoch);
    status.mode = Some(if view.settings.enforce { Mode::Enforce } else { Mode::Report });
    status.revision = view.target.map(Revision::id);
    status.commit = view.target.map(|target| target.program().code.repo.commit.clone());
    (status.paused, status.approved_revision) = (view.spec.paused, view.spec.approved_revision);
    if status.resumed != view.spec.resume {
        status.resumed.clone_from(&view.spec.resume);
        if !status.resumed.is_empty() && !status.regressions.is_empty() {
            (status.batch, status.regressions) = (None, Vec::new());
        }
    }
}

fn hold(view: &PoolView, target: &Revision, status: &PoolStatus) -> Option<Phase> {
    let rollout = &view.settings.rollout;
    if status.regressions.len() > rollout.max_failures as usize {
        Some(Phase::Halted)
    } else if view.obstacle.is_some() {
        Some(Phase::Blocked)
    } else if rollout.manual_approval && view.spec.approved_revision != Some(target.id()) {
        Some(Phase::AwaitingApproval)
    } else {
        view.spec.paused.then_some(Phase::Paused)
    }
}

/// Whether the rollout has yet to learn what the revision does to a node.
fn is_candidate(subject: &Subject, status: &PoolStatus) -> bool {
    let is_judged = subject.reached().is_some_and(|run| match run.class() {
        None => true,
        Some(Class::Lasting) if run.assignment.was_failing => true,
        Some(_) => status.regressions.iter().any(|regression| regression.node == subject.name),
    });
    let is_on_trial = subject.activity.assignment().is_some_and(|job| job.trial.is_some());
    subject.moves()
        && subject.is_reachable()
        && !(is_judged || is_on_trial || subject.declines() || subject.is_leaving())
}

/// A candidate's place in the queue; the fields are in the order that counts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place<'a> {
    tier: Tier,
    control_plane: bool,
    leaves_the_zone: bool,
    zone: &'a str,
    created_at: Timestamp,
    index: usize,
    last_batch: Option<(ShortHash, u32)>,
}

/// None for a node that is no candidate, or that backs off.
fn place<'a>(view: &PoolView, subject: &Subject<'a>, batch: Option<&Batch>, alarm: &mut Alarm) -> Option<Place<'a>> {
    let tier = subject.candidacy?;
    let retry = subject.last_run().and_then(|run| schedule::next_retry(view.settings.interval, run));
    retry.is_none_or(|time| alarm.has_come(time)).then(|| Place {
        tier,
        control_plane: subject.is_control_plane(),
        leaves_the_zone: batch.is_some_and(|batch| batch.wave.zone != subject.zone()),
        zone: subject.zone(),
        created_at: subject.node.created_at,
        index: subject.index,
        last_batch: subject
            .report
            .trial()
            .and_then(|run| run.assignment.trial)
            .map(|trial| (trial.attempt, trial.batch)),
    })
}

/// Fills the batch's free places from the queue, and says whether anyone took one.
fn choose(subjects: &mut [Subject], queue: &[Place], batch: &Batch, taken: u32) -> bool {
    let Wave { tier, control_plane, zone } = &batch.wave;
    let fitting = queue.iter().filter(|place| {
        (place.tier, place.control_plane, place.zone) == (*tier, *control_plane, zone.as_str())
            && place.last_batch != Some((batch.attempt, batch.number))
    });
    let chosen = fitting.take(batch.size.saturating_sub(taken) as usize);
    chosen.map(|place| subjects[place.index].is_chosen = true).count() > 0
}

impl Tally {
    fn of(view: &PoolView, subjects: &[Subject], batch: Option<&Batch>, alarm: &mut Alarm) -> Self {
        let in_batch = |job: &Assignment| {
            job.trial
                .zip(batch)
                .is_some_and(|(trial, batch)| (trial.attempt, trial.batch) == (batch.attempt, batch.number))
        };
        let mut tally = Self::default();
        for subject in subjects {
            let job = subject.activity.assignment().filter(|job| job.trial.is_some());
            let run = subject.report.trial().filter(|run| run.assignment.rolled_out == view.status.rolled_out);
            // A Job that was given up could still start, until it is gone.
            let lingers = subject.activity == Activity::Occupied && run.is_some();
            tally.is_running |= (job.is_some() || lingers) && subject.node.ready;
            let soak = run.filter(|run| run.result.touched).map(|run| soak_end(view, run));
            tally.soaks_until = tally.soaks_until.max(soak.filter(|end| !alarm.has_come(*end)));
            let run = run.filter(|run| in_batch(&run.assignment));
            tally.taken += u32::from(run.is_some() || job.is_some_and(in_batch));
            let is_success = run.is_some_and(|run| run.class().is_none() && subject.is_wanted(run));
            tally.successes += u32::from(is_success && subject.node.ready);
        }
        tally
    }
}

fn soak_end(view: &PoolView, run: &RunRecord) -> Timestamp {
    schedule::later(run.finished_at, view.settings.rollout.soak)
}
