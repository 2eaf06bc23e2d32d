//! Which nodes must run because a key was revoked, and where the keys remain.

use super::{Clock, NodeState, PoolContext, RolloutMember, schedule};
use crate::model::reason::Reason;
use crate::model::status::{Revocation, RevocationStatus, State};

const NAMED_NODES: usize = 50;

/// Whether the node's newest run was told of the keys that are revoked now.
pub(super) fn is_known(pool: &PoolContext, member: &RolloutMember) -> bool {
    member.last_run().is_some_and(|run| run.assignment.revocation == pool.revocation)
}

/// A run that failed before it could look for the keys is repeated with back-off, whatever the reason.
pub(super) fn is_due(pool: &PoolContext, member: &RolloutMember, clock: &mut Clock) -> bool {
    let Some(run) = member.last_run().filter(|_| pool.revocation.is_some()) else { return false };
    let never_looked = member.report.revocation == Some(Revocation::Unconfirmed)
        && run.result.access.is_none()
        && run.state() == State::Failed;
    let wait = schedule::back_off(run.transient_failures.checked_sub(1).unwrap_or(u32::MAX));
    !is_known(pool, member) || (never_looked && clock.has_come(schedule::later(run.finished_at, wait)))
}

pub(super) fn status(members: &[RolloutMember], states: &[NodeState]) -> RevocationStatus {
    let mut status = RevocationStatus::default();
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
