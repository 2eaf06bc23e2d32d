//! Which accounts, keys and rules our runs manage, for the inventory. Report-only runs keep this too.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::book::{self, Grant, Ledger, Origin, Standing};
use super::{Scene, declared::Wanted, files, users};
use crate::model::names::Fingerprint;
use crate::ports::host::{FileError, HostFile, NodeHost, ROOT};
use crate::run::paths::MANAGED;

/// Where an account or a key is declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    Values,
    Repo,
}

/// What our runs manage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Managed {
    pub accounts: BTreeMap<String, Source>,
    /// By account.
    pub keys: BTreeMap<String, BTreeMap<Fingerprint, Source>>,
    /// The groups that the data gives each account.
    pub groups: BTreeMap<String, BTreeSet<String>>,
    /// The files whose content the data decides, or to which it adds a rule.
    pub files: BTreeSet<String>,
    /// The accounts that left the data and are locked, or are yet to be.
    pub left: BTreeSet<String>,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    /// By the last run that enforced without a failure.
    enforced: Managed,
    /// By a later catalog.
    pending: Option<Managed>,
}

/// What was last enforced, and what a later catalog declares. Reads only files, so it may be called while Puppet runs.
pub async fn managed(host: &dyn NodeHost) -> Result<Managed, FileError> {
    let Stored { enforced: mut managed, pending } = load(host).await?;
    managed.accounts.extend(book::listed_accounts(host).await?.into_iter().map(|name| (name, Source::Values)));
    if let Some(pending) = pending {
        managed.accounts.retain(|name, _| !pending.left.contains(name));
        managed.accounts.extend(pending.accounts);
        pending.keys.into_iter().for_each(|(name, keys)| managed.keys.entry(name).or_default().extend(keys));
        pending.groups.into_iter().for_each(|(name, groups)| managed.groups.entry(name).or_default().extend(groups));
        managed.files.extend(pending.files);
        managed.left = pending.left;
    }
    Ok(managed)
}

pub(super) async fn store_pending(host: &dyn NodeHost, managed: Managed) -> Result<(), FileError> {
    store(host, |Stored { enforced, .. }| Stored { pending: Some(managed).filter(|it| *it != enforced), enforced })
        .await
}

pub(super) async fn store_enforced(host: &dyn NodeHost, enforced: Managed) -> Result<(), FileError> {
    store(host, |_| Stored { enforced, pending: None }).await
}

async fn store(host: &dyn NodeHost, edit: impl FnOnce(Stored) -> Stored) -> Result<(), FileError> {
    let old = load(host).await?;
    let new = edit(old.clone());
    if new == old { Ok(()) } else { host.write(MANAGED, &HostFile::private(serde_json::json!(new).to_string())).await }
}

/// The next catalog makes up for a damaged file.
async fn load(host: &dyn NodeHost) -> Result<Stored, FileError> {
    Ok(host.read(MANAGED, ROOT).await?.and_then(|file| serde_json::from_slice(&file.content).ok()).unwrap_or_default())
}

impl Managed {
    pub(super) fn of(Scene { declared, users, inputs, .. }: Scene<'_>, ledger: &Ledger) -> Self {
        let mut managed = Self::default();
        let source = |in_values| if in_values { Source::Values } else { Source::Repo };
        managed
            .accounts
            .extend(declared.accounts.keys().map(|name| (name.clone(), source(declared.values_name(name)))));
        let mut keys = Vec::new();
        let mut texts = BTreeMap::<_, String>::new();
        for grant in declared.grants.keys() {
            match grant {
                Grant::Group { account, group } => {
                    managed.groups.entry(account.clone()).or_default().insert(group.clone());
                }
                Grant::Key { account, key, .. } => keys.push((account, key.clone())),
                Grant::Line { file, line } => texts.entry(file).or_default().extend([line, "\n"]),
            }
        }
        for (path, file) in declared.files.iter().filter(|(_, file)| file.wanted == Wanted::Exact) {
            texts.insert(path, file.content.clone().unwrap_or_default());
        }
        for account in BTreeSet::from_iter(declared.accounts.keys().chain(users.accounts.keys())) {
            let usual = users::key_file(&declared.home(account, users));
            let lines = [format!("{usual}2"), usual].into_iter().filter_map(|path| texts.get(&path));
            let lines = lines.flat_map(|text| files::lines(text.as_bytes()));
            keys.extend(lines.filter_map(files::key_in).map(|key| (account, key)));
        }
        let (in_entries, elsewhere) = declared.keys_in_values();
        for (account, key) in keys {
            let is_in_entry = in_entries.get(account.as_str()).is_some_and(|keys| keys.contains(&key));
            let source = source(is_in_entry || elsewhere.contains(&key));
            managed.keys.entry(account.clone()).or_default().insert(key, source);
        }
        managed.files.extend(texts.into_keys().cloned());
        for (name, account) in ledger.accounts.iter().filter(|(name, _)| !declared.accounts.contains_key(*name)) {
            let is_locked = account.origin != Origin::Found || account.standing == Standing::Locked;
            if declared.absent.contains(name) || is_locked && !super::plan::is_in_keep(inputs, &format!("User[{name}]"))
            {
                managed.left.insert(name.clone());
            }
        }
        managed
    }
}
