use super::*;
use crate::model::hash::ShortHash;
use crate::model::status::{AcceptedRequest, Truth};
use crate::view::overview::tests::{NOW, release, row, set};

#[test]
fn several_pools_are_never_steered_by_accident() {
    let (one, two) = (release(&["a"]), release(&["a", "b"]));
    assert_eq!(pools(&one, None, false), Ok(vec!["a"]));
    assert_eq!(pools(&two, Some("b"), false), Ok(vec!["b"]));
    assert_eq!(pools(&two, None, true), Ok(vec!["a", "b"]));
    assert_eq!(pools(&two, None, false), Err(Refusal::WhichPool("a, b".into())));
    assert!(matches!(pools(&two, Some("c"), false), Err(Refusal::UnknownPool(_))));
}

#[test]
fn only_the_current_revision_of_one_pool_is_approved() {
    let mut release = release(&["a", "b"]);
    let [current, old] = ["b", "old"].map(|name| RevisionId(ShortHash::of_bytes(name)));
    assert_eq!(approve(&release, current, None), Ok(("b", json!({ "spec": { "approvedRevision": current } }))));
    assert_eq!(approve(&release, old, None), Err(Refusal::NotCurrent(old)));
    assert_eq!(approve(&release, current, Some("a")), Err(Refusal::NotCurrent(current)));

    release.pools.get_mut("a").unwrap().status.revision = Some(current);
    assert_eq!(approve(&release, current, None), Err(Refusal::WhichPool("a, b".into())));
    assert_eq!(approve(&release, current, Some("a")).unwrap().0, "a");
}

#[test]
fn resuming_clears_only_a_halt_that_was_seen() {
    let mut release = release(&["going", "halted", "heir", "paused"]);
    set(&mut release, "halted", ConditionKind::Halted, Truth::True);
    release.pools.get_mut("paused").unwrap().spec.paused = true;
    for pool in ["heir", "paused"] {
        release.pools.get_mut(pool).unwrap().status.paused = true;
    }
    assert_eq!(resume(&release.pools["going"], NOW), None);
    assert_eq!(resume(&release.pools["paused"], NOW), Some(json!({ "spec": { "paused": false } })));
    for pool in ["halted", "heir"] {
        assert_eq!(resume(&release.pools[pool], NOW), Some(json!({ "spec": { "paused": false, "resume": NOW } })));
    }
}

#[test]
fn a_run_of_no_node_never_becomes_a_run_of_all() {
    let nodes = [row("a"), NodeRow { pool: "gpu".into(), ..row("b") }];
    let options = RunRequest { debug: true, ..RunRequest::default() };
    let of = |name: &str| RunRequest { nodes: vec![name.into()], ..options.clone() };
    assert_eq!(requests(&nodes, &[], true, &options), Ok([("default", of("a")), ("gpu", of("b"))].into()));
    assert_eq!(requests(&nodes[1..], &[], false, &options), Ok([("gpu", options.clone())].into()));
    assert_eq!(requests(&[], &[], true, &options), Err(Refusal::NoNodes));
    assert_eq!(requests(&nodes, &["c".into()], true, &options), Err(Refusal::UnknownNode("c".into())));
}

#[test]
fn only_requests_that_were_served_long_ago_are_cleared() {
    let mut pool = Pool::default();
    for (name, minutes, remaining) in [("old", 11, 0), ("recent", 9, 0), ("slow", 60, 1)] {
        let accepted_at = NOW - SignedDuration::from_mins(minutes);
        pool.status.runs.insert(name.into(), AcceptedRequest { accepted_at, remaining });
    }
    let request = RunRequest::default();
    assert_eq!(
        request_run(&pool, "new", &request, NOW),
        json!({ "spec": { "runs": { "old": null, "new": request } } })
    );
}

#[test]
fn an_earlier_result_is_no_answer() {
    let status = |requests_served| NodeStatus {
        state: State::InSync,
        requests_served,
        managed_since: Some(NOW),
        ..NodeStatus::default()
    };
    assert_eq!(served(&status(None), NOW), None);
    assert_eq!(served(&status(Some(NOW - SignedDuration::from_millis(1))), NOW), None);
    assert_eq!(served(&status(Some(NOW)), NOW), Some(State::InSync));
}

#[test]
fn the_worst_answer_decides() {
    for (other, were_named, expected) in [
        (Some(State::InSync), true, Verdict::NoChanges),
        (Some(State::Skipped), false, Verdict::NoChanges),
        (Some(State::Skipped), true, Verdict::Incomplete),
        (Some(State::Drifted), true, Verdict::Changes),
        (Some(State::Failed), false, Verdict::Incomplete),
        (None, false, Verdict::Incomplete),
    ] {
        assert_eq!(verdict([other, Some(State::InSync)], were_named, &[]), expected, "{other:?}");
    }
}

#[test]
fn a_run_is_expected_from_its_request_until_its_result() {
    let (mut pool, mut status) = (Pool::default(), NodeStatus { managed_since: Some(NOW), ..NodeStatus::default() });
    pool.spec.runs.insert("r".into(), RunRequest { nodes: vec!["a".into(), "b".into()], ..RunRequest::default() });
    assert!(expects_run(&pool, "a", &status) && !expects_run(&pool, "c", &status));
    pool.status.runs.insert("r".into(), AcceptedRequest { accepted_at: NOW, remaining: 2 });
    assert!(expects_run(&pool, "a", &status));
    assert!(!expects_run(&pool, "a", &NodeStatus { reason: Some(Reason::NodeNotReady), ..status.clone() }));
    status.requests_served = Some(NOW);
    assert!(!expects_run(&pool, "a", &status));
}

#[test]
fn a_request_waits_for_every_chosen_node_until_its_pool_has_accepted_it() {
    let mut release = release(&["a", "b", "other"]);
    for name in ["a", "b"] {
        release.pools.get_mut(name).unwrap().spec.runs.insert("r".into(), RunRequest::default());
    }
    let nodes = ["a", "a", "b", "other"].map(|pool| NodeRow { pool: pool.into(), ..NodeRow::default() });
    let mut accepted = BTreeMap::new();
    assert_eq!((unserved(&release, "r", &nodes, &mut accepted), accepted.len()), (3, 0));
    let seen = AcceptedRequest { accepted_at: NOW, remaining: 1 };
    release.pools.get_mut("a").unwrap().status.runs.insert("r".into(), seen);
    assert_eq!((unserved(&release, "r", &nodes, &mut accepted), accepted), (2, [("a".into(), NOW)].into()));
}

#[test]
fn answers_for_values_that_were_rejected_are_no_success() {
    let rejected = [Doubt::SettingsRejected(String::new())];
    assert_eq!(verdict([Some(State::InSync)], false, &rejected), Verdict::Incomplete);
    assert_eq!(verdict([Some(State::InSync)], false, &[Doubt::OperatorDown]), Verdict::NoChanges);
}
