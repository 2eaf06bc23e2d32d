//! Kubernetes objects, cut down to the fields that the rules read.

use jiff::Timestamp;

use crate::model::status::{NodeStatus, PoolSpec, PoolStatus};
use crate::model::{assignment::AccessOrder, names::Fingerprint};
use crate::model::{assignment::Assignment, labels::Labels};

/// An object's `resourceVersion`, which only grows within a kind.
pub type Version = u64;

/// The kinds of object that the operator watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// The release's one settings ConfigMap.
    Settings,
    /// Secrets of the namespace, but for Helm's own.
    Secret,
    /// `PoolRollout`s.
    Pool,
    /// `NodeReport`s.
    Report,
    /// Agent Jobs, those of the original chart too.
    Job,
    /// The pods of those Jobs.
    Pod,
    /// `FailedCreate` events about Jobs of the namespace.
    JobWarning,
    /// All Nodes.
    Node,
    /// `RevokedKey`s. Only an operator with an [`crate::ports::access::AccessCluster`] asks for them.
    RevokedKey,
    /// The pods of access-only work. The same holds for them.
    AccessPod,
}

/// One object of any kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// Its version.
    pub version: Version,
    /// The fields of its kind.
    pub body: Body,
}

/// The fields of an object, by [`Kind`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Body {
    /// The text of the ConfigMap's key `settings.json`.
    Settings(String),
    /// A Secret, without its content.
    Secret(Secret),
    /// A `PoolRollout`.
    Pool(Box<Pool>),
    /// A `NodeReport`'s status; the default one where it cannot be read.
    Report(Box<NodeStatus>),
    /// A Job.
    Job(Box<Job>),
    /// A pod.
    Pod(Pod),
    /// An event.
    JobWarning(JobWarning),
    /// A Node.
    Node(Box<Node>),
    /// The key of a `RevokedKey`.
    RevokedKey(Fingerprint),
    /// A pod of access-only work.
    AccessPod(Box<AccessPod>),
}

/// What a watch saw.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Change {
    /// An object was created or changed.
    Put(Object),
    /// An object was deleted.
    Deleted {
        /// Its kind.
        kind: Kind,
        /// Its name.
        name: String,
        /// The version of the deletion.
        version: Version,
    },
    /// The watch lost its place, so the kind must be listed again.
    Lost(Kind),
}

/// A Secret, without its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Secret {
    /// This release's operator made it.
    pub ours: bool,
}

/// A `PoolRollout`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pool {
    /// What people decide.
    pub spec: PoolSpec,
    /// What the operator last wrote.
    pub status: PoolStatus,
}

/// An agent Job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    /// The node that its pod is bound to.
    pub node: String,
    /// What it was asked to do; none for a Job that we did not make.
    pub assignment: Option<Assignment>,
    /// Whether it is over.
    pub phase: JobPhase,
    /// Whether it has a time to live.
    pub expires: bool,
    /// Whether one of its pods failed or was deleted.
    pub has_failed_pod: bool,
}

/// Whether a Job is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobPhase {
    /// It has none of the conditions below.
    Active,
    /// It has `Complete`, `SuccessCriteriaMet`, `Failed` or `FailureTarget`, for any reason but its deadline.
    Ended,
    /// It has `Failed` or `FailureTarget` for `DeadlineExceeded`.
    DeadlineExceeded,
}

/// A pod of an agent Job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    /// The node that it is bound to.
    pub node: String,
    /// The UID of its Job.
    pub job_uid: String,
    /// The state of the agent's container.
    pub agent: Container,
}

/// A pod of access-only work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessPod {
    /// The node that it is bound to.
    pub node: String,
    /// What it was asked to do; none for a pod that we did not make.
    pub order: Option<AccessOrder>,
    /// The state of the agent's container.
    pub agent: Container,
}

/// The state of the agent's container.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Container {
    /// It has not started.
    Waiting {
        /// Kubelet's word for why, such as `ErrImagePull`; empty if it gave none.
        reason: String,
        /// Kubelet's explanation.
        message: String,
    },
    /// It runs.
    Running,
    /// It ended with this code.
    Exited(i32),
    /// The pod failed, with this explanation, and the agent has no exit code of its own.
    Rejected(String),
    /// The runtime could not start it, for this reason.
    NotStarted(String),
}

impl Container {
    /// A container that kubelet shows as terminated. `pod_message` says why its pod failed, as after an eviction.
    ///
    /// Where kubelet or the runtime ended it, `message` holds their words and not the agent's result.
    pub fn terminated(exit_code: i32, reason: &str, message: &str, pod_message: &str) -> Self {
        match reason {
            "StartError" | "ContainerCannotRun" => Self::NotStarted(message.to_owned()),
            _ if reason != "ContainerStatusUnknown" && !message.trim().is_empty() => Self::Exited(exit_code),
            _ if !pod_message.is_empty() => Self::Rejected(pod_message.to_owned()),
            "ContainerStatusUnknown" => Self::Rejected(message.to_owned()),
            "OOMKilled" => Self::Rejected("The agent ran out of memory. Raise agentJob.resources.".to_owned()),
            _ => Self::Exited(exit_code),
        }
    }

    /// Whether the agent runs, or may yet start.
    pub fn is_unfinished(&self) -> bool {
        matches!(self, Self::Waiting { .. } | Self::Running)
    }
}

/// The Job controller could not create a Job's pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobWarning {
    /// The UID of the Job.
    pub job_uid: String,
    /// The event's message.
    pub message: String,
}

/// A Node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    /// Its labels.
    pub labels: Labels,
    /// When it was created.
    pub created_at: Timestamp,
    /// Whether its `Ready` condition is true.
    pub ready: bool,
    /// When that condition last changed.
    pub ready_changed_at: Timestamp,
    /// The types of its other conditions that [`is_bad_condition`] holds for.
    pub bad_conditions: Vec<String>,
    /// Its boot id.
    pub boot_id: String,
    /// `nodeInfo.operatingSystem`, such as `linux`.
    pub operating_system: String,
    /// `nodeInfo.osImage`, such as `Ubuntu 24.04.1 LTS`.
    pub os_image: String,
    /// Whether it is cordoned.
    pub unschedulable: bool,
    /// Whether it has a deletion timestamp.
    pub deleting: bool,
    /// The keys of its taints.
    pub taints: Vec<String>,
    /// The value of [`crate::model::metadata::PAUSED_ANNOTATION`].
    pub paused: Option<String>,
}

/// Whether a Node's condition other than `Ready` tells of a problem, as kubelet's and node-problem-detector's do while true.
pub fn is_bad_condition(kind: &str, status: &str) -> bool {
    match kind {
        // News of k3s, RKE2, GKE and AKS.
        "Ready" | "EtcdIsVoter" | "SysctlChanged" | "VMEventScheduled" => false,
        // Such as the `KernelReady` of EKS.
        _ if kind.ends_with("Ready") && !kind.ends_with("NotReady") => status == "False",
        _ => status == "True",
    }
}

impl Node {
    pub(crate) fn is_paused(&self) -> bool {
        self.paused.as_deref().is_some_and(|value| !value.eq_ignore_ascii_case("false"))
    }
}

impl Kind {
    /// The kinds that only access-only work and stored revocations need.
    pub const OF_ACCESS: [Self; 2] = [Self::RevokedKey, Self::AccessPod];
    /// Every other kind.
    pub const ALL: [Self; 8] =
        [Self::Settings, Self::Secret, Self::Pool, Self::Report, Self::Job, Self::Pod, Self::JobWarning, Self::Node];
}

impl Body {
    /// The object's kind.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Settings(_) => Kind::Settings,
            Self::Secret(_) => Kind::Secret,
            Self::Pool(_) => Kind::Pool,
            Self::Report(_) => Kind::Report,
            Self::Job(_) => Kind::Job,
            Self::Pod(_) => Kind::Pod,
            Self::JobWarning(_) => Kind::JobWarning,
            Self::Node(_) => Kind::Node,
            Self::RevokedKey(_) => Kind::RevokedKey,
            Self::AccessPod(_) => Kind::AccessPod,
        }
    }
}
