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

/// Holds the `caBundle` of the last user, whose certificates libgit2 may still trust.
static IN_USE: Mutex<Option<String>> = Mutex::new(None);

/// The right to use libgit2. One user at a time also keeps memory to that of one fetch.
pub(super) struct Library {
    home: PathBuf,
    ca_bundle: MutexGuard<'static, Option<String>>,
}

impl Library {
    /// Waits for libgit2 to be free, and cuts it off from the configuration of whoever runs us or used it before.
    pub fn acquire(cache_dir: &Path, limits: &Limits, ca_bundle: Option<&str>) -> Result<Self, Problem> {
        let mut library =
            Self { home: cache_dir.join("home"), ca_bundle: IN_USE.lock().unwrap_or_else(PoisonError::into_inner) };
        let failure = |error| Problem::new(Reason::HostError, format!("Cannot set up libgit2: {error}."));
        library.replace_ca_bundle(ca_bundle).map_err(failure)?;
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
        configure().map_err(failure)?;
        files::make_private(cache_dir)?;
        Ok(library)
    }

    /// Makes the next SSH connection ask for a host key of a type that these `known_hosts` lines have.
    pub fn prefer_host_keys(&self, lines: &str) -> Result<(), Problem> {
        let directory = self.home.join(".ssh");
        files::make_private(&directory)?;
        files::replace(&directory.join("known_hosts"), lines.as_bytes())
    }

    /// Makes the next TLS connection trust the CA bundle, beside the public CAs.
    pub fn trust_ca_bundle(&self) -> Result<(), Problem> {
        let Some(bundle) = &*self.ca_bundle else { return Ok(()) };
        let path = self.home.join("ca.pem");
        files::make_private(&self.home)?;
        files::replace(&path, bundle.as_bytes())?;
        // SAFETY: we hold the lock.
        unsafe { opts::set_ssl_cert_file(&path) }.map_err(|error| {
            let message = format!("caBundle is not a list of PEM certificates: {}.", error.message());
            Problem::new(Reason::GitHostUntrusted, message)
        })
    }

    /// libgit2 can only add to the CAs that it trusts, so it is started afresh to forget those of an earlier bundle.
    fn replace_ca_bundle(&mut self, bundle: Option<&str>) -> Result<(), git2::Error> {
        if self.ca_bundle.as_deref().is_some_and(|earlier| Some(earlier) != bundle) {
            libgit2_sys::init();
            // SAFETY: we hold the lock, which no object of libgit2 outlives. Only `init` has started it, and only once.
            let starts = unsafe {
                libgit2_sys::git_libgit2_shutdown();
                libgit2_sys::git_libgit2_init()
            };
            if starts != 1 {
                return Err(git2::Error::from_str("it did not start afresh"));
            }
        }
        *self.ca_bundle = bundle.map(str::to_owned);
        Ok(())
    }
}
