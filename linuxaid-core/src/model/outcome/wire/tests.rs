use serde_json::{Value, json};

use super::*;
use crate::model::outcome::{Change, PuppetError};

fn run() -> RunId {
    RunId(ShortHash::of_bytes("run"))
}

fn drifted(count: u32) -> Outcome {
    let change = |index| Change {
        resource: format!("User[u{index}]"),
        property: "ensure".into(),
        from: "absent".into(),
        to: "present".into(),
        diff: None,
    };
    Outcome {
        summary: Summary { changes: count, change_set: Some(run().0), duration_ms: 2_340, ..Summary::default() },
        findings: Findings { changes: (0..count).map(change).collect(), ..Findings::default() },
        access: None,
    }
}

fn sent(mode: Mode, outcome: &Outcome) -> JobOutput {
    let Encoded { message, log, exit_code } = encode(run(), mode, outcome);
    JobOutput { exit_code: exit_code.into(), finished_at: None, message, log: Some(format!("Notice: hello\n{log}")) }
}

fn reason(mode: Mode, output: &JobOutput) -> Option<Reason> {
    decode(run(), mode, output).summary.problem.map(|problem| problem.reason)
}

#[test]
fn an_outcome_comes_back_whole_and_only_a_failure_fails_the_job() {
    let skipped = Outcome::from(Problem::new(Reason::DisabledOnHost, "maintenance"));
    let failed = Outcome::from(Problem::new(Reason::CompileError, "no such class"));
    for (outcome, exit_code) in [(drifted(2), 0), (skipped, 0), (failed, 1)] {
        let output = sent(Mode::Report, &outcome);
        assert_eq!(output.exit_code, exit_code);
        assert_eq!(decode(run(), Mode::Report, &output), outcome);
    }
}

#[test]
fn the_log_ends_with_a_summary_for_people() {
    let log = sent(Mode::Report, &drifted(1)).log.unwrap();
    let end = "\n  User[u0] ensure: absent -> present\nDrifted: 1 change found (report-only) in 2.3 s.\n";
    assert!(log.ends_with(end), "{log}");
}

#[test]
fn a_huge_outcome_stays_within_both_channels() {
    let mut outcome = drifted(20_000);
    outcome.summary.problem = Some(Problem::new(Reason::ResourceFailed, "\"\n\u{1b}".repeat(9_000)));
    outcome.findings.errors = vec![PuppetError { message: "a\n".repeat(900), ..PuppetError::default() }; 200];
    (outcome.summary.access, outcome.summary.other_way) = (Some(Default::default()), Some("\"\u{1b}".repeat(9_000)));
    let output = sent(Mode::Report, &outcome);
    let log = output.log.as_ref().unwrap();
    assert!(output.message.len() <= MAX_MESSAGE_BYTES && log.len() < 50_000 && log.lines().count() < 40);
    let Outcome { summary, findings, .. } = decode(run(), Mode::Report, &output);
    assert_eq!((summary.changes, summary.problem.unwrap().reason), (20_000, Reason::ResourceFailed));
    assert_eq!(findings.changes.len() + findings.errors.len() + findings.omitted as usize, 20_200);
}

#[test]
fn no_message_is_an_interruption_that_may_have_changed_the_node() {
    for mode in [Mode::Report, Mode::Enforce] {
        let summary = decode(run(), mode, &JobOutput { exit_code: 137, ..JobOutput::default() }).summary;
        assert_eq!((summary.problem.unwrap().reason, summary.touched), (Reason::Interrupted, mode == Mode::Enforce));
    }
}

#[test]
fn a_doubtful_result_is_invalid() {
    let good = sent(Mode::Report, &drifted(2));
    let edits = [
        ("/run", json!("000000000000")),
        ("/mode", json!("Enforce")),
        ("/summary/changes", json!(1)),
        ("/summary/changes", json!(-1)),
        ("/summary/changes", json!(u32::MAX)),
        ("/summary/changeSet", Value::Null),
        ("/summary/durationMs", json!(u64::MAX)),
        ("/summary/otherWay", json!("but it took no inventory")),
        ("/summary/otherWay", json!("x".repeat(301))),
        ("/summary/touched", json!(true)),
        ("/summary/certificateExpiresAt", json!("-009000-01-01T00:00:00Z")),
        ("/summary/problem", json!({"reason": "CompileError", "message": "but the exit code is 0"})),
        ("/summary/problem", json!({"reason": "DisabledOnHost", "message": "but there are changes"})),
    ];
    for (pointer, value) in edits {
        let mut message: Value = serde_json::from_str(&good.message).unwrap();
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        message.pointer_mut(parent).unwrap()[key] = value;
        let output = JobOutput { message: message.to_string(), ..good.clone() };
        assert_eq!(reason(Mode::Report, &output), Some(Reason::InvalidResult), "{message}");
    }
    for output in [
        JobOutput { message: "InSync".into(), ..good.clone() },
        JobOutput { message: format!("{}{}", good.message, " ".repeat(5_000)), ..good.clone() },
        JobOutput { exit_code: 1, ..good.clone() },
        sent(Mode::Report, &Problem::new(Reason::Queued, "").into()),
    ] {
        assert_eq!(reason(Mode::Report, &output), Some(Reason::InvalidResult), "{output:?}");
    }
}

#[test]
fn lists_that_puppet_printed_are_ignored_and_lost_lists_keep_the_counts() {
    let mut output = sent(Mode::Report, &drifted(2));
    output.log.as_mut().unwrap().push_str("linuxaid-result {\"findings\":{}}\n");
    assert_eq!(decode(run(), Mode::Report, &output), drifted(2));
    output.log = None;
    let Outcome { summary, findings, .. } = decode(run(), Mode::Report, &output);
    assert_eq!((summary, findings.omitted, findings.warnings.len()), (drifted(2).summary, 2, 1));
}

#[test]
fn text_from_a_node_cannot_drive_a_terminal() {
    let mut outcome = drifted(1);
    outcome.findings.changes[0].to = "\u{1b}[2J\r\u{9b}ok".into();
    assert_eq!(decode(run(), Mode::Report, &sent(Mode::Report, &outcome)).findings.changes[0].to, "?[2J??ok");
}

proptest::proptest! {
    #![proptest_config(crate::testing::seeded(1000))]

    #[test]
    fn a_damaged_result_never_hides_drift(at in 0..400_usize, length in 0..4_usize, filler in r#"[0-9a"{},:]{0,3}"#) {
        let mut output = sent(Mode::Report, &drifted(2));
        let at = at % (output.message.len() - length);
        output.message.replace_range(at..at + length, &filler);
        assert_ne!(State::after(Mode::Report, &decode(run(), Mode::Report, &output).summary), State::InSync);
    }
}
