//! Resolves a path one open directory at a time, so that no link leads out of the root or is followed unseen.

use std::{
    ffi::OsString,
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStringExt,
    },
    path::{Component, Path},
};

use linuxaid_core::ports::host::{FileFault, ROOT};
use rustix::{
    fs::{FileType, Mode, OFlags, Stat, fchmod, fstat, mkdirat, openat, readlinkat},
    io::Errno,
};

const MAX_LINKS: usize = 40;

/// Why a path cannot be used.
pub(super) struct Fault(pub FileFault);

/// The directory that holds the last name of a path.
pub(super) struct Place {
    pub directory: OwnedFd,
    pub name: OsString,
    /// What has that name.
    pub found: Option<Stat>,
    /// Only root can change the directories that lead here.
    pub is_protected: bool,
    /// A link that another user could have made was followed.
    pub is_redirected: bool,
}

/// How to walk.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    /// On whose behalf.
    pub user: u32,
    /// Whether to make missing directories.
    pub create: bool,
    /// Whether to follow a link in the last name.
    pub follow: bool,
}

impl Walk {
    /// None if a directory on the way is missing.
    pub fn to(self, root: BorrowedFd<'_>, path: &str) -> Result<Option<Place>, Fault> {
        let mut pending = names(Path::new(path));
        let mut directories = vec![(root.try_clone_to_owned()?, only_root_writes(&fstat(root)?))];
        let (mut links, mut is_redirected) = (0, false);
        loop {
            let name = pending.pop().unwrap_or_else(|| ".".into());
            if name == ".." {
                directories.truncate(directories.len().max(2) - 1);
                continue;
            }
            let (directory, is_protected) = directories.last().map(|(fd, flag)| (fd.as_fd(), *flag)).expect("the root");
            let entry = match openat(directory, &name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
            {
                Err(Errno::NOENT) => None,
                opened => Some(opened.and_then(|fd| Ok((fstat(&fd)?, fd)))?),
            };
            let kind = entry.as_ref().map(|(stat, _)| FileType::from_raw_mode(stat.st_mode));
            match entry {
                Some((stat, link)) if kind == Some(FileType::Symlink) && (self.follow || !pending.is_empty()) => {
                    is_redirected |= !is_protected || stat.st_uid != ROOT;
                    if is_redirected && self.user == ROOT {
                        return Err(Fault(FileFault::UntrustedLink));
                    }
                    links += 1;
                    if links > MAX_LINKS {
                        return Err(Errno::LOOP.into());
                    }
                    let target = OsString::from_vec(readlinkat(link, "", Vec::new())?.into_bytes());
                    if Path::new(&target).is_absolute() {
                        directories.truncate(1);
                    }
                    pending.extend(names(Path::new(&target)));
                }
                entry if pending.is_empty() => {
                    let (directory, found) = (directory.try_clone_to_owned()?, entry.map(|(stat, _)| stat));
                    return Ok(Some(Place { directory, name, found, is_protected, is_redirected }));
                }
                Some((stat, fd)) if kind == Some(FileType::Directory) => {
                    directories.push((fd, is_protected && only_root_writes(&stat)));
                }
                Some(_) if self.create => return Err(Errno::NOTDIR.into()),
                None if self.create && is_redirected => return Err(Fault(FileFault::UntrustedLink)),
                None if self.create => {
                    let mode = Mode::from_raw_mode(0o755);
                    mkdirat(directory, &name, mode)?;
                    fchmod(open_directory(directory, &name)?, mode)?;
                    pending.push(name);
                }
                _ => return Ok(None),
            }
        }
    }
}

pub(super) fn open_directory(parent: impl AsFd, name: &OsString) -> Result<OwnedFd, Errno> {
    openat(parent, name, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

/// Whether no other user can replace what root keeps in this directory.
fn only_root_writes(directory: &Stat) -> bool {
    let mode = Mode::from_raw_mode(directory.st_mode);
    let is_shared = mode.contains(Mode::WOTH) || (mode.contains(Mode::WGRP) && directory.st_gid != ROOT);
    directory.st_uid == ROOT && (!is_shared || mode.contains(Mode::SVTX))
}

/// The names of a path, last first.
fn names(path: &Path) -> Vec<OsString> {
    let named = path.components().filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    named.rev().map(|part| part.as_os_str().to_owned()).collect()
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self(FileFault::System(error.to_string()))
    }
}

impl From<Errno> for Fault {
    fn from(error: Errno) -> Self {
        io::Error::from(error).into()
    }
}
