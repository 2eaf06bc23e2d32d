//! Root filesystems made from Debian's packages.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::prerequisites;
use crate::process::Capture;

/// The release whose packages are used, whichever the machine runs.
pub const SUITE: &str = "trixie";

/// Writes a tar archive of a minimal system with `packages` installed.
pub fn install(sh: &Shell, packages: &[&str], archive: &Path) -> Result<()> {
    bootstrap(sh, "minbase", packages, archive)
}

/// Unpacks `packages` and their dependencies into a new directory, running none of their scripts.
pub fn unpack(sh: &Shell, packages: &[&str], directory: &Path) -> Result<()> {
    // By way of an archive, so that the files are ours also when mmdebstrap maps user ids.
    let archive = directory.with_extension("tar");
    bootstrap(sh, "extract", packages, &archive)?;
    sh.create_dir(directory)?;
    cmd!(sh, "tar -xf {archive} -C {directory} --exclude ./dev").text()?;
    Ok(sh.remove_path(archive)?)
}

fn bootstrap(sh: &Shell, variant: &str, packages: &[&str], archive: &Path) -> Result<()> {
    prerequisites::program(sh, "mmdebstrap", "sudo apt-get install mmdebstrap")?;
    let packages = packages.join(",");
    let mirror = mirror(sh);
    let unwanted = ["doc", "locale", "man"].map(|name| format!("--dpkgopt=path-exclude=/usr/share/{name}/*"));
    cmd!(sh, "mmdebstrap --variant={variant} --include={packages} {unwanted...} {SUITE} {archive} {mirror...}")
        .text()
        .map(drop)
}

/// The Debian mirror that the machine uses; without one, mmdebstrap takes its default.
fn mirror(sh: &Shell) -> Option<String> {
    let query = ["--format", "$(REPO_URI)", "Label: Debian"];
    let mirrors = cmd!(sh, "apt-get indextargets {query...}").text().ok()?;
    mirrors.lines().next().map(str::to_owned)
}
