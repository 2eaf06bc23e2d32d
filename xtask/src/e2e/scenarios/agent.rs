//! A node without an agent gets one through its real package manager, from a signed repository.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use axum::extract::State as Root;
use axum::http::{StatusCode, Uri};
use linuxaid_core::reason::Reason;
use linuxaid_core::status::State;
use serde_json::json;
use xshell::cmd;

use crate::cluster::{GATEWAY, WORKER};
use crate::e2e::{Release, Report, Scenario, Test, only_on};
use crate::process::Capture;

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("agent::is_installed_by_apt", is_installed_by_apt),
    Scenario::new("agent::is_installed_by_dnf", |test| is_installed_from_rpms(test, "rocky", "9.6")),
    Scenario::new("agent::is_installed_by_zypper", |test| is_installed_from_rpms(test, "sles", "15.6")),
    Scenario::new("agent::packages_wait_for_the_lock_and_restart_nothing", packages_wait_and_restart_nothing),
];

/// Runs the script that makes /srv/repo, with the key that signed it and /srv/wrong.asc, which did not.
fn publish(test: &Test, format: &str) -> Result<()> {
    let script = test.sh.read_file("xtask/node/publish-agent")?;
    test.run_on(WORKER, &format!("set -- {format}\n{script}")).map(drop)
}

/// Until the next reset, the worker's agent is a link to nothing. A removed file can come back on an overlay.
fn hide_agent(test: &Test) -> Result<()> {
    test.run_on(WORKER, "cp /usr/bin/puppet{,.hidden}; ln -sfT /nonexistent /usr/bin/puppet").map(drop)
}

fn expect_refusal(test: &Test, release: &Release) -> Result<Report> {
    let refused = release.next_result(WORKER, &Report::default())?;
    let message = &refused.expect(State::Failed, Some(Reason::AgentInstallFailed))?.status.message;
    assert!(
        ["ignature verification failed", "GPG check FAILED"].iter().any(|words| message.contains(words)),
        "{message}"
    );
    test.run_on(WORKER, "test ! -e /opt/puppetlabs/puppet/bin/puppet")?;
    Ok(refused)
}

fn is_installed_by_apt(test: &Test) -> Result<()> {
    publish(test, "deb")?;
    let serve = r#"cd /srv; openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout tls.key -out tls.crt
        cp -R repo responses
        for file in $(cd repo; find . -type f); do
          printf 'HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %s\r\n\r\n' $(stat -c %s repo/$file) |
            cat - repo/$file >responses/$file
        done
        systemd-run --quiet --working-directory responses \
          openssl s_server -quiet -HTTP -accept 127.0.0.1:8443 -cert /srv/tls.crt -key /srv/tls.key
        cat tls.crt"#;
    let authority = test.run_on(WORKER, serve)?;
    let inventory = || test.run_on(WORKER, "dpkg-query -W; find /etc/apt -type f");
    let before = inventory()?;
    hide_agent(test)?;
    let mut release = test.install(json!({
        "nodeSelector": only_on(&[WORKER]),
        "caBundle": authority,
        "openvox": {
            "repository": "https://localhost:8443",
            "version": "8.1.0",
            "signingKey": test.run_on(WORKER, "cat /srv/wrong.asc")?,
        },
    }))?;
    let refused = expect_refusal(test, &release)?;

    test.note("with the repository's own key, the install waits for the lock");
    hold_dpkg_lock(test)?;
    release.upgrade(json!({ "openvox": { "signingKey": null } }))?;
    test.eventually("the run to wait", || {
        ensure!(release.job_log(WORKER)?.contains("Waiting for the package manager's lock"), "it does not");
        Ok(())
    })?;
    test.run_on(WORKER, "systemctl stop lock-holder")?;
    release.next_result(WORKER, &refused)?.expect(State::Drifted, None)?;
    let after = inventory()?;
    assert_eq!(Vec::from_iter(after.lines().filter(|line| !before.contains(line))), ["openvox-agent\t8.1.0-1"]);
    assert_eq!(test.run_on(WORKER, "systemctl is-enabled puppet || true")?, "disabled");
    Ok(())
}

/// The worker passes for another system, and reaches the repository only through a proxy.
fn is_installed_from_rpms(test: &Test, id: &str, version: &str) -> Result<()> {
    publish(test, "rpm")?;
    let directory = tempfile::tempdir()?;
    let root = directory.path();
    cmd!(test.sh, "docker cp {WORKER}:/srv/repo/. {root}").text()?;
    let runtime = tokio::runtime::Runtime::new()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind((GATEWAY, 0)))?;
    let proxy = format!("http://{}", listener.local_addr()?);
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(serve).with_state(root.to_owned())).into_future());

    let disguise = format!("printf 'ID={id}\\nVERSION_ID={version}\\n' >/srv/os; ln -sfT /srv/os /etc/os-release");
    test.run_on(WORKER, &disguise)?;
    hide_agent(test)?;
    let key = |path: &str| test.run_on(WORKER, &format!("cat {path}"));
    let mut release = test.install(json!({
        "nodeSelector": only_on(&[WORKER]),
        "proxy": { "http": proxy, "noProxy": GATEWAY },
        "openvox": { "repository": "http://packages.example", "version": "8.1.0", "signingKey": key("/srv/wrong.asc")? },
    }))?;
    let refused = expect_refusal(test, &release)?;
    release.upgrade(json!({ "openvox": { "signingKey": key("/srv/repo/GPG-KEY-openvox.pub")? } }))?;
    release.next_result(WORKER, &refused)?.expect(State::Drifted, None)?;
    assert_eq!(test.run_on(WORKER, "cat /opt/puppetlabs/version")?, "8.1.0");
    Ok(())
}

async fn serve(Root(root): Root<PathBuf>, uri: Uri) -> Result<Vec<u8>, StatusCode> {
    if uri.host() != Some("packages.example") || uri.path().contains("..") {
        return Err(StatusCode::FORBIDDEN);
    }
    tokio::fs::read(root.join(uri.path().trim_start_matches('/'))).await.map_err(|_| StatusCode::NOT_FOUND)
}

fn packages_wait_and_restart_nothing(test: &Test) -> Result<()> {
    publish(test, "deb")?;
    test.run_on(
        WORKER,
        r#"cp /srv/repo/openvox-keyring.gpg /etc/apt/trusted.gpg.d; rm -f /etc/apt/sources.list.d/*
        echo 'deb file:/srv/repo debian13 openvox8' >/etc/apt/sources.list; apt-get update
        echo '$nrconf{restart} = "a";' >/etc/needrestart/conf.d/automatic.conf
        cp /usr/bin/sleep /usr/local/bin; systemd-run --quiet --service-type exec --unit outdated /usr/local/bin/sleep 600
        cp --remove-destination /usr/bin/sleep /usr/local/bin
        needrestart -b -l -r l | grep -x 'NEEDRESTART-SVC: outdated.service'"#,
    )?;
    let identities = "systemctl show -p MainPID containerd kubelet outdated; stat -c %i /var/lib/dpkg/lock-frontend";
    let before = test.run_on(WORKER, identities)?;
    hold_dpkg_lock(test)?;
    let release = test.install(json!({
        "enforce": true,
        "nodeSelector": only_on(&[WORKER]),
        "hiera": { "fixture::resources": { "package": { "openvox-agent": {} } } },
    }))?;
    let waiting = "ps -C apt-get -o etimes= | awk '$1 >= 3' | grep .";
    test.eventually("Puppet's apt-get to wait", || test.run_on(WORKER, waiting))?;
    test.run_on(WORKER, "systemctl stop lock-holder")?;
    let report = release.next_result(WORKER, &Report::default())?;
    assert!(report.expect(State::InSync, None)?.changed().contains(&"Package[openvox-agent]"));
    assert_eq!(test.run_on(WORKER, identities)?, before);
    Ok(())
}

/// apt runs its hooks with the lock held.
fn hold_dpkg_lock(test: &Test) -> Result<()> {
    let hold = "systemd-run --quiet --unit lock-holder \
          apt-get -y -o 'DPkg::Pre-Invoke::=touch /srv/locked; sleep 600' install /srv/repo/openvox-agent_8.2.0.deb
        timeout 60 sh -c 'until [ -e /srv/locked ]; do sleep 0.2; done'";
    test.run_on(WORKER, hold).map(drop)
}
