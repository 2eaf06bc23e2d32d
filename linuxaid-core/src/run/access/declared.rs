//! What the inventory must know of the data. The host keeps it for root, so that work without data sees the same.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::state;
use crate::hiera;
use crate::model::{names::Fingerprint, ssh_key};
use crate::ports::host::{FileError, NodeHost};
use crate::run::paths::{Layout, STATE};

const FILES: &str = "common::system::files";

/// It holds secrets, so it has no `Debug`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Declared {
    /// The keys of each account in the values.
    pub accounts: BTreeMap<String, BTreeSet<Fingerprint>>,
    /// The keys in each file of the values.
    pub files: BTreeMap<String, BTreeSet<Fingerprint>>,
    /// What must not be shown.
    pub secrets: BTreeSet<String>,
    /// Nor this, which Puppet decrypted.
    pub decrypted: BTreeSet<String>,
}

impl Declared {
    pub fn new(data: &Map<String, Value>, secrets: BTreeSet<String>) -> Self {
        let keys_under = |key| {
            let entries = data.get(key).and_then(Value::as_object).into_iter().flatten();
            let keys = |entry| hiera::strings(vec![entry]).iter().flat_map(|it| ssh_key::find_all(it)).collect();
            entries.map(|(name, entry)| (name.clone(), keys(entry))).collect()
        };
        Self { accounts: keys_under(hiera::USERS), files: keys_under(FILES), secrets, decrypted: BTreeSet::new() }
    }

    /// What the last run left.
    pub async fn load(host: &dyn NodeHost) -> Result<Self, FileError> {
        if let Some(declared) = state::load(host, &path()).await? {
            return Ok(declared);
        }
        // Before the first run that stores it, any text in the staged data may be a secret.
        let data: Map<_, _> = state::load(host, &(Layout::ON_NODE.data() + "/values.json")).await?.unwrap_or_default();
        Ok(Self::new(&data, hiera::strings(data.values().collect())))
    }

    pub async fn store(&self, host: &dyn NodeHost) -> Result<(), FileError> {
        state::store(host, &path(), self).await
    }
}

fn path() -> String {
    format!("{STATE}/declared.json")
}
