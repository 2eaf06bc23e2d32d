//! When a node is due, and when it is not.

use linuxaid_core::observed::{Body, Job, JobPhase, Kind};
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::status::{ConditionKind, RunRequest, State};
use serde_json::json;

use crate::{controllers::Trouble, world::World};

fn reported(nodes: usize, values: serde_json::Value) -> World {
    let mut world = World::new(nodes, values);
    world.until_ready();
    world.forget_runs();
    world
}

#[test]
fn every_selected_node_reports_once_and_then_nothing_is_written() {
    let mut world = World::new(2, json!({ "nodeSelector": "!skip", "interval": "400h" }));
    world.join("left-out", &[("skip", "")]);
    world.wait(700);
    assert_eq!(world.log(), ["n0:v1?", "n1:v1?"]);
    assert_eq!(world.names(Kind::Report), ["n0", "n1"]);
    assert_eq!((world.state("n0"), world.report("n0").changes), ((State::Drifted, None), Some(1)));
    assert_eq!(world.motds(), ["", "", ""]);
    assert!(world.names(Kind::Job).is_empty(), "the Jobs went after their time to live");
    let writes = world.cluster.state().writes;
    world.wait(7200);
    assert_eq!(world.cluster.state().writes, writes);
}

#[test]
fn each_cause_runs_just_the_nodes_that_it_concerns() {
    type Cause = fn(&mut World);
    let cases: [(&str, Cause, &[&str]); 11] = [
        ("a node joins", |world| world.join("new", &[]), &["new:v1?"]),
        ("a reboot", |world| world.reboot("n1"), &["n1:v1?"]),
        ("new data", |world| world.upgrade(json!({ "hiera": { "motd": "v2" } })), &["n0:v2?", "n1:v2?"]),
        (
            "a node's entry",
            |world| world.upgrade(json!({ "nodes": { "n1": { "hiera": { "motd": "own" } } } })),
            &["n1:own?"],
        ),
        (
            "a change of pool",
            |world| world.edit_node("n0", |node| node.labels = [("gpu", "")].into_iter().collect()),
            &["n0:gpu?"],
        ),
        (
            "another pool's data",
            |world| world.upgrade(json!({ "pools": [{ "name": "gpu", "nodeSelector": "gpu" }] })),
            &[],
        ),
        ("a push", |world| drop(world.git.push("main")), &["n0:v1?", "n1:v1?"]),
        ("a crash", World::restart_operator, &[]),
        (
            "a restart",
            |world| {
                world.restarted_at = Some(world.now);
                world.restart_operator();
                world.wait(60);
                world.restart_operator();
            },
            &["n0:v1?", "n1:v1?"],
        ),
        (
            "a request",
            |world| {
                world.steer("default", |spec| {
                    spec.runs = [("a".into(), RunRequest { nodes: vec!["n1".into()], ..Default::default() })].into()
                })
            },
            &["n1:v1?"],
        ),
        (
            "a node is re-created",
            |world| {
                world.delete_node("n0");
                world.join("n0", &[]);
            },
            &["n0:v1?"],
        ),
    ];
    for (name, cause, expected) in cases {
        let pools = json!([{ "name": "gpu", "nodeSelector": "gpu", "hiera": { "motd": "gpu" } }]);
        let mut world = reported(2, json!({ "pools": pools, "interval": "400h" }));
        cause(&mut world);
        world.wait(1000);
        assert_eq!(world.log(), expected, "{name}");
    }
}

#[test]
fn new_values_replace_a_finished_job_at_once_and_follow_a_running_one() {
    let mut world = reported(1, json!({}));
    world.upgrade(json!({ "hiera": { "motd": "v2" } }));
    world.wait(0);
    assert_eq!(world.log(), ["n0:v2?"]);
    world.wait(5);
    world.upgrade(json!({ "hiera": { "motd": "v3" } }));
    world.wait(5);
    assert_eq!(world.log(), ["n0:v2?"]);
    world.wait(2);
    assert_eq!(world.log(), ["n0:v2?", "n0:v3?"]);
}

#[test]
fn a_changed_secret_runs_the_nodes() {
    let mut world = World::new(1, json!({ "hieraSecrets": ["data"], "obmondoClientCert": { "secretName": "cert" } }));
    for (data, certificate) in [("motd: one", "a"), ("motd: two", "a"), ("motd: two", "b"), ("motd: two", "b")] {
        world.cluster.state().put_secret("data", [("a.yaml".into(), data.into())].into());
        world.cluster.state().put_secret("cert", [("tls.crt".into(), certificate.into())].into());
        world.wait(60);
    }
    assert_eq!(world.log(), ["n0:one?", "n0:two?", "n0:two?"]);
}

#[test]
fn each_node_runs_once_an_interval_at_the_time_that_its_report_names() {
    let mut world = reported(20, json!({ "interval": "1h" }));
    let announced = world.report("n7").next_run.unwrap();
    world.wait(3600 + 900);
    let started = world.runs[20..].iter().find(|run| run.node() == "n7").unwrap().job.assignment.started_at;
    assert_eq!(started.as_second(), announced.as_second());
    world.forget_runs();
    world.wait(3 * 3600);
    assert_eq!(world.log().len(), 3 * 20);
}

#[test]
fn only_a_slot_may_confirm_and_never_in_place_of_the_daily_full_run() {
    let allowances = |world: &World| Vec::from_iter(world.runs.iter().map(|it| it.job.briefing.confirm_within_seconds));
    for (hours, allowance) in [(4, 20 * 3600), (16, 8 * 3600), (30, 0)] {
        let mut world = World::new(1, json!({ "interval": format!("{hours}h") }));
        world.wait(60);
        world.reboot("n0");
        world.wait(60);
        world.steer("default", |spec| spec.runs = [("a".into(), RunRequest::default())].into());
        world.wait(60);
        world.upgrade(json!({ "hiera": { "motd": "v2" } }));
        world.wait(60 + hours * 4500);
        assert_eq!(allowances(&world)[..5], [0, 0, 0, 0, allowance]);
    }
}

#[test]
fn a_transient_failure_is_retried_with_back_off_and_a_persistent_one_is_not() {
    let mut world = World::new(2, json!({}));
    world.host("n0").fault = Some(Reason::PackageLock);
    world.host("n1").fault = Some(Reason::ResourceFailed);
    world.wait(200);
    let starts =
        |node| world.runs.iter().filter(move |run| run.node() == node).map(|run| run.job.assignment.started_at);
    let seconds: Vec<_> = starts("n0").map(|time| time.as_second() % 3600).collect();
    assert_eq!((seconds, starts("n1").count()), (vec![0, 21, 52, 103, 194], 1));
    world.host("n0").fault = None;
    world.wait(200);
    assert_eq!(world.state("n0"), (State::Drifted, None));
}

#[test]
fn a_request_is_served_once_as_it_was_asked() {
    let mut world = World::enforced(2, json!({}));
    world.host("n0").motd = "edited".into();
    let request = RunRequest { report_only: true, debug: true, ..Default::default() };
    world.steer("default", |spec| spec.runs = [("look".into(), request)].into());
    world.wait(1);
    assert_eq!(world.pool("default").runs["look"].remaining, 2);
    world.restart_operator();
    world.wait(600);
    assert_eq!(world.log(), ["n0:v1?", "n1:v1?"]);
    assert!(world.runs.last().unwrap().job.briefing.debug);
    assert_eq!((world.state("n0").0, world.pool("default").runs["look"].remaining), (State::Drifted, 0));
}

#[test]
fn the_limit_holds_through_a_crash_and_a_lagging_cache() {
    let mut world = World::new(0, json!({ "rollout": { "maxConcurrent": 2 } }));
    world.check = Box::new(|world, _| {
        assert!(world.runs.iter().filter(|run| run.is_active(&world.cluster.state())).count() <= 2)
    });
    world.wait(1);
    world.cluster.state().lagging = [Kind::Job, Kind::Pod, Kind::Report].into();
    (0..20).for_each(|index| world.join(&format!("n{index}"), &[]));
    world.wait(5);
    world.restart_operator();
    world.wait(30);
    world.cluster.state().lagging.clear();
    world.until_ready();
    assert_eq!(world.log().len(), 20);
}

#[test]
fn jobs_are_created_no_faster_than_they_get_pods() {
    let mut world = World::new(100, json!({ "rollout": { "maxConcurrent": "100%" } }));
    world.trouble = Some(Trouble::SlowController);
    world.wait(60);
    assert_eq!(world.log().len(), 16);
    world.trouble = None;
    world.wait(1);
    assert_eq!(world.log().len(), 100);
}

#[test]
fn a_restart_with_two_thousand_nodes_writes_nothing() {
    let mut world = reported(2000, json!({ "interval": "400h" }));
    world.wait(5);
    let writes = world.cluster.state().writes;
    world.restart_operator();
    world.wait(60);
    assert_eq!((world.log().len(), world.cluster.state().writes), (0, writes));
}

#[test]
fn a_job_of_the_original_chart_is_waited_for_and_is_no_result() {
    let mut world = World::new(1, json!({}));
    let job = |phase| {
        Body::Job(Box::new(Job { node: "n0".into(), assignment: None, phase, expires: true, has_failed_pod: false }))
    };
    world.cluster.state().put("la-n0", job(JobPhase::Active));
    world.wait(60);
    assert_eq!((world.log().len(), world.state("n0").0), (0, State::Pending));
    world.cluster.state().put("la-n0", job(JobPhase::Ended));
    world.wait(60);
    assert_eq!(world.log(), ["n0:v1?"]);
}

#[test]
fn runs_go_on_with_the_known_commit_while_the_git_server_is_down() {
    for hangs in [false, true] {
        let mut world = reported(1, json!({}));
        world.git.state().fault = Some(Problem::new(Reason::GitError, "Connection refused."));
        world.git.state().hangs = hangs;
        world.restart_operator();
        world.upgrade(json!({ "hiera": { "motd": "v2" } }));
        world.wait(20);
        assert_eq!(
            (world.log(), world.reason(ConditionKind::Ready)),
            (vec!["n0:v2?".to_owned()], "Complete".to_owned())
        );
        assert_eq!(world.reason(ConditionKind::RefResolved), if hangs { "Resolved" } else { "GitError" });
    }
}
