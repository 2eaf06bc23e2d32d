//! The verdicts on reports that Puppet 8.10 wrote.

use super::{LogEntry, TransactionReport, judge};
use crate::model::assignment::Mode::{self, Enforce, Report as ReportOnly};
use crate::model::reason::Reason::{self, *};
use crate::model::{mask::Mask, outcome::Outcome};
use crate::ports::host::Exit::{self, Code};
use crate::ports::puppet::Applied;

const DRIFTED: &str = include_str!("../../../../fixtures/reports/drifted.yaml");
const FAILED: &str = include_str!("../../../../fixtures/reports/failed.yaml");
const CYCLE: &str = include_str!("../../../../fixtures/reports/cycle.yaml");

fn applied(exit: Exit, report: &str) -> Applied {
    Applied {
        exit,
        began: true,
        report: Ok(TransactionReport::parse(report).unwrap()),
        errors: Vec::new(),
        looked_up: None,
        trace: None,
        decrypted: Vec::new(),
    }
}

fn unreported(exit: Exit, began: bool, errors: &[(&str, &str)]) -> Applied {
    let entry = |(source, message): &(&str, &str)| LogEntry {
        level: "err".into(),
        source: source.to_string(),
        message: message.to_string(),
        file: Some("/opt/obmondo/openvox/code/environments/main/manifests/site.pp".into()),
        line: Some(3),
    };
    let errors = errors.iter().map(entry).collect();
    Applied {
        exit,
        began,
        report: Err("it wrote none".into()),
        errors,
        looked_up: None,
        trace: None,
        decrypted: Vec::new(),
    }
}

fn judged(mode: Mode, applied: &Applied, secrets: &[&str]) -> Outcome {
    let mut outcome = Outcome::default();
    judge(mode, applied, &Mask::new(secrets.iter().map(|secret| secret.to_string())), &mut outcome);
    outcome
}

#[test]
fn only_a_complete_report_without_failures_is_a_success() {
    let quiet = |status: &str, noop: bool| {
        format!("{{status: {status}, transaction_completed: true, noop: {noop}, resource_statuses: {{}}, logs: []}}")
    };
    let enforced = DRIFTED.replace("\nnoop: true", "\nnoop: false");
    let corrected = enforced.replace("status: noop", "status: success");
    let locked = FAILED.replace("/bin/false", "E: Could not get lock");
    let broken = [("Puppet", "no such class")];
    let cases: [(_, _, Option<Reason>, u32, bool); 19] = [
        (ReportOnly, unreported(Applied::REFUSED, false, &[]), Some(GuardInactive), 0, false),
        (ReportOnly, applied(Code(0), &quiet("unchanged", true)), None, 0, false),
        (Enforce, applied(Code(0), &quiet("unchanged", false)), None, 0, false),
        (ReportOnly, applied(Code(0), DRIFTED), None, 3, false),
        (Enforce, applied(Code(2), &corrected), None, 3, true),
        (Enforce, applied(Code(0), &enforced), None, 0, false),
        (Enforce, applied(Code(6), FAILED), Some(ResourceFailed), 3, true),
        (Enforce, applied(Code(0), FAILED), Some(ResourceFailed), 3, true),
        (Enforce, applied(Code(6), &locked), Some(PackageLock), 3, true),
        (Enforce, applied(Code(0), &quiet("failed", false)), Some(PuppetIncomplete), 0, true),
        (Enforce, applied(Code(1), &quiet("unchanged", false)), Some(PuppetIncomplete), 0, true),
        (Enforce, applied(Code(1), CYCLE), Some(PuppetIncomplete), 0, true),
        (Enforce, applied(Code(0), DRIFTED), Some(PuppetIncomplete), 3, true),
        (ReportOnly, applied(Code(2), &corrected), Some(GuardInactive), 3, false),
        (Enforce, unreported(Code(1), false, &broken), Some(CompileError), 0, false),
        (Enforce, unreported(Code(1), true, &broken), Some(PuppetIncomplete), 0, true),
        (Enforce, unreported(Code(0), true, &[]), Some(PuppetIncomplete), 0, true),
        (Enforce, unreported(Code(137), false, &broken), Some(PuppetIncomplete), 0, false),
        (Enforce, unreported(Exit::TimedOut, true, &[]), Some(TimedOut), 0, true),
    ];
    for (index, (mode, applied, reason, changes, touched)) in cases.into_iter().enumerate() {
        let summary = judged(mode, &applied, &[]).summary;
        let found = (summary.problem.map(|problem| problem.reason), summary.changes, summary.touched);
        assert_eq!(found, (reason, changes, touched), "case {index}");
        assert_eq!(summary.change_set.is_some(), changes > 0, "case {index}");
    }
}

#[test]
fn changes_and_errors_are_listed_readably() {
    let outcome = judged(Enforce, &applied(Code(6), FAILED), &[]);
    insta::assert_json_snapshot!((outcome.summary.problem, outcome.findings));
}

#[test]
fn a_compile_error_is_told_with_its_place_and_without_the_noise_of_facts() {
    let applied = unreported(Code(1), false, &[("Facter", "no route"), ("Puppet", "no such class")]);
    let outcome = judged(ReportOnly, &applied, &[]);
    assert_eq!(outcome.summary.problem.unwrap().message, "no such class (manifests/site.pp:3)");
    assert_eq!(outcome.findings.errors.len(), 1);
}

#[test]
fn what_the_repo_holds_back_in_an_enforcing_run_is_a_warning() {
    let outcome = judged(Enforce, &applied(Code(0), &DRIFTED.replace("\nnoop: true", "\nnoop: false")), &[]);
    assert_eq!(outcome.findings.warnings[0], "Exec[broken] differs, but the control repo marks it noop.");
}

#[test]
fn the_change_set_tells_changes_apart_but_not_secrets() {
    let change_set = |value: &str, secrets: &[&str]| {
        judged(ReportOnly, &applied(Code(0), &DRIFTED.replace("notrun", value)), secrets).summary.change_set
    };
    assert_ne!(change_set("first-value", &[]), change_set("other-value", &[]));
    assert_eq!(change_set("first-value", &["first-value"]), change_set("other-value", &["other-value"]));
}
