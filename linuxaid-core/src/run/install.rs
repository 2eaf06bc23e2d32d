//! Installs `openvox-agent` from a signed repository that the host's own settings never learn of.

mod recipe;

use std::{collections::BTreeMap, time::Duration};

use self::recipe::{Recipe, WORKSPACE};
use super::Run;
use super::os::{self, Platform, System};
use crate::model::reason::{Problem, Reason};
use crate::ports::host::{Command, Exit, Finished, HostFile, ROOT};
use crate::ports::puppet::Agent;
use crate::run::package_lock;

const RETRY_AFTER: Duration = Duration::from_secs(5);
/// What apt, dnf, zypper and curl say when a server does not answer.
const UNREACHABLE: [&str; 14] = [
    "could not resolve",
    "couldn't resolve",
    "temporary failure resolving",
    "could not connect",
    "couldn't connect",
    "unable to connect",
    "failed to connect",
    "connection failed",
    "connection reset",
    "timed out",
    "timeout was reached",
    "bad gateway",
    "service unavailable",
    "status code: 5",
];

pub(super) async fn ensure_agent(
    run: &Run<'_>,
    system: &System,
    variables: &BTreeMap<String, String>,
) -> Result<Agent, Problem> {
    let host = run.node.host;
    if let Some(agent) = os::find_agent(host).await? {
        return Ok(agent);
    }
    if !run.task.inputs.overlay.openvox.install {
        let message = "The host has no Puppet agent. Install openvox-agent there, or set openvox.install to true.";
        return Err(Problem::new(Reason::AgentMissing, message));
    }
    tracing::info!("Installing openvox-agent");
    host.remove(WORKSPACE).await?;
    let installed = Installer { run, variables }.install(system.platform()?).await;
    let removed = host.remove(WORKSPACE).await;
    installed.and(removed.map_err(Problem::from))?;
    os::find_agent(host).await?.ok_or_else(|| {
        failed(
            "openvox-agent is installed, but /opt/puppetlabs/puppet/bin/puppet is missing. Reinstall it on the host.",
        )
    })
}

struct Installer<'a> {
    run: &'a Run<'a>,
    variables: &'a BTreeMap<String, String>,
}

impl Installer<'_> {
    async fn install(&self, platform: &Platform) -> Result<(), Problem> {
        let host = self.run.node.host;
        let has_dnf = host.exists("/usr/bin/dnf").await?;
        let recipe = Recipe { platform, overlay: &self.run.task.inputs.overlay, has_dnf };
        host.make_directory(WORKSPACE, 0o755).await?;
        let key = self.signing_key(&recipe).await?;
        if let Some(words) = recipe.install_tar()
            && !(host.exists("/usr/bin/tar").await? || host.exists("/bin/tar").await?)
        {
            self.succeed(words).await?;
        }
        let steps = recipe.steps(key);
        for directory in &steps.directories {
            host.make_directory(directory, 0o755).await?;
        }
        for (path, file) in &steps.files {
            host.write(path, file).await?;
        }
        for words in steps.commands {
            self.succeed(words).await?;
        }
        // It fails where the package has no such unit, which is as good.
        self.execute(["systemctl", "disable", "--now", "puppet.service"].map(String::from).into()).await.map(drop)
    }

    async fn signing_key(&self, recipe: &Recipe<'_>) -> Result<HostFile, Problem> {
        let source = recipe.key();
        if source.contains("-----BEGIN PGP") {
            return Ok(HostFile::public(format!("{}\n", source.replace('\r', "").trim())));
        }
        if source.starts_with("http://") {
            return Err(failed(
                "A signing key that comes over http:// proves nothing. Put the key in openvox.signingKey.",
            ));
        }
        let path = format!("{WORKSPACE}/download");
        self.succeed(recipe.download(&source, &path)).await?;
        let key = self.run.node.host.read(&path, ROOT).await?;
        key.map(|key| HostFile::public(key.content)).ok_or_else(|| failed(&format!("{source} gave no signing key.")))
    }

    /// Runs a step, again and again while another process holds the package lock.
    async fn succeed(&self, words: Vec<String>) -> Result<(), Problem> {
        let host = self.run.node.host;
        let give_up = host.now() + package_lock::WAIT.min(self.run.time_left()? / 2);
        loop {
            let Finished { exit, output } = self.execute(words.clone()).await?;
            let is_locked = exit != Exit::Code(0) && package_lock::is_named_in(&output);
            if is_locked && host.now() < give_up {
                tracing::info!("Waiting for the package manager's lock");
                host.wait(RETRY_AFTER).await;
                continue;
            }
            tracing::info!("{output}");
            let lower_case = output.to_lowercase();
            let reason = match exit {
                Exit::Code(0) => return Ok(()),
                _ if is_locked => Reason::PackageLock,
                Exit::TimedOut => Reason::PackageDownload,
                _ if UNREACHABLE.iter().any(|words| lower_case.contains(words)) => Reason::PackageDownload,
                _ => Reason::AgentInstallFailed,
            };
            let how = if exit == Exit::TimedOut { "passed the deadline" } else { "failed" };
            let message = format!("Cannot install openvox-agent: {} {how}: {}", words[0], last_words(&output));
            return Err(Problem::new(reason, message));
        }
    }

    async fn execute(&self, words: Vec<String>) -> Result<Finished, Problem> {
        let mut environment = self.variables.clone();
        // The waiting is done here, the same way for every package manager.
        environment.remove("ZYPP_LOCK_TIMEOUT");
        self.run.node.host.execute(&Command { words, environment, time_limit: self.run.time_left()? }).await
    }
}

/// The last lines that speak of a failure or, if none does, the last of all.
fn last_words(output: &str) -> String {
    let mut lines: Vec<_> = output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let tells_why = |line: &&str| {
        let line = line.to_lowercase();
        line.starts_with("e: ")
            || ["error", "fail", "not found", "depends", "lock"].iter().any(|word| line.contains(word))
    };
    if lines.iter().any(tells_why) {
        lines.retain(tells_why);
    }
    lines[lines.len().saturating_sub(3)..].join(" ")
}

fn failed(message: &str) -> Problem {
    Problem::new(Reason::AgentInstallFailed, message)
}
