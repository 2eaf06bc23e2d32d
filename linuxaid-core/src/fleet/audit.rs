//! What the operator tells of its work: log lines with the target `audit`, and Kubernetes events.

use super::{cache::Cache, logins::AccessChange, record::UpdatedReport};
use crate::model::status::{ConditionKind, NodeStatus, PoolStatus, Stage, State, Truth};
use crate::model::{assignment::Work, observed::Object};
use crate::model::{hash::RunId, observed::Kind};
use crate::ports::cluster::{Cluster, Event};
use crate::settings::Settings;

/// Logs a run before it is stored, so that a crash repeats the line instead of losing it.
pub(super) fn run(report: &UpdatedReport, settings: &Settings, cache: &Cache) {
    let UpdatedReport { node, run, .. } = report;
    let Some(stored) = cache.nodes.get(node) else { return };
    let pool = cache.pool_of(node, settings).map(|pool| pool.name.as_str());
    let (job, node_uid) = (&run.assignment, &stored.uid);
    tracing::info!(
        target: "audit",
        event = "run",
        node,
        node_uid,
        pool,
        run = %job.id,
        revision = %job.revision,
        commit = %job.commit,
        mode = ?job.mode,
        preview = job.work() == Work::Preview,
        outcome = %run.state(),
        reason = run.result.problem.as_ref().map(|problem| problem.reason.to_string()),
        changes = run.result.changes,
        duration_ms = run.result.duration_ms,
        "a run finished",
    );
    access(node, node_uid, job.id, &report.access_change);
}

/// Logs how the ways into a node changed, before that is stored.
pub(super) fn access(node: &str, node_uid: &str, run: RunId, change: &AccessChange) {
    let AccessChange { added, removed, purged, is_complete, .. } = change;
    if [added, removed, purged].iter().any(|ways| !ways.is_empty()) {
        tracing::info!(target: "audit", event = "access", node, node_uid, %run, ?added, ?removed, ?purged, is_complete, "access changed");
    }
}

/// Warns of ways in that the data does not give.
pub(super) fn unmanaged(cluster: &dyn Cluster, cache: &Cache, node: &str, change: &AccessChange) {
    let Some(report) = cache.reports.get(node) else { return };
    for (ways, what) in [(&change.unmanaged, "Found"), (&change.purged, "Found and removed")] {
        if !ways.is_empty() {
            let message = format!("{what} what the data does not give: {}.", ways.join(", "));
            let (name, uid) = (node.to_owned(), report.uid.clone());
            cluster.publish(Event {
                kind: Kind::Report,
                name,
                uid,
                warning: true,
                reason: "UnmanagedAccess".to_owned(),
                message,
            });
        }
    }
}

pub(super) fn state(cluster: &dyn Cluster, report: &Object, earlier: Option<State>, status: &NodeStatus) {
    if earlier.unwrap_or_default() != status.state {
        let message = match status.reason {
            Some(reason) => format!("{reason}: {}", status.message),
            None => format!("The last run had {} changes.", status.changes.unwrap_or_default()),
        };
        let warning = matches!(status.state, State::Failed | State::Stale);
        publish(cluster, report, warning, &status.state.to_string(), message);
    }
}

pub(super) fn pool(cluster: &dyn Cluster, object: &Object, earlier: &PoolStatus, status: &PoolStatus) {
    let (pool, revision) = (&object.name, status.revision.map(|revision| revision.to_string()));
    let decided = |event: &str, reason: &str, message: String| {
        tracing::info!(target: "audit", event, pool, revision, "{message}");
        publish(cluster, object, event == "halt", reason, message);
    };
    if let Some(approved) = status.approved_revision.filter(|it| Some(*it) != earlier.approved_revision) {
        decided("approval", "Approved", format!("Revision {approved} was approved."));
    }
    if status.paused && !earlier.paused {
        decided("pause", "Paused", "The pool was paused.".to_owned());
    }
    if (earlier.paused && !status.paused) || (earlier.resumed != status.resumed && earlier.is(ConditionKind::Halted)) {
        decided("resume", "Resumed", "The pool was resumed.".to_owned());
    }
    if let Some(done) = status.rolled_out.filter(|it| Some(*it) != earlier.rolled_out) {
        decided("rollout", "RolledOut", format!("Revision {done} is rolled out."));
    }
    for condition in &status.conditions {
        let before = earlier.condition(condition.kind);
        let is_new_revision = earlier.revision != status.revision;
        let is_news = before.is_none_or(|it| it.reason != condition.reason);
        let (reason, message) = (&condition.reason.to_string(), || condition.message.clone());
        match (condition.kind, condition.status) {
            (ConditionKind::Halted, Truth::True) if is_news => decided("halt", "Halted", message()),
            (ConditionKind::SettingsValid | ConditionKind::RefResolved, Truth::False) if is_news => {
                publish(cluster, object, true, reason, message());
            }
            (ConditionKind::Progressing, _)
                if (is_news || is_new_revision)
                    && matches!(status.stage(), Some(Stage::AwaitingApproval | Stage::WindowClosed)) =>
            {
                publish(cluster, object, false, reason, message());
            }
            _ => {}
        }
    }
}

fn publish(cluster: &dyn Cluster, about: &Object, warning: bool, reason: &str, message: String) {
    let (kind, name, uid) = (about.body.kind(), about.name.clone(), about.uid.clone());
    cluster.publish(Event { kind, name, uid, warning, reason: reason.to_owned(), message });
}
