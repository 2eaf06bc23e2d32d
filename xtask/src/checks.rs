//! Everything that CI checks, cheapest first.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use xshell::{Shell, cmd};

use crate::cluster::Source;
use crate::process::{Capture, step};
use crate::tally::Tally;
use crate::{codegen, e2e, embedding, layers, prerequisites, tools, workspace};

/// What the core may depend on. None of these does I/O or reads a clock with the features that it uses.
const PURE_CRATES: &[&str] = &[
    "aho-corasick",
    "async-trait",
    "base64",
    "futures",
    "hmac",
    "ipnet",
    "jiff",
    "mockall",
    "schemars",
    "secrecy",
    "serde",
    "serde-saphyr",
    "serde_json",
    "sha1",
    "sha2",
    "ssh-key",
    "strsim",
    "thiserror",
    "tracing",
    "wildmatch",
    "yaml_serde",
];
/// What must not come in through those either.
const IO_CRATES: &[&str] = &["git2", "hyper", "k8s-openapi", "kube", "mio", "rustix", "tokio"];

type Check = fn(&Shell) -> Result<()>;

const CHECKS: &[(&str, Check)] = &[
    ("rustfmt", |sh| cargo(sh, "fmt --all --check")),
    ("shellcheck", shellcheck),
    ("rubocop", rubocop),
    ("oxlint", oxlint),
    ("generated files", |_| codegen::run(true)),
    ("helm lint", |sh| cmd!(sh, "helm lint --strict chart --set certname=lint.example").text().map(drop)),
    ("the core does no I/O", core_is_pure),
    ("the core's layers", layers::check),
    ("clippy", |sh| cargo(sh, "clippy --workspace --all-targets --locked -- --deny warnings")),
    ("a crate outside the checkout embeds the core", embedding::check),
];

/// Runs every check, test and scenario, also after one has failed.
pub fn run(source: Source) -> Result<()> {
    let sh = &workspace::shell()?;
    prerequisites::docker(sh)?;
    prerequisites::install(sh, &[prerequisites::BUILD, prerequisites::CLUSTER, prerequisites::CHECKS].concat())?;
    tools::install(sh)?;
    let mut tally = Tally::default();
    for (name, check) in CHECKS {
        attempt(&mut tally, name, |_| check(sh));
    }
    attempt(&mut tally, "unit, adapter and doc tests", |tally| tests(sh, tally));
    attempt(&mut tally, "scenarios", |tally| e2e::run_into(tally, source, &[], false));
    tally.conclude()
}

fn attempt(tally: &mut Tally, name: &str, check: impl FnOnce(&mut Tally) -> Result<()>) {
    let result = step(name, || check(tally));
    tally.record(name, result.inspect_err(|error| eprintln!("{error:#}")).is_ok());
}

fn tests(sh: &Shell, tally: &mut Tally) -> Result<()> {
    let mut test = Command::from(workspace::cargo(sh).args(["test", "--workspace", "--locked", "--no-fail-fast"]));
    let mut child = test.stdout(Stdio::piped()).spawn()?;
    for line in BufReader::new(child.stdout.take().context("the output is piped")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        println!("{line}");
        tally.record_test_line(&line);
    }
    ensure!(child.wait()?.success(), "`cargo test` failed");
    Ok(())
}

fn cargo(sh: &Shell, arguments: &str) -> Result<()> {
    Ok(workspace::cargo(sh).args(arguments.split(' ')).run()?)
}

fn shellcheck(sh: &Shell) -> Result<()> {
    let scripts = sources(sh, ".sh", &["/sh", "bash"])?;
    cmd!(sh, "shellcheck {scripts...}").text().map(drop)
}

fn rubocop(sh: &Shell) -> Result<()> {
    let scripts = sources(sh, ".rb", &["ruby"])?;
    cmd!(sh, "rubocop --lint --force-default-config --cache false {scripts...}").text().map(drop)
}

fn oxlint(sh: &Shell) -> Result<()> {
    let scripts = sources(sh, ".js", &[])?;
    cmd!(sh, "oxlint --deny-warnings {scripts...}").text().map(drop)
}

/// The checkout's files whose name has `extension`, or whose `#!` line ends in one of `interpreters`.
fn sources(sh: &Shell, extension: &str, interpreters: &[&str]) -> Result<Vec<String>> {
    let files = cmd!(sh, "git ls-files --cached --others --exclude-standard").text()?;
    let is_script = |text: String| {
        let first = text.lines().next().unwrap_or_default();
        first.starts_with("#!") && interpreters.iter().any(|interpreter| first.ends_with(interpreter))
    };
    let is_source = |file: &&str| file.ends_with(extension) || sh.read_file(file).is_ok_and(is_script);
    Ok(files.lines().filter(is_source).map(str::to_owned).collect())
}

fn core_is_pure(sh: &Shell) -> Result<()> {
    let tree = "tree --package linuxaid-core --all-features --edges normal --prefix depth --format";
    let tree = workspace::cargo(sh).args(tree.split(' ')).arg(" {p}").text()?;
    check_dependencies(&tree)
}

/// Checks the lines `DEPTH NAME VERSION` of the core's dependency tree.
fn check_dependencies(tree: &str) -> Result<()> {
    for line in tree.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            [_, name, ..] if IO_CRATES.contains(&name) => bail!("linuxaid-core depends on {name}, which does I/O"),
            ["1", name, ..] if !PURE_CRATES.contains(&name) => {
                bail!("linuxaid-core depends on {name}; if that does no I/O, add it to PURE_CRATES in {}", file!())
            }
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::check_dependencies;

    #[test]
    fn the_core_may_gain_no_unknown_dependency_and_no_runtime() {
        let pure = "0 linuxaid-core v0.1.0\n1 serde v1.0.0\n2 serde_core v1.0.0";
        assert!(check_dependencies(pure).is_ok());
        assert!(check_dependencies(&format!("{pure}\n1 ureq v3.0.0")).is_err());
        assert!(check_dependencies(&format!("{pure}\n3 tokio v1.0.0")).is_err());
    }
}
