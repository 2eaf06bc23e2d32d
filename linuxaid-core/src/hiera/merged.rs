//! Merged data that knows which layer each value came from.

use std::{collections::BTreeSet, fmt, sync::Arc};

use serde_json::{Map, Value};

use super::{Layer, overlay};
use crate::model::{invalid::child, names::Fingerprint};

/// The data of several layers. It may hold secrets, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct Merged {
    data: Map<String, Value>,
    /// Lowest first.
    layers: Vec<(Source, Arc<Layer>)>,
}

/// Names a layer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// What we set ourselves.
    Defaults,
    /// The value `hiera`.
    Values,
    /// One file in one of `hieraSecrets`.
    Secret {
        /// The Secret's name.
        name: String,
        /// The file's key in it.
        key: String,
    },
    /// The pool of this name.
    Pool(String),
    /// The entry of the node of this name.
    Node(String),
}

/// A value that merging does not take apart: a plain value, an item of a list, or an empty map or list.
pub struct Leaf<'a> {
    /// Where it stands, such as `common::system::users.alice.groups[0]`.
    pub path: String,
    /// The value.
    pub value: &'a Value,
    /// The highest layer that holds it.
    pub source: &'a Source,
}

impl Merged {
    /// The data that Puppet gets.
    pub fn data(&self) -> &Map<String, Value> {
        &self.data
    }

    /// The strings and numbers in the data that one of `hieraSecrets` holds.
    pub fn secret_strings(&self) -> BTreeSet<String> {
        let secrets = self.layers.iter().filter(|(source, _)| matches!(source, Source::Secret { .. }));
        let mut secret = strings(secrets.flat_map(|(_, layer)| layer.data.values()).collect());
        if !secret.is_empty() {
            let present = strings(self.data.values().collect());
            secret.retain(|text| present.contains(text));
        }
        secret
    }

    /// This data with a node's own entry on top.
    pub(crate) fn with_node(&self, name: &str, layer: &Layer) -> Self {
        let mut merged = self.clone();
        merged.push(Source::Node(name.to_owned()), Arc::new(layer.clone()));
        merged
    }

    /// Every value in the order of the data, with the layer that it came from.
    pub fn leaves(&self) -> Vec<Leaf<'_>> {
        let mut leaves = Vec::new();
        for (key, value) in &self.data {
            let holders = self.layers.iter().filter_map(|(source, layer)| Some((source, layer.data.get(key)?)));
            trace(child("", key), value, &holders.collect::<Vec<_>>(), &mut leaves);
        }
        leaves
    }

    pub(crate) fn remove_keys(&mut self, revoked: &BTreeSet<Fingerprint>) {
        super::remove_keys(&mut self.data, revoked);
    }

    pub(crate) fn push(&mut self, source: Source, layer: Arc<Layer>) {
        overlay(&mut self.data, &layer);
        self.layers.push((source, layer));
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Defaults => formatter.write_str("defaults"),
            Self::Values => formatter.write_str("hiera"),
            Self::Secret { name, key } => write!(formatter, "Secret {name}, key {key}"),
            Self::Pool(name) => write!(formatter, "pool {name}"),
            Self::Node(name) => write!(formatter, "node {name}"),
        }
    }
}

/// `holders` are the layers that have something at `path`, lowest first. Whatever survived the merge is the highest one's.
fn trace<'a>(path: String, value: &'a Value, holders: &[(&'a Source, &'a Value)], leaves: &mut Vec<Leaf<'a>>) {
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (key, value) in map {
                let holders: Vec<_> =
                    holders.iter().filter_map(|(source, held)| Some((*source, held.get(key)?))).collect();
                trace(child(&path, key), value, &holders, leaves);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, value) in items.iter().enumerate() {
                let holder = holders.iter().rfind(|(_, held)| held.as_array().is_some_and(|held| held.contains(value)));
                // An item that lost a revoked key equals no layer's.
                leaves.extend(holder.or(holders.last()).map(|(source, _)| Leaf {
                    path: format!("{path}[{index}]"),
                    value,
                    source,
                }));
            }
        }
        _ => leaves.extend(holders.last().map(|(source, _)| Leaf { path, value, source })),
    }
}

/// The strings and numbers anywhere in some values.
pub(crate) fn strings(mut pending: Vec<&Value>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(map) => pending.extend(map.values()),
            Value::Array(items) => pending.extend(items),
            Value::String(text) => found.extend([text.clone()]),
            Value::Number(number) => found.extend([number.to_string()]),
            Value::Bool(_) | Value::Null => {}
        }
    }
    found
}
