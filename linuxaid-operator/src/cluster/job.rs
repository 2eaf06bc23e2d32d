//! The Job that runs the agent on one node, and the pod of access-only work.

use std::collections::BTreeMap;

use linuxaid_core::inputs::{SecretNames, pod};
use linuxaid_core::ports::{access::NewAccessPod, cluster::NewJob};
use linuxaid_core::{agent_pod::AgentPod, metadata};
use serde_json::{Value, json};

use super::api::Installation;

/// On Jobs: their [`linuxaid_core::assignment::Assignment`] as JSON.
pub const ASSIGNMENT_ANNOTATION: &str = "linuxaid-agents.obmondo.com/assignment";
/// Kubernetes puts this on a Job's pods.
pub const JOB_UID_LABEL: &str = "batch.kubernetes.io/controller-uid";

/// A mesh's sidecar never exits, and would keep the Job from ending.
const NO_MESH_LABELS: [(&str, &str); 3] = [
    ("sidecar.istio.io/inject", "false"),
    ("istio.io/dataplane-mode", "none"),
    ("kuma.io/sidecar-injection", "disabled"),
];
const NO_MESH_ANNOTATIONS: [(&str, &str); 3] = [
    ("linkerd.io/inject", "disabled"),
    ("consul.hashicorp.com/connect-inject", "false"),
    ("kubectl.kubernetes.io/default-container", pod::CONTAINER),
];
const ROOT_ONLY: u32 = 0o400;

/// What differs between the pods of runs and of access-only work.
struct Task<'a> {
    node: &'a str,
    variable: (&'a str, String),
    inputs_secret: &'a String,
    secrets: &'a SecretNames,
    pod: &'a AgentPod,
}

/// It has no time to live: that is set once its result is saved.
pub fn manifest(job: &NewJob, installation: &Installation, owner: Value) -> Value {
    let NewJob { briefing, inputs_secret, secrets, pod, .. } = job;
    let node_label = metadata::node_label(&briefing.node);
    let mut labels = labels(pod, installation, "agent");
    labels.extend([(metadata::NODE_LABEL, node_label.as_str()), (metadata::POOL_LABEL, &briefing.pool)]);
    let variable = (pod::BRIEFING_VARIABLE, json!(briefing).to_string());
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": job.name,
            "labels": labels,
            "annotations": { ASSIGNMENT_ANNOTATION: json!(job.assignment).to_string() },
            "ownerReferences": [owner],
        },
        "spec": {
            "activeDeadlineSeconds": job.deadline_seconds,
            "backoffLimit": job.backoff_limit,
            // By default a retry starts while the pod before it is still stopping.
            "podReplacementPolicy": "Failed",
            "template": template(&Task { node: &briefing.node, variable, inputs_secret, secrets, pod }, labels.clone()),
        },
    })
}

/// It lacks the label of its node, by which the pods of runs are found.
pub fn access_pod(new: &NewAccessPod, installation: &Installation, owner: Value) -> Value {
    let NewAccessPod { name, node, order, inputs_secret, pod } = new;
    let (variable, secrets) = ((pod::ACCESS_VARIABLE, order.id.to_string()), &SecretNames::default());
    let mut pod = template(&Task { node, variable, inputs_secret, secrets, pod }, labels(pod, installation, "access"));
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    pod["metadata"]["name"] = json!(name);
    pod["metadata"]["annotations"][ASSIGNMENT_ANNOTATION] = json!(order).to_string().into();
    pod["metadata"]["ownerReferences"] = json!([owner]);
    pod
}

fn labels<'a>(pod: &'a AgentPod, installation: &'a Installation, component: &'a str) -> BTreeMap<&'a str, &'a str> {
    let mut labels = borrowed(&pod.labels);
    labels.extend(installation.labels());
    labels.insert(metadata::COMPONENT_LABEL, component);
    labels
}

fn template(task: &Task, mut labels: BTreeMap<&str, &str>) -> Value {
    labels.extend(NO_MESH_LABELS);
    let mut annotations = borrowed(&task.pod.annotations);
    annotations.extend(NO_MESH_ANNOTATIONS);
    json!({ "metadata": { "labels": labels, "annotations": annotations }, "spec": pod_spec(task) })
}

fn pod_spec(task: &Task) -> Value {
    let mut volumes =
        vec![json!({ "name": "host", "hostPath": { "path": pod::HOST_DIRECTORY, "type": "DirectoryOrCreate" } })];
    let mut mounts = vec![json!({ "name": "host", "mountPath": pod::HOST_DIRECTORY })];
    // With a required Secret missing, the pod would wait in silence. With an optional one, the agent names it.
    for (name, secret, directory, optional) in [
        ("inputs", Some(task.inputs_secret), pod::INPUTS_DIRECTORY, false),
        ("git", task.secrets.git.as_ref(), pod::GIT_DIRECTORY, true),
        ("certificate", task.secrets.client_certificate.as_ref(), pod::CERTIFICATE_DIRECTORY, true),
        ("eyaml", task.secrets.eyaml.as_ref(), pod::EYAML_DIRECTORY, true),
    ] {
        let Some(secret) = secret else { continue };
        let source = json!({ "secretName": secret, "optional": optional, "defaultMode": ROOT_ONLY });
        volumes.push(json!({ "name": name, "secret": source }));
        mounts.push(json!({ "name": name, "mountPath": directory, "readOnly": true }));
    }
    // Kubernetes expands `$(NAME)` in a variable's value, and reads `$$` as `$`.
    let (variable, value) = (task.variable.0, task.variable.1.replace('$', "$$"));

    json!({
        "nodeName": task.node,
        "hostPID": true,
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "tolerations": [{ "operator": "Exists" }],
        "priorityClassName": task.pod.priority_class,
        "imagePullSecrets": task.pod.pull_secrets.iter().map(|name| json!({ "name": name })).collect::<Value>(),
        "volumes": volumes,
        "containers": [{
            "name": pod::CONTAINER,
            "image": task.pod.image,
            "imagePullPolicy": task.pod.pull_policy,
            "env": [{ "name": variable, "value": value }],
            "resources": task.pod.resources,
            "securityContext": { "privileged": true, "runAsUser": 0, "runAsGroup": 0 },
            "terminationMessagePath": pod::TERMINATION_MESSAGE,
            "volumeMounts": mounts,
        }],
    })
}

fn borrowed(map: &BTreeMap<String, String>) -> BTreeMap<&str, &str> {
    map.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use linuxaid_core::{agent_pod::AgentPod, assignment::Briefing, hash::ShortHash, inputs::SecretNames};

    use super::*;

    fn job(pod: AgentPod) -> NewJob {
        let hash = ShortHash::of_bytes("any");
        let assignment = json!({
            "id": hash, "startedAt": "2027-01-01T00:00:00Z", "node": hash, "boot": hash, "mode": "Enforce",
            "revision": hash, "commit": "c".repeat(40), "inputs": hash, "overlay": hash, "secret": hash,
        });
        let assignment: linuxaid_core::assignment::Assignment = serde_json::from_value(assignment).unwrap();
        NewJob {
            name: "la-worker-1".into(),
            briefing: Briefing {
                run: assignment.id,
                node: "worker-1".into(),
                pool: "default".into(),
                labels: [("kubernetes.io/os".into(), "linux".into())].into(),
                mode: assignment.mode,
                revision: assignment.revision,
                remove_revoked_keys: true,
                deadline_seconds: 1200,
                confirm_within_seconds: 0,
                checks: Vec::new(),
                debug: false,
            },
            assignment,
            inputs_secret: "la-inputs".into(),
            secrets: SecretNames { git: Some("git".into()), client_certificate: Some("cert".into()), eyaml: None },
            deadline_seconds: 1320,
            backoff_limit: 0,
            pod: pod.into(),
        }
    }

    fn render(job: &NewJob) -> Value {
        let installation = Installation { namespace: "linuxaid".into(), fullname: "la".into() };
        manifest(job, &installation, installation.owner("settings-uid"))
    }

    #[test]
    fn the_job_is_privileged_bound_to_its_node_and_without_credentials() {
        let pod = AgentPod {
            image: "linuxaid-agents/agent:1.0.0".into(),
            pull_policy: "IfNotPresent".into(),
            pull_secrets: vec!["registry".into()],
            priority_class: Some("system-node-critical".into()),
            labels: [("team".into(), "platform".into())].into(),
            annotations: [("example.org/note".into(), "hello".into())].into(),
            resources: serde_json::from_value(json!({ "requests": { "memory": "32Mi" } })).unwrap(),
        };
        insta::assert_json_snapshot!(render(&job(pod)));
    }

    #[test]
    fn a_users_labels_can_neither_hide_a_job_nor_let_a_sidecar_in() {
        let labels =
            [(metadata::APP_LABEL, "other"), (metadata::NODE_LABEL, "other"), ("sidecar.istio.io/inject", "true")];
        let pod = AgentPod {
            labels: labels.map(|(key, value)| (key.into(), value.into())).into(),
            annotations: [("linkerd.io/inject".into(), "enabled".into())].into(),
            ..AgentPod::default()
        };
        let manifest = render(&job(pod));
        let template = &manifest["spec"]["template"]["metadata"];
        for metadata in [&manifest["metadata"], template] {
            assert_eq!(metadata["labels"][metadata::APP_LABEL], metadata::APP);
            assert_eq!(metadata["labels"][metadata::NODE_LABEL], "worker-1");
            assert_eq!(metadata["labels"].get("app.kubernetes.io/instance"), None, "Argo CD would prune the Job");
        }
        assert_eq!(template["labels"]["sidecar.istio.io/inject"], "false");
        assert_eq!(template["annotations"]["linkerd.io/inject"], "disabled");
    }
}
