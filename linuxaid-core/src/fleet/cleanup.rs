//! Clears away what nothing needs any more.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::{CALLS_AT_ONCE, Operator, configuration::Configuration, job_index::JobIndex, secret_store::StoredSecret};
use crate::ports::cluster::{Cluster, ClusterError};
use crate::{model::observed::Kind, settings::PoolSettings};

const CHORES_PER_PASS: usize = 48;

enum Chore {
    DeleteJob {
        uid: String,
    },
    /// Only a Job whose result is stored gets a time to live.
    ExpireJob {
        uid: String,
        seconds: u32,
    },
    DeleteReport,
    DeletePool,
    DeleteSecret,
}

impl Operator {
    /// Says whether there was anything to do.
    pub(super) async fn clean_up(&mut self, configuration: &Configuration, strays: &[String], now: Timestamp) -> bool {
        let chores = self.chores(configuration, strays, now);
        let calls: Vec<_> = chores.iter().map(|(name, chore)| chore.run(&*self.cluster, name)).collect();
        let answers: Vec<_> = stream::iter(calls).buffered(CALLS_AT_ONCE).collect().await;
        for ((name, chore), answer) in chores.iter().zip(answers) {
            if let Err(error) = answer {
                // A Secret that we wrongly believe to exist would leave a Job without its inputs.
                if let Chore::DeleteSecret = chore {
                    self.cache.lose(Kind::Secret);
                }
                self.pacing.rest(name, &error, now);
                continue;
            }
            match chore {
                Chore::DeleteJob { .. } => self.cache.forget(Kind::Job, name),
                Chore::ExpireJob { .. } => self.cache.jobs.amend(name, |job| job.expires = true),
                Chore::DeleteReport => self.cache.forget(Kind::Report, name),
                Chore::DeletePool => self.cache.forget(Kind::Pool, name),
                Chore::DeleteSecret => self.cache.forget(Kind::Secret, name),
            }
        }
        !chores.is_empty()
    }

    fn chores(&self, configuration: &Configuration, strays: &[String], now: Timestamp) -> Vec<(String, Chore)> {
        let (cache, settings) = (&self.cache, &configuration.settings);
        let job_index = JobIndex::new(cache);
        let is_managed = |node: &str| cache.pool_of(node, settings).is_some();
        let ours = job_index.open_jobs.iter().copied().filter(|(_, job)| job.body.assignment.is_some());
        let jobs = ours.filter_map(|(name, job)| {
            let is_saved = job_index.unsaved(&job.body).is_none();
            let is_stray = job_index.assignment(&job.body).is_none() || !is_managed(&job.body.node);
            if is_stray || (is_saved && job_index.is_live(job)) {
                return Some((name, Chore::DeleteJob { uid: job.uid.clone() }));
            }
            let expiry = || (name, Chore::ExpireJob { uid: job.uid.clone(), seconds: settings.job.ttl_seconds });
            (is_saved && !job.body.expires).then(expiry)
        });
        let reports = strays.iter().map(|name| (name.as_str(), Chore::DeleteReport));
        // A new pool may have yet to take over a halt or a pause.
        let is_begun =
            |pool: &PoolSettings| cache.pools.get(&pool.name).is_some_and(|it| it.body.status.mode.is_some());
        let pools = cache.emptied_pools(settings).filter(|_| settings.pools.iter().all(is_begun));
        let needed = self.needed_secrets(configuration, &job_index);
        let secrets = cache
            .secrets
            .iter()
            .filter(|(name, it)| it.body.ours && needed.as_ref().is_some_and(|all| !all.contains(*name)));
        let chores = jobs
            .chain(reports)
            .chain(pools.map(|name| (name, Chore::DeletePool)))
            .chain(secrets.map(|(name, _)| (name, Chore::DeleteSecret)));
        let due = chores.filter(|(name, _)| !self.pacing.is_resting(name, now)).take(CHORES_PER_PASS);
        due.map(|(name, chore)| (name.to_owned(), chore)).collect()
    }

    /// None while we may not know of every Job and pool that names one.
    fn needed_secrets(&self, configuration: &Configuration, job_index: &JobIndex) -> Option<BTreeSet<String>> {
        let cache = Some(&self.cache).filter(|cache| cache.is_whole())?;
        let named = cache.pools.iter().flat_map(|(_, pool)| [pool.body.status.revision, pool.body.status.rolled_out]);
        let revisions = named.flatten().chain(self.targets.revisions().map(|revision| revision.id()));
        let shared = self.targets.revisions().map(|it| configuration.inputs_secret(it, it.shared_inputs()));
        let mounted = job_index.open_jobs.iter().filter_map(|(_, job)| job.body.assignment.as_ref());
        let inputs: BTreeSet<_> = shared.chain(mounted.map(|assignment| assignment.secret)).collect();
        let items = [StoredSecret::Salt, StoredSecret::Settings(configuration.valid_hash)]
            .into_iter()
            .chain(revisions.map(StoredSecret::Revision))
            .chain(inputs.into_iter().map(StoredSecret::Inputs))
            .chain(self.access_secrets(configuration));
        Some(items.map(|item| item.name(&self.release.name)).collect())
    }
}

impl Chore {
    async fn run(&self, cluster: &dyn Cluster, name: &str) -> Result<(), ClusterError> {
        match self {
            Self::DeleteJob { uid } => cluster.delete_job(name, uid).await,
            Self::ExpireJob { uid, seconds } => cluster.expire_job(name, uid, *seconds).await,
            Self::DeleteReport => cluster.delete_report(name).await,
            Self::DeletePool => cluster.delete_pool(name).await,
            Self::DeleteSecret => cluster.delete_secret(name).await,
        }
    }
}
