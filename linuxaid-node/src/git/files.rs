//! Making and replacing the files and directories that only this process uses.

use std::{
    fs,
    io::{self, ErrorKind},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use linuxaid_core::reason::Problem;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::disk;

/// Makes a directory that only its owner can enter, and its parents.
pub(super) fn make_private(path: &Path) -> Result<(), Problem> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(disk(path))?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(disk(path))
}

/// Writes a file whole or not at all, and only if its content differs.
pub(super) fn replace(path: &Path, content: &[u8]) -> Result<(), Problem> {
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    let temporary = path.with_extension("tmp");
    fs::write(&temporary, content).and_then(|()| fs::rename(&temporary, path)).map_err(disk(path))
}

/// Puts the directory `new` in the place of `path` in one step where the file system can, and removes what was there.
pub(super) fn swap_in(new: &Path, path: &Path) -> Result<(), Problem> {
    match renameat_with(CWD, new, CWD, path, RenameFlags::EXCHANGE).map_err(io::Error::from) {
        Err(error) if error.kind() == ErrorKind::NotFound => fs::rename(new, path).map_err(disk(path)),
        // NFS and older ZFS cannot exchange. After a crash between the two steps, the next run fetches again.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            remove(path).and_then(|()| fs::rename(new, path).map_err(disk(path)))
        }
        other => other.map_err(disk(path)).and_then(|()| remove(new)),
    }
}

/// Removes whatever is at `path`, without following a link.
pub(super) fn remove(path: &Path) -> Result<(), Problem> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
    .map_err(disk(path))
}

/// The entries of a directory, by name.
pub(super) fn list(path: &Path) -> io::Result<Vec<fs::DirEntry>> {
    let mut entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    Ok(entries)
}
