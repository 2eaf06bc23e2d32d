//! Revoked keys, which wait for nothing and stay revoked.

use anyhow::Result;
use linuxaid_core::status::State;
use serde_json::json;
use xshell::cmd;

use crate::cluster::{NAMESPACE, RELEASE, WORKER};
use crate::e2e::{Scenario, Test, expect_all, only_on};
use crate::process::Capture;

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("revocation::outlives_a_rollback_and_a_reinstall", outlives_a_rollback_and_a_reinstall),
    Scenario::new("revocation::waits_for_no_run_and_no_revision", waits_for_no_run_and_no_revision),
];

fn outlives_a_rollback_and_a_reinstall(test: &Test) -> Result<()> {
    let (lost, kept) = (test.new_key("lost", "ed25519")?, test.new_key("kept", "ed25519")?);
    let users = json!({ "alice": { "ssh_authorized_keys": [lost.public, kept.public] } });
    let values =
        json!({ "enforce": true, "nodeSelector": only_on(&[WORKER]), "hiera": { "common::system::users": users } });
    let mut release = test.install(values)?;
    expect_all(&release.ready()?, &[WORKER], State::InSync)?;
    let logins = || anyhow::Ok([lost.opens("alice", WORKER)?, kept.opens("alice", WORKER)?]);
    assert_eq!(logins()?, [true, true]);

    test.note("revoked in the values, then rolled back");
    release.upgrade(json!({ "revokedKeys": [lost.public] }))?;
    release.ready()?;
    cmd!(test.sh, "helm rollback {RELEASE} 1 --namespace {NAMESPACE} --force-conflicts").text()?;
    release.ready()?;
    release.run(WORKER)?.expect(State::InSync, None)?;
    assert_eq!(logins()?, [false, true]);

    test.note("installed afresh");
    release.uninstall()?;
    test.until("the Secrets gone", || Ok(!release.kubectl(&["get", "secrets"])?.contains("-salt")))?;
    release.upgrade(json!({ "revokedKeys": null, "hiera": { "fixture::greeting": "again" } }))?;
    release.ready()?;
    assert_eq!((test.run_on(WORKER, "cat /etc/role-kubeaid")?.as_str(), logins()?), ("again", [false, true]));

    test.note("unrevoked");
    release.kubectl(&["linuxaid", "unrevoke", &lost.public])?;
    test.until("the key back", || lost.opens("alice", WORKER))
}

fn waits_for_no_run_and_no_revision(test: &Test) -> Result<()> {
    let (first, second) = (test.new_key("first", "ed25519")?, test.new_key("second", "ed25519")?);
    let put = format!(
        "mkdir -p /root/.ssh; printf '%s\\n' '{}' '{}' >>/root/.ssh/authorized_keys",
        first.public, second.public
    );
    test.run_on(WORKER, &put)?;

    test.note("the pool's ref is mistyped");
    let values = json!({ "enforce": true, "nodeSelector": only_on(&[WORKER]), "controlRepo": { "ref": "mian" } });
    let mut release = test.install(values)?;
    release.wait_for_report(WORKER, "the ref's error", |report| report.status.state == State::Failed)?;
    let said = release.kubectl(&["linuxaid", "revoke", &first.public, "--timeout=2m"])?;
    assert!(said.contains("Gone"), "{said}");
    assert_eq!([first.opens("root", WORKER)?, second.opens("root", WORKER)?], [false, true]);

    test.note("a run hangs, and puts the key back before it ends");
    let command = format!(
        "touch /srv/begun; until test -e /srv/go; do sleep 1; done; echo '{}' >>/root/.ssh/authorized_keys",
        second.public
    );
    let hiera = json!({ "fixture::execs": { "hang": { "command": command, "unless": "test -e /srv/go" } } });
    release.upgrade(json!({ "controlRepo": { "ref": "main" }, "hiera": hiera }))?;
    test.eventually("the run", || test.run_on(WORKER, "test -e /srv/begun"))?;
    release.kubectl(&["linuxaid", "revoke", &second.public, "--no-wait"])?;
    test.until("the key gone beside the run", || Ok(!second.opens("root", WORKER)?))?;
    assert!(release.report(WORKER)?.status.last_run.is_none());
    test.run_on(WORKER, "touch /srv/go")?;
    let said = release.kubectl(&["linuxaid", "revoke", &second.public, "--timeout=2m"])?;
    assert!(said.contains("Gone") && !second.opens("root", WORKER)?, "{said}");
    Ok(())
}
