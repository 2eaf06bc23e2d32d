//! A rollout ends unaided, with no overlapping run and no false `InSync`, while things break around it.

use anyhow::{Context, Result, ensure};
use linuxaid_core::status::{ConditionKind, PoolStatus, State};
use serde_json::json;
use xshell::cmd;

use crate::cluster::control_repo::BRANCH;
use crate::cluster::{CONTROL_PLANE, NODES, WORKER, WORKER2};
use crate::e2e::{Release, Scenario, Test, expect_all, only_on};
use crate::process::Capture;

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("faults::short_run", |test| {
        roll_out(test, &[WORKER, WORKER2], &[lose_pods_and_operator, cut_off_git])
    }),
    Scenario::slow("faults::long_run", |test| {
        roll_out(test, &NODES, &[lose_pods_and_operator, cut_off_git, freeze_the_api_server, restart_a_node])
    }),
];

/// Is called while a rollout is under way.
type Fault = fn(&Test, &Release) -> Result<()>;

/// Pushes a commit for each fault, and sees each rollout to its end.
fn roll_out(test: &Test, nodes: &[&str], faults: &[Fault]) -> Result<()> {
    let release = test.install(json!({
        "enforce": true,
        "nodeSelector": only_on(nodes),
        "controlRepo": { "ref": BRANCH, "pollInterval": "1s" },
        // A node that is restarted during its run counts as broken by it, and a person would have to resume.
        "rollout": { "maxFailures": 1 },
        "hiera": { "fixture::execs": { "alone": { "command": "flock -n /srv/lock sleep 2 || touch /srv/overlap" } } },
    }))?;
    release.ready()?;
    for (round, fault) in faults.iter().enumerate() {
        let greeting = format!("round {round}");
        let commit = test.repo.commit(&[("data/common.yaml", &format!("fixture::greeting: {greeting}\n"))])?;
        release.wait_for_pool("default", "a run of the new commit", |pool| {
            pool.commit.as_ref().is_some_and(|it| it.as_str() == commit) && pool.counts.running > 0
        })?;
        fault(test, &release)?;
        test.eventually("the rollout to end", || {
            let is_ready = release.pools()?["default"].status.is(ConditionKind::Ready);
            for (node, report) in release.reports()? {
                if report.status.state == State::InSync && report.status.commit.is_some_and(|it| it.as_str() == commit)
                {
                    assert_eq!(test.run_on(&node, "cat /etc/role-kubeaid")?, greeting, "{node} is falsely InSync");
                }
            }
            ensure!(is_ready, "the pool is not Ready");
            Ok(())
        })?;
        expect_all(&release.reports()?, nodes, State::InSync)?;
    }
    nodes.iter().try_for_each(|node| test.run_on(node, "test ! -e /srv/overlap").map(drop))
}

fn lose_pods_and_operator(test: &Test, release: &Release) -> Result<()> {
    test.note("the agents' pods are deleted while Puppet runs, and the operator is killed");
    worker_in_mid_run(test)?;
    release.kubectl(&["delete", "pods", "--now", "--selector=linuxaid-agents.obmondo.com/component=agent"])?;
    release.kill_operator()
}

fn cut_off_git(test: &Test, release: &Release) -> Result<()> {
    test.note("the git server is down until a run has failed for it");
    test.without_git(|| {
        let has_noticed = |pool: &PoolStatus| pool.counts.failed > 0 && !pool.is(ConditionKind::RefResolved);
        release.wait_for_pool("default", "a git error", has_noticed).map(drop)
    })
}

fn freeze_the_api_server(test: &Test, _: &Release) -> Result<()> {
    test.note("the API server answers nobody for longer than the operator's lease");
    test.run_on(CONTROL_PLANE, "pid=$(pidof kube-apiserver); kill -STOP $pid; sleep 30; kill -CONT $pid").map(drop)
}

fn restart_a_node(test: &Test, _: &Release) -> Result<()> {
    test.note("a worker loses power during its run");
    let node = worker_in_mid_run(test)?;
    cmd!(test.sh, "docker restart --time 0 {node}").text()?;
    test.start_nodes()
}

fn worker_in_mid_run(test: &Test) -> Result<&'static str> {
    let is_applying = |node: &&str| test.run_on(node, "lslocks --output PATH | grep -x /srv/lock").is_ok();
    test.eventually("Puppet to run", || [WORKER, WORKER2].into_iter().find(is_applying).context("no worker runs"))
}
