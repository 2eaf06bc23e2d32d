//! What the nodes' trials come to for their pool: regressions, what ends them, and the nodes without a verdict.

use crate::model::hash::InputsHash;
use crate::model::status::{Harm, NodeProgress, NodeStage, PoolStatus, Regression};
use crate::model::text::clipped;
use crate::planner::progress::{self, Setback};
use crate::planner::{Clock, PoolView, RolloutMember};
use crate::settings::revision::Revision;

/// How many are listed beyond the one that halts; a large batch can fail as a whole.
const LISTED_BEYOND_THE_LIMIT: usize = 20;
const MESSAGE_BYTES: usize = 500;

/// Moves every node on, and notes its setback in the status.
pub(super) fn follow_nodes(view: &PoolView, members: &mut [RolloutMember], status: &mut PoolStatus, clock: &mut Clock) {
    for member in members.iter_mut() {
        member.new_progress = progress::recover(view, member, clock.now).map(Box::new);
        let Some(before) = member.progress().filter(|it| it.is_at_risk()) else { continue };
        let mut after = before.clone();
        let setback = progress::step(view, member, &mut after, clock);
        // The pool outlives the node and its report, so the node stays at risk until the pool has stored the setback.
        let is_awaited = setback.is_some_and(|setback| note(view, member.name, &after, setback, status));
        if !is_awaited && after != *before {
            member.new_progress = Some(Box::new(after));
        }
    }
    for (name, first) in std::mem::take(&mut status.at_risk) {
        match members.iter().find(|member| member.name == name && member.identity.uid == first.node) {
            Some(member) if member.is_at_risk() => _ = status.at_risk.insert(name, first),
            Some(_) => {}
            None => {
                _ = note(view, &name, &first, Setback::NoVerdict("The node left before it was proven.".into()), status)
            }
        }
    }
}

/// Drops the regressions that are over: the node is to go back, or a fix is proven on it.
pub(super) fn review(target: &Revision, stable: Option<&Revision>, members: &[RolloutMember], status: &mut PoolStatus) {
    for regression in status.regressions.iter_mut().chain(&mut status.without_verdict) {
        if regression.inputs == InputsHash::default() {
            regression.inputs = target.inputs(&regression.node);
        }
    }
    let goes_back = |it: &Regression| stable.is_some_and(|stable| stable.inputs(&it.node) == target.inputs(&it.node));
    status.without_verdict.retain(|it| !goes_back(it));
    status.regressions.retain_mut(|regression| {
        let member = members.iter().find(|member| member.suffered(regression));
        let proof = member
            .and_then(RolloutMember::progress)
            .filter(|it| it.stage == NodeStage::Proven && it.run != regression.run);
        let has_changed = member.and_then(|member| member.report.trial()).is_some_and(|run| run.result.touched);
        let is_still_bad = member
            .is_some_and(|member| member.node.bad_conditions.iter().any(|it| regression.bad_conditions.contains(it)));
        match (regression.harm, proof) {
            _ if goes_back(regression) => false,
            // Nothing says that the next node would be spared what this one suffered.
            (Some(Harm::Outage), Some(proof)) if !has_changed || is_still_bad => {
                (regression.run, regression.inputs) = (proof.run, proof.inputs);
                true
            }
            (_, Some(_)) => false,
            (Some(Harm::FailureBeforeChanges), None) => {
                target.inputs(&regression.node) == regression.inputs || can_try_fix(regression, members)
            }
            (_, None) => true,
        }
    });
}

/// Once no node is at risk: proof clears the nodes without a verdict, and two in a row are regressions.
pub(super) fn close_batch(has_proof: bool, status: &mut PoolStatus) {
    if has_proof {
        status.without_verdict.clear();
    } else if status.without_verdict.len() > 1 {
        for regression in std::mem::take(&mut status.without_verdict) {
            add(status, regression);
        }
    }
}

/// Whether the harmed node is up, and the current revision gives it something else than what broke it.
pub(super) fn can_try_fix(regression: &Regression, members: &[RolloutMember]) -> bool {
    members.iter().find(|member| member.suffered(regression)).is_some_and(|member| {
        let is_trying = member.progress().is_some_and(|it| it.is_at_risk() && it.run != regression.run);
        member.wanted != Some(regression.inputs) && (is_trying || member.can_take_a_trial())
    })
}

/// Says whether the status gained what the stored one lacks.
fn note(view: &PoolView, node: &str, progress: &NodeProgress, setback: Setback, status: &mut PoolStatus) -> bool {
    let room = view.settings.rollout.max_failures as usize + LISTED_BEYOND_THE_LIMIT;
    let listed = || status.regressions.iter().chain(&status.without_verdict);
    let is_listed = listed().any(|it| it.run == progress.run);
    let goes_back = view.target.zip(view.rolled_out).is_some_and(|(new, old)| new.inputs(node) == old.inputs(node));
    let conditions = || view.members.iter().filter(|it| it.name == node).flat_map(|it| &it.node.bad_conditions);
    let entry = |harm, message: &str| Regression {
        node: node.to_owned(),
        run: progress.run,
        uid: Some(progress.node),
        inputs: progress.inputs,
        harm: Some(harm),
        bad_conditions: conditions().filter(|it| !progress.bad_conditions.contains(it)).cloned().collect(),
        message: clipped(message, MESSAGE_BYTES),
        evidence: Vec::new(),
    };
    match setback {
        _ if goes_back => return false,
        Setback::Regression(..) if status.regressions.iter().any(|it| it.run == progress.run) => return false,
        Setback::Regression(harm, message) if status.regressions.len() <= room => add(status, entry(harm, &message)),
        _ if is_listed || listed().count() > room => return false,
        // Once the revision is proven somewhere, an autoscaler's work says nothing about it.
        Setback::Removal if view.members.iter().any(|it| super::batches::is_fresh_proof(view, it)) => return false,
        Setback::Removal => {
            status.without_verdict.push(entry(Harm::Failure, "The node was being removed before it was proven."))
        }
        Setback::NoVerdict(message) | Setback::Regression(_, message) => {
            status.without_verdict.push(entry(Harm::Failure, &message));
        }
    }
    true
}

fn add(status: &mut PoolStatus, mut regression: Regression) {
    let is_same_node =
        |it: &Regression| it.node == regression.node && it.uid.is_none_or(|uid| Some(uid) == regression.uid);
    // A fix that fails leaves the outage to be mended.
    let earlier = Vec::from_iter(status.regressions.extract_if(.., |it| is_same_node(it)));
    if let Some(outage) = earlier.into_iter().find(|it| it.harm == Some(Harm::Outage)) {
        regression.harm = outage.harm;
        regression.bad_conditions.extend(outage.bad_conditions);
    }
    status.without_verdict.retain(|it| it.run != regression.run);

    status.regressions.push(regression);
}
