//! The real operator as a process, started as the chart's Deployment would start it.

use std::{
    io::{Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::{Command, ExitStatus},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{ControlPlane, NAMESPACE, PATIENCE, Process, RELEASE, Relay};
use crate::process::retry;

/// An operator. Dropping it kills it.
pub struct OperatorProcess {
    process: Process,
    log: PathBuf,
}

impl OperatorProcess {
    /// Runs `command`, which starts the operator's binary, as the pod `name`.
    pub fn start(plane: &ControlPlane, relay: &Relay, name: &str, mut command: Command) -> Result<Self> {
        command.env("KUBECONFIG", relay.kubeconfig()).env("NO_PROXY", "127.0.0.1");
        command.args(["--namespace", NAMESPACE, "--fullname", RELEASE, "--pod-name", name]);
        command.args(["--log-format=json", "--listen=127.0.0.1:0"]);
        let log = plane.path(&format!("{name}.log"));
        Ok(Self { process: Process::start(command, &log)?, log })
    }

    /// Its log so far.
    pub fn log(&self) -> Result<String> {
        Ok(std::fs::read_to_string(&self.log)?)
    }

    /// Waits for the line of its log whose message holds `text`.
    pub fn logged(&self, text: &str) -> Result<Value> {
        retry(&format!("the operator to log {text:?}"), PATIENCE, || {
            let log = self.log()?;
            let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let line = lines.find(|line| line["message"].as_str().is_some_and(|message| message.contains(text)));
            line.with_context(|| format!("its log is:\n{log}"))
        })
    }

    /// One of its pages, which must answer with 200.
    pub fn page(&self, path: &str) -> Result<String> {
        let started = self.logged("started")?;
        fetch(started["address"].as_str().context("it logged no address")?, path)
    }

    /// Sends it a signal, such as `TERM`.
    pub fn signal(&self, name: &str) -> Result<()> {
        let id = self.process.0.id().to_string();
        ensure!(Command::new("sh").args(["-c", "kill -s $0 $1", name, &id]).status()?.success(), "it has ended");
        Ok(())
    }

    /// Waits for its end.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        retry("the operator to end", PATIENCE, || self.process.0.try_wait()?.context("it still runs"))
    }
}

/// Reads a page of a server on this machine, which must answer with 200.
pub fn fetch(address: &str, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let (head, body) = response.split_once("\r\n\r\n").context("the answer has no head")?;
    ensure!(head.split(' ').nth(1) == Some("200"), "{path} answered {response}");
    Ok(body.to_owned())
}
