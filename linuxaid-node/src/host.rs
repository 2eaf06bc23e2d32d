//! The `NodeHost` port for a privileged pod: files through the root of process 1, programs through `nsenter`.

mod deadlines;
mod files;
mod probe;
mod processes;
mod service;
mod walk;

use std::{
    fs::File,
    io,
    path::Path,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use jiff::Timestamp;
use linuxaid_core::ports::host::{Command, FileError, Finished, HostFile, Lock, NodeHost, Process, Stat};
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::run::paths::RUNTIME;

use self::deadlines::Deadlines;
pub use self::files::{Files, Lane};

const LOCK_POLL: Duration = Duration::from_millis(200);
/// How long a file may take.
const FILE_LIMIT: Duration = Duration::from_secs(20);

/// The node that this pod is on.
pub struct NsenterHost {
    files: Arc<Files>,
    deadlines: Deadlines,
    /// The clock only goes on from here, because Puppet may set the host's.
    origin: (Timestamp, Instant),
    lock: OnceLock<File>,
}

impl NsenterHost {
    /// Opens the host of a pod with `hostPID`.
    pub fn enter(lane: Lane) -> io::Result<Self> {
        let files = Arc::new(Files::open(Path::new("/proc/1/root"))?.in_lane(lane));
        Ok(Self {
            files,
            deadlines: Deadlines::new(FILE_LIMIT),
            origin: (Timestamp::now(), Instant::now()),
            lock: OnceLock::new(),
        })
    }

    /// The host's files.
    pub fn files(&self) -> &Files {
        &self.files
    }

    async fn bounded<T: Send + 'static>(
        &self,
        path: &str,
        work: impl FnOnce(&Files, &str) -> Result<T, FileError> + Send + 'static,
    ) -> Result<T, FileError> {
        let (files, owned_path) = (Arc::clone(&self.files), path.to_owned());
        self.deadlines.bound(path, move || work(&files, &owned_path)).await
    }

    fn try_lock(&self) -> Result<Option<File>, FileError> {
        if self.files.lane() == Lane::Access {
            return self.files.try_lock(&format!("{RUNTIME}/access.lock"));
        }
        let Some(lock) = self.files.try_lock(&format!("{RUNTIME}/pod.lock"))? else { return Ok(None) };
        Ok(service::is_idle(&self.files)?.then_some(lock))
    }
}

#[async_trait]
impl NodeHost for NsenterHost {
    fn now(&self) -> Timestamp {
        self.origin.0 + self.origin.1.elapsed()
    }

    async fn lock(&self, wait: Duration) -> Result<Lock, FileError> {
        self.files.make_directory(RUNTIME, 0o700)?;
        let (started, mut has_told) = (Instant::now(), false);
        loop {
            if let Some(lock) = self.try_lock()? {
                self.lock.get_or_init(|| lock);
                return Ok(Lock::Taken);
            }
            if started.elapsed() >= wait {
                return Ok(Lock::Busy);
            }
            if !std::mem::replace(&mut has_told, true) {
                tracing::info!("Waiting for another run on this host to end");
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    async fn read(&self, path: &str, user: u32) -> Result<Option<HostFile>, FileError> {
        self.bounded(path, move |files, path| files.read(path, user)).await
    }

    async fn exists(&self, path: &str) -> Result<bool, FileError> {
        self.bounded(path, Files::exists).await
    }

    async fn stat(&self, path: &str) -> Result<Option<Stat>, FileError> {
        self.bounded(path, Files::stat).await
    }

    async fn list(&self, directory: &str) -> Result<Vec<String>, FileError> {
        self.bounded(directory, Files::list).await
    }

    async fn write(&self, path: &str, file: &HostFile) -> Result<(), FileError> {
        let file = file.clone();
        self.bounded(path, move |files, path| files.write(path, &file)).await
    }

    async fn read_link(&self, path: &str) -> Result<Option<String>, FileError> {
        self.bounded(path, Files::read_link).await
    }

    async fn write_link(&self, path: &str, target: &str) -> Result<(), FileError> {
        let target = target.to_owned();
        self.bounded(path, move |files, path| files.write_link(path, &target)).await
    }

    async fn make_directory(&self, path: &str, mode: u32) -> Result<(), FileError> {
        self.files.make_directory(path, mode)
    }

    async fn remove(&self, path: &str) -> Result<(), FileError> {
        self.files.remove(path)
    }

    async fn execute(&self, command: &Command) -> Result<Finished, Problem> {
        match self.files.lane() {
            Lane::Run => service::execute(&self.files, command).await,
            Lane::Access => Err(Problem::new(Reason::HostError, "Access-only work starts no service on the host.")),
        }
    }

    async fn probe(&self, command: &Command) -> Finished {
        probe::run(command).await
    }

    async fn processes(&self) -> Result<Vec<Process>, FileError> {
        self.deadlines.bound("/proc", processes::list).await
    }

    async fn kill(&self, process: &Process) {
        if let Err(error) = processes::kill(process) {
            tracing::warn!("Process {} cannot be killed: {error}", process.id);
        }
    }

    async fn wait(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}
