//! Checks that a crate outside the checkout can build on `linuxaid-core`, by running the core's example as one.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::process::Capture;
use crate::workspace;

/// Builds against the output of `cargo package`, and against the last commit through a git URL.
pub fn check(sh: &Shell) -> Result<()> {
    let (checkout, scratch) = (sh.current_dir(), sh.create_temp_dir()?);
    let (scratch, version) = (scratch.path(), env!("CARGO_PKG_VERSION"));
    let package = ["package", "--package=linuxaid-core", "--no-verify", "--allow-dirty", "--locked", "--target-dir"];
    workspace::cargo(sh).args(package).arg(scratch).text()?;
    cmd!(sh, "tar --extract --directory {scratch} --file {scratch}/package/linuxaid-core-{version}.crate").text()?;
    let unpacked = scratch.join(format!("linuxaid-core-{version}"));
    let target = workspace::cache()?.join("embedding");

    for source in [format!("path = {unpacked:?}"), format!("git = \"file://{}\"", checkout.display())] {
        let manifest = format!(
            "[package]\nname = \"embedder\"\nedition = \"2024\"\n\n[profile.dev]\ndebug = false\n\n[dependencies]\n\
             linuxaid-core = {{ {source} }}\nasync-trait = \"0.1\"\nfutures = \"0.3\"\n\
             jiff = {{ version = \"0.2\", default-features = false }}\n"
        );
        let embedder = scratch.join("embedder");
        sh.write_file(embedder.join("Cargo.toml"), manifest)?;
        sh.write_file(embedder.join("src/main.rs"), sh.read_file(unpacked.join("examples/dry_run.rs"))?)?;
        // The versions that we test with, so that a new release of a dependency cannot fail this check.
        sh.copy_file("Cargo.lock", &embedder)?;
        let _inside = sh.push_dir(embedder);
        let plan = workspace::cargo(sh).args(["run", "--target-dir"]).arg(&target).text()?;
        let is_a_rollout =
            plan.starts_with("minute  0: node-00\nminute  2: node-01 node-02\n") && plan.ends_with("rolled out");
        ensure!(is_a_rollout, "with {source}, the example printed:\n{plan}");
    }
    Ok(())
}
