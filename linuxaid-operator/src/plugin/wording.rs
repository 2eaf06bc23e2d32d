//! The words that the terminal and the dashboard share.

mod alarm;

use std::{collections::BTreeSet, fmt::Display};

use jiff::Timestamp;
use linuxaid_core::outcome::{Change, Findings};
use linuxaid_core::status::{ConditionKind, Counts, HistoryEntry, NodeStatus, Revocation, RunRecord, Stage, State};
use linuxaid_core::view::access::Gap;
use linuxaid_core::view::change_plan::{Group, Plan, Verdict};
use linuxaid_core::view::overview::FullReport;
use linuxaid_core::{assignment::Mode, inventory::Management, observed::Pool, reason::Reason};

pub use self::alarm::Alarm;

/// How many groups of a plan have their changes listed, unless all are asked for.
pub const GROUPS_LISTED: usize = 30;
/// What becomes of an account that left the data.
pub const LOCKED_BY_ROLLOUT: &str =
    "The next rollout that enforces there takes its access away. To spare it, name it in keep, as User[NAME].";

/// How a piece of news should look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Good,
    Busy,
    Warning,
    Bad,
    Quiet,
}

/// Where a pool's rollout stands.
pub struct Phase<'a> {
    pub tone: Tone,
    pub name: String,
    pub message: &'a str,
}

/// A change in one line: `~ File[/etc/motd]  mode: 0600 → 0644`.
pub struct ChangeLine<'a> {
    pub tone: Tone,
    pub sign: char,
    pub resource: &'a str,
    pub detail: String,
    pub diff: &'a str,
}

impl Tone {
    /// The dashboard's class for it.
    pub fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Busy => "busy",
            Self::Warning => "warning",
            Self::Bad => "bad",
            Self::Quiet => "quiet",
        }
    }

    pub fn of(state: State) -> Self {
        match state {
            State::Failed => Self::Bad,
            State::Stale | State::Drifted => Self::Warning,
            State::Pending => Self::Busy,
            State::Skipped => Self::Quiet,
            State::InSync => Self::Good,
        }
    }
}

impl<'a> Phase<'a> {
    pub fn of(pool: &'a Pool) -> Self {
        let halt = pool.status.condition(ConditionKind::Halted).filter(|_| pool.status.is(ConditionKind::Halted));
        match (halt, pool.status.condition(ConditionKind::Progressing)) {
            (Some(halt), _) => Self { tone: Tone::Bad, name: "Halted".into(), message: &halt.message },
            (None, Some(progress)) => {
                let tone = match pool.status.stage() {
                    Some(Stage::Complete) => Tone::Good,
                    _ if !pool.status.is_held() => Tone::Busy,
                    Some(Stage::Halted) | None => Tone::Bad,
                    Some(_) => Tone::Warning,
                };
                Self { tone, name: progress.reason.to_string(), message: &progress.message }
            }
            (None, None) => Self { tone: Tone::Quiet, name: "Starting".into(), message: "" },
        }
    }
}

impl<'a> ChangeLine<'a> {
    pub fn of(change: &'a Change) -> Self {
        let is_absent = |value: &str| change.property == "ensure" && matches!(value, "absent" | "purged");
        let (from, to) = (short_checksum(&change.from), short_checksum(&change.to));
        let (tone, sign, detail) = if is_absent(to) {
            (Tone::Bad, '-', String::new())
        } else if is_absent(from) {
            (Tone::Good, '+', if matches!(to, "present" | "installed" | "file") { "" } else { to }.to_owned())
        } else if from == "notrun" {
            (Tone::Busy, '>', "runs".to_owned())
        } else if from.is_empty() && to.is_empty() {
            (Tone::Warning, '~', change.property.clone())
        } else {
            (Tone::Warning, '~', format!("{}: {from} → {to}", change.property))
        };
        Self { tone, sign, resource: &change.resource, detail, diff: change.diff.as_deref().unwrap_or_default() }
    }
}

/// A plan in one sentence.
pub fn plan_summary(plan: &Plan) -> (Tone, String) {
    let parts = [
        (plan.changed(), "to change"),
        (plan.failed.len(), "failed"),
        (plan.waiting.len(), "still to answer"),
        (plan.unreachable.len(), "unreachable"),
        (plan.unchanged, "unchanged"),
        (plan.skipped, "skipped"),
    ];
    let parts = parts.into_iter().filter(|(nodes, _)| *nodes > 0).enumerate();
    let part = |(index, (nodes, what))| {
        if index == 0 { format!("{} {what}", count(nodes, "node")) } else { format!("{nodes} {what}") }
    };
    let parts: Vec<_> = parts.map(part).collect();
    let parts = if parts.is_empty() { "no node matches".to_owned() } else { parts.join(", ") };
    match plan.verdict {
        Verdict::NoChanges => (Tone::Good, format!("No changes: {parts}.")),
        Verdict::Changes => (Tone::Warning, format!("Plan: {parts}.")),
        Verdict::Incomplete if plan.doubts.is_empty() => (Tone::Bad, format!("Incomplete plan: {parts}.")),
        Verdict::Incomplete => (Tone::Bad, format!("This plan is not current: {parts}.")),
    }
}

/// What a group's list of changes leaves out.
pub fn unlisted_changes(group: &Group) -> Option<String> {
    let node = group.nodes.first()?;
    match (group.omitted, group.changes.len()) {
        (0, 0) => Some(format!("The changes could not be read; see `kubectl linuxaid status {node}`.")),
        (0, _) => None,
        (omitted, _) => Some(format!(
            "The report has no room for {}; see `kubectl linuxaid logs {node}`.",
            count(omitted as usize, "more change")
        )),
    }
}

/// The command that approves a pool's revision, while it waits for that.
pub fn approval(name: &str, pool: &Pool) -> Option<String> {
    let revision = pool.status.revision.filter(|_| pool.status.stage() == Some(Stage::AwaitingApproval))?;
    Some(format!("kubectl linuxaid approve {revision} --pool {name}"))
}

pub fn mode(mode: Mode) -> &'static str {
    match mode {
        Mode::Report => "Report",
        Mode::Enforce => "Enforce",
    }
}

/// `1 Failed, 2 InSync`.
pub fn states(counts: Counts) -> String {
    let present = State::ALL.into_iter().filter(|state| counts.of(*state) > 0);
    present.map(|state| format!("{} {state}", counts.of(state))).collect::<Vec<_>>().join(", ")
}

/// `CompileError: Could not find class`.
pub fn explanation(reason: Option<Reason>, message: &str) -> String {
    match reason {
        Some(reason) if message.is_empty() => reason.to_string(),
        Some(reason) => format!("{reason}: {message}"),
        None => message.to_owned(),
    }
}

/// What to do about a node's state, unless its message says just that.
pub fn advice(status: &NodeStatus) -> Option<&'static str> {
    status.reason.map(Reason::advice).filter(|advice| *advice != status.message)
}

/// What a run's changes are.
pub fn changes_heading(run: &RunRecord) -> String {
    let RunRecord { assignment, result, .. } = run;
    let subject = if assignment.preview {
        format!("The preview of revision {}", assignment.revision)
    } else {
        "The last run".to_owned()
    };
    let verb = if assignment.mode == Mode::Enforce { "made" } else { "found" };
    match (run.state(), result.changes as usize) {
        (State::Skipped, _) => format!("{subject} was skipped"),
        (State::Failed, 0) => format!("{subject} failed"),
        (State::Failed, changes) => format!("{subject} {verb} {}, and failed", count(changes, "change")),
        (_, 0) => format!("{subject} found nothing to change"),
        (_, changes) => format!("{subject} {verb} {}", count(changes, "change")),
    }
}

/// A node's details, each with its label.
pub fn facts(status: &NodeStatus, now: Timestamp) -> Vec<(&'static str, String)> {
    let also = Some(status.also_matches.join(", ")).filter(|pools| !pools.is_empty());
    let also = also.map(|pools| format!(" (also matches {pools})")).unwrap_or_default();
    let run = status.last_run.as_deref();
    let took = |run: &RunRecord| format!("{}, took {}", when(run.finished_at, now), duration(run.result.duration_ms));
    let revocation = status.revocation.map(|revocation| match revocation {
        Revocation::Gone => "gone".to_owned(),
        Revocation::Remains => "at least one still works".to_owned(),
        Revocation::OtherWay => {
            format!("in no key file, but: {}", status.other_way.as_deref().unwrap_or("there is another way in"))
        }
        _ => "not confirmed gone".to_owned(),
    });
    let facts = [
        ("Pool", Some(format!("{}{also}", status.pool))),
        ("Zone", Some(status.zone.clone()).filter(|zone| !zone.is_empty())),
        ("Mode", status.mode.map(mode).map(str::to_owned)),
        ("Revision", status.revision.map(|revision| revision.to_string())),
        ("Commit", status.commit.as_ref().map(|commit| commit.as_str()[..12].to_owned())),
        ("Last run", run.map(took)),
        ("Last success", status.last_success.map(|time| when(time, now)).filter(|_| status.reason.is_some())),
        ("Next run", next_run(status.running, status.next_run, now)),
        ("Revoked keys", revocation),
    ];
    facts.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}

/// What a person should know about a run, besides its changes and errors.
pub fn warnings(findings: &Findings) -> Vec<String> {
    let omitted = (findings.omitted > 0)
        .then(|| format!("The report has no room for {} more.", count(findings.omitted as usize, "line")));
    findings
        .unused_keys
        .iter()
        .map(|key| unused_key(key))
        .chain(findings.warnings.iter().cloned())
        .chain(omitted)
        .collect()
}

/// A heading for the ways in that are new on a node, and a line for each; none if there are none.
pub fn new_access(FullReport { status, details }: &FullReport, now: Timestamp) -> Option<(String, Vec<String>)> {
    let new = status.new_access?;
    let line = |entry: &String| match entry.split_once(':') {
        Some((account, "password")) => format!("{account} has a password"),
        Some((account, "sudo")) => format!("{account} has sudo"),
        Some((account, key)) => format!("{account} has the key {key}"),
        None => entry.clone(),
    };
    let unlisted = (new.count as usize).saturating_sub(details.new_access.len());
    let lines = details.new_access.iter().map(line).chain((unlisted > 0).then(|| format!("and {unlisted} more")));
    Some((format!("New access that the data does not give, found {}:", when(new.found_at, now)), lines.collect()))
}

/// Introduces the evidence of a node that a rollout broke.
pub fn evidence_heading(node: &str) -> String {
    format!("The rollout's run on {node}:")
}

pub fn abandoned(account: &str, nodes: &BTreeSet<String>, most: usize) -> String {
    format!("Account {account} left the data but can still log in on {}.", some_of(nodes, nodes.len(), most))
}

pub fn unused_key(key: &str) -> String {
    format!("Puppet never looked up the Hiera key {key}; check its spelling.")
}

/// A past run's mode.
pub fn kind_of_run(entry: &HistoryEntry) -> &'static str {
    if entry.preview { "Preview" } else { mode(entry.mode) }
}

pub fn parse_state(text: &str) -> Result<State, String> {
    let found = State::ALL.into_iter().find(|state| state.to_string().eq_ignore_ascii_case(text));
    found.ok_or_else(|| format!("the states are {}", State::ALL.map(|state| state.to_string()).join(", ")))
}

pub fn management(management: Management) -> (Tone, &'static str) {
    match management {
        Management::Managed => (Tone::Good, "managed"),
        Management::Abandoned => (Tone::Bad, "left the data"),
        _ => (Tone::Warning, "unmanaged"),
    }
}

pub fn gap(gap: Gap) -> &'static str {
    match gap {
        Gap::Missing => "No answer",
        Gap::Old => "No fresh answer",
        Gap::Partial => "Only a part of the answer",
    }
}

/// `1 node`, `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `a, b, c and 7 more`, of `total` names.
pub fn some_of(names: impl IntoIterator<Item = impl Display>, total: usize, most: usize) -> String {
    let shown: Vec<_> = names.into_iter().take(most).map(|name| name.to_string()).collect();
    match total.saturating_sub(shown.len()) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `5m ago`, `in 3h20m`.
pub fn when(time: Timestamp, now: Timestamp) -> String {
    let seconds = now.duration_since(time).as_secs();
    if seconds < 0 {
        format!("in {}", span(seconds.unsigned_abs()))
    } else {
        format!("{} ago", span(seconds.unsigned_abs()))
    }
}

/// When a node runs next.
pub fn next_run(running: bool, due: Option<Timestamp>, now: Timestamp) -> Option<String> {
    if running {
        Some("running".to_owned())
    } else {
        due.map(|due| if due <= now { "due".to_owned() } else { when(due, now) })
    }
}

/// How long a run took.
pub fn duration(milliseconds: u64) -> String {
    if milliseconds < 60_000 { format!("{:.1}s", milliseconds as f64 / 1000.0) } else { span(milliseconds / 1000) }
}

fn span(seconds: u64) -> String {
    match (seconds / 3600, seconds / 60 % 60) {
        (0, 0 | 1) => format!("{seconds}s"),
        (0, minutes) => format!("{minutes}m"),
        (hours @ ..8, minutes @ 1..) => format!("{hours}h{minutes}m"),
        (hours @ ..48, _) => format!("{hours}h"),
        (hours, _) => format!("{}d", hours / 24),
    }
}

/// Twelve digits of `{sha256}…` are enough to tell two files apart.
fn short_checksum(value: &str) -> &str {
    let is_checksum = value.strip_prefix("{sha256}").is_some_and(|digest| digest.len() == 64 && digest.is_ascii());
    if is_checksum { &value[..20] } else { value }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn times_read_as_kubectl_prints_them() {
        let now = Timestamp::UNIX_EPOCH;
        for (seconds, expected) in [
            (0, "0s ago"),
            (119, "119s ago"),
            (3599, "59m ago"),
            (-12_000, "in 3h20m"),
            (-3600, "in 1h"),
            (200_000, "2d ago"),
        ] {
            assert_eq!(when(now - SignedDuration::from_secs(seconds), now), expected);
        }
    }
}
