//! What must be on the machine before a task can run, and how to get it there.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::process::{Capture, step};

/// Debian packages that building our programs and their images needs.
pub const BUILD: &[&str] = &["binutils", "ca-certificates", "gcc", "libssl-dev", "pkg-config", "util-linux"];
/// Debian packages that the test cluster needs.
pub const CLUSTER: &[&str] = &["debian-archive-keyring", "git", "mmdebstrap", "openssl"];
/// Debian packages that the linters, the adapter tests and the scenarios need.
#[rustfmt::skip]
pub const CHECKS: &[&str] = &[
    "chromium",
    "openssh-client",
    "openssh-server",
    "rubocop",
    "shellcheck",
    "tinyproxy-bin",
];

/// Installs the missing Debian packages if we are root, and otherwise says how to.
///
/// On a machine without dpkg nothing is checked; a program that is missing is named when it is run.
pub fn install(sh: &Shell, packages: &[&str]) -> Result<()> {
    let format = "${db:Status-Status} ${Package}\n";
    let Ok(known) = cmd!(sh, "dpkg-query --show --showformat {format}").text() else {
        return Ok(());
    };
    let missing: Vec<&str> = packages
        .iter()
        .copied()
        .filter(|package| !known.lines().any(|line| line.strip_prefix("installed ") == Some(package)))
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    ensure!(cmd!(sh, "id -u").text()? == "0", "packages are missing; install them with: sudo apt-get install {names}");
    step(&format!("Installing {names}"), || {
        // A broken third-party source must not stop us; the install fails if Debian's is broken.
        cmd!(sh, "apt-get update").succeeds();
        cmd!(sh, "apt-get install --yes --no-install-recommends {missing...}")
            .env("DEBIAN_FRONTEND", "noninteractive")
            .text()
            .map(drop)
    })
}

/// Fails unless a Docker engine answers.
pub fn docker(sh: &Shell) -> Result<()> {
    cmd!(sh, "docker version").text().map(drop).context(
        "Docker is needed: install it (sudo apt-get install docker.io), start it, \
         and join the group `docker`",
    )
}

/// Fails unless `program` is on the PATH; `remedy` says how to install it.
pub fn program(sh: &Shell, program: &str, remedy: &str) -> Result<()> {
    let path = sh.var_os("PATH").unwrap_or_default();
    ensure!(
        std::env::split_paths(&path).any(|directory| directory.join(program).is_file()),
        "`{program}` is not on the PATH: {remedy}"
    );
    Ok(())
}
