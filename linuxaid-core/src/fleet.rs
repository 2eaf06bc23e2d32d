//! The use case "reconcile the fleet": it watches the cluster, asks the [`crate::planner`], and carries the plan out.
//!
//! A pass stores results and the nodes that it puts at risk first, then each pool's status, and only then starts runs. The operator can therefore stop
//! between any two calls: the next one finds everything that it needs in the cluster.

mod access_work;
mod audit;
mod cache;
mod cleanup;
mod configuration;
mod decide;
mod evidence;
mod job_index;
mod jobs;
mod logins;
mod record;
mod refs;
mod results;
mod secret_store;
mod table;
mod targets;
mod writes;

use std::{collections::BTreeMap, pin::pin, sync::Arc};

use futures::future::{Either, select};
use jiff::Timestamp;

use self::{
    cache::Cache, configuration::Configuration, refs::RefLookups, results::Unsaved, secret_store::SecretStore,
    targets::Targets, writes::Pacing,
};
use crate::model::status::{NodeStatus, PoolStatus, RunRecord};
use crate::ports::cluster::{Cluster, ClusterError};
use crate::ports::git::Git;
use crate::{model::observed::Kind, ports::access::AccessCluster};

/// How many calls to the cluster are under way at once.
const CALLS_AT_ONCE: usize = 16;

/// One release's operator. Only one may act at a time.
///
/// Call [`Operator::reconcile`], wait for [`Operator::changed`] or [`Pass::wake_at`], and repeat.
///
/// ```
/// # use std::sync::Arc;
/// # use linuxaid_core::{fleet::{Operator, Release}, observed::{Body, Node}};
/// # use linuxaid_core::testing::{cluster::FakeCluster, git::FakeGit};
/// let (cluster, git) = (Arc::new(FakeCluster::default()), Arc::new(FakeGit::default()));
/// git.push("main");
/// let values = r#"{"certname": "a", "controlRepo": {"ref": "main"}, "obmondoClientCert": {"secretName": ""}}"#;
/// cluster.state().put("settings", Body::Settings(values.into()));
/// cluster.state().put("worker-1", Body::Node(Box::new(Node { ready: true, ..Node::default() })));
///
/// let release = Release { name: "agents".into(), restarted_at: None, entropy: [7; 32] };
/// let mut operator = Operator::new(cluster.clone(), git, release);
/// // The first pass stores the pool's state and asks for another at once, which starts the Job.
/// let first = futures::executor::block_on(operator.reconcile(jiff::Timestamp::UNIX_EPOCH))?;
/// futures::executor::block_on(operator.reconcile(first.wake_at))?;
/// assert_eq!(cluster.state().new_jobs[0].1.name, "agents-worker-1");
/// # Ok::<(), linuxaid_core::fleet::ReconcileError>(())
/// ```
pub struct Operator {
    cluster: Arc<dyn Cluster>,
    access: Option<Arc<dyn AccessCluster>>,
    retries: access_work::Retries,
    release: Release,
    store: SecretStore,
    cache: Cache,
    configuration: Option<Configuration>,
    refs: RefLookups,
    targets: Targets,
    /// By node.
    unsaved: BTreeMap<String, Unsaved>,
    pacing: Pacing,
}

/// The installation that an operator serves.
#[derive(Clone)]
pub struct Release {
    /// Helm's full name, with which the names of Jobs and Secrets start.
    pub name: String,
    /// The time that the last `kubectl rollout restart` of the operator gave.
    pub restarted_at: Option<Timestamp>,
    /// Random bytes. The first operator's become the installation's salt.
    pub entropy: [u8; 32],
}

/// What one pass did.
#[derive(Clone, Debug)]
pub struct Pass {
    /// When the next pass is due, if nothing changes before. It is `now` while work is left.
    pub wake_at: Timestamp,
    /// The runs whose results were stored.
    pub finished: Vec<FinishedRun>,
    /// How many checks of a ref failed.
    pub git_errors: u32,
    /// How many calls to the cluster failed, for another reason than a conflict.
    pub failed_calls: u32,
}

/// A run whose result was stored.
#[derive(Clone, Debug)]
pub struct FinishedRun {
    /// The node's name.
    pub node: String,
    /// Its pool.
    pub pool: String,
    /// The run.
    pub record: RunRecord,
}

/// Why a pass did nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReconcileError {
    /// Try again soon.
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    /// The settings are invalid, and there are no earlier ones. A person must fix them.
    #[error("{0}")]
    NoSettings(String),
}

impl Operator {
    /// Makes no call yet.
    pub fn new(cluster: Arc<dyn Cluster>, git: Arc<dyn Git>, release: Release) -> Self {
        Self {
            store: SecretStore::new(Arc::clone(&cluster), &release),
            cache: Cache::new(&release.name),
            cluster,
            access: None,
            retries: Default::default(),
            release,
            configuration: None,
            refs: RefLookups::new(git),
            targets: Targets::default(),
            unsaved: BTreeMap::new(),
            pacing: Pacing::default(),
        }
    }

    /// Lets it store revocations and start access-only work. Without this, only a node's runs remove revoked keys, and
    /// only those that the settings list.
    pub fn with_access(mut self, access: Arc<dyn AccessCluster>) -> Self {
        self.access = Some(access);
        self.cache.kinds = [&Kind::ALL[..], &Kind::OF_ACCESS].concat();
        self
    }

    /// Makes one pass, which takes a bounded share of the work that is due.
    ///
    /// A write that fails is logged and tried again in a later pass, so that one node holds up no other.
    pub async fn reconcile(&mut self, now: Timestamp) -> Result<Pass, ReconcileError> {
        let listed = self.cache.refresh(&*self.cluster, now).await?;
        job_index::narrow(&mut self.cache);
        let configuration = self.configuration.take();
        let mut configuration = Configuration::read(configuration, &mut self.store, &mut self.cache).await?;
        self.store_revocations(&configuration, now).await;
        configuration.note_revoked_keys(&self.cache);
        let result = self.pass(&configuration, listed.contains(&Kind::Pod), now).await;
        self.configuration = Some(configuration);
        Ok(result?)
    }

    /// Waits until the cluster or the git server has news. Safe to cancel.
    pub async fn changed(&mut self) {
        while !self.cache.absorb(self.cluster.changes()) {
            if let Either::Right(_) = select(self.cluster.changed(), pin!(self.refs.answered())).await {
                return;
            }
        }
    }

    /// Every node's name and report, as last stored.
    pub fn reports(&self) -> impl Iterator<Item = (&str, &NodeStatus)> {
        self.cache.reports.iter().map(|(name, report)| (name, &*report.body))
    }

    /// Every pool's name and status, as last stored.
    pub fn pools(&self) -> impl Iterator<Item = (&str, &PoolStatus)> {
        self.cache.pools.iter().map(|(name, pool)| (name, &pool.body.status))
    }

    async fn pass(
        &mut self,
        configuration: &Configuration,
        are_pods_fresh: bool,
        now: Timestamp,
    ) -> Result<Pass, ClusterError> {
        self.refs.check(configuration, now);
        for pool in &configuration.settings.pools {
            if self.cache.pools.get(&pool.name).is_none() {
                let created =
                    self.cluster.create_pool(&pool.name).await.inspect_err(|_| self.cache.lose(Kind::Pool))?;
                self.cache.put(created);
                // It may take over from another pool, whose newest pause must be known.
                self.cache.lose(Kind::Pool);
            }
        }
        if !self.cache.is_whole() {
            self.cache.refresh(&*self.cluster, now).await?;
        }
        self.targets.update(configuration, &self.refs, &self.store, &mut self.cache, now).await?;
        self.confirm_soaks(configuration, now).await?;
        let has_collected = self.collect_access_work(configuration, now).await;
        let results = self.collect_results(configuration, are_pods_fresh, now).await;
        let pending = self.decide(configuration, results, now);
        let mut pass = self.carry_out(configuration, pending, are_pods_fresh, now).await;
        pass.wake_at = [has_collected.then_some(now), self.refs.wake_at(now), self.pacing.wake_at(now)]
            .into_iter()
            .flatten()
            .fold(pass.wake_at, Ord::min);
        pass.git_errors = self.refs.take_failures();
        pass.failed_calls = std::mem::take(&mut self.pacing.failed_calls);
        Ok(pass)
    }
}
