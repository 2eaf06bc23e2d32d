//! libgit2's process-wide settings, and the lock that makes it safe to change them.
#![expect(unsafe_code, reason = "libgit2 offers time-outs, trust and memory bounds only as unsynchronised globals")]

use std::{
    ffi::{CString, c_int},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use git2::{ConfigLevel, opts};
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::repo::limits::Limits;

use super::{disk, files};

static IN_USE: Mutex<()> = Mutex::new(());

/// The right to use libgit2. One user at a time also keeps memory to that of one fetch.
pub(super) struct Library {
    home: PathBuf,
    _lock: MutexGuard<'static, ()>,
}

impl Library {
    /// Waits for libgit2 to be free, and cuts it off from the configuration of whoever runs us.
    pub fn acquire(cache_dir: &Path, limits: &Limits) -> Result<Self, Problem> {
        let library =
            Self { home: cache_dir.join("home"), _lock: IN_USE.lock().unwrap_or_else(PoisonError::into_inner) };
        let home = CString::new(library.home.as_os_str().as_bytes()).map_err(disk(cache_dir))?;
        let silence = c_int::try_from(limits.silence.as_millis()).unwrap_or(c_int::MAX);
        // SAFETY: every call into libgit2 is made under the lock, and the option takes one C string, which it copies.
        let configure = || unsafe {
            for level in [ConfigLevel::System, ConfigLevel::Global, ConfigLevel::XDG] {
                opts::set_search_path(level, "")?;
            }
            opts::set_server_connect_timeout_in_milliseconds(silence)?;
            opts::set_server_timeout_in_milliseconds(silence)?;
            opts::enable_caching(false);
            opts::set_mwindow_size(1 << 20)?;
            opts::set_mwindow_mapped_limit(4 << 20)?;
            match libgit2_sys::git_libgit2_opts(libgit2_sys::GIT_OPT_SET_HOMEDIR as c_int, home.as_ptr()) {
                0 => Ok(()),
                code => Err(git2::Error::last_error(code)),
            }
        };
        configure().map_err(|error| Problem::new(Reason::HostError, format!("Cannot set up libgit2: {error}.")))?;
        files::make_private(cache_dir)?;
        Ok(library)
    }

    /// Makes the next SSH connection ask for a host key of a type that these `known_hosts` lines have.
    pub fn prefer_host_keys(&self, lines: &str) -> Result<(), Problem> {
        let directory = self.home.join(".ssh");
        files::make_private(&directory)?;
        files::replace(&directory.join("known_hosts"), lines.as_bytes())
    }

    /// Trusts these CA certificates too, until the process ends.
    pub fn trust(&self, bundle: &str) -> Result<(), Problem> {
        let path = self.home.join("ca.pem");
        files::make_private(&self.home)?;
        files::replace(&path, bundle.as_bytes())?;
        // SAFETY: we hold the lock.
        unsafe { opts::set_ssl_cert_file(&path) }.map_err(|error| {
            let message = format!("caBundle is not a list of PEM certificates: {}.", error.message());
            Problem::new(Reason::GitHostUntrusted, message)
        })
    }
}
