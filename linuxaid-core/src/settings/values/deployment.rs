//! The form of the values that shape Kubernetes objects.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::form::section;

// Without a registry in its name an image comes from Docker Hub, where the name could be a stranger's.
// Nobody can own a host under `.invalid`.
pub(crate) const OPERATOR_IMAGE: &str = "linuxaid-agents.invalid/operator";
pub(crate) const AGENT_IMAGE: &str = "linuxaid-agents.invalid/agent";

section!(AgentJob {
    /// How long a finished Job and its log stay.
    #[schemars(range(max = 31_536_000))]
    ttl_seconds_after_finished: u32 = 600_u32,
    /// A run is stopped after this many seconds.
    #[schemars(range(min = 1, max = 604_800))]
    active_deadline_seconds: u32 = 1200_u32,
    /// The Job's own retries. The operator retries transient failures anyway.
    #[schemars(range(max = 100))]
    backoff_limit: u32,
    /// The container's resources. Puppet runs on the host, outside of them.
    resources: Map<String, Value>,
    /// The pod's priority class.
    priority_class_name: String,
    /// More labels for the Job and its pod.
    pod_labels: BTreeMap<String, String>,
    /// More annotations for the pod.
    pod_annotations: BTreeMap<String, String>,
});

section!(Image {
    /// The image's name, with its registry.
    repository: String,
    /// Its tag. Empty is the chart's `appVersion`.
    tag: String,
    /// When to pull it.
    #[schemars(extend("enum" = ["Always", "IfNotPresent", "Never"]))]
    pull_policy: String = "IfNotPresent",
});

section!(OperatorValues {
    /// Its image.
    image: Image = Image::named(OPERATOR_IMAGE),
    /// How many pods run. One leads and the others stand by.
    #[schemars(range(max = 100))]
    replicas: u32 = 1_u32,
    /// The container's resources.
    #[serde(default)]
    resources: Map<String, Value> = Map::from_iter([
        ("requests".to_owned(), json!({"cpu": "10m", "memory": "32Mi"})),
        ("limits".to_owned(), json!({"memory": "64Mi"})),
    ]),
    /// The format of its log.
    #[schemars(extend("enum" = ["text", "json"]))]
    log_format: String = "text",
    /// What it logs, in the form of `RUST_LOG`.
    log_level: String = "info",
    /// The pod's priority class.
    priority_class_name: String,
    /// More labels for the pod.
    pod_labels: BTreeMap<String, String>,
    /// More annotations for the pod.
    pod_annotations: BTreeMap<String, String>,
    /// The labels of the nodes that the pod may run on.
    node_selector: BTreeMap<String, String>,
    /// The pod's tolerations.
    tolerations: Vec<Map<String, Value>>,
    /// The pod's affinity.
    affinity: Map<String, Value>,
});

section!(PullSecret {
    /// The Secret's name.
    name: String,
});

section!(Monitoring {
    /// A `ServiceMonitor` for the operator's metrics.
    service_monitor: ServiceMonitor,
    /// A `PrometheusRule` with the alerts.
    prometheus_rule: MonitoringObject,
    /// A ConfigMap with the dashboard, for Grafana's sidecar.
    grafana_dashboard: MonitoringObject,
});

section!(ServiceMonitor {
    /// Whether to create it.
    enabled: bool,
    /// More labels for it, such as those that Prometheus selects by.
    labels: BTreeMap<String, String>,
    /// The time between scrapes. Empty is Prometheus's own.
    interval: String,
});

section!(MonitoringObject {
    /// Whether to create it.
    enabled: bool,
    /// More labels for it, such as those that its reader selects by.
    labels: BTreeMap<String, String>,
});

section!(Crds {
    /// Whether this release installs them. A further release, in another namespace, sets `false`.
    install: bool = true,
});

impl Image {
    pub fn named(repository: &str) -> Self {
        Self { repository: repository.to_owned(), ..Self::default() }
    }
}
