//! What a pool takes over with its nodes, so that neither a new name nor a deleted `PoolRollout` ends a halt or a pause.

use std::collections::BTreeSet;

use super::{PoolView, rollout::forget_inputs};
use crate::model::{assignment::Mode, observed::Pool, status::PoolStatus};

/// What became of a pool that reports still name.
pub(crate) enum Predecessor<'a> {
    /// The settings still have it.
    Current(&'a Pool),
    /// They no longer do.
    Retired(&'a Pool),
    /// Its `PoolRollout` is gone.
    Lost,
}

/// The status to store before anything else of a pool, if it is new or has a predecessor to take over from.
///
/// A new pool may also be the successor of the `emptied` ones, which neither the settings nor any report name.
/// Reports then stop naming the predecessor, and only then is its `PoolRollout` deleted.
pub(crate) fn status<'p>(
    view: &PoolView,
    emptied: &[&str],
    find: impl Fn(&str) -> Predecessor<'p>,
) -> Option<PoolStatus> {
    let (is_new, name) = (view.status.mode.is_none(), view.settings.name.as_str());
    let named = view.members.iter().map(|member| member.report.pool.as_str());
    let mut earlier: BTreeSet<_> = named.filter(|pool| !pool.is_empty() && (is_new || *pool != name)).collect();
    earlier.extend(emptied.iter().filter(|_| is_new));
    if !is_new && earlier.is_empty() && view.status.took_over.is_empty() {
        return None;
    }
    let mut status = view.status.clone();
    status.mode.get_or_insert(if view.settings.enforce { Mode::Enforce } else { Mode::Report });
    status.took_over.retain(|pool| earlier.contains(pool.as_str()));
    for pool in earlier.into_iter().filter(|pool| !view.status.took_over.contains(*pool)) {
        match if pool == name { Predecessor::Lost } else { find(pool) } {
            // A node that moves between two pools with nodes of their own brings only its own progress.
            Predecessor::Current(_) if view.status.counts.nodes > 0 => continue,
            Predecessor::Current(from) | Predecessor::Retired(from) => take_over(&mut status, pool, from),
            Predecessor::Lost => status.state_lost = true,
        }
        status.took_over.extend((pool != name).then(|| pool.to_owned()));
    }
    Some(status).filter(|status| status != view.status)
}

fn take_over(status: &mut PoolStatus, name: &str, Pool { spec, status: from }: &Pool) {
    let mut from = from.clone();
    forget_inputs(&mut from);
    if spec.paused || from.paused_as.is_some() {
        status.paused_as = Some(name.to_owned());
    }
    status.state_lost |= from.state_lost;
    status.at_risk.extend(from.at_risk);
    for (own, theirs) in
        [(&mut status.regressions, from.regressions), (&mut status.without_verdict, from.without_verdict)]
    {
        own.retain(|it| theirs.iter().all(|other| other.run != it.run));
        own.extend(theirs);
    }
}
