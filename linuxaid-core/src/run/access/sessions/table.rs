//! Sorting the host's processes into login sessions.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::ports::host::{FileError, NodeHost, Process, ROOT};
use crate::run::access::accounts::LocalAccount;

const SSHD_PROGRAMS: [&str; 3] = ["sshd", "sshd-session", "sshd-auth"];
/// Bounds a chain of parents, which ids that were used again while it was read could close into a ring.
const MAX_ANCESTORS: usize = 200;

/// The processes of one login.
#[derive(Clone)]
pub struct Session {
    pub mark: Mark,
    /// Never empty, oldest first.
    pub processes: Vec<Process>,
    /// Who logged in.
    pub user: u32,
    /// While it is connected: the sshd that let it in, and the account's name.
    pub sshd: Option<(Process, String)>,
}

/// What holds a session's processes together, from the firmest down.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    /// The kernel's audit session, which `pam_loginuid` sets.
    Audit(u32),
    /// logind's session, which `pam_systemd` opens.
    Scope(String),
    /// The descendants of the process with this id and start, in sshd's own service.
    Tree(u32, Duration),
}

pub struct Table(BTreeMap<u32, Process>);

impl Table {
    pub async fn read(host: &dyn NodeHost) -> Result<Self, FileError> {
        Ok(Self(host.processes().await?.into_iter().map(|process| (process.id, process)).collect()))
    }

    pub fn sessions(&self) -> Vec<Session> {
        let listeners = self.0.values().filter(|process| listener_command(process).is_some());
        let daemon: BTreeSet<_> = listeners.flat_map(|it| self.lineage(it)).map(|process| process.id).collect();
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for process in self.0.values() {
            if let Some(mark) = self.mark(process, &daemon) {
                groups.entry(mark).or_default().push(process.clone());
            }
        }
        groups.into_iter().filter_map(|(mark, processes)| Session::new(mark, processes)).collect()
    }

    /// What still runs of the sessions with these marks, and of the `known` processes and their children.
    pub fn remains_of(&self, marks: &BTreeSet<Mark>, known: &[Process]) -> Vec<Process> {
        let known: BTreeSet<_> = known.iter().map(|process| (process.id, process.started)).collect();
        let is_known = |process: &Process| known.contains(&(process.id, process.started));
        let remains = |session: &Session| marks.contains(&session.mark) || session.processes.iter().any(is_known);
        self.sessions().into_iter().filter(remains).flat_map(|session| session.processes).collect()
    }

    /// `daemon` holds the listening sshds and whatever started them.
    fn mark(&self, process: &Process, daemon: &BTreeSet<u32>) -> Option<Mark> {
        if process.id == 1 || is_workload(process) {
            return None;
        }
        let connection = self.lineage(process).take_while(|it| !daemon.contains(&it.id));
        let connection = connection.filter(|it| connected_account(it).is_some()).last();
        // An sshd that was started from a session hands that on, unless PAM gives each login its own.
        let listener = connection.and_then(|it| self.0.get(&it.parent));
        let audit = process.audit.filter(|_| listener.is_none_or(|it| it.audit != process.audit));
        let scope = scope(process).filter(|&id| listener.is_none_or(|it| scope(it) != Some(id)));
        let stray = || {
            let is_left = |it: &&Process| is_in_sshds_service(it) && !daemon.contains(&it.id) && !is_sshd(it);
            self.lineage(process).take_while(is_left).last()
        };
        match (audit, scope) {
            (Some(audit), _) => Some(Mark::Audit(audit.id)),
            (None, Some(scope)) => Some(Mark::Scope(scope.to_owned())),
            (None, None) => connection.or_else(stray).map(|root| Mark::Tree(root.id, root.started)),
        }
    }

    /// The process, its parent, and so on.
    fn lineage<'a>(&'a self, process: &'a Process) -> impl Iterator<Item = &'a Process> {
        std::iter::successors(Some(process), |child| self.0.get(&child.parent)).take(MAX_ANCESTORS)
    }
}

impl Session {
    fn new(mark: Mark, mut processes: Vec<Process>) -> Option<Self> {
        processes.sort_by_key(|process| (process.started, process.id));
        let oldest = processes.first()?;
        let sshd = connected_account(oldest).map(|name| (oldest.clone(), name.to_owned()));
        let slice = || units(oldest).find_map(|unit| unit.strip_prefix("user-")?.strip_suffix(".slice")?.parse().ok());
        let user = oldest.audit.map(|audit| audit.user).or_else(slice).unwrap_or(oldest.user);
        Some(Self { mark, processes, user, sshd })
    }

    pub fn oldest(&self) -> &Process {
        &self.processes[0]
    }

    /// Whether it is a connection that has nothing of a login yet.
    pub fn is_logging_in(&self, accounts: &[LocalAccount]) -> bool {
        let (Mark::Tree(..), Some((_, name))) = (&self.mark, &self.sshd) else { return false };
        let user = accounts.iter().find(|account| account.name == *name).map(|account| account.uid);
        self.processes.iter().all(|it| is_sshd_program(&it.program) && !it.title.contains('@'))
            && self.processes[1..].iter().all(|it| Some(it.user) != user)
    }

    /// Its id at logind.
    pub fn scope(&self) -> Option<&str> {
        self.processes.iter().find_map(scope).filter(|_| !matches!(self.mark, Mark::Tree(..)))
    }

    /// Whether it is known to have come through sshd, without asking the journal.
    pub fn is_ssh(&self) -> bool {
        self.sshd.is_some() || self.processes.iter().any(is_in_sshds_service)
    }
}

/// The command line of an sshd that listens for the host.
pub fn listener_command(process: &Process) -> Option<&str> {
    let command = match process.title.split_once(" [listener]") {
        Some((title, _)) => title.strip_prefix("sshd: ")?,
        // Before OpenSSH 8.2 it has no title.
        None => Some(process.title.as_str()).filter(|it| it.starts_with('/') && !it.ends_with(" -R"))?,
    };
    (is_sshd(process) && !process.is_contained && !is_in_pod(process)).then_some(command)
}

pub fn is_sshd_program(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| SSHD_PROGRAMS.contains(&name))
}

fn is_sshd(process: &Process) -> bool {
    process.user == ROOT && is_sshd_program(&process.program)
}

/// The account in a title such as `sshd-session: alice [priv]` or `sshd: root@pts/0`.
fn connected_account(process: &Process) -> Option<&str> {
    let (_, title) =
        process.title.split_once(": ").filter(|_| is_sshd(process) && !process.title.contains("[listener]"))?;
    let name = title.strip_suffix(" [priv]").or_else(|| title.strip_suffix(" [postauth]"));
    name.or_else(|| Some(title.rsplit_once('@')?.0))
}

/// Whether it belongs to a pod, a container or a system service other than sshd, whoever started that.
fn is_workload(process: &Process) -> bool {
    let is_service = units(process).any(|unit| unit.ends_with(".service"));
    let is_a_logins = units(process).any(|unit| unit == "user.slice") || is_in_sshds_service(process);
    is_in_pod(process) || (!is_a_logins && (is_service || process.is_contained))
}

fn is_in_pod(process: &Process) -> bool {
    // Below user.slice a user chooses the names.
    units(process).take_while(|unit| *unit != "user.slice").any(|unit| unit.contains("kubepods"))
}

fn is_in_sshds_service(process: &Process) -> bool {
    let service = units(process).find_map(|unit| unit.strip_suffix(".service"));
    service.is_some_and(|name| matches!(name.split('@').next(), Some("ssh" | "sshd")))
}

fn scope(process: &Process) -> Option<&str> {
    let unit = units(process).find(|unit| unit.ends_with(".scope") || unit.ends_with(".service"))?;
    unit.strip_prefix("session-")?.strip_suffix(".scope")
}

fn units(process: &Process) -> impl Iterator<Item = &str> {
    process.cgroup.split('/')
}
