//! Where one node stands between the last revision that was rolled out and the current one.

use std::ops::Deref;

use jiff::Timestamp;

use super::Member;
use crate::model::hash::{EpochId, InputsHash};
use crate::model::reason::{Class, Reason};
use crate::model::status::{RunRecord, Tier};
use crate::model::{assignment::Mode, observed::Node};
use crate::settings::revision::Revision;

const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
const CONTROL_PLANE_LABELS: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
/// Taints by which autoscalers and cloud providers announce that a node goes away.
const LEAVING_TAINTS: [&str; 6] = [
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/spot-itn",
    "node.kubernetes.io/out-of-service",
];
/// Systems without a shell or a package manager, by the start of their `osImage`.
const SEALED_SYSTEMS: [&str; 2] = ["Talos", "Bottlerocket"];

pub(super) struct RolloutMember<'a> {
    observed: &'a Member<'a>,
    pub index: usize,
    /// Why the operator starts no Job here.
    pub skip: Option<Reason>,
    /// Its inputs under the current revision.
    pub wanted: Option<InputsHash>,
    /// Its inputs under the last revision that was rolled out.
    pub stable: Option<InputsHash>,
    /// Its last enforcing run since `enforce` was switched on.
    pub enforced: Option<&'a RunRecord>,
    /// That run was on a revision that was not rolled out, and still is not.
    pub is_ahead: bool,
    /// Its place in the rollout, while that has yet to try it.
    pub candidacy: Option<Tier>,
    /// It is in the current batch and has not run for it.
    pub is_chosen: bool,
}

impl<'a> RolloutMember<'a> {
    pub fn new(
        index: usize,
        member: &'a Member<'a>,
        target: Option<&Revision>,
        rolled_out: Option<&Revision>,
        epoch: Option<EpochId>,
    ) -> Self {
        let stable = rolled_out.map(|revision| revision.inputs(member.name));
        let enforced = member.report.enforced().filter(|run| epoch.is_some() && run.assignment.epoch == epoch);
        let is_ahead = enforced.is_some_and(|RunRecord { assignment, .. }| {
            Some(assignment.inputs) != stable && assignment.rolled_out == rolled_out.map(Revision::id)
        });
        let wanted = target.map(|revision| revision.inputs(member.name));
        let skip = skip(member.node);
        Self { observed: member, index, skip, wanted, stable, enforced, is_ahead, candidacy: None, is_chosen: false }
    }

    pub fn last_run(&self) -> Option<&'a RunRecord> {
        self.observed.report.last_run.as_deref()
    }

    /// Whether a Job can start here.
    pub fn is_reachable(&self) -> bool {
        self.node.ready && self.skip.is_none()
    }

    /// Whether the host turned our last run away.
    pub fn declines(&self) -> bool {
        self.last_run().is_some_and(|run| run.class() == Some(Class::Skipped))
    }

    /// Whether it is being drained or removed.
    pub fn is_leaving(&self) -> bool {
        let node = self.node;
        node.deleting || node.unschedulable || node.taints.iter().any(|key| LEAVING_TAINTS.contains(&key.as_str()))
    }

    pub fn is_control_plane(&self) -> bool {
        CONTROL_PLANE_LABELS.iter().any(|label| self.node.labels.get(label).is_some())
    }

    pub fn zone(&self) -> &'a str {
        self.observed.node.labels.get(ZONE_LABEL).unwrap_or_default()
    }

    /// Whether the current revision gives it other inputs than the last one that was rolled out.
    pub fn moves(&self) -> bool {
        self.wanted != self.stable
    }

    /// Its last enforcing run, if that was on the current revision.
    pub fn reached(&self) -> Option<&'a RunRecord> {
        self.enforced.filter(|run| Some(run.assignment.inputs) == self.wanted)
    }

    /// Whether its last run reported on the current revision.
    pub fn has_reported(&self) -> bool {
        self.last_run().is_some_and(|run| run.assignment.mode == Mode::Report && self.is_wanted(run))
    }

    /// Its preview, while that is the best word on the current revision.
    pub fn preview(&self) -> Option<&'a RunRecord> {
        let preview = self.observed.report.preview.as_deref().filter(|run| self.is_wanted(run))?;
        let is_overtaken = self.last_run().is_some_and(|run| self.is_wanted(run) && is_later(run, preview));
        (!is_overtaken).then_some(preview)
    }

    pub fn is_wanted(&self, run: &RunRecord) -> bool {
        Some(run.assignment.inputs) == self.wanted
    }

    /// Whether it fails on the last revision that was rolled out. A node that is ahead carries the answer with it.
    pub fn was_failing(&self) -> bool {
        self.stable.is_some()
            && self.enforced.is_some_and(|run| {
                let is_telling = run.is_conclusive() && !self.is_ahead;
                if is_telling { run.class().is_some() } else { run.assignment.was_failing }
            })
    }

    /// Its place in a rollout whose first batch began at `since`.
    pub fn tier(&self, since: Timestamp) -> Tier {
        let last_class = self.last_run().and_then(RunRecord::class);
        let failed = self.enforced.is_some_and(|run| run.class() == Some(Class::Persistent));
        if last_class == Some(Class::Transient) {
            Tier::Flaky
        } else if self.is_ahead && !self.was_failing() {
            if failed { Tier::Suspect } else { Tier::Superseded }
        } else if self.node.created_at > since || (self.enforced.is_none() && last_class == Some(Class::Persistent)) {
            Tier::Latecomer
        } else if self.is_control_plane() {
            Tier::ControlPlane
        } else if self.was_failing() {
            Tier::Broken
        } else {
            Tier::Healthy
        }
    }
}

impl<'a> Deref for RolloutMember<'a> {
    type Target = Member<'a>;

    fn deref(&self) -> &Member<'a> {
        self.observed
    }
}

pub(super) fn is_later(run: &RunRecord, other: &RunRecord) -> bool {
    run.assignment.started_at > other.assignment.started_at
}

fn skip(node: &Node) -> Option<Reason> {
    let is_foreign = !matches!(node.operating_system.as_str(), "linux" | "");
    if is_foreign || SEALED_SYSTEMS.iter().any(|name| node.os_image.starts_with(name)) {
        Some(Reason::UnsupportedOs)
    } else {
        node.paused.as_deref().is_some_and(|value| !value.eq_ignore_ascii_case("false")).then_some(Reason::Paused)
    }
}
