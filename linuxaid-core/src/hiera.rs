//! Hiera data: its layers, and how one is laid over another.

mod base;
mod check;
pub(crate) mod environment;
mod file;
mod key;
mod merged;
mod revoke;
mod secret;
#[cfg(test)]
mod tests;
pub(crate) mod yaml;

use std::collections::HashSet;

pub(crate) use base::Base;
pub(crate) use check::{check, find_mistakes};
pub use file::to_file;
pub use key::{DottedKey, InvalidDottedKey};
pub(crate) use merged::strings;
pub use merged::{Leaf, Merged, Source};
pub(crate) use revoke::remove_keys;
pub use secret::SecretLayer;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::names::EnvironmentName;

/// The key that lists the classes to include. A higher layer always replaces it.
pub(crate) const CLASSES: &str = "classes";
/// The key under which LinuxAid's data lists the local accounts.
pub(crate) const USERS: &str = "common::system::users";
/// The same for files.
pub(crate) const FILES: &str = "common::system::files";
/// The same for systemd units.
pub(crate) const SERVICES: &str = "common::system::services";

/// Data to lay over lower layers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layer {
    /// The data. A `null` in a map removes what a lower layer set.
    pub data: Map<String, Value>,
    /// Keys whose values replace those of lower layers instead of merging with them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replace: Vec<DottedKey>,
}

/// Lays a layer over data.
///
/// Maps merge key by key. Lists join, lower layer first and without duplicates, but an empty list empties. `null`
/// removes. Otherwise the layer wins, as it does for `classes` and for the keys in its `replace`.
///
/// ```
/// use linuxaid_core::hiera::{Layer, overlay};
/// use serde_json::{from_value, json};
///
/// let mut data = from_value(json!({"classes": ["a"], "ports": [22], "motd": "hi"})).unwrap();
/// let layer = from_value(json!({"classes": ["b"], "ports": [80], "motd": null})).unwrap();
/// overlay(&mut data, &Layer { data: layer, replace: vec![] });
/// assert_eq!(json!(data), json!({"classes": ["b"], "ports": [22, 80]}));
/// ```
pub fn overlay(data: &mut Map<String, Value>, layer: &Layer) {
    if layer.data.contains_key(CLASSES) {
        data.remove(CLASSES);
    }
    for key in &layer.replace {
        key.remove_from(data);
    }
    merge_maps(data, &layer.data);
}

/// The lowest layer. It names the environment if given one.
pub(crate) fn defaults(environment: Option<&EnvironmentName>) -> Layer {
    let mut data = Map::new();
    data.insert(CLASSES.to_owned(), vec!["role::kubeaid"].into());
    data.insert("monitor::enable".to_owned(), false.into());
    data.extend(environment.map(|name| (environment::HIERA_KEY.to_owned(), name.as_str().into())));
    data.into()
}

impl From<Map<String, Value>> for Layer {
    fn from(data: Map<String, Value>) -> Self {
        Self { data, replace: Vec::new() }
    }
}

fn merge_maps(lower: &mut Map<String, Value>, higher: &Map<String, Value>) {
    for (key, value) in higher {
        if value.is_null() {
            lower.remove(key);
        } else {
            merge(lower.entry(key).or_insert(Value::Null), value);
        }
    }
}

fn merge(lower: &mut Value, higher: &Value) {
    match (lower, higher) {
        (Value::Object(lower), Value::Object(higher)) => merge_maps(lower, higher),
        (Value::Array(lower), Value::Array(higher)) if !higher.is_empty() => {
            let mut seen = HashSet::new();
            let joined = lower.iter().chain(higher).filter(|item| seen.insert(*item)).cloned().collect();
            *lower = joined;
        }
        (lower, _) => *lower = without_removals(higher),
    }
}

/// What merging a value into nothing leaves of it.
fn without_removals(value: &Value) -> Value {
    let Value::Object(map) = value else { return value.clone() };
    map.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key, without_removals(value))).collect()
}
