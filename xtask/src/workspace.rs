//! Where things are: the checkout, the cache, and a shell with our tools on its PATH.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use linuxaid_core::hash::ShortHash;
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

use crate::process::Capture;

/// The root of the checkout.
pub fn root() -> PathBuf {
    // The variable at run time wins, as checkouts can share a target directory.
    let xtask = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&xtask).ancestors().nth(1).into_iter().collect()
}

/// The directory for tools, images and the cluster's state, shared by all checkouts.
pub fn cache() -> Result<PathBuf> {
    let user_cache = env::var_os("XDG_CACHE_HOME")
        .filter(|directory| !directory.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("set HOME or XDG_CACHE_HOME")?;
    let cache = user_cache.join("linuxaid-agents");
    std::fs::create_dir_all(&cache)?;
    Ok(cache)
}

/// A shell in the root of the checkout.
pub fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    Ok(sh)
}

/// Puts `directory` first on the shell's PATH.
pub fn prepend_path(sh: &Shell, directory: &Path) -> Result<()> {
    let path = sh.var_os("PATH").unwrap_or_default();
    let directories = std::iter::once(directory.to_owned()).chain(env::split_paths(&path));
    sh.set_var("PATH", env::join_paths(directories)?);
    Ok(())
}

/// Cargo, without the variables that describe xtask: build scripts would see them as a change.
pub fn cargo(sh: &Shell) -> Cmd<'_> {
    env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        .fold(cmd!(sh, "cargo").quiet(), Cmd::env_remove)
}

/// Cargo's target directory.
pub fn target_directory(sh: &Shell) -> Result<PathBuf> {
    let metadata: Value = cargo(sh).args(["metadata", "--no-deps", "--format-version=1"]).json()?;
    let directory = metadata["target_directory"].as_str();
    Ok(directory.context("cargo named no target directory")?.into())
}

/// Waits for this user's turn at `name`, which lasts until the file is dropped.
pub fn lock(name: &str) -> Result<File> {
    let file = File::create(cache()?.join(format!("{name}.lock")))?;
    if file.try_lock().is_err() {
        eprintln!("==> Waiting for another xtask to finish with the {name}");
        file.lock()?;
    }
    Ok(file)
}

/// A short hash that names what is built from `inputs`.
pub fn fingerprint(inputs: &[&str]) -> String {
    ShortHash::of_bytes(inputs.join("\0")).to_string()
}
