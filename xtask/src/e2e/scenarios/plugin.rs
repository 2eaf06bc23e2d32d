//! Every command of `kubectl linuxaid` that needs a cluster, against the real operator and Puppet.

use anyhow::{Context, Result};
use linuxaid_core::status::{ConditionKind, State};
use serde_json::{Value, json};
use xshell::cmd;

use crate::cluster::WORKER;
use crate::e2e::{ALICE_KEY, BOB_KEY, Scenario, Test, only_on};
use crate::plugin::Plugin;
use crate::process::Capture;

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("plugin::plans_approves_and_shows_a_change", plans_approves_and_shows_a_change),
    Scenario::new("plugin::runs_pauses_and_resumes", runs_pauses_and_resumes),
];

fn plans_approves_and_shows_a_change(test: &Test) -> Result<()> {
    let plugin = plugin(test)?;
    let alice = json!({ "alice": { "sudoroot": true, "ssh_authorized_keys": [ALICE_KEY] } });
    let release = test.install(json!({
        "enforce": true,
        "nodeSelector": only_on(&[WORKER]),
        "rollout": { "approval": "manual" },
        "hiera": { "common::system::users": alice },
    }))?;

    test.note("plan waits for the preview, and names the revision to approve");
    let plan = plugin.expect(2, "plan --wait --timeout 3m")?;
    holds(&plan, &["+ User[alice]", "Plan: 1 node to change."]);
    test.run_on(WORKER, "! id alice")?;
    let approval = plan.split("kubectl linuxaid ").last().context("the plan names no command")?.trim();
    holds(&plugin.expect(0, approval)?, &["Approved revision"]);
    release.ready()?;
    holds(&plugin.expect(0, "plan --wait --timeout 3m")?, &["No changes: 1 node unchanged."]);
    test.run_on(WORKER, "id alice")?;

    test.note("status, history, logs, access and the dashboard tell of it");
    holds(&cmd!(test.sh, "kubectl linuxaid status").text()?, &["Complete", "1/1", WORKER, "InSync"]);
    holds(&plugin.expect(0, &format!("status {WORKER}"))?, &["The last run made", "+ User[alice]"]);
    let history: Value = serde_json::from_str(&plugin.expect(0, &format!("history {WORKER} -o json"))?)?;
    assert_eq!([&history[0]["mode"], &history[1]["mode"]], ["Enforce", "Report"]);
    holds(&plugin.expect(0, &format!("logs {WORKER}"))?, &["User[alice]/ensure (notice): created"]);
    holds(&plugin.expect(0, "access --user alice")?, &["alice@example.com", " values ", "yes", WORKER]);
    let bob = BOB_KEY.split(' ').nth(2).context("the key has no comment")?;
    holds(&plugin.expect(0, &format!("access --key {bob}"))?, &["No login matches on the 1 node"]);
    holds(&plugin.dashboard()?.page(&format!("/nodes/{WORKER}"))?, &["User[alice]", "InSync"]);
    Ok(())
}

fn runs_pauses_and_resumes(test: &Test) -> Result<()> {
    let plugin = plugin(test)?;
    let check = json!({ "check": { "command": "false", "unless": "test -e /etc/repaired" } });
    let release = test.install(json!({
        "enforce": true,
        "nodeSelector": only_on(&[WORKER]),
        "hiera": { "fixture::execs": check },
    }))?;

    test.note("a halt shows, and resume tries again");
    release.wait_for_pool("default", "a halt", |pool| pool.is(ConditionKind::Halted))?;
    holds(&plugin.expect(0, "status")?, &["Halted", "ResourceFailed", "kubectl linuxaid resume"]);
    holds(&plugin.expect(1, "plan --wait --timeout 3m")?, &["1 node failed", "Exec[check]"]);
    test.run_on(WORKER, "touch /etc/repaired")?;
    holds(&plugin.expect(0, "resume")?, &["tried again"]);
    release.wait_for_pool("default", "the rollout to end", |pool| pool.is(ConditionKind::Ready))?;

    test.note("run's exit code is its result");
    test.run_on(WORKER, "rm /etc/repaired")?;
    holds(
        &plugin.expect(2, &format!("run {WORKER} --report-only --wait --timeout 3m"))?,
        &["Drifted", "> Exec[check]"],
    );
    holds(&plugin.expect(1, "run --all --wait --timeout 3m")?, &["Failed", "Exec[check]"]);

    test.note("logs -f follows a debug run to its end");
    test.run_on(WORKER, "touch /etc/repaired")?;
    plugin.expect(0, "run --pool default --debug")?;

    holds(&plugin.expect(0, &format!("logs -f {WORKER}"))?, &["(debug)", "Applied catalog"]);

    test.note("a pool and a node can be paused");
    plugin.expect(0, "pause")?;
    release.wait_for_pool("default", "the pause", |pool| pool.paused)?;
    plugin.expect(0, "resume")?;
    release.wait_for_pool("default", "its end", |pool| !pool.paused)?;
    plugin.expect(0, &format!("pause --node {WORKER}"))?;
    release.wait_for_report(WORKER, "the pause", |report| report.status.state == State::Skipped)?;
    holds(&plugin.expect(1, &format!("run {WORKER} --wait --timeout 3m"))?, &["Skipped", "Paused"]);
    plugin.expect(0, &format!("resume --node {WORKER}"))?;
    release.wait_for_report(WORKER, "its end", |report| report.status.state == State::InSync).map(drop)
}

fn plugin(test: &Test) -> Result<Plugin> {
    Ok(Plugin::new(cmd!(test.sh, "which kubectl-linuxaid").text()?, test.sh.var("KUBECONFIG")?))
}

#[track_caller]
fn holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
