//! What starts a run, and what must not. The interval is hours long, so each run has the cause that is tested.

use anyhow::Result;
use linuxaid_core::status::State;
use serde_json::json;

use crate::cluster::control_repo::BRANCH;
use crate::cluster::{WORKER, WORKER2};
use crate::e2e::{Scenario, Test, expect_all, only_on};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("triggers::a_label_an_upgrade_and_a_push_start_runs", a_label_an_upgrade_and_a_push_start_runs),
    Scenario::new("triggers::a_restart_runs_all_and_a_crash_none", a_restart_runs_all_and_a_crash_none),
];

fn a_label_an_upgrade_and_a_push_start_runs(test: &Test) -> Result<()> {
    let mut release = test.install(json!({ "nodeSelector": "managed=yes", "controlRepo": { "ref": BRANCH } }))?;
    assert!(release.ready()?.is_empty() && release.jobs()?.is_empty());
    let operator = release.operator_pods()?;

    test.note("a node starts to match");
    test.kubectl(&["label", "node", WORKER, "managed=yes"])?;
    let first = release.next_result(WORKER, &Default::default())?;
    assert_eq!(first.expect(State::Drifted, None)?.changed(), ["File[/etc/role-kubeaid]"]);

    test.note("the values change while the last Job is still there");
    let last_job = release.job(WORKER)?;
    release.upgrade(json!({ "hiera": { "classes": ["role::storage"] } }))?;
    let second = release.next_result(WORKER, &first)?;
    assert_eq!(second.changed(), ["File[/etc/role-storage]"]);
    assert_ne!(release.job(WORKER)?["metadata"]["uid"], last_job["metadata"]["uid"]);
    assert_eq!(release.operator_pods()?, operator, "new settings need no new operator");

    test.note("the branch moves");
    let commit = test.repo.commit(&[("manifests/site.pp", "file { '/etc/pushed': ensure => file }")])?;
    let third = release.next_result(WORKER, &second)?;
    assert_eq!(third.changed(), ["File[/etc/pushed]"]);
    assert_eq!(third.status.commit, Some(commit.parse()?));

    test.note("the node stops matching");
    test.kubectl(&["label", "node", WORKER, "managed-"])?;
    test.until("its report and Job to go", || Ok(release.reports()?.is_empty() && release.jobs()?.is_empty()))
}

fn a_restart_runs_all_and_a_crash_none(test: &Test) -> Result<()> {
    let workers = [WORKER, WORKER2];
    let release = test.install(json!({ "nodeSelector": only_on(&workers) }))?;
    let first = release.ready()?;
    expect_all(&first, &workers, State::Drifted)?;
    let runs = || -> Result<Vec<usize>> {
        Ok(release.reports()?.values().map(|report| report.details.history.len()).collect())
    };

    test.note("the operator's pod is killed; a run on request shows that its successor has looked at every node");
    let untouched = release.job(WORKER2)?;
    release.kill_operator()?;
    let requested = release.run(WORKER)?;
    assert_eq!(release.job(WORKER2)?["metadata"]["uid"], untouched["metadata"]["uid"]);
    assert_eq!(runs()?, [2, 1]);

    test.note("kubectl rollout restart");
    release.kubectl(&["rollout", "restart", "deployment"])?;
    release.next_result(WORKER, &requested)?;
    release.next_result(WORKER2, &first[WORKER2])?;
    assert_eq!(runs()?, [3, 2]);
    Ok(())
}
