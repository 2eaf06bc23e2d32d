//! The plugin's commands, the dashboard's pages and the metrics, on a settled fleet.

use std::{path::Path, time::Instant};

use anyhow::{Context, Result};

use super::{contained::Contained, table::Column};
use crate::loopback::{ControlPlane, node_name};
use crate::plugin::Plugin;

const REPEATS: usize = 5;
/// Each with its exit code.
const COMMANDS: &[(&str, i32)] = &[
    ("status", 0),
    ("status -o json", 0),
    ("status -l example.org/workload=database", 0),
    ("status NODE", 0),
    ("plan", 2),
    ("plan -o json", 2),
    ("access", 0),
    ("history NODE", 0),
    ("logs NODE", 0),
    ("run NODE --wait", 2),
    ("validate -f VALUES", 0),
    ("explain -f VALUES --node NODE", 0),
    ("approve REVISION", 0),
    ("pause", 0),
    ("resume", 0),
];
const PAGES: &[&str] = &["/", "/plan", "/access", "/nodes/NODE"];

pub fn measure(plane: &ControlPlane, operator: &Contained, plugin: &Path, column: &mut Column) -> Result<()> {
    let node = node_name(0);
    let plugin = Plugin::new(plugin, plane.kubeconfig());
    let values = ["base.json", "values.json"].map(|file| plane.path(file).display().to_string()).join(" -f ");
    let pool = plane.api.get("poolrollouts/default")?;
    let revision = pool["status"]["revision"].as_str().context("the pool has no revision")?;
    for (line, code) in COMMANDS {
        let arguments = line.replace("NODE", &node).replace("REVISION", revision).replace("VALUES", &values);
        time(column, &format!("`kubectl linuxaid {line}`"), || plugin.expect(*code, &arguments).map(drop))?;
    }
    let dashboard = plugin.dashboard()?;
    for page in PAGES {
        time(column, &format!("Dashboard `{page}`"), || dashboard.page(&page.replace("NODE", &node)).map(drop))?;
    }
    time(column, "`/metrics`", || operator.page("/metrics").map(drop))
}

fn time(column: &mut Column, row: &str, call: impl Fn() -> Result<()>) -> Result<()> {
    let times = (0..REPEATS).map(|_| {
        let started = Instant::now();
        call().map(|()| started.elapsed())
    });
    column.times(row, times.collect::<Result<_>>()?);
    Ok(())
}
