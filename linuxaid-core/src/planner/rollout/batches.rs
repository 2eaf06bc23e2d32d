//! Which nodes try a revision next, and how many at once.

use jiff::Timestamp;

use crate::model::assignment::Mode;
use crate::model::hash::{AttemptId, ShortHash};
use crate::model::status::{Batch, NodeStage, PoolStatus, Tier, Wave};
use crate::planner::{Clock, Member, PoolView, RolloutMember, schedule};
use crate::settings::revision::Revision;

/// What the nodes' progress comes to.
#[derive(Default)]
pub(super) struct Proof {
    /// Nodes on which the current revision is proven.
    pub nodes: usize,
    /// Those of them that had not had the change before.
    pub fresh: usize,
    /// Those of them in the current batch.
    pub in_batch: u32,
    pub is_fresh_in_batch: bool,
    /// How many nodes the current batch has taken, proven or not.
    pub taken: u32,
}

/// A candidate's place in the queue; the fields are in the order that counts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct QueuePosition<'a> {
    tier: Tier,
    control_plane: bool,
    leaves_the_zone: bool,
    zone: &'a str,
    created_at: Timestamp,
    index: usize,
}

impl Proof {
    pub fn of(members: &[RolloutMember], batch: Option<&Batch>) -> Self {
        let mut proof = Self::default();
        for member in members {
            let is_in_batch = batch.is_some_and(|batch| is_in(member, batch));
            proof.taken += u32::from(is_in_batch);
            if member.moves() && member.is_proven() {
                let is_fresh = member.progress().is_some_and(|progress| !progress.is_repeat);
                proof.nodes += 1;
                proof.fresh += usize::from(is_fresh);
                proof.in_batch += u32::from(is_in_batch);
                proof.is_fresh_in_batch |= is_in_batch && is_fresh;
            }
        }
        proof.taken = proof.taken.max(batch.map_or(0, |batch| batch.taken));
        proof
    }
}

/// The candidates that may go now, in their order.
pub(super) fn queue<'a>(
    view: &PoolView,
    members: &[RolloutMember<'a>],
    batch: Option<&Batch>,
    may_go: impl Fn(&RolloutMember) -> bool,
    clock: &mut Clock,
) -> Vec<QueuePosition<'a>> {
    let position = |member: &RolloutMember<'a>| {
        let tier = member.candidacy.filter(|_| may_go(member))?;
        let retry = member.last_run().and_then(|run| schedule::next_retry(view.settings.interval, run));
        retry.is_none_or(|time| clock.has_come(time)).then(|| QueuePosition {
            tier,
            control_plane: member.is_control_plane(),
            leaves_the_zone: batch.is_some_and(|batch| batch.wave.zone != member.zone()),
            zone: member.zone(),
            created_at: member.node.created_at,
            index: member.index,
        })
    };
    let mut queue: Vec<_> = members.iter().filter_map(position).collect();
    queue.sort_unstable();
    queue
}

/// The batch that begins with `first`. It is a canary until a node that had not had the change proves it.
pub(super) fn next(
    view: &PoolView,
    target: &Revision,
    status: &PoolStatus,
    first: &QueuePosition,
    proof: &Proof,
    now: Timestamp,
) -> Batch {
    let earlier = status.batch.as_ref();
    let same_revision = earlier.filter(|batch| batch.revision == target.id());
    let limit = u32::try_from(view.limit(Mode::Enforce)).unwrap_or(u32::MAX);
    let may_grow =
        (proof.fresh > 0 || first.tier == Tier::Suspect) && status.without_verdict.is_empty() && !first.control_plane;
    Batch {
        attempt: earlier.map_or_else(|| AttemptId(ShortHash::of(&now)), |batch| batch.attempt),
        number: earlier.map_or(1, |batch| batch.number + 1),
        revision: target.id(),
        since: same_revision.map_or(now, |batch| batch.since),
        size: same_revision.filter(|_| may_grow).map_or(1, |batch| batch.size.max(2 * proof.in_batch).min(limit)),
        taken: 0,
        wave: Wave { tier: first.tier, control_plane: first.control_plane, zone: first.zone.to_owned() },
    }
}

/// Fills the batch's free places from the queue, and says whether anyone took one.
pub(super) fn choose(members: &mut [RolloutMember], queue: &[QueuePosition], batch: &Batch, taken: u32) -> bool {
    let Wave { tier, control_plane, zone } = &batch.wave;
    let fits = |it: &&QueuePosition| {
        (it.tier, it.control_plane, it.zone) == (*tier, *control_plane, zone.as_str())
            && !is_in(&members[it.index], batch)
    };
    let chosen: Vec<_> = queue.iter().filter(fits).take(batch.size.saturating_sub(taken) as usize).collect();
    chosen.iter().for_each(|position| members[position.index].is_chosen = true);
    !chosen.is_empty()
}

/// Whether a node that had not had the change before proved the current revision.
pub(super) fn is_fresh_proof(view: &PoolView, member: &Member) -> bool {
    let wanted = view.target.map(|target| target.inputs(member.name));
    member
        .report
        .progress
        .as_ref()
        .is_some_and(|it| it.stage == NodeStage::Proven && !it.is_repeat && Some(it.inputs) == wanted)
}

fn is_in(member: &RolloutMember, batch: &Batch) -> bool {
    member.progress().is_some_and(|progress| (progress.attempt, progress.batch) == (batch.attempt, batch.number))
}
