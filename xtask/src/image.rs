//! Our two container images: a binary each, with the libraries that it loads and nothing else.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xshell::{Shell, cmd};

use crate::process::{Capture, step};
use crate::{prerequisites, workspace};

/// The start of both repositories' names, unless a registry is given. It is the chart's default.
pub const LOCAL_PREFIX: &str = "linuxaid-agents.invalid";
const MAX_COMPRESSED_BYTES: u64 = 30_000_000;
/// The distribution's own certificates; `/etc/ssl` also holds what was added on this machine.
const MOZILLA_CERTIFICATES: &str = "/usr/share/ca-certificates/mozilla";

/// A stage of the Dockerfile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Operator,
    Agent,
}

impl Part {
    /// The name of the stage, and the end of its repository's.
    pub fn name(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Agent => "agent",
        }
    }

    /// The programs in its image.
    pub fn programs(self, binaries: &Path) -> Vec<PathBuf> {
        match self {
            Self::Operator => vec![binaries.join("linuxaid-operator")],
            Self::Agent => vec![binaries.join("linuxaid-node"), "/usr/bin/nsenter".into()],
        }
    }
}

/// An image's name.
#[derive(Clone, Debug)]
pub struct Image {
    pub repository: String,
    pub tag: String,
}

impl Image {
    /// Builds the image of `part` in the local engine, from the programs in `binaries`.
    pub fn build(&self, sh: &Shell, part: Part, binaries: &Path) -> Result<()> {
        let scratch = tempfile::tempdir_in(workspace::cache()?)?;
        let (context, target, name) = (scratch.path(), part.name(), self.to_string());
        for other in [Part::Operator, Part::Agent] {
            // Docker's classic builder also runs the stages before the target.
            let programs = if other == part { part.programs(binaries) } else { Vec::new() };
            stage(sh, &context.join(other.name()), &programs)?;
        }
        sh.copy_file("Dockerfile", context)?;
        cmd!(sh, "docker build --quiet --target {target} --tag {name} {context}").text().map(drop)
    }
}

impl std::fmt::Display for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.repository, self.tag)
    }
}

/// The images that the chart needs.
#[derive(Clone, Debug)]
pub struct Images {
    pub operator: Image,
    pub agent: Image,
}

impl Images {
    /// The full names of both.
    pub fn names(&self) -> [String; 2] {
        [self.operator.to_string(), self.agent.to_string()]
    }

    /// The Helm values that select these images.
    pub fn values(&self) -> Value {
        let values = |image: &Image| json!({ "repository": image.repository, "tag": image.tag });
        json!({ "operator": { "image": values(&self.operator) }, "agentImage": values(&self.agent) })
    }
}

/// Compiles our programs with the dev or release profile, and returns their directory.
pub fn compile(sh: &Shell, release: bool) -> Result<PathBuf> {
    prerequisites::install(sh, prerequisites::BUILD)?;
    step("Compiling the operator, the agent and the plugin", || {
        let build = workspace::cargo(sh)
            .args(["build", "--bin=linuxaid-node", "--bin=linuxaid-operator", "--bin=kubectl-linuxaid"])
            .args(release.then_some("--release"));
        Ok(build.run()?)
    })?;
    Ok(workspace::target_directory(sh)?.join(if release { "release" } else { "debug" }))
}

/// Builds the images for release, checks their size, and pushes them if asked to.
pub fn release(registry: Option<&str>, tag: &str, push: bool) -> Result<Images> {
    let sh = &workspace::shell()?;
    prerequisites::docker(sh)?;
    let binaries = compile(sh, true)?;
    let prefix = registry.map_or(LOCAL_PREFIX, |registry| registry.trim_end_matches('/'));
    let build = |part: Part| {
        let image = Image { repository: format!("{prefix}/{}", part.name()), tag: tag.to_owned() };
        step(&format!("Building {image}"), || image.build(sh, part, &binaries)).map(|()| image)
    };
    let images = Images { operator: build(Part::Operator)?, agent: build(Part::Agent)? };
    for image in images.names() {
        let script = r#"docker save "$0" | gzip | wc -c"#;
        let bytes: u64 = cmd!(sh, "bash -o pipefail -c {script} {image}").text()?.parse()?;
        eprintln!("    {image} is {:.1} MB compressed", bytes as f64 / 1e6);
        ensure!(bytes <= MAX_COMPRESSED_BYTES, "{image} is over {MAX_COMPRESSED_BYTES} bytes");
    }
    for image in images.names().iter().filter(|_| push) {
        step(&format!("Pushing {image}"), || cmd!(sh, "docker push {image}").text())?;
    }
    Ok(images)
}

/// Lays out `directory/bin` with the stripped programs, and `directory/runtime` with what they need.
fn stage(sh: &Shell, directory: &Path, programs: &[PathBuf]) -> Result<()> {
    let bin = sh.create_dir(directory.join("bin"))?;
    let runtime = sh.create_dir(directory.join("runtime"))?;
    for program in programs {
        let stripped = bin.join(program.file_name().context("a program has a name")?);
        cmd!(sh, "strip -o {stripped} {program}").text()?;
        let linked = cmd!(sh, "ldd {program}").text()?;
        let libraries = libraries(&linked);
        cmd!(sh, "cp --dereference --parents {libraries...} {runtime}").text()?;
    }
    let mut bundle = String::new();
    let certificates = sh.read_dir(MOZILLA_CERTIFICATES);
    for certificate in certificates.context("install Debian's package ca-certificates")? {
        bundle += sh.read_file(certificate)?.trim_end();
        bundle.push('\n');
    }
    sh.write_file(runtime.join("etc/ssl/certs/ca-certificates.crt"), bundle)?;
    // The operator is not root, so the builder's umask must not decide what it can read.
    cmd!(sh, "chmod -R u=rwX,go=rX {directory}").text()?;
    cmd!(sh, "mkdir --mode 1777 {runtime}/tmp").text().map(drop)
}

/// The files in the output of `ldd`.
fn libraries(linked: &str) -> Vec<&str> {
    linked.split_whitespace().filter(|word| word.starts_with('/')).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn libraries_include_the_loader_but_not_the_vdso() {
        let linked = "\tlinux-vdso.so.1 (0x7ffe)\n\
            \tlibc.so.6 => /lib/x86_64-linux-gnu/libc.so.6 (0x7f1)\n\
            \t/lib64/ld-linux-x86-64.so.2 (0x7f2)";
        assert_eq!(super::libraries(linked), ["/lib/x86_64-linux-gnu/libc.so.6", "/lib64/ld-linux-x86-64.so.2"]);
    }
}
