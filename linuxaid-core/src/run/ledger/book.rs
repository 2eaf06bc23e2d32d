//! The ledger as it is stored. Every later release must read it, so a new field needs a default.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::model::reason::{Problem, Reason};
use crate::model::{hash::ShortHash, names::Fingerprint};
use crate::ports::host::{FileError, HostFile, NodeHost, ROOT};
use crate::run::paths::{LEDGER, Layout, MANAGED_ACCOUNTS};

/// What enforcing runs have declared on this node. It may hold a password's hash, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// A hash of the code and data that were last begun.
    pub given: ShortHash,
    pub accounts: BTreeMap<String, Account>,
    /// What was not there before, by the resource that gave it.
    pub grants: BTreeMap<String, BTreeSet<Grant>>,
    /// By path. The control repo's are here too, because a file may move to the values.
    pub files: BTreeMap<String, File>,
    /// All that is managed, by type and name rather than title.
    pub resources: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub origin: Origin,
    pub standing: Standing,
    /// Tells it from a later account of the same name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<u32>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<Attribute, Setting>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Made,
    /// It was there before.
    Found,
    /// It was managed before the node had a ledger.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    Declared,
    /// No catalog has declared it since the node has a ledger.
    Earlier,
    Locked,
}

/// What decides about an account's access, and stays as it is when Puppet stops managing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Attribute {
    Expiry,
    Password,
    Gid,
}

/// An attribute that the data set, spelt as in `/etc/passwd` and `/etc/shadow`.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setting {
    /// None for what a new account has.
    pub before: Option<String>,
    /// None while Puppet may be changing it.
    pub written: Option<String>,
}

/// Access that is one entry among other people's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Grant {
    Group {
        account: String,
        group: String,
    },
    /// Without a `file` it is in the account's `.ssh/authorized_keys`.
    Key {
        account: String,
        key: Fingerprint,
        file: Option<String>,
    },
    Line {
        file: String,
        line: String,
    },
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct File {
    pub resource: String,
    pub before: Before,
    /// Whether the values declared it last, and not the control repo.
    pub in_values: bool,
    /// Whether the data ever said what is in it.
    pub filled: bool,
    /// A hash of what Puppet left in a file of the values; none while it may be changing that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<ShortHash>,
}

/// What was at a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Before {
    Nothing,
    Unknown,
    Link(String),
    /// The hash names its copy.
    File {
        content: ShortHash,
        user: u32,
        group: u32,
        mode: u32,
    },
}

/// The resources that runs managed before the node had a ledger.
pub enum Earlier {
    These(BTreeSet<String>),
    Any,
}

impl Ledger {
    /// Takes in the list of accounts that 0.1.0 kept.
    pub async fn load(host: &dyn NodeHost) -> Result<(Self, Earlier), Problem> {
        let stored = host.read(LEDGER, ROOT).await?.map(|file| serde_json::from_slice::<Self>(&file.content));
        // The parser's own words could quote a secret.
        let stored = stored.transpose().map_err(|error| {
            let message = format!(
                "{LEDGER} on the host is damaged at line {}. Restore it; or remove it, and nothing that has left the \
                 data by then is taken away.",
                error.line()
            );
            Problem::new(Reason::HostError, message)
        })?;
        let listed = listed_accounts(host).await?;
        let earlier = match &stored {
            Some(_) => Earlier::These(BTreeSet::new()),
            None => match checked_by_puppet(host).await {
                None if !listed.is_empty() => Earlier::Any,
                checked => Earlier::These(checked.unwrap_or_default()),
            },
        };
        let mut ledger = stored.unwrap_or_default();
        for name in listed {
            let origin = if name == "root" { Origin::Found } else { Origin::Unknown };
            ledger.accounts.entry(name).or_insert(Account::new(origin, Standing::Earlier));
        }
        Ok((ledger, earlier))
    }

    pub async fn store(&self, host: &dyn NodeHost) -> Result<(), FileError> {
        host.write(LEDGER, &HostFile::private(format!("{:#}\n", serde_json::json!(self)))).await?;
        host.remove(MANAGED_ACCOUNTS).await
    }
}

impl Account {
    pub fn new(origin: Origin, standing: Standing) -> Self {
        Self { origin, standing, uid: None, settings: BTreeMap::new() }
    }
}

impl Grant {
    pub fn account(&self) -> Option<&str> {
        match self {
            Self::Group { account, .. } | Self::Key { account, .. } => Some(account),
            Self::Line { .. } => None,
        }
    }
}

impl Earlier {
    pub fn managed(&self, resource: &str) -> bool {
        match self {
            Self::These(resources) => resources.contains(resource),
            Self::Any => true,
        }
    }
}

/// The accounts that 0.1.0 enforced, until a ledger has taken them in.
pub async fn listed_accounts(host: &dyn NodeHost) -> Result<Vec<String>, FileError> {
    let file = host.read(MANAGED_ACCOUNTS, ROOT).await?;
    let text = file.as_ref().map(HostFile::text).unwrap_or_default();
    Ok(text.lines().map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect())
}

/// Puppet notes when it last checked each resource, but not in report-only.
async fn checked_by_puppet(host: &dyn NodeHost) -> Option<BTreeSet<String>> {
    let file = host.read(&(Layout::ON_NODE.vardir() + "/state/state.yaml"), ROOT).await.ok()??;
    Some(serde_yaml::from_slice::<BTreeMap<String, IgnoredAny>>(&file.content).ok()?.into_keys().collect())
}
