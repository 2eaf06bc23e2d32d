//! The parts of the agent's pod that users choose.

use std::collections::BTreeMap;

use serde::Serialize;

/// The parts of the agent's pod that users choose.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct AgentPod {
    /// The image, with its tag.
    pub image: String,
    /// The image's pull policy.
    pub pull_policy: String,
    /// Names of image pull Secrets.
    pub pull_secrets: Vec<String>,
    /// The priority class.
    pub priority_class: Option<String>,
    /// More labels for the Job and its pod.
    pub labels: BTreeMap<String, String>,
    /// More annotations for the pod.
    pub annotations: BTreeMap<String, String>,
    /// The container's `resources`, as Kubernetes spells them.
    pub resources: serde_json::Map<String, serde_json::Value>,
}
