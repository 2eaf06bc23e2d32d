//! Taking revoked SSH keys out of data.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value};

use crate::model::{names::Fingerprint, ssh_key};

/// Takes revoked keys out of data, wherever they stand.
///
/// Text, base64-encoded text too, loses the lines that hold one. Where that leaves nothing, an item leaves its list, and
/// a map with the key in its field `key` leaves its list or map. Any other field stays, empty, so that Puppet empties
/// the file whose content it was. Keys inside `ENC[...]` cannot be seen.
pub(crate) fn remove_keys(data: &mut Map<String, Value>, revoked: &BTreeSet<Fingerprint>) {
    if !revoked.is_empty() {
        Revoked(revoked).clean_map(data);
    }
}

struct Revoked<'a>(&'a BTreeSet<Fingerprint>);

impl Revoked<'_> {
    /// Returns whether the map describes a revoked key.
    fn clean_map(&self, map: &mut Map<String, Value>) -> bool {
        let mut describes_one = false;
        map.retain(|name, value| {
            let is_one = self.clean(value);
            describes_one |= is_one && name == "key";
            !self.is_in(name) && (!is_one || value.is_string())
        });
        describes_one
    }

    /// Returns whether the value was a revoked key and nothing else.
    fn clean(&self, value: &mut Value) -> bool {
        match value {
            Value::Object(map) => self.clean_map(map),
            Value::Array(items) => {
                items.retain_mut(|item| !self.clean(item));
                false
            }
            Value::String(text) => {
                self.other_lines(text).or_else(|| self.other_encoded_lines(text)).is_some_and(|rest| {
                    *text = rest;
                    text.trim().is_empty()
                })
            }
            _ => false,
        }
    }

    /// The text without the lines that hold a revoked key; none if no line does.
    fn other_lines(&self, text: &str) -> Option<String> {
        self.is_in(text).then(|| text.split_inclusive('\n').filter(|line| !self.is_in(line)).collect())
    }

    fn other_encoded_lines(&self, text: &str) -> Option<String> {
        let decoded = STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?;
        Some(STANDARD.encode(self.other_lines(str::from_utf8(&decoded).ok()?)?))
    }

    fn is_in(&self, text: &str) -> bool {
        ssh_key::find_all(text).any(|fingerprint| self.0.contains(&fingerprint))
    }
}
