//! The directory of fetched repositories, one for each URL.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    rc::Rc,
};

use linuxaid_core::{hash::ShortHash, names::CommitId, reason::Problem, repo::remote::Remote};

use super::store::{HOLDINGS, Store};
use super::{disk, files, holdings::SPARE_REPOSITORIES, server::Servers};

/// The cache, for the length of one call.
pub(super) struct Cache<'a> {
    pub servers: &'a Servers<'a>,
    directory: &'a Path,
    in_use: BTreeMap<PathBuf, Rc<Store>>,
    has_grown: bool,
}

impl<'a> Cache<'a> {
    pub fn new(directory: &'a Path, servers: &'a Servers<'a>) -> Self {
        Self { servers, directory, in_use: BTreeMap::new(), has_grown: false }
    }

    /// A repository that holds the commit. The server is asked only if none does.
    pub fn holding(
        &mut self,
        remote: &Remote,
        reference: Option<&str>,
        commit: &CommitId,
    ) -> Result<Rc<Store>, Problem> {
        let path = self.path(remote);
        match self.in_use.get(&path).cloned().or_else(|| Store::open(&path).map(Rc::new)) {
            Some(store) if store.holds(commit) => Ok(Rc::clone(self.in_use.entry(path).or_insert(store))),
            _ => self.fetch(remote, reference, commit),
        }
    }

    /// Fetches a commit. A repository that is started afresh replaces the old one only when that has worked.
    pub fn fetch(&mut self, remote: &Remote, reference: Option<&str>, commit: &CommitId) -> Result<Rc<Store>, Problem> {
        let path = self.path(remote);
        let offered = self.servers.list(remote)?;
        match Store::open(&path).filter(|store| self.in_use.contains_key(&path) || store.is_worth_keeping()) {
            Some(store) => store.fetch(self.servers, remote, &offered, reference, commit)?,
            None => {
                let incoming = self.directory.join("incoming");
                let fetched = Store::create(&incoming)
                    .and_then(|store| store.fetch(self.servers, remote, &offered, reference, commit))
                    .and_then(|()| files::swap_in(&incoming, &path));
                files::remove(&incoming).and(fetched)?;
            }
        }
        self.has_grown = true;
        let store = Rc::new(Store::open(&path).ok_or("what was fetched cannot be opened").map_err(disk(&path))?);
        self.in_use.insert(path, Rc::clone(&store));
        Ok(store)
    }

    /// Removes the repositories that could not be read, and says whether there were any.
    pub fn discard_damaged(&mut self) -> Result<bool, Problem> {
        let damaged: Vec<_> =
            std::mem::take(&mut self.in_use).into_values().filter(|store| store.is_damaged()).collect();
        for store in &damaged {
            tracing::warn!("Discarding the damaged cache {}", store.path.display());
            files::remove(&store.path)?;
        }
        Ok(!damaged.is_empty())
    }

    /// After a fetch, removes all but the latest of the repositories that this call did not need.
    pub fn prune(&self) -> Result<(), Problem> {
        if !self.has_grown {
            return Ok(());
        }
        let mut spare: Vec<PathBuf> = (files::list(self.directory).map_err(disk(self.directory))?.iter())
            .map(fs::DirEntry::path)
            .filter(|path| path.extension().is_some_and(|extension| extension == "git"))
            .filter(|path| !self.in_use.contains_key(path))
            .collect();
        spare.sort_by_cached_key(|path| {
            Reverse(fs::metadata(path.join(HOLDINGS)).and_then(|file| file.modified()).ok())
        });
        spare.iter().skip(SPARE_REPOSITORIES).try_for_each(|path| files::remove(path))
    }

    fn path(&self, remote: &Remote) -> PathBuf {
        self.directory.join(format!("{}.git", ShortHash::of_bytes(remote.to_string())))
    }
}
