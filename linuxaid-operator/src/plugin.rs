//! The kubectl plugin: from a command line to an exit code.

mod access;
mod arguments;
mod completion;
pub(crate) mod error;
mod logs;
mod node;
mod plan;
mod progress;
pub(crate) mod release;
mod revoke;
mod run;
pub(crate) mod screen;
mod status;
mod steer;
mod values;
pub(crate) mod wording;

use std::{io::ErrorKind, process::ExitCode};

use clap::Parser;
use linuxaid_core::view::change_plan::Verdict;
use linuxaid_core::view::revocation::{InvalidKeys, is_private_key};

use self::arguments::{Arguments, ClusterCommand, Command};
use self::screen::{BAD, Screen, styled};
use self::{error::Error, release::Release};
use crate::dashboard;

/// Runs the command that the process was given.
pub async fn main() -> ExitCode {
    let result = match completion::words_from_kubectl() {
        Some(words) => completion::candidates(&words).print().map(|()| ExitCode::SUCCESS),
        // clap would quote it.
        None if std::env::args_os().any(|word| is_private_key(&word.to_string_lossy())) => {
            Err(Error::InvalidKeys("the command line".to_owned(), InvalidKeys::Private))
        }
        None => match Arguments::try_parse() {
            Ok(arguments) => execute(arguments).await,
            // clap would exit with 2, which means pending changes here.
            Err(usage) => usage.print().map(|()| u8::from(usage.use_stderr()).into()).map_err(Error::Output),
        },
    };
    result.unwrap_or_else(|error| {
        if !matches!(&error, Error::Output(cause) if cause.kind() == ErrorKind::BrokenPipe) {
            Screen::default().item(styled(BAD, "error: "), error).print_to_stderr();
        }
        ExitCode::FAILURE
    })
}

async fn execute(Arguments { connection, command }: Arguments) -> Result<ExitCode, Error> {
    let command = match command {
        Command::Cluster(command) => command,
        Command::Validate(files) => return values::validate(&files).map(|()| ExitCode::SUCCESS),
        Command::Explain(arguments) => return values::explain(&arguments).map(|()| ExitCode::SUCCESS),
        Command::Completion { shell } => return completion::script(shell).map(|()| ExitCode::SUCCESS),
    };
    let release = Release::find(&connection).await?;
    match command {
        ClusterCommand::Plan(arguments) => return plan::show(&release, &arguments).await.map(exit_code),
        ClusterCommand::Run(arguments) => return run::request(&release, &arguments).await.map(exit_code),
        ClusterCommand::Revoke(arguments) => return revoke::revoke(&release, &arguments).await,
        ClusterCommand::Unrevoke { keys } => revoke::unrevoke(&release, &keys).await,
        ClusterCommand::Status(arguments) => status::show(&release, &arguments).await,
        ClusterCommand::Approve { revision, pool } => steer::approve(&release, revision, pool.as_deref()).await,
        ClusterCommand::Pause(target) => steer::pause(&release, &target).await,
        ClusterCommand::Resume(target) => steer::resume(&release, &target).await,
        ClusterCommand::Logs { node, follow } => logs::show(&release, &node, follow).await,
        ClusterCommand::History { node, output } => node::history(&release, &node, output.format).await,
        ClusterCommand::Access(arguments) => access::show(&release, &arguments).await,
        ClusterCommand::Dashboard { port } => dashboard::serve(release, port).await,
    }
    .map(|()| ExitCode::SUCCESS)
}

fn exit_code(verdict: Verdict) -> ExitCode {
    match verdict {
        Verdict::NoChanges => ExitCode::SUCCESS,
        Verdict::Changes => ExitCode::from(2),
        Verdict::Incomplete => ExitCode::FAILURE,
    }
}
