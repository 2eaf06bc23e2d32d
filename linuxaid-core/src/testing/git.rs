//! A git server that is a list of refs.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard},
};

use async_trait::async_trait;

use crate::model::code::{Code, Pin};
use crate::model::names::{CommitId, EnvironmentName, GitRef};
use crate::model::reason::{Problem, Reason};
use crate::ports::git::{Git, GitAccess};

/// A [`Git`] whose refs a test moves. No ref means `main`.
#[derive(Default)]
pub struct FakeGit {
    state: Mutex<GitState>,
}

/// Everything about a [`FakeGit`] that a test can set or look at.
#[derive(Default)]
pub struct GitState {
    /// The commit of each ref.
    pub refs: BTreeMap<String, CommitId>,
    /// While this is set, every call fails with it.
    pub fault: Option<Problem>,
    /// While this is set, a new lookup never ends.
    pub hangs: bool,
    /// What each environment holds.
    pub checkouts: BTreeMap<EnvironmentName, Code>,
    pushes: u32,
}

impl FakeGit {
    /// The server's state.
    pub fn state(&self) -> MutexGuard<'_, GitState> {
        self.state.lock().expect("no test panics while it holds the state")
    }

    /// Points a ref at a new commit.
    pub fn push(&self, reference: &str) -> CommitId {
        let mut state = self.state();
        state.pushes += 1;
        let commit: CommitId = format!("{:040x}", state.pushes).parse().expect("40 hex digits are a commit id");
        state.refs.insert(reference.to_owned(), commit.clone());
        commit
    }
}

#[async_trait]
impl Git for FakeGit {
    async fn resolve(&self, url: &str, reference: Option<GitRef>, _: &GitAccess) -> Result<Code, Problem> {
        if self.state().hangs {
            std::future::pending::<()>().await;
        }
        let state = self.state();
        state.fault.clone().map_or(Ok(()), Err)?;
        let name = reference.as_ref().map_or("main", GitRef::as_str);
        let missing = || Problem::new(Reason::RefNotFound, format!("{url} has no ref {name}."));
        let commit = state.refs.get(name).ok_or_else(missing)?.clone();
        let repo = Pin { url: url.to_owned(), reference: Some(format!("refs/heads/{name}")), commit };
        Ok(Code { repo, modules: BTreeMap::new() })
    }

    async fn check_out(
        &self,
        code: &Code,
        environment: &EnvironmentName,
        _: &[String],
        _: &GitAccess,
    ) -> Result<(), Problem> {
        let mut state = self.state();
        state.fault.clone().map_or(Ok(()), Err)?;
        state.checkouts.insert(environment.clone(), code.clone());
        Ok(())
    }
}
