//! That the inventory agrees with the real sshd and sudo.

use std::collections::BTreeSet;

use anyhow::Result;
use linuxaid_core::hash::ShortHash;
use linuxaid_core::inventory::{Account, Origin};
use linuxaid_core::ssh_key;
use linuxaid_core::status::State;
use serde_json::json;

use crate::cluster::WORKER;
use crate::cluster::control_repo::TAG;
use crate::e2e::ssh::CLIENT;
use crate::e2e::{ALICE_KEY, BOB_KEY, Scenario, Test, expect_all, only_on};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("inventory::agrees_with_sshd_and_sudo", agrees_with_sshd_and_sudo),
    Scenario::new("inventory::each_key_has_its_own_status", each_key_has_its_own_status),
];

const ROUNDS: u32 = 5;
const USERS: [&str; 12] = ["root", "u0", "u1", "u2", "u3", "u4", "u5", "u6", "u7", "u8", "v0", "v1"];
/// In these, `USER` and `GROUP` stand for any.
const SETTINGS: [&str; 14] = [
    "AllowUsers u* root",
    "AllowUsers ?0 ?1 u* r*@*",
    "DenyUsers USER",
    "AllowGroups g0 g1 root USER",
    "DenyGroups GROUP",
    "PermitRootLogin no",
    "PermitRootLogin forced-commands-only",
    "PubkeyAuthentication yes",
    "AuthorizedKeysFile .ssh/authorized_keys2 /etc/ssh/keys/%u",
    "AuthorizedKeysFile .ssh/authorized_keys",
    "AuthenticationMethods publickey password",
    "PubkeyAcceptedAlgorithms -rsa*",
    "StrictModes no",
    "UsePAM yes",
];
const MATCHES: [&str; 4] = ["User USER", "Group GROUP", "User USER,USER Group *,!GROUP", "User=USER"];
const MATCHED: [&str; 9] = [
    "PubkeyAuthentication no",
    "AllowUsers USER v*",
    "DenyUsers *",
    "AuthorizedKeysFile /etc/ssh/keys/%u",
    "AuthenticationMethods publickey,password",
    "PubkeyAcceptedAlgorithms rsa-sha2-512",
    "RefuseConnection yes",
    "RevokedKeys /etc/ssh/out.krl",
    "RevokedKeys /etc/ssh/missing",
];
const OPTIONS: [&str; 10] = [
    "",
    "",
    "",
    "",
    "restrict,pty",
    r#"command="true""#,
    r#"from="*",no-pty"#,
    r#"expiry-time="20200101""#,
    r#"expiry-time="203701010000Z""#,
    "no-such-option",
];
const KEY_FILES: [&str; 4] =
    ["~USER/.ssh/authorized_keys", "~USER/.ssh/authorized_keys", "~USER/.ssh/authorized_keys2", "/etc/ssh/keys/USER"];
const MODES: [&str; 8] = ["600", "600", "600", "644", "644", "640", "660", "666"];
const SUDO_RULES: [&str; 8] = [
    "USER ALL=(ALL) ALL",
    "%GROUP ALL=(ALL) NOPASSWD: /bin/ls",
    "%GROUP, !USER ALL=ALL",
    "USER elsewhere=ALL",
    "USER linuxaid-worker=(root) /bin/cat",
    "TEAM ALL=ALL",
    "# USER ALL=ALL",
    "USER, \\\n USER ALL=ALL",
];

/// The same choices for the same seed.
struct Dice(ShortHash);

impl Dice {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        self.0 = ShortHash::of(&self.0);
        choices[usize::from_str_radix(&self.0.to_string(), 16).expect("it is hexadecimal") % choices.len()]
    }

    fn line(&mut self, choices: &[&str]) -> String {
        let mut line = self.pick(choices).to_owned();
        for (name, choices) in [("USER", &USERS[..]), ("GROUP", &["g0", "g1", "g2"])] {
            while line.contains(name) {
                line = line.replacen(name, self.pick(choices), 1);
            }
        }
        line
    }

    fn lines(&mut self, count: usize, choices: &[&str]) -> String {
        (0..count).map(|_| self.line(choices) + "\n").collect()
    }

    /// A script that gives the host new settings, and each account the key in some form.
    fn host(&mut self, key: &str) -> String {
        let blocks: String =
            (0..3).map(|_| format!("Match {}{}", self.lines(1, &MATCHES), self.lines(1, &MATCHED))).collect();
        let option = self.line(&SETTINGS).replace('%', "%%");
        let unit =
            format!("[Service]\nExecStart=\nExecStart=/usr/sbin/sshd -D -o PerSourcePenalties=no -o \"{option}\"");
        let sudoers = format!("User_Alias TEAM = {}\n@include ../sudoers-%h\n", self.line(&["USER, USER", "%GROUP"]));
        let mut script = "rm -f {/root,/home/*}/.ssh/authorized_keys* /etc/ssh/keys/*\n".to_owned();
        for (path, text) in [
            ("ssh/sshd_config.d/10.conf", self.lines(1, &SETTINGS) + "Include more/[0-9]*\n"),
            ("ssh/more/1", self.lines(1, &SETTINGS) + &blocks),
            ("ssh/more/unread", "DenyUsers *".to_owned()),
            ("systemd/system/ssh.service.d/10.conf", unit),
            ("sudoers.d/team", sudoers + &self.lines(2, &SUDO_RULES)),
            ("sudoers-linuxaid-worker", self.lines(2, &SUDO_RULES)),
            ("sudoers-elsewhere", self.lines(1, &SUDO_RULES)),
            ("sudoers.d/un.read", "ALL ALL=ALL".to_owned()),
        ] {
            script += &format!("install -Dm 440 /dev/stdin /etc/{path} <<'END'\n{text}\nEND\n");
        }
        for user in USERS {
            let (path, mode, options) =
                (self.pick(&KEY_FILES).replace("USER", user), self.pick(&MODES), self.pick(&OPTIONS));
            let (groups, expiry) =
                (self.pick(&["g0", "g1", "g0,g2", "g1"]), self.pick(&["", "", "", "", "", "", "", "2001-01-01"]));
            let expiry = if user == "root" { "" } else { expiry };
            script += &format!(
                "usermod --groups {groups} --expiredate '{expiry}' {user}
                echo '{options} {key}' | install -o {user} -g {user} -m {mode} /dev/stdin {path}\n"
            );
        }
        script + "systemctl daemon-reload; systemctl reset-failed ssh; systemctl restart ssh"
    }
}

fn agrees_with_sshd_and_sudo(test: &Test) -> Result<()> {
    let (key, users) = (test.new_key("everyone", "ed25519")?, USERS.join(" "));
    let script = format!(
        "for group in g0 g1 g2; do groupadd $group; done; mkdir -p /etc/ssh/keys /root/.ssh
        for user in {}; do useradd -m $user; install -d -o $user -m 700 /home/$user/.ssh; done
        echo {} >/tmp/key.pub; ssh-keygen -qkf /etc/ssh/out.krl /tmp/key.pub",
        USERS[1..].join(" "),
        key.public
    );
    test.run_on(WORKER, &script)?;
    let release = test.install(json!({ "nodeSelector": only_on(&[WORKER]) }))?;
    release.ready()?;
    let ssh = key.ssh("$user", WORKER)?;
    let mut reasons = BTreeSet::new();
    for seed in 0..ROUNDS {
        let script = Dice(ShortHash::of(&seed)).host(&key.public);
        test.run_on(WORKER, &script)?;
        let those = |node, holds: &str| {
            test.run_on(
                node,
                &format!("for user in {users}; do if {holds} &>/dev/null; then echo $user; fi; done | xargs"),
            )
        };
        let real = (those(CLIENT, &format!("{ssh} -n true"))?, those(WORKER, "sudo -l -U $user | grep 'may run'")?);
        let accounts = release.run(WORKER)?.details.access.unwrap_or_default().accounts;
        let listed = |holds: fn(&Account) -> bool| {
            Vec::from_iter(accounts.iter().filter(|it| holds(it)).map(|it| it.name.as_str())).join(" ")
        };
        // Root is listed only with a key or a password.
        let sudo = format!("root {}", listed(|it| it.sudo && it.name != "root")).trim_end().to_owned();
        test.note(&format!("seed {seed}: logins {}; sudo {}", real.0, real.1));
        assert_eq!((listed(Account::can_log_in), sudo), real, "seed {seed}:\n{script}\n{accounts:#?}");
        reasons.extend(accounts.into_iter().flat_map(|account| account.keys).filter_map(|key| key.barred));
    }
    test.note(&format!("barred by {reasons:?}"));
    assert!(reasons.len() >= 6);
    release.show("linuxaid access")
}

fn each_key_has_its_own_status(test: &Test) -> Result<()> {
    let by_hand = test.new_key("by-hand", "ed25519")?;
    let data = json!({
        "lookup_options": { "common::system::users": { "merge": "deep" } },
        "fixture::greeting": "hello",
        "common::system::users": { "carol": { "ssh_authorized_keys": [BOB_KEY] } },
    });
    test.repo.commit(&[("data/common.yaml", &data.to_string())])?;
    test.repo.tag(TAG)?;
    let carol = json!({ "ssh_authorized_keys": [ALICE_KEY], "groups": ["sudo"] });
    let hiera = json!({ "common::system::users": { "carol": carol } });
    let release = test.install(json!({ "enforce": true, "nodeSelector": only_on(&[WORKER]), "hiera": hiera }))?;
    expect_all(&release.ready()?, &[WORKER], State::InSync)?;
    let inventory = release.report(WORKER)?.details.access.unwrap_or_default();
    assert_eq!((inventory.ways_in().len(), inventory.unmanaged_ways()), (3, [].into()));
    test.run_on(WORKER, "echo 'carol ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/by-hand")?;

    test.note("one key is added by hand where Puppet purges it, and one where it does not");
    let lasting = test.new_key("lasting", "ed25519")?;
    let (purged, kept) = (&by_hand.public, &lasting.public);
    test.run_on(WORKER, &format!("cd ~carol/.ssh; echo {purged} >>authorized_keys; echo {kept} >authorized_keys2"))?;
    assert!(by_hand.opens("carol", WORKER)?);
    let inventory = release.run(WORKER)?.details.access.unwrap_or_default();
    assert_eq!((by_hand.opens("carol", WORKER)?, lasting.opens("carol", WORKER)?), (false, true));
    assert_eq!(inventory.purged, [format!("carol:{}", ssh_key::fingerprint_of(purged)?)]);
    assert!(inventory.unmanaged_ways().contains("carol:sudo"), "{inventory:?}");
    let keys = inventory.accounts.iter().flat_map(|account| &account.keys);
    let origins = BTreeSet::from_iter(keys.map(|key| (key.comment.as_str(), key.origin)));
    let expected =
        [("alice@example.com", Origin::Values), ("bob@example.com", Origin::Repo), ("lasting", Origin::Unmanaged)];
    assert_eq!(origins, expected.map(|(comment, origin)| (comment, Some(origin))).into());

    let printed = release.kubectl(&["linuxaid", "access", "--key", "lasting"])?;
    let printed = printed.split_whitespace().find(|word| word.starts_with("SHA256:")).unwrap_or_default();
    assert_eq!(ssh_key::fingerprint_of(printed)?, ssh_key::fingerprint_of(kept)?);
    release.show("linuxaid access")
}
