//! What a pool's status tells people: counts and conditions.

use jiff::Timestamp;

use super::{Pool, Standing, Subject, due, rollout::Phase};
use crate::{
    assignment::Mode,
    outcome::text::clip,
    reason::{Class, Problem, Reason},
    status::{
        Condition, ConditionKind, Counts, PlanEntry, PoolStatus, Revocation, RevocationStatus, RunRecord, Stage, State,
        Truth,
    },
};

const NAMED_NODES: usize = 50;
const MESSAGE_BYTES: usize = 4_000;

/// Whether a condition holds, its reason and its message.
type Verdict = (bool, String, String);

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
    pool: &Pool,
    subjects: &[Subject],
    standings: &[Standing],
    status: &mut PoolStatus,
    now: Timestamp,
) {
    let progress = count(pool, subjects, standings, status);
    status.settings_hash = Some(pool.view.release.settings_hash);
    status.revocation = pool.revocation.map(|_| revocation(subjects, standings));
    let progressing = progressing(pool, &progress, status);
    let verdicts = [
        (ConditionKind::Ready, ready(pool, &progress, &progressing)),
        (ConditionKind::Halted, halted(pool, &progressing)),
        (ConditionKind::Progressing, progressing),
        (ConditionKind::SettingsValid, settings_valid(pool)),
        (ConditionKind::RefResolved, pool.view.ref_error.map_or_else(|| verdict(true, "Resolved", ""), refusal)),
    ];
    let conditions = verdicts.map(|(kind, (holds, reason, mut message))| {
        let truth = if holds { Truth::True } else { Truth::False };
        let earlier = status.condition(kind).filter(|earlier| earlier.status == truth);
        let last_transition_time = earlier.map_or(now, |earlier| earlier.last_transition_time);
        clip(&mut message, MESSAGE_BYTES);
        Condition { kind, status: truth, reason, message, last_transition_time }
    });
    status.conditions = conditions.into();
}

fn count<'a>(pool: &Pool, subjects: &[Subject<'a>], standings: &[Standing], status: &mut PoolStatus) -> Progress<'a> {
    let (mut counts, mut progress) = (Counts::default(), Progress::default());
    for (subject, standing) in subjects.iter().zip(standings) {
        let is_updated = is_updated(pool, subject);
        counts.nodes += 1;
        *counts.of_mut(standing.state) += 1;
        counts.updated += u32::from(is_updated);
        counts.running += u32::from(standing.running);
        counts.with_abandoned_accounts += u32::from(subject.report.access.is_some_and(|it| it.abandoned_accounts > 0));
        let is_stored = subject.is_being_saved || subject.report.plan == standing.plan;
        counts.unplanned += u32::from(!is_stored || (subject.is_reachable() && standing.plan == PlanEntry::Unknown));
        progress.not_ready += u32::from(subject.skip.is_none() && !subject.node.ready);
        if subject.is_reachable() && !subject.declines() {
            progress.reachable += 1;
            progress.behind += u32::from(!is_updated);
            // A later run that only reports does not make up for one that failed to enforce.
            let failed_to_enforce = subject.reached().is_some_and(|run| run.class() == Some(Class::Lasting));
            if matches!(standing.state, State::Failed | State::Stale)
                || (failed_to_enforce && standing.state == State::Drifted)
            {
                progress.first_failed = if progress.failed == 0 { subject.name } else { progress.first_failed };
                progress.failed += 1;
            }
        }
    }
    status.counts = counts;
    progress
}

/// Whether a node has finished the current revision in the pool's mode, under the current settings.
fn is_updated(pool: &Pool, subject: &Subject) -> bool {
    let Some(last) = subject.last_run() else { return false };
    let run = if pool.view.settings.enforce {
        subject.reached()
    } else {
        Some(last).filter(|run| run.assignment.mode == Mode::Report && subject.is_wanted(run))
    };
    run.is_some_and(RunRecord::is_conclusive)
        && last.assignment.overlay == pool.view.release.overlay
        && due::knows_revoked_keys(pool, subject)
}

fn revocation(subjects: &[Subject], standings: &[Standing]) -> RevocationStatus {
    let mut status = RevocationStatus::default();
    for (subject, standing) in subjects.iter().zip(standings) {
        let (count, names) = match standing.revocation {
            // No sshd of ours runs there, and no run ever could confirm.
            _ if subject.skip == Some(Reason::UnsupportedOs) => continue,
            Some(Revocation::Remains) => (&mut status.remaining, &mut status.remaining_on),
            Some(Revocation::Unconfirmed) => (&mut status.unconfirmed, &mut status.unconfirmed_on),
            Some(Revocation::Gone) | None => continue,
        };
        *count += 1;
        names.extend((names.len() < NAMED_NODES).then(|| subject.name.to_owned()));
    }
    status
}

fn progressing(pool: &Pool, progress: &Progress, status: &PoolStatus) -> Verdict {
    let revision = status.revision.map_or_else(String::new, |revision| revision.to_string());
    let done = format!("{} of {} reachable nodes", progress.reachable - progress.behind, progress.reachable);
    let closed = || {
        let opening = status.next_window.map(|time| format!(", which opens at {time}")).unwrap_or_default();
        at(Stage::WindowClosed, format!("Revision {revision} waits for the next window{opening}."))
    };
    match pool.rollout.phase {
        Phase::Complete | Phase::Dormant if progress.behind == 0 => {
            at(Stage::Complete, format!("{done} have {revision}."))
        }
        Phase::Complete | Phase::Dormant if pool.view.settings.enforce && !pool.rollout.is_window_open => closed(),
        Phase::Complete | Phase::Dormant | Phase::RollingOut => {
            at(Stage::RollingOut, format!("{done} have finished {revision}."))
        }
        Phase::Soaking(until) => at(Stage::Soaking, format!("The changed nodes must stay Ready until {until:.0}.")),
        Phase::NoCanary => {
            let message = format!("Revision {revision} waits for a Ready, uncordoned node on which a run succeeds.");
            at(Stage::NoCanary, message)
        }
        Phase::WindowClosed => closed(),
        Phase::AwaitingApproval => {
            let message = format!("See `kubectl linuxaid plan`, then `kubectl linuxaid approve {revision}`.");
            at(Stage::AwaitingApproval, format!("Revision {revision} waits for approval. {message}"))
        }
        Phase::Paused => at(Stage::Paused, format!("Revision {revision} waits for `kubectl linuxaid resume`.")),
        Phase::Halted => {
            let nodes =
                status.regressions.iter().map(|regression| format!("{}: {}", regression.node, regression.message));
            let advice = "Fix or revert the values, or try again with `kubectl linuxaid resume`.";
            let nodes = nodes.take(3).collect::<Vec<_>>().join("\n");
            at(Stage::Halted, format!("Revision {revision} broke {nodes}\n{advice}"))
        }
        Phase::Blocked => pool.view.obstacle.map_or_else(|| at(Stage::NoRevision, ""), refusal),
    }
}

fn halted(pool: &Pool, (_, _, message): &Verdict) -> Verdict {
    if pool.rollout.phase == Phase::Halted {
        verdict(true, "Regression", message)
    } else {
        verdict(false, "NoHalt", "")
    }
}

fn ready(pool: &Pool, progress: &Progress, (_, reason, message): &Verdict) -> Verdict {
    let view = pool.view;
    let lasting_ref_error = view.ref_error.filter(|problem| problem.reason.class() == Class::Lasting);
    if let Some(why) = &view.release.rejected {
        verdict(false, "SettingsRejected", why)
    } else if let Some(problem) = view.obstacle.or(view.release.missing_secret.as_ref()).or(lasting_ref_error) {
        refusal(problem)
    } else if progress.reachable == 0 && progress.not_ready > 0 {
        verdict(false, "NodesNotReady", "No node of the pool is Ready.")
    } else if progress.reachable == 0 && pool.rollout.phase != Phase::Halted {
        verdict(true, "NoNodes", "The pool has no node to run on.")
    } else if !pool.rollout.phase.is_at_rest() || (progress.behind > 0 && progress.failed == 0) {
        verdict(false, reason, message)
    } else if progress.failed > 0 {
        let Progress { failed, reachable, first_failed, .. } = progress;
        verdict(
            false,
            "NodesFailed",
            format!("{failed} of {reachable} nodes failed or are stale, such as {first_failed}."),
        )
    } else {
        verdict(true, "Complete", message)
    }
}

fn settings_valid(pool: &Pool) -> Verdict {
    let of_the_data = |problem: &&Problem| matches!(problem.reason, Reason::InvalidData | Reason::SecretMissing);
    match (&pool.view.release.rejected, pool.view.obstacle.filter(of_the_data)) {
        (Some(why), _) => verdict(false, "SettingsRejected", why),
        (None, Some(problem)) => refusal(problem),
        (None, None) => verdict(true, "Valid", ""),
    }
}

fn at(stage: Stage, message: impl Into<String>) -> Verdict {
    verdict(matches!(stage, Stage::RollingOut | Stage::Soaking | Stage::NoCanary), &format!("{stage:?}"), message)
}

fn refusal(problem: &Problem) -> Verdict {
    verdict(false, &problem.reason.to_string(), &problem.message)
}

fn verdict(holds: bool, reason: &str, message: impl Into<String>) -> Verdict {
    (holds, reason.to_owned(), message.into())
}
