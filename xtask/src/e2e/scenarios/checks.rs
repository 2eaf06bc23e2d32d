//! The checks after a run that changed a node.

use anyhow::{Result, bail};
use linuxaid_core::reason::Reason;
use linuxaid_core::status::{ConditionKind, State};
use serde_json::json;

use crate::cluster::{WORKER, WORKER2};
use crate::e2e::{Report, Scenario, Test, expect_all, only_on};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("checks::a_lock_out_stops_at_one_node", a_lock_out_stops_at_one_node),
    Scenario::new("checks::a_command_must_succeed_in_time", a_command_must_succeed_in_time),
];

fn a_lock_out_stops_at_one_node(test: &Test) -> Result<()> {
    let (nodes, key) = ([WORKER, WORKER2], test.new_key("admin", "ed25519")?);
    let users = json!({ "admin": { "ssh_authorized_keys": [key.public] } });
    let values =
        json!({ "enforce": true, "nodeSelector": only_on(&nodes), "hiera": { "common::system::users": users } });
    let mut release = test.install(values)?;
    expect_all(&release.ready()?, &nodes, State::InSync)?;
    let opens_after_a_restart =
        |node| test.run_on(node, "systemctl restart ssh").and_then(|_| key.opens("admin", node));

    test.note("a drop-in names none of the admins, and nothing reloads sshd");
    let drop_in = |content| json!({ "hiera": { "common::system::files": { "/etc/ssh/sshd_config.d/ops.conf": { "content": content } } } });
    release.upgrade(drop_in("AllowGroups ops\n"))?;
    let halted = release.wait_for_pool("default", "a halt", |pool| pool.is(ConditionKind::Halted))?.status;
    let [regression] = &halted.regressions[..] else { bail!("{:?}", halted.regressions) };
    assert!(regression.message.contains("admin (AllowGroups)"), "{regression:?}");
    release.report(&regression.node)?.expect(State::Failed, Some(Reason::CheckFailed))?;
    for node in nodes {
        assert!(key.opens("admin", node)?, "{node}");
        assert_eq!(opens_after_a_restart(node)?, node != regression.node, "{node}");
    }

    test.note("the fix passes");
    release.upgrade(drop_in("AllowGroups ops admin\n"))?;
    expect_all(&release.ready()?, &nodes, State::InSync)?;
    for node in nodes {
        assert!(opens_after_a_restart(node)?, "{node}");
    }
    Ok(())
}

fn a_command_must_succeed_in_time(test: &Test) -> Result<()> {
    let check = json!({ "name": "well", "command": "sh /srv/well", "timeout": "2s" });
    let script = |text: &str| test.run_on(WORKER, &format!("echo '{text}' >/srv/well"));
    let fails = |report: &Report, words: &str| {
        report.expect(State::Failed, Some(Reason::CheckFailed))?;
        assert!(format!("{report:?}").contains(words), "{report:?}");
        anyhow::Ok(())
    };
    script("echo no answer; exit 3")?;
    let mut release =
        test.install(json!({ "enforce": true, "nodeSelector": only_on(&[WORKER]), "rollout": { "checks": [check] } }))?;
    let report = release.wait_for_report(WORKER, "a failure", |report| report.status.state == State::Failed)?;
    fails(&report, "The check well failed with exit code 3: no answer")?;

    test.note("a run that changes nothing still owes the check");
    script("sleep 600")?;
    release.upgrade(json!({ "hiera": { "fixture::unused": 1 } }))?;
    let report = release.next_result(WORKER, &report)?;
    fails(&report, "The check well did not end within 2 s.")?;
    assert_eq!(report.changed(), [""; 0]);
    test.run_on(WORKER, "! pgrep -fx 'sleep 600'")?;

    script("true")?;
    release.upgrade(json!({ "hiera": { "fixture::unused": 2 } }))?;
    release.next_result(WORKER, &report)?.expect(State::InSync, None).map(drop)
}
