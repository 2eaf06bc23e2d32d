//! The port to the Kubernetes API, within one release's namespace.

use async_trait::async_trait;

pub use crate::model::job_output::JobOutput;

use crate::model::assignment::{Assignment, Briefing};
use crate::model::observed::{Change, Kind, Object, Version};
use crate::model::status::{NodeDetails, NodeStatus, PoolStatus};
use crate::model::{inputs::SecretNames, reason::Problem};

/// Kubernetes, as the operator sees it.
///
/// Watches may lag behind writes by any time. Each write therefore returns the object as stored, and the
/// caller keeps whichever version is newer. Deleting or patching an object that is gone succeeds.
#[cfg_attr(feature = "testing", mockall::automock)]
#[async_trait]
pub trait Cluster: Send + Sync {
    /// Reads all objects of a kind as they are now. From then on, `changes` holds only what came later.
    async fn list(&self, kind: Kind) -> Result<Vec<Object>, ClusterError>;

    /// Takes what the watches saw since the last call, in order within each kind.
    fn changes(&self) -> Vec<Change>;

    /// Waits until `changes` may have something. Must be safe to cancel.
    async fn changed(&self);

    /// Reads a Node past any watch. After none, which also stands for a Node that is gone, all Nodes are listed.
    async fn node(&self, _name: &str) -> Result<Option<Object>, ClusterError> {
        Ok(None)
    }

    /// Reads a Secret's content.
    async fn secret(&self, name: &str) -> Result<Option<SecretData>, ClusterError>;

    /// Creates an immutable Secret that goes when the release does. One that exists is left as it is.
    async fn create_secret(&self, name: &str, data: SecretData) -> Result<Object, ClusterError>;

    /// Deletes a Secret that `create_secret` made.
    async fn delete_secret(&self, name: &str) -> Result<(), ClusterError>;

    /// Creates a Job that goes when the release does.
    async fn create_job(&self, job: &NewJob) -> Result<Creation, ClusterError>;

    /// Deletes the Job with this name and UID, and its pods in the background.
    async fn delete_job(&self, name: &str, uid: &str) -> Result<(), ClusterError>;

    /// Lets Kubernetes delete the Job with this name and UID some seconds after its end.
    async fn expire_job(&self, name: &str, uid: &str, seconds: u32) -> Result<(), ClusterError>;

    /// Reads, past any cache, how the agent ended in the newest pod of the Job with this UID.
    async fn job_output(&self, uid: &str) -> Result<Option<JobOutput>, ClusterError>;

    /// Reads the long lists of a node's report.
    async fn report_details(&self, node: &str) -> Result<Option<NodeDetails>, ClusterError>;

    /// Creates a report or changes it, in one step, with [`NodeStatus::labels`].
    async fn write_report(&self, report: &ReportWrite) -> Result<Object, ClusterError>;

    /// Deletes a node's report.
    async fn delete_report(&self, node: &str) -> Result<(), ClusterError>;

    /// Creates a pool with an empty spec and no status.
    async fn create_pool(&self, name: &str) -> Result<Object, ClusterError>;

    /// Replaces a pool's status, unless the object is no longer at `version`.
    async fn write_pool(&self, name: &str, version: Version, status: &PoolStatus) -> Result<Object, ClusterError>;

    /// Deletes a pool.
    async fn delete_pool(&self, name: &str) -> Result<(), ClusterError>;

    /// Publishes a Kubernetes event, without waiting for it. Events may be lost.
    fn publish(&self, event: Event);
}

/// A call that failed. A write may or may not have happened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ClusterError {
    /// The object is not at the version that the write expected, already exists, or is gone.
    #[error("{0} was changed by someone else")]
    Conflict(String),
    /// Anything else; trying again may help.
    #[error("{0}")]
    Failed(String),
}

/// A Job to create.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewJob {
    /// The Job's name.
    pub name: String,
    /// Kept on the Job, and given back in [`crate::model::observed::Job::assignment`].
    pub assignment: Assignment,
    /// For the agent. Names the node.
    pub briefing: Briefing,
    /// The Secret with the run's inputs.
    pub inputs_secret: String,
    /// The user's Secrets, to mount as optional.
    pub secrets: SecretNames,
    /// The Job's own deadline, which is later than the agent's.
    pub deadline_seconds: u64,
    /// The Job's own retries.
    pub backoff_limit: u32,
    /// The image and the other parts of the pod that users choose.
    pub pod: std::sync::Arc<crate::model::agent_pod::AgentPod>,
}

/// How creating a Job went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Creation {
    /// The Job as stored.
    Created(Object),
    /// A Job of this name exists.
    Exists,
    /// The API server refused it for good, as an admission policy does.
    Rejected(Problem),
}

/// A report to store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReportWrite {
    /// The node's name, which is the report's too.
    pub node: String,
    /// The version that is replaced; none to create the report.
    pub version: Option<Version>,
    /// The new status.
    pub status: NodeStatus,
    /// The new lists; none to keep the stored ones.
    pub details: Option<NodeDetails>,
}

/// A Kubernetes event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// [`Kind::Report`] or [`Kind::Pool`].
    pub kind: Kind,
    /// The object's name.
    pub name: String,
    /// The object's UID.
    pub uid: String,
    /// Whether something is wrong.
    pub warning: bool,
    /// A stable word for what happened.
    pub reason: String,
    /// The explanation, of any length.
    pub message: String,
}

/// The keys and values of a Kubernetes Secret.
pub type SecretData = std::collections::BTreeMap<String, Vec<u8>>;
