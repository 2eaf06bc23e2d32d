//! The image of a test node, and the images of Kubernetes that it runs.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::process::{Capture, step};
use crate::tools::{self, KUBERNETES};
use crate::{debian, workspace};

/// The repository under which kubeadm finds the images of Kubernetes. It resolves nowhere.
pub const SYSTEM_REPOSITORY: &str = "linuxaid-agents.test";
/// The tag of etcd's image.
pub const ETCD_TAG: &str = "3.5.16-0";

/// What makes Debian a Kubernetes node with Puppet. What scenarios need is in `packages.txt`.
const NODE_PACKAGES: &[&str] = &[
    "conntrack",
    "containerd",
    "containernetworking-plugins",
    "hiera-eyaml",
    "iproute2",
    "iptables",
    "kmod",
    "mount",
    "netbase",
    "puppet-agent",
    "runc",
    "systemd",
    "systemd-sysv",
    "util-linux",
];
const SCENARIO_PACKAGES: &str = include_str!("../../node/packages.txt");

/// Builds the node image from packages alone, and returns its name.
pub fn from_packages(sh: &Shell) -> Result<String> {
    let base = base_image(sh)?;
    build(sh, "debian.Dockerfile", &[format!("BASE={base}")], |root| {
        let tools = tools::directory()?;
        let bin = sh.create_dir(root.join("usr/bin"))?;
        cmd!(sh, "cp -R xtask/node/root/. {root}").text()?;
        cmd!(sh, "cp {tools}/kubeadm {tools}/kubelet {tools}/kubectl {bin}").text()?;
        Ok(sh.write_file(root.join("kind/version"), format!("v{KUBERNETES}"))?)
    })
}

/// Builds the node image on `kindest/node`, and returns its name.
pub fn from_registry(sh: &Shell) -> Result<String> {
    let arguments =
        [format!("BASE=kindest/node:v{KUBERNETES}"), format!("PACKAGES={}", SCENARIO_PACKAGES.replace('\n', " "))];
    build(sh, "pulled.Dockerfile", &arguments, |_| Ok(()))
}

/// An archive of the images that kubeadm asks for: one image with every program, under each name.
pub fn kubernetes_archive(sh: &Shell) -> Result<PathBuf> {
    let archive = workspace::cache()?.join(format!("kubernetes-{KUBERNETES}.tar"));
    if archive.exists() {
        return Ok(archive);
    }
    step("Building the images of Kubernetes", || {
        let scratch = tempfile::tempdir_in(workspace::cache()?)?;
        let (root, packed) = (scratch.path().join("root"), scratch.path().join("packed.tar"));
        debian::unpack(sh, &["base-files", "iptables", "netbase"], &root)?;
        for family in ["iptables", "ip6tables"] {
            for suffix in ["", "-save", "-restore"] {
                cmd!(sh, "ln -s xtables-nft-multi {root}/usr/sbin/{family}{suffix}").text()?;
            }
        }
        let components = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"];
        let bin = sh.create_dir(root.join("usr/local/bin"))?;
        for program in components.iter().chain(&["etcd", "catatonit"]) {
            sh.copy_file(tools::directory()?.join(program), &bin)?;
        }
        cmd!(sh, "tar -cf {packed} --owner 0 --group 0 -C {root} .").text()?;
        let changes =
            ["--change=ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin", r#"--change=ENTRYPOINT ["catatonit", "-P"]"#];
        let id = cmd!(sh, "docker import {changes...} {packed}").text()?;
        let names: &Vec<String> = &components
            .map(|component| format!("{component}:v{KUBERNETES}"))
            .into_iter()
            .chain([format!("etcd:{ETCD_TAG}"), "pause:3.10.1".to_owned()])
            .map(|name| format!("{SYSTEM_REPOSITORY}/{name}"))
            .collect();
        for name in names {
            cmd!(sh, "docker tag {id} {name}").text()?;
        }
        cmd!(sh, "docker save --output {archive} {names...}").text()?;
        cmd!(sh, "docker rmi {names...}").text()
    })?;
    Ok(archive)
}

fn base_image(sh: &Shell) -> Result<String> {
    let packages: Vec<&str> = SCENARIO_PACKAGES.lines().chain(NODE_PACKAGES.iter().copied()).collect();
    let tag = workspace::fingerprint(&[debian::SUITE, &packages.join(" ")]);
    let image = format!("linuxaid-agents/node-base:{tag}");
    if !exists(sh, &image) {
        step("Installing Debian, systemd and Puppet for the nodes (about two minutes)", || {
            let scratch = tempfile::tempdir_in(workspace::cache()?)?;
            let archive = scratch.path().join("root.tar");
            debian::install(sh, &packages, &archive)?;
            cmd!(sh, "docker import {archive} {image}").text()
        })?;
    }
    Ok(image)
}

fn build(
    sh: &Shell,
    dockerfile: &str,
    arguments: &[String],
    add_files: impl FnOnce(&Path) -> Result<()>,
) -> Result<String> {
    let script = "find xtask/node -type f ! -name reset-node | LC_ALL=C sort | xargs sha256sum";
    let sources = cmd!(sh, "sh -c {script}").text()?;
    let tag = workspace::fingerprint(&[KUBERNETES, &arguments.join(" "), &sources]);
    let image = format!("linuxaid-agents/node:{tag}");
    if !exists(sh, &image) {
        step("Building the node image", || {
            let scratch = tempfile::tempdir_in(workspace::cache()?)?;
            let context = scratch.path();
            let sbin = sh.create_dir(context.join("root/usr/local/sbin"))?;
            cmd!(sh, "cp xtask/node/isolate-node xtask/node/mask-units {sbin}").text()?;
            sh.copy_file(format!("xtask/node/{dockerfile}"), context.join("Dockerfile"))?;
            add_files(&context.join("root"))?;
            cmd!(sh, "chmod -R u=rwX,go=rX {context}/root").text()?;
            let arguments = arguments.iter().map(|argument| format!("--build-arg={argument}"));
            cmd!(sh, "docker build --tag {image} {arguments...} {context}").text()
        })?;
    }
    Ok(image)
}

fn exists(sh: &Shell, image: &str) -> bool {
    cmd!(sh, "docker image inspect {image}").succeeds()
}
