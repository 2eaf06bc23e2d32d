//! A rollout ends unaided, with no overlapping run and no false `InSync`, while things break around it.

use anyhow::{Context, Result, anyhow, ensure};
use linuxaid_core::status::{ConditionKind, PoolStatus, State};
use serde_json::{Value, json};
use xshell::cmd;

use crate::cluster::control_repo::BRANCH;
use crate::cluster::{CONTROL_PLANE, NODES, WORKER, WORKER2};
use crate::e2e::{Release, Scenario, Test, expect_all, only_on};
use crate::process::Capture;

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("faults::short_run", |test| {
        roll_out(test, &[WORKER, WORKER2], json!({}), &[lose_pods_and_operator, cut_off_git])
    }),
    Scenario::slow("faults::long_run", |test| {
        // A node that is restarted during its run counts as broken by it, and a person would have to resume.
        let rollout = json!({ "maxFailures": 1 });
        roll_out(test, &NODES, rollout, &[lose_pods_and_operator, cut_off_git, freeze_the_api_server, restart_a_node])
    }),
];

/// Is called while a rollout is under way.
type Fault = fn(&Test, &Round) -> Result<()>;

/// The rollout of one commit, which sets `greeting`.
struct Round<'a> {
    release: &'a Release<'a>,
    commit: String,
    greeting: String,
}

impl Round<'_> {
    /// Waits until the pool satisfies `condition`, but fails as soon as a node is falsely `InSync`.
    fn watch(&self, test: &Test, what: &str, condition: impl Fn(&PoolStatus) -> bool) -> Result<()> {
        test.eventually(what, || {
            let pool = self.release.pools()?.remove("default").context("there is no pool")?.status;
            // A report is read before its node's file, which keeps the greeting for the rest of the round.
            for (node, report) in self.release.reports()? {
                let has_commit = report.status.commit.is_some_and(|it| it.as_str() == self.commit);
                if has_commit && report.status.state == State::InSync {
                    let found = test.run_on(&node, "cat /etc/role-kubeaid")?;
                    if found != self.greeting {
                        return Ok(Err(anyhow!("{node} is falsely InSync, with {found:?} for {:?}", self.greeting)));
                    }
                }
            }
            ensure!(condition(&pool), "the pool has {:?} and {:?}", pool.counts, pool.conditions);
            Ok(Ok(()))
        })?
    }
}

/// Pushes a commit for each fault, and sees each rollout to its end.
fn roll_out(test: &Test, nodes: &[&str], rollout: Value, faults: &[Fault]) -> Result<()> {
    let release = test.install(json!({
        "enforce": true,
        "nodeSelector": only_on(nodes),
        "controlRepo": { "ref": BRANCH, "pollInterval": "1s" },
        "rollout": rollout,
        "hiera": { "fixture::execs": { "alone": { "command": "flock -n /srv/lock sleep 2 || touch /srv/overlap" } } },
    }))?;
    release.ready()?;
    for (number, fault) in faults.iter().enumerate() {
        let greeting = format!("round {number}");
        let commit = test.repo.commit(&[("data/common.yaml", &format!("fixture::greeting: {greeting}\n"))])?;
        release.wait_for_pool("default", "a run of the new commit", |pool| {
            pool.commit.as_ref().is_some_and(|it| it.as_str() == commit) && pool.counts.running > 0
        })?;
        let round = Round { release: &release, commit, greeting };
        fault(test, &round)?;
        round.watch(test, "the rollout to end", |pool| pool.is(ConditionKind::Ready))?;
        expect_all(&release.reports()?, nodes, State::InSync)?;
    }
    nodes.iter().try_for_each(|node| test.run_on(node, "test ! -e /srv/overlap").map(drop))
}

fn lose_pods_and_operator(test: &Test, round: &Round) -> Result<()> {
    test.note("the agents' pods are deleted while Puppet runs, and the operator is killed");
    worker_in_mid_run(test)?;
    round.release.kubectl(&["delete", "pods", "--now", "--selector=linuxaid-agents.obmondo.com/component=agent"])?;
    round.release.kill_operator()
}

fn cut_off_git(test: &Test, round: &Round) -> Result<()> {
    test.note("the git server is down until a run has failed for it");
    test.without_git(|| {
        let has_noticed = |pool: &PoolStatus| pool.counts.failed > 0 && !pool.is(ConditionKind::RefResolved);
        round.watch(test, "a git error", has_noticed)
    })
}

fn freeze_the_api_server(test: &Test, _: &Round) -> Result<()> {
    test.note("the API server answers nobody for longer than the operator's lease");
    test.run_on(CONTROL_PLANE, "pid=$(pidof kube-apiserver); kill -STOP $pid; sleep 30; kill -CONT $pid").map(drop)
}

fn restart_a_node(test: &Test, _: &Round) -> Result<()> {
    test.note("a worker loses power during its run");
    let node = worker_in_mid_run(test)?;
    cmd!(test.sh, "docker restart --time 0 {node}").text()?;
    test.start_nodes()
}

fn worker_in_mid_run(test: &Test) -> Result<&'static str> {
    let is_applying = |node: &&str| test.run_on(node, "lslocks --output PATH | grep -x /srv/lock").is_ok();
    test.eventually("Puppet to run", || [WORKER, WORKER2].into_iter().find(is_applying).context("no worker runs"))
}
