//! What a `RevokedKey` holds. It has no owner, so it outlives upgrades, rollbacks and the release itself.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::hash::{RevocationHash, ShortHash};
use crate::model::names::Fingerprint;

/// An SSH key that no node may accept, until this object is deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevokedKeySpec {
    /// The key's fingerprint, as `ssh-keygen -l` prints it.
    #[schemars(extend("pattern" = "^SHA256:[A-Za-z0-9+/]{43}$"))]
    pub fingerprint: Fingerprint,
    /// Whose key it is, or why it was revoked.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub comment: String,
}

impl RevokedKeySpec {
    /// The name that the operator and the plugin give its object. One that a person made may have any.
    pub fn object_name(&self) -> String {
        let half = |salt: &str| ShortHash::of(&(salt, &self.fingerprint));
        format!("key-{}{}", half("first"), half("second"))
    }
}

impl RevocationHash {
    /// Names a set of revoked keys; none for an empty one.
    pub fn of_keys(keys: &BTreeSet<Fingerprint>) -> Option<Self> {
        (!keys.is_empty()).then(|| Self(ShortHash::of(keys)))
    }
}
