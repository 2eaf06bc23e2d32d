//! One repository's fetched commits: a bare, shallow repository with a record of what it holds whole.

use std::{
    cell::Cell,
    fs,
    path::{Path, PathBuf},
};

use git2::{ObjectType, Oid, Repository, RepositoryInitOptions, Tree};
use linuxaid_core::names::CommitId;
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::repo::refs::{self, Refs};
use linuxaid_core::repo::remote::Remote;

use super::{disk, files, holdings::Holdings, server::Servers};

/// Written last, so that a fetch that was cut short leaves no trace in it.
pub(super) const HOLDINGS: &str = "holdings.json";

/// The size of a `Puppetfile` or `.gitmodules`.
const TEXT_BYTES: u64 = 1 << 20;

/// An open repository in the cache.
pub(super) struct Store {
    pub path: PathBuf,
    pub repository: Repository,
    pub holdings: Holdings,
    damaged: Cell<bool>,
}

impl Store {
    /// Opens the repository at `path`, if there is a usable one.
    pub fn open(path: &Path) -> Option<Self> {
        let holdings = serde_json::from_slice(&fs::read(path.join(HOLDINGS)).ok()?).ok()?;
        let repository = Repository::open_bare(path).ok()?;
        Some(Self { path: path.to_owned(), repository, holdings, damaged: Cell::new(false) })
    }

    /// Makes an empty repository in the place of whatever is at `path`.
    pub fn create(path: &Path) -> Result<Self, Problem> {
        files::remove(path)?;
        let mut options = RepositoryInitOptions::new();
        let repository =
            Repository::init_opts(path, options.bare(true).external_template(false)).map_err(disk(path))?;
        Ok(Self { path: path.to_owned(), repository, holdings: Holdings::default(), damaged: Cell::new(false) })
    }

    /// Whether the commit was fetched whole.
    pub fn holds(&self, commit: &CommitId) -> bool {
        self.holdings.commits().any(|held| held == commit)
    }

    /// Whether it can be added to: it has not grown too much, and its commits can be read.
    pub fn is_worth_keeping(&self) -> bool {
        let (packs, bytes) = self.size();
        !self.holdings.is_overgrown(packs, bytes) && self.holdings.commits().all(|commit| self.root(commit).is_ok())
    }

    /// Whether reading from it has failed.
    pub fn is_damaged(&self) -> bool {
        self.damaged.get()
    }

    /// Fetches a commit, and the tag that `reference` may be.
    pub fn fetch(
        mut self,
        servers: &Servers<'_>,
        remote: &Remote,
        offered: &Refs,
        reference: Option<&str>,
        commit: &CommitId,
    ) -> Result<(), Problem> {
        for fetch in offered.fetches(reference, commit) {
            let repository = self.prepare_fetch()?;
            let fetched = servers.fetch(remote, &fetch, &repository);
            self.remove_leftovers()?;
            match fetched {
                Err(problem) if fetch.optional && problem.reason == Reason::GitError => continue,
                other => other?,
            }
            if repository.find_commit(oid(commit)).is_ok() {
                let tag = reference.and_then(|name| offered.tag_object(name, commit));
                let tag = tag.filter(|tag| repository.find_tag(oid(tag)).is_ok());
                self.holdings.record(commit.clone(), tag.cloned(), self.size().1);
                let record = serde_json::to_vec(&self.holdings).map_err(disk(&self.path))?;
                return files::replace(&self.path.join(HOLDINGS), &record);
            }
        }
        Err(refs::commit_gone(remote, commit))
    }

    /// A commit's top directory.
    pub fn root(&self, commit: &CommitId) -> Result<Tree<'_>, Problem> {
        self.read(|repository| repository.find_commit(oid(commit))?.tree())
    }

    /// The text of a small file in `root`, if there is one.
    pub fn text(&self, root: &Tree<'_>, name: &str) -> Result<Option<String>, Problem> {
        let Some(entry) = root.get_name(name).filter(|entry| entry.kind() == Some(ObjectType::Blob)) else {
            return Ok(None);
        };
        if self.size_of(entry.id())? > TEXT_BYTES {
            return Err(Problem::new(Reason::InvalidRepo, format!("{name} is larger than 1 MiB. Shorten it.")));
        }
        let blob = self.read(|repository| repository.find_blob(entry.id()))?;
        Ok(Some(linuxaid_core::text::decode(blob.content()).into_owned()))
    }

    /// An object's size, without reading it.
    pub fn size_of(&self, id: Oid) -> Result<u64, Problem> {
        self.read(|repository| Ok(repository.odb()?.read_header(id)?.0 as u64))
    }

    /// Reads what must be there; a failure marks the repository as damaged.
    pub fn read<'a, T>(&'a self, read: impl FnOnce(&'a Repository) -> Result<T, git2::Error>) -> Result<T, Problem> {
        read(&self.repository).inspect_err(|_| self.damaged.set(true)).map_err(disk(&self.path))
    }

    /// Shows libgit2 each held commit as a ref without history, which is what it then tells the server.
    fn prepare_fetch(&self) -> Result<Repository, Problem> {
        self.remove_leftovers()?;
        let commits: std::collections::BTreeSet<_> = self.holdings.commits().collect();
        let refs: String = commits.iter().map(|commit| format!("{commit} refs/held/{commit}\n")).collect();
        let shallow: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
        files::replace(&self.path.join("packed-refs"), refs.as_bytes())?;
        files::replace(&self.path.join("shallow"), shallow.as_bytes())?;
        Repository::open_bare(&self.path).map_err(disk(&self.path))
    }

    /// Removes the lock and the parts of packs that a killed or failed fetch leaves.
    fn remove_leftovers(&self) -> Result<(), Problem> {
        files::remove(&self.path.join("shallow.lock"))?;
        self.pack_files()
            .iter()
            .map(fs::DirEntry::path)
            .filter(|path| {
                let is_part = path.extension().is_some_and(|extension| extension == "pack" || extension == "idx");
                !is_part || !path.with_extension("pack").exists() || !path.with_extension("idx").exists()
            })
            .try_for_each(|path| files::remove(&path))
    }

    /// The number of packs, each of which is two files, and their bytes.
    fn size(&self) -> (usize, u64) {
        let files = self.pack_files();
        (files.len() / 2, files.iter().filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum())
    }

    fn pack_files(&self) -> Vec<fs::DirEntry> {
        files::list(&self.path.join("objects/pack")).unwrap_or_default()
    }
}

/// The id as libgit2 takes it.
pub(super) fn oid(id: &CommitId) -> Oid {
    Oid::from_str(id.as_str()).expect("a commit id is 40 hex digits")
}
