//! Which nodes the current revision broke.

use jiff::Timestamp;

use super::{PoolView, RolloutMember, soak_end};
use crate::model::assignment::{Assignment, Trial};
use crate::model::status::{PoolStatus, Regression, RunRecord};
use crate::model::{reason::Class, text::clip};
use crate::settings::revision::Revision;

/// How many are listed beyond the one that halts; a large batch can fail as a whole.
const LISTED_BEYOND_THE_LIMIT: usize = 20;
const MESSAGE_BYTES: usize = 500;

/// Brings the status's regressions up to date. One stays when its node is deleted, until the node's inputs change.
pub(super) fn update(
    view: &PoolView,
    target: &Revision,
    members: &[RolloutMember],
    status: &mut PoolStatus,
    now: Timestamp,
) {
    status.regressions.retain(|regression| target.inputs(&regression.node) == regression.inputs);
    let Some(attempt) = status.batch.as_ref().map(|batch| batch.attempt) else { return };
    for member in members {
        let trial_of =
            |job: &Assignment| job.trial.filter(|trial| trial.attempt == attempt && Some(job.inputs) == member.wanted);
        let (job, fault) = if let Some(job) = member.activity.assignment()
            && let Some(trial) = trial_of(job)
        {
            (job, outage(member, job, trial, true).map(|outage| format!("The node {outage} during its run.")))
        } else if let Some(run) = member.report.trial()
            && let Some(trial) = trial_of(&run.assignment)
        {
            if !run.result.touched && failure(run).is_none() {
                // The node went down during a run which has turned out to change nothing.
                status.regressions.retain(|regression| regression.run != run.assignment.id);
            }
            let end = soak_end(view, run);
            let in_time = now < end || member.node.ready_changed_at <= end;
            let outage = outage(member, &run.assignment, trial, now <= end).filter(|_| run.result.touched && in_time);
            let outage = outage.map(|outage| format!("The node {outage} during or soon after its run."));
            (&run.assignment, failure(run).or(outage))
        } else {
            continue;
        };
        if let Some(mut message) = fault
            && !member.is_leaving()
            && status.regressions.len() <= view.settings.rollout.max_failures as usize + LISTED_BEYOND_THE_LIMIT
            && !status.regressions.iter().any(|regression| regression.node == member.name)
        {
            clip(&mut message, MESSAGE_BYTES);
            status.regressions.push(Regression {
                node: member.name.to_owned(),
                run: job.id,
                inputs: job.inputs,
                message,
                evidence: Vec::new(),
            });
        }
    }
}

fn failure(run: &RunRecord) -> Option<String> {
    let is_new = run.class() == Some(Class::Persistent) && !run.assignment.was_failing;
    run.result.problem.as_ref().filter(|_| is_new).map(|problem| format!("{}: {}", problem.reason, problem.message))
}

/// A quick reboot never shows as NotReady, and has no time of its own, so it counts only while the node is watched.
fn outage(member: &RolloutMember, job: &Assignment, trial: Trial, is_watched: bool) -> Option<&'static str> {
    let went_not_ready = !member.node.ready || member.node.ready_changed_at != trial.ready_since;
    went_not_ready.then_some("went NotReady").or((is_watched && job.boot != member.identity.boot).then_some("rebooted"))
}
