//! A compiled catalog, cut down to what the ledger reads. It may hold secrets, so it has no `Debug`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

/// What Puppet is about to apply.
#[derive(Clone, Default, Deserialize)]
pub struct Catalog {
    /// Its resources, without classes and defined types.
    pub resources: Vec<Resource>,
    /// What the code looked up in our Hiera data, decrypted and interpolated. Every scalar is text.
    pub values: Map<String, Value>,
}

/// One resource, as it was declared.
#[derive(Clone, Default, Deserialize)]
pub struct Resource {
    /// Its type, such as `User`.
    pub kind: String,
    /// Its title.
    pub title: String,
    /// What the system calls it, such as a file's path.
    pub name: String,
    /// Some attributes, each as a list. A file's `content` is an empty list unless the file may be about access.
    pub attributes: BTreeMap<String, Vec<String>>,
}

impl Resource {
    /// How reports refer to it, such as `User[alice]`.
    pub fn reference(&self) -> String {
        format!("{}[{}]", self.kind, self.title)
    }

    /// The values of an attribute.
    pub fn list(&self, attribute: &str) -> &[String] {
        self.attributes.get(attribute).map_or(&[], Vec::as_slice)
    }

    /// The first value of an attribute.
    pub fn get(&self, attribute: &str) -> Option<&str> {
        self.list(attribute).first().map(String::as_str)
    }
}
