//! Names that are checked once, because they end up in paths and command lines.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Text that is not the name that it should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct InvalidName {
    text: String,
    expected: &'static str,
}

macro_rules! checked_name {
    ($(#[$doc:meta])* $name:ident, $expected:literal, $is_valid:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            /// The name as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidName;

            fn try_from(text: String) -> Result<Self, InvalidName> {
                let is_valid: fn(&str) -> bool = $is_valid;
                if is_valid(&text) { Ok(Self(text)) } else { Err(InvalidName { text, expected: $expected }) }
            }
        }

        impl std::str::FromStr for $name {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }
    };
}

checked_name!(
    /// Puppet's name for the nodes, and the client certificate's CN.
    Certname,
    "a certname: use lower-case letters, digits, '.', '_' and '-', as in prod.example",
    |text| {
        (1..=250).contains(&text.len())
            && !text.starts_with(['.', '-'])
            && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-'))
    }
);

checked_name!(
    /// The name of a Puppet environment's directory.
    EnvironmentName,
    "an environment name: use letters, digits and '_', as in v1_8_8",
    |text| (1..=200).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
);

checked_name!(
    /// A tag, a branch or a full commit id, as a user wrote it.
    GitRef,
    "a git tag, branch or full commit id, such as v1.8.8 or main",
    |text| {
        (1..=200).contains(&text.len())
            && !text.starts_with('-')
            && !text.ends_with('.')
            && !text.contains("..")
            && !text.contains("@{")
            && !text.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
            && text.split('/').all(|part| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock"))
    }
);

checked_name!(
    /// A full git commit id.
    CommitId,
    "a commit id of 40 lower-case hex digits",
    |text| text.len() == 40 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
);

checked_name!(
    /// An SSH public key's fingerprint, as `ssh-keygen -l` prints it.
    Fingerprint,
    "an SSH key fingerprint: SHA256: and 43 more characters",
    |text| {
        text.strip_prefix("SHA256:").is_some_and(|digest| {
            digest.len() == 43 && digest.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
        })
    }
);
