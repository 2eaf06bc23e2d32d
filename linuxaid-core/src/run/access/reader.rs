//! Reading the host's files while keeping track of what could not be learnt from them.

use std::collections::BTreeSet;

use crate::model::wildcard;
use crate::ports::host::{FileError, FileFault, HostFile, NodeHost, ROOT};

/// The most files that one pattern may stand for. A user can fill a directory of their own.
const MAX_MATCHES: usize = 1_000;

pub struct Reader<'a> {
    pub host: &'a dyn NodeHost,
    /// Ways in that cannot be listed, each as a sentence.
    pub unknowns: BTreeSet<String>,
    /// Those of them that may admit a revoked key.
    pub other_ways: BTreeSet<String>,
    /// A file that may hold keys, or may say where they are, was not read.
    pub incomplete: bool,
}

impl<'a> Reader<'a> {
    pub fn new(host: &'a dyn NodeHost) -> Self {
        Self { host, unknowns: BTreeSet::new(), other_ways: BTreeSet::new(), incomplete: false }
    }

    /// A regular file. sshd and sudo take nothing from any other kind, so that hides nothing.
    pub async fn file(&mut self, path: &str, user: u32) -> Option<HostFile> {
        match self.host.read(path, user).await {
            Err(FileError { fault: FileFault::NotRegular, .. }) => None,
            result => result.unwrap_or_else(|error| {
                self.missed(error);
                None
            }),
        }
    }

    /// The text of the first of root's files that exists; empty if none does.
    pub async fn text(&mut self, paths: &[&str]) -> String {
        for path in paths {
            if let Some(file) = self.file(path, ROOT).await {
                return file.text().into_owned();
            }
        }
        String::new()
    }

    /// The paths that an absolute pattern with `*`, `?` and `[]` stands for, sorted. One without them stands for itself.
    pub async fn expand(&mut self, pattern: &str) -> Vec<String> {
        let mut paths = vec![String::new()];
        for part in pattern.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if !part.contains(['*', '?', '[']) {
                paths.iter_mut().for_each(|path| path.extend(["/", part]));
                continue;
            }
            let fits = |name: &String| {
                name == part || (wildcard::glob_matches(part, name) && name.starts_with('.') == part.starts_with('.'))
            };
            for directory in std::mem::take(&mut paths) {
                match self.host.list(if directory.is_empty() { "/" } else { &directory }).await {
                    Ok(names) => {
                        for path in names
                            .into_iter()
                            .filter(fits)
                            .take(MAX_MATCHES + 1)
                            .map(|name| format!("{directory}/{name}"))
                        {
                            if self.host.exists(&path).await == Ok(false) {
                                self.missed(format_args!("{path} cannot be opened by that name"));
                            }
                            paths.push(path);
                        }
                    }
                    Err(error) => self.missed(error),
                }
                if paths.len() > MAX_MATCHES {
                    self.missed(format_args!("{pattern} stands for more than {MAX_MATCHES} files"));
                    paths.truncate(MAX_MATCHES);
                    break;
                }
            }
        }

        paths
    }

    /// Notes a way in that removing keys from files does not close.
    pub fn other_way(&mut self, sentence: String) {
        self.unknowns.insert(sentence.clone());
        self.other_ways.insert(sentence);
    }

    /// Notes that something was not read, and why.
    pub fn missed(&mut self, why: impl std::fmt::Display) {
        self.incomplete = true;
        self.unknowns.insert(format!("Not checked: {why}."));
    }
}
