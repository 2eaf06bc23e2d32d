//! What a person's command may address, and the edit of each `PoolRollout` that follows from it.
//!
//! An edit is a JSON merge patch that names only the fields that it changes, so it keeps what others wrote.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

use crate::model::status::{ConditionKind, NodeRow, NodeStatus, RunRequest, State};
use crate::model::{hash::RevisionId, observed::Pool, reason::Reason};
use crate::view::change_plan::Verdict;
use crate::view::overview::{Doubt, ReleaseState, UnknownPool, is_blocked};

#[cfg(test)]
mod tests;

/// How long a served request stays in the spec, for those who wait for it.
const REQUEST_KEPT: SignedDuration = SignedDuration::from_mins(10);

/// Why a command addresses nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The pool does not exist.
    #[error(transparent)]
    UnknownPool(#[from] UnknownPool),
    /// The node has no report.
    #[error("node {0:?} has no report: check its name with `kubectl linuxaid status`, and that nodeSelector admits it")]
    UnknownNode(String),
    /// The command must say which of these pools it means.
    #[error("choose a pool with --pool: {0}")]
    WhichPool(String),
    /// The revision is not the current one of any chosen pool.
    #[error("revision {0} is not current, so it cannot be approved; `kubectl linuxaid plan` shows the one that is")]
    NotCurrent(RevisionId),
    /// No node was chosen.
    #[error("no node matches, so nothing was asked to run")]
    NoNodes,
}

/// The pools that `pause` or `resume` means: the named one, all, or the only one.
pub fn pools<'a>(release: &'a ReleaseState, named: Option<&'a str>, all: bool) -> Result<Vec<&'a str>, Refusal> {
    match (named, release.pools.len()) {
        (Some(name), _) => Ok(release.pool(name).map(|_| vec![name])?),
        (None, count) if count == 1 || (all && count > 0) => Ok(release.pools.keys().map(String::as_str).collect()),
        (None, _) => Err(Refusal::WhichPool(release.pool_names())),
    }
}

/// The one pool whose current revision this is, and the edit that approves it there.
pub fn approve<'a>(
    release: &'a ReleaseState,
    revision: RevisionId,
    named: Option<&str>,
) -> Result<(&'a str, Value), Refusal> {
    named.map(|name| release.pool(name)).transpose()?;
    let pools = release.pools.iter().filter(|(name, _)| named.is_none_or(|named| named == *name));
    let pools: Vec<_> =
        pools.filter(|(_, pool)| pool.status.revision == Some(revision)).map(|(name, _)| name.as_str()).collect();
    match pools[..] {
        [] => Err(Refusal::NotCurrent(revision)),
        [pool] => Ok((pool, json!({ "spec": { "approvedRevision": revision } }))),
        _ => Err(Refusal::WhichPool(pools.join(", "))),
    }
}

/// The edit that pauses a pool.
pub fn pause() -> Value {
    json!({ "spec": { "paused": true } })
}

/// The edit that ends a pause, and the halt if the pool has one; none if it has neither.
pub fn resume(pool: &Pool, now: Timestamp) -> Option<Value> {
    // A pause that came with the nodes from another pool is in no spec that could be cleared.
    let has_inherited_pause = pool.status.paused && !pool.spec.paused;
    if pool.status.is(ConditionKind::Halted) || has_inherited_pause {
        Some(json!({ "spec": { "paused": false, "resume": now } }))
    } else {
        pool.spec.paused.then(|| json!({ "spec": { "paused": false } }))
    }
}

/// Splits a run of the `chosen` nodes, which must include the `named` ones, into one request for each of their pools.
///
/// Without `by_name`, each request is for its whole pool.
pub fn requests<'a>(
    chosen: &'a [NodeRow],
    named: &[String],
    by_name: bool,
    options: &RunRequest,
) -> Result<BTreeMap<&'a str, RunRequest>, Refusal> {
    let known: BTreeSet<_> = chosen.iter().map(|node| &node.name).collect();
    if let Some(unknown) = named.iter().find(|name| !known.contains(name)) {
        return Err(Refusal::UnknownNode(unknown.clone()));
    }
    let mut requests = BTreeMap::<_, RunRequest>::new();
    for node in chosen {
        let request = requests.entry(node.pool.as_str()).or_insert_with(|| options.clone());
        request.nodes.extend(by_name.then(|| node.name.clone()));
    }
    if requests.is_empty() { Err(Refusal::NoNodes) } else { Ok(requests) }
}

/// The edit that adds a run request to a pool, and clears those that were served long ago.
pub fn request_run(pool: &Pool, name: &str, request: &RunRequest, now: Timestamp) -> Value {
    let accepted = pool.status.runs.iter();
    let old = accepted.filter(|(_, run)| run.remaining == 0 && now.duration_since(run.accepted_at) > REQUEST_KEPT);
    let mut runs: Map<_, _> = old.map(|(name, _)| (name.clone(), Value::Null)).collect();
    runs.insert(name.to_owned(), json!(request));
    json!({ "spec": { "runs": runs } })
}

/// How many of these nodes have yet to serve a request. Notes when each pool that can serve it accepted it.
pub fn unserved(
    release: &ReleaseState,
    request: &str,
    nodes: &[NodeRow],
    accepted: &mut BTreeMap<String, Timestamp>,
) -> usize {
    let asked = release.pools.iter().filter(|(_, pool)| pool.spec.runs.contains_key(request));
    let remaining = asked.map(|(name, pool)| match pool.status.runs.get(request) {
        None => nodes.iter().filter(|node| node.pool == *name).count(),
        Some(_) if is_blocked(pool) => 0,
        Some(seen) => {
            accepted.insert(name.clone(), seen.accepted_at);
            seen.remaining as usize
        }
    });
    remaining.sum()
}

/// Whether a run is under way on a node, or was asked for and can start, and the operator is there to see to it.
pub fn is_run_coming(release: &ReleaseState, node: &str, status: &NodeStatus, now: Timestamp) -> bool {
    release.pools.get(&status.pool).is_some_and(|pool| expects_run(pool, node, status))
        && !release.doubts(None, now).contains(&Doubt::OperatorDown)
}

fn expects_run(pool: &Pool, node: &str, status: &NodeStatus) -> bool {
    let is_open = |name: &String| {
        pool.status.runs.get(name).is_none_or(|run| run.remaining > 0 && served(status, run.accepted_at).is_none())
    };
    let is_for_node = |request: &RunRequest| request.nodes.is_empty() || request.nodes.iter().any(|name| name == node);
    let can_start = status.reason != Some(Reason::NodeNotReady) && !is_blocked(pool);
    status.running || (can_start && pool.spec.runs.iter().any(|(name, request)| is_open(name) && is_for_node(request)))
}

/// The state in which a request left a node; none while the node has not served it.
pub fn served(status: &NodeStatus, accepted_at: Timestamp) -> Option<State> {
    (!status.owes_request(accepted_at) || status.state == State::Skipped).then_some(status.state)
}

/// What the answers to a run come to. A skipped node is no failure, unless it was asked for by name.
pub fn verdict(answers: impl IntoIterator<Item = Option<State>>, were_named: bool, doubts: &[Doubt]) -> Verdict {
    if !doubts.iter().all(Doubt::is_transient) {
        return Verdict::Incomplete;
    }
    let mut verdict = Verdict::NoChanges;
    for answer in answers {
        match answer {
            Some(State::InSync) => {}
            Some(State::Skipped) if !were_named => {}
            Some(State::Drifted) => verdict = Verdict::Changes,
            _ => return Verdict::Incomplete,
        }
    }
    verdict
}
