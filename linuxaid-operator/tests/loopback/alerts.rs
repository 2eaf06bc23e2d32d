//! The chart's alerts and Grafana dashboard, as Helm renders them, under promtool.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use xtask::{process::Capture, tools, workspace};

const TARGET: &str = r#"job="linuxaid-agents", namespace="linuxaid""#;
const LEADING: (&str, &str) = ("operator_leader{}", "1x3000");

/// An alert, the minute at which it is looked at, and series with one value a minute.
struct Case {
    alert: &'static str,
    minute: u32,
    firing: &'static [(&'static str, &'static str)],
    /// Each of these is a world of its own, in which nothing fires.
    quiet: &'static [(&'static str, &'static str)],
}

#[rustfmt::skip]
const CASES: &[Case] = &[
    Case {
        alert: "LinuxAidOperatorDown", minute: 30,
        firing: &[("operator_leader{}", "0x30"), ("operator_leader{}", "1x10")],
        quiet: &[("operator_leader{}", "1x25 0x5")],
    },
    Case {
        alert: "LinuxAidOperatorFailing", minute: 30,
        firing: &[("operator_errors_total{}", "0+6x30")],
        quiet: &[("operator_errors_total{}", "0x20 40x10")],
    },
    Case {
        alert: "LinuxAidNodeFailed", minute: 30,
        firing: &[(r#"node_state{node="a", state="Failed", reason="CompileError"}"#, "1x30")],
        quiet: &[(r#"node_state{node="a", state="Failed"}"#, "_x20 1x10"), (r#"node_state{state="InSync"}"#, "1x30")],
    },
    Case {
        alert: "LinuxAidNodeStale", minute: 30,
        firing: &[(r#"node_state{node="a", state="Stale"}"#, "1x30")],
        quiet: &[(r#"node_state{node="a", state="Stale"}"#, "_x20 1x10")],
    },
    Case {
        alert: "LinuxAidNodeNewlySkipped", minute: 1600,
        firing: &[(r#"node_state{node="a", state="Skipped", reason="Paused"}"#, "_x1500 1x100")],
        quiet: &[
            (r#"node_state{node="a", state="Skipped", reason="Paused"}"#, "1x1600"),
            (r#"node_state{node="a", state="Skipped", reason="UnsupportedOs"}"#, "_x1500 1x100"),
        ],
    },
    Case {
        alert: "LinuxAidNodeDrifting", minute: 1500,
        firing: &[(r#"node_state{node="a", state="Drifted"}"#, "1x700 stale _x5 1x800")],
        quiet: &[(r#"node_state{node="a", state="Drifted"}"#, "_x100 1x1400")],
    },
    Case {
        alert: "LinuxAidRolloutHalted", minute: 2,
        firing: &[(r#"pool_condition{pool="p", condition="Halted"}"#, "0 1 1")],
        quiet: &[(r#"pool_condition{pool="p", condition="Halted"}"#, "1 1 0")],
    },
    Case {
        alert: "LinuxAidSettingsRejected", minute: 10,
        firing: &[(r#"pool_condition{pool="p", condition="SettingsValid"}"#, "0x10")],
        quiet: &[(r#"pool_condition{pool="p", condition="SettingsValid"}"#, "1x10")],
    },
    Case {
        alert: "LinuxAidRefUnresolved", minute: 40,
        firing: &[(r#"pool_condition{pool="p", condition="RefResolved"}"#, "0x40")],
        quiet: &[(r#"pool_condition{pool="p", condition="RefResolved"}"#, "1x30 0x10")],
    },
    Case {
        alert: "LinuxAidCertificateExpiring", minute: 20,
        firing: &[(r#"certificate_expiry_timestamp_seconds{pool="p"}"#, "1728000x20")],
        quiet: &[(r#"certificate_expiry_timestamp_seconds{pool="p"}"#, "1900800x20")],
    },
    Case {
        alert: "LinuxAidRevokedKeyRemains", minute: 10,
        firing: &[(r#"node_revocation{node="a", status="Remains"}"#, "1x10")],
        quiet: &[(r#"node_revocation{node="a", status="Remains"}"#, "1x8 stale")],
    },
    Case {
        alert: "LinuxAidRevocationUnconfirmed", minute: 40,
        firing: &[(r#"node_revocation{node="a", status="Unconfirmed"}"#, "1x40")],
        quiet: &[
            (r#"node_revocation{node="a", status="Unconfirmed"}"#, "_x20 1x20"),
            // It is how the node is built, so nobody could clear its alert.
            (r#"node_revocation{node="a", status="OtherWay"}"#, "1x40"),
        ],
    },
    Case {
        alert: "LinuxAidAbandonedAccount", minute: 20,
        firing: &[(r#"node_abandoned_accounts{node="a"}"#, "2x20")],
        quiet: &[(r#"node_abandoned_accounts{node="a"}"#, "2x17 stale")],
    },
    Case {
        alert: "LinuxAidNewAccess", minute: 5,
        firing: &[(r#"node_new_access{node="a"}"#, "_x4 1 1")],
        quiet: &[(r#"node_new_access{node="a"}"#, "1x3 stale")],
    },
];

#[test]
fn each_alert_fires_alone_and_stays_quiet_otherwise() -> Result<()> {
    let chart = Chart::render()?;
    let named: BTreeSet<_> = chart.rules().filter_map(|rule| rule["alert"].as_str()).collect();
    assert_eq!(named, CASES.iter().map(|case| case.alert).collect(), "each alert needs a case");

    let mut tests = Vec::new();
    for case in CASES {
        let test = |&(series, values): &(&str, &str), target: &str, firing: Option<&str>| {
            let mut input = vec![self::series(series, values, target)];
            if series != LEADING.0 || target != TARGET {
                input.push(self::series(LEADING.0, LEADING.1, TARGET));
            }
            let firing = firing.map(|alert| format!(r#"{{alertname="{alert}", namespace="linuxaid"}}"#));
            let expected: Vec<_> = firing.into_iter().map(|labels| json!({ "labels": labels, "value": 1 })).collect();
            let query = r#"count by (alertname, namespace) (ALERTS{alertstate="firing"})"#;
            json!({
                "name": format!("{}: {series} {values}", case.alert),
                "interval": "1m",
                "input_series": input,
                "promql_expr_test": [{ "expr": query, "eval_time": format!("{}m", case.minute), "exp_samples": expected }],
            })
        };
        tests.extend(case.firing.iter().map(|series| test(series, TARGET, Some(case.alert))));
        tests.extend(case.quiet.iter().map(|series| test(series, TARGET, None)));
        tests.push(test(&case.firing[0], r#"job="linuxaid-agents", namespace="another-release""#, None));
    }
    let (sh, directory) = (workspace::shell()?, tempfile::tempdir()?);
    tools::install(&sh)?;
    sh.change_dir(directory.path());
    sh.write_file("rules.json", chart.alerts.to_string())?;
    sh.write_file("tests.json", json!({ "rule_files": ["rules.json"], "tests": tests }).to_string())?;
    sh.cmd("promtool").args(["test", "rules", "tests.json"]).text()?;

    let panels: Vec<_> = chart
        .panel_queries()
        .enumerate()
        .map(|(n, query)| json!({ "record": format!("panel:{n}"), "expr": query }))
        .collect();
    assert!(chart.queries().all(|query| query.matches(TARGET).count() == query.matches("linuxaid_").count()));
    sh.write_file("panels.json", json!({ "groups": [{ "name": "panels", "rules": panels }] }).to_string())?;
    sh.cmd("promtool").args(["check", "rules", "--lint-fatal", "rules.json", "panels.json"]).text().map(drop)
}

fn series(series: &str, values: &str, target: &str) -> Value {
    json!({ "series": format!("linuxaid_{}", series.replace('{', &format!("{{{target}, "))), "values": values })
}

/// The chart's monitoring objects.
pub struct Chart {
    alerts: Value,
    dashboard: Value,
}

impl Chart {
    pub fn render() -> Result<Self> {
        let sh = workspace::shell()?;
        tools::install(&sh)?;
        let parts = ["serviceMonitor", "prometheusRule", "grafanaDashboard"];
        let text = sh
            .cmd("helm")
            .args("template linuxaid-agents chart -n linuxaid --set certname=a.example".split(' '))
            .args(parts.map(|part| format!("--set=monitoring.{part}.enabled=true")))
            .text()?;
        let objects: Vec<Value> =
            serde_yaml::Deserializer::from_str(&text).map(Value::deserialize).collect::<Result<_, _>>()?;
        let find = |kind: &str, suffix: &str| {
            let name = format!("linuxaid-agents{suffix}");
            let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
            found.with_context(|| format!("the chart has no {kind} {name}"))
        };

        // The ServiceMonitor finds the Service, whose name is the series' job, and that finds the operator's port.
        let selects = |selector: &Value, metadata: &Value| {
            selector.as_object().is_some_and(|all| all.iter().all(|(key, value)| metadata["labels"][key] == *value))
        };
        let (service, pod) = (find("Service", "")?, &find("Deployment", "-operator")?["spec"]["template"]);
        assert!(selects(
            &find("ServiceMonitor", "-operator")?["spec"]["selector"]["matchLabels"],
            &service["metadata"]
        ));
        assert!(selects(&service["spec"]["selector"], &pod["metadata"]));
        assert_eq!(service["spec"]["ports"][0]["targetPort"], pod["spec"]["containers"][0]["ports"][0]["name"]);

        let file = find("ConfigMap", "-dashboard")?["data"].as_object().and_then(|data| data.values().next()?.as_str());
        let dashboard = serde_json::from_str(file.context("the dashboard is missing")?)?;
        Ok(Self { alerts: find("PrometheusRule", "-operator")?["spec"].clone(), dashboard })
    }

    /// The PromQL of every alert and panel.
    pub fn queries(&self) -> impl Iterator<Item = &str> {
        self.rules().filter_map(|rule| rule["expr"].as_str()).chain(self.panel_queries())
    }

    fn rules(&self) -> impl Iterator<Item = &Value> {
        items(&self.alerts["groups"]).flat_map(|group| items(&group["rules"]))
    }

    fn panel_queries(&self) -> impl Iterator<Item = &str> {
        items(&self.dashboard["panels"])
            .flat_map(|panel| items(&panel["targets"]))
            .filter_map(|each| each["expr"].as_str())
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
