//! Fake Nodes with the size and shape of a cloud provider's.

use std::ops::Range;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ControlPlane, Kubelet};

/// The name of the node with this number.
pub fn node_name(number: usize) -> String {
    format!("ip-10-{}-{}-{}.eu-central-1.compute.internal", number % 3, number / 250, number % 250)
}

impl ControlPlane {
    /// Creates Ready Nodes of about 12 kB each, in three zones, whose logs this kubelet serves.
    pub fn add_nodes(&self, numbers: Range<usize>, kubelet: &Kubelet) -> Result<()> {
        let create = |number| async move { self.api.call(Method::POST, "nodes", &node(number, kubelet.port)).await };
        self.runtime.block_on(stream::iter(numbers).map(create).buffer_unordered(8).map_ok(drop).try_collect())
    }

    /// Posts a node's unchanged status, as its kubelet does every five minutes.
    pub fn heartbeat(&self, number: usize) -> Result<()> {
        let status = json!({ "status": { "conditions": conditions() } });
        self.api.patch(&format!("nodes/{}/status", node_name(number)), &status).map(drop)
    }
}

fn node(number: usize, kubelet_port: u16) -> Value {
    let name = node_name(number);
    let zone = format!("eu-central-1{}", ["a", "b", "c"][number % 3]);
    let images: Vec<_> = (0..36)
        .map(|image| {
            let repository = format!("registry.example.org/platform/team-{image}/service");
            json!({
                "names": [format!("{repository}@sha256:{:064x}", image * 7919), format!("{repository}:v1.{image}.0")],
                "sizeBytes": 40_000_000 + image,
            })
        })
        .collect();
    let resources = json!({ "cpu": "8", "memory": "32386532Ki", "ephemeral-storage": "104779756Ki", "pods": "110" });
    json!({
        "metadata": {
            "name": name,
            "labels": {
                "beta.kubernetes.io/arch": "amd64",
                "beta.kubernetes.io/instance-type": "m6i.2xlarge",
                "beta.kubernetes.io/os": "linux",
                "failure-domain.beta.kubernetes.io/region": "eu-central-1",
                "failure-domain.beta.kubernetes.io/zone": zone,
                "kubernetes.io/arch": "amd64",
                "kubernetes.io/hostname": name,
                "kubernetes.io/os": "linux",
                "node.kubernetes.io/instance-type": "m6i.2xlarge",
                "topology.ebs.csi.aws.com/zone": zone,
                "topology.kubernetes.io/region": "eu-central-1",
                "topology.kubernetes.io/zone": zone,
                "example.org/workload": if number.is_multiple_of(10) { "database" } else { "general" },
                "example.org/node-group": format!("general-purpose-{zone}"),
            },
            "annotations": {
                "csi.volume.kubernetes.io/nodeid": format!(r#"{{"ebs.csi.aws.com":"i-{number:017x}"}}"#),
                "node.alpha.kubernetes.io/ttl": "0",
                "volumes.kubernetes.io/controller-managed-attach-detach": "true",
            },
        },
        "spec": { "providerID": format!("aws:///{zone}/i-{number:017x}") },
        "status": {
            "addresses": [{ "type": "InternalIP", "address": "127.0.0.1" }],
            "daemonEndpoints": { "kubeletEndpoint": { "Port": kubelet_port } },
            "capacity": resources,
            "allocatable": resources,
            "conditions": conditions(),
            "images": images,
            "nodeInfo": {
                "architecture": "amd64",
                "bootID": format!("00000000-0000-4000-8000-{number:012x}"),
                "containerRuntimeVersion": "containerd://2.1.4",
                "kernelVersion": "6.8.0-1040-aws",
                "kubeletVersion": "v1.34.3",
                "machineID": format!("{number:032x}"),
                "operatingSystem": "linux",
                "osImage": "Ubuntu 24.04.3 LTS",
                "systemUUID": format!("ec200000-0000-4000-8000-{number:012x}"),
            },
        },
    })
}

fn conditions() -> Value {
    let conditions = [
        ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
        ("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
    ];
    let condition = |(kind, status, reason, message)| {
        json!({
            "type": kind,
            "status": status,
            "reason": reason,
            "message": message,
            "lastHeartbeatTime": Timestamp::now(),
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        })
    };
    conditions.into_iter().map(condition).collect()
}
