//! What our runs put on a node, and what was there before.

use std::collections::{BTreeMap, BTreeSet};

use super::paths::MANAGED_ACCOUNTS;
use crate::model::names::Fingerprint;
use crate::ports::host::{FileError, NodeHost, ROOT};

/// Where an account or a key is declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Values,
    Repo,
}

/// The accounts and keys that our runs manage.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Managed {
    pub accounts: BTreeMap<String, Source>,
    /// By account.
    pub keys: BTreeMap<String, BTreeMap<Fingerprint, Source>>,
    /// The accounts that left the data, whether or not they are locked yet.
    pub left: BTreeSet<String>,
}

/// Reads only files, so it may be called while Puppet runs.
pub(super) async fn managed(host: &dyn NodeHost) -> Result<Managed, FileError> {
    let text = host.read(MANAGED_ACCOUNTS, ROOT).await?.map(|file| file.text().into_owned()).unwrap_or_default();
    Ok(Managed { accounts: text.lines().map(|name| (name.to_owned(), Source::Values)).collect(), ..Managed::default() })
}
