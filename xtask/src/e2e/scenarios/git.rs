//! Private control repos, and servers that change or go away, through the chart.

use anyhow::{Result, ensure};
use linuxaid_core::status::{ConditionKind, State};
use linuxaid_core::{reason::Reason, status::ConditionReason};
use serde_json::json;

use crate::cluster::control_repo::BRANCH;
use crate::cluster::{NAMESPACE, WORKER, git_server};
use crate::e2e::ssh::CLIENT as SERVER;
use crate::e2e::{Release, Scenario, Test, expect_all, only_on};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("git::a_token_reaches_the_repo_and_its_modules", a_token_reaches_the_repo_and_its_modules),
    Scenario::new("git::ssh_checks_the_host_and_the_signer", ssh_checks_the_host_and_the_signer),
];

fn a_token_reaches_the_repo_and_its_modules(test: &Test) -> Result<()> {
    let url = test.repo.private_url();
    test.repo.git(&["switch", "--orphan", "module"])?;
    let module = |text: &str| format!("class motd {{ file {{ '/etc/motd': content => '{text}' }} }}");
    test.repo.commit(&[("manifests/init.pp", &module("first"))])?;
    test.repo.git(&["switch", BRANCH])?;
    test.repo.commit(&[("Puppetfile", &format!("mod 'motd', git: '{url}', branch: 'module'"))])?;
    test.put_secret(NAMESPACE, "git", json!({ "token": "an-expired-token" }))?;
    let mut release = test.install(json!({
        "enforce": true,
        "nodeSelector": only_on(&[WORKER]),
        "controlRepo": { "url": url, "ref": BRANCH, "secretName": "git", "pollInterval": "2s" },
        "hiera": { "classes": ["motd"] },
    }))?;

    test.note("a wrong token is one clear error, and a corrected Secret needs no upgrade");
    expect_ref_problem(&release, Reason::GitAuthFailed, "refused access")?;
    assert!(release.jobs()?.is_empty());
    test.put_secret(NAMESPACE, "git", json!({ "token": format!("{}\n", git_server::TOKEN) }))?;
    let first = release.ready()?;
    expect_all(&first, &[WORKER], State::InSync)?;
    assert_eq!(test.run_on(WORKER, "cat /etc/motd")?, "first");

    test.note("a force-push to the module is a new revision");
    test.repo.git(&["switch", "module"])?;
    test.repo.git(&["update-ref", "-d", "HEAD"])?;
    test.repo.commit(&[("manifests/init.pp", &module("second"))])?;
    let second = release.next_result(WORKER, &first[WORKER])?;
    assert_ne!(second.status.revision, first[WORKER].status.revision);
    assert_eq!(test.run_on(WORKER, "cat /etc/motd")?, "second");

    test.note("a ref that does not exist is named");
    release.upgrade(json!({ "controlRepo": { "ref": "v9.9.9" } }))?;
    expect_ref_problem(&release, Reason::RefNotFound, "v9.9.9")
}

fn ssh_checks_the_host_and_the_signer(test: &Test) -> Result<()> {
    let (deploy, signer) = (test.new_key("deploy", "ed25519")?, test.new_key("signer", "ed25519")?);
    let (address, source) = (test.address(SERVER)?, test.repo.url());
    let git = "git -C /srv/control -c user.name=xtask -c user.email=xtask@example.com -c gpg.format=ssh";
    let new_host_key = "rm -f /srv/host; ssh-keygen -q -N '' -t ecdsa -f /srv/host";
    let start = "systemd-run --collect --unit git-sshd /usr/sbin/sshd -D -p 2222 -f /srv/sshd_config";
    let script = format!(
        "git clone -q {source} /srv/control; {git} -c user.signingKey={} commit -q --allow-empty -S -m Signed
        printf 'HostKey /srv/host\nPidFile none\nAuthorizedKeysFile {}.pub\n' >/srv/sshd_config
        {new_host_key}; {start}",
        signer.path, deploy.path
    );
    test.run_on(SERVER, &script)?;
    let scan = format!("ssh-keyscan -H -t ecdsa -p 2222 {address} 2>/dev/null");
    let known_hosts = test.eventually("sshd to start", || test.run_on(SERVER, &scan))?;
    test.put_secret(NAMESPACE, "git", json!({ "ssh-privatekey": deploy.private()? }))?;
    let mut release = test.install(json!({
        "nodeSelector": only_on(&[WORKER]),
        "controlRepo": {
            "url": format!("ssh://root@{address}:2222/srv/control"), "ref": BRANCH, "secretName": "git",
            "knownHosts": known_hosts, "allowedSigners": [signer.public], "pollInterval": "2s",
        },
    }))?;
    expect_all(&release.ready()?, &[WORKER], State::Drifted)?;

    test.note("with the server down, a node that has the commit runs");
    test.run_on(SERVER, "systemctl stop git-sshd")?;
    expect_ref_problem(&release, Reason::GitError, "Cannot fetch")?;
    let earlier = release.run(WORKER)?;
    earlier.expect(State::Drifted, None)?;

    test.note("a changed host key is refused until the values name it");
    test.run_on(SERVER, &format!("{new_host_key}; {start}"))?;
    expect_ref_problem(&release, Reason::GitHostUntrusted, "has changed")?;

    test.note("none of an unsigned commit runs");
    let script = format!(
        "echo \"generate('/usr/bin/touch', '/etc/ran')\" >/srv/control/manifests/site.pp; {git} commit -qam Unsigned"
    );
    test.run_on(SERVER, &script)?;
    release.upgrade(json!({ "controlRepo": { "knownHosts": test.run_on(SERVER, &scan)? } }))?;
    release.wait_for_report(WORKER, "a refusal", |report| report.status.reason == Some(Reason::BadSignature))?;
    test.run_on(WORKER, "test ! -e /etc/ran").map(drop)
}

fn expect_ref_problem(release: &Release, reason: Reason, words: &str) -> Result<()> {
    let pool = release.wait_for_pool("default", &format!("RefResolved to say {reason}"), |pool| {
        pool.condition(ConditionKind::RefResolved)
            .is_some_and(|condition| condition.reason == ConditionReason::Obstacle(reason))
    })?;
    let message = pool.status.condition(ConditionKind::RefResolved).map_or("", |condition| &condition.message);
    ensure!(message.contains(words), "{message}");
    Ok(())
}
