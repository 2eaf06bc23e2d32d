//! Adds a result to a node's report, within the report's size.

use jiff::Timestamp;

use super::logins::{self, AccessChange};
use crate::model::assignment::{Assignment, Work};
use crate::model::outcome::{Findings, Summary};
use crate::model::outcome::{Outcome, json_bytes};
use crate::model::reason::Class;
use crate::model::status::{HistoryEntry, NodeDetails, NodeStatus, RunRecord};
use crate::model::text::clipped;
use crate::model::{hash::ShortHash, reason::Reason};

const REPORT_BYTES: usize = 16_000;
/// For the object's metadata, and for what the status gains between results.
const RESERVED_BYTES: usize = 3_000;
const FAILURES: usize = 32;
const HISTORY: usize = 10;
const HISTORY_MESSAGE_BYTES: usize = 250;

/// A report with a result that is not stored yet.
pub(super) struct UpdatedReport {
    pub node: String,
    pub status: NodeStatus,
    pub details: NodeDetails,
    pub run: RunRecord,
    pub access_change: AccessChange,
}

impl UpdatedReport {
    pub fn after(
        node: String,
        mut status: NodeStatus,
        mut details: NodeDetails,
        assignment: Assignment,
        outcome: Outcome,
        finished_at: Timestamp,
    ) -> Self {
        let Outcome { summary, findings, access } = outcome;
        let failures = failures(&summary, &findings);
        let mut run = RunRecord { assignment, result: summary, finished_at, transient_failures: 0, failures };
        if run.class() == Some(Class::Transient) {
            let earlier = if run.assignment.work() == Work::Preview { &status.preview } else { &status.last_run };
            run.transient_failures = earlier.as_ref().map_or(0, |earlier| earlier.transient_failures) + 1;
        }
        // A run that did not get to look takes back nothing that was found out about the same keys.
        if run.result.access.is_some() || run.assignment.revocation != status.revocation_checked() {
            logins::note_revocation(&mut status, run.assignment.revocation, &run.result);
        } else {
            status.revocation_for = status.revocation_checked();
        }
        let access_change = logins::note_inventory(&mut status, &mut details, &run.result, access, finished_at);
        status.last_saved = Some(run.assignment.id);
        status.managed_since.get_or_insert(run.assignment.started_at);
        if run.assignment.work() == Work::Preview {
            (status.preview, details.preview) = (Some(Box::new(run.clone())), Some(findings));
        } else {
            note_run(&mut status, &run);
            details.last_run = findings;
            details.preview.take_if(|_| status.preview.is_none());
        }
        details.history.insert(0, history_entry(&run));
        details.history.truncate(HISTORY);
        fit(&mut details, &status);
        Self { node, status, details, run, access_change }
    }
}

fn note_run(status: &mut NodeStatus, run: &RunRecord) {
    let job = &run.assignment;
    let enforced = status.enforced().filter(|earlier| !run.left_its_mark() && earlier.assignment.epoch == job.epoch);
    let trial = status.trial().filter(|RunRecord { assignment: earlier, .. }| {
        job.trial.is_none() && (earlier.epoch, earlier.rolled_out) == (job.epoch, job.rolled_out)
    });
    (status.last_enforced, status.last_trial) = (enforced.cloned().map(Box::new), trial.cloned().map(Box::new));
    (status.mode, status.revision, status.commit) = (Some(job.mode), Some(job.revision), Some(job.commit.clone()));
    status.changes = Some(run.result.changes);
    status.last_success = run.class().is_none().then_some(run.finished_at).or(status.last_success);
    status.requests_served = status.requests_served.max(job.request);
    status.established |= run.is_conclusive();
    status.last_run = Some(Box::new(run.clone()));
}

/// What tells one persistent failure from another. A check's output is part of it, as a Puppet error's words are not.
fn failures(summary: &Summary, findings: &Findings) -> Vec<ShortHash> {
    let Some(problem) = summary.problem.as_ref().filter(|it| it.reason.class() == Class::Persistent) else {
        return Vec::new();
    };
    let check = (problem.reason == Reason::CheckFailed).then_some(&problem.message);
    let resources = findings.errors.iter().filter_map(|error| error.resource.as_ref()).map(ShortHash::of_bytes);
    [ShortHash::of(&(problem.reason, check))].into_iter().chain(resources).take(FAILURES).collect()
}

fn history_entry(run: &RunRecord) -> HistoryEntry {
    HistoryEntry {
        finished_at: run.finished_at,
        state: run.state(),
        reason: run.result.problem.as_ref().map(|problem| problem.reason),
        message: run
            .result
            .problem
            .as_ref()
            .map(|problem| clipped(&problem.message, HISTORY_MESSAGE_BYTES))
            .unwrap_or_default(),
        mode: run.assignment.mode,
        preview: run.assignment.work() == Work::Preview,
        revision: run.assignment.revision,
        changes: run.result.changes,
        duration_ms: run.result.duration_ms,
    }
}

/// Gives each of the three lists an equal share of the room, and what one does not need to the others.
pub(super) fn fit(details: &mut NodeDetails, status: &NodeStatus) {
    let max_bytes = REPORT_BYTES.saturating_sub(RESERVED_BYTES + json_bytes(status) + json_bytes(&details.new_access));
    let sizes = [json_bytes(&details.last_run), json_bytes(&details.preview), json_bytes(&details.access)];
    let mut room = max_bytes.saturating_sub(json_bytes(&details.history));
    let mut smallest_first = [0, 1, 2];
    smallest_first.sort_by_key(|list| sizes[*list]);
    for (done, list) in smallest_first.into_iter().enumerate() {
        let share = room / (sizes.len() - done);
        room -= sizes[list].min(share);
        match list {
            _ if sizes[list] <= share => {}
            0 => details.last_run.fit(share),
            1 => details.preview.iter_mut().for_each(|findings| findings.fit(share)),
            _ => details.access.iter_mut().for_each(|inventory| inventory.fit(share)),
        }
    }
}
