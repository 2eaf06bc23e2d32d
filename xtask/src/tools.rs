//! The Kubernetes tools and linters, installed into the cache from conda-forge's and Debian's packages.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::process::{Capture, step};
use crate::{debian, prerequisites, workspace};

/// The version of Kubernetes in tests.
pub const KUBERNETES: &str = "1.34.3";

const HELM: &str = "4.2";
const OXLINT: &str = "1.2";
const FROM_CONDA: &[&str] = &[
    "helm",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-proxy",
    "kube-scheduler",
    "kubeadm",
    "kubectl",
    "kubelet",
    "oxlint",
];
/// Pairs of a package and the program that is taken from it.
const FROM_DEBIAN: &[(&str, &str)] = &[
    ("catatonit", "catatonit"),
    ("docker-registry", "docker-registry"),
    ("etcd-server", "etcd"),
    ("kind", "kind"),
    ("promtool", "promtool"),
];

/// The directory that holds the tools once they are installed.
pub fn directory() -> Result<PathBuf> {
    Ok(workspace::cache()?.join("tools/bin"))
}

/// Installs the tools unless they are there, and puts them on the shell's PATH.
pub fn install(sh: &Shell) -> Result<()> {
    let bin = directory()?;
    let stamp = bin.with_file_name("contents");
    let contents = format!("{KUBERNETES} {HELM} {OXLINT} {} {FROM_CONDA:?} {FROM_DEBIAN:?}", debian::SUITE);
    let _turn = workspace::lock("tools")?;
    if sh.read_file(&stamp).ok().as_ref() != Some(&contents) {
        step("Installing Kubernetes, Helm, kind, etcd and linters", || download(sh))?;
        sh.write_file(stamp, contents)?;
    }
    workspace::prepend_path(sh, &bin)
}

fn download(sh: &Shell) -> Result<()> {
    prerequisites::program(
        sh,
        "micromamba",
        "install it as https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html says",
    )?;
    prerequisites::install(sh, prerequisites::CLUSTER)?;
    let scratch = tempfile::tempdir_in(workspace::cache()?)?;
    let (conda, unpacked) = (scratch.path().join("conda"), scratch.path().join("debian"));
    let kubernetes = ["server", "node", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES}"));
    cmd!(sh, "micromamba create --yes --prefix {conda} --override-channels --channel conda-forge {kubernetes...} kubernetes-helm={HELM} oxlint={OXLINT}").text()?;
    let (packages, programs): (Vec<_>, Vec<_>) = FROM_DEBIAN.iter().copied().unzip();
    debian::unpack(sh, &packages, &unpacked)?;

    let bin = sh.create_dir(directory()?)?;
    for (source, programs) in [(conda.join("bin"), FROM_CONDA), (unpacked.join("usr/bin"), &programs)] {
        for program in programs {
            std::fs::rename(source.join(program), bin.join(program))?;
        }
    }
    Ok(())
}
