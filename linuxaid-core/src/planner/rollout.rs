//! How the current revision becomes the one that was rolled out: holds, batches and the end.

mod batches;
mod regressions;

use jiff::Timestamp;

use self::batches::Proof;
use super::{Activity, Clock, PoolView, RolloutMember, progress};
use crate::model::assignment::Mode;
use crate::model::hash::{EpochId, InputsHash, ShortHash};
use crate::model::status::{Batch, PoolStatus, Tier};
use crate::settings::revision::Revision;

pub(super) struct Rollout<'a> {
    /// The last revision that was rolled out, after this step.
    pub stable: Option<&'a Revision>,
    pub phase: RolloutPhase,
    pub batch: Option<Batch>,
    pub epoch: Option<EpochId>,
    pub is_window_open: bool,
    pub closed_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RolloutPhase {
    /// The pool only reports, or its current revision is rolled out.
    Complete,
    /// The revision changes nothing for today's nodes, so it stays unproven until one comes that it does.
    Dormant,
    RollingOut,
    /// The batch's nodes must stay well until then.
    Soaking(Timestamp),
    /// A control-plane node must wait for another.
    AwaitingControlPlane,
    /// No node can prove the revision.
    NoCanary,
    WindowClosed,
    AwaitingApproval,
    Paused,
    Halted,
    /// The settings give no revision.
    Blocked,
}

impl RolloutPhase {
    /// Whether the rollout has nothing to do.
    pub fn is_at_rest(self) -> bool {
        matches!(self, Self::Complete | Self::Dormant)
    }

    /// Whether nodes get their turn without anyone's help.
    pub fn is_moving(self) -> bool {
        matches!(self, Self::RollingOut | Self::AwaitingControlPlane | Self::Soaking(_) | Self::NoCanary)
    }
}

impl<'a> Rollout<'a> {
    /// Takes one step, and notes it in the status.
    pub fn advance(view: &PoolView<'a>, status: &mut PoolStatus, clock: &mut Clock) -> (Self, Vec<RolloutMember<'a>>) {
        let windows = &view.settings.rollout.windows;
        let is_window_open = windows.is_open(clock.now);
        let next_change = windows.next_change(clock.now).filter(|time| view.settings.enforce && !clock.has_come(*time));
        status.next_window = next_change.filter(|_| !is_window_open);
        status.closed_since =
            (view.settings.enforce && !is_window_open).then(|| status.closed_since.unwrap_or(clock.now));
        follow_decisions(view, status, clock.now);

        let stable = view.rolled_out.filter(|_| view.status.epoch.is_some() && view.settings.enforce);
        let (epoch, closed_since) = (status.epoch, status.closed_since);
        let mut rollout =
            Self { stable, phase: RolloutPhase::Complete, batch: None, epoch, is_window_open, closed_since };
        let each = view.members.iter().enumerate();
        let mut members: Vec<_> =
            each.map(|(index, member)| RolloutMember::new(index, member, view.target, stable, epoch)).collect();
        // Nodes stay at risk, and a halt stays, whatever becomes of the revision or of `enforce`.
        regressions::follow_nodes(view, &mut members, status, clock);
        match view.target {
            _ if !view.settings.enforce => {}
            None if status.state_lost || !status.regressions.is_empty() => rollout.phase = RolloutPhase::Halted,
            None => rollout.phase = RolloutPhase::Blocked,
            Some(target) => {
                if stable.is_none_or(|stable| stable.id() != target.id()) {
                    rollout.phase = rollout.step(view, target, &mut members, status, clock);
                }
                if rollout.phase == RolloutPhase::Complete {
                    rollout.stable = Some(target);
                    members.iter_mut().for_each(|member| member.settle());
                    forget_attempt(status);
                }
            }
        }
        status.rolled_out = rollout.stable.map(Revision::id);
        rollout.batch = status.batch.clone();
        (rollout, members)
    }

    fn step(
        &self,
        view: &PoolView,
        target: &Revision,
        members: &mut [RolloutMember],
        status: &mut PoolStatus,
        clock: &mut Clock,
    ) -> RolloutPhase {
        let batch = status.batch.clone().filter(|batch| batch.revision == target.id());
        let (proof, busy) = (Proof::of(members, batch.as_ref()), busy(view, members));
        if busy.is_none() {
            regressions::close_batch(proof.is_fresh_in_batch, status);
        }
        regressions::review(target, self.stable, members, status);
        let since = batch.as_ref().map_or(clock.now, |batch| batch.since);
        members.iter_mut().for_each(|member| member.consider(&status.regressions, since));

        if let Some(hold) = hold(view, target, members, status) {
            return hold;
        }
        let only_suspects = status.regressions.len() > view.settings.rollout.max_failures as usize;
        if busy.is_none() && !only_suspects && self.is_proven(target, members, &proof) {
            return RolloutPhase::Complete;
        }
        if !members.iter().any(RolloutMember::moves) {
            return RolloutPhase::Dormant;
        }
        if !self.is_window_open {
            return busy.unwrap_or(RolloutPhase::WindowClosed);
        }
        // A fix goes first to the node that was harmed last, which is the one that a change still in it has harmed.
        let fixable =
            status.regressions.iter().rev().filter(|it| only_suspects && regressions::can_try_fix(it, members));
        let suspects = Vec::from_iter(fixable.take(if proof.nodes == 0 { 1 } else { usize::MAX }));
        let may_go = |member: &RolloutMember| !only_suspects || suspects.iter().any(|it| member.suffered(it));
        let queue = batches::queue(view, members, batch.as_ref(), may_go, clock);
        let open = batch.filter(|batch| batches::choose(members, &queue, batch, proof.taken));
        let batch = match (open, queue.first(), busy) {
            (Some(open), ..) => open,
            (None, Some(first), None) => {
                let next = batches::next(view, target, status, first, &proof, clock.now);
                batches::choose(members, &queue, &next, 0);
                next
            }
            _ => return busy.unwrap_or(RolloutPhase::NoCanary),
        };
        let waits = members.iter().any(|member| {
            member.is_chosen && member.is_control_plane() && !view.control_plane.admits_trial(member.name)
        });
        status.batch = Some(batch);
        if waits {
            members.iter_mut().for_each(|member| member.is_chosen = false);
            return RolloutPhase::AwaitingControlPlane;
        }
        RolloutPhase::RollingOut
    }

    /// Whether the nodes that are left may take the revision as they come.
    ///
    /// Latecomers and flaky nodes must not keep a rollout open for ever, but they may not outnumber its proofs.
    fn is_proven(&self, target: &Revision, members: &[RolloutMember], proof: &Proof) -> bool {
        let candidates = || members.iter().filter_map(|member| member.candidacy);
        let is_left = |member: &RolloutMember| {
            member.moves() && !member.is_proven() && member.skip.is_none() && !member.declines()
        };
        let has_reached_all = || proof.nodes > 0 && !members.iter().any(is_left);
        let only_entries_changed = self.stable.is_some_and(|stable| stable.shared_inputs() == target.shared_inputs());
        candidates().all(|tier| tier >= Tier::Latecomer)
            && candidates().count() <= proof.fresh
            && (proof.fresh > 0 || has_reached_all() || only_entries_changed)
    }
}

/// Takes in `enforce` and the spec.
fn follow_decisions(view: &PoolView, status: &mut PoolStatus, now: Timestamp) {
    let epoch = || status.epoch.unwrap_or_else(|| EpochId(ShortHash::of(&(&view.settings.name, now))));
    status.epoch = view.settings.enforce.then(epoch);
    status.mode = Some(if view.settings.enforce { Mode::Enforce } else { Mode::Report });
    status.revision = view.target.map(Revision::id);
    status.commit = view.target.map(|target| target.program().code.repo.commit.clone());
    if status.resumed != view.spec.resume {
        status.resumed.clone_from(&view.spec.resume);
        if !status.resumed.is_empty() {
            (status.state_lost, status.paused_as) = (false, None);
            if !status.regressions.is_empty() {
                forget_attempt(status);
            }
        }
    }
    status.paused_as.take_if(|_| view.spec.paused);
    status.paused = view.spec.paused || status.paused_as.is_some();
    status.approved_revision = view.spec.approved_revision;
    if view.is_rehashed {
        forget_inputs(status);
    }
}

/// After this, whichever revision is current next counts as the one that did the harm, and not as its fix.
pub(super) fn forget_inputs(status: &mut PoolStatus) {
    status.regressions.iter_mut().chain(&mut status.without_verdict).for_each(|it| it.inputs = InputsHash::default());
}

fn forget_attempt(status: &mut PoolStatus) {
    (status.batch, status.regressions, status.without_verdict) = (None, Vec::new(), Vec::new());
}

fn hold(view: &PoolView, target: &Revision, members: &[RolloutMember], status: &PoolStatus) -> Option<RolloutPhase> {
    let rollout = &view.settings.rollout;
    let unfixable = status.regressions.iter().filter(|regression| !regressions::can_try_fix(regression, members));
    if status.state_lost || unfixable.count() > rollout.max_failures as usize {
        Some(RolloutPhase::Halted)
    } else if view.obstacle.is_some() {
        Some(RolloutPhase::Blocked)
    } else if rollout.manual_approval && view.spec.approved_revision != Some(target.id()) {
        Some(RolloutPhase::AwaitingApproval)
    } else {
        status.paused.then_some(RolloutPhase::Paused)
    }
}

/// What the nodes at risk are at, if there are any.
fn busy(view: &PoolView, members: &[RolloutMember]) -> Option<RolloutPhase> {
    let mut soaks_until = None;
    for (member, progress) in members.iter().filter_map(|member| Some((member, member.progress()?))) {
        // A Job that was given up could still start, until it is gone.
        let lingers = member.activity == Activity::Occupied && member.node.ready;
        let soak_end = progress::soak_end(progress, view.settings.rollout.soak);
        if soak_end.is_none() && (progress.is_at_risk() || (lingers && member.report.trial().is_some())) {
            return Some(RolloutPhase::RollingOut);
        }
        soaks_until = soaks_until.max(soak_end);
    }
    soaks_until.map(RolloutPhase::Soaking)
}
