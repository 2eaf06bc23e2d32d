//! Where one node stands between the last revision that was rolled out and the current one.

use std::ops::Deref;

use jiff::Timestamp;

use super::{Member, control_plane, progress};
use crate::model::hash::{EpochId, InputsHash, ShortHash};
use crate::model::reason::{Class, Reason};
use crate::model::status::{NodeProgress, NodeStage, Regression, RunRecord, Tier};
use crate::model::{assignment::Mode, observed::Node};
use crate::settings::revision::Revision;

const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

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
    /// Its progress, where that is further than in its report.
    pub new_progress: Option<Box<NodeProgress>>,
    /// The pool lists it among its regressions.
    has_regression: bool,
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
        Self {
            observed: member,
            index,
            skip,
            wanted,
            stable,
            enforced,
            is_ahead,
            new_progress: None,
            has_regression: false,
            candidacy: None,
            is_chosen: false,
        }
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

    /// Whether a trial could start here and be judged.
    pub fn can_take_a_trial(&self) -> bool {
        self.is_reachable() && !self.declines() && !progress::is_being_removed(self.node)
    }

    pub fn is_control_plane(&self) -> bool {
        control_plane::includes(self.node)
    }

    pub fn progress(&self) -> Option<&NodeProgress> {
        self.new_progress.as_deref().or(self.observed.report.progress.as_deref())
    }

    pub fn is_at_risk(&self) -> bool {
        self.progress().is_some_and(NodeProgress::is_at_risk)
    }

    /// Whether the current revision is proven here.
    pub fn is_proven(&self) -> bool {
        self.stage() == Some(NodeStage::Proven)
    }

    /// Its stage on the current revision, if that is the last one that was enforced here.
    pub fn stage(&self) -> Option<NodeStage> {
        self.progress().filter(|it| Some(it.inputs) == self.wanted && self.reached().is_some()).map(|it| it.stage)
    }

    /// Whether a regression is about this very node.
    pub fn suffered(&self, regression: &Regression) -> bool {
        regression.node == self.name && regression.uid.is_none_or(|uid| uid == self.identity.uid)
    }

    /// Gives it a place in a rollout whose first batch began at `since`, if that has yet to learn what it does here.
    pub fn consider(&mut self, regressions: &[Regression], since: Timestamp) {
        let regression = regressions.iter().find(|regression| self.suffered(regression));
        self.has_regression = regression.is_some();
        // A node on which Puppet fails before any change can prove nothing until a run succeeds there again.
        let still_fails =
            |run: &RunRecord| run.class() == Some(Class::Persistent) && !run.fails_anew() && !run.result.touched;
        let is_stuck =
            self.reached().is_some_and(still_fails) && self.last_run().is_some_and(|run| run.class().is_some());
        let is_judged = self.is_proven() || is_stuck || regression.is_some_and(|it| Some(it.inputs) == self.wanted);
        let is_drained = self.node.unschedulable && !self.has_regression;
        let is_candidate = self.moves() && self.can_take_a_trial() && !(is_judged || is_drained || self.is_at_risk());
        self.candidacy = is_candidate.then(|| self.tier(since));
    }

    /// Notes that the current revision is rolled out.
    pub fn settle(&mut self) {
        self.is_ahead &= self.stable == self.wanted;
        (self.stable, self.candidacy) = (self.wanted, None);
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

    /// How it fails on the last revision that was rolled out, if it does. A node that is ahead carries the answer with it.
    pub fn known_failures(&self) -> Option<&'a [ShortHash]> {
        let run = self.enforced.filter(|_| self.stable.is_some())?;
        if run.is_conclusive() && !self.is_ahead {
            run.class().map(|_| run.failures.as_slice())
        } else {
            run.assignment.was_failing.then_some(&run.assignment.known_failures)
        }
    }

    fn tier(&self, since: Timestamp) -> Tier {
        let last_class = self.last_run().and_then(RunRecord::class);
        let failed = self.enforced.is_some_and(|run| run.class() == Some(Class::Persistent));
        let is_unproven = self.progress().is_some_and(|it| it.stage == NodeStage::Unproven);
        if self.has_regression {
            Tier::Suspect
        } else if last_class == Some(Class::Transient) {
            Tier::Flaky
        } else if self.is_ahead && self.known_failures().is_none() {
            if failed || is_unproven { Tier::Suspect } else { Tier::Superseded }
        } else if self.node.created_at > since || (self.enforced.is_none() && last_class == Some(Class::Persistent)) {
            Tier::Latecomer
        } else if self.is_control_plane() {
            Tier::ControlPlane
        } else if self.known_failures().is_some() {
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
        node.is_paused().then_some(Reason::Paused)
    }
}
