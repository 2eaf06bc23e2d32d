//! A node's labels.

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
