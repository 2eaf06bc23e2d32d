//! Which keys `revoke` and `unrevoke` mean, and when they must not go ahead.

mod key_name;
mod standing;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

pub use self::key_name::{InvalidKeys, KeyName, is_private_key};
pub use self::standing::{Nodes, Standing};
use crate::model::status::{ConditionKind, NodeRow, RevokedKeySpec};
use crate::model::{hash::ShortHash, inventory::Management, names::Fingerprint, ssh_key, text};
use crate::view::access::{FleetAccess, Login};
use crate::view::overview::ReleaseState;

const COMMENT_BYTES: usize = 200;

/// Keys, each with its comment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Keys(BTreeMap<Fingerprint, String>);

/// The nodes where an account is not known to be shut, although some keys of it are revoked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Leftovers<'a> {
    /// Where it has another key.
    pub other_keys: BTreeSet<&'a str>,
    /// Where it has a password.
    pub password: BTreeSet<&'a str>,
    /// Where the inventory is missing, old or partial.
    pub unknown: BTreeSet<&'a str>,
}

/// Why nothing was revoked, or nothing let back in.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// No known key starts like this.
    #[error("{0} is cut short, and no {1} starts like that; give the whole fingerprint or the key")]
    UnknownStart(String, &'static str),
    /// Several do.
    #[error("{0} is the start of several keys; give one of {1}")]
    AmbiguousStart(String, String),
    /// The inventories have no key for this account.
    #[error("no node's inventory has a key for the account {0:?}; see `kubectl linuxaid access`, or give the key")]
    NoKeys(String),
    /// This account's keys may be other people's, for this reason.
    #[error(
        "nothing was revoked: {1}, so these keys may be other people's, and each would stop working for every \
         account. Give the keys that you mean, or add --yes to revoke all of {0}'s"
    )]
    MayBeShared(String, String),
    /// The values list this key.
    #[error("{0} is still in revokedKeys, so the operator would revoke it again; take it out of the values first")]
    InValues(Fingerprint),
    /// Earlier values, which cannot be read from outside, may be in force.
    #[error(
        "the operator has not accepted the newest values, and those in force may revoke the key again; \
         try again once `kubectl linuxaid status` is current"
    )]
    ValuesNotInForce,
}

impl Keys {
    /// The keys that `revoke` was given. A fingerprint that is cut short must fit one key of a node, or a revoked one.
    pub fn named(names: &[KeyName], access: &FleetAccess, revoked: &Self) -> Result<Self, Refusal> {
        let mut known = Self::of_logins(access.logins.iter());
        known.extend(revoked.specs());
        known.choose(names, "key in the nodes' inventories")
    }

    /// The keys of an account on any node.
    pub fn of_user(user: &str, access: &FleetAccess) -> Self {
        Self::of_logins(access.logins.iter().filter(|login| login.account == user))
    }

    /// Refuses an account's keys unless they are plainly one person's.
    ///
    /// Whoever can write an account's key file could otherwise have others' keys revoked with their own.
    pub fn check_personal(&self, user: &str, access: &FleetAccess) -> Result<(), Refusal> {
        let others = self.logins(access).filter(|login| login.account != user).map(|login| login.account.as_str());
        let others = Vec::from_iter(BTreeSet::from_iter(others));
        let is_unmanaged = |login: &Login| login.management == Management::Unmanaged;
        let why = if user == "root" {
            "root is a shared account".to_owned()
        } else if !others.is_empty() {
            format!("a key of {user} also opens {}", others.join(", "))
        } else if self.0.len() > 1 && self.logins(access).any(is_unmanaged) {
            format!("{user} has several keys, and is not an account of the data")
        } else {
            return Ok(());
        };
        Err(Refusal::MayBeShared(user.to_owned(), why))
    }

    /// The keys that `unrevoke` was given, unless the operator would store one again.
    pub fn to_unrevoke(
        names: &[KeyName],
        revoked: &Self,
        settings: &str,
        release: &ReleaseState,
    ) -> Result<Self, Refusal> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        struct Values {
            revoked_keys: Value,
        }
        let keys = revoked.choose(names, "revoked key")?;
        let Values { revoked_keys } = serde_json::from_str(settings).unwrap_or_default();
        let lines = revoked_keys.as_array().into_iter().flatten().filter_map(Value::as_str);
        if let Some(key) = lines.flat_map(ssh_key::fingerprint_of).find(|key| keys.contains(key)) {
            return Err(Refusal::InValues(key));
        }
        let hash = Some(ShortHash::of_bytes(settings));
        let mut pools = release.pools.values().map(|pool| &pool.status);
        let are_in_force = pools.all(|pool| pool.settings_hash == hash && pool.is(ConditionKind::SettingsValid));
        if are_in_force { Ok(keys) } else { Err(Refusal::ValuesNotInForce) }
    }

    /// Where these keys are.
    pub fn logins<'a>(&self, access: &'a FleetAccess) -> impl Iterator<Item = &'a Login> {
        access.logins.iter().filter(|login| login.key.as_ref().is_some_and(|key| self.contains(&key.fingerprint)))
    }

    /// Whether this key is among them.
    pub fn contains(&self, key: &Fingerprint) -> bool {
        self.0.contains_key(key)
    }

    /// Their fingerprints.
    pub fn fingerprints(&self) -> BTreeSet<Fingerprint> {
        self.0.keys().cloned().collect()
    }

    /// What their objects hold.
    pub fn specs(&self) -> impl Iterator<Item = RevokedKeySpec> {
        self.0.clone().into_iter().map(|(fingerprint, comment)| RevokedKeySpec { fingerprint, comment })
    }

    fn of_logins<'a>(logins: impl Iterator<Item = &'a Login>) -> Self {
        let keys = logins.filter_map(|login| login.key.as_ref());
        keys.map(|key| RevokedKeySpec { fingerprint: key.fingerprint.clone(), comment: key.comment.clone() }).collect()
    }

    fn choose(&self, names: &[KeyName], among: &'static str) -> Result<Self, Refusal> {
        let whole = |name: &KeyName| match name {
            KeyName::Whole(spec) => Ok(spec.clone()),
            KeyName::Start(start) => {
                let mut fitting: Vec<_> =
                    self.specs().filter(|it| it.fingerprint.as_str().starts_with(start)).collect();
                if fitting.len() > 1 {
                    let all: Vec<_> = fitting.iter().map(|it| it.fingerprint.as_str()).collect();
                    return Err(Refusal::AmbiguousStart(start.clone(), all.join(", ")));
                }
                fitting.pop().ok_or_else(|| Refusal::UnknownStart(start.clone(), among))
            }
        };
        let mut chosen: Self = names.iter().map(whole).collect::<Result<_, _>>()?;
        chosen.extend(self.specs().filter(|known| chosen.contains(&known.fingerprint)).collect::<Vec<_>>());
        Ok(chosen)
    }
}

impl<'a> Leftovers<'a> {
    /// What is left to an account beside the `revoked` keys.
    pub fn of(user: &str, revoked: &Keys, access: &'a FleetAccess, rows: &[NodeRow]) -> Self {
        let mut left =
            Self { unknown: access.gaps.values().flatten().map(String::as_str).collect(), ..Self::default() };
        for row in rows.iter().filter(|row| standing::is_never_asked(row)) {
            left.unknown.remove(row.name.as_str());
        }
        for login in access.logins.iter().filter(|login| login.account == user) {
            let nodes = login.nodes.iter().map(String::as_str);
            match &login.key {
                None if login.password => left.password.extend(nodes),
                Some(key) if !revoked.contains(&key.fingerprint) => left.other_keys.extend(nodes),
                _ => {}
            }
        }
        left
    }
}

/// A key keeps the first comment that it is given. That may come from a node, and `kubectl get` prints it.
impl Extend<RevokedKeySpec> for Keys {
    fn extend<I: IntoIterator<Item = RevokedKeySpec>>(&mut self, specs: I) {
        for RevokedKeySpec { fingerprint, comment } in specs {
            let kept = self.0.entry(fingerprint).or_default();
            if kept.is_empty() {
                *kept = text::clipped(&comment, COMMENT_BYTES).replace(['\n', '\t'], " ");
                text::make_printable(kept);
            }
        }
    }
}

impl FromIterator<RevokedKeySpec> for Keys {
    fn from_iter<I: IntoIterator<Item = RevokedKeySpec>>(specs: I) -> Self {
        let mut keys = Self::default();
        keys.extend(specs);
        keys
    }
}
