//! The files of an environment, joined from several repositories, such that none lands outside it.

use std::collections::BTreeMap;

use super::invalid_repo;
use crate::model::reason::Problem;

/// How deep directories and submodules may nest.
const DEPTH: usize = 64;

/// A directory whose files are of type `F`. Names are bytes, as in git.
#[derive(Debug, PartialEq, Eq)]
pub struct Directory<F>(BTreeMap<Vec<u8>, Entry<F>>);

/// What a name in a [`Directory`] stands for.
#[derive(Debug, PartialEq, Eq)]
pub enum Entry<F> {
    /// A file or a symbolic link.
    File(F),
    /// A directory.
    Directory(Directory<F>),
}

impl<F> Default for Directory<F> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<F> Directory<F> {
    /// The entries, by name.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], &Entry<F>)> {
        self.0.iter().map(|(name, entry)| (name.as_slice(), entry))
    }

    /// Adds an entry. Git itself would not make one that is refused here.
    pub fn insert(&mut self, name: &[u8], entry: Entry<F>) -> Result<(), Problem> {
        if !is_plain(name) || self.0.insert(name.to_vec(), entry).is_some() {
            let name = String::from_utf8_lossy(name);
            return Err(invalid_repo(format!(
                "The code holds the unsafe or repeated name {name:?}. Run git fsck on it."
            )));
        }
        Ok(())
    }

    /// Puts a module at a path, which must not lead through a file or a link.
    pub fn mount(&mut self, path: &str, module: Self) -> Result<(), Problem> {
        check_depth(path)?;
        let mut directory = self;
        for name in path.split('/') {
            match directory.0.entry(name.into()).or_insert_with(|| Entry::Directory(Self::default())) {
                Entry::Directory(inner) if is_plain(name.as_bytes()) => directory = inner,
                _ => {
                    let message = format!("The module {path:?} cannot be installed: {name:?} is not a directory.");
                    return Err(invalid_repo(message));
                }
            }
        }
        *directory = module;
        Ok(())
    }
}

/// Refuses a path that nests without end, as a repository that is its own submodule would.
pub fn check_depth(path: &str) -> Result<(), Problem> {
    if path.split('/').count() > DEPTH {
        return Err(invalid_repo(format!("The code nests more than {DEPTH} directories deep, at {path:?}.")));
    }
    Ok(())
}

pub(super) fn is_plain(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..")
        && !name.eq_ignore_ascii_case(b".git")
        && !name.contains(&b'/')
        && !name.contains(&0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leads_out_of_the_directory() {
        let mut directory = Directory::default();
        directory.insert(b"link", Entry::File(())).unwrap();
        for name in ["", ".", "..", ".git", ".GIT", "a/b", "link"] {
            assert!(directory.insert(name.as_bytes(), Entry::File(())).is_err(), "{name}");
        }
        for path in ["link/x", "../x", "/x", "a/.git", &"a/".repeat(70)] {
            assert!(directory.mount(path, Directory::default()).is_err(), "{path}");
        }
        assert_eq!(directory.mount("modules/x", Directory::default()), Ok(()));
    }
}
