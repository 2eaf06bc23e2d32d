//! Each pool and each node gets its own data, and no other's.

use anyhow::Result;
use linuxaid_core::status::State;
use serde_json::{Value, json};

use crate::cluster::{CONTROL_PLANE, NODES, WORKER, WORKER2};
use crate::e2e::{Scenario, Test, expect_all, only_on};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("pools::get_their_own_users", get_their_own_users),
    Scenario::new("pools::two_releases_take_turns_on_a_node", two_releases_take_turns_on_a_node),
];

fn get_their_own_users(test: &Test) -> Result<()> {
    let user = |name: &str| json!({ "common::system::users": { name: { "realname": "managed" } } });
    let pools = |storage_user: &str| {
        json!([
            { "name": "storage", "nodeSelector": only_on(&[WORKER]), "hiera": user(storage_user) },
            { "name": "workers", "nodeSelector": "!node-role.kubernetes.io/control-plane", "hiera": user("carol") },
        ])
    };
    let mut hiera = user("alice");
    hiera["fixture::facts_to_echo"] = json!(["kubernetes"]);
    let mut release = test.install(json!({
        "enforce": true,
        "hiera": hiera,
        "pools": pools("bob"),
        "nodes": { CONTROL_PLANE: { "hiera": user("dave"), "replace": ["common::system::users"] } },
    }))?;
    let users = |node: &str| test.run_on(node, "grep :managed: /etc/passwd | cut -d: -f1 | sort | xargs");

    let before = release.ready()?;
    expect_all(&before, &NODES, State::InSync)?;
    for (node, pool, expected) in
        [(WORKER, "storage", "alice bob"), (WORKER2, "workers", "alice carol"), (CONTROL_PLANE, "default", "dave")]
    {
        assert_eq!((before[node].status.pool.as_str(), users(node)?.as_str()), (pool, expected));
    }
    assert_eq!(before[WORKER].status.also_matches, ["workers"]);
    let fact = test.run_on(WORKER, "cat /etc/fixture-fact-kubernetes")?;
    assert!(fact.contains("'storage'") && fact.contains(&format!("'kubernetes.io/hostname' => '{WORKER}'")), "{fact}");

    test.note("a change to one pool runs no node of another");
    release.upgrade(json!({ "pools": pools("erin") }))?;
    let after = release.ready()?;
    assert_eq!(users(WORKER)?, "alice bob erin");
    for node in [WORKER2, CONTROL_PLANE] {
        assert!(after[node].run_id() == before[node].run_id() && !after[node].status.running, "{node} ran");
    }
    Ok(())
}

fn two_releases_take_turns_on_a_node(test: &Test) -> Result<()> {
    let values = |name: &str| -> Value {
        // Long enough for the other release's Job to start meanwhile.
        let command = format!("echo begin {name} >>/srv/turns; sleep 6; echo end {name} >>/srv/turns");
        let exec = json!({ "command": command, "unless": format!("grep -qs {name} /srv/turns") });
        json!({ "enforce": true, "nodeSelector": only_on(&[WORKER]), "hiera": { "fixture::execs": { name: exec } } })
    };
    let releases = [("one", test.install(values("one"))?), ("two", test.install_in("second", values("two"))?)];
    for (name, release) in releases {
        let report = release.wait_for_report(WORKER, "InSync", |report| report.status.state == State::InSync)?;
        let execs: Vec<_> = report.changed().into_iter().filter(|resource| resource.starts_with("Exec")).collect();
        assert_eq!(execs, [format!("Exec[{name}]")]);
    }
    let turns = test.run_on(WORKER, "xargs </srv/turns")?;
    assert!(
        ["begin one end one begin two end two", "begin two end two begin one end one"].contains(&&*turns),
        "{turns}"
    );
    Ok(())
}
