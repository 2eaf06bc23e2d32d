//! Asks one of the host's programs a question, as a child of this pod.

use std::{io, process::Stdio};

use linuxaid_core::ports::host::{Command, Exit, Finished};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::service::PATH;

/// A program that writes more fails, because its pipe closes.
const MAX_OUTPUT_BYTES: u64 = 16 << 20;
const NOT_STARTED: i32 = 127;
const KILLED: i32 = 137;

pub(super) async fn run(command: &Command) -> Finished {
    match tokio::time::timeout(command.time_limit, ask(command)).await {
        Ok(Ok(finished)) => finished,
        Ok(Err(error)) => Finished { exit: Exit::Code(NOT_STARTED), output: format!("nsenter: {error}") },
        Err(_) => Finished { exit: Exit::TimedOut, output: String::new() },
    }
}

async fn ask(command: &Command) -> io::Result<Finished> {
    let mut nsenter = tokio::process::Command::new("nsenter");
    nsenter.env_clear().env("PATH", PATH).env("LC_ALL", "C").envs(&command.environment).kill_on_drop(true);
    // sudo's rules depend on the host's name and addresses.
    nsenter.args(["--target", "1", "--mount", "--uts", "--net", "--"]).args(&command.words);
    let mut child = nsenter.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (output, errors) = tokio::try_join!(text(child.stdout.take()), text(child.stderr.take()))?;
    let code = child.wait().await?.code().unwrap_or(KILLED);
    Ok(Finished { exit: Exit::Code(code), output: if code == 0 { output } else { output + &errors } })
}

async fn text(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    pipe.expect("it was piped").take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
