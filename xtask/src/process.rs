//! Running other programs, waiting for them, and showing progress.

use std::fs::File;
use std::io::Write;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use xshell::Cmd;

/// Runs a command silently; its output is shown only as part of an error.
pub trait Capture: Sized {
    /// The command's standard output, without trailing white space.
    fn text(self) -> Result<String>;

    /// Whether the command succeeds.
    fn succeeds(self) -> bool {
        self.text().is_ok()
    }

    /// The command's standard output, parsed as JSON.
    fn json<T: DeserializeOwned>(self) -> Result<T> {
        Ok(serde_json::from_str(&self.text()?)?)
    }
}

impl Capture for Cmd<'_> {
    fn text(self) -> Result<String> {
        let command = self.to_string();
        let output = self.quiet().ignore_status().output()?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            bail!("`{command}` failed ({})\n{stdout}{stderr}", output.status);
        }
        Ok(stdout.trim_end().to_owned())
    }
}

/// Announces a long step on standard error, runs it, and says how long it took.
pub fn step<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    eprintln!("==> {name}");
    std::io::stderr().flush()?;
    let start = Instant::now();
    let value = work().with_context(|| format!("{name} failed"))?;
    eprintln!("    done in {:.0} s", start.elapsed().as_secs_f64());
    Ok(value)
}

/// Repeats `attempt` until it succeeds; after `patience` its last error is returned.
pub fn retry<T>(what: &str, patience: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + patience;
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(300)),
            result => {
                return result.with_context(|| format!("waited {patience:?} for {what}"));
            }
        }
    }
}

/// A child process that ends with its owner.
pub struct Process(pub(crate) Child);

impl Process {
    /// Starts `command` with its output in the file `log`.
    pub fn start(mut command: Command, log: &Path) -> Result<Self> {
        let log = File::create(log)?;
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
        Ok(Self(child.with_context(|| format!("cannot start {:?}", command.get_program()))?))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            self.0.wait().ok();
        }
    }
}

/// Ports on loopback that nothing listens on.
pub fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let listeners = (0..N).map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<Vec<_>, _>>()?;
    let addresses = listeners.iter().map(TcpListener::local_addr).collect::<Result<Vec<_>, _>>()?;
    Ok(std::array::from_fn(|index| addresses[index].port()))
}
