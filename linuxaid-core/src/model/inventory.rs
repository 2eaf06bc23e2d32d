//! Who can log in to a node.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::names::Fingerprint;

/// The local accounts of one node that hold an SSH key, have a usable password or may use sudo.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Inventory {
    /// The accounts, by name.
    pub accounts: Vec<Account>,
    /// Ways in that cannot be listed, such as a certificate authority, each as a sentence.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unknowns: Vec<String>,
    /// How many accounts and keys were left out for lack of room.
    pub omitted: u32,
    /// Unmanaged ways in that were there before this run and are gone after it, each as `account:fingerprint`,
    /// `account:password` or `account:sudo`. No part of the inventory's hash.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub purged: Vec<String>,
}

/// A local account with a key, a password or sudo.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    /// The account's name.
    pub name: String,
    /// Whether it has a usable password.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub password: bool,
    /// Why sshd refuses that password, which then works only on the console and with `su`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_barred: Option<String>,
    /// Whether it is root or sudo lets it run something.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sudo: bool,
    /// The account is managed, but has sudo through a rule or a group that is not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unmanaged_sudo: bool,
    /// Whether our data manages it.
    pub management: Management,
    /// The keys in its key files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<AuthorizedKey>,
}

/// Whether our data manages an account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Management {
    /// The data names it.
    Managed,
    /// The data never named it.
    #[default]
    Unmanaged,
    /// It left the data.
    Abandoned,
}

/// An SSH key in an account's key files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuthorizedKey {
    /// The key's fingerprint.
    pub fingerprint: Fingerprint,
    /// The key's comment.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub comment: String,
    /// Whether it is in `revokedKeys`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub revoked: bool,
    /// Who put it there. Absent from inventories of 0.1.0, which knew that only of accounts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// Why sshd refuses it on every connection, such as `AllowUsers`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub barred: Option<String>,
    /// What narrows a login with it, such as `from, command`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub limits: String,
}

/// Who put a key into an account.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Origin {
    /// The Helm values, or a Secret that they name.
    Values,
    /// The control repo.
    Repo,
    /// Neither.
    Unmanaged,
}

impl Inventory {
    /// Each as `account:fingerprint`, `account:password` or `account:sudo`. A barred key is no way in.
    pub fn ways_in(&self) -> BTreeSet<String> {
        self.ways(|way| way.is_open)
    }

    /// Those of [`Inventory::ways_in`] that neither the values nor the control repo ever gave.
    pub fn unmanaged_ways(&self) -> BTreeSet<String> {
        self.ways(|way| way.is_open && way.is_unmanaged)
    }

    /// The unmanaged ways, barred or not, of which `later` has no trace.
    pub(crate) fn purged_by(&self, later: &Self) -> Vec<String> {
        self.ways(|way| way.is_unmanaged).difference(&later.ways(|_| true)).cloned().collect()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.accounts.iter().map(|account| account.name.as_str())
    }

    fn ways(&self, is_wanted: impl Fn(&Way) -> bool) -> BTreeSet<String> {
        let ways = self.accounts.iter().flat_map(|account| account.ways().map(move |way| (account, way)));
        ways.filter(|(_, way)| is_wanted(way)).map(|(account, way)| format!("{}:{}", account.name, way.name)).collect()
    }
}

impl Account {
    /// Whether it has a password, or a key that is not barred.
    pub fn can_log_in(&self) -> bool {
        self.password || self.keys.iter().any(|key| key.barred.is_none())
    }

    fn ways(&self) -> impl Iterator<Item = Way<'_>> {
        let is_unmanaged = self.management == Management::Unmanaged;
        let keys = self.keys.iter().map(move |key| Way {
            name: key.fingerprint.as_str(),
            is_open: key.barred.is_none(),
            is_unmanaged: key.origin.map_or(is_unmanaged, |origin| origin == Origin::Unmanaged),
        });
        let password = Way { name: "password", is_open: true, is_unmanaged };
        let sudo = Way { name: "sudo", is_open: true, is_unmanaged: is_unmanaged || self.unmanaged_sudo };
        keys.chain(self.password.then_some(password)).chain(self.sudo.then_some(sudo))
    }
}

impl AuthorizedKey {
    /// A key that works without limits, and whose origin is not known.
    pub fn new(fingerprint: Fingerprint, comment: impl Into<String>) -> Self {
        Self { fingerprint, comment: comment.into(), revoked: false, origin: None, barred: None, limits: String::new() }
    }
}

struct Way<'a> {
    name: &'a str,
    is_open: bool,
    is_unmanaged: bool,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_without_an_origin_has_the_status_of_its_account() {
        let key = format!("SHA256:{:043}", 0);
        let account = |name, management| json!({ "name": name, "sudo": true, "management": management, "keys": [{ "fingerprint": key }] });
        let stored = json!({ "accounts": [account("alice", "Managed"), account("bob", "Unmanaged")], "omitted": 0 });
        let inventory: Inventory = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(inventory.ways_in().len(), 4);
        assert_eq!(inventory.unmanaged_ways(), [format!("bob:{key}"), "bob:sudo".to_owned()].into());
        assert_eq!(json!(inventory), stored);
    }
}
