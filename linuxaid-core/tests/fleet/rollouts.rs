//! How a revision reaches an enforcing pool, and what stops it.

use linuxaid_core::observed::{Body, Container, Kind};
use linuxaid_core::status::ConditionKind::{Halted, Progressing};
use linuxaid_core::status::{PlanEntry, State};
use linuxaid_core::{assignment::Mode, reason::Reason};
use serde_json::{Value, json};

use crate::controllers::Trouble;
use crate::world::{CONTROL_PLANE, World, ZONE};

fn good(motd: &str) -> Value {
    json!({ "hiera": { "motd": motd, "fail": null, "harm": null } })
}

fn bad(motd: &str) -> Value {
    json!({ "hiera": { "motd": motd, "fail": true } })
}

fn halted(nodes: usize) -> World {
    let mut world = World::enforced(nodes, json!({}));
    world.upgrade(bad("bad"));
    world.until("a halt", World::is_halted);
    world
}

#[test]
fn batches_double_up_to_the_limit_zone_by_zone_with_the_control_plane_last() {
    let mut world = World::new(0, json!({ "enforce": true, "rollout": { "maxConcurrent": 3 } }));
    ["cp1", "cp2"].into_iter().for_each(|name| world.join(name, &[CONTROL_PLANE, (ZONE, "a")]));
    for (zone, names) in [("b", &["b1", "b2"][..]), ("a", &["old"]), ("a", &["a1", "a2", "a3", "a4", "a5", "a6"])] {
        names.iter().for_each(|name| world.join(name, &[(ZONE, zone)]));
        world.now += jiff::SignedDuration::from_mins(1);
    }
    world.until_ready();
    let expected = [&["old"][..], &["a1", "a2"], &["a3", "a4", "a5"], &["a6"], &["b1", "b2"], &["cp1"], &["cp2"]];
    assert_eq!(world.batches("v1"), expected);
}

#[test]
fn only_a_batch_that_changed_something_soaks() {
    let mut world = World::enforced(2, json!({}));
    world.upgrade(good("v2"));
    world.wait(130);
    assert_eq!((world.motds(), world.reason(Progressing)), (vec!["v2", "v1"], "Soaking".to_owned()));
    world.until_ready();
    world.git.push("main");
    world.upgrade(json!({ "interval": "5h" }));
    world.wait(25);
    assert_eq!((world.log().len(), world.reason(Progressing)), (4, "Complete".to_owned()));
}

#[test]
fn a_failing_revision_reaches_one_node_and_the_others_stay_managed() {
    let mut world = halted(3);
    assert!(world.message(Halted).contains("n0: CompileError: Puppet says no."));
    assert!(world.cluster.state().events.iter().any(|event| event.reason == "Halted" && event.message.contains("n0")));
    world.host("n1").motd = "edited".into();
    world.join("new", &[]);
    world.restart_operator();
    world.wait(6 * 3600);
    assert_eq!((world.batches("bad"), world.motds()), (vec![vec!["n0"]], vec!["v1"; 4]));
    world.delete_node("n0");
    world.wait(3600);
    assert!(world.is_halted() && world.batches("bad").len() == 1);
}

#[test]
fn a_fix_or_a_revert_clears_the_halt_and_repairs_the_canary_first() {
    for (motd, expected) in [("v2", &["n0:bad", "n0:v2", "n1:v2", "n2:v2"][..]), ("v1", &["n0:bad", "n0:v1"])] {
        let mut world = halted(3);
        world.upgrade(good(motd));
        world.until_ready();
        assert_eq!(world.log(), expected);
    }
}

#[test]
fn a_second_bad_revision_does_not_get_past_the_first_canary() {
    let mut world = halted(3);
    world.edit_node("n1", |node| node.created_at = jiff::Timestamp::UNIX_EPOCH);
    world.upgrade(bad("worse"));
    world.wait(600);
    assert_eq!((world.log(), world.is_halted()), (vec!["n0:bad".to_owned(), "n0:worse".to_owned()], true));
}

#[test]
fn an_edit_that_leaves_the_canarys_inputs_alone_leaves_the_halt() {
    let mut world = halted(3);
    world.upgrade(json!({ "nodes": { "n2": { "hiera": { "motd": "own" } } } }));
    world.wait(600);
    assert_eq!((world.log(), world.is_halted()), (vec!["n0:bad".to_owned()], true));
}

#[test]
fn resume_tries_again() {
    let mut world = World::enforced(2, json!({}));
    world.host("n0").fault = Some(Reason::ResourceFailed);
    world.upgrade(good("v2"));
    for (attempt, fault) in [("one", Some(Reason::ResourceFailed)), ("two", None)] {
        world.wait(600);
        assert!(world.is_halted());
        world.host("n0").fault = fault;
        world.steer("default", |spec| spec.resume = attempt.into());
    }
    world.until_ready();
    assert_eq!(world.log(), ["n0:v2", "n0:v2", "n0:v2", "n1:v2"]);
}

#[test]
fn a_revision_that_takes_its_canary_down_halts() {
    let mut world = World::enforced(3, json!({}));
    world.upgrade(json!({ "hiera": { "motd": "v2", "harm": "Outage" } }));
    world.wait(100);
    world.set_ready("n0", true);
    world.wait(1000);
    assert_eq!(world.log(), ["n0:v2"]);
    assert!(world.message(Halted).contains("n0: The node went NotReady"));
}

#[test]
fn a_node_that_dies_during_its_run_times_out_and_is_a_regression() {
    let mut world = World::enforced(3, json!({}));
    world.set_ready("n0", false);
    world.upgrade(good("v2"));
    world.wait(5);
    world.set_ready("n1", false);
    world.wait(1400);
    assert_eq!((world.state("n1"), world.is_halted()), ((State::Failed, Some(Reason::TimedOut)), true));
    assert_eq!(world.log(), ["n1:v2"]);
}

#[test]
fn a_node_that_an_autoscaler_takes_during_its_run_halts_nothing() {
    let mut world = World::enforced(3, json!({}));
    world.upgrade(good("v2"));
    world.wait(3);
    world.edit_node("n0", |node| node.taints.push("ToBeDeletedByClusterAutoscaler".into()));
    world.set_ready("n0", false);
    world.wait(3);
    world.delete_node("n0");
    world.wait(1);
    assert_eq!(
        (world.log(), world.names(Kind::Report)),
        (vec!["n0:v2".into(), "n1:v2".into()], vec!["n1".into(), "n2".into()])
    );
    assert!(!world.names(Kind::Job).contains(&"la-n0".to_owned()));
    world.until_ready();
}

#[test]
fn a_transient_failure_or_a_cordoned_node_proves_nothing() {
    let mut world = World::enforced(5, json!({ "rollout": { "maxConcurrent": 5 } }));
    world.edit_node("n0", |node| node.unschedulable = true);
    world.host("n1").fault = Some(Reason::PackageLock);
    world.upgrade(good("v2"));
    world.wait(600);
    assert_eq!(world.batches("v2")[..3], [&["n1"][..], &["n2"], &["n3", "n4"]]);
    assert_eq!(world.motds(), ["v2", "v1", "v2", "v2", "v2"]);
}

#[test]
fn a_node_that_was_already_broken_blocks_nobody() {
    let mut world = World::enforced(3, json!({}));
    world.host("n0").fault = Some(Reason::ResourceFailed);
    world.reboot("n0");
    world.wait(60);
    world.upgrade(good("v2"));
    world.wait(600);
    assert_eq!(world.batches("v2"), [["n1"], ["n2"], ["n0"]]);
    assert_eq!(world.pool("default").rolled_out, world.pool("default").revision);
}

#[test]
fn max_failures_are_tolerated() {
    let mut world = World::enforced(6, json!({ "rollout": { "maxFailures": 2, "maxConcurrent": 6 } }));
    world.upgrade(bad("bad"));
    world.wait(3000);
    assert_eq!((world.batches("bad"), world.is_halted()), (vec![vec!["n0"], vec!["n1"], vec!["n2"]], true));
}

#[test]
fn switching_enforce_on_is_a_rollout_and_switching_it_off_takes_effect_at_once() {
    let mut world = World::new(3, bad("bad"));
    world.wait(60);
    world.upgrade(json!({ "enforce": true }));
    world.wait(5 * 3600);
    assert_eq!((world.batches("bad"), world.is_halted()), (vec![vec!["n0"]], true));

    let mut world = World::enforced(3, json!({}));
    world.trouble = Some(Trouble::SlowController);
    world.upgrade(good("v2"));
    world.wait(5);
    world.upgrade(json!({ "enforce": false }));
    world.wait(0);
    world.trouble = None;
    world.wait(60);
    assert_eq!((world.motds(), world.mode("n0")), (vec!["v1"; 3], Some(Mode::Report)));
}

#[test]
fn manual_approval_previews_and_enforces_only_the_approved_revision() {
    let mut world = World::enforced(2, json!({}));
    world.upgrade(json!({ "hiera": { "motd": "v2" }, "rollout": { "approval": "manual" } }));
    world.wait(60);
    let (report, previewed) = (world.report("n0"), world.pool("default").revision);
    assert!(matches!((report.state, report.plan), (State::InSync, PlanEntry::Changes(_))));
    assert_eq!((world.report("n1").plan, world.pool("default").counts.unplanned), (report.plan, 0));
    assert_eq!(world.cluster.state().details["n0"].planned(&report).changes[0].to, "v2");
    world.upgrade(good("v3"));
    world.steer("default", |spec| spec.approved_revision = previewed);
    world.wait(600);
    assert_eq!(world.log(), ["n0:v2?", "n1:v2?", "n0:v3?", "n1:v3?"]);
    assert_eq!(world.reason(Progressing), "AwaitingApproval");
    let current = world.pool("default").revision;
    world.steer("default", |spec| spec.approved_revision = current);
    world.until_ready();
    assert_eq!(
        (world.motds(), world.report("n0").plan, world.report("n0").preview),
        (vec!["v3"; 2], PlanEntry::Unchanged, None)
    );
}

#[test]
fn a_node_that_joins_is_never_enforced_without_its_own_entry() {
    let mut world = World::enforced(1, json!({ "nodes": { "db": { "hiera": { "motd": "own" } } }, "interval": "1h" }));
    world.upgrade(json!({ "rollout": { "approval": "manual" } }));
    world.join("db", &[]);
    world.wait(2 * 3600);
    assert_eq!((world.host("db").motd.clone(), world.state("db")), (String::new(), (State::Drifted, None)));
    let current = world.pool("default").revision;
    world.steer("default", |spec| spec.approved_revision = current);
    world.until_ready();
    assert_eq!(world.host("db").motd, "own");
}

#[test]
fn a_run_that_its_job_repeated_may_have_changed_the_node() {
    let mut world = World::enforced(1, json!({ "agentJob": { "backoffLimit": 1 } }));
    for has_failed_pod in [false, true] {
        world.steer("default", |spec| drop(spec.runs.insert(has_failed_pod.to_string(), Default::default())));
        world.wait(5);
        let job = world.names(Kind::Job).remove(0);
        world.cluster.state().edit(Kind::Job, &job, |body| {
            if let Body::Job(job) = body {
                job.has_failed_pod = has_failed_pod;
            }
        });
        world.wait(30);
        let result = world.report("n0").last_run.unwrap().result;
        assert_eq!((result.changes, result.touched), (0, has_failed_pod));
    }
}

#[test]
fn a_pause_keeps_the_revision_from_more_nodes() {
    let mut world = World::enforced(3, json!({}));
    world.upgrade(good("v2"));
    world.wait(20);
    world.steer("default", |spec| spec.paused = true);
    world.wait(3000);
    assert_eq!((world.motds(), world.reason(Progressing)), (vec!["v2", "v1", "v1"], "Paused".to_owned()));
    world.steer("default", |spec| spec.paused = false);
    world.until_ready();
}

#[test]
fn a_closed_window_holds_changes_and_drift_but_not_a_new_node() {
    let mut world = World::enforced(2, json!({ "interval": "1h" }));
    let window = json!({ "days": ["Mon"], "start": "22:00", "end": "02:00", "timeZone": "Europe/Copenhagen" });
    world.upgrade(json!({ "hiera": { "motd": "v2" }, "rollout": { "windows": [window] } }));
    world.host("n1").motd = "edited".into();
    world.join("new", &[]);
    world.wait(11 * 3600);
    assert_eq!((world.motds(), world.state("n1").0), (vec!["v1", "edited", "v1"], State::Drifted));
    assert_eq!(world.pool("default").next_window, "2027-01-04T21:00:00Z".parse().ok());
    assert_eq!(world.reason(Progressing), "WindowClosed");
    world.wait(3600);
    assert_eq!(world.motds(), ["v2"; 3]);
}

#[test]
fn a_push_in_mid_rollout_is_a_new_revision_and_a_new_node_gets_the_old_commit() {
    let mut world =
        World::enforced(4, json!({ "controlRepo": { "pollInterval": "10s" }, "rollout": { "maxConcurrent": 4 } }));
    let old = world.pool("default").commit;
    for _ in 0..2 {
        world.git.push("main");
        world.wait(15);
    }
    world.join("new", &[]);
    world.until_ready();
    let first = world.runs.iter().find(|run| run.node() == "new").unwrap();
    assert_eq!(Some(&first.job.assignment.commit), old.as_ref());
    let mut pairs: Vec<_> =
        world.runs.iter().map(|run| (run.job.assignment.revision, &run.job.assignment.commit)).collect();
    pairs.sort();
    pairs.dedup();
    assert_eq!(pairs.len(), 3);
}

#[test]
fn a_rollout_ends_while_nodes_keep_coming_and_going() {
    let mut world = World::enforced(20, json!({}));
    world.upgrade(good("v2"));
    for index in 0..200 {
        world.join(&format!("spot{index}"), &[]);
        world.wait(10);
        if index >= 5 {
            world.delete_node(&format!("spot{}", index - 5));
        }
    }
    assert_eq!(world.pool("default").rolled_out, world.pool("default").revision);
    world.until_ready();
    assert_eq!((world.pool("default").counts.in_sync, world.names(Kind::Report).len()), (25, 25));
}

#[test]
fn a_revision_that_concerns_no_node_is_ready_and_still_gets_a_canary_later() {
    let mut world = World::enforced(1, json!({ "nodes": { "n0": { "hiera": { "motd": "own", "fail": null } } } }));
    world.upgrade(bad("bad"));
    world.until_ready();
    ["a", "b"].into_iter().for_each(|name| world.join(name, &[]));
    world.wait(600);
    assert_eq!((world.batches("bad"), world.is_halted()), (vec![vec!["a"]], true));
}

#[test]
fn a_canary_that_reboots_too_quickly_to_go_not_ready_still_halts() {
    for (seconds, halts) in [(5, true), (60, true), (140, false)] {
        let mut world = World::enforced(3, json!({}));
        world.upgrade(good("v2"));
        world.wait(seconds);
        world.reboot("n0");
        world.wait(1000);
        assert_eq!(world.message(Halted).contains("n0: The node rebooted"), halts, "after {seconds} s");
    }
}

#[test]
fn a_pod_that_never_starts_says_nothing_about_the_revision() {
    let mut world = World::enforced(2, json!({}));
    world.trouble = Some(Trouble::SlowController);
    world.upgrade(good("v2"));
    world.wait(301);
    assert_eq!(world.state("n0"), (State::Failed, Some(Reason::PodStuck)));
    world.wait(3000);
    world.trouble = None;
    world.until_ready();
}

#[test]
fn a_run_that_was_cut_off_as_the_window_closed_is_repeated_when_it_opens() {
    let rollout = json!({ "windows": [{ "start": "09:00", "end": "09:10" }] });
    let mut world = World::enforced(1, json!({ "interval": "400h", "rollout": rollout }));
    world.wait(595 - world.now.as_second() % 3600);
    world.reboot("n0");
    world.wait(3);
    world.kill_pods("n0", Container::Exited(255));
    world.wait(24 * 3600);
    assert_eq!(world.log(), ["n0:v1", "n0:v1?", "n0:v1"]);
}

#[test]
fn a_node_whose_job_is_deleted_as_its_pod_starts_is_not_taken_to_be_unchanged() {
    let mut world = World::enforced(1, json!({}));
    world.upgrade(good("v2"));
    world.wait(0);
    world.host("n0").motd = "v2".into();
    world.upgrade(good("v1"));
    world.wait(60);
    assert_eq!((world.log(), world.motds()), (vec!["n0:v2".into(), "n0:v1".into()], vec!["v1"]));
}

#[test]
fn a_longer_soak_does_not_reopen_the_last_rollout() {
    let mut world = World::enforced(1, json!({ "rollout": { "soak": "1s" } }));
    world.upgrade(json!({ "hiera": { "motd": "v2" }, "rollout": { "soak": "1h" } }));
    world.wait(0);
    assert_eq!(world.log(), ["n0:v2"]);
}

#[test]
fn after_resume_a_failed_canary_that_was_cordoned_only_reports() {
    let mut world = halted(2);
    world.edit_node("n0", |node| node.unschedulable = true);
    world.steer("default", |spec| spec.resume = "again".into());
    world.reboot("n0");
    world.wait(1);
    assert_eq!(world.log(), ["n0:bad", "n1:bad", "n0:bad?"]);
}
