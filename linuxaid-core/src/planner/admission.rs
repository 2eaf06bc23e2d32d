//! Which of the runs that are due may start, and which Jobs may no longer.

use super::{Activity, Pool, Start, Subject, Trigger, due, due::Wish};
use crate::assignment::{Assignment, Mode};

pub(super) fn starts<'a>(pool: &Pool, subjects: &[Subject], wishes: &[Wish<'a>]) -> Vec<Start<'a>> {
    let mut load = Load::default();
    for subject in subjects {
        match subject.activity {
            Activity::Starting(job) | Activity::Running(job) => load.add(subject, job.mode),
            // The pod of a dead node is never cleared away.
            Activity::Occupied if subject.node.ready => load.add(subject, Mode::Enforce),
            Activity::Occupied | Activity::Idle => {}
        }
    }
    let can_start = |start: &Start| {
        let subject = &subjects[start.member];
        // Keys are removed before anything needs a Secret.
        let has_secrets = pool.view.release.missing_secret.is_none() || start.trigger == Trigger::Revocation;
        subject.activity == Activity::Idle && subject.is_reachable() && has_secrets
    };
    let mut starts: Vec<_> = wishes.iter().filter_map(|wish| wish.start).filter(can_start).collect();
    let due_since = |start: &Start| wishes[start.member].next_run.filter(|_| start.trigger >= Trigger::Retry);
    starts.sort_by_key(|start| (start.trigger, due_since(start)));
    let (most, most_enforcing) = (pool.view.limit(Mode::Report), pool.view.limit(Mode::Enforce));
    starts.retain_mut(|start| {
        let subject = &subjects[start.member];
        let may_enforce =
            load.enforcing < most_enforcing && !(load.changes_control_plane && subject.is_control_plane());
        if start.trigger == Trigger::Revocation && start.mode == Mode::Enforce && !may_enforce {
            // The agent removes the keys itself, so they need not wait for Puppet's turn to enforce.
            (start.mode, start.request) = (Mode::Report, None);
        }
        let is_admitted = load.runs < most && (start.mode == Mode::Report || may_enforce);
        if is_admitted {
            load.add(subject, start.mode);
        }
        is_admitted
    });
    starts
}

pub(super) fn withdrawals(pool: &Pool, subjects: &[Subject]) -> Vec<usize> {
    let is_unwanted = |subject: &&Subject| match subject.activity {
        Activity::Starting(job) => !subject.is_reachable() || !is_still_admitted(pool, subject, job),
        _ => false,
    };
    subjects.iter().filter(is_unwanted).map(|subject| subject.index).collect()
}

fn is_still_admitted(pool: &Pool, subject: &Subject, job: &Assignment) -> bool {
    let rollout = pool.rollout;
    match (job.mode, job.trial) {
        _ if job.revocation != pool.revocation => false,
        (Mode::Report, _) => true,
        (Mode::Enforce, _) if job.epoch != rollout.epoch => false,
        (Mode::Enforce, Some(trial)) => {
            rollout.phase.is_moving()
                && rollout.is_window_open
                && Some(job.inputs) == subject.wanted
                && rollout.batch.as_ref().is_some_and(|batch| batch.attempt == trial.attempt)
        }
        (Mode::Enforce, None) => pool.view.target.is_some_and(|target| {
            let (revision, mode) = due::ordinary_run(pool, target, subject);
            mode == Mode::Enforce && revision.inputs(subject.name) == job.inputs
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
    fn add(&mut self, subject: &Subject, mode: Mode) {
        self.runs += 1;
        if mode == Mode::Enforce {
            self.enforcing += 1;
            self.changes_control_plane |= subject.is_control_plane();
        }
    }
}
