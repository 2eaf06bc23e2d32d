//! The operator's Prometheus metrics.
//!
//! Label values are names of live pools and nodes, or words from fixed lists; none is text from a node. The series
//! are written from the last pass, so they go when their node or pool does.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard},
};

use jiff::Timestamp;
use linuxaid_core::status::{ConditionKind, Counts, NodeStatus, PoolStatus, Revocation, State, Truth};
use linuxaid_core::{assignment::Mode, fleet::Pass, reason::Reason};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, MetricEncoder, text},
    metrics::{MetricType, histogram::Histogram},
    registry::Registry,
};

const DURATION_BUCKETS: [f64; 10] = [1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0, 400.0, 1200.0];
const MODES: [Mode; 2] = [Mode::Report, Mode::Enforce];
const RESULTS: [State; 4] = [State::Failed, State::Drifted, State::Skipped, State::InSync];

/// What `/metrics` shows. A standby shows only its counters, so that sums over all operators are right.
#[derive(Clone, Debug, Default)]
pub struct Metrics(Arc<Mutex<Fleet>>);

#[derive(Debug, Default)]
struct Fleet {
    leading: bool,
    errors: i64,
    git_errors: i64,
    pools: BTreeMap<String, Pool>,
}

#[derive(Debug)]
struct Pool {
    counts: Counts,
    enforcing: bool,
    conditions: Vec<(ConditionKind, String, Truth)>,
    certificate_expires_at: Option<Timestamp>,
    nodes: Vec<Node>,
    runs: BTreeMap<(Mode, State), i64>,
    durations: Histogram,
}

#[derive(Debug)]
struct Node {
    name: Box<str>,
    state: State,
    reason: Option<Reason>,
    last_success: Option<Timestamp>,
    revocation: Option<Revocation>,
    abandoned_accounts: u32,
    new_access: u32,
}

impl Metrics {
    /// Takes in a pass that succeeded, and the fleet as it left it.
    pub fn record<'a>(
        &self,
        pass: &Pass,
        pools: impl Iterator<Item = (&'a str, &'a PoolStatus)>,
        reports: impl Iterator<Item = (&'a str, &'a NodeStatus)>,
    ) {
        let mut fleet = self.fleet();
        fleet.leading = true;
        fleet.git_errors += i64::from(pass.git_errors);
        fleet.errors += i64::from(pass.failed_calls);
        let mut earlier = std::mem::take(&mut fleet.pools);
        fleet.pools.extend(pools.map(|(name, status)| (name.to_owned(), Pool::new(status, earlier.remove(name)))));
        for (name, status) in reports {
            if let Some(pool) = fleet.pools.get_mut(&status.pool) {
                pool.add(name, status);
            }
        }
        for run in &pass.finished {
            if let Some(pool) = fleet.pools.get_mut(&run.pool) {
                *pool.runs.entry((run.record.assignment.mode, run.record.state())).or_default() += 1;
                pool.durations.observe(run.record.result.duration_ms as f64 / 1000.0);
            }
        }
    }

    /// Counts a call that failed, and ended a pass.
    pub fn record_error(&self) {
        self.fleet().errors += 1;
    }

    /// Forgets the fleet, which another operator now looks after.
    pub fn stand_by(&self) {
        let mut fleet = self.fleet();
        fleet.leading = false;
        fleet.pools.clear();
    }

    /// All series, in Prometheus's text format.
    pub fn render(&self) -> String {
        let mut registry = Registry::with_prefix("linuxaid");
        registry.register_collector(Box::new(self.clone()));
        let mut page = String::new();
        text::encode(&mut page, &registry).expect("a string takes any text");
        page
    }

    fn fleet(&self) -> MutexGuard<'_, Fleet> {
        self.0.lock().expect("no holder panics")
    }
}

impl Collector for Metrics {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        let fleet = self.fleet();
        fleet.encode_operator(&mut page)?;
        fleet.encode_pools(&mut page)?;
        fleet.encode_nodes(&mut page)
    }
}

impl Pool {
    fn new(status: &PoolStatus, earlier: Option<Self>) -> Self {
        let (runs, durations) = match earlier {
            Some(earlier) => (earlier.runs, earlier.durations),
            // Every series starts at zero, or `increase()` would miss its first run.
            None => {
                let runs = MODES.into_iter().flat_map(|mode| RESULTS.map(|state| ((mode, state), 0)));
                (runs.collect(), Histogram::new(DURATION_BUCKETS))
            }
        };
        Self {
            counts: status.counts,
            enforcing: status.mode == Some(Mode::Enforce),
            conditions: status
                .conditions
                .iter()
                .map(|each| (each.kind, each.reason.to_string(), each.status))
                .collect(),
            certificate_expires_at: None,
            nodes: Vec::with_capacity(status.counts.nodes as usize),
            runs,
            durations,
        }
    }

    fn add(&mut self, name: &str, status: &NodeStatus) {
        let expires_at = status.last_run.as_ref().and_then(|run| run.result.certificate_expires_at);
        self.certificate_expires_at = self.certificate_expires_at.into_iter().chain(expires_at).min();
        self.nodes.push(Node {
            name: name.into(),
            state: status.state,
            reason: status.reason,
            last_success: status.last_success,
            revocation: status.revocation,
            abandoned_accounts: status.access.map_or(0, |access| access.abandoned_accounts),
            new_access: status.new_access.map_or(0, |new| new.count),
        });
    }
}

impl Fleet {
    fn encode_operator(&self, page: &mut DescriptorEncoder) -> fmt::Result {
        let help = "Whether this operator leads and has read the fleet.";
        gauge(page, "operator_leader", help)?.encode_gauge(&i64::from(self.leading))?;
        for (name, help, count) in [
            ("operator_errors_total", "Calls to the Kubernetes API that failed.", self.errors),
            ("git_errors_total", "Checks of a ref that failed.", self.git_errors),
        ] {
            counter(page, name, help)?.encode_gauge(&count)?;
        }
        Ok(())
    }

    fn encode_pools(&self, page: &mut DescriptorEncoder) -> fmt::Result {
        let pools = || self.pools.iter().map(|(name, pool)| (("pool", name.as_str()), pool));

        let mut family = gauge(page, "nodes", "Nodes by pool and state.")?;
        for (label, pool) in pools() {
            for state in State::ALL {
                sample(&mut family, [label, ("state", &state.to_string())], pool.counts.of(state).into())?;
            }
        }
        let mut family = gauge(page, "pool_condition", "Whether a condition of the pool holds, with its reason.")?;
        for (label, pool) in pools() {
            for (kind, reason, truth) in &pool.conditions {
                let holds = (*truth == Truth::True).into();
                sample(&mut family, [label, ("condition", &format!("{kind:?}")), ("reason", reason)], holds)?;
            }
        }
        let mut per_pool = |name, help, value: fn(&Pool) -> Option<i64>| {
            let mut family = gauge(page, name, help)?;
            pools()
                .try_for_each(|(label, pool)| value(pool).map_or(Ok(()), |value| sample(&mut family, [label], value)))
        };
        per_pool("pool_enforcing", "Whether the pool is set to enforce.", |pool| Some(pool.enforcing.into()))?;
        per_pool("pool_updated_nodes", "Nodes that have finished the current revision.", |pool| {
            Some(pool.counts.updated.into())
        })?;
        per_pool("pool_running_nodes", "Nodes with a run under way.", |pool| Some(pool.counts.running.into()))?;
        per_pool("certificate_expiry_timestamp_seconds", "When the first client certificate expires.", |pool| {
            pool.certificate_expires_at.map(Timestamp::as_second)
        })?;

        let mut family = counter(page, "runs_total", "Finished runs by result.")?;
        for (label, pool) in pools() {
            for ((mode, state), count) in &pool.runs {
                let labels = [label, ("mode", &format!("{mode:?}")), ("state", &state.to_string())];
                sample(&mut family, labels, *count)?;
            }
        }
        let mut family =
            page.encode_descriptor("run_duration_seconds", "How long runs took.", None, MetricType::Histogram)?;
        pools().try_for_each(|(label, pool)| pool.durations.encode(family.encode_family(&[label])?))
    }

    fn encode_nodes(&self, page: &mut DescriptorEncoder) -> fmt::Result {
        let nodes = || {
            self.pools.iter().flat_map(|(pool, Pool { nodes, .. })| {
                nodes.iter().map(|node| (("pool", pool.as_str()), ("node", &*node.name), node))
            })
        };

        let mut family = gauge(page, "node_state", "Always 1, with the node's state and its reason.")?;
        for (pool, name, node) in nodes() {
            let reason = node.reason.map(|reason| reason.to_string()).unwrap_or_default();
            sample(&mut family, [pool, name, ("state", &node.state.to_string()), ("reason", &reason)], 1)?;
        }
        let mut family = gauge(page, "node_last_success_timestamp_seconds", "When a run last succeeded on the node.")?;
        for (pool, name, node) in nodes() {
            if let Some(time) = node.last_success {
                sample(&mut family, [pool, name], time.as_second())?;
            }
        }
        let help =
            "Always 1, for a node where a revoked key remains, is not confirmed gone, or may get in another way.";
        let mut family = gauge(page, "node_revocation", help)?;
        for (pool, name, node) in nodes() {
            if let Some(status) = node.revocation.filter(|status| *status != Revocation::Gone) {
                sample(&mut family, [pool, name, ("status", &format!("{status:?}"))], 1)?;
            }
        }
        let mut where_any = |family, help, count: fn(&Node) -> u32| {
            let mut family = gauge(page, family, help)?;
            let mut nodes = nodes().filter(|(_, _, node)| count(node) > 0);
            nodes.try_for_each(|(pool, name, node)| sample(&mut family, [pool, name], count(node).into()))
        };
        let help = "Accounts that left the data and wait for a rollout to lock them, for a node that has any.";
        where_any("node_abandoned_accounts", help, |node| node.abandoned_accounts)?;
        let help =
            "Keys, passwords and sudo rights of the last week that the data does not give, for a node that has any.";
        where_any("node_new_access", help, |node| node.new_access)
    }
}

fn gauge<'a>(page: &'a mut DescriptorEncoder, name: &'a str, help: &str) -> Result<MetricEncoder<'a>, fmt::Error> {
    page.encode_descriptor(name, help, None, MetricType::Gauge)
}

/// In this format a counter's family has its samples' name, so they are written as a gauge's are, with no suffix added.
fn counter<'a>(page: &'a mut DescriptorEncoder, name: &'a str, help: &str) -> Result<MetricEncoder<'a>, fmt::Error> {
    page.encode_descriptor(name, help, None, MetricType::Counter)
}

fn sample<const N: usize>(family: &mut MetricEncoder, labels: [(&str, &str); N], value: i64) -> fmt::Result {
    family.encode_family(&labels)?.encode_gauge(&value)
}

#[cfg(test)]
mod tests {
    use linuxaid_core::status::NewAccess;

    use super::*;

    #[test]
    fn another_way_in_and_new_access_are_series_of_the_nodes_that_have_them() {
        let quiet = NodeStatus { pool: "p".into(), revocation: Some(Revocation::Gone), ..NodeStatus::default() };
        let new_access = Some(NewAccess { count: 2, found_at: Timestamp::UNIX_EPOCH });
        let open = NodeStatus { revocation: Some(Revocation::OtherWay), new_access, ..quiet.clone() };
        let (metrics, pool) = (Metrics::default(), PoolStatus::default());
        let pass = Pass { wake_at: Timestamp::UNIX_EPOCH, finished: Vec::new(), git_errors: 0, failed_calls: 0 };
        metrics.record(&pass, [("p", &pool)].into_iter(), [("a", &quiet), ("b", &open)].into_iter());
        let page = metrics.render();
        let series = page.lines().filter(|line| line.starts_with("linuxaid_node_") && !line.contains("node_state"));
        let expected = [
            r#"linuxaid_node_revocation{pool="p",node="b",status="OtherWay"} 1"#,
            r#"linuxaid_node_new_access{pool="p",node="b"} 2"#,
        ];
        assert_eq!(Vec::from_iter(series), expected);
    }
}
