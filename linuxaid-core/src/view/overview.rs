//! A release as a person sees it from outside, and the reasons why that view may not be current.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::model::reason::{Class, Reason};
use crate::model::status::{
    Condition, ConditionKind, ConditionReason, NodeDetails, NodeRow, NodeStatus, RunRecord, State, Truth,
};
use crate::model::{hash::ShortHash, observed::Pool, outcome::Findings};

#[cfg(test)]
pub(crate) mod tests;

/// Covers the handover between two operators, and a viewer's clock that is a little fast.
const LEASE_GRACE: SignedDuration = SignedDuration::from_secs(20);

/// A release's objects, but for its reports.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReleaseState {
    /// A hash of the settings in the ConfigMap.
    pub settings_hash: ShortHash,
    /// When the operator's Lease runs out; none if nobody holds it.
    pub lease_ends_at: Option<Timestamp>,
    /// The pools, by name.
    pub pools: BTreeMap<String, Pool>,
}

/// The chosen pools and nodes of a release.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overview {
    /// Why what follows may not be current.
    pub doubts: Vec<Doubt>,
    /// The pools, by name.
    pub pools: BTreeMap<String, Pool>,
    /// The names of all pools, chosen or not.
    pub pool_names: Vec<String>,
    /// The nodes, worst first.
    pub nodes: Vec<NodeRow>,
}

/// Which nodes to show. Every part that is set must match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// Their pool.
    pub pool: Option<String>,
    /// Their zone.
    pub zone: Option<String>,
    /// Their state.
    pub state: Option<State>,
    /// A part of their name.
    pub search: Option<String>,
    /// The names that they are among.
    pub names: Option<BTreeSet<String>>,
}

/// A reason why the stored results may not describe the newest values, code or nodes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize)]
#[serde(into = "String")]
pub enum Doubt {
    /// Nobody renews the Lease.
    #[error("The operator is not running, so nothing here is being updated. Look at its pod.")]
    OperatorDown,
    /// There is no pool.
    #[error("The operator has not reported on this release yet.")]
    NoPools,
    /// The newest settings are invalid, for this reason.
    #[error("The newest values were rejected, so these results are for earlier ones: {0}")]
    SettingsRejected(String),
    /// This pool's status is about other settings than the ConfigMap's.
    #[error("Pool {0} does not reflect the newest values yet.")]
    SettingsUnseen(String),
    /// This pool's ref could not be resolved, for this reason.
    #[error("The ref of pool {0} could not be checked, so its code may be out of date: {1}")]
    RefUnchecked(String, String),
    /// This pool's ref cannot be used until somebody acts, for this reason.
    #[error("The ref of pool {0} cannot be used: {1}")]
    RefUnusable(String, String),
    /// This pool has nodes whose reports may still be about an earlier revision.
    #[error("Not every node of pool {0} has looked at the current revision yet.")]
    Unplanned(String),
    /// This pool counts more nodes than have a report.
    #[error("Some nodes of pool {0} have no report yet.")]
    ReportsMissing(String),
}

/// A pool that the release does not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no pool {name:?}; the pools are: {known}")]
pub struct UnknownPool {
    name: String,
    known: String,
}

/// A whole `NodeReport`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FullReport {
    /// The state and the counts.
    pub status: NodeStatus,
    /// The long lists.
    pub details: NodeDetails,
}

/// The reports that were read whole, by node. They may be newer than the [`Overview`].
pub type Reports = BTreeMap<String, FullReport>;

impl ReleaseState {
    /// The pool of this name.
    pub fn pool(&self, name: &str) -> Result<&Pool, UnknownPool> {
        self.pools.get(name).ok_or_else(|| UnknownPool { name: name.to_owned(), known: self.pool_names() })
    }

    /// Why the results of one pool, or of all, may not be current.
    pub fn doubts(&self, only: Option<&str>, now: Timestamp) -> Vec<Doubt> {
        let mut doubts = Vec::new();
        if self.lease_ends_at.is_none_or(|end| now.duration_since(end) > LEASE_GRACE) {
            doubts.push(Doubt::OperatorDown);
        }
        if self.pools.is_empty() {
            doubts.push(Doubt::NoPools);
        }
        for (name, pool) in self.pools.iter().filter(|(name, _)| only.is_none_or(|only| only == *name)) {
            // A verdict on earlier values says nothing about the newest, which may fix just that.
            if pool.status.settings_hash != Some(self.settings_hash) {
                doubts.push(Doubt::SettingsUnseen(name.clone()));
                continue;
            }
            let rejection = unmet(pool, ConditionKind::SettingsValid);
            let rejection = rejection.map(|condition| Doubt::SettingsRejected(condition.message.clone()));
            doubts.extend(rejection.filter(|rejection| !doubts.contains(rejection)));
            doubts.extend(unmet(pool, ConditionKind::RefResolved).map(|condition| {
                let is_persistent = reason_of(condition).is_some_and(|reason| reason.class() == Class::Persistent);
                let doubt = if is_persistent { Doubt::RefUnusable } else { Doubt::RefUnchecked };
                doubt(name.clone(), condition.message.clone())
            }));
        }
        doubts
    }

    pub(crate) fn pool_names(&self) -> String {
        let names: Vec<_> = self.pools.keys().map(String::as_str).collect();
        if names.is_empty() { "none yet".to_owned() } else { names.join(", ") }
    }
}

impl Overview {
    /// Chooses from the rows of all nodes, which must have been read after `release`.
    pub fn new(
        mut release: ReleaseState,
        mut nodes: Vec<NodeRow>,
        filter: &Filter,
        now: Timestamp,
    ) -> Result<Self, UnknownPool> {
        let mut doubts = release.doubts(filter.pool.as_deref(), now);
        let pool_names = release.pools.keys().cloned().collect();
        if let Some(only) = &filter.pool {
            release.pool(only)?;
            release.pools.retain(|name, _| name == only);
        }
        for (name, pool) in &release.pools {
            if nodes.iter().filter(|node| node.pool == *name).count() < pool.status.counts.nodes as usize {
                doubts.push(Doubt::ReportsMissing(name.clone()));
            }
        }
        nodes.retain(|node| filter.admits(node));
        nodes.sort_by(|left, right| (left.state, &left.name).cmp(&(right.state, &right.name)));
        Ok(Self { doubts, pools: release.pools, pool_names, nodes })
    }

    /// The failed and stale nodes that a filter admits, grouped by reason, the largest group first.
    pub fn troubles(&self, filter: &Filter) -> Vec<Vec<&NodeRow>> {
        let troubled = self.nodes.iter().filter(|node| node.state <= State::Stale && filter.admits(node));
        group_by(troubled, |node| Some((node.state, node.reason))).into_iter().map(|(_, nodes)| nodes).collect()
    }
}

impl Filter {
    /// Whether a node is chosen.
    pub fn admits(&self, node: &NodeRow) -> bool {
        self.pool.as_ref().is_none_or(|pool| *pool == node.pool)
            && self.zone.as_ref().is_none_or(|zone| *zone == node.zone)
            && self.state.is_none_or(|state| state == node.state)
            && self.search.as_ref().is_none_or(|part| node.name.contains(part))
            && self.names.as_ref().is_none_or(|names| names.contains(&node.name))
    }
}

impl FullReport {
    /// The last run and the preview, each with what it found.
    pub fn runs(&self) -> impl Iterator<Item = (&RunRecord, &Findings)> {
        let last = self.status.last_run.as_deref().map(|run| (run, &self.details.last_run));
        last.into_iter().chain(self.status.preview.as_deref().zip(self.details.preview.as_ref()))
    }
}

impl Doubt {
    /// Whether it may go away without anybody's help. An operator is also down while it is being replaced.
    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::SettingsRejected(_) | Self::RefUnusable(..))
    }
}

impl From<Doubt> for String {
    fn from(doubt: Doubt) -> Self {
        doubt.to_string()
    }
}

/// Whether no run can start in a pool until somebody acts, and none is under way.
pub(crate) fn is_blocked(pool: &Pool) -> bool {
    let blocks = |reason: Reason| {
        reason == Reason::SecretMissing || (reason.class() == Class::Persistent && pool.status.revision.is_none())
    };
    pool.status.counts.running == 0 && unmet(pool, ConditionKind::Ready).and_then(reason_of).is_some_and(blocks)
}

/// Groups nodes by a key, the largest group first, and each by name.
pub(crate) fn group_by<'a, K: Ord>(
    nodes: impl IntoIterator<Item = &'a NodeRow>,
    key: impl Fn(&'a NodeRow) -> Option<K>,
) -> Vec<(K, Vec<&'a NodeRow>)> {
    let mut groups = BTreeMap::<K, Vec<&NodeRow>>::new();
    for node in nodes {
        if let Some(key) = key(node) {
            groups.entry(key).or_default().push(node);
        }
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.iter_mut().for_each(|(_, members)| members.sort_by_key(|node| &node.name));
    groups.sort_by_key(|(_, members)| (std::cmp::Reverse(members.len()), &members[0].name));
    groups
}

/// The members whose reports speak for a group. Their lists are joined, because one may have run again, have lost
/// its lists, or lie to hide what the others found.
pub(crate) fn speakers<'a>(members: &[&'a NodeRow]) -> impl Iterator<Item = &'a str> {
    members.first().into_iter().chain(members.last()).map(|node| node.name.as_str())
}

pub(crate) fn names(nodes: &[&NodeRow]) -> Vec<String> {
    nodes.iter().map(|node| node.name.clone()).collect()
}

fn unmet(pool: &Pool, kind: ConditionKind) -> Option<&Condition> {
    pool.status.condition(kind).filter(|condition| condition.status == Truth::False)
}

fn reason_of(condition: &Condition) -> Option<Reason> {
    if let ConditionReason::Obstacle(reason) = condition.reason { Some(reason) } else { None }
}
