//! The plugin's commands, the dashboard's pages and the metrics, on a settled fleet.

use std::{path::Path, time::Instant};

use anyhow::{Result, ensure};

use super::{contained::Contained, table::Column};
use crate::{
    loopback::{ControlPlane, PATIENCE, fetch, node_name},
    process::{Process, free_ports, retry},
};

const REPEATS: usize = 5;
/// Each with its exit code.
const COMMANDS: &[(&str, i32)] = &[
    ("status", 0),
    ("status -o json", 0),
    ("status -l example.org/workload=database", 0),
    ("status NODE", 0),
    ("plan", 2),
    ("access", 0),
    ("history NODE", 0),
    ("logs NODE", 0),
    ("pause", 0),
    ("resume", 0),
];
const PAGES: &[&str] = &["/", "/plan", "/access", "/nodes/NODE"];

pub fn measure(plane: &ControlPlane, operator: &Contained, plugin: &Path, column: &mut Column) -> Result<()> {
    let node = node_name(0);
    let command = |line: &str| plane.sh.cmd(plugin).args(line.replace("NODE", &node).split(' ')).quiet();
    for (line, code) in COMMANDS {
        time(column, &format!("`kubectl linuxaid {line}`"), || {
            let output = command(line).ignore_status().output()?;
            ensure!(output.status.code() == Some(*code), "{line}: {}", String::from_utf8_lossy(&output.stderr));
            Ok(())
        })?;
    }

    let [port] = free_ports()?;
    let address = format!("127.0.0.1:{port}");
    let _server = Process::start(command(&format!("dashboard --port {port}")).into(), &plane.path("dashboard.log"))?;
    retry("the dashboard", PATIENCE, || fetch(&address, "/style.css"))?;
    for page in PAGES {
        time(column, &format!("Dashboard `{page}`"), || fetch(&address, &page.replace("NODE", &node)).map(drop))?;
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
