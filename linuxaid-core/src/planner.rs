//! The decisions for one pool: observed state, settings and the time go in, and actions come out.
//!
//! [`plan`] remembers nothing. Whatever it must know later is in the status that it returns, on a Job or in a report.

mod admission;
mod conditions;
mod control_plane;
mod due;
pub(crate) mod handover;
mod member;
mod node_state;
pub(crate) mod progress;
mod requests;
mod revocation;
mod rollout;
pub(crate) mod schedule;

use std::collections::BTreeMap;

pub use control_plane::ControlPlane;
use jiff::Timestamp;
pub use node_state::NodeState;
pub use requests::PendingRequest;

use self::{member::RolloutMember, requests::Requests, rollout::Rollout};
use crate::model::assignment::{Assignment, Mode, Work};
use crate::model::hash::{BootHash, NodeHash, OverlayHash, RevocationHash, ShortHash};
use crate::model::status::{NodeProgress, NodeStatus, PoolSpec, PoolStatus};
use crate::model::{observed::Node, reason::Problem};
use crate::settings::{PoolSettings, revision::Revision};

/// All that is known about one pool.
pub struct PoolView<'a> {
    /// Its settings.
    pub settings: &'a PoolSettings,
    /// What people decided.
    pub spec: &'a PoolSpec,
    /// The status of the last plan.
    pub status: &'a PoolStatus,
    /// The current revision; with an `obstacle`, the last one that could be made.
    pub target: Option<&'a Revision>,
    /// The revision that the status names as rolled out.
    pub rolled_out: Option<&'a Revision>,
    /// The hashes in the status are from another salt, or from a revision that is lost.
    pub is_rehashed: bool,
    /// Why the settings give no revision.
    pub obstacle: Option<&'a Problem>,
    /// Why the last check of the ref failed.
    pub ref_error: Option<&'a Problem>,
    /// What holds for every pool.
    pub release: &'a ReleaseView,
    /// The time that the last `kubectl rollout restart` of the operator gave.
    pub restarted_at: Option<Timestamp>,
    /// Since when the operator has seen every change of the Nodes.
    pub watching_since: Timestamp,
    /// What the control-plane nodes of all pools are busy with.
    pub control_plane: &'a ControlPlane<'a>,
    /// Its nodes.
    pub members: &'a [Member<'a>],
}

/// What holds for every pool.
#[derive(Clone, Debug, Default)]
pub struct ReleaseView {
    /// A hash of the newest settings, valid or not.
    pub settings_hash: ShortHash,
    /// Why those settings are not in force.
    pub rejected: Option<String>,
    /// A hash of the settings that apply to every revision, but for revoked keys.
    pub overlay: OverlayHash,
    /// A hash of the revoked keys, if there are any.
    pub revoked_keys: Option<RevocationHash>,
    /// A Secret that Jobs mount is missing.
    pub missing_secret: Option<Problem>,
}

/// One node of a pool.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its Node.
    pub node: &'a Node,
    /// Its hashes.
    pub identity: Identity,
    /// Its report, with its newest result; the default one where it has none.
    pub report: &'a NodeStatus,
    /// The report is stored with this plan's [`NodeState`] before the pool's status is.
    pub is_being_saved: bool,
    /// What it is busy with.
    pub activity: Activity<'a>,
}

/// The hashes by which runs name a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// Of its UID.
    pub uid: NodeHash,
    /// Of its boot id.
    pub boot: BootHash,
    /// Of its name.
    pub place: ShortHash,
}

/// What a node is busy with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity<'a> {
    /// Nothing.
    Idle,
    /// A Job of ours whose agent has not started.
    Starting(&'a Assignment),
    /// A Job of ours that runs, or whose result is not saved yet.
    Running(&'a Assignment),
    /// A Job that is not ours, or a pod that outlived its Job.
    Occupied,
}

/// What to do about a pool. Nodes are named by their index in [`PoolView::members`].
pub struct PoolPlan<'a> {
    /// The new status. It must be stored before any run starts.
    pub status: PoolStatus,
    /// The runs that may start now, most urgent first.
    pub starts: Vec<Start<'a>>,
    /// Nodes whose Job has not started and no longer may.
    pub withdrawals: Vec<usize>,
    /// What each node's report should say.
    pub states: Vec<NodeState<'a>>,
    /// The nodes whose progress is further than in their reports.
    pub progress: BTreeMap<usize, NodeProgress>,
    /// The nodes that need access-only work, which waits for nothing.
    pub access_work: Vec<usize>,
    /// When the plan changes by the clock alone.
    pub wake_at: Timestamp,
}

/// A run to start.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    /// The node.
    pub member: usize,
    /// Why it is due.
    pub trigger: Trigger,
    /// What it runs.
    pub revision: &'a Revision,
    /// What it is asked to do.
    pub work: Work,
    /// The requests that it serves.
    pub request: Option<PendingRequest>,
    /// How the node already fails on the last revision that was rolled out, if it does.
    pub known_failures: Option<&'a [ShortHash]>,
}

/// Why a node is due, most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Trigger {
    /// The rollout chose it.
    Trial,
    /// It holds a revision that was given up.
    Repair,
    /// It has no result.
    First,
    /// Someone asked.
    Requested,
    /// Its inputs or mode changed, or it rebooted.
    Changed,
    /// A revision waits, and its changes are not known.
    Preview,
    /// Its last run failed for a transient reason.
    Retry,
    /// Its slot came.
    Slot,
}

/// Decides what happens next in a pool.
pub fn plan<'a>(view: &PoolView<'a>, now: Timestamp) -> PoolPlan<'a> {
    let mut status = view.status.clone();
    let mut clock = Clock { now, at: schedule::later(now, view.settings.interval) };
    let requests = Requests::accept(view, &mut status, now);
    let (rollout, members) = Rollout::advance(view, &mut status, &mut clock);
    let pool = PoolContext { view, rollout: &rollout, requests: &requests, revocation: view.revocation() };
    let next_runs: Vec<_> = members.iter().map(|member| due::next_run(&pool, member, &mut clock)).collect();
    let states: Vec<_> =
        members.iter().zip(&next_runs).map(|(member, next)| NodeState::of(&pool, member, next, &mut clock)).collect();
    requests.count_remaining(&members, &mut status);
    conditions::update(&pool, &members, &states, &mut status, now);
    let starts = admission::starts(&pool, &members, &next_runs);
    let withdrawals = admission::withdrawals(&pool, &members);
    let access_work = revocation::due(&pool, &members, &starts);
    let progress = members.into_iter().filter_map(|member| Some((member.index, *member.new_progress?))).collect();
    PoolPlan { status, starts, withdrawals, states, progress, access_work, wake_at: clock.at }
}

impl PoolView<'_> {
    pub(crate) fn revocation(&self) -> Option<RevocationHash> {
        self.release.revocation(self.settings)
    }

    fn limit(&self, mode: Mode) -> usize {
        self.settings.rollout.max_concurrent.runs(mode, self.members.len())
    }
}

impl ReleaseView {
    /// A hash of the revoked keys and of whether a pool removes them.
    pub(crate) fn revocation(&self, pool: &PoolSettings) -> Option<RevocationHash> {
        self.revoked_keys.map(|keys| RevocationHash(ShortHash::of(&(keys, pool.enforce))))
    }
}

impl Identity {
    /// Hashes a node.
    pub fn new(name: &str, uid: &str, node: &Node) -> Self {
        let [uid, boot, place] = [uid, &node.boot_id, name].map(ShortHash::of_bytes);
        Self { uid: NodeHash(uid), boot: BootHash(boot), place }
    }
}

impl<'a> Activity<'a> {
    /// Whether the node may be changed now. What is not ours counts as enforcing.
    fn mode(self) -> Option<Mode> {
        match self {
            Self::Occupied => Some(Mode::Enforce),
            other => other.assignment().map(|job| job.mode),
        }
    }

    /// What our Job on the node was asked to do.
    pub fn assignment(self) -> Option<&'a Assignment> {
        match self {
            Self::Starting(assignment) | Self::Running(assignment) => Some(assignment),
            Self::Idle | Self::Occupied => None,
        }
    }
}

/// A pool whose rollout has taken its step.
struct PoolContext<'p, 'a> {
    view: &'p PoolView<'a>,
    rollout: &'p Rollout<'a>,
    requests: &'p Requests<'a>,
    revocation: Option<RevocationHash>,
}

/// The only way to compare a time with now, so that no wake-up is forgotten.
struct Clock {
    now: Timestamp,
    at: Timestamp,
}

impl Clock {
    fn has_come(&mut self, time: Timestamp) -> bool {
        if time > self.now {
            self.at = self.at.min(time);
        }
        time <= self.now
    }
}
