//! Each pool's current revision, and the one that it last rolled out.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::refs::{Lookup, RefLookups};
use super::secret_store::{SecretStore, StoredSecret};
use super::{cache::Cache, configuration::Configuration};
use crate::model::hash::{RevisionId, ShortHash};
use crate::model::reason::{Problem, Reason};
use crate::model::text::clip;
use crate::ports::cluster::ClusterError;
use crate::settings::PoolSettings;
use crate::settings::revision::{Ingredients, Revision};

/// An obstacle is repeated in reports, whose size is bounded.
const OBSTACLE_BYTES: usize = 1_000;

#[derive(Default)]
pub(super) struct Targets(BTreeMap<String, PoolRevisions>);

#[derive(Default)]
pub(super) struct PoolRevisions {
    /// With an obstacle, the last revision that could be made.
    pub current: Option<Arc<Revision>>,
    pub rolled_out: Option<Arc<Revision>>,
    pub obstacle: Option<Problem>,
    /// The settings are new, and the git server may answer for them any moment.
    pub is_unsettled: bool,
    /// The revision that the stored status names is lost, or was hashed with another salt.
    pub is_rehashed: bool,
    /// The last revision of which that was asked, with the answer.
    checked: Option<(RevisionId, bool)>,
    /// A hash of what `current` or `obstacle` came from.
    made_from: Option<ShortHash>,
}

impl Targets {
    /// Makes the revisions that the settings call for, and sees that they are stored.
    pub async fn update(
        &mut self,
        configuration: &Configuration,
        refs: &RefLookups,
        store: &SecretStore,
        cache: &mut Cache,
        now: Timestamp,
    ) -> Result<(), ClusterError> {
        let pools = &configuration.settings.pools;
        self.0.retain(|name, _| pools.iter().any(|pool| pool.name == *name));
        for pool in pools {
            let target = self.0.entry(pool.name.clone()).or_default();
            let status = cache.pools.get(&pool.name).map(|stored| &stored.body.status);
            let (current, rolled_out) = status.map_or((None, None), |status| (status.revision, status.rolled_out));
            target.rolled_out = target.find(rolled_out, store, cache).await?;
            if target.current.is_none() {
                target.current = target.find(current, store, cache).await?;
            }
            if let Some(id) = current.filter(|id| target.checked.is_none_or(|(checked, _)| checked != *id)) {
                let stored = target.find(Some(id), store, cache).await?;
                target.checked = Some((id, stored.is_some_and(|it| it.is_salted_with(&configuration.salt))));
            }
            target.is_rehashed = current.is_some() && target.checked.is_some_and(|(_, is_ours)| !is_ours);
            let lookup = refs.of(&pool.reference);
            target.is_unsettled = lookup.is_awaited(now);
            if !target.is_unsettled {
                target.remake(configuration, pool, lookup, cache);
            }
            for revision in target.revisions() {
                store.keep(cache, StoredSecret::Revision(revision.id()), || revision.to_bytes()).await?;
            }
        }
        Ok(())
    }

    /// The pool must be one of the last update's.
    pub fn of(&self, pool: &str) -> &PoolRevisions {
        &self.0[pool]
    }

    pub fn revisions(&self) -> impl Iterator<Item = &Arc<Revision>> {
        self.0.values().flat_map(PoolRevisions::revisions)
    }
}

impl PoolRevisions {
    pub fn revisions(&self) -> impl Iterator<Item = &Arc<Revision>> {
        self.current.iter().chain(&self.rolled_out)
    }

    async fn find(
        &self,
        id: Option<RevisionId>,
        store: &SecretStore,
        cache: &Cache,
    ) -> Result<Option<Arc<Revision>>, ClusterError> {
        let Some(id) = id else { return Ok(None) };
        if let Some(known) = self.revisions().find(|revision| revision.id() == id) {
            return Ok(Some(Arc::clone(known)));
        }
        let bytes = store.read(cache, StoredSecret::Revision(id)).await?;
        Ok(bytes.and_then(|bytes| Revision::from_bytes(&bytes)).map(Arc::new))
    }

    fn remake(&mut self, configuration: &Configuration, pool: &PoolSettings, lookup: &Lookup, cache: &Cache) {
        let settings = &*configuration.settings;
        let earlier = self.current.as_deref();
        // After a restart the stored commit serves until the git server answers.
        let code = lookup.code.as_ref().or_else(|| earlier?.code_of(&settings.repo_url, pool.reference.as_ref()));
        // An entry stays when its node goes, so that nodes which come and go make no new revision.
        let entries = settings.nodes.iter().filter(|(name, entry)| {
            cache.pool_of(name, settings).is_some_and(|own| own.name == pool.name)
                || earlier.and_then(|it| it.entry(name)) == Some(entry)
        });
        let nodes: BTreeSet<_> = entries.map(|(name, _)| name.clone()).collect();
        let status = cache.pools.get(&pool.name).map(|stored| &stored.body.status);
        let is_rolling_out =
            status.is_some_and(|status| status.epoch.is_some() && status.revision != status.rolled_out);
        // A rollout that 0.1.0 began keeps its revisions, and so its approval, its halt and its way back.
        let is_of_first_release = is_rolling_out && self.revisions().any(|it| !it.program().locks_earlier_accounts);
        let made_from =
            ShortHash::of(&(configuration.generation, code.ok_or(&lookup.error), &nodes, is_of_first_release));
        if self.made_from.replace(made_from) == Some(made_from) {
            return;
        }
        let resolving = || Problem::new(Reason::ResolvingRef, Reason::ResolvingRef.advice());
        let made = configuration.hiera_secrets.as_ref().map_err(Problem::clone).and_then(|secrets| {
            let code = code.ok_or_else(|| lookup.error.clone().unwrap_or_else(resolving))?;
            let make = |locks_earlier_accounts| {
                Revision::new(
                    &configuration.salt,
                    &Ingredients { settings, pool, secrets, code, nodes: &nodes, locks_earlier_accounts },
                )
            };
            let is_known = |made: &Revision| self.revisions().any(|known| known.id() == made.id());
            let made = make(true)?;
            let may_be_earlier = is_of_first_release && !is_known(&made);
            Ok(may_be_earlier.then(|| make(false).ok()).flatten().filter(is_known).unwrap_or(made))
        });
        match made {
            Ok(revision) => {
                // Results name the hashes that were stored with a revision, which another release may have made.
                let known = self.revisions().find(|known| known.id() == revision.id()).cloned();
                (self.current, self.obstacle) = (Some(known.unwrap_or_else(|| Arc::new(revision))), None);
            }
            Err(mut problem) => {
                clip(&mut problem.message, OBSTACLE_BYTES);
                self.obstacle = Some(problem);
            }
        }
    }
}
