//! One look at the accounts of a host and at their key files.

use std::collections::{BTreeMap, BTreeSet};

use super::accounts::{self, LocalAccount};
use super::sshd::{self, Sshd};
use super::{key_file, reader::Reader, sudo::Sudoers};
use crate::model::inventory::{Account, AuthorizedKey, Inventory, Management};
use crate::model::names::Fingerprint;
use crate::ports::host::{FileError, NodeHost, ROOT};

/// More keys of one account are only counted, unless they are revoked.
const MAX_KEYS: usize = 500;

/// A revoked key that was found in a file.
pub struct Removal {
    pub key: Fingerprint,
    pub path: String,
    /// Whether the file could be written without it.
    pub result: Result<(), FileError>,
}

/// Takes the revoked keys out of every account's files.
///
/// The usual files are cleaned even where the configuration names others: the running sshd may not have read it.
pub async fn remove_revoked(host: &dyn NodeHost, revoked: &BTreeSet<Fingerprint>) -> Vec<Removal> {
    // What cannot be read is the inventory's to report.
    let mut reader = Reader::new(host);
    let (accounts, sshd) = (accounts::read(&mut reader).await, Sshd::read(&mut reader).await);
    let mut removals = Vec::new();
    for account in &accounts {
        let patterns = sshd.key_files(account).into_iter().chain(sshd::USUAL_KEY_FILES).collect();
        for path in paths(&mut reader, patterns, account, &accounts).await {
            let Some(mut file) = reader.file(&path, account.uid).await else { continue };
            let keys = key_file::remove(&mut file.content, revoked);
            if !keys.is_empty() {
                let result = reader.host.write(&path, &file).await;
                removals.extend(keys.into_iter().map(|key| Removal {
                    key,
                    path: path.clone(),
                    result: result.clone(),
                }));
            }
        }
    }
    removals
}

/// The paths of each account's key files: those that sshd reads, and the usual ones.
pub async fn key_files(host: &dyn NodeHost) -> BTreeMap<String, BTreeSet<String>> {
    let mut reader = Reader::new(host);
    let (accounts, sshd) = (accounts::read(&mut reader).await, Sshd::read(&mut reader).await);
    let mut files = BTreeMap::new();
    for account in &accounts {
        let patterns = sshd.key_files(account).into_iter().chain(sshd::USUAL_KEY_FILES).collect();
        files.insert(account.name.clone(), paths(&mut reader, patterns, account, &accounts).await);
    }
    files
}

/// Who can log in, and whether a key may have been missed.
pub async fn inventory(
    host: &dyn NodeHost,
    revoked: &BTreeSet<Fingerprint>,
    management: impl Fn(&str) -> Management,
) -> (Inventory, bool) {
    let mut reader = Reader::new(host);
    let (accounts, sshd) = (accounts::read(&mut reader).await, Sshd::read(&mut reader).await);
    let sudoers = Sudoers::read(&mut reader).await;
    let mut inventory = Inventory::default();
    for account in &accounts {
        let mut keys = BTreeMap::new();
        for path in paths(&mut reader, sshd.key_files(account), account, &accounts).await {
            let Some(file) = reader.file(&path, account.uid).await else { continue };
            for key_file::Entry { fingerprint, comment, is_authority } in key_file::entries(&file.content) {
                let revoked = revoked.contains(&fingerprint);
                // An expired account accepts nothing today, but a revoked key counts wherever it remains.
                if account.expired && !revoked {
                    continue;
                }
                if is_authority {
                    let name = &account.name;
                    reader.unknowns.insert(format!("{name} accepts certificates from an authority in {path}."));
                }
                if revoked || keys.len() < MAX_KEYS {
                    keys.entry(fingerprint.clone())
                        .or_insert(AuthorizedKey { revoked, ..AuthorizedKey::new(fingerprint, comment) });
                } else if !keys.contains_key(&fingerprint) {
                    inventory.omitted = inventory.omitted.saturating_add(1);
                }
            }
        }
        let password = account.password && !account.expired;
        if password || !keys.is_empty() {
            inventory.accounts.push(Account {
                name: account.name.clone(),
                password,
                sudo: account.uid == ROOT || sudoers.names(account),
                management: management(&account.name),
                keys: keys.into_values().collect(),
                ..Account::default()
            });
        }
    }
    inventory.unknowns = reader.unknowns.into_iter().collect();
    (inventory, reader.incomplete)
}

async fn paths(
    reader: &mut Reader<'_>,
    patterns: Vec<&str>,
    account: &LocalAccount,
    all: &[LocalAccount],
) -> BTreeSet<String> {
    let root = all.binary_search_by(|other| other.name.as_str().cmp("root"));
    let root_home = root.map_or("/root", |index| &all[index].home);
    let mut paths = BTreeSet::new();
    for pattern in patterns {
        paths.extend(reader.expand(&sshd::locate(pattern, account, root_home)).await);
    }
    paths
}
