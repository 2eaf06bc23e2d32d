//! A run is safe on a host that has a life of its own: administrators, full disks, hung and killed processes.

use anyhow::Result;
use linuxaid_core::reason::Reason;
use linuxaid_core::status::State;
use serde_json::json;

use crate::cluster::{CERTNAME, NAMESPACE, WORKER};
use crate::e2e::{Report, Scenario, Test, only_on};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("host::its_administrator_is_obeyed", its_administrator_is_obeyed),
    Scenario::new("host::hung_and_killed_runs_leave_nothing", hung_and_killed_runs_leave_nothing),
    Scenario::new("host::a_full_disk_and_local_edits_do_no_harm", a_full_disk_and_local_edits_do_no_harm),
    Scenario::new("host::the_certificate_is_checked_and_rotated", the_certificate_is_checked_and_rotated),
];

const CODE: &str = "/opt/obmondo/openvox/code/environments/main";

fn its_administrator_is_obeyed(test: &Test) -> Result<()> {
    let conf = "/etc/puppetlabs/puppet/puppet.conf";
    let settings = "[main]\nnoop = true\nsplay = true\nsplaylimit = 1h";
    test.run_on(
        WORKER,
        &format!(
            "mkdir -p /etc/puppetlabs/puppet; echo '{settings}' | tee {conf} >/etc/puppet/puppet.conf
            puppet agent --disable 'swapping a disk'"
        ),
    )?;
    let release = test.install(json!({ "enforce": true, "nodeSelector": only_on(&[WORKER]) }))?;
    let disabled = release.next_result(WORKER, &Report::default())?;
    let message = &disabled.expect(State::Skipped, Some(Reason::DisabledOnHost))?.status.message;
    assert!(message.contains("swapping a disk"), "{message}");

    test.note("a host with a Puppet server is left alone too");
    test.run_on(WORKER, &format!("puppet agent --enable; echo 'server = puppet.example' >>{conf}"))?;
    release.run(WORKER)?.expect(State::Skipped, Some(Reason::ManagedByServer))?;
    assert_eq!(test.run_on(WORKER, "ls -A /opt/obmondo")?, "");

    test.note("the host's noop and splay are neither used nor overwritten");
    test.run_on(WORKER, &format!("sed -i /server/d {conf}"))?;
    release.request_run(WORKER)?;
    let enforced = release.wait_for_report(WORKER, "a good run", |report| report.status.state == State::InSync)?;
    assert_eq!(enforced.changed(), ["File[/etc/role-kubeaid]"]);
    assert_eq!(test.run_on(WORKER, &format!("cat {conf}"))?, settings);
    Ok(())
}

fn hung_and_killed_runs_leave_nothing(test: &Test) -> Result<()> {
    let hang = "setsid sleep 3600 >/dev/null 2>&1 & echo $! $PPID >/srv/pids; wait";
    let mut release = test.install(json!({
        "enforce": true,
        "nodeSelector": only_on(&[WORKER]),
        "agentJob": { "activeDeadlineSeconds": 25 },
        "hiera": { "fixture::execs": { "hang": { "command": hang, "creates": "/srv/calm" } } },
    }))?;
    let hanging = || test.eventually("the command to hang", || test.run_on(WORKER, "grep ' ' /srv/pids"));
    let expect_gone = |pids: &str| {
        let script = format!("if ps -o stat= -p '{pids}' | grep -v Z; then exit 1; fi; rm /srv/pids");
        test.eventually("Puppet and its child to be gone", || test.run_on(WORKER, &script))
    };

    let pids = hanging()?;
    assert_eq!(test.run_on(WORKER, &format!("ps -o ni= -p '{pids}' | xargs"))?, "10 10");
    release.next_result(WORKER, &Report::default())?.expect(State::Failed, Some(Reason::TimedOut))?;
    expect_gone(&pids)?;

    test.note("the next revision's Puppet is killed outright");
    let timed_out = release.report(WORKER)?;
    release.upgrade(json!({ "hiera": { "fixture::greeting": "second" } }))?;
    let pids = hanging()?;
    test.run_on(WORKER, "read -r _ puppet </srv/pids; touch /srv/calm; kill -KILL $puppet")?;
    release.next_result(WORKER, &timed_out)?.expect(State::Failed, Some(Reason::PuppetIncomplete))?;
    expect_gone(&pids)?;

    test.note("no lock is left behind");
    release.upgrade(json!({ "hiera": { "fixture::greeting": "third" } }))?;
    release.ready()?[WORKER].expect(State::InSync, None).map(drop)
}

fn a_full_disk_and_local_edits_do_no_harm(test: &Test) -> Result<()> {
    test.run_on(WORKER, "mkdir -p /opt/obmondo; mount -t tmpfs -o size=8m,mode=755 small /opt/obmondo")?;
    let mut release = test.install(json!({
        "enforce": true,
        "nodeSelector": only_on(&[WORKER]),
        "controlRepo": { "ref": "main" },
        "hiera": { "fixture::greeting": "first" },
    }))?;
    let good = release.next_result(WORKER, &Report::default())?;
    good.expect(State::InSync, None)?;
    let checksums =
        format!("find {CODE} /opt/obmondo/openvox/data -type f -not -path '*/.git/*' | sort | xargs md5sum");
    let whole = test.run_on(WORKER, &checksums)?;

    test.note("new data, then new code, find the disk full");
    test.run_on(WORKER, "cat /dev/zero >/opt/obmondo/filler || true")?;
    release.upgrade(json!({ "hiera": { "fixture::greeting": "second" } }))?;
    let full = release.next_result(WORKER, &good)?;
    let message = &full.expect(State::Failed, Some(Reason::HostError))?.status.message;
    assert!(message.contains("No space left"), "{message}");
    let commit = test.repo.commit(&[("data/more.yaml", "{}")])?;
    let tried = |report: &Report| report.status.last_run.iter().any(|run| run.assignment.commit.as_str() == commit);
    release
        .wait_for_report(WORKER, "a run of the new commit", tried)?
        .expect(State::Failed, Some(Reason::HostError))?;
    assert_eq!(test.run_on(WORKER, &checksums)?, whole);

    test.note("with room again the node recovers, and edits in the checkout are undone first");
    let edit = format!("echo 'fail(\"edited\")' | tee {CODE}/manifests/added.pp >>{CODE}/manifests/site.pp");
    test.run_on(WORKER, &format!("mount -o remount,size=16m /opt/obmondo; {edit}"))?;
    release.request_run(WORKER)?;
    release.wait_for_report(WORKER, "recovery", |report| tried(report) && report.status.state == State::InSync)?;
    assert_eq!(test.run_on(WORKER, "cat /etc/role-kubeaid")?, "second");

    test.note("a converged run writes none of our files");
    release.ready()?;
    test.run_on(WORKER, "touch /srv/before")?;
    release.run(WORKER)?.expect(State::InSync, None)?;
    let written = "find /opt/obmondo /etc/puppetlabs /etc/obmondo -type f -cnewer /srv/before -printf '%f\\n'";
    assert_eq!(test.run_on(WORKER, written)?, "state.yaml");
    Ok(())
}

fn the_certificate_is_checked_and_rotated(test: &Test) -> Result<()> {
    let issue = |name: &str, days: u32| {
        let request =
            format!("openssl req -x509 -newkey ed25519 -nodes -subj /CN={name} -days {days} -keyout /srv/key");
        anyhow::Ok((test.run_on(WORKER, &request)?, test.run_on(WORKER, "cat /srv/key")?))
    };
    let store = |certificate: &str, key: &str| {
        test.put_secret(NAMESPACE, "obmondo-clientcert", json!({ "tls.crt": certificate, "tls.key": key }))
    };
    let ((foreign, foreign_key), (certificate, key)) = (issue("other.example", 365)?, issue(CERTNAME, 10)?);
    store(&foreign, &foreign_key)?;
    let release = test.install(json!({ "nodeSelector": only_on(&[WORKER]) }))?;
    let refused = |words: &str| {
        let report = release.wait_for_report(WORKER, words, |report| report.status.message.contains(words))?;
        report.expect(State::Failed, Some(Reason::InvalidCertificate)).map(drop)
    };
    refused("is for \"other.example\"")?;
    store(&certificate, &foreign_key)?;
    refused("is not the key of")?;

    test.note("a good Secret reaches the node by itself, and its expiry is near");
    store(&certificate, &key)?;
    let good = release.wait_for_report(WORKER, "a good run", |report| report.status.state == State::Drifted)?;
    let warnings = good.details.last_run.warnings;
    assert!(warnings.iter().any(|warning| warning.contains("certificate expires on")), "{warnings:?}");
    let path = format!("/etc/puppetlabs/puppet/ssl/private_keys/{CERTNAME}.pem");
    assert_eq!(test.run_on(WORKER, &format!("stat -c '%a %U' {path}; cat {path}"))?, format!("600 root\n{key}"));
    Ok(())
}
