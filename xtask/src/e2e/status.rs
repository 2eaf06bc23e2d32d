//! Reading and waiting for a release's `NodeReport` and `PoolRollout` objects.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use linuxaid_core::hash::{RunId, ShortHash};
use linuxaid_core::metadata::{GROUP, VERSION};
use linuxaid_core::reason::Reason;
use linuxaid_core::status::{ConditionKind, NodeDetails, NodeStatus, PoolStatus, RunRequest, State};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Release;

/// A pool that has failed nodes and runs nothing for this long will not become Ready by waiting.
const STUCK: Duration = Duration::from_secs(20);

/// A `NodeReport`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Report {
    pub metadata: Value,
    pub status: NodeStatus,
    pub details: NodeDetails,
}

/// A `PoolRollout`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pool {
    pub metadata: Value,
    pub status: PoolStatus,
}

impl Report {
    /// Names the last finished run.
    pub fn run_id(&self) -> Option<RunId> {
        self.status.last_run.as_ref().map(|run| run.assignment.id)
    }

    /// The resources that the last run changed, or would change.
    pub fn changed(&self) -> Vec<&str> {
        self.details.last_run.changes.iter().map(|change| change.resource.as_str()).collect()
    }

    /// Fails unless the node is in `state` for `reason`.
    pub fn expect(&self, state: State, reason: Option<Reason>) -> Result<&Self> {
        let found = (self.status.state, self.status.reason);
        ensure!(found == (state, reason), "expected {state} with reason {reason:?}, but {}", self.brief());
        Ok(self)
    }

    fn brief(&self) -> String {
        let NodeStatus { state, reason, message, running, mode, changes, .. } = &self.status;
        format!("it is {state} (reason {reason:?}, mode {mode:?}, changes {changes:?}, running {running}) {message}")
    }
}

/// Fails unless there are reports for exactly `nodes`, each in `state`.
pub fn expect_all(reports: &BTreeMap<String, Report>, nodes: &[&str], state: State) -> Result<()> {
    ensure!(reports.keys().eq(nodes), "expected reports for {nodes:?}, but there are {:?}", reports.keys());
    for (node, report) in reports {
        ensure!(report.status.state == state, "expected {node} to be {state}, but {}", report.brief());
    }
    Ok(())
}

impl Pool {
    fn brief(&self) -> String {
        let conditions = self.status.conditions.iter().map(|condition| {
            format!("\n  {:?}={:?} {}: {}", condition.kind, condition.status, condition.reason, condition.message)
        });
        format!("pool {} has {:?}{}", self.metadata["name"], self.status.counts, conditions.collect::<String>())
    }
}

impl Release<'_> {
    /// Every report, by node.
    pub fn reports(&self) -> Result<BTreeMap<String, Report>> {
        self.by_name("nodereports")
    }

    /// One node's report.
    pub fn report(&self, node: &str) -> Result<Report> {
        self.reports()?.remove(node).with_context(|| format!("{node} has no report"))
    }

    /// Every pool, by name.
    pub fn pools(&self) -> Result<BTreeMap<String, Pool>> {
        self.by_name("poolrollouts")
    }

    /// Waits until every pool is `Ready` for the release's present settings, and returns the reports.
    pub fn ready(&self) -> Result<BTreeMap<String, Report>> {
        let mut last_hope = Instant::now();
        self.test.eventually("every pool to be Ready", || {
            let pools = self.current_pools()?;
            let Some(pool) = pools.values().find(|pool| !pool.status.is(ConditionKind::Ready)) else {
                return self.reports().map(Ok);
            };
            if pool.status.counts.failed == 0 || pool.status.counts.running > 0 {
                last_hope = Instant::now();
            }
            ensure!(last_hope.elapsed() > STUCK, pool.brief());
            Ok(Err(anyhow!("nodes failed: {}", pool.brief())))
        })?
    }

    /// Waits until a node's report satisfies `condition`; `what` says what that means.
    pub fn wait_for_report(&self, node: &str, what: &str, condition: impl Fn(&Report) -> bool) -> Result<Report> {
        self.test.eventually(&format!("{node}: {what}"), || {
            let report = self.report(node)?;
            ensure!(condition(&report), report.brief());
            Ok(report)
        })
    }

    /// Waits until a pool has seen the release's present settings and satisfies `condition`.
    pub fn wait_for_pool(&self, name: &str, what: &str, condition: impl Fn(&PoolStatus) -> bool) -> Result<Pool> {
        self.test.eventually(&format!("pool {name}: {what}"), || {
            let pool = self.current_pools()?.remove(name).context("there is no such pool")?;
            ensure!(condition(&pool.status), pool.brief());
            Ok(pool)
        })
    }

    /// Waits for the result, good or bad, of a run of `node` that is later than the one in `earlier`.
    pub fn next_result(&self, node: &str, earlier: &Report) -> Result<Report> {
        self.wait_for_report(node, "another result", |report| report.run_id() != earlier.run_id())
    }

    /// Asks for a run of `node`, as the plugin does, and returns at once.
    pub fn request_run(&self, node: &str) -> Result<()> {
        let pool = self.report(node)?.status.pool;
        let name = format!("test-{}", std::time::UNIX_EPOCH.elapsed()?.as_millis());
        let request = RunRequest { nodes: vec![node.to_owned()], ..RunRequest::default() };
        let patch = json!({ "spec": { "runs": { name: request } } });
        self.test.api.patch(&format!("{}/{pool}", self.path("poolrollouts")), &patch).map(drop)
    }

    /// Asks for a run of an idle `node`, and waits for its result, good or bad.
    pub fn run(&self, node: &str) -> Result<Report> {
        let earlier = self.report(node)?;
        self.request_run(node)?;
        self.next_result(node, &earlier)
    }

    /// Every pool, provided that each has seen the present settings.
    fn current_pools(&self) -> Result<BTreeMap<String, Pool>> {
        let (hash, pools) = (ShortHash::of_bytes(self.test.api.settings(&self.namespace)?), self.pools()?);
        ensure!(!pools.is_empty(), "there is no pool yet");
        for pool in pools.values() {
            ensure!(pool.status.settings_hash == Some(hash), "the settings {hash} are not seen yet: {}", pool.brief());
        }
        Ok(pools)
    }

    fn path(&self, plural: &str) -> String {
        format!("/apis/{GROUP}/{VERSION}/namespaces/{}/{plural}", self.namespace)
    }

    fn by_name<T: DeserializeOwned>(&self, plural: &str) -> Result<BTreeMap<String, T>> {
        let items: Vec<Value> = self.test.list(&self.path(plural))?;
        let named = |item: Value| {
            let name = item["metadata"]["name"].as_str().unwrap_or_default().to_owned();
            Ok((name, serde_json::from_value(item)?))
        };
        items.into_iter().map(named).collect()
    }
}
