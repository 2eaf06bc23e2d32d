//! A report says what really happened on the node, and Puppet reads what the values say.

use anyhow::{Result, ensure};
use linuxaid_core::metadata::job_name;
use linuxaid_core::reason::Reason;
use linuxaid_core::status::State;
use serde_json::json;

use crate::cluster::WORKER;
use crate::e2e::{RELEASE, Release, Scenario, Test, only_on};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("results::drift_and_compile_errors_are_told_apart", drift_and_compile_errors_are_told_apart),
    Scenario::new("results::puppet_outlives_its_pod", puppet_outlives_its_pod),
    Scenario::new("results::numbers_and_strings_reach_puppet_unchanged", numbers_and_strings_reach_puppet_unchanged),
];

fn drift_and_compile_errors_are_told_apart(test: &Test) -> Result<()> {
    test.run_on(WORKER, "echo wrong >/etc/role-kubeaid")?;
    let mut release =
        test.install(json!({ "nodeSelector": only_on(&[WORKER]), "hiera": { "common::system::userz": {} } }))?;
    let job_ends = |release: &Release, condition: &str| {
        let name = job_name(RELEASE, WORKER);
        release.kubectl(&["wait", "--timeout=60s", &format!("--for=condition={condition}"), "job", &name])
    };

    test.note("one wrong file is one change, although Puppet exits with 0");
    let drifted = release.ready()?.remove(WORKER).unwrap_or_default();
    assert_eq!(drifted.expect(State::Drifted, None)?.status.changes, Some(1));
    assert_eq!(drifted.changed(), ["File[/etc/role-kubeaid]"]);
    assert_eq!(drifted.details.last_run.unused_keys, ["common::system::userz"]);
    job_ends(&release, "Complete")?;

    test.note("a compile error is not hidden by the report of the run before");
    release.upgrade(json!({ "hiera": { "fixture::fail": "broken on purpose" } }))?;
    let failed = release.next_result(WORKER, &drifted)?;
    let message = &failed.expect(State::Failed, Some(Reason::CompileError))?.status.message;
    assert!(message.contains("broken on purpose"), "{message}");
    let error = &failed.details.last_run.errors[0];
    // Puppet places the error at the resource statement, and names the call within it in the message.
    assert_eq!((error.file.as_deref(), error.line), (Some("modules/role/manifests/kubeaid.pp"), Some(4)));
    assert!(error.message.contains("fixture/manifests/init.pp, line: 18"), "{error:?}");
    assert!(failed.changed().is_empty(), "{failed:?}");
    job_ends(&release, "Failed")?;
    assert!(release.job_log(WORKER)?.contains("broken on purpose"));
    Ok(())
}

fn puppet_outlives_its_pod(test: &Test) -> Result<()> {
    test.run_on(
        WORKER,
        r"mkdir -p /srv/slow/DEBIAN; cd /srv
        printf '%s\n' 'Package: slow' 'Version: 1' 'Architecture: all' 'Description: waits' >slow/DEBIAN/control
        printf '%s\n' '#!/bin/sh' 'echo >>/srv/installing' 'until [ -e /srv/go-on ]; do sleep 0.2; done' >slow/DEBIAN/postinst
        chmod 755 slow/DEBIAN slow/DEBIAN/postinst; dpkg-deb --build slow",
    )?;
    let release = test.install(json!({
        "enforce": true,
        "nodeSelector": only_on(&[WORKER]),
        "hiera": {
            "fixture::resources": { "package": { "slow": { "provider": "dpkg", "source": "/srv/slow.deb" } } },
            "fixture::execs": {
                "daemon": {
                    "command": "sleep 3600 >/dev/null 2>&1 & echo $! >/srv/daemon.pid",
                    "creates": "/srv/daemon.pid",
                    "require": "Package[slow]",
                },
            },
        },
    }))?;
    test.eventually("the package to begin to install", || test.run_on(WORKER, "test -e /srv/installing"))?;

    test.note("the pod is deleted while the package installs");
    release.kubectl(&["delete", "pods", "--now", "--selector=linuxaid-agents.obmondo.com/component=agent"])?;
    let lost = release.wait_for_report(WORKER, "a result", |report| report.run_id().is_some())?;
    lost.expect(State::Failed, Some(Reason::Interrupted))?;
    test.run_on(WORKER, "touch /srv/go-on")?;

    test.note("that same Puppet finishes, and its daemon outlives it");
    test.eventually("the daemon to start", || test.run_on(WORKER, "test -s /srv/daemon.pid"))?;
    release.request_run(WORKER)?;
    let next = release.wait_for_report(WORKER, "a good run", |report| report.status.state == State::InSync)?;
    ensure!(next.changed().is_empty(), "the first run left {:?} undone", next.changed());
    let proof = "kill -0 $(cat /srv/daemon.pid); wc -l </srv/installing; dpkg-query -Wf '${Status}' slow";
    assert_eq!(test.run_on(WORKER, proof)?, "1\ninstall ok installed");
    Ok(())
}

fn numbers_and_strings_reach_puppet_unchanged(test: &Test) -> Result<()> {
    let strings = ["no", "0644", "22:00:00", "::1", "2027-01-02", "🔑 café", "1e3", "null", "~"];
    let release = test.install(json!({
        "enforce": true,
        "nodeSelector": only_on(&[WORKER]),
        "agentJob": { "ttlSecondsAfterFinished": 1_209_600 },
        "hiera": {
            "common::system::users": { "alice": { "uid": 1_000_000 } },
            "fixture::echo": [1_000_000, 1_209_600, true, strings],
        },
    }))?;
    release.ready()?;
    let quoted = strings.map(|text| format!("'{text}'")).join(", ");
    let expected = format!("1000000\n[1000000, 1209600, true, [{quoted}]]");
    assert_eq!(test.run_on(WORKER, "id -u alice; cat /etc/fixture-echo")?, expected);
    test.until("the Job's time to live", || Ok(release.job(WORKER)?["spec"]["ttlSecondsAfterFinished"] == 1_209_600))
}
