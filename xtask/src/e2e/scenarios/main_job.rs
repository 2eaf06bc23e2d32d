//! From Helm values to changes on the nodes, proven on the nodes themselves.

use anyhow::{Result, ensure};
use linuxaid_core::status::State;
use serde_json::{Value, json};

use crate::cluster::{NAMESPACE, NODES, WORKER, WORKER2, git_server};
use crate::e2e::{ALICE_KEY, Scenario, Test, expect_all, only_on};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("main_job::reports_enforces_and_corrects_drift", reports_enforces_and_corrects_drift),
    Scenario::new("main_job::follows_the_values_until_uninstalled", follows_the_values_until_uninstalled),
];

fn reports_enforces_and_corrects_drift(test: &Test) -> Result<()> {
    test.kubectl(&["cordon", WORKER2])?;
    let values: Value = serde_yaml::from_str(&test.sh.read_file("fixtures/demo-values.yaml")?)?;
    let mut release = test.install(values)?;

    test.note("report-only changes nothing, not even the role's file with noop => false");
    let reports = release.ready()?;
    expect_all(&reports, &NODES, State::Drifted)?;
    for node in NODES {
        let changed = reports[node].changed();
        assert!(changed.contains(&"User[alice]") && changed.contains(&"File[/etc/role-kubeaid]"), "{changed:?}");
        let traces = "id alice || :; ls -d /etc/{role-kubeaid,sudoers.d/alice,systemd/system/heartbeat.service} || :";
        assert_eq!(test.run_on(node, traces)?, "");
    }
    let key = "/etc/puppetlabs/puppet/ssl/private_keys/kind.example.pem";
    assert_eq!(
        test.run_on(WORKER, &format!("test -e /etc/obmondo/opensource-mode; stat -c '%a %U' {key}"))?,
        "600 root"
    );

    test.note("enforcing reaches the control plane and the cordoned node too");
    release.upgrade(json!({ "enforce": true }))?;
    expect_all(&release.ready()?, &NODES, State::InSync)?;
    let proof = "cat ~alice/.ssh/authorized_keys; runuser -u alice -- sudo -n id -u; cat /etc/motd /etc/role-kubeaid
        systemctl is-active heartbeat";
    let managed = format!("{ALICE_KEY}\n0\nThis node is managed by linuxaid-agents.\nfrom the control repo\nactive");
    for node in NODES {
        assert_eq!(test.run_on(node, proof)?, managed);
    }

    test.note("the next run changes nothing, or corrects what drifted");
    test.run_on(WORKER2, "echo changed >/etc/motd; systemctl stop heartbeat")?;
    let drifted = release.report(WORKER2)?;
    release.request_run(WORKER2)?;
    assert_eq!(release.run(WORKER)?.expect(State::InSync, None)?.status.changes, Some(0));
    let corrected = release.next_result(WORKER2, &drifted)?;
    assert_eq!(corrected.expect(State::InSync, None)?.changed(), ["File[/etc/motd]", "Service[heartbeat.service]"]);
    assert_eq!(test.run_on(WORKER2, proof)?, managed);
    Ok(())
}

fn follows_the_values_until_uninstalled(test: &Test) -> Result<()> {
    test.put_secret(NAMESPACE, "git", json!({ "token": git_server::TOKEN }))?;
    let mut release = test.install(json!({
        "enforce": true,
        "nodeSelector": only_on(&[WORKER]),
        "controlRepo": { "url": test.repo.private_url(), "secretName": "git" },
        "agentJob": { "ttlSecondsAfterFinished": 2 },
        "hiera": { "classes": ["role::storage"], "fixture::greeting": "from the values" },
    }))?;

    test.note("classes replaces the role, our data beats the repo's, and nodeSelector excludes");
    let reports = release.ready()?;
    expect_all(&reports, &[WORKER], State::InSync)?;
    assert_eq!(test.run_on(WORKER, "grep -H '' /etc/role-*")?, "/etc/role-storage:from the values");
    test.run_on(WORKER2, "test ! -e /opt/obmondo")?;

    test.note("the Job goes after its time to live, and the result stays");
    test.until("the Job to go", || Ok(release.jobs()?.is_empty()))?;
    assert_eq!(release.report(WORKER)?.run_id(), reports[WORKER].run_id());

    test.note("runs repeat at the interval");
    release.upgrade(json!({ "interval": "10s", "agentJob": { "ttlSecondsAfterFinished": 600 } }))?;
    release.next_result(WORKER, &reports[WORKER])?;

    test.note("uninstalling stops runs and leaves the changes");
    release.uninstall()?;
    test.eventually("the Jobs, pods and revisions to go", || {
        let left = release.kubectl(&["get", "jobs,pods,secrets", "--output=name"])?;
        ensure!(left == "secret/git\nsecret/obmondo-clientcert", "there are {left}");
        Ok(())
    })?;
    assert_eq!(test.run_on(WORKER, "cat /etc/role-storage")?, "from the values");
    Ok(())
}
