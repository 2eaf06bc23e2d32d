//! Whole runs against a fake host and a fake Puppet.

mod checks;
mod confirmation;
mod install;
mod repo;

use std::collections::BTreeSet;

use futures::executor::block_on;
use serde_json::{Value, json};

use super::{certificate::Details, *};
use crate::model::ssh_key::tests::{ALICE, ALICE_FINGERPRINT};
use crate::model::{assignment::Mode, outcome::Change};
use crate::ports::{git::MockGit, host::FileFault};
use crate::testing::{host::FakeHost, puppet::FakePuppet};

const DEBIAN: &str = "ID=debian\nVERSION_ID=\"13\"\n";
const AGENT: [&str; 2] = ["/opt/puppetlabs/puppet/bin/ruby", "/opt/puppetlabs/puppet/bin/puppet"];
const ROOTS_KEYS: &str = "/root/.ssh/authorized_keys";
const DAY: Duration = Duration::from_secs(86_400);

struct Bench {
    host: FakeHost,
    puppet: FakePuppet,
    checkout: Result<(), Problem>,
    task: Task,
}

impl Bench {
    /// A Debian node with an agent.
    fn new() -> Self {
        Self::on(AGENT.iter().fold(FakeHost::default(), |host, path| host.with_file(path, "")), DEBIAN)
    }

    fn on(host: FakeHost, os_release: &str) -> Self {
        let host =
            host.with_file("/etc/os-release", os_release).with_file("/etc/passwd", "root:x:0:0::/root:/bin/sh\n");
        host.state().directories.insert("/run/systemd/system".into(), 0o755);
        let briefing = json!({
            "run": "000000000001", "node": "worker-1", "pool": "storage", "labels": { "zone": "a" }, "mode": "Report",
            "revision": "000000000002", "removeRevokedKeys": false, "deadlineSeconds": 1200, "debug": false,
        });
        let inputs = json!({
            "program": {
                "code": { "repo": { "url": "https://git.example/control.git", "commit": "a".repeat(40) } },
                "certname": "prod.example", "environment": "main", "settings": {},
            },
            "data": { "classes": ["role::kubeaid"], "monitor::enable": false },
            "secretStrings": [],
            "overlay": { "secrets": { "clientCertificate": "client" }, "openvox": { "install": true } },
        });
        let certificate = secret(&[("tls.crt", "prod.example 365 private-key"), ("tls.key", "private-key")]);
        let secrets = Secrets { certificate, ..Secrets::default() };
        let task = Task { briefing: parse(briefing), inputs: parse(inputs), secrets };
        Self { host, puppet: FakePuppet::default(), checkout: Ok(()), task }
    }

    fn with_file(self, path: &str, content: &str) -> Self {
        Self { host: self.host.with_file(path, content), ..self }
    }

    fn run(&self) -> Outcome {
        let (mut git, checkout) = (MockGit::new(), self.checkout.clone());
        git.expect_check_out().returning(move |_, _, _, _| checkout.clone());
        block_on(on_node(NodePorts { host: &self.host, git: &git, puppet: &self.puppet, read_certificate }, &self.task))
    }

    /// Runs, and returns what Puppet was asked to do.
    #[track_caller]
    fn applies(&self) -> Apply {
        assert_eq!(self.run().summary.problem, None);
        self.puppet.state().runs.pop().unwrap()
    }

    /// Runs, and checks that the run ended before Puppet.
    #[track_caller]
    fn stops(&self, reason: Reason, words: &str) {
        let summary = self.run().summary;
        let problem = summary.problem.expect("the run succeeded");
        assert!(problem.reason == reason && problem.message.contains(words), "{problem:?}");
        assert!(self.puppet.state().runs.is_empty() && !summary.touched);
    }
}

fn parse<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn secret(entries: &[(&str, &str)]) -> SecretData {
    entries.iter().map(|(key, value)| (key.to_string(), value.as_bytes().to_vec())).collect()
}

/// A certificate here is its name, its days to live and its key.
fn read_certificate(certificate: &[u8], key: &[u8]) -> Result<Details, String> {
    let text = String::from_utf8_lossy(certificate);
    let [name, days, own_key] = text.split(' ').collect::<Vec<_>>()[..] else { return Err("tls.crt is junk".into()) };
    let expires_at = Timestamp::UNIX_EPOCH + DAY * days.parse().unwrap();
    Ok(Details { common_name: name.into(), expires_at, matches_key: own_key.as_bytes() == key })
}

#[test]
fn reports_drift_then_corrects_it_then_writes_nothing() {
    let mut bench = Bench::new();
    bench.puppet.state().drift = vec![Change { resource: "User[alice]".into(), ..Change::default() }];
    for (mode, changes, touched) in [(Mode::Report, 1, false), (Mode::Enforce, 1, true), (Mode::Enforce, 0, false)] {
        bench.task.briefing.mode = mode;
        bench.host.state().changed.clear();
        let summary = bench.run().summary;
        assert_eq!((summary.problem, summary.changes, summary.touched), (None, changes, touched));
    }
    let host = bench.host.state();
    assert_eq!(host.commands, []);
    assert!(host.changed.iter().all(|path| path.ends_with("/before-checks.json")), "{:?}", host.changed);
}

#[test]
fn prepares_the_node() {
    let mut bench = Bench::new();
    bench.task.inputs.program.settings.insert("strict".into(), "warning".into());
    bench.host.state().changed.clear();
    let Apply { configuration, manifest, environment, .. } = bench.applies();
    let host = bench.host.state();
    let mut text = format!("{manifest}\n{environment:#?}\n{configuration}");
    for path in &host.changed {
        text += &match host.files.get(path) {
            Some(file) => format!("\n{:o} {path}\n{}\n", file.mode, file.text().trim_end()),
            None => format!("\n{:o} {path}/\n", host.directories[path]),
        };
    }
    insta::assert_snapshot!(text);
}

#[test]
fn leaves_a_host_alone_that_is_not_ours() {
    let (conf, lock) = ("/etc/puppetlabs/puppet/puppet.conf", "/var/cache/puppet/state/agent_disabled.lock");
    let without_systemd = Bench::new();
    without_systemd.host.state().directories.clear();
    for (bench, reason, words) in [
        (Bench::new().with_file(conf, "[agent]\r\n server = pm.example\r\n"), Reason::ManagedByServer, "pm.example."),
        (Bench::new().with_file(conf, "\u{feff}server_list=a,b"), Reason::ManagedByServer, "a,b"),
        (Bench::new().with_file(lock, r#"{"disabled_message":"disk swap"}"#), Reason::DisabledOnHost, "disk swap"),
        (
            Bench::new().with_file(conf, "vardir = /srv/p").with_file("/srv/p/state/agent_disabled.lock", ""),
            Reason::DisabledOnHost,
            "no reason given",
        ),
        (Bench::on(FakeHost::default(), "ID=bottlerocket\nVERSION_ID=1.2"), Reason::UnsupportedOs, "bottlerocket"),
        (Bench::on(FakeHost::default(), "ID=rhel\nVERSION_ID=9\nVARIANT_ID=coreos"), Reason::UnsupportedOs, "rhel"),
        (without_systemd, Reason::UnsupportedOs, "systemd"),
    ] {
        bench.stops(reason, words);
        assert_eq!(bench.host.state().changed, [""; 0]);

        let mut bench = bench.with_file(ROOTS_KEYS, ALICE);
        bench.task.briefing.remove_revoked_keys = true;
        bench.task.inputs.overlay.revoked_keys.insert(ALICE_FINGERPRINT.parse().unwrap());
        let summary = bench.run().summary;
        assert_eq!((summary.problem.unwrap().reason, summary.access.unwrap().revoked_keys), (reason, 0));
        assert_eq!(bench.host.text(ROOTS_KEYS).unwrap(), "");
    }
}

#[test]
fn ignores_the_hosts_own_puppet_settings() {
    let (path, text) =
        ("/etc/puppetlabs/puppet/puppet.conf", "[main]\nnoop = true\n# server = x\n[user]\nserver = y\n");
    let bench = Bench::new().with_file(path, text);
    assert!(!bench.applies().configuration.contains("noop"));
    assert_eq!(bench.host.text(path).unwrap(), text);
}

#[test]
fn waits_for_another_run_but_not_for_ever() {
    let bench = Bench::new();
    bench.host.state().busy_until += Duration::from_secs(700);
    bench.stops(Reason::HostBusy, "600 s");
    assert_eq!(bench.host.state().changed, [""; 0]);
    assert_eq!(bench.applies().time_limit, Duration::from_secs(1100));
}

#[test]
fn does_not_start_puppet_on_a_node_that_is_half_prepared() {
    let full = Bench::new();
    full.host.state().faults.insert(paths::Layout::ON_NODE.hiera_config(), FileFault::System("No space left".into()));
    full.stops(Reason::HostError, "No space left");

    Bench { checkout: Err(Problem::new(Reason::CommitGone, "gone")), ..Bench::new() }.stops(Reason::CommitGone, "gone");

    let mut private = Bench::new();
    private.task.inputs.overlay.secrets.git = Some("git-token".into());
    private.stops(Reason::SecretMissing, "git-token");
}

#[test]
fn refuses_a_certificate_that_cannot_be_right() {
    for (entries, reason, words) in [
        (&[][..], Reason::SecretMissing, "client"),
        (&[("tls.crt", "prod.example 365 k")], Reason::SecretMissing, "tls.key"),
        (&[("tls.crt", "junk"), ("tls.key", "k")], Reason::InvalidCertificate, "junk"),
        (&[("tls.crt", "prod.example 365 k"), ("tls.key", "other")], Reason::InvalidCertificate, "not the key"),
        (&[("tls.crt", "test.example 365 k"), ("tls.key", "k")], Reason::InvalidCertificate, "\"test.example\""),
    ] {
        let mut bench = Bench::new();
        bench.task.secrets.certificate = secret(entries);
        bench.stops(reason, words);
        assert!(!bench.host.state().changed.iter().any(|path| path.contains("/ssl/")));
    }
}

#[test]
fn tells_of_a_certificates_coming_and_past_expiry() {
    for (today, warning) in [(300, None), (340, Some("expires on 1971-01-01")), (366, Some("expired on 1971-01-01"))] {
        let bench = Bench::new();
        bench.host.state().now += DAY * today;
        let Outcome { summary, findings, .. } = bench.run();
        assert_eq!((summary.problem, summary.certificate_expires_at), (None, Some(Timestamp::UNIX_EPOCH + DAY * 365)));
        let expected = warning.map(|words| format!("The client certificate {words}. Renew the Secret client."));
        assert_eq!(findings.warnings, Vec::from_iter(expected));
    }
}

#[test]
fn no_secret_reaches_a_result_or_a_public_file() {
    let mut bench = Bench::new();
    bench.task.inputs.data.insert("db::password".into(), "SECRET-of-hiera".into());
    bench.task.inputs.secret_strings.insert("SECRET-of-hiera".into());
    bench.task.secrets.git = secret(&[("token", "\u{feff}SECRET-token\r\n")]);
    let quoted = "SECRET-of-hiera SECRET-token private-key";
    bench.puppet.state().drift = vec![Change { resource: quoted.into(), to: quoted.into(), ..Change::default() }];
    let drifted = bench.run();
    bench.puppet.state().compile_error = Some(quoted.into());
    let broken = bench.run();
    bench.checkout = Err(Problem::new(Reason::GitError, quoted));
    for outcome in [drifted, broken, bench.run()].map(|outcome| format!("{outcome:?}")) {
        assert!(outcome.contains("[secret] [secret] [secret]") && !outcome.contains("SECRET"), "{outcome}");
    }
    let host = bench.host.state();
    let holders: Vec<_> = host.files.values().filter(|file| file.text().contains("SECRET")).collect();
    assert_eq!(BTreeSet::from_iter(holders.iter().map(|file| file.mode)), [0o600].into());
}

#[test]
fn says_so_when_masking_hides_an_account() {
    let mut bench = Bench::new().with_file("/etc/passwd", "postgres:$6$hash:5:5::/:/bin/sh\n");
    assert_eq!(bench.run().access.unwrap().unknowns, [""; 0]);
    bench.task.inputs.secret_strings.insert("postgres".into());
    let inventory = bench.run().access.unwrap();
    assert!(inventory.names().eq(["[secret]"]) && inventory.unknowns[0].contains("hieraSecrets"), "{inventory:?}");
}

#[test]
fn names_the_users_keys_that_nothing_looked_up() {
    let mut bench = Bench::new();
    bench.task.inputs.data.insert("common::system::userz".into(), json!({}));
    assert_eq!(bench.run().findings.unused_keys, [""; 0], "unknown is not unused");
    bench.puppet.state().looked_up = Some(["classes".to_owned()].into());
    assert_eq!(bench.run().findings.unused_keys, ["common::system::userz"]);
}
