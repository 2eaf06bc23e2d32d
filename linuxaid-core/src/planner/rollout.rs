//! How the current revision becomes the one that was rolled out: holds, batches and the end.

mod regressions;

use jiff::Timestamp;

use super::{Activity, Clock, PoolView, RolloutMember};
use crate::model::assignment::{Assignment, Mode};
use crate::model::hash::{AttemptId, EpochId, ShortHash};
use crate::model::reason::Class;
use crate::model::status::{Batch, PoolStatus, RunRecord, Tier, Wave};
use crate::{planner::schedule, settings::revision::Revision};

pub(super) struct Rollout<'a> {
    /// The last revision that was rolled out, after this step.
    pub stable: Option<&'a Revision>,
    pub phase: RolloutPhase,
    pub batch: Option<Batch>,
    pub epoch: Option<EpochId>,
    pub is_window_open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RolloutPhase {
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

impl RolloutPhase {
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
    pub fn advance(view: &PoolView<'a>, status: &mut PoolStatus, clock: &mut Clock) -> (Self, Vec<RolloutMember<'a>>) {
        let windows = &view.settings.rollout.windows;
        let is_window_open = windows.is_open(clock.now);
        let next_change = windows.next_change(clock.now).filter(|time| view.settings.enforce && !clock.has_come(*time));
        status.next_window = next_change.filter(|_| !is_window_open);
        follow_decisions(view, status, clock.now);
        let stable = view.rolled_out.filter(|_| view.status.epoch.is_some() && view.settings.enforce);
        let mut rollout =
            Self { stable, phase: RolloutPhase::Complete, batch: None, epoch: status.epoch, is_window_open };
        let mut members = rollout.members(view);
        match view.target {
            _ if !view.settings.enforce => {}
            None => rollout.phase = RolloutPhase::Blocked,
            Some(target) if stable.is_some_and(|stable| stable.id() == target.id()) => {}
            Some(target) => {
                regressions::update(view, target, &members, status, clock.now);
                rollout.phase = rollout.step(view, target, &mut members, status, clock);
                if rollout.phase == RolloutPhase::Complete {
                    rollout.stable = Some(target);
                    members = rollout.members(view);
                }
            }
        }
        if rollout.phase == RolloutPhase::Complete {
            (status.batch, status.regressions) = (None, Vec::new());
        }
        status.rolled_out = rollout.stable.map(Revision::id);
        rollout.batch = status.batch.clone();
        (rollout, members)
    }

    fn members(&self, view: &PoolView<'a>) -> Vec<RolloutMember<'a>> {
        let members = view.members.iter().enumerate();
        members.map(|(index, member)| RolloutMember::new(index, member, view.target, self.stable, self.epoch)).collect()
    }

    fn step(
        &self,
        view: &PoolView,
        target: &Revision,
        members: &mut [RolloutMember],
        status: &mut PoolStatus,
        clock: &mut Clock,
    ) -> RolloutPhase {
        let batch = status.batch.as_ref().filter(|batch| batch.revision == target.id());
        let since = batch.map_or(clock.now, |batch| batch.since);
        for member in members.iter_mut() {
            member.candidacy = is_candidate(member, status).then(|| member.tier(since));
        }
        let tally = Tally::of(view, members, status.batch.as_ref(), clock);
        let busy = if tally.is_running {
            Some(RolloutPhase::RollingOut)
        } else {
            tally.soaks_until.map(RolloutPhase::Soaking)
        };
        if let Some(hold) = hold(view, target, status) {
            return hold;
        }
        if busy.is_none() && self.is_proven(target, members, status) {
            return RolloutPhase::Complete;
        }
        if !members.iter().any(RolloutMember::moves) {
            return RolloutPhase::Dormant;
        }
        if !self.is_window_open {
            return busy.unwrap_or(RolloutPhase::WindowClosed);
        }
        let mut queue: Vec<_> = members.iter().filter_map(|member| place(view, member, batch, clock)).collect();
        queue.sort_unstable();
        if batch.is_some_and(|batch| choose(members, &queue, batch, tally.taken)) {
            return RolloutPhase::RollingOut;
        }
        let Some(first) = queue.first().filter(|_| busy.is_none()) else {
            return busy.unwrap_or(RolloutPhase::NoCanary);
        };
        let limit = u32::try_from(view.limit(Mode::Enforce)).unwrap_or(u32::MAX);
        let grown = batch.map_or(1, |batch| batch.size.max(2 * tally.successes).min(limit));
        let next = Batch {
            attempt: status.batch.as_ref().map_or_else(|| AttemptId(ShortHash::of(&clock.now)), |batch| batch.attempt),
            number: status.batch.as_ref().map_or(1, |batch| batch.number + 1),
            revision: target.id(),
            since,
            size: if first.control_plane { 1 } else { grown },
            wave: Wave { tier: first.tier, control_plane: first.control_plane, zone: first.zone.to_owned() },
        };
        choose(members, &queue, &next, 0);
        status.batch = Some(next);
        RolloutPhase::RollingOut
    }

    /// Whether the nodes that are left may take the revision as they come.
    ///
    /// Latecomers and flaky nodes must not keep a rollout open for ever, but they may not outnumber its successes.
    fn is_proven(&self, target: &Revision, members: &[RolloutMember], status: &PoolStatus) -> bool {
        let candidates = || members.iter().filter_map(|member| member.candidacy);
        if candidates().any(|tier| tier < Tier::Latecomer) {
            return false;
        }
        let succeeded = |member: &&RolloutMember| {
            member.moves()
                && member.node.ready
                && member.reached().is_some_and(|run| run.class().is_none())
                && !status.regressions.iter().any(|regression| regression.node == member.name)
        };
        let only_entries_changed = self.stable.is_some_and(|stable| stable.shared_inputs() == target.shared_inputs());
        members.iter().filter(succeeded).count() >= candidates().count().max(usize::from(!only_entries_changed))
    }
}

/// Takes in `enforce` and the spec.
fn follow_decisions(view: &PoolView, status: &mut PoolStatus, now: Timestamp) {
    let epoch = || status.epoch.unwrap_or_else(|| EpochId(ShortHash::of(&(&view.settings.name, now))));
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

fn hold(view: &PoolView, target: &Revision, status: &PoolStatus) -> Option<RolloutPhase> {
    let rollout = &view.settings.rollout;
    if status.regressions.len() > rollout.max_failures as usize {
        Some(RolloutPhase::Halted)
    } else if view.obstacle.is_some() {
        Some(RolloutPhase::Blocked)
    } else if rollout.manual_approval && view.spec.approved_revision != Some(target.id()) {
        Some(RolloutPhase::AwaitingApproval)
    } else {
        view.spec.paused.then_some(RolloutPhase::Paused)
    }
}

/// Whether the rollout has yet to learn what the revision does to a node.
fn is_candidate(member: &RolloutMember, status: &PoolStatus) -> bool {
    let is_judged = member.reached().is_some_and(|run| match run.class() {
        None => true,
        Some(Class::Persistent) if run.assignment.was_failing => true,
        Some(_) => status.regressions.iter().any(|regression| regression.node == member.name),
    });
    let is_on_trial = member.activity.assignment().is_some_and(|job| job.trial.is_some());
    member.moves() && member.is_reachable() && !(is_judged || is_on_trial || member.declines() || member.is_leaving())
}

/// A candidate's place in the queue; the fields are in the order that counts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueuePosition<'a> {
    tier: Tier,
    control_plane: bool,
    leaves_the_zone: bool,
    zone: &'a str,
    created_at: Timestamp,
    index: usize,
    last_batch: Option<(AttemptId, u32)>,
}

/// None for a node that is no candidate, or that backs off.
fn place<'a>(
    view: &PoolView,
    member: &RolloutMember<'a>,
    batch: Option<&Batch>,
    clock: &mut Clock,
) -> Option<QueuePosition<'a>> {
    let tier = member.candidacy?;
    let retry = member.last_run().and_then(|run| schedule::next_retry(view.settings.interval, run));
    retry.is_none_or(|time| clock.has_come(time)).then(|| QueuePosition {
        tier,
        control_plane: member.is_control_plane(),
        leaves_the_zone: batch.is_some_and(|batch| batch.wave.zone != member.zone()),
        zone: member.zone(),
        created_at: member.node.created_at,
        index: member.index,
        last_batch: member
            .report
            .trial()
            .and_then(|run| run.assignment.trial)
            .map(|trial| (trial.attempt, trial.batch)),
    })
}

/// Fills the batch's free places from the queue, and says whether anyone took one.
fn choose(members: &mut [RolloutMember], queue: &[QueuePosition], batch: &Batch, taken: u32) -> bool {
    let Wave { tier, control_plane, zone } = &batch.wave;
    let fitting = queue.iter().filter(|place| {
        (place.tier, place.control_plane, place.zone) == (*tier, *control_plane, zone.as_str())
            && place.last_batch != Some((batch.attempt, batch.number))
    });
    let chosen = fitting.take(batch.size.saturating_sub(taken) as usize);
    chosen.map(|place| members[place.index].is_chosen = true).count() > 0
}

impl Tally {
    fn of(view: &PoolView, members: &[RolloutMember], batch: Option<&Batch>, clock: &mut Clock) -> Self {
        let in_batch = |job: &Assignment| {
            job.trial
                .zip(batch)
                .is_some_and(|(trial, batch)| (trial.attempt, trial.batch) == (batch.attempt, batch.number))
        };
        let mut tally = Self::default();
        for member in members {
            let job = member.activity.assignment().filter(|job| job.trial.is_some());
            let run = member.report.trial().filter(|run| run.assignment.rolled_out == view.status.rolled_out);
            // A Job that was given up could still start, until it is gone.
            let lingers = member.activity == Activity::Occupied && run.is_some();
            tally.is_running |= (job.is_some() || lingers) && member.node.ready;
            let soak = run.filter(|run| run.result.touched).map(|run| soak_end(view, run));
            tally.soaks_until = tally.soaks_until.max(soak.filter(|end| !clock.has_come(*end)));
            let run = run.filter(|run| in_batch(&run.assignment));
            tally.taken += u32::from(run.is_some() || job.is_some_and(in_batch));
            let is_success = run.is_some_and(|run| run.class().is_none() && member.is_wanted(run));
            tally.successes += u32::from(is_success && member.node.ready);
        }
        tally
    }
}

fn soak_end(view: &PoolView, run: &RunRecord) -> Timestamp {
    schedule::later(run.finished_at, view.settings.rollout.soak)
}
