//! Keys in Hiera's dotted form.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The way to a value through nested maps, such as `common::system::files."/etc/a.conf".mode`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DottedKey(Vec<String>);

/// Text that is not a [`DottedKey`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a dotted key, such as common::system::users.alice or common::system::files.\"/etc/a.conf\"")]
pub struct InvalidDottedKey(String);

impl DottedKey {
    /// The value that it leads to.
    pub fn get<'a>(&self, data: &'a Map<String, Value>) -> Option<&'a Value> {
        let (first, rest) = self.0.split_first()?;
        rest.iter().try_fold(data.get(first)?, |value, part| value.get(part))
    }

    /// The top-level key that it starts with.
    pub(super) fn root(&self) -> Option<&String> {
        self.0.first()
    }

    pub(super) fn remove_from(&self, data: &mut Map<String, Value>) -> Option<Value> {
        let (last, parents) = self.0.split_last()?;
        parents.iter().try_fold(data, |map, part| map.get_mut(part)?.as_object_mut())?.remove(last)
    }
}

impl FromStr for DottedKey {
    type Err = InvalidDottedKey;

    fn from_str(text: &str) -> Result<Self, InvalidDottedKey> {
        split(text).map(Self).ok_or_else(|| InvalidDottedKey(text.to_owned()))
    }
}

fn split(mut text: &str) -> Option<Vec<String>> {
    const QUOTES: [char; 2] = ['"', '\''];
    let mut parts = Vec::new();
    loop {
        let (part, rest) = match text.chars().next().filter(|c| QUOTES.contains(c)) {
            Some(quote) => text[1..].split_once(quote)?,
            None => text.split_at(text.find(|c| c == '.' || QUOTES.contains(&c)).unwrap_or(text.len())),
        };
        if part.is_empty() {
            return None;
        }
        parts.push(part.to_owned());
        if rest.is_empty() {
            return Some(parts);
        }
        text = rest.strip_prefix('.')?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn what_parses_parses_alike_with_every_part_in_quotes(text in r#"[aé.: "']{0,10}"#) {
            if let Ok(key) = text.parse::<DottedKey>() {
                let quote = |part: &String| if part.contains('"') { format!("'{part}'") } else { format!("\"{part}\"") };
                assert_eq!(Vec::from_iter(key.0.iter().map(quote)).join(".").parse(), Ok(key));
            }
        }
    }
}
