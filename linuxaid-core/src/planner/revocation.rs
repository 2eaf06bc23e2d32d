//! Which nodes need access-only work because a key was revoked, and where the keys remain.

use super::{Activity, NodeState, PoolContext, RolloutMember, Start};
use crate::model::status::{Revocation, RevocationStatus};
use crate::model::{assignment::Mode, reason::Reason};

const NAMED_NODES: usize = 50;

/// Whether the node's answer is about the keys that are revoked now.
pub(super) fn is_known(pool: &PoolContext, member: &RolloutMember) -> bool {
    member.report.revocation_checked() == pool.revocation
}

/// The node's answer. A run that does not know of the keys may put them back until it ends.
pub(super) fn of_node(pool: &PoolContext, member: &RolloutMember) -> Option<Revocation> {
    let answer = member.report.revocation.filter(|_| is_known(pool, member) && !may_put_back(pool, member));
    pool.revocation.map(|_| answer.unwrap_or(Revocation::Unconfirmed))
}

/// The nodes that need access-only work. A first run does that work too.
pub(super) fn due(pool: &PoolContext, members: &[RolloutMember], starts: &[Start]) -> Vec<usize> {
    let is_due = |member: &&RolloutMember| {
        let has_run = || {
            member.activity.assignment().map_or_else(
                || starts.iter().any(|start| start.member == member.index),
                |job| job.revocation == pool.revocation,
            )
        };
        // Such a Job is being withdrawn, or turns out to run.
        let is_in_doubt = matches!(member.activity, Activity::Starting(_)) && may_put_back(pool, member);
        let can_wait = is_known(pool, member) || is_in_doubt || (member.last_run().is_none() && has_run());
        member.is_reachable() && !can_wait
    };
    pool.revocation.iter().flat_map(|_| members).filter(is_due).map(|member| member.index).collect()
}

pub(super) fn status(pool: &PoolContext, members: &[RolloutMember], states: &[NodeState]) -> RevocationStatus {
    let mut status = RevocationStatus { keys: pool.view.release.revoked_keys, ..RevocationStatus::default() };
    for (member, state) in members.iter().zip(states) {
        let (count, names) = match state.revocation {
            // No sshd of ours runs there, and no run ever could confirm.
            _ if member.skip == Some(Reason::UnsupportedOs) => continue,
            Some(Revocation::Remains) => (&mut status.remaining, &mut status.remaining_on),
            Some(Revocation::Unconfirmed) => (&mut status.unconfirmed, &mut status.unconfirmed_on),
            Some(Revocation::OtherWay) => (&mut status.other_way, &mut status.other_way_on),
            Some(Revocation::Gone) | None => continue,
        };
        *count += 1;
        names.extend((names.len() < NAMED_NODES).then(|| member.name.to_owned()));
    }
    status
}

fn may_put_back(pool: &PoolContext, member: &RolloutMember) -> bool {
    member.activity.assignment().is_some_and(|job| job.mode == Mode::Enforce && job.revocation != pool.revocation)
}
