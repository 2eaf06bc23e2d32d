//! The `Git` port on libgit2.

mod cache;
mod checkout;
mod files;
mod holdings;
mod layout;
mod library;
mod proxy;
mod relay;
mod server;
mod signature;
mod store;

use std::{
    collections::BTreeMap,
    fmt::Display,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use async_trait::async_trait;
use linuxaid_core::code::Code;
use linuxaid_core::names::{EnvironmentName, GitRef};
use linuxaid_core::ports::git::{Git, GitAccess};
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::repo::{failure::Failure, limits::Limits, puppetfile, refs::Wanted, remote::Remote};

use self::{cache::Cache, checkout::Checkout, library::Library, server::Servers};

/// Git through libgit2. Calls run on a thread of their own, one at a time in a process.
#[derive(Clone, Debug)]
pub struct Git2 {
    cache_dir: PathBuf,
    environments_dir: PathBuf,
    limits: Limits,
}

impl Git2 {
    /// Keeps fetched commits in `cache_dir` and checkouts in `environments_dir`. Both are made when first needed, and
    /// no other process may use them at the same time.
    pub fn new(cache_dir: PathBuf, environments_dir: PathBuf) -> Self {
        Self { cache_dir, environments_dir, limits: Limits::default() }
    }

    /// Replaces the default limits.
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Not on the runtime's blocking pool, for which a process that is told to stop would wait.
    async fn on_thread<T: Send + 'static>(
        &self,
        url: &str,
        access: &GitAccess,
        work: impl Fn(&mut Cache<'_>) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let (this, control, access) = (self.clone(), Remote::parse(url)?, access.clone());
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let waiting = Arc::new(());
        let caller = Caller(Arc::downgrade(&waiting));
        let run = move || {
            let library = Library::acquire(&this.cache_dir, &this.limits, access.network.ca_bundle.as_deref())?;
            let servers = Servers { library: &library, control, access, limits: this.limits, caller };
            let mut cache = Cache::new(&this.cache_dir, &servers);
            let mut result = work(&mut cache);
            if result.is_err() && cache.discard_damaged()? {
                result = work(&mut cache);
            }
            result.and_then(|value| cache.prune().map(|()| value))
        };
        let thread = std::thread::Builder::new().name("git".into()).spawn(move || drop(sender.send(run())));
        thread.map_err(|error| Problem::new(Reason::HostError, format!("Cannot start a thread for git: {error}.")))?;
        receiver.await.unwrap_or_else(|_| Err(Problem::new(Reason::GitError, "Git crashed. See the log.")))
    }
}

#[async_trait]
impl Git for Git2 {
    async fn resolve(&self, url: &str, reference: Option<GitRef>, access: &GitAccess) -> Result<Code, Problem> {
        let (wanted, owned_url) = (Wanted::from(reference), url.to_owned());
        let work = self.on_thread(url, access, move |cache| resolve(cache, &owned_url, &wanted));
        // libgit2 calls nothing back while a server trickles its refs, so only a wait from outside can end that.
        let limit = 2 * self.limits.download_time;
        match tokio::time::timeout(limit, work).await {
            Ok(result) => result,
            Err(_) => Err(Failure::TooSlow(limit).problem(&Remote::parse(url)?)),
        }
    }

    async fn check_out(
        &self,
        code: &Code,
        environment: &EnvironmentName,
        signers: &[String],
        access: &GitAccess,
    ) -> Result<(), Problem> {
        let checkout = Checkout::new(&self.environments_dir, environment, code, signers);
        self.on_thread(&code.repo.url, access, move |cache| checkout.converge(cache)).await
    }
}

/// Tells a thread whether anyone still waits for its result.
struct Caller(Weak<()>);

impl Caller {
    fn check(&self) -> Result<(), Problem> {
        self.0.upgrade().map(drop).ok_or_else(|| Problem::new(Reason::Interrupted, "Git was stopped."))
    }
}

fn resolve(cache: &mut Cache<'_>, url: &str, wanted: &Wanted) -> Result<Code, Problem> {
    let servers = cache.servers;
    let repo = wanted.pin(url, |remote| servers.list(remote))?;
    let store = cache.holding(&Remote::parse(url)?, repo.reference.as_deref(), &repo.commit).map_err(|problem| {
        // What was never pinned cannot be gone.
        if problem.reason == Reason::CommitGone { Problem { reason: Reason::RefNotFound, ..problem } } else { problem }
    })?;
    let root = store.root(&repo.commit)?;
    let text = store.text(&root, puppetfile::PATH)?.unwrap_or_default();
    let is_vendored = |path: &str| root.get_path(Path::new(path)).is_ok();
    let mut modules = BTreeMap::new();
    for (path, module) in puppetfile::modules(&text, repo.reference.as_deref(), is_vendored)? {
        let pin = module.wanted.pin(&module.url, |remote| servers.list(remote)).map_err(within(&path))?;
        modules.insert(path, pin);
    }
    Ok(Code { repo, modules })
}

/// Says which module or submodule a problem is about.
fn within(path: &str) -> impl Fn(Problem) -> Problem {
    move |problem| Problem::new(problem.reason, format!("{path}: {problem}"))
}

/// Words a failure to read or write at `path`.
fn disk<E: Display>(path: &Path) -> impl Fn(E) -> Problem {
    move |error| Problem::new(Reason::HostError, format!("Cannot use {}: {error}.", path.display()))
}
