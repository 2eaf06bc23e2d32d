//! Access-only work.

use std::time::Duration;

use super::*;
use crate::model::inputs::AccessInputs;
use crate::ports::host::{AuditSession, Process};

fn work(host: &FakeHost, number: u16, removes: bool) -> Outcome {
    block_on(access_only(host, &AccessInputs { revoked_keys: [fingerprint(number)].into(), removes }))
}

#[test]
fn it_needs_nothing_but_the_host() {
    let host = host();
    assert_eq!(work(&host, 2, false).summary.access.unwrap().revoked_keys, 1);
    assert_eq!(host.state().changed, [""; 0]);
    let summary = work(&host, 2, true).summary;
    assert_eq!(summary, Summary { access: summary.access, ..Summary::default() });
    assert_eq!((summary.access.unwrap().revoked_keys, changed(&host)), (0, vec![BOB.to_owned()]));
    assert_eq!(host.state().commands, []);
}

#[test]
fn it_gives_the_inventory_of_a_run_and_hides_the_same() {
    let passwd = "top-secret:x:1000:1000::/home/alice:/bin/bash\nbob:x:1001:1001::/home/bob:/bin/bash\n";
    let host = host()
        .with_file("/etc/passwd", passwd)
        .with_file(BOB, &format!("cert-authority {} top-secret decrypted-text", key(2)));
    let run = Run::enforce(json!({ "top-secret": { "ssh_authorized_keys": [key(1)] } })).on(&host);
    let only = work(&host, REVOKED, true);
    assert_eq!((&only.access, only.summary.access), (&run.access, run.summary.access));
    assert_eq!((only.summary.other_way.is_some(), &only.summary.other_way), (true, &run.summary.other_way));
    assert_eq!(comments(only.access.as_ref().unwrap(), "bob"), "[secret] [secret]");
    assert!(!format!("{only:?}").contains("top-secret"), "{only:?}");

    // As on a node whose runs so far only staged their data.
    host.state().files.retain(|path, _| !path.starts_with(STATE));
    let host = host.with_file("/opt/obmondo/openvox/data/values.json", r#"{ "name": "top-secret" }"#);
    assert!(!format!("{:?}", work(&host, 2, true)).contains("top-secret"));
}

#[test]
fn a_run_under_way_does_not_bring_the_key_back_but_a_later_one_may() {
    let host = host();
    let put_back = || drop(host.state().files.insert(BOB.into(), HostFile::public(key(2))));
    Run::enforce(json!({})).with_puppet(&host, || {
        work(&host, 2, true);
        put_back();
    });
    assert_eq!(host.text(BOB).unwrap(), "");
    host.state().now += Duration::from_secs(1);
    Run::enforce(json!({})).with_puppet(&host, put_back);
    assert_eq!(host.text(BOB).unwrap(), key(2));
}

#[test]
fn a_session_that_may_be_the_keys_is_a_way_in_until_it_ends() {
    let host = host();
    let session = |id, user| Process {
        id,
        cgroup: "/system.slice/ssh.service".into(),
        audit: Some(AuditSession { id, user }),
        ..Process::default()
    };
    host.state().processes = vec![session(10, 1000), session(11, 1001)];
    for _ in 0..2 {
        let outcome = work(&host, 2, true);
        assert!(outcome.summary.other_way.unwrap().contains("session of bob with process 11"));
        assert!(outcome.findings.warnings.concat().contains("session of alice with process 10"));
    }
    host.state().processes.pop();
    assert_eq!(work(&host, 2, true).summary.other_way, None);
}

#[test]
fn sshds_deny_list_is_never_taken_for_a_key_file() {
    let settings = "AuthorizedKeysFile /keys/*\nRevokedKeys /keys/out";
    let host = host().with_file("/etc/ssh/sshd_config", settings).with_file("/keys/out", &key(2));
    work(&host, 2, true);
    assert_eq!(changed(&host), [BOB]);
}
