//! What a run of Puppet amounts to. Only a complete report without a failure is a success.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_yaml::Value;

use crate::model::outcome::{Change, Findings, Outcome, PuppetError, Summary};
use crate::model::reason::{Problem, Reason};
use crate::model::{assignment::Mode, hash::ShortHash, mask::Mask};
use crate::ports::host::Exit;
use crate::ports::puppet::Applied;
use crate::ports::puppet::report::{LogEntry, ResourceStatus, TransactionReport};
use crate::run::{package_lock, paths::ENVIRONMENTS};

/// Fills in the verdict, the changes and the errors of `outcome`, with secrets masked.
pub fn judge(mode: Mode, applied: &Applied, mask: &Mask, outcome: &mut Outcome) {
    let Outcome { summary, findings, .. } = outcome;
    let report = applied.report.as_ref().ok();
    findings.changes = report.map(changes).unwrap_or_default();
    findings.access_changes.clear();
    findings.errors = report.map(failures).unwrap_or_default();
    let is_complete = report.is_some_and(|report| report.transaction_completed);
    let is_clean = is_complete
        && findings.errors.is_empty()
        && matches!(applied.exit, Exit::Code(0 | 2))
        && report.is_some_and(|report| report.status != "failed");
    if !is_clean && findings.errors.is_empty() {
        findings.errors = logged_errors(&applied.errors);
    }
    count_changes(mask, summary, findings);
    // A resource that failed may have done part of its work.
    summary.touched = mode == Mode::Enforce && applied.began && !(is_clean && findings.changes.is_empty());
    summary.problem = match report {
        _ if applied.exit == Applied::REFUSED && !applied.began => Some(Problem::new(
            Reason::GuardInactive,
            "This Puppet, or a resource type of the control repo, would change the node in a report-only run, so \
             nothing was applied. Use OpenVox or Puppet 8, and types that honour noop.",
        )),
        Some(report) if mode == Mode::Report && (!report.noop || has_event(report, "success")) => Some(Problem::new(
            Reason::GuardInactive,
            "Puppet changed the node in a report-only run. Check the control repo's own types and functions.",
        )),
        Some(report) if is_clean && mode == Mode::Enforce && report.noop => Some(Problem::new(
            Reason::PuppetIncomplete,
            "Puppet only reported in an enforcing run. Check the control repo for code that sets noop.",
        )),
        _ if is_clean => None,
        _ => Some(failure(applied, is_complete, &findings.errors)),
    };
    if mode == Mode::Enforce {
        warn_of_pending(report, outcome);
    }
}

/// Masks the findings, and then counts and hashes their changes.
pub fn count_changes(mask: &Mask, summary: &mut Summary, findings: &mut Findings) {
    // Before hashing, so that the hash tells nothing about a secret.
    findings.texts_mut().for_each(|text| mask.apply(text));
    findings.changes.sort();

    let keys: Vec<_> = findings.changes.iter().map(|it| (&it.resource, &it.property, &it.from, &it.to)).collect();
    summary.changes = keys.len().try_into().unwrap_or(u32::MAX);
    summary.change_set = (!keys.is_empty()).then(|| ShortHash::of(&keys));
}

/// In an enforcing run, resources marked `noop => true` are no changes, but a person should know that they differ.
fn warn_of_pending(report: Option<&TransactionReport>, outcome: &mut Outcome) {
    let statuses = report.iter().flat_map(|report| &report.resource_statuses);
    let pending = statuses.filter(|(_, status)| status.events.iter().any(|event| event.status == "noop"));
    let warnings = pending.map(|(resource, _)| format!("{resource} differs, but the control repo marks it noop."));
    outcome.findings.warnings.extend(warnings);
}

fn failure(applied: &Applied, is_complete: bool, errors: &[PuppetError]) -> Problem {
    let first = errors.first().map(ToString::to_string);
    let Exit::Code(code) = applied.exit else {
        return Problem::new(Reason::TimedOut, "Puppet passed agentJob.activeDeadlineSeconds and was stopped.");
    };
    match (first, &applied.report) {
        (Some(first), _) if !applied.began && code == 1 => Problem::new(Reason::CompileError, first),
        (Some(first), _) if is_complete => {
            let is_lock = errors.iter().all(|error| package_lock::is_named_in(&error.message));
            let reason = if is_lock { Reason::PackageLock } else { Reason::ResourceFailed };
            let count = if errors.len() > 1 { format!("{} errors, the first: ", errors.len()) } else { String::new() };
            Problem::new(reason, count + &first)
        }
        (Some(first), Ok(_)) => Problem::new(Reason::PuppetIncomplete, format!("Puppet stopped early: {first}")),
        (None, Ok(_)) => {
            Problem::new(Reason::PuppetIncomplete, format!("Puppet ended with exit code {code}. See the Job's log."))
        }
        (_, Err(why)) => Problem::new(
            Reason::PuppetIncomplete,
            format!("Puppet ended with exit code {code} and no report ({why}). See the Job's log."),
        ),
    }
}

fn has_event(report: &TransactionReport, status: &str) -> bool {
    report.resource_statuses.values().flat_map(|resource| &resource.events).any(|event| event.status == status)
}

fn changes(report: &TransactionReport) -> Vec<Change> {
    let counted = if report.noop { &["noop", "success"][..] } else { &["success"] };
    let diffs: BTreeMap<_, _> = report.logs.iter().filter_map(diff).collect();
    let mut changes = Vec::new();
    for (resource, status) in &report.resource_statuses {
        for event in status.events.iter().filter(|event| counted.contains(&event.status.as_str())) {
            let property = event.property.as_deref().unwrap_or("refresh");
            changes.push(Change {
                resource: resource.clone(),
                property: property.to_owned(),
                from: show(&event.previous_value),
                to: show(&event.desired_value),
                diff: diffs.get(resource.as_str()).filter(|_| property == "content").map(|diff| (*diff).to_owned()),
            });
        }
    }
    changes
}

/// A file's reference and its diff, without the two lines that name a temporary file.
fn diff(entry: &LogEntry) -> Option<(&str, &str)> {
    let path = entry.source.strip_suffix("/content")?;
    let hunks = entry.message.trim_start().strip_prefix("--- ")?.splitn(3, '\n').nth(2)?;
    Some((&path[path.rfind("/File[")? + 1..], hunks))
}

fn show(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(flag) => flag.to_string(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => text.clone(),
        Value::Tagged(tagged) => show(&tagged.value),
        Value::Sequence(items) => items.iter().map(show).collect::<Vec<_>>().join(", "),
        Value::Mapping(entries) => {
            let entries: Vec<_> =
                entries.iter().map(|(key, value)| format!("{} => {}", show(key), show(value))).collect();
            format!("{{{}}}", entries.join(", "))
        }
    }
}

fn failures(report: &TransactionReport) -> Vec<PuppetError> {
    let failed = report.resource_statuses.iter().filter(|(_, status)| status.failed || status.failed_to_restart);
    let error = |(resource, status): (&String, &ResourceStatus)| {
        let events = status.events.iter().filter(|event| event.status == "failure");
        let messages: Vec<_> = events.filter_map(|event| event.message.as_deref()).collect();
        PuppetError {
            message: if messages.is_empty() { "failed".to_owned() } else { messages.join("; ") },
            resource: Some(resource.clone()),
            file: status.file.as_deref().map(in_repo),
            line: status.line,
        }
    };
    failed.map(error).collect()
}

/// Facts log errors in good runs too, so theirs count only when there are no others.
fn logged_errors(entries: &[LogEntry]) -> Vec<PuppetError> {
    let is_about_facts = |entry: &LogEntry| entry.source == "Facter" || entry.message.starts_with("Facter: ");
    let has_others = !entries.iter().all(is_about_facts);
    let error = |entry: &LogEntry| PuppetError {
        message: entry.message.clone(),
        resource: None,
        file: entry.file.as_deref().map(in_repo),
        line: entry.line,
    };
    entries.iter().filter(|entry| !(has_others && is_about_facts(entry))).map(error).collect()
}

/// A manifest's path inside the control repo.
fn in_repo(path: &str) -> String {
    let inside = path.strip_prefix(ENVIRONMENTS).and_then(|rest| rest.splitn(3, '/').nth(2));
    inside.unwrap_or(path).to_owned()
}
