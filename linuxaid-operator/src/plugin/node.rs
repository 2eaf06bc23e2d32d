//! One node in detail: `status NODE` and `history NODE`.

use jiff::Timestamp;
use linuxaid_core::{inventory::Management, outcome::Change, text::clipped, view::overview::FullReport};
use serde_json::{Value, json};

use super::screen::{BAD, BOLD, DIM, Screen, WARNING, optional, plain, state, styled, toned};
use super::wording::{self, Alarm, ChangeLine};
use super::{arguments::Format, error::Error, release::Release, status::MESSAGE_BYTES};

/// A node's report as data, and on the screen.
pub async fn view(release: &Release, name: &str, format: Format) -> Result<(Value, Screen), Error> {
    let (release, report) = release.node(name).await?;
    let (now, status) = (Timestamp::now(), &report.status);
    let doubts = release.doubts(Some(&status.pool), now);
    let data = json!({ "doubts": doubts, "name": name, "status": status, "details": report.details });
    let screen = Screen::of(format, &data, |screen| {
        screen.doubts(&doubts);
        screen.alarms(release.pools.get(&status.pool).and_then(|pool| Alarm::hold_of_node(&status.pool, pool, name)));
        draw(screen, name, &report, now);
    });
    Ok((data, screen))
}

/// Prints a node's past outcomes.
pub async fn history(release: &Release, name: &str, format: Format) -> Result<(), Error> {
    let (release, FullReport { status, details }) = release.node(name).await?;
    let now = Timestamp::now();
    Screen::default().doubts(&release.doubts(Some(&status.pool), now)).print_to_stderr();
    let rows = details.history.iter().map(|entry| {
        let ago = wording::when(entry.finished_at, now);
        vec![
            plain(if format == Format::Wide { format!("{:.0}", entry.finished_at) } else { ago }),
            state(entry.state),
            plain(wording::kind_of_run(entry)),
            plain(entry.revision),
            plain(entry.changes),
            plain(wording::duration(entry.duration_ms)),
            optional(entry.reason),
            plain(if format == Format::Wide { entry.message.clone() } else { clipped(&entry.message, MESSAGE_BYTES) }),
        ]
    });
    let headings = ["FINISHED", "STATE", "MODE", "REVISION", "CHANGES", "TOOK", "REASON", "MESSAGE"];
    Screen::of(format, &details.history, |screen| {
        screen.table(&headings, rows);
    })
    .print()
}

/// Draws a node's state and what its runs found.
pub fn draw(screen: &mut Screen, name: &str, report: &FullReport, now: Timestamp) {
    let FullReport { status, details } = report;
    let label = |text: &str| styled(DIM, format!("{text:<14}"));
    screen.line([label("Node"), styled(BOLD, name)]).line([label("State"), state(status.state)]);
    if status.reason.is_some() {
        screen.item(label("Reason"), wording::explanation(status.reason, &status.message));
    }
    if let Some(advice) = wording::advice(status) {
        screen.line([label(""), styled(DIM, advice)]);
    }
    for (name, value) in wording::facts(status, now) {
        screen.line([label(name), plain(value)]);
    }
    for (run, findings) in report.runs() {
        screen.gap().line([styled(BOLD, wording::changes_heading(run))]);
        changes(screen, &findings.changes);
        if let Some(problem) = run.result.problem.as_ref().filter(|_| run.assignment.preview) {
            screen.item(styled(BAD, format!("  {}: ", problem.reason)), problem);
        }
        for error in &findings.errors {
            screen.item(styled(BAD, "  Error: "), error);
        }
        for warning in wording::warnings(findings) {
            screen.item(styled(WARNING, "  Warning: "), warning);
        }
    }
    if let Some((heading, lines)) = wording::new_access(report, now) {
        screen.gap().item(styled(BAD, "! "), heading);
        for line in lines {
            screen.line([plain("  "), plain(line)]);
        }
    }
    let accounts = details.access.iter().flat_map(|access| &access.accounts);
    let abandoned = accounts.filter(|account| account.management == Management::Abandoned && account.can_log_in());
    let abandoned: Vec<_> = abandoned.map(|account| account.name.as_str()).collect();
    if !abandoned.is_empty() {
        let text =
            format!("Left the data but can still log in: {}\n{}", abandoned.join(", "), wording::LOCKED_BY_ROLLOUT);
        screen.gap().item(styled(WARNING, "! "), text);
    }
}

/// Draws one line for each change, and its diff.
pub fn changes<'a>(screen: &mut Screen, changes: impl IntoIterator<Item = &'a Change>) {
    for line in changes.into_iter().map(ChangeLine::of) {
        let detail = (!line.detail.is_empty()).then(|| styled(DIM, format!("  {}", line.detail)));
        screen.line([toned(line.tone, format!("  {} ", line.sign)), plain(line.resource)].into_iter().chain(detail));
        for diff in line.diff.lines() {
            screen.line([styled(DIM, "      │ "), plain(diff)]);
        }
    }
}
