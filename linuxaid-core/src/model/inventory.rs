//! Who can log in to a node.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::names::Fingerprint;

/// The local accounts of one node that accept an SSH key or have a usable password.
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
}

/// A local account that someone can log in to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    /// The account's name.
    pub name: String,
    /// Whether it has a usable password.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub password: bool,
    /// Whether it is root or a sudo rule names it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sudo: bool,
    /// Whether our data manages it.
    pub management: Management,
    /// The keys that it accepts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<AuthorizedKey>,
}

/// Whether our data manages an account.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Management {
    /// The data names it.
    Managed,
    /// The data never named it.
    Unmanaged,
    /// It left the data, so Puppet leaves it as it was.
    Abandoned,
}

/// An SSH key that an account accepts.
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
}

impl Inventory {
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.accounts.iter().map(|account| account.name.as_str())
    }
}
