//! The first stage of a run: taking the host, and giving it an agent, directories, a certificate and keys.

use std::collections::BTreeMap;

use super::{Run, Task, certificate, data, install, missing, network, os::System, paths};
use crate::model::outcome::Outcome;
use crate::model::reason::{Problem, Reason};
use crate::ports::host::{HostFile, Lock};
use crate::ports::{git::GitAccess, puppet::Agent};

/// A host on which Puppet can run.
pub(super) struct Prepared {
    pub agent: Agent,
    /// Puppet's environment variables.
    pub variables: BTreeMap<String, String>,
    pub git_access: GitAccess,
}

/// Takes the host's lock.
pub(super) async fn lock(run: &Run<'_>) -> Result<(), Problem> {
    let host = run.node.host;
    // Half of the time at most, so that the run itself is not cut short.
    let wait = run.time_left()? / 2;
    if host.lock(wait).await? == Lock::Busy {
        return Err(Problem::new(
            Reason::HostBusy,
            format!("Another run still held the host after {} s.", wait.as_secs()),
        ));
    }
    Ok(())
}

pub(super) async fn host(run: &Run<'_>, system: &System, outcome: &mut Outcome) -> Result<Prepared, Problem> {
    let (host, Task { inputs, secrets, .. }) = (run.node.host, run.task);
    let certificate = certificate::check(run, outcome)?;
    if let Some(name) = inputs.overlay.secrets.git.as_ref().filter(|_| secrets.git.is_empty()) {
        return Err(missing("controlRepo.secretName", name, "token or ssh-privatekey"));
    }
    for (directory, mode) in paths::Layout::ON_NODE.directories() {
        host.make_directory(&directory, mode).await?;
    }
    let variables = network::prepare(host, &inputs.overlay.network).await?;
    let agent = install::ensure_agent(run, system, &variables).await?;
    if let Some(certificate) = certificate {
        certificate.install(host, &inputs.program.certname).await?;
    }
    host.write(paths::OPEN_SOURCE_MARKER, &HostFile::public("")).await?;
    data::install_eyaml_keys(host, run.task).await?;
    for directory in [paths::CONFDIR, paths::EXTERNAL_FACTS] {
        if !host.exists(directory).await? {
            host.make_directory(directory, 0o755).await?;
        }
    }
    Ok(Prepared { agent, variables, git_access: GitAccess::new(&inputs.overlay, &secrets.git) })
}
