//! A value from `hieraSecrets` and the git token show nowhere but where they belong.

use anyhow::{Result, ensure};
use linuxaid_core::reason::Reason;
use linuxaid_core::status::State;
use serde_json::{Value, json};

use crate::cluster::git_server::TOKEN;
use crate::cluster::{NAMESPACE, WORKER};
use crate::e2e::{Release, Report, Scenario, Test, only_on};

pub const SCENARIOS: &[Scenario] = &[Scenario::new("secrets::stay_secret", stay_secret)];

const MARKER: &str = "marker-7f3c9e51d2";

fn stay_secret(test: &Test) -> Result<()> {
    let put_data =
        |data: Value| test.put_secret(NAMESPACE, "data", json!({ "data.yaml": serde_yaml::to_string(&data)? }));
    test.put_secret(NAMESPACE, "git", json!({ "token": TOKEN }))?;
    put_data(json!({
        "common::system::files": {
            "/root/secret": { "content": MARKER },
            "/root/unownable": { "owner": MARKER },
        },
    }))?;
    test.run_on(WORKER, "umask 077; echo old >/root/secret")?;
    let release = test.install(json!({
        "enforce": true,
        "nodeSelector": only_on(&[WORKER]),
        "controlRepo": { "url": test.repo.private_url(), "secretName": "git" },
        "puppet": { "showDiff": true },
        "hieraSecrets": ["data"],
        "hiera": {
            "common::system::files": { "/root/secret": { "mode": "0600" }, "/root/unownable": { "ensure": "file" } },
            "fixture::execs": { "wait": { "command": "touch /srv/running; until [ -e /srv/go-on ]; do sleep 0.2; done" } },
        },
    }))?;

    test.note("while Puppet runs");
    test.eventually("Puppet to start", || test.run_on(WORKER, "test -e /srv/running"))?;
    search(test, &release)?;

    test.note("after a diff and a failed resource that quote the value");
    test.run_on(WORKER, "touch /srv/go-on")?;
    let first = release.next_result(WORKER, &Report::default())?;
    first.expect(State::Failed, Some(Reason::ResourceFailed))?;
    assert!(
        first
            .details
            .last_run
            .changes
            .iter()
            .any(|change| change.diff.as_ref().is_some_and(|diff| diff.contains("-old")))
    );
    assert_eq!(test.run_on(WORKER, "cat /root/secret")?, MARKER);
    search(test, &release)?;

    test.note("after a change to the Secret, and a compile error that quotes the value");
    put_data(json!({ "fixture::fail": MARKER }))?;
    release.next_result(WORKER, &first)?.expect(State::Failed, Some(Reason::CompileError))?;
    search(test, &release)
}

fn search(test: &Test, release: &Release) -> Result<()> {
    let kinds = "configmaps,deployments,jobs,pods,events,leases,nodereports,poolrollouts";
    let on_node = |script: &str| test.run_on(WORKER, script);
    for (place, text) in [
        ("Kubernetes' objects", release.kubectl(&["get", kinds, "--output=json"])?),
        ("the operator's log", release.operator_log()?),
        ("the agent's log", release.job_log(WORKER)?),
        ("the process list", on_node("cat /proc/[0-9]*/{cmdline,environ} 2>/dev/null || :")?),
        ("systemd's units", on_node("systemctl show '*.service'")?),
        ("the journal", on_node("journalctl --no-pager --all --since -3min")?),
    ] {
        ensure!(!text.is_empty(), "there is nothing in {place} to search");
        let leak = text.lines().find(|line| line.contains(MARKER) || line.contains(TOKEN));
        ensure!(leak.is_none(), "a secret is in {place}: {leak:?}");
    }
    let files_of = |user: &str, directories: &str| {
        let grep = format!("grep -rlsF -D skip -f - {directories}");
        on_node(&format!("printf '%s\\n' {MARKER} {TOKEN} | runuser -u {user} -- {grep} || :"))
    };
    ensure!(!files_of("root", "/opt/obmondo")?.is_empty(), "the search misses the data itself");
    let readable = files_of("nobody", "/dev/shm /etc /home /opt /run /srv /tmp /var")?;
    ensure!(readable.is_empty(), "any user of the node can read a secret in {readable}");
    Ok(())
}
