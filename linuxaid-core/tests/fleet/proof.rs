//! A rollout moves only on proof. Each case is judged by the machines that a change reached.

use jiff::SignedDuration;
use linuxaid_core::observed::{Container, Kind};
use linuxaid_core::reason::Reason;
use linuxaid_core::status::ConditionKind::{Halted, Progressing};
use linuxaid_core::status::State;
use serde_json::{Value, json};

use crate::{controllers::Trouble, host::Harm, world::World};

fn harmful(harm: Harm) -> Value {
    json!({ "hiera": { "motd": "bad", "harm": harm } })
}

fn good(motd: &str) -> Value {
    json!({ "hiera": { "motd": motd, "harm": null } })
}

/// Eight nodes in the pool `web`, whose ref is polled often.
fn fleet() -> World {
    let pools = json!([{ "name": "web", "nodeSelector": "!other" }]);
    World::enforced(8, json!({ "pools": pools, "controlRepo": { "pollInterval": "10s" } }))
}

/// The nodes on which a harmful change was ever enforced.
fn reached(world: &World) -> Vec<&str> {
    let mut nodes: Vec<_> = world.victims.iter().map(|victim| victim.node.as_str()).collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

fn halt(world: &World, pool: &str) -> String {
    let status = world.pool(pool);
    assert!(status.is(Halted), "{pool} is not halted: {status:#?}");
    status.condition(Halted).unwrap().message.clone()
}

fn push(world: &mut World) {
    world.git.push("main");
    world.wait(900);
}

#[test]
fn harm_of_every_kind_stops_at_one_node_through_any_number_of_pushes() {
    for (harm, words) in [
        (Harm::Outage, "n0: The node went NotReady"),
        (Harm::CordonedOutage, "n0: The node went NotReady"),
        (Harm::Reboot, "n0: The node rebooted"),
        (Harm::Pressure, "n0: The node reported DiskPressure"),
        (Harm::LockOut, "n0: CheckFailed: logins: alice can no longer log in"),
        (Harm::Failure, "n0: ResourceFailed: Exec[new]"),
    ] {
        let mut world = fleet();
        world.upgrade(harmful(harm));
        world.wait(900);
        assert!(halt(&world, "web").contains(words), "{harm:?}: {}", halt(&world, "web"));
        (0..5).for_each(|_| push(&mut world));
        assert_eq!(reached(&world), ["n0"], "{harm:?}");
        halt(&world, "web");
    }
}

#[test]
fn a_change_that_kills_its_run_or_whose_canaries_are_deleted_stops_at_two_nodes_at_most() {
    for (harm, expected) in [(Harm::KillsPod, &["n0"][..]), (Harm::Deletion, &["n0", "n1"])] {
        let mut world = fleet();
        world.upgrade(harmful(harm));
        world.wait(3600);
        (0..5).for_each(|_| push(&mut world));
        assert_eq!(reached(&world), expected, "{harm:?}");
        halt(&world, "web");
    }
}

#[test]
fn a_canary_that_is_deleted_while_the_operator_is_down_is_not_forgotten() {
    for (harm, expected) in [(Harm::Outage, ["n0", "n1"]), (Harm::Deletion, ["n0", "n1"])] {
        let mut world = fleet();
        world.upgrade(harmful(harm));
        world.wait(20);
        world.stop_operator();
        world.wait(600);
        world.delete_node("n0");
        world.restart_operator();
        world.wait(3600);
        assert_eq!(reached(&world), expected, "{harm:?}");
        halt(&world, "web");
    }
}

#[test]
fn one_canary_without_a_verdict_is_followed_by_another_and_proof_clears_the_count() {
    let mut world = fleet();
    world.upgrade(good("v2"));
    world.wait(20);
    world.delete_node("n0");
    world.wait(140);
    world.delete_node("n2");
    world.until_ready();
    assert_eq!(world.batches("v2")[..3], [&["n0"][..], &["n1"], &["n2"]]);
}

#[test]
fn an_outage_that_the_operator_did_not_see_proves_nothing() {
    let mut world = fleet();
    world.upgrade(good("v2"));
    world.wait(20);
    world.stop_operator();
    for is_ready in [false, true] {
        world.wait(300);
        world.set_ready("n0", is_ready);
    }
    world.restart_operator();
    world.until_ready();
    assert_eq!(world.batches("v2")[..4], [&["n0"][..], &["n0"], &["n1"], &["n2", "n3"]]);
}

#[test]
fn a_watch_that_lags_does_not_pass_for_a_quiet_soak() {
    let mut world = fleet();
    world.cluster.state().lagging = [Kind::Node].into();
    world.upgrade(harmful(Harm::Outage));
    world.wait(3600);
    assert_eq!(reached(&world), ["n0"]);
    halt(&world, "web");
}

#[test]
fn a_halt_whose_node_is_down_ends_with_a_revert_with_resume_or_with_a_fix_once_the_node_is_up() {
    type Way = fn(&mut World);
    let ways: [(Way, &str, &str); 3] = [
        (|world| world.upgrade(good("v1")), "v1", ""),
        (|world| world.steer("web", |spec| spec.resume = "now".into()), "v2", "n1"),
        (|world| world.set_ready("n0", true), "v2", "n0"),
    ];
    for (way, motd, first) in ways {
        let mut world = fleet();
        world.upgrade(harmful(Harm::Outage));
        world.wait(600);
        world.upgrade(good("v2"));
        world.wait(3600);
        assert!(halt(&world, "web").contains("A fix must be tried there first") && world.batches("v2").is_empty());
        way(&mut world);
        world.wait(3600);
        assert_eq!(world.motds()[1..], [motd; 7]);
        assert_eq!(world.batches("v2").first().map_or("", |batch| batch[0]), first);
    }
}

#[test]
fn a_fix_that_is_proven_on_the_harmed_node_still_gets_a_canary() {
    let mut world = fleet();
    world.upgrade(harmful(Harm::LockOut));
    world.wait(600);
    world.upgrade(good("v2"));
    world.until_ready();
    assert_eq!(world.batches("v2")[..3], [&["n0"][..], &["n1"], &["n2", "n3"]]);
}

#[test]
fn a_halt_or_a_pause_outlives_a_new_name_lost_objects_and_a_time_in_report_only() {
    type Blow = fn(&mut World);
    let blows: [(Blow, &str, Option<&str>); 6] = [
        (|world| world.upgrade(json!({ "pools": [{ "name": "www", "nodeSelector": "!other" }] })), "www", None),
        (|world| world.upgrade(json!({ "pools": [] })), "default", None),
        (|world| world.cluster.state().delete(Kind::Pool, "web"), "web", Some("StateLost")),
        (|world| world.cluster.state().delete(Kind::Secret, "la-operator-salt"), "web", None),
        (
            |world| world.names(Kind::Secret).iter().for_each(|name| world.cluster.state().delete(Kind::Secret, name)),
            "web",
            None,
        ),
        (
            |world| {
                world.upgrade(json!({ "enforce": false }));
                world.wait(600);
                world.upgrade(json!({ "enforce": true }));
            },
            "web",
            None,
        ),
    ];
    for (index, (blow, pool, reason)) in blows.into_iter().enumerate() {
        for is_pause in [false, true] {
            let mut world = fleet();
            world.steer("web", |spec| spec.paused = is_pause);
            world.upgrade(if is_pause { good("v2") } else { harmful(Harm::LockOut) });
            world.wait(600);
            world.forget_runs();
            blow(&mut world);
            world.restart_operator();
            world.wait(6 * 3600);
            let status = world.pool(pool);
            let held = status.condition(if is_pause && reason.is_none() { Progressing } else { Halted }).unwrap();
            let expected = reason.unwrap_or(if is_pause { "Paused" } else { "Regression" });
            assert_eq!(
                (held.reason.to_string().as_str(), world.batches("bad").len(), world.batches("v2").len()),
                (expected, 0, 0),
                "{index}"
            );
            assert!(held.message.contains("kubectl linuxaid resume"));

            world.upgrade(good("v2"));
            world.steer(pool, |spec| (spec.paused, spec.resume) = (false, "now".into()));
            world.wait(3600);
            assert_eq!(world.motds(), ["v2"; 8], "{index}");
        }
    }
}

#[test]
fn a_pool_that_nothing_holds_goes_on_under_a_new_name() {
    let mut world = fleet();
    world.upgrade(json!({ "pools": [{ "name": "www", "nodeSelector": "!other" }], "hiera": { "motd": "v2" } }));
    world.wait(3600);
    assert_eq!((world.motds(), world.names(Kind::Pool)), (vec!["v2"; 8], vec!["default".into(), "www".into()]));
}

#[test]
fn the_soak_is_measured_on_the_operators_clock() {
    let mut world = fleet();
    world.host("n0").skew = SignedDuration::from_mins(-3);
    world.host("n0").run_time = SignedDuration::from_mins(3);
    world.upgrade(good("v2"));
    world.wait(180 + 119);
    assert_eq!(world.batches("v2"), [["n0"]]);
    world.wait(5);
    assert_eq!(world.batches("v2").len(), 2);
}

#[test]
fn where_every_node_already_fails_one_goes_first_and_only_a_new_failure_halts() {
    for harm in [Some(Harm::Failure), Some(Harm::LockOut), Some(Harm::Outage), None] {
        let mut world = fleet();
        world.hosts.values_mut().for_each(|host| host.has_broken_resource = true);
        world.wait(6 * 3600);
        world.upgrade(harm.map_or(good("v2"), harmful));
        world.wait(3600);
        match harm {
            Some(_) => {
                assert_eq!((reached(&world), halt(&world, "web").contains("n0")), (vec!["n0"], true), "{harm:?}")
            }
            None => {
                assert_eq!(world.batches("v2")[..2], [&["n0"][..], &["n1", "n2"]]);
                assert_eq!(world.pool("web").rolled_out, world.pool("web").revision);
            }
        }
    }
}

#[test]
fn a_revision_that_no_node_could_try_is_enforced_only_in_a_trial_once_they_can() {
    let mut world = fleet();
    world.hosts.values_mut().for_each(|host| host.fault = Some(Reason::CompileError));
    world.wait(6 * 3600);
    world.upgrade(harmful(Harm::Outage));
    world.wait(3600);
    world.hosts.values_mut().for_each(|host| host.fault = None);
    world.wait(12 * 3600);
    assert_eq!(reached(&world).len(), 1);
    halt(&world, "web");
}

#[test]
fn a_deleted_report_makes_no_node_new_and_no_canary_safe() {
    let mut world = World::enforced(1, json!({ "agentJob": { "ttlSecondsAfterFinished": 0 } }));
    world.upgrade(json!({ "rollout": { "windows": [{ "start": "01:00", "end": "02:00" }] } }));
    world.wait(1);
    world.cluster.state().delete(Kind::Report, "n0");
    world.wait(600);
    assert_eq!(world.log(), ["n0:v1?"]);

    let mut world = fleet();
    world
        .upgrade(json!({ "hiera": { "motd": "bad", "harm": "Outage" }, "agentJob": { "ttlSecondsAfterFinished": 0 } }));
    world.wait(20);
    world.cluster.state().delete(Kind::Report, "n0");
    world.wait(3600);
    assert_eq!(reached(&world), ["n0"]);
}

#[test]
fn an_eviction_or_a_container_that_cannot_start_is_named_and_tried_again() {
    let mut world = World::enforced(2, json!({}));
    world.upgrade(good("v2"));
    world.wait(5);
    let (unknown, why) = ("The container could not be located", "The node was low on resource: memory.");
    world.kill_pods("n0", Container::terminated(137, "ContainerStatusUnknown", unknown, why));
    world.wait(1);
    assert_eq!(world.state("n0"), (State::Failed, Some(Reason::Interrupted)));
    assert!(world.report("n0").message.contains(why));
    world.until_ready();

    world.trouble = Some(Trouble::Runtime);
    world.upgrade(good("v3"));
    world.wait(3600);
    assert!(world.report("n0").message.contains("cannot be started: runc: no space left") && !world.is_halted());
    world.trouble = None;
    world.until_ready();
}

#[test]
fn control_plane_and_etcd_nodes_go_last_and_singly_across_pools() {
    for harm in [None, Some(Harm::Outage)] {
        let pools = json!([{ "name": "etcd", "nodeSelector": "node-role.kubernetes.io/etcd" }]);
        let mut world = World::new(0, json!({ "enforce": true, "pools": pools, "rollout": { "maxConcurrent": 5 } }));
        for (name, role) in [("a", "etcd"), ("b", "etcd"), ("c", "control-plane"), ("d", "control-plane")] {
            world.join(name, &[(&format!("node-role.kubernetes.io/{role}"), "true")]);
        }
        if harm.is_none() {
            world.join("worker", &[]);
        }
        world.until_ready();
        world.forget_runs();
        let first = world.runs.len();
        world.upgrade(harm.map_or(good("v2"), harmful));
        world.wait(3600);
        if harm.is_some() {
            assert_eq!(reached(&world), ["a"]);
            assert!(world.message(Progressing).contains("waits until a is well"));
            continue;
        }
        let starts = Vec::from_iter(
            world.runs[first..].iter().filter(|run| run.node() != "worker").map(|run| run.job.assignment.started_at),
        );
        assert!(
            starts.len() == 4 && starts.windows(2).all(|pair| pair[0].duration_until(pair[1]).as_secs() > 120),
            "{starts:?}"
        );
        let turn = |node| world.log().iter().position(|run| run.starts_with(node));
        assert!(turn("worker") < turn("c:"));
    }
}

#[test]
fn a_short_outage_starts_the_soak_again_once() {
    for outages in [1, 2] {
        let mut world = World::enforced(3, json!({}));
        world.upgrade(good("v2"));
        for _ in 0..outages {
            world.wait(100);
            world.set_ready("n0", false);
            world.wait(10);
            world.set_ready("n0", true);
        }
        world.wait(119);
        assert_eq!(world.batches("v2"), [["n0"]]);
        world.wait(600);
        assert_eq!((world.is_halted(), world.batches("v2").len() > 1), (outages == 2, outages == 1));
    }
}

#[test]
fn a_condition_that_was_bad_before_the_run_is_no_regression() {
    let mut world = World::enforced(2, json!({}));
    world.edit_node("n0", |node| node.bad_conditions = vec!["KernelDeadlock".into()]);
    world.upgrade(json!({ "hiera": { "motd": "v2" }, "rollout": { "checks": [{ "name": "a", "command": "true" }] } }));
    world.wait(50);
    assert_eq!(
        (world.reason(Progressing), world.runs.last().unwrap().job.briefing.checks.len()),
        ("Soaking".into(), 1)
    );
}

#[test]
fn a_halt_and_the_history_keep_what_the_next_run_replaces() {
    let mut world = World::enforced(2, json!({ "interval": "1h" }));
    world.upgrade(harmful(Harm::Failure));
    world.wait(3 * 3600);
    let details = world.cluster.state().details["n0"].clone();
    assert!(details.last_run.errors.is_empty());
    assert!(details.history.iter().any(|run| run.message == "Exec[new]: returned 1"));
    assert_eq!(
        world.pool("default").regressions[0].evidence,
        ["Error: Exec[new]: returned 1", "File[motd] : v1 -> bad"]
    );
}

#[test]
fn jobs_that_a_pause_withdraws_do_not_count_against_their_revision() {
    let mut world = fleet();
    world.upgrade(good("v2"));
    while world.batches("v2").len() < 2 {
        world.now += SignedDuration::from_millis(100);
        world.wait(0);
    }
    world.steer("web", |spec| spec.paused = true);
    world.wait(600);
    assert_eq!((world.motds()[..3].to_vec(), world.pool("web").is(Halted)), (vec!["v2", "v1", "v1"], false));
    world.steer("web", |spec| spec.paused = false);
    world.until_ready();
}
