use super::*;
use crate::model::outcome::{Findings, Summary};
use crate::model::status::Truth;
use crate::view::overview::Filter;
use crate::view::overview::tests::{NOW, overview, record, release, row, set_for};

fn planned(name: &str, plan: PlanEntry) -> NodeRow {
    NodeRow { plan, ..row(name) }
}

fn pending(resources: &str) -> PlanEntry {
    PlanEntry::Changes(ShortHash::of_bytes(resources))
}

/// A report with one change for each letter.
fn report(resources: &str) -> FullReport {
    let mut report = FullReport::default();
    report.status.plan = pending(resources);
    report.status.last_run = record(Summary { changes: resources.len() as u32, ..Summary::default() });
    report.details.last_run.changes =
        resources.chars().map(|letter| Change { resource: letter.into(), ..Change::default() }).collect();
    report
}

fn letters<'a>(changes: impl IntoIterator<Item = &'a Change>) -> String {
    changes.into_iter().map(|change| change.resource.as_str()).collect()
}

#[test]
fn only_a_whole_and_current_answer_counts() {
    let stale = NodeRow { state: State::Stale, ..planned("b", PlanEntry::Unchanged) };
    for (other, verdict, settled) in [
        (planned("b", PlanEntry::Unchanged), Verdict::NoChanges, true),
        (planned("b", PlanEntry::Skipped), Verdict::NoChanges, true),
        (planned("b", pending("x")), Verdict::Changes, true),
        (planned("b", PlanEntry::Failed), Verdict::Incomplete, true),
        (planned("b", PlanEntry::Unknown), Verdict::Incomplete, false),
        (NodeRow { reason: Some(Reason::NodeNotReady), ..row("b") }, Verdict::Incomplete, true),
        (stale, Verdict::Incomplete, true),
    ] {
        let plan = Plan::new(&overview(vec![planned("a", PlanEntry::Unchanged), other.clone()]), &Reports::new());
        assert_eq!((plan.verdict, plan.is_settled), (verdict, settled), "{other:?}");
    }
    for (doubt, settled) in [(Doubt::OperatorDown, false), (Doubt::SettingsRejected(String::new()), true)] {
        let overview = Overview { doubts: vec![doubt], ..overview(vec![planned("a", PlanEntry::Unchanged)]) };
        let plan = Plan::new(&overview, &Reports::new());
        assert_eq!((plan.verdict, plan.is_settled), (Verdict::Incomplete, settled));
    }
}

#[test]
fn a_few_reports_speak_for_thousands_of_nodes() {
    let mut nodes: Vec<_> = (0..5000).map(|index| planned(&format!("n{index:04}"), pending("abc"))).collect();
    nodes.extend([planned("odd", pending("abd")), planned("odder", pending("x"))]);
    let overview = overview(nodes);
    assert_eq!(Plan::reports_needed(&overview, 2), BTreeSet::from(["n0000", "n4999", "odd"]));

    let plan = Plan::new(&overview, &[("n0000".into(), report("abc")), ("odd".into(), report("abd"))].into());
    let groups: Vec<_> = plan.groups.iter().map(|group| (group.nodes.len(), letters(&group.changes))).collect();
    assert_eq!(groups, [(5000, "abc".into()), (1, "abd".into()), (1, String::new())]);
    let difference = plan.groups[1].against(&plan.groups[0]).unwrap();
    assert_eq!((letters(difference.extra), letters(difference.missing)), ("d".into(), "c".into()));
    assert_eq!(plan.groups[2].against(&plan.groups[0]), None);
}

#[test]
fn a_report_that_has_moved_on_or_lost_its_list_does_not_speak() {
    let overview = overview(vec![planned("a", pending("xy")), planned("b", pending("xy"))]);
    let mut lost = report("xy");
    lost.details.last_run.changes.clear();
    for first in [report("other"), lost.clone()] {
        let plan = Plan::new(&overview, &[("a".into(), first), ("b".into(), report("xy"))].into());
        assert_eq!((letters(&plan.groups[0].changes), plan.groups[0].omitted), ("xy".into(), 0));
    }
    assert_eq!(Plan::new(&overview, &[("a".into(), lost)].into()).groups[0].omitted, 2);
}

#[test]
fn one_node_cannot_hide_the_changes_of_its_group() {
    let overview = overview(vec![planned("a", pending("xy")), planned("b", pending("xy"))]);
    let mut liar = report("abc");
    liar.status.plan = pending("xy");
    let plan = Plan::new(&overview, &[("a".into(), liar), ("b".into(), report("xy"))].into());
    assert_eq!(letters(&plan.groups[0].changes), "abcxy");
}

#[test]
fn a_preview_wins_over_the_enforced_run() {
    let problem = Problem::new(Reason::CompileError, "no such class");
    let mut failed = report("x");
    failed.status.preview = record(Summary { problem: Some(problem.clone()), ..Summary::default() });
    failed.details.preview = Some(Findings { unused_keys: vec!["userz".into()], ..Findings::default() });
    let overview = overview(vec![planned("a", PlanEntry::Failed), planned("b", PlanEntry::Failed)]);
    let plan = Plan::new(&overview, &[("a".into(), failed.clone()), ("b".into(), failed)].into());
    assert_eq!(plan.failures, [FailureGroup { problem, nodes: vec!["a".into(), "b".into()] }]);
    assert_eq!(plan.unused_keys, [("userz".into(), "a".into())].into());
}

#[test]
fn reports_that_lag_behind_their_pool_are_no_answer() {
    let mut overview = overview(vec![planned("a", PlanEntry::Unchanged)]);
    overview.pools.get_mut("default").unwrap().status.counts.unplanned = 1;
    let plan = Plan::new(&overview, &Reports::new());
    assert_eq!((plan.verdict, plan.is_settled), (Verdict::Incomplete, false));
    assert_eq!(plan.doubts, [Doubt::Unplanned("default".into())]);
}

#[test]
fn nobody_waits_for_an_answer_that_needs_a_person() {
    for (kind, truth, reason, settled) in [
        (ConditionKind::Halted, Truth::True, "Regression", true),
        (ConditionKind::Ready, Truth::False, "SecretMissing", true),
        (ConditionKind::RefResolved, Truth::False, "RefNotFound", true),
        (ConditionKind::RefResolved, Truth::False, "GitError", false),
        (ConditionKind::Ready, Truth::False, "AwaitingApproval", false),
    ] {
        let mut release = release(&["default"]);
        set_for(&mut release, "default", kind, truth, reason);
        let overview = Overview::new(release, vec![row("a")], &Filter::default(), NOW).unwrap();
        let plan = Plan::new(&overview, &Reports::new());
        assert_eq!((plan.verdict, plan.is_settled), (Verdict::Incomplete, settled), "{reason}");
    }
}

#[test]
fn access_is_counted_across_groups() {
    let rows = [("a", "x"), ("b", "x"), ("c", "y"), ("d", "z")].map(|(name, changes)| planned(name, pending(changes)));
    let with = |resources, effects: &[Effect]| {
        let mut report = report(resources);
        let changes = effects.iter().map(|&effect| AccessChange { effect, account: "dan".into() });
        report.details.last_run.access_changes = changes.collect();
        report
    };
    let reports = [("a", with("x", &[Effect::LosesLogin])), ("c", with("y", &[Effect::LosesSudo, Effect::LosesLogin]))];
    let plan = Plan::new(&overview(rows.into()), &reports.map(|(name, report)| (name.to_owned(), report)).into());
    let lines = Vec::from_iter(plan.access.iter().map(ToString::to_string));
    assert_eq!(lines, ["dan loses the login on 3 nodes", "dan loses sudo on 1 node"]);
    assert_eq!(plan.access_unknown, 1);
}
