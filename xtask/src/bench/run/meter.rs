//! Measuring what a pod and the services that it starts cost a test node.
//!
//! Both a pod's containerd shim and a transient service end as children of the node's process 1, to whose counters
//! the kernel then adds theirs. The kubelet and containerd, which do not end, are left out.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::bench::median;
use crate::cluster::{GATEWAY, WORKER, git_server};
use crate::e2e::Test;

/// The cost of one run.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    cpu_ms: u64,
    wall_ms: u64,
    written_bytes: u64,
    fetched_bytes: u64,
}

/// Counts the bytes that [`WORKER`] gets from the git server, for as long as it lives.
pub struct Meter<'a> {
    test: &'a Test<'a>,
}

impl<'a> Meter<'a> {
    pub fn attach(test: &'a Test<'a>) -> Result<Self> {
        test.run_on(WORKER, &counting_rule("--insert"))?;
        Ok(Self { test })
    }

    /// Measures `run`, which returns its own wall time.
    pub fn measure(&self, run: impl FnOnce() -> Result<Duration>) -> Result<Cost> {
        let before = self.read()?;
        let wall_ms = run()?.as_millis().try_into()?;
        let after = self.read()?;
        Ok(Cost {
            cpu_ms: after.cpu_ms - before.cpu_ms,
            wall_ms,
            written_bytes: after.written_bytes - before.written_bytes,
            fetched_bytes: after.fetched_bytes - before.fetched_bytes,
        })
    }

    /// The totals so far, once kube-proxy's is the only pod left.
    fn read(&self) -> Result<Cost> {
        let script = r#"pgrep --count containerd-shim
            awk -v hertz="$(getconf CLK_TCK)" '{ printf "%d\n", ($16 + $17) * 1000 / hertz }' /proc/1/stat
            awk '$1 == "write_bytes:" { print $2 }' /proc/1/io
            iptables --table raw --list PREROUTING 1 --verbose --numeric --exact | awk '{ print $2 }'"#;
        self.test.eventually("the pod to end", || {
            let numbers = self.test.run_on(WORKER, script)?.lines().map(str::parse).collect::<Result<Vec<u64>, _>>()?;
            let [pods, cpu_ms, written_bytes, fetched_bytes] = *numbers.as_array().context("a counter is missing")?;
            ensure!(pods == 1, "{pods} pods run");
            Ok(Cost { cpu_ms, wall_ms: 0, written_bytes, fetched_bytes })
        })
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.test.run_on(WORKER, &counting_rule("--delete")) {
            eprintln!("The counting rule stays on {WORKER}: {error:#}");
        }
    }
}

impl Cost {
    /// The median of each figure.
    pub fn median(costs: &[Self]) -> Self {
        let median = |figure: fn(&Self) -> u64| median(costs.iter().map(figure));
        Self {
            cpu_ms: median(|cost| cost.cpu_ms),
            wall_ms: median(|cost| cost.wall_ms),
            written_bytes: median(|cost| cost.written_bytes),
            fetched_bytes: median(|cost| cost.fetched_bytes),
        }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [cpu, wall] = [self.cpu_ms, self.wall_ms].map(|ms| Duration::from_millis(ms).as_secs_f64());
        let [written, fetched] = [self.written_bytes, self.fetched_bytes].map(|bytes| bytes.div_ceil(1000));
        write!(f, "{cpu:.2} s | {wall:.2} s | {written} kB | {fetched} kB")
    }
}

fn counting_rule(action: &str) -> String {
    format!("iptables --table raw {action} PREROUTING --source {GATEWAY} --protocol tcp --sport {}", git_server::PORT)
}
