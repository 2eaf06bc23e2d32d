//! What is at a path, the copies that only root can read, and the lines that give access.

use super::book::{Before, Grant};
use crate::model::{hash::ShortHash, names::Fingerprint, ssh_key};
use crate::ports::host::{FileError, FileFault, HostFile, NodeHost, ROOT};
use crate::run::paths::COPIES;

pub const SUDOERS: &str = "/etc/sudoers";
pub const SUDOERS_DIRECTORY: &str = "/etc/sudoers.d";
/// Leaves room for the hash in a name of 255 bytes.
const NAME_BYTES: usize = 240;

/// What is at a path now. A link is never followed.
#[derive(Clone, PartialEq, Eq)]
pub enum Found {
    Nothing,
    File(HostFile),
    Link(String),
    /// A directory, a device, too large a file, or something behind a user's link.
    Other,
}

impl Found {
    pub async fn at(host: &dyn NodeHost, path: &str) -> Result<Self, FileError> {
        let found = match host.read_link(path).await {
            Ok(None) => host.read(path, ROOT).await.map(|file| file.map_or(Self::Nothing, Self::File)),
            link => link.map(|target| target.map_or(Self::Nothing, Self::Link)),
        };
        found.or_else(|error| if matches!(error.fault, FileFault::System(_)) { Err(error) } else { Ok(Self::Other) })
    }

    /// What `before` stands for; [`Found::Other`] where that is not known.
    pub async fn before(host: &dyn NodeHost, path: &str, before: &Before) -> Result<Self, FileError> {
        Ok(match *before {
            Before::Nothing => Self::Nothing,
            Before::Unknown => Self::Other,
            Before::Link(ref target) => Self::Link(target.clone()),
            Before::File { content, user, group, mode } => {
                let copy = host.read(&copy_path(path, content), ROOT).await?;
                copy.map_or(Self::Other, |copy| Self::File(HostFile { user, group, mode, ..copy }))
            }
        })
    }

    pub fn describe(&self) -> Before {
        match self {
            Self::Nothing => Before::Nothing,
            Self::Other => Before::Unknown,
            Self::Link(target) => Before::Link(target.clone()),
            Self::File(HostFile { content, user, group, mode }) => {
                Before::File { content: ShortHash::of_bytes(content), user: *user, group: *group, mode: *mode }
            }
        }
    }

    pub fn hash(&self) -> Option<ShortHash> {
        match self {
            Self::File(file) => Some(ShortHash::of_bytes(&file.content)),
            Self::Link(target) => Some(ShortHash::of(&("link", target))),
            Self::Nothing | Self::Other => None,
        }
    }

    pub fn content(&self) -> &[u8] {
        if let Self::File(file) = self { &file.content } else { &[] }
    }
}

/// Keeps what a file holds. A copy is named after its content, so none replaces another.
pub async fn copy(host: &dyn NodeHost, path: &str, content: &[u8]) -> Result<(), FileError> {
    host.write(&copy_path(path, ShortHash::of_bytes(content)), &HostFile::private(content)).await
}

fn copy_path(path: &str, content: ShortHash) -> String {
    let excess = name(path).len().saturating_sub(NAME_BYTES);
    format!("{COPIES}{}.{content}", &path[..path.floor_char_boundary(path.len() - excess)])
}

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn is_sudoers(path: &str) -> bool {
    path == SUDOERS || path.contains("/sudoers.d/")
}

/// By its name alone. sshd's configuration may name others.
pub fn is_key_file(path: &str) -> bool {
    path.split('/').any(|part| part.starts_with("authorized_keys") || part.starts_with("authorized_principals"))
}

pub fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split_inclusive(|&byte| byte == b'\n')
}

pub fn key_in(line: &[u8]) -> Option<Fingerprint> {
    let text = String::from_utf8_lossy(line.split(|&byte| byte == 0).next()?);
    ssh_key::parse_line(&text).ok().map(|key| key.fingerprint)
}

/// `content` with every byte of the other lines.
pub fn without(content: &[u8], is_dropped: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    lines(content).filter(|line| !is_dropped(line)).flatten().copied().collect()
}

impl Grant {
    /// Whether a line of its file is this grant.
    pub fn is(&self, text: &[u8]) -> bool {
        match self {
            Self::Group { .. } => false,
            Self::Key { key, .. } => key_in(text).as_ref() == Some(key),
            Self::Line { line, .. } => text.trim_ascii() == line.as_bytes(),
        }
    }

    pub fn is_in(&self, content: &[u8]) -> bool {
        lines(content).any(|line| self.is(line))
    }
}
