//! Adds what a run or access-only work found out about logins to a node's report.

use jiff::Timestamp;

use crate::model::outcome::{AccessSummary, Summary};
use crate::model::status::{NewAccess, NodeDetails, NodeStatus, Revocation};
use crate::model::{hash::RevocationHash, inventory::Inventory};

const LISTED: usize = 20;

/// How the ways into a node changed, each as `account:fingerprint`, `account:password` or `account:sudo`.
#[derive(Default)]
pub(super) struct AccessChange {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// Those that were added and that the data does not give, unless this is the node's first inventory.
    pub unmanaged: Vec<String>,
    /// Those that the data does not give, and that came and went since the last inventory.
    pub purged: Vec<String>,
    /// Neither inventory left anything out.
    pub is_complete: bool,
}

pub(super) fn note_revocation(status: &mut NodeStatus, keys: Option<RevocationHash>, result: &Summary) {
    status.revocation = keys.map(|_| match result.access {
        Some(AccessSummary { revoked_keys: 1.., .. }) => Revocation::Remains,
        Some(AccessSummary { incomplete: false, .. }) if result.other_way.is_some() => Revocation::OtherWay,
        Some(AccessSummary { incomplete: false, .. }) => Revocation::Gone,
        _ => Revocation::Unconfirmed,
    });
    status.revocation_for = keys.filter(|_| result.access.is_some());
    status.other_way.clone_from(&result.other_way);
}

pub(super) fn note_inventory(
    status: &mut NodeStatus,
    details: &mut NodeDetails,
    result: &Summary,
    inventory: Option<Inventory>,
    time: Timestamp,
) -> AccessChange {
    let (Some(summary), Some(inventory)) = (result.access, inventory) else { return AccessChange::default() };
    let is_same = status.access.replace(summary).is_some_and(|earlier| earlier.hash == summary.hash);
    status.access_checked_at = Some(time);
    let earlier = details.access.take();
    let (before, after) = (earlier.iter().flat_map(Inventory::ways_in).collect(), inventory.ways_in());
    let mut change = AccessChange {
        is_complete: inventory.omitted == 0 && earlier.as_ref().is_none_or(|it| it.omitted == 0),
        ..AccessChange::default()
    };
    if !is_same {
        change.added = after.difference(&before).cloned().collect();
        change.removed = before.difference(&after).cloned().collect();
    }
    change.purged = inventory.purged.iter().filter(|way| !before.contains(*way)).cloned().collect();

    let unmanaged = inventory.unmanaged_ways();
    if std::mem::replace(&mut status.has_access_baseline, true) && earlier.is_some_and(|earlier| earlier.omitted == 0) {
        change.unmanaged = change.added.iter().filter(|way| unmanaged.contains(*way)).cloned().collect();
    }
    let unlisted = status.new_access.map_or(0, |it| (it.count as usize).saturating_sub(details.new_access.len()));
    details.new_access.retain(|way| status.new_access.is_some() && unmanaged.contains(way));
    details.new_access.splice(0..0, change.unmanaged.iter().cloned());
    let count = (details.new_access.len() + unlisted).min(unmanaged.len()) as u32;
    details.new_access.truncate(LISTED);
    let found_at = status.new_access.filter(|_| change.unmanaged.is_empty()).map_or(time, |it| it.found_at);
    status.new_access = (count > 0).then_some(NewAccess { count, found_at });
    details.access = Some(inventory);
    change
}
