//! The checks after a run that changed the node.

use super::*;
use crate::model::{assignment::Check, ssh_key::tests::BOB};
use crate::ports::host::{Command, Exit, Finished, HostFile};
use crate::ports::puppet::{AnyReviewer, Applied};
use crate::testing::host::HostState;

const DROP_IN: &str = "/etc/ssh/sshd_config.d/10.conf";
const SUDOERS: &str = "/etc/sudoers.d/ops";
const PASSWD: &str = "root:x:0:0::/root:/bin/sh\nalice:x:1000:1000::/home/alice:/bin/sh\n";
const ADMIN: [(&str, &str); 2] = [("/etc/passwd", PASSWD), ("/home/alice/.ssh/authorized_keys", ALICE)];

/// A Puppet that writes files if the node has drifted, and then answers as the bench's does.
struct Writing<'a>(&'a Bench, &'a [(&'a str, &'a str)]);

#[async_trait::async_trait]
impl Puppet for Writing<'_> {
    async fn apply<'a>(&self, request: &Apply, reviewer: AnyReviewer<'a>) -> Result<Applied, Problem> {
        for (path, content) in self.1.iter().filter(|_| request.mode == Mode::Enforce) {
            self.0.host.state().files.insert((*path).to_owned(), HostFile::public(*content));
        }
        self.0.puppet.apply(request, reviewer).await
    }
}

/// `sshd -t` and `visudo -c` fail on the word `junk`; a shell command is its exit code and its output.
fn programs(command: &Command, host: &mut HostState) -> Finished {
    let has_junk = |path| host.files.get(path).is_some_and(|file| file.text().contains("junk"));
    let (exit, output) = match Vec::from_iter(command.words.iter().map(String::as_str))[..] {
        ["/usr/sbin/sshd", "-t"] if has_junk(DROP_IN) => (Exit::Code(255), "line 1: Bad option:\r\n junk\r\n"),
        ["visudo", "-c"] if has_junk(SUDOERS) => (Exit::Code(1), "/etc/sudoers: parsed OK\nops:1: syntax error"),
        ["visudo", "-c"] if host.files.contains_key(SUDOERS) => {
            (Exit::Code(1), "/etc/sudoers: parsed OK\n/etc/sudoers.d/ops: bad permissions, should be mode 0440\n")
        }
        ["/bin/sh", "-c", "hang"] => (Exit::TimedOut, ""),
        ["/bin/sh", "-c", script] => (Exit::Code(script[..1].parse().unwrap()), &script[1..]),
        _ => (Exit::Code(0), ""),
    };
    Finished { exit, output: output.to_owned() }
}

fn bench() -> Bench {
    let host = FakeHost::default().with_programs(programs).with_probes(programs);
    let mut bench = Bench::on(AGENT.iter().fold(host, |host, path| host.with_file(path, "")), DEBIAN)
        .with_file("/bin/sh", "")
        .with_file("/etc/ssh/sshd_config", "Include sshd_config.d/*.conf\nUsePAM yes");
    bench.task.briefing.mode = Mode::Enforce;
    bench
        .task
        .inputs
        .data
        .insert("common::system::users".into(), json!({ "alice": { "ssh_authorized_keys": [ALICE] } }));
    bench
}

/// Runs with these changes, and returns what the checks complain of.
#[track_caller]
fn change(bench: &Bench, files: &[(&str, &str)]) -> String {
    let drift = files.iter().map(|(path, _)| Change { resource: format!("File[{path}]"), ..Change::default() });
    bench.puppet.state().drift = drift.collect();
    let mut git = MockGit::new();
    git.expect_check_out().returning(|_, _, _, _| Ok(()));
    let node = NodePorts { host: &bench.host, git: &git, puppet: &Writing(bench, files), read_certificate };
    let Summary { problem, touched, .. } = block_on(on_node(node, &bench.task)).summary;
    assert!(problem.as_ref().is_none_or(|it| it.reason == Reason::CheckFailed && touched), "{problem:?}");
    problem.map(|problem| problem.message).unwrap_or_default()
}

fn own_check(command: &str) -> Vec<Check> {
    vec![Check { name: "dns".into(), command: command.into(), timeout_seconds: 7 }]
}

#[test]
fn a_lock_out_fails_until_its_cause_is_gone() {
    let lock_out = [(DROP_IN, "AllowGroups wheel")];
    let refused = "The check logins failed: sshd's settings now refuse keys that the data gives alice (AllowGroups).";
    for (earlier, now) in [(&ADMIN[..], lock_out.to_vec()), (&[], [&ADMIN[..], &lock_out].concat())] {
        let bench = bench();
        assert_eq!(change(&bench, earlier), "");
        assert_eq!(change(&bench, &now), refused);
        assert_eq!(change(&bench, &[]), refused);
        assert_eq!(change(&bench, &[("/etc/motd", "")]), refused);
        assert_eq!(change(&bench, &[(DROP_IN, "")]), "");
        assert!(!bench.host.state().files.keys().any(|path| path.contains("before-checks")));
    }
}

#[test]
fn only_what_the_run_did_to_the_datas_keys_counts() {
    let unit = "/usr/lib/systemd/system/sshd.service";
    let other = "/root/.ssh/authorized_keys";
    for (before, file, words) in [
        ("", (DROP_IN, "AuthorizedKeysFile /keys/%u"), "alice (AuthorizedKeysFile)"),
        ("", (DROP_IN, "AuthorizedKeysFile none\nAuthorizedKeysCommand /bin/ask"), ""),
        ("", (DROP_IN, "RevokedKeys /nowhere"), "RevokedKeys file does not exist"),
        ("", (unit, "ExecStart=/usr/sbin/sshd -oDenyUsers=*"), "alice (DenyUsers)"),
        ("AllowGroups ops", ("/etc/group", "ops:x:9:"), "alice (AllowGroups)"),
        ("", (DROP_IN, "PermitRootLogin no"), ""),
        ("", ("/etc/shadow", "alice:!:1:::::1:"), ""),
        ("AllowUsers root", (DROP_IN, "AllowGroups wheel"), ""),
        ("", (DROP_IN, "junk"), "The check sshd -t failed with exit code 255: line 1: Bad option: junk"),
        ("junk", (DROP_IN, "more junk"), ""),
        ("", (SUDOERS, "junk"), "The check visudo -c failed with exit code 1: ops:1: syntax error"),
        ("", (SUDOERS, "alice ALL=ALL"), ""),
    ] {
        let bench = ADMIN.iter().fold(bench(), |bench, (path, content)| bench.with_file(path, content));
        let bench = bench.with_file(DROP_IN, before).with_file(other, BOB).with_file("/etc/group", "ops:x:9:alice");
        bench.host.state().now += DAY * 2;
        let complaint = change(&bench, &[file]);
        assert!(complaint.contains(words) && complaint.is_empty() == words.is_empty(), "{file:?}: {complaint}");
    }
}

#[test]
fn a_run_whose_pod_was_killed_leaves_the_checks_to_the_next() {
    struct Killed<'a>(Writing<'a>);
    #[async_trait::async_trait]
    impl Puppet for Killed<'_> {
        async fn apply<'a>(&self, request: &Apply, reviewer: AnyReviewer<'a>) -> Result<Applied, Problem> {
            self.0.apply(request, reviewer).await?;
            std::future::pending().await
        }
    }
    let (bench, mut git) = (bench(), MockGit::new());
    git.expect_check_out().returning(|_, _, _, _| Ok(()));
    let puppet = Killed(Writing(&bench, &[(DROP_IN, "junk")]));
    let node = NodePorts { host: &bench.host, git: &git, puppet: &puppet, read_certificate };
    assert_eq!(futures::FutureExt::now_or_never(on_node(node, &bench.task)), None);
    assert!(change(&bench, &[]).contains("sshd -t"));
}

#[test]
fn the_users_commands_run_only_after_a_change_and_show_no_secret() {
    let mut bench = bench();
    bench.task.briefing.checks = own_check("hang");
    assert_eq!(change(&bench, &[]), "");
    bench.task.briefing.mode = Mode::Report;
    assert_eq!(change(&bench, &ADMIN), "");
    assert_eq!(bench.host.state().commands, []);

    bench.task.briefing.mode = Mode::Enforce;
    assert_eq!(change(&bench, &ADMIN), "The check dns did not end within 7 s.");
    assert_eq!(bench.host.state().commands[0].time_limit, Duration::from_secs(7));
    let secret = "SECRET ".repeat(100);
    bench.task.inputs.secret_strings.insert(secret.clone());
    bench.task.briefing.checks = own_check(&format!("3{}{secret}no\nanswer", "é".repeat(900)));
    let complaint = change(&bench, &[]);
    assert!(complaint.starts_with("The check dns failed with exit code 3: …é") && complaint.len() < 400, "{complaint}");
    assert!(complaint.ends_with("é[secret]no answer"), "{complaint}");
    bench.task.briefing.checks = own_check("0");
    assert_eq!(change(&bench, &[]), "");
}

#[test]
fn a_failed_check_goes_before_a_failed_resource() {
    let bench = bench();
    let Task { briefing, inputs, .. } = &bench.task;
    let logins = block_on(Logins::before_puppet(&bench.host, briefing, inputs, bench.host.now()));
    let checks = block_on(Checks::begin(&bench.host, logins.before.as_ref().unwrap())).unwrap();
    let mut outcome = Outcome::lost(Mode::Enforce, Problem::new(Reason::ResourceFailed, "Exec[old] failed."));
    let after = block_on(logins.after_puppet(&mut outcome));
    block_on(checks.finish(&bench.host, &after, &own_check("1"), &bench.task.mask(), &mut outcome));
    assert_eq!(outcome.summary.problem.unwrap().reason, Reason::CheckFailed);
    assert_eq!(outcome.findings.warnings, ["Puppet failed too: Exec[old] failed."]);
}
