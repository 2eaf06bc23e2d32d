//! Short hashes that name revisions, inputs and runs.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Goes into every hash that covers secret data, so that nobody can test guesses against one.
#[derive(Clone, Copy, Serialize)]
pub struct Salt(pub [u8; 32]);

/// The first 48 bits of a SHA-256, written as 12 hex digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ShortHash([u8; 6]);

/// Text that is not 12 hex digits.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not 12 hex digits")]
pub struct InvalidHash(String);

impl ShortHash {
    /// Hashes bytes as they are, like `sha256sum | cut -c1-12`.
    pub fn of_bytes(bytes: impl AsRef<[u8]>) -> Self {
        let digest = Sha256::digest(bytes);
        Self(std::array::from_fn(|index| digest[index]))
    }

    /// Hashes a value's JSON form. Maps in it must have string keys and a fixed order.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self::of_bytes(serde_json::to_vec(value).expect("hashed values have string keys"))
    }

    /// The hash as an evenly spread number below 2^48.
    pub fn number(self) -> u64 {
        self.0.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
    }
}

impl fmt::Display for ShortHash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:012x}", self.number())
    }
}

impl fmt::Debug for ShortHash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl FromStr for ShortHash {
    type Err = InvalidHash;

    fn from_str(text: &str) -> Result<Self, InvalidHash> {
        let is_hex = text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        match u64::from_str_radix(text, 16) {
            Ok(number) if is_hex => Ok(Self(std::array::from_fn(|index| number.to_be_bytes()[index + 2]))),
            _ => Err(InvalidHash(text.to_owned())),
        }
    }
}

impl TryFrom<String> for ShortHash {
    type Error = InvalidHash;

    fn try_from(text: String) -> Result<Self, InvalidHash> {
        text.parse()
    }
}

impl From<ShortHash> for String {
    fn from(hash: ShortHash) -> Self {
        hash.to_string()
    }
}

impl JsonSchema for ShortHash {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "ShortHash".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({ "type": "string", "pattern": "^[0-9a-f]{12}$" })
    }
}

/// Declares hashes that are stored like a [`ShortHash`], but compare with no other kind.
macro_rules! kinds_of_hash {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        #[schemars(inline, description = "")]
        pub struct $name(pub ShortHash);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }

        impl FromStr for $name {
            type Err = InvalidHash;

            fn from_str(text: &str) -> Result<Self, InvalidHash> {
                text.parse().map(Self)
            }
        }
    )*};
}

kinds_of_hash! {
    /// Names a run.
    RunId,
    /// Names a revision.
    RevisionId,
    /// Of the part of a revision that one node gets.
    InputsHash,
    /// Of a Node's UID.
    NodeHash,
    /// Of a node's boot id.
    BootHash,
    /// Of the settings that apply to every revision.
    OverlayHash,
    /// Names the Secret that a Job mounts.
    InputsSecretId,
    /// Of the revoked keys.
    RevocationHash,
    /// Names the time since a pool's `enforce` was switched on.
    EpochId,
    /// Names the time since a rollout began or was resumed.
    AttemptId,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_a_prefix_of_sha256_and_reads_back() {
        let hash = ShortHash::of_bytes("abc");
        assert_eq!(hash.to_string(), "ba7816bf8f01");
        assert_eq!("ba7816bf8f01".parse::<ShortHash>().unwrap(), hash);
        for text in ["", "ba7816bf8f0", "+a7816bf8f01", "ba7816bf8f01c"] {
            assert!(text.parse::<ShortHash>().is_err(), "{text}");
        }
    }
}
