//! The immutable Secrets in which the operator keeps what it must not lose or show.

use std::sync::Arc;

use super::{Release, cache::Cache};
use crate::model::hash::{InputsSecretId, RevisionId, Salt, ShortHash};
use crate::model::inputs::pod::INPUTS_KEY;
use crate::ports::cluster::{Cluster, ClusterError, SecretData};

pub(super) struct SecretStore {
    pub cluster: Arc<dyn Cluster>,
    release: String,
    entropy: [u8; 32],
    salt: Option<Salt>,
}

/// One of our Secrets.
#[derive(Clone, Copy)]
pub(super) enum StoredSecret {
    Salt,
    /// The last valid settings.
    Settings(ShortHash),
    Revision(RevisionId),
    /// What a Job mounts.
    Inputs(InputsSecretId),
}

impl SecretStore {
    pub fn new(cluster: Arc<dyn Cluster>, release: &Release) -> Self {
        Self { cluster, release: release.name.clone(), entropy: release.entropy, salt: None }
    }

    /// The installation's salt. One that is deleted while the operator runs is put back.
    pub async fn salt(&mut self, cache: &mut Cache) -> Result<Salt, ClusterError> {
        let proposed = self.salt.map_or(self.entropy, |salt| salt.0);
        self.keep(cache, StoredSecret::Salt, || proposed.into()).await?;
        if self.salt.is_none() {
            self.salt = self.read(cache, StoredSecret::Salt).await?.and_then(|bytes| bytes.try_into().ok()).map(Salt);
        }
        self.salt.ok_or_else(|| {
            ClusterError::Failed(format!("the Secret {} holds no salt", StoredSecret::Salt.name(&self.release)))
        })
    }

    /// Stores an item unless it is there.
    pub async fn keep(
        &self,
        cache: &mut Cache,
        item: StoredSecret,
        bytes: impl FnOnce() -> Vec<u8>,
    ) -> Result<(), ClusterError> {
        let name = item.name(&self.release);
        if cache.secrets.get(&name).is_none() {
            cache.put(self.cluster.create_secret(&name, SecretData::from([(item.key().to_owned(), bytes())])).await?);
        }
        Ok(())
    }

    pub async fn read(&self, cache: &Cache, item: StoredSecret) -> Result<Option<Vec<u8>>, ClusterError> {
        let name = item.name(&self.release);
        if cache.secrets.get(&name).is_none() {
            return Ok(None);
        }
        Ok(self.cluster.secret(&name).await?.and_then(|mut data| data.remove(item.key())))
    }

    /// The hash of the settings that were stored last.
    pub fn last_settings(&self, cache: &Cache) -> Option<ShortHash> {
        let prefix = format!("{}-settings-", self.release);
        let ours = cache.secrets.iter().filter(|(_, secret)| secret.body.ours);
        let stored =
            ours.filter_map(|(name, secret)| Some((secret.version, name.strip_prefix(&prefix)?.parse().ok()?)));
        stored.max().map(|(_, hash)| hash)
    }
}

impl StoredSecret {
    pub fn name(self, release: &str) -> String {
        match self {
            Self::Salt => format!("{release}-operator-salt"),
            Self::Settings(hash) => format!("{release}-settings-{hash}"),
            Self::Revision(hash) => format!("{release}-revision-{hash}"),
            Self::Inputs(hash) => format!("{release}-inputs-{hash}"),
        }
    }

    fn key(self) -> &'static str {
        match self {
            Self::Salt => "salt",
            Self::Settings(_) => "settings.json",
            Self::Revision(_) => "revision.json",
            Self::Inputs(_) => INPUTS_KEY,
        }
    }
}
