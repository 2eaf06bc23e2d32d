//! What a Job's pod gives its agent, and what the agent leaves there.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use linuxaid_core::assignment::{Briefing, Mode};
use linuxaid_core::inputs::{AccessInputs, pod};
use linuxaid_core::outcome::{Outcome, wire};
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::run::{self, NodePorts, Secrets, Task, paths};
use linuxaid_core::{mask::Mask, ports::cluster::SecretData};

use crate::host::{Lane, NsenterHost};
use crate::{certificate, git::Git2, log, puppet::HostPuppet};

const NOT_A_JOB: &str = "this program only runs in a Job that the linuxaid-agents operator starts; nothing was done";
const MISMATCH: &str = "check that the agent's image matches the chart";
const UNPRIVILEGED: &str = "the pod must be privileged and have hostPID";

/// Does the work that this pod was started for. Anywhere else it fails before it touches anything.
pub async fn run() -> Result<ExitCode> {
    let inputs = fs::read(Path::new(pod::INPUTS_DIRECTORY).join(pod::INPUTS_KEY)).context(NOT_A_JOB)?;
    let (run, mode, outcome) = if let Ok(run) = std::env::var(pod::ACCESS_VARIABLE) {
        let run =
            serde_json::from_value(run.into()).with_context(|| format!("the run's id is unreadable; {MISMATCH}"))?;
        (run, Mode::Report, start_access_only(&inputs).await)
    } else {
        let briefing = std::env::var(pod::BRIEFING_VARIABLE).ok().context(NOT_A_JOB)?;
        let briefing: Briefing =
            serde_json::from_str(&briefing).with_context(|| format!("the briefing is unreadable; {MISMATCH}"))?;
        (briefing.run, briefing.mode, start(briefing, &inputs).await)
    };
    let outcome = outcome
        .unwrap_or_else(|error| Problem::new(Reason::HostError, format!("The agent cannot start: {error:#}.")).into());
    let result = wire::encode(run, mode, &outcome);
    writeln!(io::stdout(), "{}", result.log.trim_end()).unwrap_or_default();
    fs::write(pod::TERMINATION_MESSAGE, result.message).context("cannot write the termination message")?;
    Ok(result.exit_code.into())
}

fn enter(lane: Lane) -> Result<NsenterHost> {
    let namespace = |process| fs::read_link(format!("/proc/{process}/ns/mnt")).context(UNPRIVILEGED);
    ensure!(namespace("1")? != namespace("self")?, "{UNPRIVILEGED}");
    NsenterHost::enter(lane).context(UNPRIVILEGED)
}

async fn start_access_only(inputs: &[u8]) -> Result<Outcome> {
    let inputs: AccessInputs =
        serde_json::from_slice(inputs).with_context(|| format!("the inputs are unreadable; {MISMATCH}"))?;
    let host = enter(Lane::Access)?;
    // What it has to say of the host is in its outcome, which is masked.
    log::start(Mask::new([]));
    let verb = if inputs.removes { "remove" } else { "look for" };
    tracing::info!("Access-only work, without Puppet. Revoked keys to {verb}: {}", inputs.revoked_keys.len());
    Ok(run::access_only(&host, &inputs).await)
}

async fn start(briefing: Briefing, inputs: &[u8]) -> Result<Outcome> {
    let task = read_task(briefing, inputs)?;
    let host = enter(Lane::Run)?;
    log::start(task.mask());
    let Briefing { node, pool, mode, revision, .. } = &task.briefing;
    tracing::info!(
        "{mode:?} run on {node}: pool {pool}, revision {revision}, commit {}",
        task.inputs.program.code.repo.commit
    );

    let (git, puppet) = (Git2::new(paths::GIT_CACHE.into(), paths::ENVIRONMENTS.into()), HostPuppet::new(&host));
    let node = NodePorts { host: &host, git: &git, puppet: &puppet, read_certificate: certificate::read };
    Ok(run::on_node(node, &task).await)
}

fn read_task(briefing: Briefing, inputs: &[u8]) -> Result<Task> {
    Ok(Task {
        briefing,
        // The parser's own words could quote a secret.
        inputs: serde_json::from_slice(inputs)
            .ok()
            .with_context(|| format!("the inputs are unreadable; {MISMATCH}"))?,
        secrets: Secrets {
            git: read_secret(pod::GIT_DIRECTORY)?,
            certificate: read_secret(pod::CERTIFICATE_DIRECTORY)?,
            eyaml: read_secret(pod::EYAML_DIRECTORY)?,
        },
    })
}

/// Reads through kubelet's link to the current content, so that a rotation cannot pair a new key with an old certificate.
fn read_secret(directory: &str) -> Result<SecretData> {
    let read = || {
        let current = match fs::canonicalize(Path::new(directory).join("..data")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(SecretData::new()),
            other => other?,
        };
        let entry = |entry: io::Result<fs::DirEntry>| {
            entry.and_then(|entry| Ok((entry.file_name().to_string_lossy().into_owned(), fs::read(entry.path())?)))
        };
        fs::read_dir(current)?.map(entry).collect::<io::Result<_>>()
    };
    read().with_context(|| format!("cannot read the Secret in {directory}"))
}
