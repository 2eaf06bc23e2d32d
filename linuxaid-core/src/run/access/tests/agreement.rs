//! That the inventory says what sshd, sudo and the name service would.

use super::*;
use crate::ports::host::{Exit, Finished, Process};
use crate::testing::host::not_found;

const CONFIGURATION: &str = "/etc/ssh/sshd_config";
const UNIT: &str = "/usr/lib/systemd/system/ssh.service";
const DROP_IN: &str = "/etc/systemd/system/ssh.service.d/keys.conf";

fn with_sshd(settings: &str) -> FakeHost {
    host().with_file(CONFIGURATION, &format!("UsePAM yes\n{settings}"))
}

fn first_key(host: &FakeHost, name: &str) -> AuthorizedKey {
    inventory(host).accounts.into_iter().find(|account| account.name == name).unwrap().keys.remove(0)
}

fn bar(host: &FakeHost, name: &str) -> String {
    first_key(host, name).barred.unwrap_or_default()
}

fn listening(host: FakeHost, arguments: &str) -> FakeHost {
    let title = format!("sshd: /usr/sbin/sshd {arguments} [listener] 0 of 10-100 startups");
    host.state().processes.push(Process { id: 9, program: "/usr/sbin/sshd".into(), title, ..Process::default() });
    host
}

fn answer(output: &str) -> Finished {
    Finished { exit: Exit::Code(0), output: output.to_owned() }
}

#[test]
fn settings_bar_a_login_only_if_they_do_on_every_connection() {
    for (settings, expected) in [
        ("AllowUsers bob", "AllowUsers"),
        ("AllowUsers bob\nAllowUsers al*@10.0.0.0/8", ""),
        ("AllowUsers bob\nMatch Address 10.0.0.0/8\n AllowUsers alice", ""),
        ("AllowUsers alice\nMatch Group admins\n AllowUsers bob", "AllowUsers"),
        ("DenyUsers a?ice\nAllowUsers alice", "DenyUsers"),
        ("DenyUsers alice@10.*", ""),
        ("AllowGroups wheel", "AllowGroups"),
        ("AllowGroups wheel adm*", ""),
        ("DenyGroups admins", "DenyGroups"),
        ("Match User alice\n RefuseConnection yes", "RefuseConnection"),
        ("PubkeyAuthentication no", "PubkeyAuthentication no"),
        ("PubkeyAuthentication no\nMatch LocalPort 23\n PubkeyAuthentication yes", ""),
        ("AuthenticationMethods publickey,password", "AuthenticationMethods"),
        ("AuthenticationMethods password publickey", ""),
        ("PubkeyAcceptedKeyTypes rsa-*", "PubkeyAcceptedAlgorithms"),
        ("PubkeyAcceptedAlgorithms -ssh-ed*", "PubkeyAcceptedAlgorithms"),
        ("PubkeyAcceptedAlgorithms +ssh-rsa", ""),
        ("RevokedKeys /etc/ssh/missing", "RevokedKeys file does not exist"),
        ("RevokedKeys /etc/ssh/text", "RevokedKeys"),
        ("RevokedKeys /etc/ssh/binary", "RevokedKeys"),
        ("RevokedKeys /etc/passwd", ""),
        ("PermitRootLogin no", ""),
    ] {
        let host = with_sshd(settings).with_file("/etc/ssh/text", &key(1));
        let field = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
        let blob = STANDARD.decode(key(1).split(' ').nth(1).unwrap()).unwrap();
        let list =
            [b"SSHKRL\n\0".as_slice(), &[0; 28], &field(b""), &field(b"a"), &[2], &field(&field(&blob))].concat();
        host.state().files.insert("/etc/ssh/binary".into(), HostFile::public(list));
        assert_eq!(bar(&host, "alice"), expected, "{settings}");
        assert_eq!(inventory(&host).ways_in().contains(&format!("alice:{}", fingerprint(1))), expected.is_empty());
    }
    assert_eq!(bar(&host().with_file(CONFIGURATION, ""), "alice"), "password locked, and UsePAM no");
}

#[test]
fn root_and_passwords_have_rules_of_their_own() {
    for (settings, options, key_bar, password_bar) in [
        ("", "", "", Some("PermitRootLogin")),
        ("PermitRootLogin yes", "", "", None),
        ("PermitRootLogin no", "", "PermitRootLogin no", Some("PermitRootLogin no")),
        ("PermitRootLogin forced-commands-only", "", "PermitRootLogin", Some("PermitRootLogin")),
        ("PermitRootLogin forced-commands-only", "command=\"ls\" ", "", Some("PermitRootLogin")),
        ("PermitRootLogin yes\nPasswordAuthentication no", "", "", None),
        ("PasswordAuthentication no\nChallengeResponseAuthentication no", "", "", Some("PasswordAuthentication no")),
    ] {
        let host = with_sshd(settings).with_file("/etc/shadow", "root:$6$a$b:1::::::");
        let host = host.with_file("/root/.ssh/authorized_keys", &format!("{options}{}", key(3)));
        let root = inventory(&host).accounts.pop().unwrap();
        assert_eq!(
            (bar(&host, "root").as_str(), root.password_barred.as_deref()),
            (key_bar, password_bar),
            "{settings}"
        );
    }
}

#[test]
fn a_keys_options_bar_or_limit_it() {
    for (lines, expected, limits) in [
        (&[r#"expiry-time="20261231""#][..], "expiry-time", ""),
        (&[r#"expiry-time="202701010001Z""#], "", "expiry-time"),
        (&[r#"expiry-time="soon""#], "expiry-time", ""),
        (&[r#"expiry-time="20261231""#, "no-pty"], "", "no-pty"),
        (&[r#"from="10.0.0.1,::1",Command="a,b \" c""#], "", "from, command"),
        (&[r#"from="::1",restrict"#, "restrict"], "", "restrict"),
        (&["no-such-thing"], "bad key options", ""),
        (&["from=::1"], "bad key options", ""),
    ] {
        let lines: String = lines.iter().map(|options| format!("{options} {}\n", key(1))).collect();
        let key = first_key(&with_sshd("").with_file(ALICE, &lines), "alice");
        assert_eq!((key.barred.as_deref().unwrap_or_default(), key.limits.as_str()), (expected, limits), "{lines}");
    }
}

#[test]
fn sshd_passes_over_a_file_that_others_can_write_or_the_account_cannot_read() {
    for (settings, (user, group, mode), expected) in [
        ("", (1000, 1000, 0o600), ""),
        ("", (1000, 1000, 0o660), ""),
        ("", (1000, 27, 0o660), "StrictModes"),
        ("", (1001, 1000, 0o644), "StrictModes"),
        ("StrictModes no", (1000, 1000, 0o666), ""),
        ("StrictModes no", (0, 0, 0o600), "key file not readable by the account"),
    ] {
        let host = with_sshd(settings).with_file("/etc/debian_version", "13");
        host.state().files.insert(ALICE.into(), HostFile { content: key(1).into(), user, group, mode });
        assert_eq!(bar(&host, "alice"), expected, "{mode:o}");
    }
}

#[test]
fn sshds_command_line_counts_whether_it_runs_or_only_its_unit_says_so() {
    let asks = "sshd also asks /usr/bin/cat for keys (AuthorizedKeysCommand).";
    let unit = "[Service]\nEnvironmentFile=-/etc/default/ssh\nExecStart=/usr/sbin/sshd -D $SSHD_OPTS\n";
    let host = || {
        with_sshd("AllowUsers alice").with_file(UNIT, unit).with_file("/etc/ssh/other", "UsePAM yes\nAllowUsers bob")
    };
    let command = "AuthorizedKeysCommand=/usr/bin/cat -f /etc/passwd /etc/ssh/extra-keys/%u";
    let drop_in =
        format!("[Service]\nExecStart=\nExecStart=/usr/sbin/sshd -D \\\n -o \"{}\"", command.replace('%', "%%"));
    let per_connection = host()
        .with_file("/etc/systemd/system/sockets.target.wants/ssh.socket", "")
        .with_file("/usr/lib/systemd/system/ssh.socket", "Accept=yes")
        .with_file("/usr/lib/systemd/system/ssh@.service", &format!("ExecStart=-/usr/sbin/sshd -i '-o{command}'"));
    for (host, other_way, alices_bar) in [
        (listening(host(), "-D"), None, ""),
        (host().with_file(DROP_IN, &drop_in), Some(asks), ""),
        (listening(host(), &format!("-D -o {command} -o AuthorizedKeysCommandUser nobody")), Some(asks), ""),
        (per_connection, Some(asks), ""),
        (host().with_file("/etc/default/ssh", "SSHD_OPTS=\"-Df /etc/ssh/other\""), None, "AllowUsers"),
        (listening(host().with_file("/etc/default/ssh", "SSHD_OPTS='-oDenyUsers=alice'"), "-D"), None, ""),
        (listening(with_sshd(""), "-D -o DenyUsers bob alice -p 23"), None, "DenyUsers"),
    ] {
        assert_eq!(Run::report().on(&host).summary.other_way.as_deref(), other_way);
        assert_eq!(bar(&host, "alice"), alices_bar);
    }
}

#[test]
fn settings_that_the_running_sshd_has_not_read_are_named() {
    let host = listening(with_sshd("AllowUsers bob").with_file("/run/sshd.pid", "9"), "-D");
    assert_eq!(inventory(&host).unknowns, [""; 0]);
    let now = host.now();
    host.state().modified.insert(CONFIGURATION.into(), now);
    assert!(inventory(&host).unknowns[0].contains("not been reloaded"));
}

#[test]
fn accounts_of_other_local_sources_are_listed_or_named_as_unknown() {
    let host = || {
        let host = host().with_file("/etc/nsswitch.conf", "passwd: files altfiles systemd\ngroup: files");
        host.with_file("/home/core/.ssh/authorized_keys", &key(REVOKED))
    };
    let listed = host().with_probes(|command, _| {
        assert_eq!(command.words, ["getent", "--service", "altfiles systemd", "passwd"]);
        answer("core:x:500:500::/home/core:/bin/bash\nbob:x:7:7::/:\n")
    });
    assert_eq!(names(&inventory(&listed), |_| true), "alice bob core");
    Run::enforce(json!({})).on(&listed);
    assert_eq!(listed.text("/home/core/.ssh/authorized_keys").unwrap(), "");

    let outcome = Run::report().on(&host());
    assert_eq!(outcome.access.unwrap().unknowns, ["Not checked: getent cannot list passwd of altfiles systemd."]);
    assert!(outcome.summary.access.unwrap().incomplete);
}

#[test]
fn sudo_has_the_last_word_and_is_asked_once_for_accounts_that_are_alike() {
    let many: String = (2_000..3_000).map(|id| format!("u{id}:x:{id}:27::/home/u{id}:\n")).collect();
    let host = host().with_file("/etc/sudoers", "%admins ALL=ALL\nbob elsewhere=ALL\ndaemon ALL=!ALL");
    let passwd = host.text("/etc/passwd").unwrap() + &many;
    let host = host.with_file("/etc/passwd", &passwd).with_probes(|command, _| match command.words[4].as_str() {
        "alice" => answer("User alice may run the following commands on a:\n    (root) NOPASSWD: !/bin/su, ALL\n"),
        "bob" => answer("User bob is not allowed to run sudo on a.\n"),
        "daemon" => answer("User daemon may run the following commands on a:\n    (root) NOPASSWD: !ALL\n"),
        _ => not_found(),
    });
    let inventory = inventory(&host);
    assert_eq!(names(&inventory, |account| !account.sudo), "bob");
    assert_eq!((inventory.accounts.len(), host.state().probed.len()), (1_002, 3));
    assert!(inventory.unmanaged_ways().contains("u2999:sudo"));
}

#[test]
fn each_key_has_its_own_status_and_one_that_is_purged_leaves_a_trace() {
    let host = host().with_file("/home/alice/.ssh/authorized_keys2", &key(2));
    let run = || {
        Run::enforce(
            json!({ "alice": { "ssh_authorized_keys": [key(1)] }, "bob": { "ssh_authorized_keys": [key(2)] } }),
        )
    };
    let by_hand = format!("alice:{}", fingerprint(2));
    let inventory = run().on(&host).access.unwrap();
    assert_eq!((inventory.ways_in().len(), inventory.unmanaged_ways()), (3, [by_hand.clone()].into()));

    let purging = run().with_puppet(&host, || drop(host.state().files.remove("/home/alice/.ssh/authorized_keys2")));
    let next = run().on(&host);
    assert_eq!((purging.access.unwrap().purged, next.access.unwrap().purged), (vec![by_hand], vec![]));
    assert_eq!(purging.summary.access, next.summary.access);

    let leaving = Run::enforce(json!({})).with_puppet(&host, || drop(host.state().files.remove(BOB)));
    assert_eq!(leaving.access.unwrap().purged, [""; 0]);
}
