//! The operator and the plugin, on a real control plane with made-up Nodes.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use linuxaid_core::{hash::ShortHash, status::PoolStatus};
use serde_json::{Value, json};

use super::contained::{Contained, Usage};
use super::table::{Column, Table};
use super::{commands, drift};
use crate::image::{self, Image, Part};
use crate::loopback::{ControlPlane, Kubelet, NAMESPACE, PATIENCE, RELEASE, Relay, node_name};
use crate::process::{retry, step};
use crate::{prerequisites, workspace};

const IDLE: Duration = Duration::from_secs(60);
/// A kubelet posts its Node's status this often when nothing changes.
const HEARTBEAT: Duration = Duration::from_secs(300);
const REACTIONS: usize = 5;

/// The flags of `bench fleet`.
#[derive(clap::Args)]
pub struct Fleet {
    /// The sizes of the fleets
    #[arg(long, value_delimiter = ',', default_value = "50,500,5000")]
    nodes: Vec<std::num::NonZeroUsize>,
    /// The Job controller's requests a second; Kubernetes' default is 20
    #[arg(long, default_value_t = 1000)]
    controller_rate: u32,
}

struct Bench {
    operator: Contained,
    relay: Relay,
    kubelet: Kubelet,
    plane: ControlPlane,
    nodes: usize,
    column: Column,
}

impl Fleet {
    /// Measures each size, and prints a table.
    pub fn run(&self) -> Result<()> {
        let sh = &workspace::shell()?;
        prerequisites::docker(sh)?;
        let binaries = image::compile(sh, true)?;
        let image = Image { repository: format!("{}/operator", image::LOCAL_PREFIX), tag: "bench".into() };
        step("Building the operator's image", || image.build(sh, Part::Operator, &binaries))?;
        let mut table = Table::default();
        let result = self.nodes.iter().try_for_each(|nodes| {
            let mut bench = step(&format!("Starting {nodes} nodes"), || self.start(nodes.get(), &image))?;
            let result = bench.measure(&image, &binaries.join("kubectl-linuxaid"));
            table.add(format!("{nodes} nodes"), bench.column);
            result
        });
        print!("{table}");
        result
    }

    fn start(&self, nodes: usize, image: &Image) -> Result<Bench> {
        let mut plane = ControlPlane::start()?;
        // No slot comes and no Job expires meanwhile, so the operator holds a Job and a pod for every node.
        plane.install(&json!({
            "interval": "8000h",
            "agentJob": { "ttlSecondsAfterFinished": 86400 },
            "rollout": { "soak": "0s" },
            "hiera": drift::data(0),
        }))?;
        plane.start_controllers(self.controller_rate)?;
        let kubelet = Kubelet::start(&plane, drift::run)?;
        plane.add_nodes(0..nodes, &kubelet)?;
        let relay = plane.connect_operator()?;
        let operator = Contained::start(&plane, &relay, image)?;
        Ok(Bench { operator, relay, kubelet, plane, nodes, column: Column::default() })
    }
}

impl Bench {
    fn measure(&mut self, image: &Image, plugin: &Path) -> Result<()> {
        self.phase("First runs, all drifted", Some(Usage::default()), |bench| bench.settle(bench.nodes))?;
        self.phase("Idle", None, Self::idle)?;
        step("Commands and pages", || commands::measure(&self.plane, &self.operator, plugin, &mut self.column))?;
        step("Reactions", || self.react())?;
        self.phase("Rollout", None, |bench| {
            let runs = bench.kubelet.started().len() + bench.nodes;
            let took = bench.time_to_job(|| {
                bench.change_settings(|settings| {
                    (settings["enforce"], settings["hiera"]) = (true.into(), drift::data(1));
                })
            })?;
            bench.column.time("New values for all nodes, to the first Job", took);
            bench.settle(runs)
        })?;
        self.operator.stop()?;
        let start = Usage { cpu: Duration::ZERO, ..self.usage_of_api()? };
        self.operator = Contained::start(&self.plane, &self.relay, image)?;
        self.phase("Restart", Some(start), |bench| {
            retry("the operator to be ready", PATIENCE, || bench.operator.page("/readyz")).map(drop)
        })
    }

    /// Does some work, and notes what it cost the operator.
    fn phase(&mut self, name: &str, since: Option<Usage>, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (before, started) = (since.map_or_else(|| self.usage(), Ok)?, Instant::now());
        step(name, || work(self))?;
        let (took, after) = (started.elapsed(), self.usage()?);
        let cpu = after.cpu - before.cpu;
        let mut note = |what: &str, value: String| self.column.note(format!("{name}: {what}"), value);
        note("time", format!("{:.1} s", took.as_secs_f64()));
        note("CPU", format!("{:.2} s ({:.1}m)", cpu.as_secs_f64(), 1000.0 * cpu.div_duration_f64(took)));
        note("peak RSS", self.operator.memory("VmHWM")?);
        // The rest is the program's own pages, of which the kernel keeps as many as it likes.
        note("anonymous RSS at the end", self.operator.memory("RssAnon")?);
        note("requests", (after.requests - before.requests).to_string());
        note("writes but the Lease's", (after.writes - before.writes).to_string());
        let megabytes = |bytes: u64| bytes as f64 / 1e6;
        let (sent, received) = (megabytes(after.sent - before.sent), megabytes(after.received - before.received));
        note("sent / received", format!("{sent:.2} / {received:.2} MB"));
        note("load average", std::fs::read_to_string("/proc/loadavg")?.split(' ').take(1).collect());
        Ok(())
    }

    fn usage(&self) -> Result<Usage> {
        Ok(Usage { cpu: self.operator.cpu()?, ..self.usage_of_api()? })
    }

    fn usage_of_api(&self) -> Result<Usage> {
        let (requests, (sent, received)) = (self.plane.operator_requests()?, self.relay.bytes());
        let is_write =
            |(verb, resource): &&(String, String)| !["get", "list", "watch"].contains(&&**verb) && resource != "leases";
        let writes = requests.iter().filter(is_write).count();
        Ok(Usage { cpu: Duration::ZERO, requests: requests.len(), writes, sent, received })
    }

    fn idle(&mut self) -> Result<()> {
        let started = Instant::now();
        for number in 0..(self.nodes as f64 * IDLE.div_duration_f64(HEARTBEAT)) as usize {
            self.plane.heartbeat(number)?;
            let next = HEARTBEAT.mul_f64((number + 1) as f64 / self.nodes as f64);
            std::thread::sleep(next.saturating_sub(started.elapsed()));
        }
        std::thread::sleep(IDLE.saturating_sub(started.elapsed()));
        Ok(())
    }

    fn react(&mut self) -> Result<()> {
        let (mut to_nodes, mut to_values, cpu) = (Vec::new(), Vec::new(), self.operator.cpu()?);
        let mut runs = self.kubelet.started().len();
        for _ in 0..REACTIONS {
            to_nodes.push(self.time_to_job(|| self.plane.add_nodes(self.nodes..self.nodes + 1, &self.kubelet))?);
            (self.nodes, runs) = (self.nodes + 1, runs + 1);
            self.settle(runs)?;
        }
        self.column.time("CPU for one run in a quiet fleet", (self.operator.cpu()? - cpu) / REACTIONS as u32);
        for number in 0..REACTIONS {
            let entry = json!({ node_name(0): { "hiera": { "example::number": number } } });
            to_values.push(self.time_to_job(|| self.change_settings(|settings| settings["nodes"] = entry))?);
            runs += 1;
            self.settle(runs)?;
        }
        self.column.times("A new node, to its Job", to_nodes);
        self.column.times("New values for one node, to its Job", to_values);
        Ok(())
    }

    /// The time from the start of `cause` until a watch shows a new Job.
    fn time_to_job(&self, cause: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let (api, runtime) = (&self.plane.api, &self.plane.runtime);
        let list = api.get("jobs?limit=1")?;
        let version = list["metadata"]["resourceVersion"].as_str().context("a list has a version")?;
        let mut events = runtime.block_on(api.watch(&format!("jobs?resourceVersion={version}")))?;
        let started = Instant::now();
        cause()?;
        let added = async {
            while events.try_next().await?.context("the watch ended")?["type"] != "ADDED" {}
            Ok(started.elapsed())
        };
        runtime.block_on(async { tokio::time::timeout(PATIENCE, added).await.context("no Job was made")? })
    }

    /// Writes the ConfigMap as `helm upgrade` would, without the time that Helm itself takes.
    fn change_settings(&self, change: impl FnOnce(&mut Value)) -> Result<()> {
        let mut settings = serde_json::from_str(&self.plane.api.settings(NAMESPACE)?)?;
        change(&mut settings);
        let patch = json!({ "data": { "settings.json": settings.to_string() } });
        self.plane.api.patch(&format!("configmaps/{RELEASE}-settings"), &patch).map(drop)
    }

    /// Waits until every node has finished the newest settings, which must have taken `runs` runs in all.
    fn settle(&self, runs: usize) -> Result<()> {
        let hash = ShortHash::of_bytes(self.plane.api.settings(NAMESPACE)?);
        let (mut last, mut progressed) = (PoolStatus::default(), Instant::now());
        loop {
            std::thread::sleep(Duration::from_millis(500));
            self.operator.cpu()?;
            let pool = self.plane.api.items("poolrollouts")?.pop().unwrap_or_default();
            let status: PoolStatus =
                pool.get("status").map(serde::Deserialize::deserialize).transpose()?.unwrap_or_default();
            let counts = status.counts;
            ensure!(counts.failed == 0, "runs failed: {counts:?}");
            if status.settings_hash == Some(hash) && counts.updated as usize == self.nodes && counts.running == 0 {
                break;
            }
            if status != last {
                (last, progressed) = (status, Instant::now());
            }
            ensure!(progressed.elapsed() < PATIENCE, "the pool is stuck: {last:?}");
        }
        let started = self.kubelet.started().len();
        ensure!(started == runs, "there were {started} runs, not {runs}");
        // The last Jobs have yet to get their time to live.
        std::thread::sleep(Duration::from_secs(1));
        Ok(())
    }
}
