//! The few things that taking away does to a node. Each may be done twice.

use std::{collections::BTreeMap, time::Duration};

use super::book::{Attribute, Grant};
use super::files::{self, Found};
use crate::model::outcome::Change;
use crate::ports::host::{Command, Exit, HostFile, NodeHost};
use crate::run::access::sessions;

/// Longer than systemd waits for a service to stop.
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// `systemctl stop` ends with 5 if the unit cannot be loaded, and then it does not run.
const STOP_UNIT: &str = r#"systemctl disable -- "$1"; systemctl stop -- "$2" || [ $? = 5 ] || exit
systemctl reset-failed -- "$2"; true"#;
/// An sshd that a bad setting brought down starts again. One that was stopped on purpose does not.
const RELOAD_SSHD: &str = r#"for unit in ssh.service sshd.service; do
  if systemctl is-failed --quiet $unit; then systemctl reset-failed $unit; exec systemctl restart $unit; fi
  if systemctl is-active --quiet $unit; then sshd -t || exit; exec systemctl reload-or-restart $unit; fi
done"#;
/// Every user can read a command's words, but not its environment.
const SET_PASSWORD: &str = r#"printf '%s\n' "$ENTRY" | chpasswd --encrypted"#;

/// Actions that stop at the first failure, and the changes that they amount to.
pub struct Step {
    pub resource: String,
    pub changes: Vec<Change>,
    pub actions: Vec<Action>,
}

pub enum Action {
    Set {
        account: String,
        attribute: Attribute,
        value: String,
    },
    EndSessions {
        account: String,
    },
    LeaveGroup {
        account: String,
        group: String,
    },
    DropLine {
        path: String,
        user: u32,
        grant: Grant,
    },
    /// For a locked account, so a failure lets nobody in.
    EmptyKeyFile {
        path: String,
        user: u32,
    },
    /// Keeps a copy of what it replaces.
    Replace {
        path: String,
        old: Found,
        new: Found,
    },
    StopUnit {
        unit: String,
    },
    ReloadSystemd,
    ReloadSshd,
}

impl Step {
    pub fn new(resource: String, actions: Vec<Action>) -> Self {
        Self { resource, changes: Vec::new(), actions }
    }

    pub fn changing(mut self, property: &str, from: &str, to: &str) -> Self {
        self.changes.push(change(&self.resource, property, from, to));
        self
    }

    pub async fn take(&self, host: &dyn NodeHost, warnings: &mut Vec<String>) -> Result<(), String> {
        for action in &self.actions {
            action.take(host, warnings).await.map_err(|error| error.to_string())?;
        }
        for Change { resource, property, from, to, .. } in &self.changes {
            tracing::info!("{resource} {property}: {from} -> {to}");
        }
        Ok(())
    }
}

pub fn change(resource: &str, property: &str, from: &str, to: &str) -> Change {
    let [resource, property, from, to] = [resource, property, from, to].map(str::to_owned);
    Change { resource, property, from, to, diff: None }
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

impl Action {
    async fn take(&self, host: &dyn NodeHost, warnings: &mut Vec<String>) -> Result<(), Failure> {
        let run = async |words: &[&str]| execute(host, words, BTreeMap::new()).await;
        match self {
            Self::Set { account, attribute: Attribute::Expiry, value } => {
                run(&["chage", "--expiredate", if value.is_empty() { "-1" } else { value }, "--", account]).await
            }
            Self::Set { account, attribute: Attribute::Gid, value } => {
                run(&["usermod", "--gid", value, "--", account]).await
            }
            Self::Set { account, attribute: Attribute::Password, value } => {
                execute(host, &["sh", "-c", SET_PASSWORD], [("ENTRY".into(), format!("{account}:{value}"))].into())
                    .await
            }
            Self::EndSessions { account } => {
                let ending = sessions::end_of_account(host, account).await;
                warnings.extend(ending.notes());
                ending.failure.map_or(Ok(()), |failure| Err(failure.into()))
            }
            Self::LeaveGroup { account, group } => run(&["gpasswd", "--delete", account, "--", group]).await,
            Self::DropLine { path, user, grant } => {
                let Some(file) = host.read(path, *user).await? else { return Ok(()) };
                let content = files::without(&file.content, |line| grant.is(line));
                Ok(host.write(path, &HostFile { content, ..file }).await?)
            }
            Self::EmptyKeyFile { path, user } => {
                let emptied = async {
                    let file = host.read(path, *user).await?;
                    let has_keys = |file: &HostFile| files::lines(&file.content).any(|it| files::key_in(it).is_some());
                    // A hard link could lead to someone else's.
                    let is_theirs = |file: &HostFile| [*user, crate::ports::host::ROOT].contains(&file.user);
                    let Some(file) = file.filter(has_keys).filter(is_theirs) else { return Ok(()) };
                    files::copy(host, path, &file.content).await?;
                    host.write(path, &HostFile { content: Vec::new(), ..file }).await
                };
                warnings.extend(emptied.await.err().map(|error| format!("A locked account keeps its keys: {error}.")));
                Ok(())
            }
            Self::Replace { path, old, new } => {
                if let Found::File(file) = old {
                    files::copy(host, path, &file.content).await?;
                }
                // Writing would follow a link.
                if *new == Found::Nothing || matches!((old, new), (Found::Link(_), Found::File(_))) {
                    host.remove(path).await?;
                }
                match new {
                    Found::File(file) => Ok(host.write(path, file).await?),
                    Found::Link(target) => Ok(host.write_link(path, target).await?),
                    Found::Nothing | Found::Other => Ok(()),
                }
            }
            Self::StopUnit { unit } => run(&["sh", "-c", STOP_UNIT, "sh", unit, &unit.replace("@.", "@*.")]).await,
            Self::ReloadSystemd => run(&["systemctl", "daemon-reload"]).await,
            Self::ReloadSshd => {
                // The file is gone either way, and what else is wrong is for the checks to find.
                let failure = run(&["sh", "-c", RELOAD_SSHD]).await.err();
                warnings.extend(failure.map(|error| format!("sshd still has its earlier settings: {error}")));
                Ok(())
            }
        }
    }
}

async fn execute(host: &dyn NodeHost, words: &[&str], environment: BTreeMap<String, String>) -> Result<(), Failure> {
    let words = words.iter().map(|&word| word.to_owned()).collect();
    let command = Command { words, environment, time_limit: TIME_LIMIT };
    let finished = host.execute(&command).await.map_err(|problem| problem.message)?;
    match finished.exit {
        Exit::Code(0) => Ok(()),
        Exit::Code(code) => Err(format!("{} (exit code {code})", finished.output.trim()).into()),
        Exit::TimedOut => Err(format!("not done after {} s", TIME_LIMIT.as_secs()).into()),
    }
}
