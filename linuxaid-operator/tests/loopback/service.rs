//! The operator's binary: its start, its end, its turns as the leader, and its metrics.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::{assignment::Briefing, outcome::AccessSummary};
use serde_json::json;
use xtask::{
    loopback::{OperatorProcess, PATIENCE, Relay, Run, node_name},
    process::{Capture, retry},
};

use crate::alerts::Chart;
use crate::world::{World, drifted};

#[test]
fn without_a_certname_it_exits_and_says_so() -> Result<()> {
    let world = World::new(&json!({}), 1, drifted)?;
    let settings = json!({ "data": { "settings.json": r#"{"certname": ""}"# } });
    world.plane.api.patch("configmaps/linuxaid-agents-settings", &settings)?;
    let mut operator = start(&world, &world.relay, "only")?;
    assert_eq!(operator.wait()?.code(), Some(1));
    assert_eq!(operator.logged("certname")?["level"], "ERROR");
    assert!(world.plane.api.items("jobs")?.is_empty());
    Ok(())
}

#[test]
fn one_operator_leads_at_a_time_and_no_handover_repeats_a_run() -> Result<()> {
    let slow = |briefing: &Briefing| Run { duration: Duration::from_secs(1), ..drifted(briefing) };
    let world = World::new(&json!({ "interval": "8000h", "rollout": { "maxConcurrent": 2 } }), 8, slow)?;
    let mut first = start(&world, &world.relay, "first")?;
    first.logged("leading")?;
    let relay = world.plane.connect_operator()?;
    let second = start(&world, &relay, "second")?;
    second.logged("standing by while first leads")?;
    retry("the standby to be ready", PATIENCE, || second.page("/readyz"))?;
    assert!(!shows(&second, "linuxaid_operator_leader 0")?.contains("linuxaid_nodes{"));

    first.signal("TERM")?;
    assert!(first.wait()?.success());
    let lease = world.plane.api.get("leases/linuxaid-agents-operator")?;
    assert_ne!(lease["spec"]["holderIdentity"], "first", "it gives the lease up");
    shows(&second, "linuxaid_operator_leader 1")?;

    let third = start(&world, &world.relay, "third")?;
    third.logged("standing by while second leads")?;
    relay.silence();
    let time = |line: serde_json::Value| {
        line["timestamp"].as_str().context("no time")?.parse::<jiff::Timestamp>().context("no time")
    };
    assert!(time(second.logged("lost the lease")?)? < time(third.logged("leading")?)?);
    second.page("/healthz")?;
    relay.restore();
    second.logged("standing by while third leads")?;

    shows(&third, r#"linuxaid_nodes{pool="default",state="Drifted"} 8"#)?;
    assert_eq!(world.kubelet.started().len(), 8);
    assert!(world.kubelet.most_running() <= 2, "{} ran together", world.kubelet.most_running());
    Ok(())
}

#[test]
fn the_metrics_pass_promtool_feed_every_query_and_follow_the_live_nodes() -> Result<()> {
    fn agent(briefing: &Briefing) -> Run {
        let mut run = drifted(briefing);
        let summary = &mut run.outcome.summary;
        summary.certificate_expires_at = "2030-01-01T00:00:00Z".parse().ok();
        summary.access = Some(AccessSummary { revoked_keys: 1, abandoned_accounts: 2, ..Default::default() });
        run.outcome.access = Some(Default::default());
        if briefing.node == node_name(1) {
            run.outcome = Problem::new(Reason::CompileError, "a \"quote\"\nand a line").into();
        }
        run
    }
    let values = json!({ "interval": "8000h", "revokedKeys": [format!("SHA256:{}", "A".repeat(43))] });
    let world = World::new(&values, 2, agent)?;
    let operator = start(&world, &world.relay, "only")?;
    shows(&operator, r#"linuxaid_nodes{pool="default",state="Drifted"} 1"#)?;
    let page = shows(&operator, r#"linuxaid_nodes{pool="default",state="Failed"} 1"#)?;
    let (good, bad) = (node_name(0), node_name(1));
    for line in [
        format!(r#"node_state{{pool="default",node="{bad}",state="Failed",reason="CompileError"}} 1"#),
        format!(r#"node_revocation{{pool="default",node="{good}",status="Remains"}} 1"#),
        format!(r#"node_revocation{{pool="default",node="{bad}",status="Unconfirmed"}} 1"#),
        format!(r#"node_abandoned_accounts{{pool="default",node="{good}"}} 2"#),
        r#"certificate_expiry_timestamp_seconds{pool="default"} 1893456000"#.to_owned(),
        r#"runs_total{pool="default",mode="Report",state="Drifted"} 1"#.to_owned(),
        r#"run_duration_seconds_sum{pool="default"} 3.0"#.to_owned(),
    ] {
        assert!(page.contains(&format!("\nlinuxaid_{line}\n")), "no {line} in\n{page}");
    }
    world.plane.sh.cmd("promtool").args(["check", "metrics"]).stdin(&page).text()?;
    for query in Chart::render()?.queries() {
        let words = query.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        for metric in words.filter(|word| word.starts_with("linuxaid_")) {
            let has_sample = page.lines().any(|line| line.split(['{', ' ']).next() == Some(metric));
            assert!(has_sample || page.contains(&format!("# TYPE {metric} ")), "no {metric} for {query}");
        }
    }

    world.plane.api.delete(&format!("nodes/{bad}"))?;
    assert!(!shows(&operator, r#"linuxaid_nodes{pool="default",state="Failed"} 0"#)?.contains(&bad));
    Ok(())
}

fn start(world: &World, relay: &Relay, name: &str) -> Result<OperatorProcess> {
    OperatorProcess::start(&world.plane, relay, name, Command::new(env!("CARGO_BIN_EXE_linuxaid-operator")))
}

/// Waits for a line in the metrics, and returns them all.
fn shows(operator: &OperatorProcess, line: &str) -> Result<String> {
    retry(line, PATIENCE, || {
        let page = operator.page("/metrics")?;
        ensure!(page.lines().any(|shown| shown == line), "the metrics are:\n{page}\nthe log is:\n{}", operator.log()?);
        Ok(page)
    })
}
