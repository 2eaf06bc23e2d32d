//! How an [`Outcome`] travels from a Job to the operator, which trusts none of it.
//!
//! The summary is the termination message. The lists are one line of the log, which the message names by its hash, so
//! nothing that Puppet prints can pass for them.

use std::fmt::Write;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::hash::{RunId, ShortHash};
use crate::model::outcome::{Findings, Outcome, Summary, texts::MAX_PROBLEM_BYTES};
use crate::model::reason::{Class, Problem, Reason};
use crate::model::text::{clip, make_printable};
use crate::model::{assignment::Mode, inventory::Inventory, job_output::JobOutput, state::State};

/// The longest line of other output in a log: a hundred of them and the lists stay within what the operator reads.
pub const MAX_LOG_LINE_BYTES: usize = 2_000;
/// Starts the line of a log that is meant for the operator.
pub const LISTS_PREFIX: &str = "linuxaid-result ";

const MAX_MESSAGE_BYTES: usize = 4_096;
const MAX_OTHER_WAY_BYTES: usize = 300;
/// For the findings, and again for the inventory.
const MAX_LIST_BYTES: usize = 14_000;
/// How many entries of each list the summary for people shows.
const SHOWN: usize = 10;

/// What an agent leaves behind when it ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoded {
    /// The termination message.
    pub message: String,
    /// The last lines of the log: the lists, then a short summary for people.
    pub log: String,
    /// The exit code, which is 0 unless the run failed.
    pub exit_code: u8,
}

/// Packs the outcome of the run that is named `run`.
pub fn encode(run: RunId, mode: Mode, outcome: &Outcome) -> Encoded {
    let Outcome { mut summary, findings, access } = outcome.clone();
    summary.problem = summary.problem.map(Problem::bounded);
    summary.other_way.iter_mut().for_each(|way| {
        make_printable(way);
        clip(way, MAX_OTHER_WAY_BYTES);
    });
    let lists = Lists { findings, access }.bounded();
    let line = serde_json::to_string(&lists).expect("results have string keys");
    let log = format!("{LISTS_PREFIX}{line}\n\n{}", describe(mode, &summary, &lists.findings));
    let exit_code = u8::from(State::after(mode, &summary) == State::Failed);
    let message = Message { run, mode, summary, lists: ShortHash::of_bytes(&line) };
    Encoded { message: serde_json::to_string(&message).expect("results have string keys"), log, exit_code }
}

/// Reads what the Job of the run named `run` left behind. Anything doubtful is a failed run.
pub fn decode(run: RunId, mode: Mode, output: &JobOutput) -> Outcome {
    let failure = |reason, message: String| Outcome::lost(mode, Problem::new(reason, message));
    if output.message.trim().is_empty() {
        let message = format!("The agent ended with exit code {} before it reported a result.", output.exit_code);
        return failure(Reason::Interrupted, message);
    }
    read(run, mode, output).unwrap_or_else(|fault| {
        let message = format!("The node's result {fault}. Check that the agent's image matches the chart.");
        failure(Reason::InvalidResult, message)
    })
}

#[derive(Serialize, Deserialize)]
struct Message {
    run: RunId,
    mode: Mode,
    summary: Summary,
    lists: ShortHash,
}

#[derive(Serialize, Deserialize)]
struct Lists {
    findings: Findings,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    access: Option<Inventory>,
}

impl Lists {
    fn bounded(mut self) -> Self {
        self.findings.texts_mut().for_each(make_printable);
        self.findings.fit(MAX_LIST_BYTES);
        if let Some(access) = &mut self.access {
            access.texts_mut().for_each(make_printable);
            access.fit(MAX_LIST_BYTES);
        }
        self
    }

    /// The stand-in for lists that the log no longer holds.
    fn lost(summary: &Summary) -> Self {
        let warning = "The Job's log could not be read, so the lists of this run are missing; the counts are right.";
        let findings = Findings { warnings: vec![warning.to_owned()], omitted: summary.changes, ..Findings::default() };
        Self { findings, access: None }
    }
}

fn read(run: RunId, mode: Mode, output: &JobOutput) -> Result<Outcome, &'static str> {
    const MALFORMED: &str = "is malformed";
    const OVERSIZED: &str = "is too large";
    if output.message.len() > MAX_MESSAGE_BYTES {
        return Err(OVERSIZED);
    }
    let message: Message = serde_json::from_str(&output.message).map_err(|_| MALFORMED)?;
    if (message.run, message.mode) != (run, mode) {
        return Err("belongs to another run");
    }
    let mut summary = message.summary;
    if let Some(problem) = &mut summary.problem {
        if problem.message.len() > MAX_PROBLEM_BYTES {
            return Err(OVERSIZED);
        }
        make_printable(&mut problem.message);
    }
    if let Some(way) = &mut summary.other_way {
        if way.len() > MAX_OTHER_WAY_BYTES {
            return Err(OVERSIZED);
        }
        make_printable(way);
    }
    let lines = output.log.iter().flat_map(|log| log.lines().rev());
    let mut candidates = lines.filter_map(|line| line.strip_prefix(LISTS_PREFIX));
    let lists = match candidates.find(|line| ShortHash::of_bytes(line) == message.lists) {
        Some(line) if line.len() > 2 * MAX_LIST_BYTES + 100 => return Err(OVERSIZED),
        Some(line) => serde_json::from_str::<Lists>(line).map_err(|_| MALFORMED)?.bounded(),
        None => Lists::lost(&summary),
    };
    if !can_be_stored(&summary, &lists) {
        return Err(MALFORMED);
    }
    if !is_consistent(mode, &summary, &lists, output.exit_code) {
        return Err("contradicts itself");
    }
    Ok(Outcome { summary, findings: lists.findings, access: lists.access })
}

/// Whether the API server takes these numbers and times, so that the report can be written.
fn can_be_stored(summary: &Summary, lists: &Lists) -> bool {
    let access = summary.access.iter().flat_map(|access| [access.revoked_keys, access.abandoned_accounts]);
    let mut counts = [summary.changes, lists.findings.omitted]
        .into_iter()
        .chain(access)
        .chain(lists.access.iter().map(|inventory| inventory.omitted))
        .chain(lists.findings.errors.iter().filter_map(|error| error.line));
    counts.all(|count| count < 1 << 30)
        && summary.duration_ms < 1 << 40
        && summary.certificate_expires_at.is_none_or(|time| time >= Timestamp::UNIX_EPOCH)
}

fn is_consistent(mode: Mode, summary: &Summary, lists: &Lists, exit_code: i32) -> bool {
    let state = State::after(mode, summary);
    let only_the_operator_knows = |reason: Reason| {
        reason.class() == Class::Waiting
            || matches!(reason, Reason::Paused | Reason::ImagePull | Reason::PodStuck | Reason::PodRejected)
    };
    (exit_code != 0) == (state == State::Failed)
        && !summary.problem.as_ref().is_some_and(|problem| only_the_operator_knows(problem.reason))
        && (summary.changes > 0) == summary.change_set.is_some()
        && lists.findings.changes.len() <= summary.changes as usize
        && (state == State::Failed || lists.findings.errors.is_empty())
        && (state != State::Skipped || (summary.changes == 0 && !summary.touched))
        && (summary.access.is_some() || (lists.access.is_none() && summary.other_way.is_none()))
        && match mode {
            Mode::Report => !summary.touched,
            Mode::Enforce => summary.touched || summary.changes == 0,
        }
}

/// The end of the log. It has a bounded number of lines, so that the lists stay among the last hundred.
fn describe(mode: Mode, summary: &Summary, findings: &Findings) -> String {
    let changes = findings.changes.iter().map(|c| format!("{} {}: {} -> {}", c.resource, c.property, c.from, c.to));
    let errors = findings.errors.iter().map(|error| format!("Error: {error}"));
    let unused = findings.unused_keys.iter().map(|key| format!("Warning: Puppet never looked up the Hiera key {key}"));
    let warnings = findings.warnings.iter().map(|warning| format!("Warning: {warning}"));
    let more = (summary.changes as usize).saturating_sub(findings.changes.len().min(SHOWN));
    let more = (more > 0).then(|| format!("and {more} more"));
    let mut text = String::new();
    for line in changes.take(SHOWN).chain(more).chain(errors.take(SHOWN)).chain(warnings.chain(unused).take(SHOWN)) {
        let _ = writeln!(text, "  {}", line.replace('\n', " "));
    }
    let _ = write!(
        text,
        "{}: {} change{} {} in {:.1} s.",
        State::after(mode, summary),
        summary.changes,
        if summary.changes == 1 { "" } else { "s" },
        if mode == Mode::Report { "found (report-only)" } else { "made" },
        summary.duration_ms as f64 / 1000.0,
    );
    if let Some(problem) = &summary.problem {
        let _ = write!(text, " {}: {}", problem.reason, problem.message.replace('\n', " "));
    }
    text + "\n"
}

#[cfg(test)]
mod tests;
