//! Ending login sessions, with all that they left running.
//!
//! A process is found by the session that started it and never by its user, because pods and services share user ids
//! with people.

mod journal;
mod table;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, time::Duration};

use self::journal::{Journal, Login};
pub(super) use self::table::listener_command;
use self::table::{Session, Table};
use super::accounts::{self, LocalAccount};
use super::reader::Reader;
use crate::model::names::Fingerprint;
use crate::ports::host::{FileError, NodeHost};

/// How often a session is searched for what it started while it was being ended.
const ROUNDS: usize = 40;
const PAUSE: Duration = Duration::from_millis(50);

/// What came of ending sessions.
#[derive(Default)]
pub struct Ending {
    /// What was ended, each as a sentence.
    pub ended: Vec<String>,
    /// Why a session may go on, as a sentence.
    pub failure: Option<String>,
    /// The sessions that were left because nothing tells which key opened them.
    pub untold: Vec<Untold>,
}

/// A session that a revoked key may or may not have opened.
pub struct Untold {
    pub account: String,
    /// Its oldest process.
    pub process: u32,
}

/// Ends every session of an account. The account must still exist.
pub async fn end_of_account(host: &dyn NodeHost, name: &str) -> Ending {
    let accounts = accounts::read(&mut Reader::new(host)).await;
    let table = match Table::read(host).await {
        Ok(table) => table,
        Err(error) => return error.into(),
    };
    let sessions = table.sessions().into_iter().filter(|session| owners(session, &accounts) == [name]);
    end(host, sessions.map(|session| (session, format!("a session of {name}"))).collect()).await
}

/// Ends the sessions that one of the `revoked` keys opened.
pub(super) async fn end_of_keys(
    host: &dyn NodeHost,
    accounts: &[LocalAccount],
    revoked: &BTreeSet<Fingerprint>,
) -> Ending {
    let sessions = match Table::read(host).await {
        Ok(table) => table.sessions(),
        Err(error) => return error.into(),
    };
    if sessions.is_empty() {
        return Ending::default();
    }
    let journal = Journal::read(host).await;
    let revoked_key = |login: &Login| login.keys.iter().flatten().find(|key| revoked.contains(key)).cloned();
    let (mut chosen, mut untold) = (Vec::new(), Vec::new());
    for session in &sessions {
        let owners = owners(session, accounts);
        let Some(logins) = journal.origins(session, &owners, &sessions) else { continue };
        if logins.is_empty() && session.is_logging_in(accounts) {
            continue;
        }
        let keys: Vec<_> = logins.iter().filter_map(|login| revoked_key(login)).collect();
        if !keys.is_empty() && keys.len() == logins.len() {
            let what = format!("a session of {} that the revoked key {} opened", logins[0].account, keys[0]);
            chosen.push((session.clone(), what));
        } else if !keys.is_empty() || logins.is_empty() || logins.iter().any(|login| login.keys.is_none()) {
            let process = session.oldest().id;
            untold.extend(owners.iter().map(|&account| Untold { account: account.to_owned(), process }));
        }
    }
    Ending { untold, ..end(host, chosen).await }
}

impl Ending {
    /// All that a person should know, each as a sentence.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.ended.iter().chain(&self.failure).cloned()
    }
}

impl From<FileError> for Ending {
    fn from(error: FileError) -> Self {
        Self { failure: Some(format!("Open sessions could not be ended: {error}.")), ..Self::default() }
    }
}

/// The accounts that may have logged in: several where they share a user id and sshd no longer says.
fn owners<'a>(session: &'a Session, accounts: &'a [LocalAccount]) -> Vec<&'a str> {
    match &session.sshd {
        Some((_, name)) => vec![name],
        None => accounts.iter().filter(|it| it.uid == session.user).map(|it| it.name.as_str()).collect(),
    }
}

/// Kills at once: a process that was asked to end could start another first.
async fn end(host: &dyn NodeHost, chosen: Vec<(Session, String)>) -> Ending {
    let ended = chosen.iter().map(|(session, what)| match session.processes.len() {
        1 => format!("Ended {what}, with 1 process."),
        count => format!("Ended {what}, with {count} processes."),
    });
    let ended = ended.collect();
    let marks: BTreeSet<_> = chosen.iter().map(|(session, _)| session.mark.clone()).collect();
    let mut left: Vec<_> = chosen.into_iter().flat_map(|(session, _)| session.processes).collect();
    for _ in 0..ROUNDS {
        if left.is_empty() {
            break;
        }
        for process in &left {
            host.kill(process).await;
        }
        host.wait(PAUSE).await;
        left = match Table::read(host).await {
            Ok(table) => table.remains_of(&marks, &left),
            Err(error) => return error.into(),
        };
    }
    let failure = left.first().map(|process| format!("Process {} of a session that must end still runs.", process.id));
    Ending { ended, failure, untold: Vec::new() }
}
