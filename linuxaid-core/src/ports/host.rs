//! The port to the operating system of the node that a run is on.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;

use crate::model::reason::{Problem, Reason};
use crate::model::text;

/// The user and group id of root.
pub const ROOT: u32 = 0;
/// The largest file that [`NodeHost::read`] returns.
pub const MAX_FILE_BYTES: usize = 16 << 20;

/// One node's files and programs. Paths are absolute, as the host sees them.
///
/// A link that root made is followed. A link that another user could have made is followed only on behalf of that
/// user, and only to something that they own.
#[cfg_attr(feature = "testing", mockall::automock)]
#[async_trait]
pub trait NodeHost: Send + Sync {
    /// The host's clock.
    fn now(&self) -> Timestamp;

    /// Takes the host until this value is dropped, once no other run, nor a command that one left behind, holds it.
    async fn lock(&self, wait: Duration) -> Result<Lock, FileError>;

    /// Reads a regular file on behalf of `user`; none if it does not exist. Never blocks on a FIFO or a device.
    async fn read(&self, path: &str, user: u32) -> Result<Option<HostFile>, FileError>;

    /// Whether anything is at `path`.
    async fn exists(&self, path: &str) -> Result<bool, FileError>;

    /// What is at `path`, a link in its last name not followed; none if nothing is.
    async fn stat(&self, path: &str) -> Result<Option<Stat>, FileError>;

    /// The sorted names in a directory; none if it is no directory.
    async fn list(&self, directory: &str) -> Result<Vec<String>, FileError>;

    /// Replaces a file in one step on behalf of its owner, unless it is already so. Makes missing directories.
    async fn write(&self, path: &str, file: &HostFile) -> Result<(), FileError>;

    /// Where the link at `path` points; none if something else is there, or nothing.
    async fn read_link(&self, path: &str) -> Result<Option<String>, FileError>;

    /// Puts a link in the place of a file, of another link or of nothing, in one step.
    async fn write_link(&self, path: &str, target: &str) -> Result<(), FileError>;

    /// Makes a directory of root's with these permission bits, and any missing ones above it.
    ///
    /// Fails where another user could replace it.
    async fn make_directory(&self, path: &str, mode: u32) -> Result<(), FileError>;

    /// Removes a file, a link or a whole directory, if it exists.
    async fn remove(&self, path: &str) -> Result<(), FileError>;

    /// Runs a program as root. It runs to its end or its time limit even if the caller is killed.
    ///
    /// An error means that it never started.
    async fn execute(&self, command: &Command) -> Result<Finished, Problem>;

    /// Asks a quick program that changes nothing, as root. It needs no lock and no systemd, and dies with the caller.
    ///
    /// The output holds the standard error only if the program failed. One that cannot be started ends with code 127.
    async fn probe(&self, command: &Command) -> Finished;

    /// Every living process, those of pods too.
    async fn processes(&self) -> Result<Vec<Process>, FileError>;

    /// Kills a process if it still runs, and never a later one with the same id.
    async fn kill(&self, process: &Process);

    /// Lets time pass.
    async fn wait(&self, duration: Duration);
}

/// The answer to [`NodeHost::lock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// The host is ours.
    Taken,
    /// Another run held it for the whole wait.
    Busy,
}

/// A regular file. It may hold secrets, so it has no `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub struct HostFile {
    /// Its bytes.
    pub content: Vec<u8>,
    /// Its owner.
    pub user: u32,
    /// Its group.
    pub group: u32,
    /// Its permission bits.
    pub mode: u32,
}

/// What a directory says about one of its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    /// Whether it is a symbolic link.
    pub is_link: bool,
    /// Its owner.
    pub user: u32,
    /// Its group.
    pub group: u32,
    /// Its permission bits.
    pub mode: u32,
    /// When its content last changed.
    pub modified: Timestamp,
}

/// A process on the host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    /// Its id.
    pub id: u32,
    /// Its parent's id.
    pub parent: u32,
    /// How long after the boot it started.
    pub started: Duration,
    /// Its real user id.
    pub user: u32,
    /// The path of its program.
    pub program: String,
    /// For an sshd of root's, its command line or the title that it gave itself, with spaces between the words.
    pub title: String,
    /// Its control group in systemd's hierarchy.
    pub cgroup: String,
    /// It has process ids of its own, as in a container.
    pub is_contained: bool,
    /// The kernel's audit session, which a login hands on to all that it starts.
    pub audit: Option<AuditSession>,
}

/// A login as the kernel knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AuditSession {
    /// Its number, which is not used again before the next boot.
    pub id: u32,
    /// Who logged in, whichever user the process has become since.
    pub user: u32,
}

/// A path on the host could not be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path} on the host {fault}")]
pub struct FileError {
    /// The path.
    pub path: String,
    /// What is wrong with it.
    pub fault: FileFault,
}

/// What is wrong with a path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FileFault {
    /// It leads through a link that may not be followed.
    #[error("leads through a link that a user other than root could have made; remove the link")]
    UntrustedLink,
    /// A user other than root could replace it.
    #[error("is in a directory that a user other than root can change; make root its owner and only writer")]
    Unprotected,
    /// It is a directory, a FIFO, a socket or a device.
    #[error("is not a regular file")]
    NotRegular,
    /// It is larger than [`MAX_FILE_BYTES`].
    #[error("is larger than {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    /// The operating system refused, with these words.
    #[error("cannot be used: {0}")]
    System(String),
}

/// A program to run on the host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Command {
    /// The program and its arguments. No shell reads them, but every user of the host can.
    pub words: Vec<String>,
    /// Its environment, besides `PATH`. Only root can read it.
    pub environment: BTreeMap<String, String>,
    /// It is stopped, with its children, after this time.
    pub time_limit: Duration,
}

/// A command that is over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finished {
    /// How it ended.
    pub exit: Exit,
    /// What it wrote to its standard output and error.
    pub output: String,
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// By itself or by a signal, with this code.
    Code(i32),
    /// It was stopped at its time limit.
    TimedOut,
}

impl Command {
    /// How long a probe has to answer.
    pub const QUICK: Duration = Duration::from_secs(10);

    /// A command for [`NodeHost::probe`].
    pub fn quick(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let words = words.into_iter().map(Into::into).collect();
        Self { words, environment: BTreeMap::new(), time_limit: Self::QUICK }
    }
}

impl Finished {
    /// Whether it ended with code 0.
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }
}

impl HostFile {
    /// A file of root's that every user can read.
    pub fn public(content: impl Into<Vec<u8>>) -> Self {
        Self { content: content.into(), user: ROOT, group: ROOT, mode: 0o644 }
    }

    /// A file that only root can read.
    pub fn private(content: impl Into<Vec<u8>>) -> Self {
        Self { mode: 0o600, ..Self::public(content) }
    }

    /// The content as text.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        text::decode(&self.content)
    }
}

impl From<FileError> for Problem {
    fn from(error: FileError) -> Self {
        Self::new(Reason::HostError, format!("{error}."))
    }
}
