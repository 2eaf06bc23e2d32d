//! The fleet's plan: what enforcing the current revisions would change, with nodes grouped by identical change sets.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::model::reason::{Problem, Reason};
use crate::model::status::{ConditionKind, NodeRow, PlanEntry, State};
use crate::model::{hash::ShortHash, outcome::AccessChange, outcome::Change, outcome::Effect};
use crate::view::overview::{Doubt, FullReport, Overview, Reports, group_by, is_blocked, names, speakers};

#[cfg(test)]
mod tests;

/// How many failed nodes are asked for their error.
const FAILURES_READ: usize = 20;

/// What enforcing the current revisions would change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// What it all comes to.
    pub verdict: Verdict,
    /// Why it may not be current.
    pub doubts: Vec<Doubt>,
    /// Who gains or loses access, the gravest first.
    pub access: Vec<AccessLine>,
    /// How many nodes with changes that says nothing or too little about, because their lists were not read whole.
    pub access_unknown: usize,
    /// Nodes with pending changes, the largest group first.
    pub groups: Vec<Group>,
    /// Nodes on which the run that looked failed.
    pub failed: Vec<String>,
    /// The errors of some of those.
    pub failures: Vec<FailureGroup>,
    /// Nodes whose answer is still to come.
    pub waiting: Vec<String>,
    /// Nodes that give no answer: they are `Stale`, not Ready, or no run starts there.
    pub unreachable: Vec<String>,
    /// How many nodes would not change.
    pub unchanged: usize,
    /// How many nodes are left alone.
    pub skipped: usize,
    /// Hiera keys that Puppet never looked up, each with a node that said so.
    pub unused_keys: BTreeMap<String, String>,
    /// Whether waiting would add nothing.
    #[serde(skip)]
    pub is_settled: bool,
}

/// One change of access, across the fleet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct AccessLine {
    /// Who gains or loses what.
    #[serde(flatten)]
    pub change: AccessChange,
    /// On how many nodes.
    pub nodes: usize,
}

/// What a plan, or a set of runs, comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Verdict {
    /// Nothing is left to change.
    NoChanges,
    /// Changes are pending, and all of them are known.
    Changes,
    /// Something failed, or an answer is missing or not current.
    Incomplete,
}

/// Nodes with identical pending changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    /// The hash of the changes.
    pub change_set: ShortHash,
    /// The nodes.
    pub nodes: Vec<String>,
    /// Their pools.
    pub pools: BTreeSet<String>,
    /// The changes; empty where no report of the group was read.
    pub changes: Vec<Change>,
    /// How many more changes the reports had no room for.
    pub omitted: u32,
    /// What they mean for people.
    pub access: BTreeSet<AccessChange>,
}

/// How an outlier's changes differ from those of a larger group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference<'a> {
    /// Changes that only the outlier has.
    pub extra: Vec<&'a Change>,
    /// Changes that only the larger group has.
    pub missing: Vec<&'a Change>,
}

/// Nodes that failed alike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FailureGroup {
    /// What went wrong.
    #[serde(flatten)]
    pub problem: Problem,
    /// Where.
    pub nodes: Vec<String>,
}

impl Plan {
    /// The nodes whose whole reports [`Plan::new`] needs to list the changes of the largest `max_groups` groups.
    pub fn reports_needed(overview: &Overview, max_groups: usize) -> BTreeSet<&str> {
        let changed = change_groups(overview);
        // A misspelt key changes nothing, so unchanged nodes are the ones that tell of it.
        let unchanged = group_by(with_entry(overview, PlanEntry::Unchanged), |node| Some(&node.pool));
        let groups = changed.iter().take(max_groups).map(|(_, members)| members);
        let groups = groups.chain(unchanged.iter().map(|(_, members)| members));
        let failed = with_entry(overview, PlanEntry::Failed).take(FAILURES_READ).map(|node| node.name.as_str());
        groups.flat_map(|members| speakers(members)).chain(failed).collect()
    }

    /// Puts the plan together. Only the lists of changes, errors and keys come from `reports`.
    pub fn new(overview: &Overview, reports: &Reports) -> Self {
        let groups = change_groups(overview).into_iter();
        let groups: Vec<_> = groups.map(|(hash, members)| Group::new(hash, &members, reports)).collect();
        let failed: Vec<_> = with_entry(overview, PlanEntry::Failed).collect();
        let unknown: Vec<_> = with_entry(overview, PlanEntry::Unknown).collect();
        let (unreachable, waiting): (Vec<_>, Vec<_>) = unknown.iter().partition(|node| is_unreachable(node));
        let is_whole = failed.is_empty() && unknown.is_empty();
        let mut doubts = overview.doubts.clone();
        // The operator may write a pool's new revision before the last of its reports.
        let unplanned = overview.pools.iter().filter(|(_, pool)| is_whole && pool.status.counts.unplanned > 0);
        doubts.extend(unplanned.map(|(name, _)| Doubt::Unplanned(name.clone())));
        let is_settled = is_settled(overview, &doubts, &waiting);
        let verdict = if !doubts.is_empty() || !is_whole {
            Verdict::Incomplete
        } else if groups.is_empty() {
            Verdict::NoChanges
        } else {
            Verdict::Changes
        };
        Self {
            verdict,
            doubts,
            access: access_lines(&groups),
            access_unknown: groups
                .iter()
                .filter(|it| it.omitted > 0 || it.changes.is_empty())
                .map(|it| it.nodes.len())
                .sum(),
            groups,
            failed: names(&failed),
            failures: failures(&failed, reports),
            waiting: names(&waiting),
            unreachable: names(&unreachable),
            unchanged: with_entry(overview, PlanEntry::Unchanged).count(),
            skipped: with_entry(overview, PlanEntry::Skipped).count(),
            unused_keys: unused_keys(reports),
            is_settled,
        }
    }

    /// How many nodes have pending changes.
    pub fn changed(&self) -> usize {
        self.groups.iter().map(|group| group.nodes.len()).sum()
    }
}

impl Group {
    /// How this group differs from another, where both lists are whole and that is shorter than this group's own.
    pub fn against<'a>(&'a self, usual: &'a Self) -> Option<Difference<'a>> {
        if self.change_set == usual.change_set || self.omitted + usual.omitted > 0 {
            return None;
        }
        let only_in = |group: &'a Self, other: &Self| {
            let others: BTreeSet<_> = other.changes.iter().map(identity).collect();
            group.changes.iter().filter(|change| !others.contains(&identity(change))).collect::<Vec<_>>()
        };
        let (extra, missing) = (only_in(self, usual), only_in(usual, self));
        (1..self.changes.len()).contains(&(extra.len() + missing.len())).then_some(Difference { extra, missing })
    }

    fn new(change_set: ShortHash, members: &[&NodeRow], reports: &Reports) -> Self {
        let (mut changes, mut access, mut total) = (Vec::new(), BTreeSet::new(), 0);
        let spoken = speakers(members).filter_map(|node| reports.get(node));
        for FullReport { status, details } in
            spoken.filter(|report| report.status.plan == PlanEntry::Changes(change_set))
        {
            changes.extend_from_slice(&details.planned(status).changes);
            access.extend(details.planned(status).access_changes.iter().cloned());
            total = total.max(status.planned().map_or(0, |run| run.result.changes));
        }
        changes.sort();
        changes.dedup_by(|next, kept| identity(next) == identity(kept));
        Self {
            change_set,
            nodes: names(members),
            pools: members.iter().map(|node| node.pool.clone()).collect(),
            omitted: total.saturating_sub(changes.len() as u32),
            changes,
            access,
        }
    }
}

impl std::fmt::Display for AccessLine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let what = match self.change.effect {
            Effect::LosesLogin => "loses the login",
            Effect::GainsLogin => "gains a login",
            Effect::LosesSudo => "loses sudo",
            Effect::GainsSudo => "gains sudo",
            Effect::LosesKey => "loses a key",
            Effect::GainsKey => "gains a key",
        };
        let plural = if self.nodes == 1 { "" } else { "s" };
        write!(formatter, "{} {what} on {} node{plural}", self.change.account, self.nodes)
    }
}

fn access_lines(groups: &[Group]) -> Vec<AccessLine> {
    let mut counts = BTreeMap::new();
    for group in groups {
        group.access.iter().for_each(|change| *counts.entry(change).or_default() += group.nodes.len());
    }
    counts.into_iter().map(|(change, nodes)| AccessLine { change: change.clone(), nodes }).collect()
}

fn is_settled(overview: &Overview, doubts: &[Doubt], waiting: &[&NodeRow]) -> bool {
    let stands_still = |pool: &str| {
        overview.pools.get(pool).is_some_and(|pool| pool.status.is(ConditionKind::Halted) || is_blocked(pool))
    };
    let stays = |doubt: &Doubt| matches!(doubt, Doubt::Unplanned(pool) if stands_still(pool));
    doubts.iter().any(|doubt| !doubt.is_transient())
        || (doubts.iter().all(stays) && waiting.iter().all(|node| stands_still(&node.pool)))
}

/// Equal changes may differ in their diffs, which name temporary files.
fn identity(change: &Change) -> [&str; 4] {
    [&change.resource, &change.property, &change.from, &change.to]
}

/// What a stale node once found says nothing about it now.
fn entry(node: &NodeRow) -> PlanEntry {
    if node.state == State::Stale { PlanEntry::Unknown } else { node.plan }
}

fn with_entry(overview: &Overview, wanted: PlanEntry) -> impl Iterator<Item = &NodeRow> {
    overview.nodes.iter().filter(move |node| entry(node) == wanted)
}

fn is_unreachable(node: &NodeRow) -> bool {
    !node.running && (node.state == State::Stale || node.reason == Some(Reason::NodeNotReady))
}

fn change_groups(overview: &Overview) -> Vec<(ShortHash, Vec<&NodeRow>)> {
    group_by(&overview.nodes, |node| match entry(node) {
        PlanEntry::Changes(hash) => Some(hash),
        _ => None,
    })
}

fn failures(failed: &[&NodeRow], reports: &Reports) -> Vec<FailureGroup> {
    let groups = group_by(failed.iter().copied(), |node| {
        let status = &reports.get(&node.name)?.status;
        match status.planned().and_then(|run| run.result.problem.as_ref()) {
            Some(problem) => Some((problem.reason, problem.message.as_str())),
            None => Some((status.reason?, status.message.as_str())),
        }
    });
    let failure = |((reason, message), nodes): ((Reason, &str), Vec<&NodeRow>)| FailureGroup {
        problem: Problem::new(reason, message),
        nodes: names(&nodes),
    };
    groups.into_iter().map(failure).collect()
}

fn unused_keys(reports: &Reports) -> BTreeMap<String, String> {
    let found = reports.iter().rev().flat_map(|(node, report)| {
        report.details.planned(&report.status).unused_keys.iter().map(move |key| (key.clone(), node.clone()))
    });
    found.collect()
}
