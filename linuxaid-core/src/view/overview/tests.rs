use super::*;
use crate::model::status::{Condition, PoolStatus};
use crate::model::{hash::RevisionId, outcome::Summary};

pub(crate) const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// A release whose operator is up and has seen the settings. Each pool's revision is the hash of its name.
pub(crate) fn release(pools: &[&str]) -> ReleaseState {
    let settings_hash = ShortHash::of_bytes("settings");
    let pool = |name: &&str| {
        let revision = Some(RevisionId(ShortHash::of_bytes(name)));
        let status = PoolStatus { settings_hash: Some(settings_hash), revision, ..PoolStatus::default() };
        ((*name).to_owned(), Pool { status, ..Pool::default() })
    };
    ReleaseState { settings_hash, lease_ends_at: Some(NOW), pools: pools.iter().map(pool).collect() }
}

pub(crate) fn row(name: &str) -> NodeRow {
    NodeRow { name: name.to_owned(), pool: "default".to_owned(), state: State::InSync, ..NodeRow::default() }
}

pub(crate) fn overview(nodes: Vec<NodeRow>) -> Overview {
    Overview::new(release(&["default"]), nodes, &Filter::default(), NOW).unwrap()
}

/// A finished report-only run.
pub(crate) fn record(result: Summary) -> Option<Box<RunRecord>> {
    let hash = ShortHash::default();
    let assignment = serde_json::json!({
        "id": hash, "startedAt": NOW, "node": hash, "boot": hash, "mode": "Report", "revision": hash,
        "commit": "0".repeat(40), "inputs": hash, "overlay": hash, "secret": hash,
    });
    let record = serde_json::json!({ "assignment": assignment, "result": result, "finishedAt": NOW });
    Some(serde_json::from_value(record).unwrap())
}

pub(crate) fn set(release: &mut ReleaseState, pool: &str, kind: ConditionKind, status: Truth) {
    set_for(release, pool, kind, status, "Complete");
}

pub(crate) fn set_for(release: &mut ReleaseState, pool: &str, kind: ConditionKind, status: Truth, reason: &str) {
    let (reason, message) = (serde_json::from_value(reason.into()).unwrap(), "why".to_owned());
    let condition = Condition { kind, status, reason, message, last_transition_time: NOW };
    release.pools.get_mut(pool).unwrap().status.conditions.push(condition);
}

#[test]
fn an_operator_is_down_once_its_lease_is_well_past() {
    let ago = |seconds| Some(NOW - SignedDuration::from_secs(seconds));
    for (lease_ends_at, down) in [(ago(-5), false), (ago(20), false), (ago(21), true), (None, true)] {
        let doubts = ReleaseState { lease_ends_at, ..release(&["a"]) }.doubts(None, NOW);
        assert_eq!(doubts, Vec::from_iter(down.then_some(Doubt::OperatorDown)), "{lease_ends_at:?}");
    }
    assert_eq!(release(&[]).doubts(None, NOW), [Doubt::NoPools]);
}

#[test]
fn a_pool_is_doubted_for_its_own_settings_and_ref() {
    let mut release = release(&["a", "b", "c"]);
    release.pools.get_mut("a").unwrap().status.settings_hash = Some(ShortHash::of_bytes("older"));
    set(&mut release, "b", ConditionKind::RefResolved, Truth::False);
    set(&mut release, "c", ConditionKind::RefResolved, Truth::True);
    let expected = [Doubt::SettingsUnseen("a".into()), Doubt::RefUnchecked("b".into(), "why".into())];
    assert_eq!(release.doubts(None, NOW), expected);
    assert_eq!(release.doubts(Some("c"), NOW), []);
}

#[test]
fn rejected_settings_are_told_once() {
    let mut release = release(&["a", "b"]);
    set(&mut release, "a", ConditionKind::SettingsValid, Truth::False);
    set(&mut release, "b", ConditionKind::SettingsValid, Truth::False);
    assert_eq!(release.doubts(None, NOW), [Doubt::SettingsRejected("why".into())]);
}

#[test]
fn a_missing_report_is_doubted_but_a_filtered_one_is_not() {
    let mut release = release(&["default"]);
    release.pools.get_mut("default").unwrap().status.counts.nodes = 2;
    let filter = Filter { search: Some("a".into()), ..Filter::default() };
    let doubts = |nodes| Overview::new(release.clone(), nodes, &filter, NOW).unwrap().doubts;
    assert_eq!(doubts(vec![row("a"), row("b")]), []);
    assert_eq!(doubts(vec![row("a")]), [Doubt::ReportsMissing("default".into())]);
}

#[test]
fn nodes_are_filtered_and_come_worst_first() {
    let nodes = vec![
        row("a"),
        NodeRow { state: State::Drifted, zone: "z".into(), ..row("b") },
        NodeRow { state: State::Failed, pool: "gpu".into(), ..row("c") },
    ];
    let chosen = |filter| {
        let overview = Overview::new(release(&["default", "gpu"]), nodes.clone(), &filter, NOW);
        overview.map(|overview| overview.nodes.into_iter().map(|node| node.name).collect::<String>())
    };
    let all = Filter::default;
    for (filter, expected) in [
        (all(), "cba"),
        (Filter { pool: Some("default".into()), ..all() }, "ba"),
        (Filter { zone: Some("z".into()), ..all() }, "b"),
        (Filter { state: Some(State::Failed), ..all() }, "c"),
        (Filter { names: Some(BTreeSet::new()), ..all() }, ""),
    ] {
        assert_eq!(chosen(filter).unwrap(), expected);
    }
    let unknown = chosen(Filter { pool: Some("gpus".into()), ..all() }).unwrap_err();
    assert_eq!(unknown.to_string(), r#"there is no pool "gpus"; the pools are: default, gpu"#);
}

#[test]
fn a_rejection_of_earlier_values_is_not_held_against_newer_ones() {
    let mut release = release(&["a"]);
    set(&mut release, "a", ConditionKind::SettingsValid, Truth::False);
    release.settings_hash = ShortHash::of_bytes("fixed");
    assert_eq!(release.doubts(None, NOW), [Doubt::SettingsUnseen("a".into())]);
}
