//! The operator's copy of the cluster. It is never behind the operator's own writes, however far the watches lag.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::table::{AnyTable, Stored, Table};
use crate::model::names::Fingerprint;
use crate::model::observed::{AccessPod, Body, Change, Job, JobWarning, Kind, Node, Object, Pod, Pool, Secret};
use crate::model::status::NodeStatus;
use crate::planner::Identity;
use crate::ports::cluster::{Cluster, ClusterError};
use crate::settings::{PoolSettings, Settings};

#[derive(Default)]
pub(super) struct Cache {
    /// With which the names of Jobs start.
    pub release: String,
    pub settings: Table<String>,
    pub secrets: Table<Secret>,
    pub pools: Table<Box<Pool>>,
    pub reports: Table<Box<NodeStatus>>,
    pub jobs: Table<Box<Job>>,
    pub pods: Table<Pod>,
    pub warnings: Table<JobWarning>,
    pub nodes: Table<(Box<Node>, Identity)>,
    pub revoked_keys: Table<Fingerprint>,
    pub access_pods: Table<Box<AccessPod>>,
    /// The kinds to watch.
    pub kinds: Vec<Kind>,
    /// Since when no change of a Node can have been missed.
    pub watching_since: Timestamp,
    pub nodes_listed_at: Timestamp,
    /// Jobs that someone else deleted.
    pub vanished: Vec<Job>,
    listed: BTreeSet<Kind>,
}

impl Cache {
    pub fn new(release: &str) -> Self {
        Self { release: release.to_owned(), kinds: Kind::ALL.into(), ..Self::default() }
    }

    /// Catches up with the cluster, and says which kinds it listed.
    pub async fn refresh(&mut self, cluster: &dyn Cluster, now: Timestamp) -> Result<Vec<Kind>, ClusterError> {
        self.absorb(cluster.changes());
        let lost: Vec<_> = self.kinds.iter().copied().filter(|kind| !self.listed.contains(kind)).collect();
        for kind in &lost {
            self.list(cluster, *kind, now).await?;
        }
        Ok(lost)
    }

    /// Makes sure that a Node is as the cache says, however far its watch lags.
    pub async fn confirm_node(
        &mut self,
        cluster: &dyn Cluster,
        name: &str,
        now: Timestamp,
    ) -> Result<(), ClusterError> {
        match cluster.node(name).await? {
            Some(node) => {
                if self.put(node) {
                    self.watching_since = now;
                }
            }
            None => self.list(cluster, Kind::Node, now).await?,
        }
        Ok(())
    }

    async fn list(&mut self, cluster: &dyn Cluster, kind: Kind, now: Timestamp) -> Result<(), ClusterError> {
        self.listed.remove(&kind);
        // Jobs that went while the watch was lost are told by comparing. Other kinds make room for their list first.
        if kind != Kind::Job {
            self.table(kind).clear();
        }
        let objects = cluster.list(kind).await?;
        let earlier_jobs = (kind == Kind::Job).then(|| std::mem::take(&mut self.jobs));
        objects.into_iter().for_each(|object| _ = self.put(object));
        let gone = earlier_jobs
            .iter()
            .flat_map(Table::iter)
            .filter(|(name, old)| self.jobs.get(name).is_none_or(|new| new.uid != old.uid));
        self.vanished.extend(gone.map(|(_, job)| (*job.body).clone()));
        if kind == Kind::Node {
            (self.watching_since, self.nodes_listed_at) = (now, now);
        }
        self.listed.insert(kind);
        Ok(())
    }

    /// Takes in what the watches saw, and says whether any of it is news.
    pub fn absorb(&mut self, changes: Vec<Change>) -> bool {
        let mut is_news = false;
        for change in changes {
            is_news |= match change {
                Change::Put(object) => self.put(object),
                Change::Deleted { kind, name, version } => {
                    let job = self.jobs.get(&name).filter(|job| kind == Kind::Job && job.version <= version);
                    self.vanished.extend(job.map(|job| (*job.body).clone()));
                    self.table(kind).remove(&name, version)
                }
                Change::Lost(kind) => self.listed.remove(&kind),
            };
        }
        is_news
    }

    /// Keeps an object unless a newer one is known, and says whether it is news.
    pub fn put(&mut self, object: Object) -> bool {
        let Object { name, uid, version, body } = object;
        match body {
            Body::Settings(body) => self.settings.put(name, Stored { uid, version, body }),
            // Only its version shows that a user's Secret changed.
            Body::Secret(body) => self.secrets.put(name, Stored { uid, version, body }) || !body.ours,
            Body::Pool(body) => self.pools.put(name, Stored { uid, version, body }),
            Body::Report(body) => self.reports.put(name, Stored { uid, version, body }),
            Body::Job(body) => self.jobs.put(name, Stored { uid, version, body }),
            Body::Pod(body) => self.pods.put(name, Stored { uid, version, body }),
            Body::JobWarning(body) => self.warnings.put(name, Stored { uid, version, body }),
            Body::RevokedKey(body) => self.revoked_keys.put(name, Stored { uid, version, body }),
            Body::AccessPod(body) => self.access_pods.put(name, Stored { uid, version, body }),
            Body::Node(node) => {
                let identity = Identity::new(&name, &uid, &node);
                self.nodes.put(name, Stored { uid, version, body: (node, identity) })
            }
        }
    }

    /// Notes that we deleted an object.
    pub fn forget(&mut self, kind: Kind, name: &str) {
        self.table(kind).forget(name);
    }

    /// Has a kind listed again before the next pass, as after a write that may or may not have happened.
    pub fn lose(&mut self, kind: Kind) {
        self.listed.remove(&kind);
    }

    /// The pool of the node with this name; none if there is no such node, or it is not managed.
    pub fn pool_of<'s>(&self, node: &str, settings: &'s Settings) -> Option<&'s PoolSettings> {
        settings.pools_of(&self.nodes.get(node)?.body.0.labels).next()
    }

    /// The pools that neither the settings nor any report name.
    pub fn emptied_pools(&self, settings: &Settings) -> impl Iterator<Item = &str> {
        let retired =
            self.pools.iter().map(|(name, _)| name).filter(|name| settings.pools.iter().all(|pool| pool.name != *name));
        retired.filter(|name| self.reports.iter().all(|(_, report)| report.body.pool != *name))
    }

    /// A node's report, unless that is about an earlier node of the same name.
    pub fn report(&self, node: &str) -> Option<&NodeStatus> {
        self.reports.get(node)?.about(self.nodes.get(node)?)
    }

    /// Whether no kind waits to be listed again.
    pub fn is_whole(&self) -> bool {
        self.listed.len() == self.kinds.len()
    }

    fn table(&mut self, kind: Kind) -> &mut dyn AnyTable {
        match kind {
            Kind::Settings => &mut self.settings,
            Kind::Secret => &mut self.secrets,
            Kind::Pool => &mut self.pools,
            Kind::Report => &mut self.reports,
            Kind::Job => &mut self.jobs,
            Kind::Pod => &mut self.pods,
            Kind::JobWarning => &mut self.warnings,
            Kind::Node => &mut self.nodes,
            Kind::RevokedKey => &mut self.revoked_keys,
            Kind::AccessPod => &mut self.access_pods,
        }
    }
}

impl Stored<Box<NodeStatus>> {
    /// The report, if it is about this very node.
    pub fn about<T>(&self, node: &Stored<T>) -> Option<&NodeStatus> {
        Some(&*self.body).filter(|report| report.node_uid == node.uid)
    }
}
