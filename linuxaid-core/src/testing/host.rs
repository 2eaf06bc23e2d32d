//! A node that lives in memory.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use async_trait::async_trait;
use jiff::Timestamp;

use crate::model::reason::Problem;
use crate::ports::host::{Command, Exit, FileError, FileFault, Finished, HostFile, Lock, MAX_FILE_BYTES, NodeHost};
use crate::ports::host::{Process, ROOT, Stat};

/// A [`NodeHost`] with files, a clock, and programs that a test supplies.
#[derive(Default)]
pub struct FakeHost {
    state: Mutex<HostState>,
    programs: Option<Box<Programs>>,
    probes: Option<Box<Programs>>,
}

/// Everything about a [`FakeHost`] that a test can set or look at.
#[derive(Default)]
pub struct HostState {
    /// The regular files, by path. The directories above them exist too.
    pub files: BTreeMap<String, HostFile>,
    /// The targets of links, by path. Nothing follows them.
    pub links: BTreeMap<String, String>,
    /// The directories that were made by name, with their permission bits.
    pub directories: BTreeMap<String, u32>,
    /// Paths at and below which everything fails.
    pub faults: BTreeMap<String, FileFault>,
    /// The clock, which only waiting moves.
    pub now: Timestamp,
    /// Another run holds the host until this time.
    pub busy_until: Timestamp,
    /// Every path that was really changed, in order.
    pub changed: Vec<String>,
    /// Every command that was run, in order.
    pub commands: Vec<Command>,
    /// Every probe that was made, in order.
    pub probed: Vec<Command>,
    /// The living processes.
    pub processes: Vec<Process>,
    /// When paths were last changed; at the epoch unless they are listed.
    pub modified: BTreeMap<String, Timestamp>,
}

type Programs = dyn Fn(&Command, &mut HostState) -> Finished + Send + Sync;

impl FakeHost {
    /// Adds a file of root's that every user can read.
    pub fn with_file(self, path: &str, content: &str) -> Self {
        self.state().files.insert(path.to_owned(), HostFile::public(content));
        self
    }

    /// Lets `programs` answer commands. Without it, no program is found.
    pub fn with_programs(
        self,
        programs: impl Fn(&Command, &mut HostState) -> Finished + Send + Sync + 'static,
    ) -> Self {
        Self { programs: Some(Box::new(programs)), ..self }
    }

    /// Lets `probes` answer probes. Without it, no program is found.
    pub fn with_probes(self, probes: impl Fn(&Command, &mut HostState) -> Finished + Send + Sync + 'static) -> Self {
        Self { probes: Some(Box::new(probes)), ..self }
    }

    /// The host's state.
    pub fn state(&self) -> MutexGuard<'_, HostState> {
        self.state.lock().expect("no test panics while it holds the state")
    }

    /// The text of a file, if it exists.
    pub fn text(&self, path: &str) -> Option<String> {
        self.state().files.get(path).map(|file| file.text().into_owned())
    }

    fn reach(&self, path: &str) -> Result<MutexGuard<'_, HostState>, FileError> {
        let state = self.state();
        match state.faults.iter().find(|(faulty, _)| is_within(path, faulty)) {
            Some((_, fault)) => Err(FileError { path: path.to_owned(), fault: fault.clone() }),
            None => Ok(state),
        }
    }
}

impl HostState {
    fn paths(&self) -> impl Iterator<Item = &String> {
        self.files.keys().chain(self.links.keys()).chain(self.directories.keys())
    }
}

#[async_trait]
impl NodeHost for FakeHost {
    fn now(&self) -> Timestamp {
        self.state().now
    }

    async fn lock(&self, wait: Duration) -> Result<Lock, FileError> {
        let mut state = self.state();
        state.now = state.busy_until.clamp(state.now, state.now + wait);
        Ok(if state.now < state.busy_until { Lock::Busy } else { Lock::Taken })
    }

    async fn read(&self, path: &str, _user: u32) -> Result<Option<HostFile>, FileError> {
        let state = self.reach(path)?;
        let fault = match state.files.get(path) {
            Some(file) if file.content.len() > MAX_FILE_BYTES => FileFault::TooLarge,
            None if state.paths().any(|other| is_within(other, path)) => FileFault::NotRegular,
            file => return Ok(file.cloned()),
        };
        Err(FileError { path: path.to_owned(), fault })
    }

    async fn exists(&self, path: &str) -> Result<bool, FileError> {
        Ok(self.reach(path)?.paths().any(|other| is_within(other, path)))
    }

    async fn stat(&self, path: &str) -> Result<Option<Stat>, FileError> {
        let state = self.reach(path)?;
        let (user, group, mode) = match state.files.get(path) {
            Some(file) => (file.user, file.group, file.mode),
            None => (ROOT, ROOT, state.directories.get(path).copied().unwrap_or(0o755)),
        };
        let modified = state.modified.get(path).copied().unwrap_or_default();
        let exists = state.paths().any(|other| is_within(other, path));
        Ok(exists.then_some(Stat { is_link: false, user, group, mode, modified }))
    }

    async fn list(&self, directory: &str) -> Result<Vec<String>, FileError> {
        let state = self.reach(directory)?;
        let below = state.paths().filter_map(|path| path.strip_prefix(directory)?.strip_prefix('/')?.split('/').next());
        Ok(below.map(str::to_owned).collect::<std::collections::BTreeSet<_>>().into_iter().collect())
    }

    async fn write(&self, path: &str, file: &HostFile) -> Result<(), FileError> {
        let mut state = self.reach(path)?;
        if state.files.insert(path.to_owned(), file.clone()).as_ref() != Some(file) {
            state.changed.push(path.to_owned());
        }
        Ok(())
    }

    async fn read_link(&self, path: &str) -> Result<Option<String>, FileError> {
        Ok(self.reach(path)?.links.get(path).cloned())
    }

    async fn write_link(&self, path: &str, target: &str) -> Result<(), FileError> {
        let mut state = self.reach(path)?;
        state.files.remove(path);
        state.links.insert(path.to_owned(), target.to_owned());
        state.changed.push(path.to_owned());
        Ok(())
    }

    async fn make_directory(&self, path: &str, mode: u32) -> Result<(), FileError> {
        let mut state = self.reach(path)?;
        if state.directories.insert(path.to_owned(), mode) != Some(mode) {
            state.changed.push(path.to_owned());
        }
        Ok(())
    }

    async fn remove(&self, path: &str) -> Result<(), FileError> {
        let mut state = self.reach(path)?;
        if state.paths().any(|other| is_within(other, path)) {
            state.files.retain(|other, _| !is_within(other, path));
            state.links.retain(|other, _| !is_within(other, path));
            state.directories.retain(|other, _| !is_within(other, path));
            state.changed.push(path.to_owned());
        }
        Ok(())
    }

    async fn execute(&self, command: &Command) -> Result<Finished, Problem> {
        let mut state = self.state();
        state.commands.push(command.clone());
        Ok(self.programs.as_ref().map_or_else(not_found, |programs| programs(command, &mut state)))
    }

    async fn probe(&self, command: &Command) -> Finished {
        let mut state = self.state();
        state.probed.push(command.clone());
        self.probes.as_ref().map_or_else(not_found, |probes| probes(command, &mut state))
    }

    async fn processes(&self) -> Result<Vec<Process>, FileError> {
        Ok(self.reach("/proc")?.processes.clone())
    }

    async fn kill(&self, process: &Process) {
        let processes = &mut self.state().processes;
        processes.retain(|other| other.id != process.id);
        processes.iter_mut().filter(|other| other.parent == process.id).for_each(|orphan| orphan.parent = 1);
    }

    async fn wait(&self, duration: Duration) {
        self.state().now += duration;
    }
}

/// How a program ends that does not exist.
pub fn not_found() -> Finished {
    Finished { exit: Exit::Code(127), output: "No such file or directory".to_owned() }
}

fn is_within(path: &str, directory: &str) -> bool {
    path.strip_prefix(directory).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
