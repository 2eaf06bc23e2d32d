//! Creating and deleting the kind cluster and its network, which has no way out.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use xshell::{Shell, cmd};

use super::node_image::{self, ETCD_TAG, SYSTEM_REPOSITORY};
use super::{CONTROL_PLANE, GATEWAY, NAME, Source};
use crate::process::{Capture, step};
use crate::workspace;

/// Whether the control plane's container runs. A scenario may have stopped a worker.
pub fn is_running(sh: &Shell) -> bool {
    let format = "{{.State.Running}}";
    let running = cmd!(sh, "docker container inspect --format {format} {CONTROL_PLANE}").text();
    running.is_ok_and(|running| running == "true")
}

/// Creates the cluster, and writes its kubeconfig to the shell's `KUBECONFIG`.
pub fn create(sh: &Shell, source: Source, state: &Path) -> Result<()> {
    let (image, kubernetes) = match source {
        Source::Packages => (node_image::from_packages(sh)?, Some(node_image::kubernetes_archive(sh)?)),
        Source::Registry => (node_image::from_registry(sh)?, None),
    };
    step("Starting a kind cluster of three nodes (about a minute)", || {
        cmd!(sh, "docker network create --internal --subnet 10.200.0.0/16 --ip-range 10.200.0.0/24 --gateway {GATEWAY} {NAME}").text()?;
        let config = state.join("kind.json");
        sh.write_file(&config, configuration(kubernetes.as_deref()).to_string())?;
        {
            let _path = sh.push_env("PATH", sh.var("PATH")?);
            if !cmd!(sh, "docker run --rm --privileged --network none --entrypoint true {image}").succeeds() {
                let wrapper = sh.create_dir(state.join("wrapper"))?;
                sh.copy_file("xtask/node/docker-without-sys-resource", wrapper.join("docker"))?;
                workspace::prepend_path(sh, &wrapper)?;
            }
            cmd!(sh, "kind create cluster --name {NAME} --image {image} --config {config} --retain")
                .env("KIND_EXPERIMENTAL_PROVIDER", "docker")
                .env("KIND_EXPERIMENTAL_DOCKER_NETWORK", NAME)
                .text()?;
        }
        let address = super::address(sh, CONTROL_PLANE)?;
        cmd!(sh, "kubectl config set-cluster kind-{NAME} --server https://{address}:6443").text()?;
        cmd!(sh, "kubectl wait --for condition=Ready --timeout 5m nodes --all").text()
    })
    .map(drop)
}

/// Removes whatever there is of the cluster.
pub fn delete(sh: &Shell) -> Result<()> {
    let nodes = cmd!(sh, "docker ps --all --quiet --filter label=io.x-k8s.kind.cluster={NAME}").text()?;
    for node in nodes.lines() {
        cmd!(sh, "docker rm --force --volumes {node}").text()?;
    }
    if cmd!(sh, "docker network inspect {NAME}").succeeds() {
        cmd!(sh, "docker network rm {NAME}").text()?;
    }
    Ok(())
}

/// kind's configuration. `kubernetes` is the archive of images for a node that has none built in.
fn configuration(kubernetes: Option<&Path>) -> Value {
    // With one control plane, leader election can only make a starved component exit.
    let mut patches = vec![
        json!({
            "kind": "ClusterConfiguration",
            "controllerManager": {
                "extraArgs": { "leader-elect": "false", "node-monitor-grace-period": "30s" },
            },
            "scheduler": { "extraArgs": { "leader-elect": "false" } },
            "etcd": { "local": { "extraArgs": { "unsafe-no-fsync": "true" } } },
        }),
        json!({ "kind": "KubeletConfiguration", "nodeLeaseDurationSeconds": 20 }),
    ];
    let mut mounts = Vec::new();
    if let Some(archive) = kubernetes {
        mounts.push(json!({ "hostPath": archive, "containerPath": "/kind/kubernetes.tar", "readOnly": true }));
        patches.extend([
            json!({
                "kind": "ClusterConfiguration",
                "imageRepository": SYSTEM_REPOSITORY,
                "etcd": { "local": { "imageTag": ETCD_TAG } },
            }),
            json!({ "kind": "InitConfiguration", "skipPhases": ["preflight", "addon/coredns"] }),
            json!({
                "kind": "KubeletConfiguration",
                "cgroupDriver": "cgroupfs",
                "cgroupRoot": "/",
                "oomScoreAdj": 0,
            }),
            json!({ "kind": "KubeProxyConfiguration", "oomScoreAdj": 0 }),
        ]);
    }
    let nodes = ["control-plane", "worker", "worker"].map(|role| json!({ "role": role, "extraMounts": mounts }));
    json!({
        "kind": "Cluster",
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        // An internal network drops packets from outside its subnet, so the pods lie within it.
        "networking": { "podSubnet": "10.200.128.0/17", "disableDefaultCNI": kubernetes.is_some() },
        "nodes": nodes,
        "kubeadmConfigPatches": patches.iter().map(Value::to_string).collect::<Vec<_>>(),
    })
}
