//! The operator's image in a container with the chart's memory limit.

use std::{path::PathBuf, process::Command, time::Duration};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::loopback::{ControlPlane, OperatorProcess, Relay};
use crate::{image::Image, process::Capture};

const MEMORY_LIMIT: &str = "64m";

/// A running operator. Dropping it removes its container.
pub struct Contained {
    process: OperatorProcess,
    container: Container,
    /// Its directory in `/proc`.
    statistics: PathBuf,
}

/// What operators have used so far.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu: Duration,
    pub requests: usize,
    pub writes: usize,
    pub sent: u64,
    pub received: u64,
}

struct Container(Shell, String);

impl Contained {
    pub fn start(plane: &ControlPlane, relay: &Relay, image: &Image) -> Result<Self> {
        let sh = &plane.sh;
        let container = Container(sh.clone(), format!("linuxaid-bench-{}", jiff::Timestamp::now().as_microsecond()));
        let (name, kubeconfig, image) = (&container.1, relay.kubeconfig(), image.to_string());
        let run: Command = cmd!(
            sh,
            "docker run --name {name} --memory {MEMORY_LIMIT} --memory-swap {MEMORY_LIMIT} --network host
             --env KUBECONFIG --env NO_PROXY --volume {kubeconfig}:{kubeconfig}:ro {image}"
        )
        .into();
        let process = OperatorProcess::start(plane, relay, "bench", run)?;
        process.logged("started")?;
        let id = cmd!(sh, "docker inspect --format '{{.State.Pid}}' {name}").text()?;
        Ok(Self { process, container, statistics: PathBuf::from("/proc").join(id) })
    }

    pub fn page(&self, path: &str) -> Result<String> {
        self.process.page(path)
    }

    /// Ends it as Kubernetes would.
    pub fn stop(&mut self) -> Result<()> {
        let Container(sh, name) = &self.container;
        cmd!(sh, "docker stop {name}").text()?;
        self.process.wait().map(drop)
    }

    /// The CPU time of all its threads. It fails once the operator has ended.
    pub fn cpu(&self) -> Result<Duration> {
        let stat = self.read("stat")?;
        // User and system time, in hundredths of a second.
        let ticks = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
        Ok(Duration::from_millis(10 * ticks.map(str::parse::<u64>).sum::<Result<u64, _>>()?))
    }

    /// One of the kernel's figures for its memory, such as `VmHWM`.
    pub fn memory(&self, figure: &str) -> Result<String> {
        let status = self.read("status")?;
        let kib = status.lines().find_map(|line| line.strip_prefix(figure)?.strip_prefix(':')?.strip_suffix("kB"));
        let kib: f64 = kib.with_context(|| format!("the kernel gave no {figure}"))?.trim().parse()?;
        Ok(format!("{:.1} MiB", kib / 1024.0))
    }

    fn read(&self, file: &str) -> Result<String> {
        std::fs::read_to_string(self.statistics.join(file)).with_context(|| {
            let Container(sh, name) = &self.container;
            let state = cmd!(sh, "docker inspect --format '{{json .State}}' {name}").text();
            format!("the operator has ended: {}", state.unwrap_or_default())
        })
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        let Self(sh, name) = self;
        cmd!(sh, "docker rm --force {name}").succeeds();
    }
}
