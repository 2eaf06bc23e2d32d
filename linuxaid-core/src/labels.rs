//! A node's labels, and what Kubernetes accepts as a label or a name.

/// Labels packed into one string, because the operator holds those of every node.
///
/// Kubernetes allows neither `=` nor a line break in a label.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Box<str>);

impl Labels {
    /// The value of one label.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split_terminator('\n').find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
    }

    /// All keys and values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split_terminator('\n').filter_map(|line| line.split_once('='))
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(labels: I) -> Self {
        let mut packed = String::new();
        for (key, value) in labels {
            packed.extend([key.as_ref(), "=", value.as_ref(), "\n"]);
        }
        Self(packed.into())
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
