//! The random histories of the simulation: a fleet, and what befalls it.

use linuxaid_core::{observed::Kind, reason::Reason, testing::cluster::Fate};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select, subsequence},
};

use crate::{controllers::Trouble, host::Harm};

/// Lagging settings would only delay the history's own edits.
const WATCHES: [Kind; 7] = [Kind::Job, Kind::Pod, Kind::Report, Kind::Pool, Kind::Node, Kind::Secret, Kind::AccessPod];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    DoesNotCompile,
    Harms(Harm),
}

#[derive(Clone, Debug)]
pub struct History {
    pub nodes: usize,
    pub limit: usize,
    pub is_manual: bool,
    pub has_windows: bool,
    /// Else the events befall the first rollout.
    pub starts_converged: bool,
    /// Each with the seconds that pass after it.
    pub events: Vec<(Event, i64)>,
}

#[derive(Clone, Debug)]
pub enum Event {
    Join,
    OnNode(Index, Mishap),
    /// New data.
    Edit(Option<Flaw>),
    Revert,
    Push,
    GitDown(bool),
    Enforce(bool),
    Approve,
    Pause(bool),
    Resume,
    Request {
        report_only: bool,
    },
    /// In the values.
    Revoke(u8),
    /// With the plugin.
    RevokeByObject(u8),
    /// The values lose `revokedKeys`.
    RollBackRevocations,
    /// On every node.
    SlowClocks,
    RenamePool,
    DeletePool(Index),
    /// With the revisions too, as in a reinstall.
    DeleteSalt {
        is_reinstall: bool,
    },
    /// For the time of this event and the next.
    OperatorDown,
    ApiErrors(Vec<Fate>),
    Lag(Vec<Kind>),
    LoseWatch(Kind),
    Trouble(Option<Trouble>),
    /// After this many more calls.
    Crash(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Deleted,
    Recreated,
    Rebooted,
    Ready(bool),
    Cordoned,
    Moved,
    JobDeleted,
    Fault(Option<Reason>),
    Drifted,
    GotAnEntry,
    ReportDeleted,
    PodKilled,
    ScaledDown,
    Skewed(i64),
    BrokenResource(bool),
}

pub fn history(
    nodes: impl Strategy<Value = usize>,
    limit: impl Strategy<Value = usize>,
    events: usize,
) -> impl Strategy<Value = History> {
    let faults = [None, Some(Reason::PackageLock), Some(Reason::ResourceFailed), Some(Reason::DisabledOnHost)];
    let mut mishaps =
        vec![Mishap::Deleted, Mishap::Recreated, Mishap::Rebooted, Mishap::Ready(false), Mishap::Ready(true)];
    mishaps.extend([Mishap::Cordoned, Mishap::Moved, Mishap::JobDeleted, Mishap::Drifted, Mishap::GotAnEntry]);
    mishaps.extend(faults.map(Mishap::Fault));
    mishaps.extend([
        Mishap::ReportDeleted,
        Mishap::PodKilled,
        Mishap::ScaledDown,
        Mishap::Skewed(-180),
        Mishap::Skewed(180),
    ]);
    mishaps.extend([true, false].map(Mishap::BrokenResource));
    let harms = [
        Harm::Failure,
        Harm::LockOut,
        Harm::KillsPod,
        Harm::Outage,
        Harm::CordonedOutage,
        Harm::Deletion,
        Harm::Reboot,
        Harm::Pressure,
    ];
    let flaws = [None, None, None, None, Some(Flaw::DoesNotCompile)]
        .into_iter()
        .chain(harms.map(|harm| Some(Flaw::Harms(harm))));
    let fates = select(&[Fate::Succeeds, Fate::Succeeds, Fate::Fails, Fate::LosesItsAnswer][..]);
    let event = prop_oneof![
        12 => (any::<Index>(), select(mishaps)).prop_map(|(node, mishap)| Event::OnNode(node, mishap)),
        6 => select(Vec::from_iter(flaws)).prop_map(Event::Edit),
        3 => Just(Event::Push),
        1 => Just(Event::RenamePool),
        1 => any::<Index>().prop_map(Event::DeletePool),
        1 => any::<bool>().prop_map(|is_reinstall| Event::DeleteSalt { is_reinstall }),
        1 => Just(Event::OperatorDown),
        4 => select(vec![Event::Join, Event::Join, Event::Revert, Event::Push, Event::Resume]),
        4 => Just(Event::Approve),
        1 => any::<bool>().prop_map(Event::GitDown),
        1 => prop::bool::weighted(0.7).prop_map(Event::Enforce),
        1 => prop::bool::weighted(0.4).prop_map(Event::Pause),
        1 => any::<bool>().prop_map(|report_only| Event::Request { report_only }),
        1 => prop_oneof![(1..=3_u8).prop_map(Event::Revoke), (1..=3_u8).prop_map(Event::RevokeByObject)],
        1 => Just(Event::RollBackRevocations),
        2 => vec(fates, 1..40).prop_map(Event::ApiErrors),
        2 => prop_oneof![Just(Vec::new()), subsequence(&WATCHES[..], 1..=3)].prop_map(Event::Lag),
        1 => select(&WATCHES[..]).prop_map(Event::LoseWatch),
        1 => select(&[None, None, Some(Trouble::SlowController), Some(Trouble::ImagePull)][..]).prop_map(Event::Trouble),
        2 => (0..12_usize).prop_map(Event::Crash),
    ];
    let events = vec((event, select(&[0, 0, 1, 5, 12, 60, 150, 900][..])), 1..=events);
    (nodes, limit, prop::bool::weighted(0.3), prop::bool::weighted(0.3), prop::bool::weighted(0.75), events).prop_map(
        |(nodes, limit, is_manual, has_windows, starts_converged, events)| History {
            nodes,
            limit,
            is_manual,
            has_windows,
            starts_converged,
            events,
        },
    )
}
