use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let result = xtask::cli::Task::parse().run();
    result.inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
