//! Who can log in, and revoking keys, checked with real `ssh` logins.

use std::time::Instant;

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use linuxaid_core::inventory::Management;
use linuxaid_core::reason::Reason;
use linuxaid_core::status::{ConditionKind, PoolStatus, Revocation, State};
use serde_json::{Value, json};

use crate::cluster::control_repo::TAG;
use crate::cluster::{CONTROL_PLANE, NODES, WORKER, WORKER2};
use crate::e2e::ssh::CLIENT;
use crate::e2e::{Scenario, Test, expect_all, only_on, window_in};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("access::a_revoked_key_goes_everywhere_at_once", a_revoked_key_goes_everywhere_at_once),
    Scenario::new("access::awkward_key_files_are_read_as_sshd_does", awkward_key_files_are_read_as_sshd_does),
    Scenario::new("access::sessions_end_and_other_ways_are_named", sessions_end_and_other_ways_are_named),
];

fn a_revoked_key_goes_everywhere_at_once(test: &Test) -> Result<()> {
    let (lost, kept) = (test.new_key("lost", "ed25519")?, test.new_key("kept", "ed25519")?);
    let unmanaged = format!("# by hand\nno-pty {}\n{}", lost.public, kept.public);
    for node in NODES {
        let script = format!(
            "useradd --create-home legacy; install -d -o legacy -m 700 ~legacy/.ssh
            echo '{unmanaged}' | install -o legacy -g users -m 640 /dev/stdin ~legacy/.ssh/authorized_keys"
        );
        test.run_on(node, &script)?;
    }
    let manifest = "if find_file('/etc/broken') { fail('This node is broken') }\ninclude role::kubeaid\n";
    test.repo.commit(&[("manifests/site.pp", manifest)])?;
    test.repo.tag(TAG)?;
    let admin = json!({ "common::system::users": { "admin": { "ssh_authorized_keys": [lost.public, kept.public] } } });
    let mut release = test.install(json!({
        "enforce": true,
        "pools": [{ "name": "workers", "nodeSelector": only_on(&[WORKER, WORKER2]), "hiera": admin }],
    }))?;
    expect_all(&release.ready()?, &NODES, State::InSync)?;
    let logins = NODES.map(|node| ("legacy", node)).into_iter().chain([("admin", WORKER), ("admin", WORKER2)]);
    for (user, node) in logins.clone() {
        assert!(lost.opens(user, node)?, "{user}@{node}");
    }

    test.note("the window closes, a change waits for approval, and Puppet fails on one node");
    test.run_on(WORKER2, "touch /etc/broken")?;
    release.upgrade(json!({
        "rollout": { "approval": "manual", "windows": [window_in(SignedDuration::from_hours(6))] },
        "hiera": { "fixture::echo": "not approved" },
    }))?;
    let waits = |pool: &PoolStatus| {
        let reason = pool.condition(ConditionKind::Progressing).map(|condition| condition.reason.to_string());
        let reason = reason.as_deref();
        reason == Some("AwaitingApproval") && pool.next_window.is_some()
    };
    for pool in ["workers", "default"] {
        release.wait_for_pool(pool, "a finished preview", |pool| {
            waits(pool) && pool.counts.unplanned + pool.counts.running == 0
        })?;
    }
    release.show("linuxaid access")?;

    test.note("revoking");
    let started = Instant::now();
    release.upgrade(json!({ "revokedKeys": [lost.public] }))?;
    let encoded = lost.public.split(' ').nth(1).unwrap_or_default();
    for node in NODES {
        test.eventually("the key to go", || test.run_on(node, &format!("! grep -qrF {encoded} /home")))?;
    }
    let gone = started.elapsed();
    for pool in ["workers", "default"] {
        release.wait_for_pool(pool, "confirmation", |pool| {
            pool.revocation.as_ref().is_some_and(|it| it.remaining + it.unconfirmed + it.other_way == 0)
        })?;
    }
    test.note(&format!(
        "from helm upgrade: gone from the last node in {gone:.1?}, confirmed in {:.1?}",
        started.elapsed()
    ));

    for (user, node) in logins {
        assert_eq!((lost.opens(user, node)?, kept.opens(user, node)?), (false, true), "{user}@{node}");
    }
    for node in NODES {
        let file = test.run_on(node, "test ! -e /etc/fixture-echo; cd ~legacy/.ssh; stat -c '%U %G %a' *; cat *")?;
        assert_eq!(file, format!("legacy users 640\n# by hand\n{}", kept.public));
    }
    let broken = release.wait_for_report(WORKER2, "Puppet to fail", |report| report.status.state == State::Failed)?;
    broken.expect(State::Failed, Some(Reason::CompileError))?;
    assert_eq!(release.report(CONTROL_PLANE)?.status.revocation, Some(Revocation::Gone));
    release.wait_for_pool("workers", "the change to wait still", waits)?;
    let found = release.kubectl(&["linuxaid", "access", "--key", &lost.public, "--output=json"])?;
    let found: Value = serde_json::from_str(&found)?;
    assert_eq!((&found["logins"], &found["gaps"], &found["nodes"]), (&json!([]), &json!({}), &json!(3)));
    release.show(&format!("linuxaid access --key {encoded}"))?;
    release.show("linuxaid status")
}

fn awkward_key_files_are_read_as_sshd_does(test: &Test) -> Result<()> {
    let key = test.new_key("lost", "rsa")?;
    let (public, encoded) = (&key.public, key.public.split(' ').nth(1).unwrap_or_default());
    let script = format!(
        r#"account() {{ useradd --create-home "$1"; runuser -u "$1" -- bash -ec "cd; mkdir -m 700 .ssh; cd .ssh; $2"; }}
        account bytes "printf '\xff\xfe\r\nrsa-sha2-512 {encoded}\0junk\r\n' >authorized_keys2"
        account linked "echo {public} >../keys; ln -s ../keys authorized_keys"
        account fifo "mkfifo authorized_keys"
        account huge "truncate --size 20M authorized_keys"
        account pointing "ln -s /root/private authorized_keys"
        account central true
        echo {public} | tee /root/private >/etc/ssh/keys-central
        printf 'Match User central\n AuthorizedKeysFile /etc/ssh/keys-%%u\n' >/etc/ssh/sshd_config.d/central.conf
        echo 'linked ALL=(ALL) ALL' >/etc/sudoers.d/linked
        chmod -R go-w /home; systemctl restart ssh"#
    );
    test.run_on(WORKER, &script)?;
    let users = ["bytes", "central", "linked"];
    for user in users {
        assert!(key.opens(user, WORKER)?, "{user}");
    }

    test.note("report-only names the key, and what it could not read");
    let mut release = test.install(json!({ "nodeSelector": only_on(&[WORKER]), "revokedKeys": [public] }))?;
    let report = release.wait_for_report(WORKER, "an inventory", |report| report.details.access.is_some())?;
    let inventory = report.details.access.unwrap_or_default();
    let holders = inventory.accounts.iter().filter(|account| account.keys.iter().any(|key| key.revoked));
    let holders: Vec<_> = holders.map(|account| (account.name.as_str(), account.sudo, account.management)).collect();
    assert_eq!(holders, users.map(|user| (user, user == "linked", Management::Unmanaged)));
    let names_both = |first: &str, second: &str| first.contains("/home/huge/") && second.contains("/home/pointing/");
    ensure!(matches!(&inventory.unknowns[..], [first, second] if names_both(first, second)), "{inventory:?}");
    release.wait_for_pool("default", "the node's name", |pool| {
        pool.revocation.as_ref().is_some_and(|revocation| revocation.remaining_on == [WORKER])
    })?;
    release.show("linuxaid access")?;

    test.note("enforcing removes it, writes through no foreign link, and confirms nothing that it could not read");
    release.upgrade(json!({ "enforce": true }))?;
    release.wait_for_report(WORKER, "no key left", |report| {
        report.status.access.is_some_and(|access| access.revoked_keys == 0)
    })?;
    assert_eq!(release.report(WORKER)?.status.revocation, Some(Revocation::Unconfirmed));
    for user in users {
        assert!(!key.opens(user, WORKER)?, "{user}");
    }
    assert_eq!(&test.run_on(WORKER, "test -L ~linked/.ssh/authorized_keys; cat /root/private")?, public);
    Ok(())
}

fn sessions_end_and_other_ways_are_named(test: &Test) -> Result<()> {
    let (lost, kept) = (test.new_key("lost", "ed25519")?, test.new_key("kept", "ed25519")?);
    let (signed, authority) = (test.new_key("signed", "ed25519")?, test.new_key("authority", "ed25519")?);
    test.run_on(CLIENT, &format!("ssh-keygen -q -s {} -I signed -n admin {}.pub", authority.path, signed.path))?;
    let settings = "TrustedUserCAKeys /etc/ssh/ca.pub\nRevokedKeys /etc/ssh/out\nPerSourcePenalties no\n";
    let mut release = test.install(json!({
        "enforce": true,
        "nodeSelector": only_on(&[WORKER]),
        "hiera": {
            "common::system::users": { "admin": { "ssh_authorized_keys": [lost.public, kept.public] } },
            "common::system::files": {
                "/etc/sudoers.d/all": { "content": "admin ALL=(ALL) NOPASSWD: ALL\n" },
                "/etc/ssh/ca.pub": { "content": authority.public },
                "/etc/ssh/out": { "content": signed.public },
                "/etc/ssh/sshd_config.d/ca.conf": { "content": settings },
            },
        },
    }))?;
    expect_all(&release.ready()?, &[WORKER], State::InSync)?;
    let script = r#"mkdir -p /etc/systemd/system/ssh.service.d
        printf '%s\n' '[Service]' ExecStart= >/etc/systemd/system/ssh.service.d/keys.conf \
          'ExecStart=/usr/sbin/sshd -D -o AuthorizedKeysCommandUser=nobody -o "AuthorizedKeysCommand=/usr/bin/cat /srv/%%u"'
        systemctl daemon-reload; systemctl restart ssh
        systemd-run --quiet --uid admin sleep 700"#;
    test.run_on(WORKER, script)?;

    test.note("each key leaves a daemon behind a closed session, and keeps a session as root open");
    for (key, seconds) in [(&lost, 80), (&kept, 90)] {
        let ssh = key.ssh("admin", WORKER)?;
        let daemon = |number| format!("setsid nohup sleep {seconds}{number} >/dev/null 2>&1 </dev/null &");
        let (first, second) = (daemon(1), daemon(2));
        let script = format!("{ssh} -n '{first}'\nsystemd-run --quiet {ssh} -n '{second} sudo sleep {seconds}3'");
        test.run_on(CLIENT, &script)?;
    }
    let sleepers = || test.run_on(WORKER, "ps -C sleep -o args= | grep -oE ' [789]0[0-3]$' | sort | xargs");
    test.until("the sessions", || Ok(sleepers()? == "700 801 802 803 901 902 903"))?;

    test.note("revoking");
    release.upgrade(json!({ "revokedKeys": [lost.public, signed.public] }))?;
    let report = release.wait_for_report(WORKER, "a verdict", |report| {
        report.status.revocation.is_some_and(|revocation| revocation != Revocation::Unconfirmed)
    })?;
    assert_eq!(sleepers()?, "700 901 902 903");
    assert_eq!(report.status.revocation, Some(Revocation::OtherWay));
    let unknowns = report.details.access.unwrap_or_default().unknowns.concat();
    assert!(unknowns.contains("asks /usr/bin/cat") && unknowns.contains("/etc/ssh/ca.pub"), "{unknowns}");

    test.note("Puppet keeps the deny list, without which the certificate would work");
    release.run(WORKER)?.expect(State::InSync, None)?;
    assert_eq!([&lost, &kept, &signed].map(|key| key.opens("admin", WORKER).ok()), [false, true, false].map(Some));
    test.run_on(WORKER, ": >/etc/ssh/out")?;
    assert!(signed.opens("admin", WORKER)?);
    release.show("linuxaid access")
}
