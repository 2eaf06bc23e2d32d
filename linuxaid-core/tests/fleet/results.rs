//! What reports say about runs, and about runs that cannot happen.

use linuxaid_core::observed::{Body, Kind};
use linuxaid_core::outcome::Change;
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::status::{ConditionKind, RunRequest, State};
use serde_json::json;

use crate::{controllers::Trouble, world::World};

#[test]
fn no_result_is_lost_to_a_time_to_live() {
    let mut world = World::new(1, json!({ "agentJob": { "ttlSecondsAfterFinished": 0 } }));
    world.wait(2);
    world.stop_operator();
    world.wait(1000);
    world.restart_operator();
    world.wait(100);
    assert_eq!((world.log(), world.state("n0")), (vec!["n0:v1?".to_owned()], (State::Drifted, None)));
    assert!(world.names(Kind::Job).is_empty());
}

#[test]
fn what_keeps_a_pod_from_starting_is_named_in_seconds_and_mends_by_itself() {
    type Fault = fn(&mut World);
    let cases: [(Fault, Reason, &str); 4] = [
        (|world| world.trouble = Some(Trouble::ImagePull), Reason::ImagePull, "no such image"),
        (|world| world.trouble = Some(Trouble::PodSecurity), Reason::PodRejected, "violates PodSecurity"),
        (
            |world| world.cluster.state().refusal = Some(Problem::new(Reason::PodRejected, "no")),
            Reason::PodRejected,
            "no",
        ),
        (|world| world.cluster.state().delete(Kind::Secret, "cert"), Reason::SecretMissing, "The Secret cert"),
    ];
    for (fault, reason, message) in cases {
        let mut world = World::new(1, json!({ "obmondoClientCert": { "secretName": "cert" } }));
        world.cluster.state().put_secret("cert", Default::default());
        fault(&mut world);
        world.wait(2);
        assert_eq!(world.state("n0"), (State::Failed, Some(reason)));
        assert!(world.report("n0").message.contains(message), "{reason}");
        world.wait(60);
        assert!(world.log().len() <= 3, "{reason} loops");
        (world.trouble, world.cluster.state().refusal) = (None, None);
        world.cluster.state().put_secret("cert", Default::default());
        world.wait(60);
        assert_eq!(world.state("n0"), (State::Drifted, None), "{reason}");
    }
}

#[test]
fn the_agents_exit_decides_when_a_sidecar_keeps_the_job_going() {
    let mut world = World::new(2, json!({}));
    world.trouble = Some(Trouble::Sidecar);
    world.host("n1").fault = Some(Reason::ResourceFailed);
    world.wait(15);
    assert_eq!([world.state("n0").0, world.state("n1").0], [State::Drifted, State::Failed]);
    world.upgrade(json!({ "hiera": { "motd": "v2" } }));
    world.wait(1);
    assert_eq!(world.log().len(), 4);
}

#[test]
fn a_forged_result_fails_that_node_alone() {
    let mut world = World::new(2, json!({}));
    world.host("n0").run_time /= 2;
    world.trouble = Some(Trouble::Forgery(r#"{"state": "InSync"}"#));
    world.wait(8);
    world.trouble = None;
    world.wait(60);
    assert_eq!(
        [world.state("n0"), world.state("n1")],
        [(State::Failed, Some(Reason::InvalidResult)), (State::Drifted, None)]
    );
    assert_eq!(world.reason(ConditionKind::Ready), "NodesFailed");
}

#[test]
fn a_run_that_is_cut_off_is_retried_and_success_clears_the_error() {
    let cuts: [fn(&mut World); 2] =
        [|world| world.reboot("n0"), |world| world.cluster.state().delete(Kind::Job, "la-n0")];
    for cut in cuts {
        let mut world = World::new(1, json!({}));
        world.wait(5);
        cut(&mut world);
        world.wait(1);
        assert_eq!(world.state("n0"), (State::Failed, Some(Reason::Interrupted)));
        world.wait(60);
        assert_eq!((world.state("n0"), world.report("n0").message.as_str()), ((State::Drifted, None), ""));
    }
}

#[test]
fn a_node_that_is_not_ready_waits_with_a_reason_and_then_goes_stale() {
    let mut world = World::new(2, json!({ "interval": "1h" }));
    world.set_ready("n0", false);
    world.until_ready();
    world.set_ready("n1", false);
    world.wait(1);
    let waiting = Some(Reason::NodeNotReady);
    assert_eq!([world.state("n0"), world.state("n1")], [(State::Pending, waiting), (State::Drifted, waiting)]);
    assert_eq!(world.reason(ConditionKind::Ready), "NodesNotReady");
    world.wait(7200);
    assert_eq!([world.state("n0"), world.state("n1")], [(State::Stale, waiting); 2]);
    assert_eq!(world.log(), ["n1:v1?"]);
}

#[test]
fn nodes_that_cannot_or_may_not_run_are_skipped_and_block_nobody() {
    let mut world = World::new(6, json!({ "enforce": true }));
    world.edit_node("n0", |node| node.os_image = "Talos (v1.9.1)".into());
    world.edit_node("n1", |node| node.os_image = "Bottlerocket OS 1.30.0 (aws-k8s-1.31)".into());
    world.edit_node("n2", |node| node.operating_system = "windows".into());
    world.edit_node("n3", |node| node.paused = Some("true".into()));
    world.host("n4").fault = Some(Reason::ManagedByServer);
    world.until_ready();
    world.wait(1000);
    let reasons =
        [Reason::UnsupportedOs, Reason::UnsupportedOs, Reason::UnsupportedOs, Reason::Paused, Reason::ManagedByServer];
    assert_eq!(
        ["n0", "n1", "n2", "n3", "n4"].map(|node| world.state(node)),
        reasons.map(|it| (State::Skipped, Some(it)))
    );
    assert!(world.log().len() <= 5 && world.log().iter().all(|run| run.as_str() > "n4"), "{:?}", world.log());
    assert_eq!(world.motds(), ["", "", "", "", "", "v1"]);
}

#[test]
fn a_node_that_is_re_created_loses_the_old_result() {
    let mut world = World::enforced(1, json!({}));
    world.delete_node("n0");
    world.join("n0", &[]);
    world.wait(1);
    assert_eq!((world.state("n0"), world.report("n0").last_run), ((State::Pending, Some(Reason::Running)), None));
    assert!(world.cluster.state().details["n0"].history.is_empty());
}

#[test]
fn the_settled_job_of_a_node_that_is_re_created_goes() {
    let mut world = World::new(1, json!({ "agentJob": { "ttlSecondsAfterFinished": 600 } }));
    world.wait(100);
    world.delete_node("n0");
    world.join("n0", &[]);
    world.set_ready("n0", false);
    world.wait(5);
    assert!(world.names(Kind::Job).is_empty());
}

#[test]
fn a_report_stays_within_its_size_and_counts_what_it_leaves_out() {
    let mut world = World::new(1, json!({ "interval": "1m" }));
    for _ in 0..800 {
        world.wait(1);
        if let Some(outcome) = &mut world.runs.last_mut().unwrap().outcome {
            let change =
                |index| Change { resource: format!("File[/etc/{index}]"), to: "é".repeat(50), ..Change::default() };
            (outcome.summary.changes, outcome.findings.changes) = (500, (0..500).map(change).collect());
        }
    }
    let details = world.cluster.state().details["n0"].clone();
    let size = json!({ "status": world.report("n0"), "details": details }).to_string().len();
    assert!((10_000..15_000).contains(&size), "{size}");
    assert_eq!((details.history.len(), details.last_run.changes.len() + details.last_run.omitted as usize), (10, 500));
}

#[test]
fn a_change_of_state_is_an_event_and_a_second_pool_is_named() {
    let pools = json!([{ "name": "a", "nodeSelector": "!x" }, { "name": "b", "nodeSelector": "!y" }]);
    let mut world = World::new(1, json!({ "pools": pools, "interval": "1m" }));
    world.wait(200);
    world.host("n0").fault = Some(Reason::ResourceFailed);
    world.wait(200);
    let events: Vec<_> =
        world.cluster.state().events.iter().map(|event| (event.reason.clone(), event.warning)).collect();
    assert_eq!(events, [("Drifted".to_owned(), false), ("Failed".to_owned(), true)]);
    assert_eq!((world.report("n0").pool, world.report("n0").also_matches), ("a".to_owned(), vec!["b".to_owned()]));
}

#[test]
fn a_time_to_live_that_an_admission_policy_sets_loses_neither_inputs_nor_result() {
    let mut world = World::new(1, json!({ "nodes": { "n0": { "hiera": { "motd": "own" } } } }));
    world.wait(0);
    world.cluster.state().edit(Kind::Job, "la-n0", |body| {
        if let Body::Job(job) = body {
            job.expires = true;
        }
    });
    world.wait(60);
    assert_eq!((world.log(), world.state("n0")), (vec!["n0:own?".to_owned()], (State::Drifted, None)));
}

#[test]
fn a_deleted_report_comes_back_from_the_job_that_is_still_there() {
    let mut world = World::new(1, json!({ "agentJob": { "ttlSecondsAfterFinished": 600 } }));
    world.wait(100);
    world.cluster.state().delete(Kind::Report, "n0");
    world.wait(100);
    assert_eq!((world.log(), world.state("n0")), (vec!["n0:v1?".to_owned()], (State::Drifted, None)));
}

#[test]
fn a_report_after_a_failed_enforcing_run_does_not_make_the_pool_ready() {
    let mut world = World::enforced(1, json!({}));
    (world.host("n0").motd, world.host("n0").fault) = ("edited".into(), Some(Reason::ResourceFailed));
    world.reboot("n0");
    world.wait(60);
    world.host("n0").fault = None;
    let request = RunRequest { report_only: true, ..RunRequest::default() };
    world.steer("default", |spec| spec.runs = [("look".into(), request)].into());
    world.wait(60);
    assert_eq!((world.state("n0").0, world.reason(ConditionKind::Ready).as_str()), (State::Drifted, "NodesFailed"));
}

#[test]
fn each_call_that_fails_is_counted_once() {
    let mut world = World::new(1, json!({}));
    world.wait(5);
    world.cluster.state().fates.extend([linuxaid_core::testing::cluster::Fate::Fails; 2]);
    world.wait(60);
    assert_eq!((world.failed_calls, world.state("n0")), (2, (State::Drifted, None)));
}
