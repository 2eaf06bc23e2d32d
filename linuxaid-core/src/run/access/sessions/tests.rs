use futures::executor::block_on;
use serde_json::{Value, json};

use super::*;
use crate::ports::host::{AuditSession, Exit, FileFault, Finished, Process};
use crate::testing::host::FakeHost;

const SSH: &str = "/system.slice/ssh.service";
const SSHD: &str = "/usr/lib/openssh/sshd-session";
const ALICE: u32 = 1000;

fn key(name: char) -> String {
    format!("SHA256:{}", String::from(name).repeat(43))
}

/// A process of alice's that started as many seconds after the boot as its id says.
fn process(id: u32, parent: u32, cgroup: &str, audit: Option<u32>) -> Process {
    let (started, audit) = (Duration::from_secs(id.into()), audit.map(|id| AuditSession { id, user: ALICE }));
    Process { id, parent, started, user: ALICE, cgroup: cgroup.into(), audit, ..Process::default() }
}

fn sshd(title: &str, process: Process) -> Process {
    Process { user: 0, program: SSHD.into(), title: title.into(), ..process }
}

fn connection(id: u32, cgroup: &str, audit: Option<u32>) -> Process {
    sshd("sshd-session: alice [priv]", process(id, 2, cgroup, audit))
}

fn scope(id: &str) -> String {
    format!("/user.slice/user-1000.slice/session-{id}.scope")
}

fn entry(sshd: u32, second: u32, message: &str, more: Value) -> Value {
    let mut entry = json!({
        "_UID": "0", "_EXE": SSHD, "_PID": sshd.to_string(), "MESSAGE": message,
        "__MONOTONIC_TIMESTAMP": format!("{second}500000"),
    });
    entry.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    entry
}

fn accepted(sshd: u32, name: char) -> Value {
    entry(sshd, sshd, &format!("Accepted publickey for alice from ::1 port 1 ssh2: ED25519 {}", key(name)), json!({}))
}

fn closed(sshd: u32, second: u32, audit: Option<u32>) -> Value {
    let more = json!({ "_AUDIT_SESSION": audit.map(|id| id.to_string()) });
    entry(sshd, second, "pam_unix(sshd:session): session closed for user alice", more)
}

fn new_scope(id: &str, leader: u32) -> Value {
    let more = json!({ "_EXE": "/usr/lib/systemd/systemd-logind", "SESSION_ID": id, "LEADER": leader.to_string() });
    entry(3, leader, "New session", more)
}

/// A host with these processes, beside an sshd, and a pod and a service with alice's user id.
fn host(processes: Vec<Process>, journal: Vec<Value>) -> FakeHost {
    let output: String = journal.iter().map(|entry| format!("{entry}\n")).collect();
    let host = FakeHost::default()
        .with_file("/etc/passwd", "root:x:0:0::/root:/bin/sh\nalice:x:1000:1000::/home/alice:/bin/sh\n")
        .with_probes(move |_, _| Finished { exit: Exit::Code(0), output: output.clone() });
    let others = [
        Process { user: 0, ..process(1, 0, "/init.scope", None) },
        sshd("sshd: /usr/sbin/sshd -D [listener] 0 of 10-100 startups", process(2, 1, SSH, None)),
        process(900, 1, "/kubepods.slice/kubepods-pod1.slice/cri-containerd-1.scope", Some(7)),
        process(901, 1, "/system.slice/postgres.service", Some(7)),
        Process { is_contained: true, ..process(902, 1, "/docker/1", Some(7)) },
        process(903, 1, "/", None),
    ];
    host.state().processes = others.into_iter().chain(processes).collect();
    host
}

fn survivors(host: &FakeHost) -> Vec<u32> {
    let ids: Vec<_> = host.state().processes.iter().map(|process| process.id).collect();
    assert_eq!(ids[..6], [1, 2, 900, 901, 902, 903]);
    ids[6..].to_vec()
}

/// Revokes the key `R`, and returns the processes that survive and those of them that are named as untold.
fn revoke(processes: Vec<Process>, journal: Vec<Value>) -> (Vec<u32>, Vec<u32>) {
    let host = host(processes, journal);
    let accounts = block_on(accounts::read(&mut Reader::new(&host)));
    let ending = block_on(end_of_keys(&host, &accounts, &[key('R').parse().unwrap()].into()));
    assert_eq!(ending.failure, None);
    (survivors(&host), ending.untold.iter().map(|untold| untold.process).collect())
}

#[test]
fn a_connected_session_ends_whatever_holds_it_together() {
    for (cgroups, audits) in [
        ([SSH.to_owned(), SSH.to_owned()], [Some(7), Some(8)]),
        ([scope("7"), scope("8")], [Some(7), Some(8)]),
        ([scope("c1"), scope("c2")], [None, None]),
        ([SSH.to_owned(), SSH.to_owned()], [None, None]),
    ] {
        let session = |id: u32, which: usize| {
            let (cgroup, audit) = (&cgroups[which], audits[which]);
            let sudo = Process { user: 0, ..process(id + 2, id + 1, cgroup, audit) };
            [connection(id, cgroup, audit), process(id + 1, id, cgroup, audit), sudo, process(id + 3, 1, cgroup, audit)]
        };
        let processes = [session(10, 0), session(20, 1)].concat();
        let (survivors, untold) = revoke(processes, vec![accepted(10, 'R'), accepted(20, 'G')]);
        assert_eq!(survivors, [20, 21, 22, 23], "{cgroups:?} {audits:?}");
        // With neither mark, the daemon of the second login could as well be the first's.
        assert_eq!(untold, if cgroups[0] == SSH && audits[0].is_none() { vec![23] } else { vec![] });
    }
}

#[test]
fn what_a_closed_session_left_running_ends() {
    let left = |cgroups: [&str; 2]| vec![process(31, 1, cgroups[0], Some(7)), process(32, 1, cgroups[1], Some(8))];
    let logins = || vec![accepted(10, 'R'), accepted(20, 'G')];
    let by_audit = [logins(), vec![closed(10, 40, Some(7)), closed(20, 40, Some(8))]].concat();
    assert_eq!(revoke(left([SSH, SSH]), by_audit), (vec![32], vec![]));
    let by_scope = [logins(), vec![new_scope("7", 10), new_scope("8", 20)]].concat();
    let tmux = process(33, 31, "/user.slice/user-1000.slice/user@1000.service/kubepods.scope", Some(7));
    assert_eq!(revoke([left([&scope("7"), &scope("8")]), vec![tmux]].concat(), by_scope), (vec![32], vec![]));
    let by_time = vec![accepted(10, 'R'), closed(10, 31, None), accepted(31, 'G'), closed(31, 32, None)];
    assert_eq!(revoke(left([SSH, SSH]), by_time), (vec![32], vec![]));
    let overlapping = [logins(), vec![closed(10, 40, None), closed(20, 40, None)]].concat();
    assert_eq!(revoke(left([SSH, SSH]), overlapping), (vec![31, 32], vec![31, 32]));
}

#[test]
fn only_sshds_own_word_about_this_very_process_counts() {
    let said = |message: &str| entry(10, 10, message, json!({}));
    let forged = |field: &str, value: &str| {
        let mut entry = accepted(10, 'R');
        entry[field] = value.into();
        entry
    };
    let from = "for alice from ::1 port 1 ssh2";
    let certificate =
        format!("Accepted publickey {from}: ED25519-CERT {} ID a (serial 1) CA RSA {}", key('G'), key('R'));
    let first_of_two = format!("Partial publickey {from}: RSA {}", key('R'));
    for (journal, ends, is_untold) in [
        (vec![said(&certificate)], true, false),
        (vec![said(&first_of_two), accepted(10, 'G')], true, false),
        (vec![said(&format!("Accepted password {from}"))], false, false),
        (vec![said(&format!("Accepted publickey {from}: RSA MD5:0a:1b"))], false, true),
        (vec![accepted(10, 'G'), forged("_UID", "1001")], false, false),
        (vec![accepted(10, 'G'), forged("_EXE", "/usr/bin/logger")], false, false),
        (vec![forged("__MONOTONIC_TIMESTAMP", "5000000")], false, true),
        (vec![], false, true),
    ] {
        let (survivors, untold) = revoke(vec![connection(10, SSH, Some(7))], journal.clone());
        assert_eq!((survivors.is_empty(), !untold.is_empty()), (ends, is_untold), "{journal:?}");
    }
}

#[test]
fn an_sshd_that_was_started_from_a_session_does_not_take_it_along() {
    let listener = sshd("sshd: /usr/sbin/sshd -p 23 [listener]", process(6, 5, &scope("7"), Some(7)));
    let inner = Process { parent: 6, ..connection(10, &scope("7"), Some(7)) };
    let processes = vec![process(5, 1, &scope("7"), Some(7)), listener, inner, process(11, 10, &scope("7"), Some(7))];
    let journal = vec![new_scope("7", 4), accepted(9, 'R'), closed(9, 9, Some(7)), accepted(10, 'R')];
    assert_eq!(revoke(processes, journal), (vec![5, 6], vec![]));
}

#[test]
fn all_sessions_of_an_account_end_and_no_other() {
    let bob = |process: Process| Process { audit: Some(AuditSession { id: 9, user: 1001 }), ..process };
    let processes = vec![
        connection(10, SSH, Some(7)),
        Process { user: 0, ..process(11, 1, SSH, Some(7)) },
        process(12, 1, &scope("c3"), None),
        process(13, 1, SSH, None),
        bob(process(20, 1, SSH, None)),
    ];
    let host = host(processes.clone(), vec![]);
    let ending = block_on(end_of_account(&host, "alice"));
    assert_eq!(survivors(&host), [20]);
    assert_eq!(ending.notes().next().unwrap(), "Ended a session of alice, with 2 processes.");

    let shared = self::host(processes, vec![]).with_file("/etc/passwd", "alice:x:1000:1::/:\ntwin:x:1000:1::/:\n");
    block_on(end_of_account(&shared, "twin"));
    assert_eq!(survivors(&shared), [10, 11, 12, 13, 20]);

    host.state().faults.insert("/proc".into(), FileFault::System("gone".into()));
    assert!(block_on(end_of_account(&host, "alice")).failure.unwrap().contains("could not be ended"));
}
