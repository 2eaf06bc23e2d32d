//! The files below a root directory, handled as [`linuxaid_core::ports::host::NodeHost`] promises.

use std::{
    ffi::OsString,
    fs::{self, File, Permissions, TryLockError},
    io::{self, Read, Write},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::fs::{MetadataExt, PermissionsExt, fchown},
    },
    path::{Path, PathBuf},
};

use linuxaid_core::ports::host::{FileError, FileFault, HostFile, MAX_FILE_BYTES, ROOT, Stat};
use rustix::{
    fs::{
        AtFlags, FileType, Mode, OFlags, XattrFlags, fgetxattr, fsetxattr, fstat, mkdirat, openat, readlinkat,
        renameat, symlinkat, unlinkat,
    },
    io::Errno,
};

use super::walk::{Fault, Place, Walk, open_directory};

const FOLLOW: Walk = Walk { user: ROOT, create: false, follow: true };
/// What a replaced file hands on, so that SELinux and ACLs admit the same readers.
const KEPT_ATTRIBUTES: [&str; 2] = ["security.selinux", "system.posix_acl_access"];

/// A file tree whose absolute links stay inside it.
pub struct Files {
    root: OwnedFd,
    lane: Lane,
}

/// The two kinds of work that may be on a host at once. Each has its own lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// A run of Puppet.
    Run,
    /// Access-only work.
    Access,
}

impl Lane {
    /// A lane has one writer at a time, so a fixed name leaves at most one file behind when that is killed.
    fn temporary_name(self) -> &'static str {
        match self {
            Self::Run => ".linuxaid-agents.tmp",
            Self::Access => ".linuxaid-agents-access.tmp",
        }
    }
}

impl Files {
    /// Takes `root` as `/`.
    pub fn open(root: &Path) -> io::Result<Self> {
        Ok(Self { root: File::open(root)?.into(), lane: Lane::Run })
    }

    /// The same files, for work in `lane`.
    pub fn in_lane(self, lane: Lane) -> Self {
        Self { lane, ..self }
    }

    pub(super) fn lane(&self) -> Lane {
        self.lane
    }

    /// Opens a regular file on behalf of `user`; none if it does not exist.
    pub fn open_file(&self, path: &str, user: u32) -> Result<Option<File>, FileError> {
        self.at(path, Walk { user, ..FOLLOW }, |place| open_regular(&place, user))
    }

    /// Reads a regular file on behalf of `user`; none if it does not exist.
    pub fn read(&self, path: &str, user: u32) -> Result<Option<HostFile>, FileError> {
        self.at(path, Walk { user, ..FOLLOW }, |place| open_regular(&place, user)?.as_ref().map(load).transpose())
    }

    /// Whether anything is at `path`.
    pub fn exists(&self, path: &str) -> Result<bool, FileError> {
        self.at(path, FOLLOW, |place| Ok(place.found.is_some()))
    }

    /// What is at `path`, a link in its last name not followed.
    pub fn stat(&self, path: &str) -> Result<Option<Stat>, FileError> {
        self.at(path, Walk { follow: false, ..FOLLOW }, |place| {
            Ok(place.found.map(|stat| Stat {
                is_link: FileType::from_raw_mode(stat.st_mode) == FileType::Symlink,
                user: stat.st_uid,
                group: stat.st_gid,
                mode: stat.st_mode & 0o7777,
                modified: jiff::Timestamp::new(stat.st_mtime, stat.st_mtime_nsec as i32).unwrap_or_default(),
            }))
        })
    }

    /// The sorted names in a directory.
    pub fn list(&self, path: &str) -> Result<Vec<String>, FileError> {
        self.at(path, FOLLOW, |place| {
            if place.found.is_none_or(|stat| FileType::from_raw_mode(stat.st_mode) != FileType::Directory) {
                return Ok(Vec::new());
            }
            let directory = open_directory(&place.directory, &place.name)?;
            let names = fs::read_dir(path_of(&directory))?.map(|entry| Ok(entry?.file_name().to_string_lossy().into()));
            let mut names = names.collect::<io::Result<Vec<String>>>()?;
            names.sort();
            Ok(names)
        })
    }

    /// Replaces a file in one step on behalf of its owner, unless it is already so.
    pub fn write(&self, path: &str, file: &HostFile) -> Result<(), FileError> {
        self.at(path, Walk { user: file.user, create: true, follow: true }, |place| {
            let old = open_regular(&place, file.user)?;
            if old.as_ref().is_some_and(|old| load(old).is_ok_and(|old| old == *file)) {
                return Ok(());
            }
            if old.is_none() && place.is_redirected && fstat(&place.directory)?.st_uid != file.user {
                return Err(Fault(FileFault::UntrustedLink));
            }
            replace(&place, old.as_ref(), file, self.lane)
        })
    }

    /// Where the link at `path` points, if it is one.
    pub fn read_link(&self, path: &str) -> Result<Option<String>, FileError> {
        self.at(path, Walk { follow: false, ..FOLLOW }, |place| {
            match readlinkat(&place.directory, &place.name, Vec::new()) {
                Err(Errno::INVAL | Errno::NOENT) => Ok(None),
                target => Ok(Some(target?.to_string_lossy().into_owned())),
            }
        })
    }

    /// Puts a link in the place of anything but a directory, in one step.
    pub fn write_link(&self, path: &str, target: &str) -> Result<(), FileError> {
        self.at(path, Walk { create: true, follow: false, ..FOLLOW }, |place| {
            unlinkat(&place.directory, self.lane.temporary_name(), AtFlags::empty()).unwrap_or_default();
            symlinkat(target, &place.directory, self.lane.temporary_name())?;
            Ok(renameat(&place.directory, self.lane.temporary_name(), &place.directory, &place.name)?)
        })
    }

    /// Makes a directory of root's that no other user can replace.
    pub fn make_directory(&self, path: &str, mode: u32) -> Result<(), FileError> {
        self.at(path, Walk { create: true, ..FOLLOW }, |place| {
            if !place.is_protected {
                return Err(Fault(FileFault::Unprotected));
            }
            if place.found.is_none() {
                match mkdirat(&place.directory, &place.name, Mode::from_raw_mode(mode)) {
                    // The directory of the lock is made before the lock is held.
                    Err(Errno::EXIST) => {}
                    made => made?,
                }
            }
            let directory = File::from(open_directory(&place.directory, &place.name)?);
            let metadata = directory.metadata()?;
            if (metadata.uid(), metadata.mode() & 0o7777) != (ROOT, mode) {
                fchown(&directory, Some(ROOT), Some(ROOT))?;
                directory.set_permissions(Permissions::from_mode(mode))?;
            }
            Ok(())
        })
    }

    /// Removes a file, a link or a whole directory.
    pub fn remove(&self, path: &str) -> Result<(), FileError> {
        self.at(path, Walk { follow: false, ..FOLLOW }, |place| {
            match place.found.map(|stat| FileType::from_raw_mode(stat.st_mode)) {
                Some(FileType::Directory) => fs::remove_dir_all(path_of(&place.directory).join(&place.name))?,
                Some(_) => unlinkat(&place.directory, &place.name, AtFlags::empty())?,
                None => {}
            }
            Ok(())
        })
    }

    /// Takes the `flock` of a file until the result is dropped; none if another process holds it.
    pub fn try_lock(&self, path: &str) -> Result<Option<File>, FileError> {
        self.at(path, Walk { create: true, ..FOLLOW }, |place| {
            let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let file = File::from(openat(&place.directory, &place.name, flags, Mode::RUSR | Mode::WUSR)?);
            match file.try_lock() {
                Ok(()) => Ok(Some(file)),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error.into()),
            }
        })
    }

    /// Works at `path`. Where a directory on the way is missing, the result is the default.
    fn at<T: Default>(
        &self,
        path: &str,
        walk: Walk,
        work: impl FnOnce(Place) -> Result<T, Fault>,
    ) -> Result<T, FileError> {
        let result = walk.to(self.root.as_fd(), path).and_then(|place| place.map_or_else(|| Ok(T::default()), work));
        result.map_err(|Fault(fault)| FileError { path: path.to_owned(), fault })
    }
}

fn open_regular(place: &Place, user: u32) -> Result<Option<File>, Fault> {
    let Some(found) = place.found else { return Ok(None) };
    let check = |stat: rustix::fs::Stat| match FileType::from_raw_mode(stat.st_mode) {
        _ if place.is_redirected && stat.st_uid != user => Err(Fault(FileFault::UntrustedLink)),
        FileType::RegularFile => Ok(()),
        _ => Err(Fault(FileFault::NotRegular)),
    };
    // Before, because opening a device can act on it; and after, because the name may have been given to another file.
    check(found)?;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = openat(&place.directory, &place.name, flags, Mode::empty())?;
    check(fstat(&file)?)?;
    Ok(Some(file.into()))
}

fn load(file: &File) -> Result<HostFile, Fault> {
    let (metadata, mut content) = (file.metadata()?, Vec::new());
    if metadata.len() > MAX_FILE_BYTES as u64
        || file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut content)? > MAX_FILE_BYTES
    {
        return Err(Fault(FileFault::TooLarge));
    }
    Ok(HostFile { content, user: metadata.uid(), group: metadata.gid(), mode: metadata.mode() & 0o7777 })
}

fn replace(place: &Place, old: Option<&File>, file: &HostFile, lane: Lane) -> Result<(), Fault> {
    let mut name = OsString::from(lane.temporary_name());
    // The directory's owner may have taken the name with something that cannot be unlinked.
    if !matches!(unlinkat(&place.directory, &name, AtFlags::empty()), Ok(()) | Err(Errno::NOENT)) {
        name.push(jiff::Timestamp::now().as_nanosecond().to_string());
    }
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let new = File::from(openat(&place.directory, &name, flags, Mode::RUSR | Mode::WUSR)?);
    let replaced =
        fill(new, old, file).and_then(|()| Ok(renameat(&place.directory, &name, &place.directory, &place.name)?));
    replaced.inspect_err(|_| unlinkat(&place.directory, &name, AtFlags::empty()).unwrap_or_default())
}

fn fill(mut new: File, old: Option<&File>, file: &HostFile) -> Result<(), Fault> {
    new.write_all(&file.content)?;
    for attribute in KEPT_ATTRIBUTES {
        let mut value = [0; 4096];
        if let Some(length) = old.and_then(|old| fgetxattr(old, attribute, &mut value[..]).ok()) {
            match fsetxattr(&new, attribute, &value[..length], XattrFlags::empty()) {
                // NFS shows the label of its mount, which the new file has too.
                Err(Errno::OPNOTSUPP) => {}
                set => set?,
            }
        }
    }
    fchown(&new, Some(file.user), Some(file.group))?;
    new.set_permissions(Permissions::from_mode(file.mode))?;
    Ok(new.sync_all()?)
}

/// A path that means this very directory, whatever has become of its name.
fn path_of(directory: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", directory.as_raw_fd()).into()
}
