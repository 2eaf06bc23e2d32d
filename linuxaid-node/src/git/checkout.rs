//! An environment's directory: noticing cheaply that it is right, and replacing it in one step when it is not.

use std::{
    ffi::OsStr,
    fs::{self, File, Metadata, Permissions},
    io::{self, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use git2::{FileMode, ObjectType, Oid};
use linuxaid_core::repo::tree::{Directory, Entry};
use linuxaid_core::{code::Code, hash::ShortHash, names::EnvironmentName, reason::Problem};
use openssl::sha::Sha256;

use super::layout::{self, Blob};
use super::{cache::Cache, disk, files, store::Store};

const STAMP: &str = ".git/linuxaid-stamp";
/// Not a valid environment name, so Puppet never reads it.
const STAGING: &str = ".incoming";
/// Longer than the kernel's clock tick, so that any later edit gets a change time of its own.
const TICK: Duration = Duration::from_millis(20);

/// What an environment's directory should hold.
pub(super) struct Checkout {
    path: PathBuf,
    code: Code,
    signers: Vec<String>,
}

impl Checkout {
    pub fn new(environments: &Path, environment: &EnvironmentName, code: &Code, signers: &[String]) -> Self {
        Self { path: environments.join(environment.as_str()), code: code.clone(), signers: signers.to_vec() }
    }

    /// Makes the directory hold exactly the code. If it does, this only reads file metadata.
    pub fn converge(&self, cache: &mut Cache<'_>) -> Result<(), Problem> {
        let staging = self.path.with_file_name(STAGING);
        files::remove(&staging)?;
        if fs::read(self.path.join(STAMP)).is_ok_and(|old| self.stamp().is_ok_and(|new| old == new)) {
            return Ok(());
        }
        let (store, root) = layout::gather(cache, &self.code, &self.signers)?;
        let replaced = (|| {
            files::make_private(&staging)?;
            let written = write_directory(&root, &staging, real_directory(&self.path))?;
            self.describe_to_git(&store, &staging.join(".git")).map_err(disk(&staging))?;
            cache.servers.caller.check()?;
            files::swap_in(&staging, &self.path)?;
            tracing::info!("Checked out {} in {}: {written} files written", self.code.repo.commit, self.path.display());
            Ok(())
        })();
        files::remove(&staging).and(replaced)?;
        std::thread::sleep(TICK);
        files::replace(&self.path.join(STAMP), &self.stamp().map_err(disk(&self.path))?)
    }

    /// A hash of what was asked for and of every file's metadata, whose change time no edit can keep.
    ///
    /// It includes the boot, because a crash can lose a file's content and keep its metadata.
    fn stamp(&self) -> io::Result<[u8; 32]> {
        let mut hash = Sha256::new();
        hash.update(ShortHash::of(&(&self.code, &self.signers)).to_string().as_bytes());
        hash.update(&fs::read("/proc/sys/kernel/random/boot_id")?);
        hash_entry(&mut hash, &fs::symlink_metadata(&self.path)?);
        for entry in files::list(&self.path)?.iter().filter(|entry| entry.file_name() != ".git") {
            hash_tree(&mut hash, entry)?;
        }
        Ok(hash.finish())
    }

    /// Enough of a repository for the `git rev-parse HEAD` or `git log` of a `config_version` script.
    fn describe_to_git(&self, store: &Store, git_dir: &Path) -> io::Result<()> {
        let commit = format!("{}\n", self.code.repo.commit);
        fs::create_dir_all(git_dir.join("objects/info"))?;
        fs::create_dir(git_dir.join("refs"))?;
        let objects = std::path::absolute(store.path.join("objects"))?;
        fs::write(git_dir.join("objects/info/alternates"), objects.as_os_str().as_bytes())?;
        fs::write(git_dir.join("shallow"), &commit)?;
        fs::write(git_dir.join("HEAD"), &commit)
    }
}

fn hash_tree(hash: &mut Sha256, entry: &fs::DirEntry) -> io::Result<()> {
    let metadata = entry.metadata()?;
    hash.update(entry.file_name().as_bytes());
    hash.update(b"\0");
    hash_entry(hash, &metadata);
    if metadata.is_dir() {
        files::list(&entry.path())?.iter().try_for_each(|inner| hash_tree(hash, inner))?;
        hash.update(b"/");
    }
    Ok(())
}

fn hash_entry(hash: &mut Sha256, metadata: &Metadata) {
    hash.update(&metadata.mode().to_le_bytes());
    hash.update(&metadata.uid().to_le_bytes());
    if !metadata.is_dir() {
        hash.update([metadata.ino(), metadata.size()].map(u64::to_le_bytes).as_flattened());
        hash.update([metadata.ctime(), metadata.ctime_nsec()].map(i64::to_le_bytes).as_flattened());
    }
}

fn real_directory(path: &Path) -> Option<&Path> {
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir()).then_some(path)
}

/// Fills `new`, linking the files of `old` that are right. Returns how many had to be written.
fn write_directory(directory: &Directory<Blob>, new: &Path, old: Option<&Path>) -> Result<usize, Problem> {
    let mut written = 0;
    for (name, entry) in directory.entries() {
        let name = OsStr::from_bytes(name);
        let (new, old) = (new.join(name), old.map(|old| old.join(name)));
        match entry {
            Entry::Directory(inner) => {
                fs::create_dir(&new)
                    .and_then(|()| fs::set_permissions(&new, Permissions::from_mode(0o755)))
                    .map_err(disk(&new))?;
                written += write_directory(inner, &new, old.as_deref().and_then(real_directory))?;
            }
            Entry::File(blob) if old.is_some_and(|old| is_right(blob, &old) && fs::hard_link(old, &new).is_ok()) => {}
            Entry::File(blob) => {
                let object = blob.store.read(|repository| repository.find_blob(blob.id))?;
                write_file(blob, object.content(), &new).map_err(disk(&new))?;
                written += 1;
            }
        }
    }
    Ok(written)
}

fn is_right(blob: &Blob, path: &Path) -> bool {
    let looks_right = |file: Metadata| {
        file.is_file()
            && (file.mode(), file.len()) == (u32::from(blob.mode), blob.bytes)
            && (file.uid(), file.nlink()) == (rustix::process::geteuid().as_raw(), 1)
    };
    fs::symlink_metadata(path).is_ok_and(looks_right) && Oid::hash_file(ObjectType::Blob, path) == Ok(blob.id)
}

fn write_file(blob: &Blob, content: &[u8], path: &Path) -> io::Result<()> {
    if blob.mode == FileMode::Link {
        return symlink(OsStr::from_bytes(content), path);
    }
    let mut file = File::create_new(path)?;
    file.set_permissions(Permissions::from_mode(u32::from(blob.mode) & 0o777))?;
    file.write_all(content)
}
