//! How far a revocation has come across all pools.

use std::collections::BTreeSet;

use crate::model::status::{NodeRow, RevocationStatus};
use crate::model::{assignment::Mode, hash::RevocationHash, names::Fingerprint, reason::Reason};
use crate::view::overview::ReleaseState;

/// What the nodes have answered about the keys that are revoked now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// How many nodes are asked.
    pub nodes: usize,
    /// Nodes that are not, as nothing of ours can run on their operating system.
    pub not_asked: BTreeSet<String>,
    /// Whether the operator has reported on these very keys for every pool.
    pub is_seen: bool,
    /// Nodes that keep a key because their pool only reports.
    pub only_reporting: Nodes,
    /// Nodes that keep a key although they were to remove it.
    pub not_removed: Nodes,
    /// Nodes with no key in a file, but with a way in that we cannot close.
    pub other_way: Nodes,
    /// Nodes that cannot answer while they are paused or not Ready.
    pub out_of_reach: Nodes,
    /// Nodes that may yet answer.
    pub awaited: Nodes,
}

/// Some nodes, of which a pool's status names only the first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Nodes {
    /// How many there are.
    pub count: usize,
    /// Those whose names are known.
    pub names: BTreeSet<String>,
}

impl Standing {
    /// Reads the pools' answers. `revoked` is every key that has an object, read before `release`.
    pub fn new(release: &ReleaseState, revoked: &BTreeSet<Fingerprint>, rows: &[NodeRow]) -> Self {
        let keys = RevocationHash::of_keys(revoked);
        let mut standing = Self { is_seen: !release.pools.is_empty(), ..Self::default() };
        for (name, pool) in &release.pools {
            let rows = rows.iter().filter(|row| row.pool == *name);
            let not_asked: Vec<_> =
                rows.clone().filter(|row| is_never_asked(row)).map(|row| row.name.clone()).collect();
            let nodes = pool.status.counts.nodes.saturating_sub(not_asked.len() as u32);
            standing.not_asked.extend(not_asked);
            standing.nodes += nodes as usize;
            let Some(status) = pool.status.revocation.as_ref().filter(|status| status.keys == keys) else {
                standing.is_seen = false;
                standing.awaited.add(nodes, []);
                continue;
            };
            let only_reports = pool.status.mode == Some(Mode::Report);
            let keeping = if only_reports { &mut standing.only_reporting } else { &mut standing.not_removed };
            keeping.add(status.remaining, &status.remaining_on);
            standing.other_way.add(status.other_way, &status.other_way_on);
            standing.add_unconfirmed(status, rows);
        }
        standing
    }

    /// Whether waiting would bring no further answer.
    pub fn is_final(&self) -> bool {
        self.is_seen && self.awaited.count == 0
    }

    /// How many nodes have confirmed that they accept no revoked key.
    pub fn gone(&self) -> usize {
        let others = [&self.only_reporting, &self.not_removed, &self.other_way, &self.out_of_reach, &self.awaited];
        self.nodes.saturating_sub(others.iter().map(|nodes| nodes.count).sum())
    }

    /// Whether every node has.
    pub fn is_gone(&self) -> bool {
        self.is_seen && self.gone() == self.nodes
    }

    fn add_unconfirmed<'a>(&mut self, status: &RevocationStatus, rows: impl Iterator<Item = &'a NodeRow>) {
        let stopped = rows.filter(|row| matches!(row.reason, Some(Reason::Paused | Reason::NodeNotReady)));
        let stopped: BTreeSet<_> = stopped.map(|row| &row.name).collect();
        let (out_of_reach, awaited): (Vec<_>, Vec<_>) =
            status.unconfirmed_on.iter().partition(|name| stopped.contains(name));
        // Of the nodes that the status has no room to name, as many as are stopped are taken to be those.
        let unnamed = (status.unconfirmed as usize).saturating_sub(status.unconfirmed_on.len());
        let count = (out_of_reach.len() + unnamed).min(stopped.len()) as u32;
        self.out_of_reach.add(count, out_of_reach);
        self.awaited.add(status.unconfirmed.saturating_sub(count), awaited);
    }
}

impl Nodes {
    fn add<'a>(&mut self, count: u32, names: impl IntoIterator<Item = &'a String>) {
        self.count += count as usize;
        self.names.extend(names.into_iter().cloned());
    }
}

/// A node that only Puppet does not support has had a run that said so, and answers like any other.
pub(super) fn is_never_asked(row: &NodeRow) -> bool {
    row.reason == Some(Reason::UnsupportedOs) && row.last_run.is_none()
}
