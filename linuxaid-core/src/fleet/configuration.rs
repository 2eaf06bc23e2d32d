//! The settings in force, with what the user's Secrets add to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::secret_store::{SecretStore, StoredSecret};
use super::{ReconcileError, cache::Cache};
use crate::model::hash::{InputsHash, InputsSecretId, OverlayHash, RevocationHash, Salt, ShortHash};
use crate::model::names::Fingerprint;
use crate::model::reason::{Problem, Reason};
use crate::model::{inputs::Overlay, observed::Version};
use crate::ports::{cluster::ClusterError, git::GitAccess};
use crate::settings::{Settings, revision::Revision};
use crate::{hiera::SecretLayer, planner::ReleaseView};

pub(super) struct Configuration {
    pub settings: Arc<Settings>,
    /// The hash of the stored settings that these come from.
    pub valid_hash: ShortHash,
    pub view: ReleaseView,
    pub salt: Salt,
    /// Those of the settings, and all that were ever stored.
    pub revoked_keys: BTreeSet<Fingerprint>,
    pub hiera_secrets: Result<Vec<SecretLayer>, Problem>,
    pub git_access: Result<GitAccess, Problem>,
    /// Changes when the settings or the content of any Secret do.
    pub generation: ShortHash,
    /// Of the ConfigMap.
    version: Version,
    /// Of the Secrets that the settings name.
    versions: Vec<Option<Version>>,
}

impl Configuration {
    /// Reads whatever changed since `earlier`.
    pub async fn read(
        earlier: Option<Self>,
        store: &mut SecretStore,
        cache: &mut Cache,
    ) -> Result<Self, ReconcileError> {
        let missing = || ClusterError::Failed("the release's settings ConfigMap does not exist".to_owned());
        let (_, stored) = cache.settings.iter().next().ok_or_else(missing)?;
        let (version, unchanged) = (stored.version, earlier.as_ref().filter(|it| it.version == stored.version));
        let settings_hash = unchanged.map_or_else(|| ShortHash::of_bytes(&stored.body), |it| it.view.settings_hash);
        let salt = store.salt(cache).await?;
        let (settings, valid_hash, rejected) = match earlier.filter(|it| it.view.settings_hash == settings_hash) {
            Some(earlier) if earlier.versions == versions(&earlier.settings, cache) => {
                return Ok(Self { version, ..earlier });
            }
            Some(earlier) => (earlier.settings, earlier.valid_hash, earlier.view.rejected),
            None => settings_in_force(store, cache).await?,
        };

        let mut contents = BTreeMap::new();
        for name in named_secrets(&settings) {
            contents.insert(name, store.cluster.secret(name).await?);
        }
        let content = |name: &str| {
            let message = || format!("The Secret {name} does not exist. Create it in the release's namespace.");
            contents[name].as_ref().ok_or_else(|| Problem::new(Reason::SecretMissing, message()))
        };
        let overlay = &settings.overlay;
        let mounted: Vec<_> = overlay.secrets.iter().map(|name| &contents[name]).collect();
        let but_for_keys = Overlay { revoked_keys: Default::default(), ..overlay.clone() };
        let view = ReleaseView {
            settings_hash,
            rejected,
            overlay: OverlayHash(ShortHash::of(&(
                salt,
                but_for_keys,
                mounted,
                &settings.pod.image,
                &settings.pod.pull_secrets,
            ))),
            revoked_keys: None,
            missing_secret: overlay.secrets.iter().find_map(|name| content(name).err()),
        };
        let git_secret = overlay.secrets.git.as_deref().map(content).transpose();
        Ok(Self {
            valid_hash,
            view,
            salt,
            revoked_keys: BTreeSet::new(),
            hiera_secrets: settings.hiera_secrets.iter().map(|name| SecretLayer::parse(name, content(name)?)).collect(),
            git_access: git_secret.map(|secret| GitAccess::new(overlay, secret.unwrap_or(&BTreeMap::new()))),
            generation: ShortHash::of(&(settings_hash, &contents)),
            version,
            versions: versions(&settings, cache),
            settings: Arc::clone(&settings),
        })
    }

    /// Takes in the keys that are revoked now.
    pub fn note_revoked_keys(&mut self, cache: &Cache) {
        let stored = cache.revoked_keys.iter().map(|(_, key)| &key.body);
        let keys: BTreeSet<_> = stored.chain(&self.settings.overlay.revoked_keys).collect();
        if !keys.iter().copied().eq(&self.revoked_keys) {
            self.revoked_keys = keys.into_iter().cloned().collect();
            self.view.revoked_keys = RevocationHash::of_keys(&self.revoked_keys);
        }
    }

    /// What is laid over a revision. Credentials that are meant for another server or certname are left out.
    pub fn overlay_for(&self, revision: &Revision) -> Overlay {
        let (same_server, same_certname) = self.credentials_fit(revision);
        let mut overlay = Overlay { revoked_keys: self.revoked_keys.clone(), ..self.settings.overlay.clone() };
        overlay.secrets.git.take_if(|_| !same_server);
        overlay.secrets.client_certificate.take_if(|_| !same_certname);
        overlay
    }

    /// Names the Secret with one set of a revision's inputs.
    pub fn inputs_secret(&self, revision: &Revision, inputs: InputsHash) -> InputsSecretId {
        let ReleaseView { overlay, revoked_keys, .. } = self.view;
        InputsSecretId(ShortHash::of(&(revision.id(), inputs, overlay, revoked_keys, self.credentials_fit(revision))))
    }

    fn credentials_fit(&self, revision: &Revision) -> (bool, bool) {
        let program = revision.program();
        (program.code.repo.url == self.settings.repo_url, program.certname == self.settings.certname)
    }
}

/// The newest settings if they are valid; else the last valid ones, their hash, and why.
async fn settings_in_force(
    store: &SecretStore,
    cache: &mut Cache,
) -> Result<(Arc<Settings>, ShortHash, Option<String>), ReconcileError> {
    let text: String = cache.settings.iter().map(|(_, stored)| stored.body.as_str()).collect();
    let invalid = match Settings::parse(&text) {
        Ok(settings) => {
            let hash = ShortHash::of_bytes(&text);
            store.keep(cache, StoredSecret::Settings(hash), || text.into()).await?;
            settings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            tracing::info!(settings_hash = %hash, "the settings are in force");
            return Ok((Arc::new(settings), hash, None));
        }
        Err(invalid) => invalid,
    };
    let none = || ReconcileError::NoSettings(format!("the values are invalid:\n{invalid}"));
    let hash = store.last_settings(cache).ok_or_else(none)?;
    let stored = store.read(cache, StoredSecret::Settings(hash)).await?.unwrap_or_default();
    let mut settings = Settings::parse(&String::from_utf8_lossy(&stored)).map_err(|_| none())?;
    settings.apply_safety(&text);
    let why = format!("The values are invalid, so the last valid ones stay in force:\n{invalid}");
    tracing::error!("{why}");
    Ok((Arc::new(settings), hash, Some(why)))
}

fn named_secrets(settings: &Settings) -> impl Iterator<Item = &str> {
    settings.overlay.secrets.iter().chain(settings.hiera_secrets.iter().map(String::as_str))
}

fn versions(settings: &Settings, cache: &Cache) -> Vec<Option<Version>> {
    named_secrets(settings).map(|name| cache.secrets.get(name).map(|secret| secret.version)).collect()
}
