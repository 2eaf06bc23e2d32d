//! A node's labels, and what Kubernetes accepts as a label or a name.

use std::{collections::HashSet, sync::Arc};

/// One node's labels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Box<[Arc<Label>]>);

/// Keeps each label once, however many nodes have it. The operator holds those of every node, and most are the same.
#[derive(Debug, Default)]
pub struct LabelStore {
    labels: HashSet<Arc<Label>>,
    /// The size at which labels that no node has any more are dropped.
    sweep_at: usize,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Label {
    key: Box<str>,
    value: Box<str>,
}

impl Labels {
    /// The value of one label.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|label| *label.key == *key).map(|label| &*label.value)
    }

    /// All keys and values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|label| (&*label.key, &*label.value))
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(labels: I) -> Self {
        let label = |(key, value): (K, V)| Arc::new(Label { key: key.as_ref().into(), value: value.as_ref().into() });
        Self(labels.into_iter().map(label).collect())
    }
}

impl LabelStore {
    /// The same labels, in the memory of equal ones that went through this store before.
    pub fn share(&mut self, mut labels: Labels) -> Labels {
        if self.labels.len() >= self.sweep_at {
            self.labels.retain(|label| Arc::strong_count(label) > 1);
            self.sweep_at = 2 * self.labels.len();
        }
        for label in &mut labels.0 {
            match self.labels.get(label) {
                Some(known) => *label = Arc::clone(known),
                None => drop(self.labels.insert(Arc::clone(label))),
            }
        }
        labels
    }
}

/// Text that is not a label.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("give a label such as topology.kubernetes.io/zone=a")]
pub struct InvalidLabel;

/// Reads `KEY=VALUE`, or a lone `KEY` for a label with an empty value.
pub fn parse(text: &str) -> Result<(String, String), InvalidLabel> {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    if is_key(key) && is_value(value) { Ok((key.to_owned(), value.to_owned())) } else { Err(InvalidLabel) }
}

/// Whether text can be a label's name, such as `topology.kubernetes.io/zone`.
pub(crate) fn is_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_object_name) && !name.is_empty() && is_value(name)
}

/// Whether text can be a label's value.
pub(crate) fn is_value(text: &str) -> bool {
    const INNER: [char; 3] = ['-', '_', '.'];
    text.len() <= 63
        && text.trim_matches(INNER) == text
        && text.chars().all(|c| c.is_ascii_alphanumeric() || INNER.contains(&c))
}

/// Whether text can name a Node or a Secret.
pub(crate) fn is_object_name(text: &str) -> bool {
    text.len() <= 253
        && text.split('.').all(|part| {
            !part.is_empty()
                && part.trim_matches('-') == part
                && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_keeps_a_common_label_once_and_forgets_those_of_nodes_that_went() {
        let labels = |node: usize| Labels::from_iter([("name", node.to_string()), ("zone", "a".to_owned())]);
        let mut store = LabelStore::default();
        let first = store.share(labels(0));
        for node in 1..1000 {
            let shared = store.share(labels(node));
            assert_eq!(shared, labels(node));
            assert!(Arc::ptr_eq(&shared.0[1], &first.0[1]));
        }
        assert!(store.labels.len() < 10, "{} are kept", store.labels.len());
    }
}
