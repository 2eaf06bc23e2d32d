//! Nodes without an agent.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;

use super::{AGENT, Bench, DEBIAN};
use crate::ports::host::{Exit, Finished, HostFile};
use crate::{model::reason::Reason, testing::host::FakeHost};

const KEY: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const LOCKED: &str = "E: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process 7 (apt)";

/// A node whose installs fail with `failure` for `seconds`. Also returns the repository that an install saw.
fn without_agent(os_release: &str, failure: &'static str, seconds: u64) -> (Bench, Arc<Mutex<String>>) {
    let repository = Arc::new(Mutex::new(String::new()));
    let seen = Arc::clone(&repository);
    let host = FakeHost::default().with_programs(move |command, state| {
        if let Some(path) = command.words.iter().find(|word| word.ends_with("/download")) {
            state.files.insert(path.clone(), HostFile::public(KEY));
        } else if command.words.iter().any(|word| word.starts_with("openvox-agent")) {
            if state.now < Timestamp::UNIX_EPOCH + Duration::from_secs(seconds) {
                return Finished { exit: Exit::Code(100), output: failure.into() };
            }
            let definition = state.files.iter().find(|(path, _)| path.ends_with(".list") || path.ends_with(".repo"));
            *seen.lock().unwrap() = definition.unwrap().1.text().into_owned();
            state.files.extend(AGENT.map(|path| (path.to_owned(), HostFile::public(""))));
        }
        Finished { exit: Exit::Code(0), output: String::new() }
    });
    (Bench::on(host.with_file("/usr/bin/dnf", ""), os_release), repository)
}

#[test]
fn each_system_gets_its_own_packages() {
    let (apt, yum) = ("https://apt.voxpupuli.org", "https://yum.voxpupuli.org/openvox8");
    for (id, version, manager, source, package) in [
        ("ubuntu", "22.04", "apt-get", format!("{apt} ubuntu22.04 openvox8"), "=8.28.1-*"),
        ("ubuntu", "26.04", "apt-get", format!("{apt} ubuntu26.04 openvox8"), "=8.28.1-*"),
        ("debian", "13", "apt-get", format!("{apt} debian13 openvox8"), "=8.28.1-*"),
        ("rhel", "9.6", "dnf", format!("{yum}/el/9/$basearch"), "-8.28.1"),
        ("centos", "10", "dnf", format!("{yum}/el/10/$basearch"), "-8.28.1"),
        ("rocky", "8.10", "dnf", format!("{yum}/el/8/$basearch"), "-8.28.1"),
        ("almalinux", "9.4", "dnf", format!("{yum}/el/9/$basearch"), "-8.28.1"),
        ("ol", "9.4", "dnf", format!("{yum}/el/9/$basearch"), "-8.28.1"),
        ("sles", "15.6", "zypper", format!("{yum}/sles/15/$basearch"), "=8.28.1"),
    ] {
        let (mut bench, repository) = without_agent(&format!("ID=\"{id}\"\nVERSION_ID=\"{version}\"\n"), "", 0);
        bench.task.inputs.overlay.openvox.version = Some("8.28.1".into());
        assert_eq!(bench.applies().agent.puppet, AGENT[1]);
        assert!(repository.lock().unwrap().contains(&source), "{id}");
        let host = bench.host.state();
        let [.., install, disable] = &host.commands[..] else { panic!("{:?}", host.commands) };
        assert_eq!((&*install.words[0], install.words.last()), (manager, Some(&format!("openvox-agent{package}"))));
        assert_eq!(install.environment["NEEDRESTART_SUSPEND"], "1");
        assert_eq!(disable.words.join(" "), "systemctl disable --now puppet.service");
        assert!(!host.files.keys().any(|path| path.starts_with("/var/cache")));
    }
}

#[test]
fn tar_is_installed_only_where_it_is_missing() {
    for (has_tar, expected) in [(true, None), (false, Some("dnf -y --setopt=exit_on_lock=1 install tar"))] {
        let (bench, _) = without_agent("ID=rocky\nVERSION_ID=9.6", "", 0);
        let bench = if has_tar { bench.with_file("/usr/bin/tar", "") } else { bench };
        bench.applies();
        let lines: Vec<_> = bench.host.state().commands.iter().map(|command| command.words.join(" ")).collect();
        assert_eq!(lines.iter().map(String::as_str).find(|line| line.ends_with(" tar")), expected);
    }
}

#[test]
fn waits_for_the_package_lock_within_bounds() {
    let (bench, _) = without_agent(DEBIAN, LOCKED, 90);
    assert_eq!(bench.applies().time_limit, Duration::from_secs(1110));
    let (bench, _) = without_agent(DEBIAN, LOCKED, 3600);
    bench.stops(Reason::PackageLock, "held by process 7");
    assert_eq!(bench.host.state().now.as_second(), 300);
}

#[test]
fn only_an_unreachable_repository_is_worth_a_retry() {
    for (output, reason) in [
        ("E: Failed to fetch  Temporary failure resolving 'apt.voxpupuli.org'", Reason::PackageDownload),
        ("Curl error (7): Couldn't connect to server", Reason::PackageDownload),
        ("Error: GPG check FAILED", Reason::AgentInstallFailed),
        ("E: Version '9-*' for 'openvox-agent' was not found", Reason::AgentInstallFailed),
    ] {
        without_agent(DEBIAN, output, 3600).0.stops(reason, output);
    }
}

#[test]
fn installs_nothing_without_leave_or_without_a_trustworthy_key() {
    let (mut bench, _) = without_agent(DEBIAN, "", 0);
    bench.task.inputs.overlay.openvox.repository = Some("http://mirror.example/openvox".into());
    bench.stops(Reason::AgentInstallFailed, "openvox.signingKey");
    bench.task.inputs.overlay.openvox.install = false;
    bench.stops(Reason::AgentMissing, "openvox.install");
    assert_eq!(bench.host.state().commands, []);
}

#[test]
fn uses_the_agent_of_a_system_without_packages() {
    let host = FakeHost::default().with_file("/usr/bin/puppet", "").with_file("/usr/bin/ruby", "");
    assert_eq!(Bench::on(host, "ID=fedora\nVERSION_ID=43").applies().agent.puppet, "/usr/bin/puppet");
}

#[test]
fn proxies_and_certificates_reach_packages_and_puppet() {
    let (bench, _) = without_agent(DEBIAN, "", 0);
    let mut bench = bench.with_file("/etc/ssl/certs/ca-certificates.crt", "the host's");
    bench.task.inputs.overlay.network.https_proxy = Some("http://proxy.example:3128".into());
    bench.task.inputs.overlay.network.ca_bundle = Some("ours".into());
    let puppet = bench.applies().environment;
    let apt = bench.host.state().commands[0].environment.clone();
    for variables in [puppet, apt] {
        assert_eq!(variables["https_proxy"], "http://proxy.example:3128");
        assert_eq!(bench.host.text(&variables["SSL_CERT_FILE"]).unwrap(), "the host's\nours\n");
        assert!(bench.host.text(&variables["APT_CONFIG"]).unwrap().contains(&variables["SSL_CERT_FILE"]));
    }
}
