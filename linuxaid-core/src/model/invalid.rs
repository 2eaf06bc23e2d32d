//! Problems in the values, each with its path.

use std::fmt;

/// All problems of some values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Invalid {
    /// The problems.
    pub problems: Vec<Remark>,
}

/// Something to say about one value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    /// The value's path, such as `pools[0].interval`, or the name of a file that cannot be read.
    pub path: String,
    /// What is wrong, and what to write instead.
    pub message: String,
}

impl Invalid {
    pub(crate) fn one(path: &str, message: impl fmt::Display) -> Self {
        Self { problems: vec![Remark::new(path, message)] }
    }

    pub(crate) fn add(&mut self, path: &str, message: impl fmt::Display) {
        self.problems.push(Remark::new(path, message));
    }

    /// The value of a result, or none after noting its error.
    pub(crate) fn take<T>(&mut self, path: &str, result: Result<T, impl fmt::Display>) -> Option<T> {
        result.map_err(|error| self.add(path, error)).ok()
    }
}

impl Remark {
    pub(crate) fn new(path: &str, message: impl fmt::Display) -> Self {
        Self { path: path.to_owned(), message: message.to_string() }
    }
}

/// The path of a map's entry, in Hiera's dotted form. Control characters come out escaped.
pub(crate) fn child(path: &str, key: &str) -> String {
    let dot = if path.is_empty() { "" } else { "." };
    let is_plain = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-:/".contains(c));
    if is_plain { format!("{path}{dot}{key}") } else { format!("{path}{dot}{key:?}") }
}

impl fmt::Display for Remark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.path, self.message)
    }
}

/// One problem a line, and a hundred at most.
impl fmt::Display for Invalid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 100;
        let mut lines: Vec<_> = self.problems.iter().take(SHOWN).map(Remark::to_string).collect();
        if self.problems.len() > SHOWN {
            lines.push(format!("and {} more", self.problems.len() - SHOWN));
        }
        formatter.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Invalid {}
