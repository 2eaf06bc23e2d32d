//! The adapter under test, with directories of its own.

use std::{fs, path::PathBuf};

use linuxaid_core::ports::git::{Git, GitAccess};
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::{code::Code, inputs::Overlay, repo::limits::Limits};
use linuxaid_node::git::Git2;
use tempfile::TempDir;

pub struct Client {
    pub directory: TempDir,
    pub limits: Limits,
    pub access: GitAccess,
    pub signers: Vec<String>,
}

impl Client {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        Self { directory, limits: Limits::default(), access: GitAccess::default(), signers: Vec::new() }
    }

    /// A client whose Secret has one key.
    pub fn with_secret(key: &str, value: &str) -> Self {
        Self { access: GitAccess::new(&Overlay::default(), &[(key.into(), value.into())].into()), ..Self::new() }
    }

    pub fn resolve(&self, url: &str, reference: &str) -> Result<Code, Problem> {
        wait(self.git().resolve(url, reference.parse().ok(), &self.access))
    }

    pub fn check_out(&self, code: &Code) -> Result<(), Problem> {
        wait(self.git().check_out(code, &"test".parse().unwrap(), &self.signers, &self.access))
    }

    /// Resolves and checks out, and returns the text of `site.pp`.
    pub fn deploy(&self, url: &str, reference: &str) -> Result<String, Problem> {
        self.check_out(&self.resolve(url, reference)?)?;
        Ok(self.read("site.pp"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join("environments/test").join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn cache(&self) -> PathBuf {
        self.directory.path().join("cache")
    }

    fn git(&self) -> Git2 {
        Git2::new(self.cache(), self.directory.path().join("environments")).with_limits(self.limits)
    }
}

/// Checks the reason and part of the message, and returns the whole message.
#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T, Problem>, reason: Reason, words: &str) -> String {
    let problem = result.unwrap_err();
    assert!(problem.reason == reason && problem.message.contains(words), "{problem:?}");
    problem.message
}

fn wait<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}
