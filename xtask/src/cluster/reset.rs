//! Putting the cluster back as it was when it was new, whatever was done to it.

use std::time::Duration;

use anyhow::{Result, ensure};
use linuxaid_core::naming::{GROUP, VERSION};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use xshell::cmd;

use super::control_repo::ControlRepo;
use super::{Cluster, NAMESPACE, NODES};
use crate::process::{Capture, retry};

const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Deserialize)]
struct Release {
    name: String,
    namespace: String,
}

impl Cluster {
    /// Removes every release and what it did to the nodes, and starts the control repo afresh.
    pub fn reset(&self) -> Result<ControlRepo> {
        self.start_nodes()?;
        self.remove_workloads()?;
        let script = self.sh.read_file("xtask/node/reset-node")?;
        for node in NODES {
            self.run_on(node, &script)?;
        }
        retry("the nodes to be as new", PATIENCE, || self.restore_nodes())?;
        self.remove_objects()?;
        self.prepare_namespace(NAMESPACE)?;
        self.kubectl(&["label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce-"])?;
        self.new_control_repo()
    }

    /// Starts whichever node, container runtime or kubelet was stopped.
    pub fn start_nodes(&self) -> Result<()> {
        cmd!(self.sh, "docker start {NODES...}").text()?;
        NODES.iter().try_for_each(|node| {
            retry("kubelet to start", PATIENCE, || self.run_on(node, "systemctl start containerd kubelet")).map(drop)
        })
    }

    /// Ends all that could still act on a node. Operators go first, or they would start new Jobs.
    pub fn remove_workloads(&self) -> Result<()> {
        let sh = &self.sh;
        let releases: Vec<Release> =
            retry("the API server", PATIENCE, || cmd!(sh, "helm list --all-namespaces -o json").json())?;
        for Release { name, namespace } in releases {
            cmd!(sh, "helm uninstall {name} --namespace {namespace} --no-hooks").text()?;
        }
        let ours = [
            "--all-namespaces",
            "--field-selector=metadata.namespace!=kube-system,metadata.namespace!=local-path-storage",
        ];
        retry("the pods to go", PATIENCE, || {
            let deleted =
                cmd!(sh, "kubectl delete deployments,jobs,pods {ours...} --now --wait=false -o name").text()?;
            ensure!(!deleted.contains('/'), "still there: {deleted}");
            Ok(())
        })
    }

    fn remove_objects(&self) -> Result<()> {
        let sh = &self.sh;
        let kept = ["default", "kube-node-lease", "kube-public", "kube-system", "local-path-storage", NAMESPACE];
        let others = format!("kubernetes.io/metadata.name notin ({})", kept.join(","));
        cmd!(sh, "kubectl delete namespaces --selector {others}").text()?;
        let groups = [
            "api/v1/secrets".to_owned(),
            "api/v1/events".to_owned(),
            "api/v1/configmaps".to_owned(),
            "apis/coordination.k8s.io/v1/leases".to_owned(),
            format!("apis/{GROUP}/{VERSION}/nodereports"),
            format!("apis/{GROUP}/{VERSION}/poolrollouts"),
        ];
        for (version, resource) in groups.iter().filter_map(|path| path.rsplit_once('/')) {
            let deleted = cmd!(sh, "kubectl delete --raw /{version}/namespaces/{NAMESPACE}/{resource}").text();
            match deleted {
                Err(error) if !error.to_string().contains("NotFound") => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Succeeds once the Nodes are those of the new cluster, Ready and with their first metadata.
    fn restore_nodes(&self) -> Result<()> {
        let sh = &self.sh;
        let first: Value = serde_json::from_str(&sh.read_file(self.state.join("nodes.json"))?)?;
        let now: Value = self.get("/api/v1/nodes")?;
        for node in items(&now) {
            let name = node["metadata"]["name"].as_str().unwrap_or_default();
            let Some(original) = find(&first, name) else {
                cmd!(sh, "kubectl delete node {name}").text()?;
                continue;
            };
            let restore = |field: &str| replacing(&node["metadata"][field], &original["metadata"][field]);
            let same = ["/metadata/labels", "/metadata/annotations", "/spec/taints", "/spec/unschedulable"]
                .iter()
                .all(|field| node.pointer(field) == original.pointer(field));
            ensure!(is_ready(node), "{name} is not Ready");
            if !same {
                let patch = json!({
                    "metadata": { "labels": restore("labels"), "annotations": restore("annotations") },
                    "spec": { "taints": original["spec"]["taints"], "unschedulable": null },
                })
                .to_string();
                cmd!(sh, "kubectl patch node {name} --type merge --patch {patch}").text()?;
            }
        }
        for name in NODES.into_iter().filter(|name| find(&now, name).is_none()) {
            // A kubelet registers its Node only when it starts.
            self.run_on(name, "systemctl restart kubelet")?;
            cmd!(sh, "kubectl wait --for create --timeout 60s node/{name}").text()?;
        }
        ensure!(NODES.iter().all(|name| find(&now, name).is_some()), "a Node was missing");
        Ok(())
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list["items"].as_array().into_iter().flatten()
}

fn find<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    items(list).find(|item| item["metadata"]["name"] == name)
}

fn is_ready(node: &Value) -> bool {
    let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

/// The merge patch that turns the map `now` into `wanted`.
fn replacing(now: &Value, wanted: &Value) -> Map<String, Value> {
    let entries = |map: &Value| map.as_object().cloned().unwrap_or_default().into_iter();
    entries(now).map(|(key, _)| (key, Value::Null)).chain(entries(wanted)).collect()
}
