//! The API's JSON, read straight into the few fields that the core wants. The rest is skipped, never held.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::core::ListMeta;
use linuxaid_core::observed::{self, Body, Change, Container, JobPhase, Kind, Object, Version};
use linuxaid_core::status::{NodeDetails, NodeStatus, RevokedKeySpec};
use linuxaid_core::{inputs::pod::CONTAINER, metadata};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Map, Value};

use super::api::{Api, CallError};
use super::job::{ASSIGNMENT_ANNOTATION, JOB_UID_LABEL};

/// One line of a watch.
pub struct Seen {
    /// Where to resume after it.
    pub version: String,
    /// None for a bookmark.
    pub change: Option<Change>,
}

/// Any object, without more than its metadata.
#[derive(Deserialize)]
pub struct Named {
    pub metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub name: String,
    pub uid: String,
    resource_version: String,
    pub creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

/// A report, without more than its long lists.
#[derive(Deserialize)]
pub struct Details {
    #[serde(default, deserialize_with = "or_default")]
    pub details: NodeDetails,
}

#[derive(Deserialize)]
pub struct Page<T> {
    pub metadata: ListMeta,
    /// Null in an empty list of metadata.
    pub items: Option<Vec<T>>,
}

#[derive(Deserialize)]
pub struct Pod {
    pub metadata: Metadata,
    spec: PodSpec,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Terminated {
    pub exit_code: i32,
    pub finished_at: Option<Timestamp>,
    reason: String,
    pub message: String,
}

/// Calls a generic function with the type that a kind is read into.
macro_rules! by_kind {
    ($kind:expr, $function:ident $arguments:tt) => {
        match $kind {
            Kind::Settings => $function::<ConfigMap> $arguments,
            Kind::Secret => $function::<Named> $arguments,
            Kind::Pool => $function::<Pool> $arguments,
            Kind::Report => $function::<Report> $arguments,
            Kind::Job => $function::<Job> $arguments,
            Kind::Pod => $function::<Pod> $arguments,
            Kind::JobWarning => $function::<Event> $arguments,
            Kind::Node => $function::<Node> $arguments,
            Kind::RevokedKey => $function::<RevokedKey> $arguments,
            Kind::AccessPod => $function::<AccessPod> $arguments,
            other => unreachable!("{other:?} is no kind of this release"),
        }
    };
}

pub fn object(kind: Kind, json: &[u8], api: &Api) -> Result<Object, CallError> {
    fn read<T: Slim>(json: &[u8], api: &Api) -> Result<Object, CallError> {
        serde_json::from_slice::<T>(json)?.into_object(api)
    }
    by_kind!(kind, read(json, api))
}

pub fn page(kind: Kind, json: &[u8], api: &Api) -> Result<(Vec<Object>, ListMeta), CallError> {
    fn read<T: Slim>(json: &[u8], api: &Api) -> Result<(Vec<Object>, ListMeta), CallError> {
        let page: Page<T> = serde_json::from_slice(json)?;
        let objects = page.items.into_iter().flatten().map(|item| item.into_object(api));
        Ok((objects.collect::<Result<_, _>>()?, page.metadata))
    }
    by_kind!(kind, read(json, api))
}

pub fn event(kind: Kind, line: &[u8], api: &Api) -> Result<Seen, CallError> {
    fn read<T: Slim>(line: &[u8], api: &Api) -> Result<Object, CallError> {
        WatchEvent::<T>::parse(line)?.object.into_object(api)
    }
    // The event's type decides the shape of its object.
    match WatchEvent::<IgnoredAny>::parse(line)?.r#type.as_str() {
        "ERROR" => Err(CallError::Refused(WatchEvent::parse(line)?.object)),
        "BOOKMARK" => {
            Ok(Seen { version: WatchEvent::<Named>::parse(line)?.object.metadata.resource_version, change: None })
        }
        "DELETED" => {
            let Named { metadata } = WatchEvent::parse(line)?.object;
            let change = Change::Deleted { kind, version: metadata.version()?, name: metadata.name };
            Ok(Seen { version: metadata.resource_version, change: Some(change) })
        }
        _ => {
            let object = by_kind!(kind, read(line, api))?;
            Ok(Seen { version: object.version.to_string(), change: Some(Change::Put(object)) })
        }
    }
}

trait Slim: DeserializeOwned {
    fn into_object(self, api: &Api) -> Result<Object, CallError>;
}

impl Metadata {
    pub fn with(self, body: Body) -> Result<Object, CallError> {
        Ok(Object { version: self.version()?, name: self.name, uid: self.uid, body })
    }

    fn assignment<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.annotations.get(ASSIGNMENT_ANNOTATION)?).ok()
    }

    fn version(&self) -> Result<Version, CallError> {
        let Self { name, resource_version: version, .. } = self;
        version
            .parse()
            .map_err(|_| CallError::Broken(format!("{name} has the resourceVersion {version:?}, not a number")))
    }
}

impl Pod {
    /// How the agent ended, if it has by itself.
    pub fn ending(&self) -> Option<&Terminated> {
        self.agent_state()?.terminated.as_ref().filter(|_| matches!(self.agent(), Container::Exited(_)))
    }

    fn agent(&self) -> Container {
        let PodStatus { phase, reason, message, .. } = &self.status;
        let why = if message.is_empty() { reason } else { message };
        match self.agent_state() {
            Some(ContainerState { terminated: Some(end), .. }) => {
                Container::terminated(end.exit_code, &end.reason, &end.message, why)
            }
            _ if phase == "Failed" => Container::Rejected(why.clone()),
            Some(ContainerState { running: Some(_), .. }) => Container::Running,
            state => {
                let Waiting { reason, message } = state.and_then(|state| state.waiting.clone()).unwrap_or_default();
                Container::Waiting { reason, message }
            }
        }
    }

    fn agent_state(&self) -> Option<&ContainerState> {
        self.status.container_statuses.iter().find(|container| container.name == CONTAINER).map(|agent| &agent.state)
    }
}

impl Slim for Pod {
    fn into_object(mut self, _: &Api) -> Result<Object, CallError> {
        let (agent, job_uid) = (self.agent(), self.metadata.labels.remove(JOB_UID_LABEL).unwrap_or_default());
        self.metadata.with(Body::Pod(observed::Pod { node: self.spec.node_name, job_uid, agent }))
    }
}

#[derive(Deserialize)]
struct AccessPod(Pod);

impl Slim for AccessPod {
    fn into_object(self, _: &Api) -> Result<Object, CallError> {
        let (agent, Pod { metadata, spec, .. }) = (self.0.agent(), self.0);
        let pod = observed::AccessPod { node: spec.node_name, order: metadata.assignment(), agent };
        metadata.with(Body::AccessPod(Box::new(pod)))
    }
}

/// The definition's pattern admits only what can be read here.
#[derive(Deserialize)]
struct RevokedKey {
    metadata: Metadata,
    spec: RevokedKeySpec,
}

impl Slim for RevokedKey {
    fn into_object(self, _: &Api) -> Result<Object, CallError> {
        self.metadata.with(Body::RevokedKey(self.spec.fingerprint))
    }
}

impl Slim for Job {
    fn into_object(self, _: &Api) -> Result<Object, CallError> {
        let Self { metadata, spec, status } = self;
        let ends = ["Complete", "SuccessCriteriaMet", "Failed", "FailureTarget"];
        let end = status.conditions.iter().find(|end| end.status == "True" && ends.contains(&end.r#type.as_str()));
        let phase = match end {
            None => JobPhase::Active,
            Some(end) if end.reason == "DeadlineExceeded" => JobPhase::DeadlineExceeded,
            Some(_) => JobPhase::Ended,
        };
        let job = observed::Job {
            node: spec.template.spec.node_name,
            assignment: metadata.assignment(),
            phase,
            expires: spec.ttl_seconds_after_finished.is_some(),
            has_failed_pod: status.failed > 0,
        };
        metadata.with(Body::Job(Box::new(job)))
    }
}

impl Slim for Node {
    fn into_object(self, api: &Api) -> Result<Object, CallError> {
        let Self { mut metadata, spec, status } = self;
        let created_at = metadata.creation_timestamp.unwrap_or_default();
        let ready = status.conditions.iter().find(|condition| condition.r#type == "Ready");
        let node = observed::Node {
            labels: api.share(metadata.labels.iter().collect()),
            created_at,
            ready: ready.is_some_and(|ready| ready.status == "True"),
            ready_changed_at: ready.and_then(|ready| ready.last_transition_time).unwrap_or(created_at),
            bad_conditions: status
                .conditions
                .iter()
                .filter(|it| observed::is_bad_condition(&it.r#type, &it.status))
                .map(|it| it.r#type.clone())
                .collect(),
            boot_id: status.node_info.boot_id,
            operating_system: status.node_info.operating_system,
            os_image: status.node_info.os_image,
            unschedulable: spec.unschedulable,
            deleting: metadata.deletion_timestamp.is_some(),
            taints: spec.taints.into_iter().map(|taint| taint.key).collect(),
            paused: metadata.annotations.remove(metadata::PAUSED_ANNOTATION),
        };
        metadata.with(Body::Node(Box::new(node)))
    }
}

impl Slim for ConfigMap {
    fn into_object(mut self, _: &Api) -> Result<Object, CallError> {
        self.metadata.with(Body::Settings(self.data.remove(metadata::SETTINGS_KEY).unwrap_or_default()))
    }
}

/// Of Secrets, only the metadata is ever asked for.
impl Slim for Named {
    fn into_object(self, api: &Api) -> Result<Object, CallError> {
        let ours = self.metadata.labels.get(metadata::RELEASE_LABEL) == Some(&api.installation().fullname);
        self.metadata.with(Body::Secret(observed::Secret { ours }))
    }
}

impl Slim for Pool {
    fn into_object(self, _: &Api) -> Result<Object, CallError> {
        // No default stands in for an unreadable pool: it would lift a pause or a halt.
        let unreadable =
            |error| CallError::Broken(format!("{} is unreadable ({error}); correct it", self.metadata.name));
        let spec = serde_json::from_value(self.spec.into()).map_err(unreadable)?;
        let status = serde_json::from_value(self.status.into()).map_err(unreadable)?;
        self.metadata.with(Body::Pool(Box::new(observed::Pool { spec, status })))
    }
}

impl Slim for Report {
    fn into_object(self, _: &Api) -> Result<Object, CallError> {
        self.metadata.with(Body::Report(self.status))
    }
}

impl Slim for Event {
    fn into_object(self, _: &Api) -> Result<Object, CallError> {
        let warning = observed::JobWarning { job_uid: self.involved_object.uid, message: self.message };
        self.metadata.with(Body::JobWarning(warning))
    }
}

/// One report that was edited by hand must not keep the others from being read.
fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(deserializer)?).unwrap_or_default())
}

#[derive(Deserialize)]
struct WatchEvent<T> {
    r#type: String,
    object: T,
}

impl<T: DeserializeOwned> WatchEvent<T> {
    fn parse(line: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(line)
    }
}

/// Declares parts of objects in which any field may be missing.
macro_rules! parts {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        struct $name { $($(#[$attribute])* $field: $type),* }
    )*};
}

parts! {
    ConfigMap { metadata: Metadata, data: BTreeMap<String, String> }
    Pool { metadata: Metadata, spec: Map<String, Value>, status: Map<String, Value> }
    Report { metadata: Metadata, #[serde(deserialize_with = "or_default")] status: Box<NodeStatus> }
    Event { metadata: Metadata, involved_object: Reference, message: String }
    Reference { uid: String }
    Condition { r#type: String, status: String, reason: String, last_transition_time: Option<Timestamp> }

    Job { metadata: Metadata, spec: JobSpec, status: JobStatus }
    JobSpec { template: Template, ttl_seconds_after_finished: Option<i64> }
    Template { spec: PodSpec }
    JobStatus { conditions: Vec<Condition>, failed: u32 }

    PodSpec { node_name: String }
    PodStatus { phase: String, reason: String, message: String, container_statuses: Vec<ContainerStatus> }
    ContainerStatus { name: String, state: ContainerState }
    ContainerState { waiting: Option<Waiting>, running: Option<IgnoredAny>, terminated: Option<Terminated> }

    Node { metadata: Metadata, spec: NodeSpec, status: MachineStatus }
    NodeSpec { unschedulable: bool, taints: Vec<Taint> }
    Taint { key: String }
    MachineStatus { conditions: Vec<Condition>, node_info: NodeInfo }
    NodeInfo { #[serde(rename = "bootID")] boot_id: String, operating_system: String, os_image: String }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Waiting {
    reason: String,
    message: String,
}
