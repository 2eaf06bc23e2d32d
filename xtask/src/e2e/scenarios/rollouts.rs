//! A change reaches the nodes only as far as it is allowed to, whatever happens to the operator meanwhile.

use anyhow::Result;
use jiff::SignedDuration;
use linuxaid_core::assignment::Mode;
use linuxaid_core::status::{ConditionKind, PlanEntry, PoolStatus, State};
use serde_json::json;

use crate::cluster::{NODES, WORKER, WORKER2};
use crate::e2e::{Release, Scenario, Test, expect_all, only_on, window_in};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("rollouts::a_failing_revision_stops_at_one_node", a_failing_revision_stops_at_one_node),
    Scenario::new("rollouts::approval_and_windows_hold_a_change", approval_and_windows_hold_a_change),
    Scenario::new("rollouts::a_revision_that_stops_kubelet_halts", a_revision_that_stops_kubelet_halts),
];

fn a_failing_revision_stops_at_one_node(test: &Test) -> Result<()> {
    let mut release = enforce(test, &[WORKER, WORKER2])?;

    test.note("the canary fails, while the operator is killed");
    let execs = json!({ "bad": { "command": "touch /srv/tried; sleep 2; exit 1" } });
    release.upgrade(json!({ "hiera": { "fixture::greeting": "bad", "fixture::execs": execs } }))?;
    release.wait_for_pool("default", "a canary", |pool| pool.batch.is_some())?;
    release.kill_operator()?;
    let halted = release.wait_for_pool("default", "a halt", |pool| pool.is(ConditionKind::Halted))?.status;
    let canary = halted.regressions[0].node.as_str();
    let message = &halted.condition(ConditionKind::Halted).expect("it holds").message;
    assert!(message.contains(canary) && message.contains("Exec[bad]"), "{message}");
    test.until("an event", || {
        Ok(release.kubectl(&["get", "events", "--field-selector=reason=Halted"])?.contains(canary))
    })?;

    test.note("the others, a new one too, stay on the old revision and correct drift");
    let other = if canary == WORKER { WORKER2 } else { WORKER };
    test.run_on(other, "echo edited >/etc/role-kubeaid")?;
    release.upgrade(json!({ "nodeSelector": "" }))?;
    release.run(other)?.expect(State::InSync, None)?;
    release.wait_for_pool("default", "the new node's run", |pool| pool.counts.in_sync == 2)?;
    for node in NODES.into_iter().filter(|node| *node != canary) {
        assert_eq!(test.run_on(node, "test ! -e /srv/tried; cat /etc/role-kubeaid")?, "old");
    }

    test.note("the fix clears the halt");
    release.upgrade(json!({ "hiera": { "fixture::greeting": "new", "fixture::execs": null } }))?;
    expect_all(&release.ready()?, &NODES, State::InSync)?;
    NODES.into_iter().try_for_each(|node| greeting(test, node).map(|text| assert_eq!(text, "new")))
}

fn approval_and_windows_hold_a_change(test: &Test) -> Result<()> {
    let mut release = enforce(test, &[WORKER])?;
    let waits_for = |reason: &'static str| {
        move |pool: &PoolStatus| {
            pool.counts.unplanned == 0
                && pool.condition(ConditionKind::Progressing).is_some_and(|it| it.reason.to_string() == reason)
        }
    };

    test.note("an unapproved revision is only previewed");
    let rollout = json!({ "approval": "manual", "windows": [window_in(SignedDuration::from_hours(3))] });
    release.upgrade(json!({ "hiera": { "fixture::greeting": "new" }, "rollout": rollout }))?;
    let pool = release.wait_for_pool("default", "the preview", waits_for("AwaitingApproval"))?;
    let report = release.report(WORKER)?;
    assert!(matches!((report.status.state, report.status.plan), (State::InSync, PlanEntry::Changes(_))), "{report:?}");
    assert_eq!(report.details.planned(&report.status).changes[0].resource, "File[/etc/role-kubeaid]");

    test.note("approved with plain kubectl, it still waits for the window, and so does a requested run");
    let approval = json!({ "spec": { "approvedRevision": pool.status.revision } }).to_string();
    release.kubectl(&["patch", "poolrollout", "default", "--type=merge", "--patch", &approval])?;
    assert!(release.wait_for_pool("default", "the window", waits_for("WindowClosed"))?.status.next_window.is_some());
    assert_eq!(release.run(WORKER)?.status.mode, Some(Mode::Report));
    assert_eq!(greeting(test, WORKER)?, "old");

    test.note("an open window lets it through");
    release.upgrade(json!({ "rollout": { "windows": [window_in(SignedDuration::from_mins(-10))] } }))?;
    release.ready()?;
    assert_eq!(greeting(test, WORKER)?, "new");
    Ok(())
}

fn a_revision_that_stops_kubelet_halts(test: &Test) -> Result<()> {
    let mut release = enforce(test, &[WORKER, WORKER2])?;
    let is_tried = |node| test.run_on(node, "test -e /srv/tried && echo yes || :").map(|answer| answer == "yes");
    let execs = json!({ "stop": { "command": "touch /srv/tried; systemctl stop kubelet" } });
    release.upgrade(json!({ "hiera": { "fixture::execs": execs }, "rollout": { "soak": "120s" } }))?;

    test.note("the canary is cordoned as it goes down");
    test.until("the canary's run", || Ok(is_tried(WORKER)? || is_tried(WORKER2)?))?;
    let (canary, other) = if is_tried(WORKER)? { (WORKER, WORKER2) } else { (WORKER2, WORKER) };
    test.kubectl(&["cordon", canary])?;
    let halted = release.wait_for_pool("default", "a halt", |pool| pool.is(ConditionKind::Halted))?.status;
    let [regression] = &halted.regressions[..] else { anyhow::bail!("{:?}", halted.regressions) };
    assert!(regression.node == canary && regression.message.contains("NotReady"), "{regression:?}");

    test.note("pushes do not end the halt while it is down");
    let mut revision = halted.revision;
    for number in 0..2 {
        test.repo.commit(&[("README.md", &format!("Edition {number}"))])?;
        test.repo.tag("v1.8.8")?;
        let pool = release.wait_for_pool("default", "the push", |pool| pool.revision != revision)?.status;
        assert!(pool.is(ConditionKind::Halted), "{pool:?}");
        revision = pool.revision;
    }
    assert!(!is_tried(other)?);
    test.kubectl(&["uncordon", canary])?;
    release.upgrade(json!({ "enforce": false }))?;
    test.start_nodes()
}

/// Installs the chart and waits until the greeting `old` is rolled out.
fn enforce<'a>(test: &'a Test, nodes: &[&str]) -> Result<Release<'a>> {
    let values = json!({ "enforce": true, "nodeSelector": only_on(nodes), "hiera": { "fixture::greeting": "old" } });
    let release = test.install(values)?;
    expect_all(&release.ready()?, nodes, State::InSync)?;
    Ok(release)
}

fn greeting(test: &Test, node: &str) -> Result<String> {
    test.run_on(node, "cat /etc/role-kubeaid")
}
