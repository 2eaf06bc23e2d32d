//! Which of the runs that are due may start, and which Jobs may no longer.

use super::due::{self, NextRun};
use super::{Activity, PoolContext, RolloutMember, Start, Trigger};
use crate::model::assignment::{Assignment, Mode, Work};

pub(super) fn starts<'a>(pool: &PoolContext, members: &[RolloutMember], next_runs: &[NextRun<'a>]) -> Vec<Start<'a>> {
    let mut load = Load { changes_control_plane: pool.view.control_plane.is_changing, ..Load::default() };
    for member in members {
        // The pod of a dead node is never cleared away.
        if let Some(mode) =
            member.activity.mode().filter(|_| member.node.ready || member.activity != Activity::Occupied)
        {
            load.add(member, mode);
        }
    }
    let can_start = |start: &Start| {
        let member = &members[start.member];
        // A trial needs a write of the report for itself.
        let can_be_stored = !(member.is_being_saved && matches!(start.work, Work::Trial(_)));
        member.activity == Activity::Idle
            && member.is_reachable()
            && pool.view.release.missing_secret.is_none()
            && can_be_stored
    };
    let mut starts: Vec<_> = next_runs.iter().filter_map(|next| next.start).filter(can_start).collect();
    let due_since = |start: &Start| next_runs[start.member].at.filter(|_| start.trigger >= Trigger::Retry);
    starts.sort_by_key(|start| (start.trigger, due_since(start)));
    let (most, most_enforcing) = (pool.view.limit(Mode::Report), pool.view.limit(Mode::Enforce));
    starts.retain(|start| {
        let member = &members[start.member];
        let may_enforce = load.enforcing < most_enforcing && !(load.changes_control_plane && member.is_control_plane());

        let is_admitted = load.runs < most && (start.work.mode() == Mode::Report || may_enforce);
        if is_admitted {
            load.add(member, start.work.mode());
        }
        is_admitted
    });
    starts
}

pub(super) fn withdrawals(pool: &PoolContext, members: &[RolloutMember]) -> Vec<usize> {
    let is_unwanted = |member: &&RolloutMember| match member.activity {
        Activity::Starting(job) => !member.is_reachable() || !is_still_admitted(pool, member, job),
        _ => false,
    };
    members.iter().filter(is_unwanted).map(|member| member.index).collect()
}

fn is_still_admitted(pool: &PoolContext, member: &RolloutMember, job: &Assignment) -> bool {
    let rollout = pool.rollout;
    match job.work() {
        _ if job.revocation != pool.revocation => false,
        work if work.mode() == Mode::Report => true,
        _ if job.epoch != rollout.epoch => false,
        Work::Trial(trial) => {
            rollout.phase.is_moving()
                && rollout.is_window_open
                && Some(job.inputs) == member.wanted
                && rollout.batch.as_ref().is_some_and(|batch| batch.attempt == trial.attempt)
        }
        _ => pool.view.target.is_some_and(|target| {
            let (revision, mode) = due::ordinary_run(pool, target, member);
            mode == Mode::Enforce && revision.inputs(member.name) == job.inputs
        }),
    }
}

#[derive(Default)]
struct Load {
    runs: usize,
    enforcing: usize,
    changes_control_plane: bool,
}

impl Load {
    fn add(&mut self, member: &RolloutMember, mode: Mode) {
        self.runs += 1;
        if mode == Mode::Enforce {
            self.enforcing += 1;
            self.changes_control_plane |= member.is_control_plane();
        }
    }
}
