//! The values that shape the agent's pod, and the checks on both images.

use std::collections::BTreeMap;

use super::{check_name, overlay::non_empty};
use crate::model::invalid::{Invalid, child};
use crate::model::{agent_pod::AgentPod, labels, metadata};
use crate::settings::values::form::{AGENT_IMAGE, AgentJob, Image, OPERATOR_IMAGE, Values};

pub(super) fn read(values: &Values, invalid: &mut Invalid) -> AgentPod {
    let AgentJob { resources, priority_class_name, pod_labels, pod_annotations, .. } = values.agent_job.clone();
    image("operator.image", &values.operator.image, OPERATOR_IMAGE, invalid);
    check_labels(&pod_labels, invalid);
    for (index, secret) in values.image_pull_secrets.iter().enumerate() {
        check_name(&format!("imagePullSecrets[{index}].name"), &secret.name, invalid);
    }
    AgentPod {
        image: image("agentImage", &values.agent_image, AGENT_IMAGE, invalid),
        pull_policy: values.agent_image.pull_policy.clone(),
        pull_secrets: values.image_pull_secrets.iter().map(|secret| secret.name.clone()).collect(),
        priority_class: non_empty(&priority_class_name),
        labels: pod_labels,
        annotations: pod_annotations,
        resources,
    }
}

/// An image's full name. The chart's `appVersion` is this crate's version.
fn image(path: &str, image: &Image, ours: &str, invalid: &mut Invalid) -> String {
    let repository = if image.repository.is_empty() { ours } else { &image.repository };
    let tag = if image.tag.is_empty() { env!("CARGO_PKG_VERSION") } else { &image.tag };
    if repository.starts_with("ghcr.io/obmondo/") || (repository == ours && tag.starts_with("v1.")) {
        let advice = "remove its repository and tag, or set them to this chart's image";
        invalid.add(path, format!("pins an image of KubeAid's linuxaid-agents chart, which cannot run here: {advice}"));
    }
    format!("{repository}:{tag}")
}

fn check_labels(pod_labels: &BTreeMap<String, String>, invalid: &mut Invalid) {
    for (key, value) in pod_labels {
        let path = child("agentJob.podLabels", key);
        if !labels::is_key(key) || !labels::is_value(value) {
            invalid.add(&path, "is not a label: use up to 63 letters, digits, '-', '_' and '.'");
        } else if key.starts_with(metadata::GROUP)
            || matches!(key.as_str(), "app.kubernetes.io/name" | "app.kubernetes.io/instance")
        {
            invalid.add(&path, "is set by the operator, which finds its Jobs by it");
        }
    }
}
