//! Gathering an environment's files from the control repo, its submodules and its modules, before any is written.

use std::{collections::BTreeMap, rc::Rc};

use git2::{Config, FileMode, ObjectType, Oid, Tree};
use linuxaid_core::code::{Code, Pin};
use linuxaid_core::names::CommitId;
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::repo::tree::{self, Directory, Entry};
use linuxaid_core::repo::{limits::Budget, refs::tag_name, remote::Remote, signature::module_needs_one};

use super::{cache::Cache, signature, store::Store, within};

/// A file or link in a fetched commit.
pub(super) struct Blob {
    pub store: Rc<Store>,
    pub id: Oid,
    pub bytes: u64,
    pub mode: FileMode,
}

/// Fetches what is missing, checks signatures and limits, and returns the control repo's store with all files.
pub(super) fn gather(
    cache: &mut Cache<'_>,
    code: &Code,
    signers: &[String],
) -> Result<(Rc<Store>, Directory<Blob>), Problem> {
    let mut layout = Layout { budget: Budget::new(cache.servers.limits), cache };
    let (store, mut root) = layout.pinned(&code.repo, signers, "")?;
    for (path, pin) in &code.modules {
        let signers = if module_needs_one(pin) { signers } else { &[] };
        let (_, module) = layout.pinned(pin, signers, &format!("{path}/")).map_err(within(path))?;
        root.mount(path, module)?;
    }
    Ok((store, root))
}

struct Layout<'a, 'b> {
    cache: &'a mut Cache<'b>,
    budget: Budget,
}

/// The repository that is being walked.
struct Source<'a> {
    store: &'a Rc<Store>,
    remote: &'a Remote,
    /// URLs by their path in the environment.
    submodules: BTreeMap<String, String>,
}

impl Layout<'_, '_> {
    fn pinned(&mut self, pin: &Pin, signers: &[String], prefix: &str) -> Result<(Rc<Store>, Directory<Blob>), Problem> {
        let (remote, reference) = (Remote::parse(&pin.url)?, pin.reference.as_deref());
        let mut store = self.cache.holding(&remote, reference, &pin.commit)?;
        if !signers.is_empty() {
            // The commit may have come by another ref, or the tag may have been signed since.
            if tag_name(reference).is_some() && signature::verify(&store, &remote, pin, signers).is_err() {
                store = self.cache.fetch(&remote, reference, &pin.commit)?;
            }
            signature::verify(&store, &remote, pin, signers)?;
        }
        let directory = self.commit(&store, &remote, &pin.commit, prefix)?;
        Ok((store, directory))
    }

    fn commit(
        &mut self,
        store: &Rc<Store>,
        remote: &Remote,
        commit: &CommitId,
        prefix: &str,
    ) -> Result<Directory<Blob>, Problem> {
        let root = store.root(commit)?;
        let submodules =
            submodules(&store.text(&root, ".gitmodules")?.unwrap_or_default(), prefix).map_err(|error| {
                Problem::new(Reason::InvalidRepo, format!("{prefix}.gitmodules cannot be read: {}.", error.message()))
            })?;
        self.directory(&Source { store, remote, submodules }, &root, prefix)
    }

    fn directory(&mut self, source: &Source<'_>, tree: &Tree<'_>, prefix: &str) -> Result<Directory<Blob>, Problem> {
        tree::check_depth(prefix)?;
        let store = source.store;
        let mut directory = Directory::default();
        for item in tree {
            let (id, path) = (item.id(), format!("{prefix}{}", String::from_utf8_lossy(item.name_bytes())));
            let bytes = if item.kind() == Some(ObjectType::Blob) { store.size_of(id)? } else { 0 };
            self.budget.spend(&path, bytes)?;
            let entry = match item.kind() {
                Some(ObjectType::Tree) => {
                    let inner = store.read(|repository| repository.find_tree(id))?;
                    Entry::Directory(self.directory(source, &inner, &format!("{path}/"))?)
                }
                Some(ObjectType::Commit) => Entry::Directory(self.submodule(source, id, &path).map_err(within(&path))?),
                _ => {
                    let special = [FileMode::Link, FileMode::BlobExecutable];
                    let mode = special.into_iter().find(|&mode| i32::from(mode) == item.filemode());
                    Entry::File(Blob { store: Rc::clone(store), id, bytes, mode: mode.unwrap_or(FileMode::Blob) })
                }
            };
            directory.insert(item.name_bytes(), entry)?;
        }
        Ok(directory)
    }

    /// As in git, a submodule that has no URL stays an empty directory.
    fn submodule(&mut self, parent: &Source<'_>, id: Oid, path: &str) -> Result<Directory<Blob>, Problem> {
        let (Some(url), Ok(commit)) = (parent.submodules.get(path), id.to_string().parse()) else {
            return Ok(Directory::default());
        };
        let remote = parent.remote.join(url)?;
        let store = self.cache.holding(&remote, None, &commit)?;
        self.commit(&store, &remote, &commit, &format!("{path}/"))
    }
}

fn submodules(gitmodules: &str, prefix: &str) -> Result<BTreeMap<String, String>, git2::Error> {
    let mut settings = BTreeMap::new();
    Config::create_from_str(gitmodules)?.entries(None)?.for_each(|entry| {
        if entry.has_value()
            && let (Ok(name), Ok(value)) = (entry.name(), entry.value())
        {
            settings.insert(name.to_owned(), value.to_owned());
        }
    })?;
    let submodule = |(name, path): (&String, &String)| {
        let section = name.strip_suffix(".path")?;
        let is_wanted = settings.get(&format!("{section}.update")).is_none_or(|update| update != "none");
        let url = settings.get(&format!("{section}.url")).filter(|_| is_wanted)?;
        Some((format!("{prefix}{}", path.trim_end_matches('/')), url.clone()))
    };
    Ok(settings.iter().filter_map(submodule).collect())
}
