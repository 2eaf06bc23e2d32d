//! The use case "run on this node": prepare the host, run Puppet once, and tell what came of it.

mod access;
pub mod certificate;
mod checks;
mod claims;
mod configuration;
mod confirmation;
mod data;
mod environment;
mod fact_file;
mod ini;
mod install;
mod judge;
mod ledger;
mod network;
mod os;
mod package_lock;
pub mod paths;
mod prepare;
mod stage;
#[cfg(test)]
mod tests;

use std::{pin::pin, time::Duration};

use futures::future::{Either, select};
use jiff::Timestamp;

use crate::model::assignment::{Briefing, Mode};
use crate::model::outcome::{Outcome, Summary};
use crate::model::reason::{Problem, Reason};
use crate::model::{inputs::RunInputs, mask::Mask};
use crate::ports::git::{Git, secret_text};
use crate::ports::puppet::{Apply, Puppet};
use crate::ports::{cluster::SecretData, host::NodeHost};
pub use crate::run::access::access_only;
use crate::run::{access::Logins, checks::Checks};

/// Everything that one run is given. Holds secrets, so it has no `Debug`.
pub struct Task {
    /// What the operator asks for.
    pub briefing: Briefing,
    /// The code, the data and the settings.
    pub inputs: RunInputs,
    /// The content of the user's Secrets.
    pub secrets: Secrets,
}

/// The content of the Secrets that [`crate::model::inputs::SecretNames`] names; empty where one does not exist.
#[derive(Clone, Default)]
pub struct Secrets {
    /// The git credentials.
    pub git: SecretData,
    /// The client certificate.
    pub certificate: SecretData,
    /// The eyaml keys.
    pub eyaml: SecretData,
}

/// The node, and the tools to work on it.
#[derive(Clone, Copy)]
pub struct NodePorts<'a> {
    /// Its files and programs.
    pub host: &'a dyn NodeHost,
    /// Checks code out in [`paths::ENVIRONMENTS`].
    pub git: &'a dyn Git,
    /// Its Puppet.
    pub puppet: &'a dyn Puppet,
    /// Reads a client certificate and its key.
    pub read_certificate: certificate::Reader,
}

impl Task {
    /// Hides this run's secrets.
    pub fn mask(&self) -> Mask {
        let Secrets { git, certificate, eyaml } = &self.secrets;
        let private =
            [(git, "token"), (git, "ssh-privatekey"), (certificate, certificate::KEY), (eyaml, data::EYAML_KEY)];
        let private = private.into_iter().filter_map(|(secret, key)| secret_text(secret, key));
        Mask::new(private.chain(self.inputs.secret_strings.iter().cloned()))
    }
}

/// Runs Puppet on the node. Every failure is an outcome, and no outcome holds a secret.
pub async fn on_node(node: NodePorts<'_>, task: &Task) -> Outcome {
    let run = Run { node, task, mask: task.mask(), started_at: node.host.now() };
    let mut outcome = Outcome::default();
    if let Err(problem) = run.steps(&mut outcome).await {
        outcome.summary.problem = Some(problem);
    }
    let Summary { problem, other_way, .. } = &mut outcome.summary;
    let sentences = problem.iter_mut().map(|problem| &mut problem.message).chain(other_way);
    let access = outcome.access.iter_mut().flat_map(|inventory| inventory.texts_mut());
    sentences.chain(outcome.findings.texts_mut()).chain(access).for_each(|text| run.mask.apply(text));
    outcome.summary.duration_ms = run.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
    outcome
}

/// One run under way.
struct Run<'a> {
    node: NodePorts<'a>,
    task: &'a Task,
    mask: Mask,
    started_at: Timestamp,
}

impl Run<'_> {
    async fn steps(&self, outcome: &mut Outcome) -> Result<(), Problem> {
        let (host, Task { briefing, inputs, .. }) = (self.node.host, self.task);
        let system = os::System::detect(host).await;
        prepare::lock(self).await.map_err(|problem| system.as_ref().err().cloned().unwrap_or(problem))?;
        // Keys are revoked and logins listed even on a host that turns Puppet away.
        let mut logins = Logins::before_puppet(host, briefing, inputs, self.started_at).await;
        let mut checks = None;
        let converge = async {
            let request = self.make_ready(&system?, &mut logins, outcome).await?;
            if let Some(before) = logins.before.as_ref().filter(|_| request.mode == Mode::Enforce) {
                checks = Some(Checks::begin(host, before).await?);
            }
            confirmation::confirm_or_apply(self, request, outcome).await
        };
        if let Err(problem) = converge.await {
            outcome.summary.problem = Some(problem);
        }
        logins.remember_decrypted(&self.mask, outcome).await;
        let aftermath = logins.after_puppet(outcome).await;
        if let Some(checks) = checks {
            checks.finish(host, &aftermath, &briefing.checks, &self.mask, outcome).await;
        }
        aftermath.report(outcome);
        Ok(())
    }

    /// The two stages before Puppet: prepare the host, and stage code and data.
    async fn make_ready(
        &self,
        system: &os::System,
        logins: &mut Logins<'_>,
        outcome: &mut Outcome,
    ) -> Result<Apply, Problem> {
        claims::check(self.node.host).await?;
        let prepare::Prepared { agent, variables, git_access } = prepare::host(self, system, outcome).await?;
        logins.declare(&self.task.inputs).await?;
        let staging = stage::into(paths::Layout::ON_NODE, self.node, self.task, agent, &git_access);
        let time_left = self.time_left()?;
        let staged = match select(pin!(staging), pin!(async { self.node.host.wait(time_left).await })).await {
            Either::Left((staged, _)) => staged?,
            Either::Right(_) => {
                let message = "The control repo was not fetched within agentJob.activeDeadlineSeconds.";
                return Err(Problem::new(Reason::GitError, message));
            }
        };
        Ok(Apply {
            agent,
            mode: self.task.briefing.mode,
            configuration: staged.configuration,
            manifest: staged.manifest,
            debug: self.task.briefing.debug,
            environment: variables,
            time_limit: self.time_left()?,
            reduction: None,
            public_ip_fact: self.task.inputs.overlay.public_ip_fact,
        })
    }

    fn elapsed(&self) -> Duration {
        self.node.host.now().duration_since(self.started_at).try_into().unwrap_or_default()
    }

    fn time_left(&self) -> Result<Duration, Problem> {
        let seconds = self.task.briefing.deadline_seconds;
        let left = Duration::from_secs(seconds).checked_sub(self.elapsed()).filter(|left| !left.is_zero());
        left.ok_or_else(|| {
            let message = format!("Preparing the node took all of agentJob.activeDeadlineSeconds ({seconds} s).");
            Problem::new(Reason::TimedOut, message)
        })
    }
}

/// The Secret that `value` names is not there, or lacks `key`.
fn missing(value: &str, secret: &str, key: &str) -> Problem {
    let message = format!("The Secret {secret}, which {value} names, does not exist or has no {key}.");
    Problem::new(Reason::SecretMissing, message)
}
