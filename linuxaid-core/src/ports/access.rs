//! What the cluster must be able to do besides, so that revocations are stored and wait for no run.

use std::sync::Arc;

use async_trait::async_trait;

use super::cluster::{ClusterError, Creation, JobOutput};
use crate::model::{agent_pod::AgentPod, assignment::AccessOrder, observed::Object, status::RevokedKeySpec};

/// The same namespace as a [`super::cluster::Cluster`], which lists and watches what is made here.
#[cfg_attr(feature = "testing", mockall::automock)]
#[async_trait]
pub trait AccessCluster: Send + Sync {
    /// Creates a `RevokedKey` that outlives the release. One of that name that exists is left as it is.
    async fn store_revoked_key(&self, key: &RevokedKeySpec) -> Result<Object, ClusterError>;
    /// Creates a pod that goes when the release does.
    async fn create_access_pod(&self, pod: &NewAccessPod) -> Result<Creation, ClusterError>;
    /// Reads, past any cache, how the agent of such a pod ended.
    async fn access_pod_output(&self, name: &str) -> Result<Option<JobOutput>, ClusterError>;
    /// Deletes such a pod.
    async fn delete_access_pod(&self, name: &str) -> Result<(), ClusterError>;
}

/// A pod of access-only work to create. It has no Job, so it waits for neither the Job controller nor the scheduler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewAccessPod {
    /// The pod's name, which is never used again.
    pub name: String,
    /// The node to bind it to.
    pub node: String,
    /// Kept on the pod, and given back in [`crate::observed::AccessPod::order`].
    pub order: AccessOrder,
    /// The Secret with its [`crate::inputs::AccessInputs`].
    pub inputs_secret: String,
    /// The image and the other parts of the pod that users choose.
    pub pod: Arc<AgentPod>,
}
