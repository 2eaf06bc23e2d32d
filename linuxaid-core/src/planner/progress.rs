//! A node's way through a rollout: one state machine, which moves on proof and measures on the operator's clock.
//!
//! ```text
//! Running -+-> Soaking -> Proven      its run and its checks passed, and it stayed well
//!          +-> Watched -> Unproven    its run gave no verdict
//!          +-> Untouched              its run never began, or changed nothing and proved nothing
//! at risk ---> Unproven               it was harmed, or is being removed
//! ```

use jiff::{SignedDuration, Timestamp};

use super::{Clock, Member, PoolView, schedule::later};
use crate::model::assignment::{Assignment, Trial};
use crate::model::observed::Node;
use crate::model::reason::Class;
use crate::model::status::{Harm, NodeProgress, NodeStage, NodeStatus, PoolStatus, RunRecord};

/// How long a restart of kubelet may show as NotReady.
const SHORT_OUTAGE: SignedDuration = SignedDuration::from_secs(30);
/// How many nodes at risk a pool names. A batch is only larger after as many proofs.
const NAMED_AT_RISK: usize = 16;
/// Taints by which autoscalers and cloud providers announce that they remove a node that is well.
const REMOVAL_TAINTS: [&str; 5] = [
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/spot-itn",
];

/// The result of a Job that the operator itself deleted, which says nothing about its revision.
pub(crate) const WITHDRAWN: &str = "The Job was no longer allowed, and was deleted as its pod was starting.";

/// How a trial ended without proof.
pub(super) enum Setback {
    Regression(Harm, String),
    NoVerdict(String),
    /// The node's removal was announced while it was well.
    Removal,
}

/// What a Node shows of itself during a trial.
enum Health {
    Well,
    Down,
    /// It was not Ready for a moment.
    Recovered,
    /// It was not Ready for a time that the operator did not see.
    Unseen,
    Leaving,
    Harmed(String),
}

/// The progress with which a node enters a trial; none for any other run.
pub(crate) fn begin(
    view: &PoolView,
    job: &Assignment,
    member: &Member,
    earlier: Option<&NodeProgress>,
) -> Option<NodeProgress> {
    let earlier = earlier.filter(|it| view.rolled_out.is_none_or(|stable| stable.inputs(member.name) != it.inputs));
    let Trial { attempt, batch, ready_since } = job.trial?;
    Some(NodeProgress {
        stage: NodeStage::Running,
        since: job.started_at,
        run: job.id,
        node: job.node,
        inputs: job.inputs,
        attempt,
        batch,
        boot: job.boot,
        ready_since,
        bad_conditions: member.node.bad_conditions.clone(),
        down_since: None,
        was_down: false,
        is_repeat: earlier.is_some_and(|earlier| holds_unproven_change(member.report, earlier)),
    })
}

/// Notes in a pool's status that a node enters a trial.
pub(crate) fn note_begin(status: &mut PoolStatus, node: &str, progress: &NodeProgress) {
    status.batch.iter_mut().for_each(|batch| batch.taken += 1);
    if status.at_risk.len() < NAMED_AT_RISK {
        status.at_risk.insert(node.to_owned(), progress.clone());
    }
}

/// The progress of a trial that the node's report does not know, because it was deleted or is from 0.1.0.
pub(super) fn recover(view: &PoolView, member: &Member, now: Timestamp) -> Option<NodeProgress> {
    if member.report.progress.is_some() {
        return None;
    }
    let job = member.activity.assignment().filter(|job| job.trial.is_some());
    let (run, status) = (member.report.trial(), view.status);
    let job = job.or(run.map(|run| &run.assignment));
    if let Some(first) = status.at_risk.get(member.name).filter(|it| it.node == member.identity.uid) {
        let stage = if job.is_some_and(|job| job.id == first.run) { NodeStage::Running } else { NodeStage::Watched };
        return Some(NodeProgress {
            stage,
            since: if stage == NodeStage::Watched { now } else { first.since },
            ..first.clone()
        });
    }
    let (batch, progress) = status.batch.as_ref().zip(job.and_then(|job| begin(view, job, member, None)))?;
    let is_judged = status.regressions.iter().chain(&status.without_verdict).any(|it| it.run == progress.run);
    let stage = match run.filter(|run| run.assignment.id == progress.run) {
        _ if is_judged => NodeStage::Unproven,
        Some(run) if progress.batch < batch.number && run.class().is_none() => NodeStage::Proven,
        Some(_) if progress.batch < batch.number => NodeStage::Unproven,
        _ => NodeStage::Running,
    };
    (progress.attempt == batch.attempt).then_some(NodeProgress { stage, is_repeat: true, ..progress })
}

/// Takes a node that is at risk one step further.
pub(super) fn step(
    view: &PoolView,
    member: &Member,
    progress: &mut NodeProgress,
    clock: &mut Clock,
) -> Option<Setback> {
    use NodeStage::{Proven, Running, Soaking, Unproven, Untouched, Watched};

    let run = member.report.trial().filter(|run| run.assignment.id == progress.run);
    let has_job = member.activity.assignment().is_some_and(|job| job.id == progress.run);
    let newest_run = if progress.stage == Soaking { member.report.enforced() } else { run };
    let failure = newest_run.filter(|run| run.assignment.inputs == progress.inputs && run.fails_anew());
    let has_soaked = clock.has_come(later(progress.since, view.settings.rollout.soak));
    let health = health(view, member, progress, clock);

    let (stage, setback) = match (progress.stage, run, &health) {
        _ if let Some(failure) = failure => {
            let is_touched = failure.result.touched || progress.stage == Soaking;
            let harm = if is_touched || progress.is_repeat { Harm::Failure } else { Harm::FailureBeforeChanges };
            (if is_touched { Unproven } else { Untouched }, Some(Setback::Regression(harm, problem(failure))))
        }
        // This operator would have seen the Job go, so it was never made, or was withdrawn without a pod.
        (Running, None, _) if !has_job && progress.since >= view.watching_since => {
            progress.batch = 0;
            (Untouched, None)
        }
        (Running, Some(run), _) if !run.result.touched && run.class().is_some() => (Untouched, None),
        (Running, Some(run), _) if !run.result.touched && !progress.is_repeat => {
            (if member.node.ready { Proven } else { Untouched }, None)
        }
        (_, _, Health::Harmed(how)) => (Unproven, Some(Setback::Regression(Harm::Outage, format!("The node {how}.")))),
        (_, _, Health::Leaving) => (Unproven, Some(Setback::Removal)),
        (_, _, Health::Unseen) => (Watched, None),
        (Running, None, _) if has_job => (Running, None),
        // A failure that the node had before leaves the verdict to the checks and the soak.
        (Running, Some(run), _) if run.class() != Some(Class::Transient) => (Soaking, None),
        (Running, ..) => (Watched, None),
        (Soaking, _, Health::Well) if has_soaked => (Proven, None),
        (Watched, _, Health::Well) if has_soaked && !has_job => {
            let why = run.filter(|run| run.class() == Some(Class::Transient)).map(problem);
            let why = why.unwrap_or_else(|| "The operator did not see all of its run and soak.".to_owned());
            (Unproven, (!why.ends_with(WITHDRAWN)).then_some(Setback::NoVerdict(why)))
        }
        (stage, ..) => (stage, None),
    };

    match health {
        Health::Down => _ = progress.down_since.get_or_insert(clock.now),
        Health::Recovered | Health::Unseen => {
            (progress.ready_since, progress.down_since, progress.was_down) = (member.node.ready_changed_at, None, true);
            progress.since = if stage == Running { progress.since } else { clock.now };
        }
        _ => {}
    }
    if std::mem::replace(&mut progress.stage, stage) != stage {
        progress.since = clock.now;
    }
    setback
}

/// When the soak of a node ends, if nothing befalls it.
pub(crate) fn soak_end(progress: &NodeProgress, soak: SignedDuration) -> Option<Timestamp> {
    matches!(progress.stage, NodeStage::Soaking | NodeStage::Watched).then(|| later(progress.since, soak))
}

pub(super) fn is_being_removed(node: &Node) -> bool {
    node.deleting || node.taints.iter().any(|key| REMOVAL_TAINTS.contains(&key.as_str()))
}

fn health(view: &PoolView, member: &Member, progress: &NodeProgress, clock: &mut Clock) -> Health {
    let node = member.node;
    let has_flapped = node.ready_changed_at != progress.ready_since;
    let is_long_down = progress.down_since.is_some_and(|since| clock.has_come(later(since, SHORT_OUTAGE)));
    let harmed = |how: &str| Health::Harmed(format!("{how} during or soon after its run"));
    if is_being_removed(node) && progress.down_since.is_none() {
        Health::Leaving
    } else if member.identity.boot != progress.boot {
        harmed("rebooted")
    } else if let Some(condition) = node.bad_conditions.iter().find(|it| !progress.bad_conditions.contains(it)) {
        harmed(&format!("reported {condition}"))
    } else if is_long_down {
        harmed("went NotReady")
    } else if node.ready && !has_flapped && progress.down_since.is_none() {
        Health::Well
    } else if progress.was_down {
        harmed("went NotReady twice")
    } else if !node.ready {
        Health::Down
    } else if progress.down_since.is_some() || progress.since >= view.watching_since {
        Health::Recovered
    } else {
        Health::Unseen
    }
}

/// Whether a trial may have changed the node without proof, and no run has brought it back since.
fn holds_unproven_change(report: &NodeStatus, earlier: &NodeProgress) -> bool {
    let is_repaired = report.enforced().is_some_and(|run| {
        run.assignment.started_at > earlier.since && run.assignment.inputs != earlier.inputs && run.class().is_none()
    });
    match earlier.stage {
        _ if is_repaired => false,
        NodeStage::Proven | NodeStage::Untouched => earlier.is_repeat,
        _ => true,
    }
}

fn problem(run: &RunRecord) -> String {
    run.result.problem.iter().map(|problem| format!("{}: {}", problem.reason, problem.message)).collect()
}
