//! Runs a command as a transient systemd service, so that it neither dies with the pod nor counts against its limits.
//!
//! Its end is read from its lock and not from `systemd-run --wait`, which a restart of D-Bus would cut short.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    process::Stdio,
    time::{Duration, Instant},
};

use linuxaid_core::ports::host::{Command, Exit, FileError, Finished, HostFile, ROOT};
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::run::paths::RUNTIME;
use tokio::time::{sleep, timeout};

use super::Files;

pub(super) const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/puppetlabs/bin";
const PROPERTIES: [&str; 6] = [
    // Daemons that the command starts outlive it.
    "KillMode=process",
    "Nice=10",
    "CPUWeight=20",
    "IOWeight=20",
    "IOSchedulingClass=best-effort",
    "IOSchedulingPriority=7",
];
const START_LIMIT: Duration = Duration::from_secs(30);
/// Longer than the service takes to kill a command that ignores SIGTERM.
const STOP_LIMIT: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(25);
/// How much of the end of a command's output is kept.
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const TIMED_OUT: i32 = 124;
const KILLED: i32 = 137;

/// Whether no command runs, of this pod or of an earlier one.
pub(super) fn is_idle(files: &Files) -> Result<bool, FileError> {
    Ok(files.try_lock(&format!("{RUNTIME}/service.lock"))?.is_some())
}

pub(super) async fn execute(files: &Files, command: &Command) -> Result<Finished, Problem> {
    // No name is used twice: a daemon keeps the unit of the command that started it loaded, and a unit that systemd
    // starts after it was given up must find nothing to run.
    let unit = format!("linuxaid-{}.service", jiff::Timestamp::now().as_microsecond());
    let directory = format!("{RUNTIME}/service/{unit}");
    files.remove(&format!("{RUNTIME}/service"))?;
    files.write(&format!("{directory}/service.sh"), &HostFile::private(include_str!("service.sh")))?;
    files.write(&format!("{directory}/command"), &HostFile::private(script(command)))?;
    let started = Instant::now();
    if let Err(problem) = start(&directory, &unit, command.time_limit).await {
        files.remove(&directory)?;
        return Err(problem);
    }
    // The service makes this file once it holds its lock.
    let output = loop {
        match files.open_file(&format!("{directory}/output"), ROOT)? {
            Some(file) => break file,
            None if started.elapsed() < START_LIMIT => sleep(POLL).await,
            None => {
                files.remove(&directory)?;
                return Err(cannot_start("its service did not come up; see `journalctl --unit 'linuxaid-*'`"));
            }
        }
    };
    while !is_idle(files).unwrap_or(false) && started.elapsed() < command.time_limit + START_LIMIT + STOP_LIMIT {
        sleep(POLL).await;
    }
    let written = files.read(&format!("{directory}/exit"), ROOT).ok().flatten();
    let exit = match written.and_then(|file| file.text().trim().parse().ok()).unwrap_or(KILLED) {
        TIMED_OUT | KILLED if started.elapsed() >= command.time_limit => Exit::TimedOut,
        code => Exit::Code(code),
    };
    if let Err(error) = files.remove(&directory) {
        tracing::warn!("{error}");
    }
    Ok(Finished { exit, output: tail(output).unwrap_or_else(|error| format!("Its output cannot be read: {error}")) })
}

fn tail(mut file: File) -> io::Result<String> {
    let skipped = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_OUTPUT_BYTES)))?;
    let (mut reader, mut bytes) = (BufReader::new(file.take(MAX_OUTPUT_BYTES)), Vec::new());
    if skipped > 0 {
        // A line that was cut could hold the end of a secret, which no mask would know.
        reader.skip_until(b'\n')?;
    }
    reader.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

async fn start(directory: &str, unit: &str, time_limit: Duration) -> Result<(), Problem> {
    let mut nsenter = tokio::process::Command::new("nsenter");
    nsenter.env_clear().env("PATH", PATH).stdin(Stdio::null()).kill_on_drop(true);
    nsenter.args(["--target", "1", "--mount", "--", "systemd-run", "--quiet", "--collect", "--unit", unit]);
    nsenter.arg("--description=linuxaid-agents").args(PROPERTIES.map(|property| format!("--property={property}")));
    nsenter.args(["/bin/sh", &format!("{directory}/service.sh"), unit, &(time_limit.as_secs() + 1).to_string()]);
    match timeout(START_LIMIT, nsenter.output()).await {
        Ok(Ok(output)) if output.status.success() => Ok(()),
        Ok(Ok(output)) => Err(cannot_start(String::from_utf8_lossy(&output.stderr).trim())),
        Ok(Err(error)) => Err(cannot_start(&format!("nsenter: {error}"))),
        Err(_) => Err(cannot_start("systemd does not answer")),
    }
}

/// The command as shell text. In a file, systemd expands nothing in it and shows its environment to nobody.
fn script(command: &Command) -> String {
    let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let variables = command.environment.iter().map(|(name, value)| quote(&format!("{name}={value}")));
    let words = command.words.iter().map(|word| quote(word));
    format!("export PATH={PATH} {}\nset -- {}\n", Vec::from_iter(variables).join(" "), Vec::from_iter(words).join(" "))
}

fn cannot_start(why: &str) -> Problem {
    Problem::new(Reason::HostError, format!("Cannot start a program on the host: {why}."))
}
