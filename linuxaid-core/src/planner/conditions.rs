//! What a pool's status tells people: counts and conditions.

use jiff::Timestamp;

use super::{NodeState, PoolContext, RolloutMember, revocation, rollout::RolloutPhase};
use crate::model::reason::{Class, Problem, Reason};
use crate::model::status::{
    Condition, ConditionKind, ConditionReason, Counts, PlanEntry, PoolStatus, Regression, RunRecord, Stage, State,
    Truth,
};
use crate::model::{assignment::Mode, text::clip};

const MESSAGE_BYTES: usize = 4_000;

/// Whether a condition holds, its reason and its message.
type ConditionDraft = (bool, ConditionReason, String);

/// The nodes that `Ready` waits for.
#[derive(Default)]
struct Progress<'a> {
    /// Nodes that are Ready and not skipped.
    reachable: u32,
    /// Those of them that have not finished the current revision.
    behind: u32,
    failed: u32,
    first_failed: &'a str,
    not_ready: u32,
}

pub(super) fn update(
    pool: &PoolContext,
    members: &[RolloutMember],
    states: &[NodeState],
    status: &mut PoolStatus,
    now: Timestamp,
) {
    let progress = count(pool, members, states, status);
    status.settings_hash = Some(pool.view.release.settings_hash);
    status.revocation = pool.revocation.map(|_| revocation::status(pool, members, states));
    let progressing = progressing(pool, &progress, status);
    let drafts = [
        (ConditionKind::Ready, ready(pool, &progress, &progressing)),
        (ConditionKind::Halted, halted(pool, status, &progressing)),
        (ConditionKind::Progressing, progressing),
        (ConditionKind::SettingsValid, settings_valid(pool)),
        (
            ConditionKind::RefResolved,
            pool.view.ref_error.map_or_else(|| draft(true, ConditionReason::Resolved, ""), refusal),
        ),
    ];
    let conditions = drafts.map(|(kind, (holds, reason, mut message))| {
        let truth = if holds { Truth::True } else { Truth::False };
        let earlier = status.condition(kind).filter(|earlier| earlier.status == truth);
        let last_transition_time = earlier.map_or(now, |earlier| earlier.last_transition_time);
        clip(&mut message, MESSAGE_BYTES);
        Condition { kind, status: truth, reason, message, last_transition_time }
    });
    status.conditions = conditions.into();
}

fn count<'a>(
    pool: &PoolContext,
    members: &[RolloutMember<'a>],
    states: &[NodeState],
    status: &mut PoolStatus,
) -> Progress<'a> {
    let (mut counts, mut progress) = (Counts::default(), Progress::default());
    for (member, state) in members.iter().zip(states) {
        let is_updated = is_updated(pool, member);
        counts.nodes += 1;
        *counts.of_mut(state.state) += 1;
        counts.updated += u32::from(is_updated);
        counts.running += u32::from(state.running);
        counts.with_abandoned_accounts += u32::from(member.report.access.is_some_and(|it| it.abandoned_accounts > 0));
        counts.with_new_access += u32::from(state.new_access.is_some());
        let is_stored = member.is_being_saved || member.report.plan == state.plan;
        counts.unplanned += u32::from(!is_stored || (member.is_reachable() && state.plan == PlanEntry::Unknown));
        progress.not_ready += u32::from(member.skip.is_none() && !member.node.ready);
        if member.is_reachable() && !member.declines() {
            progress.reachable += 1;
            progress.behind += u32::from(!is_updated);
            // A later run that only reports does not make up for one that failed to enforce.
            let failed_to_enforce = member.reached().is_some_and(|run| run.class() == Some(Class::Persistent));
            if matches!(state.state, State::Failed | State::Stale)
                || (failed_to_enforce && state.state == State::Drifted)
            {
                progress.first_failed = if progress.failed == 0 { member.name } else { progress.first_failed };
                progress.failed += 1;
            }
        }
    }
    status.counts = counts;
    progress
}

/// Whether a node has finished the current revision in the pool's mode, under the current settings.
fn is_updated(pool: &PoolContext, member: &RolloutMember) -> bool {
    let Some(last) = member.last_run() else { return false };
    let run = if pool.view.settings.enforce {
        member.reached()
    } else {
        Some(last).filter(|run| run.assignment.mode == Mode::Report && member.is_wanted(run))
    };
    run.is_some_and(RunRecord::is_conclusive)
        && last.assignment.overlay == pool.view.release.overlay
        && last.assignment.revocation == pool.revocation
}

fn progressing(pool: &PoolContext, progress: &Progress, status: &PoolStatus) -> ConditionDraft {
    let revision = status.revision.map_or_else(String::new, |revision| revision.to_string());
    let done = format!("{} of {} reachable nodes", progress.reachable - progress.behind, progress.reachable);
    let closed = || {
        let opening = status.next_window.map(|time| format!(", which opens at {time}")).unwrap_or_default();
        at(Stage::WindowClosed, format!("Revision {revision} waits for the next window{opening}."))
    };
    match pool.rollout.phase {
        RolloutPhase::Complete | RolloutPhase::Dormant if progress.behind == 0 => {
            at(Stage::Complete, format!("{done} have {revision}."))
        }
        RolloutPhase::Complete | RolloutPhase::Dormant
            if pool.view.settings.enforce && !pool.rollout.is_window_open =>
        {
            closed()
        }
        RolloutPhase::Complete | RolloutPhase::Dormant | RolloutPhase::RollingOut => {
            at(Stage::RollingOut, format!("{done} have finished {revision}."))
        }
        RolloutPhase::Soaking(until) => {
            at(Stage::Soaking, format!("The changed nodes must stay well until {until:.0}."))
        }
        RolloutPhase::AwaitingControlPlane => {
            let others = pool.view.control_plane.in_doubt.join(", ");
            at(
                Stage::RollingOut,
                format!("{done} have finished {revision}. The next control-plane node waits until {others} is well."),
            )
        }
        RolloutPhase::NoCanary => {
            let message = format!("Revision {revision} waits for a Ready, uncordoned node on which a run succeeds.");
            at(Stage::NoCanary, message)
        }
        RolloutPhase::WindowClosed => closed(),
        RolloutPhase::AwaitingApproval => {
            let message = format!("See `kubectl linuxaid plan`, then `kubectl linuxaid approve {revision}`.");
            at(Stage::AwaitingApproval, format!("Revision {revision} waits for approval. {message}"))
        }
        RolloutPhase::Paused => {
            let why = status
                .paused_as
                .as_ref()
                .map(|name| format!(" Its nodes come from the paused pool {name}."))
                .unwrap_or_default();
            at(Stage::Paused, format!("Revision {revision} waits for `kubectl linuxaid resume`.{why}"))
        }
        RolloutPhase::Halted => at(Stage::Halted, why_halted(pool, status, &revision)),
        RolloutPhase::Blocked => pool.view.obstacle.map_or_else(|| at(Stage::NoRevision, ""), refusal),
    }
}

fn why_halted(pool: &PoolContext, status: &PoolStatus, revision: &str) -> String {
    if status.state_lost {
        return format!(
            "Revision {revision} is held, because an earlier PoolRollout of these nodes was deleted with any halt or pause that it had. Look at the nodes and at `kubectl linuxaid plan`, then go on with `kubectl linuxaid resume`."
        );
    }
    let nodes = status.regressions.iter().map(|regression| format!("{}: {}", regression.node, regression.message));
    let nodes = nodes.take(3).collect::<Vec<_>>().join("\n");
    let is_cause = |it: &Regression| pool.view.target.is_some_and(|target| target.inputs(&it.node) == it.inputs);
    if status.regressions.iter().any(is_cause) {
        format!(
            "Revision {revision} broke {nodes}\nFix or revert the values, or try again with `kubectl linuxaid resume`."
        )
    } else {
        format!(
            "An earlier revision broke {nodes}\nA fix must be tried there first. Bring the node back, revert to the last revision that was rolled out, or go on with `kubectl linuxaid resume`."
        )
    }
}

fn halted(pool: &PoolContext, status: &PoolStatus, (_, _, message): &ConditionDraft) -> ConditionDraft {
    if pool.rollout.phase == RolloutPhase::Halted {
        draft(true, if status.state_lost { ConditionReason::StateLost } else { ConditionReason::Regression }, message)
    } else {
        draft(false, ConditionReason::NoHalt, "")
    }
}

fn ready(pool: &PoolContext, progress: &Progress, (_, reason, message): &ConditionDraft) -> ConditionDraft {
    let view = pool.view;
    let persistent_ref_error = view.ref_error.filter(|problem| problem.reason.class() == Class::Persistent);
    if let Some(why) = &view.release.rejected {
        draft(false, ConditionReason::SettingsRejected, why)
    } else if let Some(problem) = view.obstacle.or(view.release.missing_secret.as_ref()).or(persistent_ref_error) {
        refusal(problem)
    } else if progress.reachable == 0 && progress.not_ready > 0 {
        draft(false, ConditionReason::NodesNotReady, "No node of the pool is Ready.")
    } else if progress.reachable == 0 && pool.rollout.phase != RolloutPhase::Halted {
        draft(true, ConditionReason::NoNodes, "The pool has no node to run on.")
    } else if !pool.rollout.phase.is_at_rest() || (progress.behind > 0 && progress.failed == 0) {
        draft(false, *reason, message)
    } else if progress.failed > 0 {
        let Progress { failed, reachable, first_failed, .. } = progress;
        draft(
            false,
            ConditionReason::NodesFailed,
            format!("{failed} of {reachable} nodes failed or are stale, such as {first_failed}."),
        )
    } else {
        draft(true, ConditionReason::Stage(Stage::Complete), message)
    }
}

fn settings_valid(pool: &PoolContext) -> ConditionDraft {
    let of_the_data = |problem: &&Problem| matches!(problem.reason, Reason::InvalidData | Reason::SecretMissing);
    match (&pool.view.release.rejected, pool.view.obstacle.filter(of_the_data)) {
        (Some(why), _) => draft(false, ConditionReason::SettingsRejected, why),
        (None, Some(problem)) => refusal(problem),
        (None, None) => draft(true, ConditionReason::Valid, ""),
    }
}

fn at(stage: Stage, message: impl Into<String>) -> ConditionDraft {
    draft(matches!(stage, Stage::RollingOut | Stage::Soaking | Stage::NoCanary), ConditionReason::Stage(stage), message)
}

fn refusal(problem: &Problem) -> ConditionDraft {
    draft(false, ConditionReason::Obstacle(problem.reason), &problem.message)
}

fn draft(holds: bool, reason: ConditionReason, message: impl Into<String>) -> ConditionDraft {
    (holds, reason, message.into())
}
