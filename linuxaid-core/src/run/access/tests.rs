mod agreement;
mod only;

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::executor::block_on;
use serde_json::{Value, json};

use super::*;
use crate::model::assignment::{Briefing, Mode};
use crate::model::inventory::{Account, AuthorizedKey, Inventory, Management, Origin};
use crate::model::outcome::{Findings, Outcome, Summary};
use crate::model::reason::{Problem, Reason};
use crate::model::{inputs::RunInputs, mask::Mask, names::Fingerprint, ssh_key};
use crate::ports::host::{FileError, FileFault, HostFile, MAX_FILE_BYTES, MockNodeHost, NodeHost};
use crate::run::paths::{RUNTIME, STATE};
use crate::testing::host::FakeHost;

const ALICE: &str = "/home/alice/.ssh/authorized_keys";
const BOB: &str = "/home/bob/.ssh/authorized_keys";
/// The number of the key that every run here revokes.
const REVOKED: u16 = 9;

fn key(number: u16) -> String {
    let blob = [b"\0\0\0\x0bssh-ed25519\0\0\0\x20".as_slice(), &number.to_be_bytes(), &[7; 30]].concat();
    format!("ssh-ed25519 {}", STANDARD.encode(blob))
}

fn fingerprint(number: u16) -> Fingerprint {
    ssh_key::fingerprint_of(&key(number)).unwrap()
}

fn host() -> FakeHost {
    let passwd = "root:x:0:0::/root:/bin/bash\ndaemon:x:1:1::/:/usr/sbin/nologin\n\
                  alice:x:1000:1000::/home/alice:/bin/bash\nbob:x:1001:1001::/home/bob/:/bin/bash\n";
    let host = FakeHost::default()
        .with_file("/etc/passwd", passwd)
        .with_file("/etc/shadow", "root:*:1::::::\nalice:!:1::::::\nbob:!:1::::::\n")
        .with_file("/bin/bash", "")
        .with_file("/etc/group", "root:x:0:\nadmins:x:27:carol,alice\nalice:x:1000:\nbob:x:1001:\n")
        .with_file(ALICE, &format!("{} laptop\n", key(1)))
        .with_file(BOB, &format!("{} desk\n", key(2)));
    host.state().now = "2027-01-01T00:00:00Z".parse().unwrap();
    host
}

struct Run {
    mode: Mode,
    removes: bool,
    users: Value,
    problem: Option<Reason>,
}

impl Run {
    fn report() -> Self {
        Self { mode: Mode::Report, removes: false, users: json!({}), problem: None }
    }

    fn enforce(users: Value) -> Self {
        Self { mode: Mode::Enforce, removes: true, users, problem: None }
    }

    fn on(&self, host: &dyn NodeHost) -> Outcome {
        self.with_puppet(host, || ())
    }

    fn with_puppet(&self, host: &dyn NodeHost, puppet: impl FnOnce()) -> Outcome {
        let briefing: Briefing = serde_json::from_value(json!({
            "run": "000000000000", "node": "a", "pool": "default", "labels": {}, "mode": self.mode,
            "revision": "000000000000", "removeRevokedKeys": self.removes, "deadlineSeconds": 60,
            "debug": false,
        }))
        .unwrap();
        let code = json!({ "repo": { "url": "https://git.example/r", "commit": "a".repeat(40) } });
        let inputs: RunInputs = serde_json::from_value(json!({
            "program": { "code": code, "certname": "node.example", "environment": "main", "settings": {} },
            "data": { "common::system::users": self.users }, "secretStrings": ["top-secret"],
            "overlay": { "revokedKeys": [fingerprint(REVOKED)] },
        }))
        .unwrap();
        let summary = Summary { problem: self.problem.map(|reason| Problem::new(reason, "")), ..Summary::default() };
        let mut outcome = Outcome { summary, findings: Findings::default(), access: None };
        let mut logins = block_on(Logins::before_puppet(host, &briefing, &inputs, host.now()));
        block_on(logins.declare(&inputs)).unwrap();
        puppet();
        let mask = Mask::new([]);
        mask.learn(["decrypted-text".to_owned()]);
        block_on(logins.remember_decrypted(&mask, &mut outcome));
        block_on(logins.after_puppet(&mut outcome)).report(&mut outcome);
        outcome
    }
}

fn inventory(host: &FakeHost) -> Inventory {
    Run::report().on(host).access.unwrap()
}

/// What was changed, beside our own files.
fn changed(host: &FakeHost) -> Vec<String> {
    host.state().changed.iter().filter(|path| !path.starts_with(STATE) && !path.starts_with(RUNTIME)).cloned().collect()
}

fn names(inventory: &Inventory, wanted: impl Fn(&Account) -> bool) -> String {
    let names = inventory.accounts.iter().filter(|account| wanted(account)).map(|account| account.name.as_str());
    names.collect::<Vec<_>>().join(" ")
}

fn comments(inventory: &Inventory, name: &str) -> String {
    let keys = inventory.accounts.iter().filter(|account| account.name == name).flat_map(|account| &account.keys);
    let mut comments: Vec<_> = keys.map(|key| key.comment.as_str()).collect();
    comments.sort_unstable();
    comments.join(" ")
}

#[test]
fn lists_accounts_with_keys_and_changes_nothing() {
    let host = host();
    let outcome = Run { users: json!({ "alice": {} }), ..Run::report() }.on(&host);
    let account = |name: &str, management, number, comment: &str| {
        let keys =
            vec![AuthorizedKey { origin: Some(Origin::Unmanaged), ..AuthorizedKey::new(fingerprint(number), comment) }];
        Account { name: name.into(), management, keys, ..Account::default() }
    };
    let accounts =
        vec![account("alice", Management::Managed, 1, "laptop"), account("bob", Management::Unmanaged, 2, "desk")];
    assert_eq!(outcome.access, Some(Inventory { accounts, ..Inventory::default() }));
    assert!(!outcome.summary.access.unwrap().incomplete);
    assert_eq!(changed(&host), [""; 0]);
}

#[test]
fn passwords_and_expiry() {
    for (shadow, password, can_log_in) in [
        ("bob:$y$j9T$salt$hash:1::::::", true, true),
        ("bob::1::::::", true, true),
        ("bob:abJnggxhB/yWI:1::::::", true, true),
        ("bob:!$y$j9T$salt$hash:1::::::", false, true),
        ("bob:*:1::::::\nbob::1::::::", false, true),
        ("", false, true),
        ("bob:$6$salt$hash:1:::::30000:", true, true),
        ("bob:$6$salt$hash:1:::::1:", false, false),
        ("bob:!:1:0:90:7:30::", false, false),
    ] {
        let host = host().with_file("/etc/ssh/sshd_config", "UsePAM yes");
        let inventory = inventory(&host.with_file("/etc/shadow", shadow));
        assert_eq!(names(&inventory, |account| account.password) == "bob", password, "{shadow}");
        assert_eq!(names(&inventory, Account::can_log_in) == "alice bob", can_log_in, "{shadow}");
    }
}

#[test]
fn sudo_rules() {
    for (sudoers, expected) in [
        ("alice ALL=(ALL) ALL", "alice"),
        ("%admins\tALL=(ALL:ALL) ALL", "alice"),
        ("%bob ALL = NOPASSWD: /bin/ls, /bin/cat", "bob"),
        ("#1001 ALL=ALL\n%#27 ALL=ALL", "alice bob"),
        ("# alice ALL=ALL \\\nbob ALL=ALL", "bob"),
        ("carol , \\\n  \"bob\" alice,alice=ALL", "bob"),
        ("ALL, ! bob ALL=ALL", "alice daemon"),
        ("User_Alias A = carol, B : B = bob\nA ALL=ALL", "bob"),
        ("User_Alias A = A\nA ALL=ALL", ""),
        ("User_Alias A = bob\nDefaults:carol,alice env_keep=X\nCmnd_Alias C = /bin/ls", ""),
        ("root ALL=(alice,bob) ALL", ""),
        ("@include /etc/sudoers.d/%h.off", "alice"),
        ("#includedir /etc/sudoers.d", "bob"),
        ("@include sudoers.d/a.off\n@include /etc/sudoers", "alice"),
    ] {
        let host = host()
            .with_file("/etc/sudoers", sudoers)
            .with_file("/etc/sudoers.d/a.off", "alice ALL=ALL")
            .with_file("/etc/sudoers.d/b", "bob ALL=ALL");
        assert_eq!(names(&inventory(&host), |account| account.sudo), expected, "{sudoers}");
    }
    let host = host().with_file("/root/.ssh/authorized_keys2", &key(3));
    assert_eq!(names(&inventory(&host), |account| account.sudo), "root");
}

#[test]
fn key_files_are_where_sshd_looks() {
    for (configuration, expected) in [
        ("# AuthorizedKeysFile none", "laptop"),
        ("AuthorizedKeysFile none", ""),
        ("authorizedkeysfile = /keys/%u %h/.ssh/authorized_keys # /keys/%U\r\n", "laptop name"),
        ("AuthorizedKeysFile /keys/%U\nAuthorizedKeysFile /keys/%u", "uid"),
        ("AuthorizedKeysFile \"my 100%%\"", "odd"),
        ("AuthorizedKeysFile ~/.ssh/authorized_keys", "root"),
        ("AuthorizedKeysFile /keys/*", "name uid"),
        ("AuthorizedKeysFile /keys/%U\nMatch User alice\n AuthorizedKeysFile /keys/%u", "name"),
        ("Match User *,!alice\n AuthorizedKeysFile /keys/%u", "laptop"),
        ("Match Group=adm* Address 10.0.0.0/8\n AuthorizedKeysFile /keys/%u", "laptop name"),
        ("Match User bob\n X11Forwarding no\nMatch all\n AuthorizedKeysFile /keys/%u", "name"),
        ("Include sshd_config.d/*.conf\nAuthorizedKeysFile /keys/%U", "name"),
        ("Include /etc/ssh/sshd_config.d/10.conf\nAuthorizedKeysFile /keys/%U", "uid"),
        ("Include sshd_config.d/[2-9]0.conf", "name"),
        ("Match User bob\nInclude sshd_config.d/20.conf", "laptop"),
    ] {
        let host = host()
            .with_file("/etc/ssh/sshd_config", configuration)
            .with_file("/etc/ssh/sshd_config.d/10.conf", "Match User bob\n AuthorizedKeysFile none")
            .with_file("/etc/ssh/sshd_config.d/20.conf", "AuthorizedKeysFile /keys/%u")
            .with_file("/keys/alice", &format!("{} name", key(3)))
            .with_file("/keys/1000", &format!("{} uid", key(4)))
            .with_file("/home/alice/my 100%", &format!("{} odd", key(5)))
            .with_file("/root/.ssh/authorized_keys", &format!("{} root", key(6)));
        assert_eq!(comments(&inventory(&host), "alice"), expected, "{configuration}");
    }
}

#[test]
fn says_what_cannot_be_known() {
    let sshd = "AuthorizedKeysCommand /bin/ask %u\nTrustedUserCAKeys /etc/ssh/ca\nTrustedUserCAKeys none";
    let host = host()
        .with_file("/etc/ssh/sshd_config", sshd)
        .with_file("/etc/nsswitch.conf", "passwd: files [SUCCESS=merge] sss # ldap\nhosts: dns")
        .with_file(BOB, &format!("no-pty,cert-authority {}", key(2)));
    let outcome = Run::report().on(&host);
    let expected = [
        "The directory service sss may supply further accounts.",
        "bob accepts certificates from an authority in /home/bob/.ssh/authorized_keys.",
        "sshd accepts certificates from the authorities in /etc/ssh/ca.",
        "sshd also asks /bin/ask for keys (AuthorizedKeysCommand).",
    ];
    assert_eq!(outcome.access.unwrap().unknowns, expected);
    let first = "The directory service sss may supply further accounts (and 3 more; see kubectl linuxaid access).";
    assert_eq!(outcome.summary.other_way.unwrap(), first);
    assert!(!outcome.summary.access.unwrap().incomplete);
}

#[test]
fn an_unreadable_file_is_never_taken_for_a_clean_one() {
    for (path, fault, incomplete) in [
        (BOB, FileFault::UntrustedLink, true),
        (BOB, FileFault::TooLarge, true),
        (BOB, FileFault::NotRegular, false),
        ("/etc/ssh/sshd_config", FileFault::System("I/O error".into()), true),
        ("/etc/passwd", FileFault::System("I/O error".into()), true),
        ("/etc/sudoers", FileFault::System("I/O error".into()), false),
    ] {
        let host = host().with_file(ALICE, &key(REVOKED));
        host.state().faults.insert(path.into(), fault.clone());
        let outcome = Run::enforce(json!({})).on(&host);
        assert_eq!(outcome.summary.access.unwrap().incomplete, incomplete, "{path} {fault}");
        assert_eq!(outcome.access.unwrap().unknowns.concat().contains(path), fault != FileFault::NotRegular);
        assert_eq!(host.text(ALICE).unwrap().is_empty(), path != "/etc/passwd");
    }
    let host =
        host().with_file("/etc/ssh/sshd_config", "Include sshd_config").with_file(BOB, &" ".repeat(MAX_FILE_BYTES + 1));
    assert_eq!(inventory(&host).unknowns.len(), 2);
}

#[test]
fn removal_leaves_every_other_byte_the_owner_and_the_mode() {
    let (revoked, other) = (key(REVOKED), key(2));
    let lines: [(Vec<u8>, bool); 9] = [
        (format!("# {revoked}\n").into(), true),
        (format!("{revoked} a\r\n").into(), false),
        (b"\xff\xfe junk\0\r\n\n".into(), true),
        (format!("\t command=\"a \\\" b\",no-pty {revoked}\n").into(), false),
        (format!("{other} replaces {revoked}\n").into(), true),
        ([revoked.as_bytes(), b" caf\xe9\n"].concat(), false),
        (format!("{revoked}\0junk\n").into(), false),
        (format!("{revoked}\rjunk\n").into(), false),
        (revoked.clone().into(), false),
    ];
    let file = |all: bool| {
        let content = lines.iter().filter(|(_, stays)| all || *stays).flat_map(|(line, _)| line.clone()).collect();
        HostFile { content, user: 1001, group: 27, mode: 0o640 }
    };
    let host = host();
    host.state().files.insert(BOB.into(), file(true));
    let outcome = Run { mode: Mode::Report, ..Run::enforce(json!({})) }
        .with_puppet(&host, || assert!(host.state().files[BOB] == file(false)));
    assert_eq!(changed(&host), [BOB]);
    assert_eq!(outcome.summary.access.unwrap().revoked_keys, 0);
    assert_eq!(outcome.findings.warnings, [format!("Removed the revoked key {} from {BOB}.", fingerprint(REVOKED))]);
}

#[test]
fn removal_reaches_expired_accounts_and_files_that_sshd_has_left() {
    let host = host()
        .with_file("/etc/shadow", "bob:!:1:::::1:")
        .with_file("/etc/ssh/sshd_config", "AuthorizedKeysFile /keys/%u")
        .with_file("/keys/bob", &key(REVOKED))
        .with_file(ALICE, &key(REVOKED));
    assert_eq!(Run::report().on(&host).summary.access.unwrap().revoked_keys, 1);
    assert_eq!(changed(&host), [""; 0]);
    Run::enforce(json!({})).on(&host);
    assert_eq!(changed(&host), [ALICE, "/keys/bob"]);
}

#[test]
fn a_key_that_puppet_puts_back_is_removed_again() {
    let host = host();
    let outcome = Run { problem: Some(Reason::ResourceFailed), ..Run::enforce(json!({})) }
        .with_puppet(&host, || drop(host.state().files.insert(BOB.into(), HostFile::private(key(REVOKED)))));
    assert_eq!(host.text(BOB).unwrap(), "");
    assert!(outcome.findings.warnings[0].contains("after Puppet ran"));
}

#[test]
fn a_key_that_cannot_be_removed_is_reported() {
    let files = host().with_file(BOB, &key(REVOKED));
    let mut host = MockNodeHost::new();
    host.expect_now().return_const(files.now());
    host.expect_read().returning(move |path, _| Ok(files.state().files.get(path).cloned()));
    host.expect_processes().returning(|| Ok(Vec::new()));
    host.expect_exists().returning(|_| Ok(false));
    host.expect_list().returning(|_| Ok(Vec::new()));
    host.expect_stat().returning(|_| Ok(None));
    host.expect_write().returning(|path, _| match path {
        BOB => Err(FileError { path: path.into(), fault: FileFault::System("full".into()) }),
        _ => Ok(()),
    });
    let outcome = Run::enforce(json!({})).on(&host);
    assert_eq!(outcome.summary.access.unwrap().revoked_keys, 1);
    assert!(matches!(&outcome.findings.warnings[..], [warning] if warning.contains("could not be removed")));
}

#[test]
fn many_keys_do_not_hide_a_revoked_one() {
    let keys: String = (10..1_010).chain([REVOKED]).map(|number| key(number) + "\n").collect();
    let outcome = Run::report().on(&host().with_file(BOB, &keys));
    assert_eq!(outcome.summary.access.unwrap().revoked_keys, 1);
    assert_eq!(outcome.access.unwrap().omitted, 500);
}

proptest::proptest! {
    #![proptest_config(crate::testing::seeded(1000))]

    #[test]
    fn no_configuration_keeps_a_revoked_key_in_place_or_costs_another_line(
        sshd in r#"(Match |User |Group |all|Include |AuthorizedKeysFile |/etc/ssh/\*|%[hu%]?|alice|none|[ =,!*"'\\#é\r\n]){0,14}"#,
        sudoers in r#"(User_Alias |[@#]include(dir)? |/etc/sudoers|Defaults|ALL|A|alice|%admins|#1000|[ =,:!()"\\é\r\n]){0,14}"#,
        others in r#"((ssh-ed25519|AAAA|command=|[ ",\\#é\r\n]){0,10}\n)?"#,
    ) {
        let host = host().with_file("/etc/ssh/sshd_config", &sshd).with_file("/etc/sudoers", &sudoers);
        let host = host.with_file(ALICE, &format!("{others}{} lost\n{others}", key(REVOKED)));
        Run::enforce(json!({})).on(&host);
        assert_eq!(host.text(ALICE).unwrap(), others.repeat(2));
    }
}
