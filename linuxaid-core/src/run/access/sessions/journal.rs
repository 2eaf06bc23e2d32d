//! Which key opened which session, by what sshd and logind told the journal since the boot.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use super::table::{Mark, Session, is_sshd_program};
use crate::model::names::Fingerprint;
use crate::ports::host::{Command, NodeHost};

/// Anyone can log under sshd's name, but journald itself adds the fields that start with an underscore.
const QUERY: &str = "journalctl --boot --quiet --no-pager --output=json \
    --output-fields=MESSAGE,_PID,_UID,_EXE,_AUDIT_SESSION,_SOURCE_REALTIME_TIMESTAMP,SESSION_ID,LEADER \
    _UID=0 SYSLOG_IDENTIFIER=sshd SYSLOG_IDENTIFIER=sshd-session + _UID=0 MESSAGE_ID=8d45620c1a4348dbb17410da57c60c66";
const NARROWING: &str = "--grep=^(Accepted|Partial|New session) |:session.: session (opened|closed) ";
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// The start of a process is rounded down to this.
const TICK: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Journal {
    logins: Vec<Login>,
    /// logind's sessions that something other than sshd opened.
    other_scopes: BTreeSet<String>,
}

/// One connection that sshd let in.
#[derive(Default)]
pub struct Login {
    pub account: String,
    /// The keys that it showed, and the authorities that signed them; none if sshd named them in another form.
    pub keys: Option<Vec<Fingerprint>>,
    sshd: u32,
    opened: Duration,
    closed: Option<Duration>,
    is_accepted: bool,
    audit: Option<u32>,
    scope: Option<String>,
}

impl Journal {
    /// Empty if it cannot be read.
    pub async fn read(host: &dyn NodeHost) -> Self {
        // Not every journalctl can search.
        for narrowing in [Some(NARROWING), None] {
            let command = Command::quick(QUERY.split_ascii_whitespace().chain(narrowing));
            let answer = host.probe(&Command { time_limit: TIME_LIMIT, ..command }).await;
            if answer.succeeded() {
                return Self::parse(&answer.output);
            }
        }
        Self::default()
    }

    /// The logins of which one began `session`: empty if none is on record, and none if it did not come through sshd.
    pub fn origins(&self, session: &Session, owners: &[&str], all: &[Session]) -> Option<Vec<&Login>> {
        if let Some(login) = self.logins.iter().rfind(|login| login.began(session)) {
            return Some(vec![login]);
        }
        if !session.is_ssh() {
            return session.scope().filter(|scope| !self.other_scopes.contains(*scope)).map(|_| Vec::new());
        }
        if session.sshd.is_some() {
            return Some(Vec::new());
        }
        // The connection is gone, and was too short for journald to see its audit session. That leaves the time.
        let started = session.oldest().started;
        let is_possible = |login: &&Login| {
            owners.contains(&login.account.as_str())
                && login.opened <= started + TICK
                && (login.audit.is_none() || !matches!(session.mark, Mark::Audit(_)))
        };
        let is_another =
            |login: &&Login| matches!(session.mark, Mark::Audit(_)) && all.iter().any(|other| login.began(other));
        let possible: Vec<_> = self.logins.iter().filter(is_possible).filter(|login| !is_another(login)).collect();
        let was_open = |login: &&Login| {
            login.closed.map_or_else(|| all.iter().any(|other| login.began(other)), |closed| closed >= started)
        };
        let open: Vec<_> = possible.iter().copied().filter(was_open).collect();
        Some(if open.is_empty() { possible } else { open })
    }

    fn parse(output: &str) -> Self {
        let mut journal = Self::default();
        let mut newest = BTreeMap::new();
        for entry in output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            journal.add(&entry, &mut newest);
        }
        journal.logins.retain(|login| login.is_accepted);
        journal
    }

    /// `newest` has the place of the last login of each process id.
    fn add(&mut self, entry: &Value, newest: &mut BTreeMap<u32, usize>) -> Option<()> {
        let text = |name: &str| entry[name].as_str();
        let number = |name| text(name)?.parse::<u32>().ok();
        let microseconds = |name| text(name)?.parse().ok().map(Duration::from_micros);
        // A busy journald stamps an entry well after it was sent.
        let delay = microseconds("__REALTIME_TIMESTAMP").zip(microseconds("_SOURCE_REALTIME_TIMESTAMP"));
        let delay = delay.map(|(stamped, sent)| stamped.saturating_sub(sent)).unwrap_or_default();
        let at = microseconds("__MONOTONIC_TIMESTAMP")?.saturating_sub(delay);
        // A process that ended before journald looked has no _EXE.
        let program = text("_EXE").map(|path| path.trim_end_matches(" (deleted)"));
        let message = text("MESSAGE").filter(|_| number("_UID") == Some(0))?;
        if let Some((scope, leader)) = text("SESSION_ID").zip(number("LEADER")) {
            program.filter(|path| path.ends_with("/systemd-logind"))?;
            match newest.get(&leader).map(|&place| &mut self.logins[place]) {
                Some(login) if login.scope.is_none() && login.closed.is_none() => login.scope = Some(scope.to_owned()),
                _ => drop(self.other_scopes.insert(scope.to_owned())),
            }
            return Some(());
        }
        let sshd = number("_PID").filter(|_| program.is_none_or(is_sshd_program))?;
        let words: Vec<_> = message.split(' ').collect();
        if let [verdict @ ("Accepted" | "Partial"), method, "for", account, ref rest @ ..] = words[..] {
            if newest.get(&sshd).is_none_or(|&place| self.logins[place].is_accepted) {
                newest.insert(sshd, self.logins.len());
                self.logins.push(Login { sshd, keys: Some(Vec::new()), ..Login::default() });
            }
            let login = &mut self.logins[newest[&sshd]];
            let shown: Vec<_> = rest.iter().filter_map(|word| word.parse().ok()).collect();
            let known = login.keys.take().filter(|_| method != "publickey" || !shown.is_empty());
            login.keys = known.map(|known| [known, shown].concat());
            (login.account, login.opened, login.is_accepted) = (account.to_owned(), at, verdict == "Accepted");
        } else if let [_, "session", event @ ("opened" | "closed"), ..] = words[..] {
            let login = Some(&mut self.logins[*newest.get(&sshd)?]).filter(|login| login.closed.is_none())?;
            login.audit = number("_AUDIT_SESSION").or(login.audit);
            login.closed = (event == "closed").then_some(at);
        }
        Some(())
    }
}

impl Login {
    fn began(&self, session: &Session) -> bool {
        let oldest = session.oldest();
        if session.sshd.is_some() {
            return self.sshd == oldest.id && self.opened >= oldest.started;
        }
        let is_marked = self.audit.is_some_and(|id| session.mark == Mark::Audit(id))
            || self.scope.as_deref().is_some_and(|scope| session.scope() == Some(scope));
        // An older process has the mark from the session in which sshd itself was started.
        is_marked && self.opened <= oldest.started + TICK
    }
}
