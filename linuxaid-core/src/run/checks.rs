//! The checks after a run that changed a node, which may be Ready and still let nobody in.
//!
//! They compare with the node as it was before Puppet first touched it. That stays on the node until they have passed,
//! so a later run that finds nothing to change owes them too.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::access::{Admission, Aftermath, Look, state};
use super::paths::STATE;
use crate::model::reason::{Problem, Reason};
use crate::model::{assignment::Check, mask::Mask, outcome::Outcome};
use crate::ports::host::{Command, Exit, Finished, NodeHost};

/// How much of the end of a check's output is shown.
const OUTPUT_BYTES: usize = 300;
const NAMED_ACCOUNTS: usize = 5;

/// The checks of one enforcing run.
pub(super) struct Checks {
    before: Before,
    /// An earlier run may have changed the node, and has not passed them.
    are_owed: bool,
}

#[derive(Serialize, Deserialize)]
struct Before {
    sshd_passed: bool,
    visudo_passed: bool,
    admission: Admission,
}

impl Checks {
    /// Must succeed before Puppet may change anything.
    pub async fn begin(host: &dyn NodeHost, look: &Look) -> Result<Self, Problem> {
        if let Some(before) = state::load(host, &path()).await? {
            return Ok(Self { before, are_owed: true });
        }
        let (sshd, visudo) = futures::join!(test_sshd(host, look), test_sudoers(host));
        let before =
            Before { sshd_passed: sshd.is_ok(), visudo_passed: visudo.is_ok(), admission: Admission::of(look) };
        state::store(host, &path(), &before).await?;
        Ok(Self { before, are_owed: false })
    }

    /// A failed check goes before any problem of Puppet's, which the node may have had all along.
    pub async fn finish(self, host: &dyn NodeHost, now: &Aftermath, own: &[Check], mask: &Mask, outcome: &mut Outcome) {
        let summary = &mut outcome.summary;
        if summary.touched || self.are_owed {
            match summary.problem.as_ref().map(|problem| problem.reason) {
                None | Some(Reason::ResourceFailed) => {}
                Some(reason) if summary.touched && reason != Reason::TimedOut => {}
                // The next run owes them.
                Some(_) => return,
            }
            if let Err(failure) = self.run(host, now, own, mask).await {
                let earlier = summary.problem.replace(failure);
                summary.touched = true;
                outcome.findings.warnings.extend(earlier.map(|it| format!("Puppet failed too: {}", it.message)));
                return;
            }
        }
        if let Err(error) = host.remove(&path()).await {
            outcome.findings.warnings.push(format!("{error}."));
        }
    }

    async fn run(&self, host: &dyn NodeHost, now: &Aftermath, own: &[Check], mask: &Mask) -> Result<(), Problem> {
        let failed = |name: &str, finished: Finished, limit: Duration| {
            let how = match finished.exit {
                Exit::Code(code) => format!("failed with exit code {code}"),
                Exit::TimedOut => format!("did not end within {} s", limit.as_secs()),
            };
            Problem::new(Reason::CheckFailed, format!("The check {name} {how}{}", ending(finished.output, mask)))
        };
        if self.before.sshd_passed {
            test_sshd(host, &now.look).await.map_err(|finished| failed("sshd -t", finished, Command::QUICK))?;
        }
        if self.before.visudo_passed {
            test_sudoers(host).await.map_err(|finished| failed("visudo -c", finished, Command::QUICK))?;
        }
        let lost = self.before.admission.lost(host, now).await;
        if !lost.is_empty() {
            let lost = lost.iter().map(|(why, accounts)| {
                let names = Vec::from_iter(accounts.iter().take(NAMED_ACCOUNTS).map(String::as_str)).join(", ");
                match accounts.len().saturating_sub(NAMED_ACCOUNTS) {
                    0 => format!("{names} ({why})"),
                    more => format!("{names} and {more} more ({why})"),
                }
            });
            let lost = Vec::from_iter(lost).join("; ");
            let message =
                format!("The check logins failed: sshd's settings now refuse keys that the data gives {lost}.");
            return Err(Problem::new(Reason::CheckFailed, message));
        }
        for check in own {
            let time_limit = Duration::from_secs(check.timeout_seconds);
            let command = Command { time_limit, ..Command::quick(["/bin/sh", "-c", &check.command]) };
            let finished = host.execute(&command).await.map_err(|problem| {
                Problem::new(
                    Reason::CheckFailed,
                    format!("The check {} did not start: {}", check.name, problem.message),
                )
            })?;
            if !finished.succeeded() {
                return Err(failed(&check.name, finished, time_limit));
            }
        }
        Ok(())
    }
}

async fn test_sshd(host: &dyn NodeHost, look: &Look) -> Result<(), Finished> {
    for sshd in &look.sshds {
        let finished = host.probe(&Command::quick(sshd.command_line.words().into_iter().chain(["-t"]))).await;
        // The directory exists only while the service runs, and sshd looks for it after all else.
        if !finished.succeeded() && !finished.output.contains("Missing privilege separation directory") {
            return Err(finished);
        }
    }
    Ok(())
}

async fn test_sudoers(host: &dyn NodeHost) -> Result<(), Finished> {
    let mut finished = host.probe(&Command::quick(["visudo", "-c"])).await;
    let mut complaints = Vec::new();
    for line in finished.output.lines().filter(|line| !line.ends_with(": parsed OK")) {
        // visudo wants 0440, but sudo reads any file that not everyone can write.
        let is_harmless = match line.split_once(": bad permissions") {
            Some((path, _)) => {
                host.stat(path).await.ok().flatten().is_some_and(|stat| stat.is_link || stat.mode & 0o002 == 0)
            }
            None => false,
        };
        complaints.extend((!is_harmless).then_some(line));
    }
    if finished.succeeded() || (complaints.is_empty() && finished.output.contains(": bad permissions")) {
        return Ok(());
    }
    finished.output = complaints.join("\n");
    Err(finished)
}

/// The end of a sentence that quotes `output`. It is masked before it is cut, which could hide a secret from the mask.
fn ending(mut output: String, mask: &Mask) -> String {
    mask.apply(&mut output);
    let output = Vec::from_iter(output.split_whitespace()).join(" ");
    match output.ceil_char_boundary(output.len().saturating_sub(OUTPUT_BYTES)) {
        _ if output.is_empty() => ".".to_owned(),
        0 => format!(": {output}"),
        start => format!(": …{}", &output[start..]),
    }
}

fn path() -> String {
    format!("{STATE}/before-checks.json")
}
