//! The real plugin as a process.

use std::{
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};

use crate::{loopback::fetch, process::Process};

/// The plugin's binary, and the cluster that it talks to.
pub struct Plugin {
    /// The binary.
    pub binary: PathBuf,
    /// Its `KUBECONFIG`.
    pub kubeconfig: PathBuf,
}

/// How a command ended.
#[derive(Debug)]
pub struct Answer {
    /// Its exit code.
    pub code: i32,
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
}

/// A command that goes on until it is dropped.
pub struct Running {
    _process: Process,
    output: BufReader<ChildStdout>,
}

/// A dashboard that is served until it is dropped.
pub struct Dashboard {
    /// Its host and port, such as `127.0.0.1:1234`.
    pub address: String,
    /// The first part of every page's path.
    pub token: String,
    _server: Running,
}

impl Plugin {
    /// Pairs a binary with a cluster.
    pub fn new(binary: impl AsRef<Path>, kubeconfig: impl AsRef<Path>) -> Self {
        Self { binary: binary.as_ref().to_owned(), kubeconfig: kubeconfig.as_ref().to_owned() }
    }

    /// The command for a line of arguments, none of which holds a space. It inherits no proxy and no colours.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(line.split(' ')).env_clear().env("KUBECONFIG", &self.kubeconfig).stdin(Stdio::null());
        command
    }

    /// Runs a command to its end.
    pub fn run(&self, line: &str) -> Result<Answer> {
        let output = self.command(line).output()?;
        let code = output.status.code().context("a signal ended the plugin")?;
        Ok(Answer { code, out: String::from_utf8(output.stdout)?, err: String::from_utf8(output.stderr)? })
    }

    /// The output of a command that must exit with `code`.
    pub fn expect(&self, code: i32, line: &str) -> Result<String> {
        let Answer { code: actual, out, err } = self.run(line)?;
        ensure!(actual == code, "`kubectl linuxaid {line}` exited with {actual}, not {code}:\n{out}{err}");
        Ok(out)
    }

    /// Starts a command that does not end by itself.
    pub fn start(&self, line: &str) -> Result<Running> {
        let mut process = self.command(line).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(process.stdout.take().context("there is no pipe")?);
        Ok(Running { _process: Process(process), output })
    }

    /// Starts the dashboard on a free port.
    pub fn dashboard(&self) -> Result<Dashboard> {
        let mut server = self.start("dashboard --port 0")?;
        let line = server.line_with("http://")?;
        let [_, _, address, token, ""] = Vec::from_iter(line.split('/'))[..] else {
            bail!("the dashboard printed no address: {line}");
        };
        Ok(Dashboard { address: address.to_owned(), token: token.to_owned(), _server: server })
    }
}

impl Dashboard {
    /// The URL of a page, such as `/plan`.
    pub fn url(&self, page: &str) -> String {
        format!("http://{}/{}{page}", self.address, self.token)
    }

    /// Reads a page, which must answer with 200.
    pub fn page(&self, page: &str) -> Result<String> {
        fetch(&self.address, &format!("/{}{page}", self.token))
    }
}

impl Running {
    /// Reads the output up to the next line that holds `text`.
    pub fn line_with(&mut self, text: &str) -> Result<String> {
        let mut lines = (&mut self.output).lines().map_while(Result::ok);
        lines.find(|line| line.contains(text)).with_context(|| format!("the plugin ended without printing {text:?}"))
    }
}
