//! Putting the cluster back as it was when it was new, whatever was done to it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use linuxaid_core::metadata::{GROUP, VERSION};
use serde_json::{Map, Value, json};
use xshell::cmd;

use super::control_repo::ControlRepo;
use super::{Cluster, NAMESPACE, NODES, for_each_node, run_on};
use crate::process::{Capture, retry};

const PATIENCE: Duration = Duration::from_secs(180);

/// Namespaces that a new cluster has, but for ours.
const SYSTEM_NAMESPACES: [&str; 4] = ["kube-node-lease", "kube-public", "kube-system", "local-path-storage"];

impl Cluster {
    /// Removes every release and what it did to the nodes, and starts the control repo afresh.
    pub fn reset(&self) -> Result<ControlRepo> {
        self.start_nodes()?;
        self.remove_workloads()?;
        let script = self.sh.read_file("xtask/node/reset-node")?;
        for_each_node(&self.sh, |sh, node| run_on(sh, node, &script).map(drop))?;
        retry("the nodes to be as new", PATIENCE, || self.restore_nodes())?;
        self.remove_objects()?;
        self.prepare_namespace(NAMESPACE)?;
        let no_pod_security = json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": null } } });
        self.api.patch(&format!("/api/v1/namespaces/{NAMESPACE}"), &no_pod_security)?;
        self.new_control_repo()
    }

    /// Starts whichever node, container runtime or kubelet was stopped.
    pub fn start_nodes(&self) -> Result<()> {
        cmd!(self.sh, "docker start {NODES...}").text()?;
        for_each_node(&self.sh, |sh, node| {
            retry("kubelet to start", PATIENCE, || run_on(sh, node, "systemctl start containerd kubelet")).map(drop)
        })
    }

    /// Ends all that could still act on a node. Operators go first, or they would start new Jobs.
    pub fn remove_workloads(&self) -> Result<()> {
        let records = "/api/v1/secrets?labelSelector=owner%3Dhelm";
        let records: Vec<Value> = retry("the API server", PATIENCE, || self.list(records))?;
        let releases: BTreeSet<_> =
            records.iter().map(|record| (text(record, "/metadata/labels/name"), namespace(record))).collect();
        for (name, namespace) in releases {
            cmd!(self.sh, "helm uninstall {name} --namespace {namespace} --no-hooks --ignore-not-found").text()?;
        }
        retry("the pods to go", PATIENCE, || {
            let mut left = Vec::new();
            for (version, resource) in [("apis/apps/v1", "deployments"), ("apis/batch/v1", "jobs"), ("api/v1", "pods")]
            {
                let objects: Vec<Value> = self.list(&format!("/{version}/{resource}"))?;
                for object in objects.iter().filter(|object| !SYSTEM_NAMESPACES.contains(&namespace(object))) {
                    let path = format!("/{version}/namespaces/{}/{resource}/{}", namespace(object), name(object));
                    self.api.discard(&path)?;
                    left.push(path);
                }
            }
            ensure!(left.is_empty(), "still there: {left:?}");
            Ok(())
        })
    }

    fn remove_objects(&self) -> Result<()> {
        let ours = format!("apis/{GROUP}/{VERSION}");
        for (version, resource) in [
            ("api/v1", "secrets"),
            ("api/v1", "events"),
            ("api/v1", "configmaps"),
            ("apis/coordination.k8s.io/v1", "leases"),
            (&ours, "nodereports"),
            (&ours, "poolrollouts"),
            (&ours, "revokedkeys"),
        ] {
            self.api.discard(&format!("/{version}/namespaces/{NAMESPACE}/{resource}"))?;
        }
        retry("other namespaces to go", PATIENCE, || {
            let namespaces: Vec<Value> = self.list("/api/v1/namespaces")?;
            let is_kept = |name: &&str| SYSTEM_NAMESPACES.contains(name) || ["default", NAMESPACE].contains(name);
            let others: Vec<&str> = namespaces.iter().map(name).filter(|name| !is_kept(name)).collect();
            others.iter().try_for_each(|name| self.api.discard(&format!("/api/v1/namespaces/{name}")))?;
            ensure!(others.is_empty(), "still there: {others:?}");
            Ok(())
        })
    }

    /// Succeeds once the Nodes are those of the new cluster, Ready and with their first metadata.
    fn restore_nodes(&self) -> Result<()> {
        let sh = &self.sh;
        let first: Value = serde_json::from_str(&sh.read_file(self.state.join("nodes.json"))?)?;
        let now: Value = self.get("/api/v1/nodes")?;
        for node in items(&now) {
            let name = name(node);
            let path = format!("/api/v1/nodes/{name}");
            let Some(original) = find(&first, name) else {
                self.api.discard(&path)?;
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
                });
                self.api.patch(&path, &patch)?;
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

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

fn namespace(object: &Value) -> &str {
    text(object, "/metadata/namespace")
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
