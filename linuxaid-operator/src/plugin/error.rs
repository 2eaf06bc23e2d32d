//! Why a command failed, in one line that says what to do.

use std::io;

use kube::config::KubeconfigError;
use linuxaid_core::names::Fingerprint;
use linuxaid_core::view::{overview::UnknownPool, revocation, steering::Refusal};

use crate::cluster::api::root_cause;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    File { path: std::path::PathBuf, cause: std::io::Error },
    #[error("{0}")]
    InvalidValues(linuxaid_core::settings::Invalid),
    #[error("nodeSelector leaves out the node {0}, so it gets no data; give its labels with --label KEY=VALUE")]
    NotSelected(String),
    #[error("no cluster is configured ({0}); set KUBECONFIG, or pass --kubeconfig or --context")]
    NoCluster(#[from] KubeconfigError),
    #[error("cannot reach the cluster at {server} ({cause}); check `kubectl cluster-info`")]
    Unreachable { server: String, cause: String },
    #[error("the cluster did not accept your credentials ({0}); log in again")]
    Unauthorized(String),
    #[error("{0}; ask for the chart's viewer role to look, approver to steer, or revoker or unrevoker for keys")]
    Forbidden(String),
    #[error("{0}; -l and --node need that right, which the chart's roles do not give")]
    NodesForbidden(String),
    #[error("the cluster refused the request: {0}")]
    Refused(String),
    #[error("the cluster refused the request: {0}")]
    Conflict(String),
    #[error(
        "linuxaid-agents is not installed in this cluster (its CRDs are missing); install the chart, or check --context"
    )]
    NoCrds,
    #[error("there is no release of linuxaid-agents in namespace {0:?}; name its namespace with -n")]
    NoRelease(String),
    #[error("there are releases in several namespaces; choose one with -n: {0}")]
    WhichRelease(String),
    #[error("no Node matches {0:?}; see `kubectl get nodes --show-labels`")]
    NoNodeMatches(String),
    #[error("cannot read the release's objects ({0}); use the plugin of the chart's version")]
    Unreadable(String),
    #[error(transparent)]
    Refusal(#[from] Refusal),
    #[error("{0}: {1}")]
    InvalidKeys(String, revocation::InvalidKeys),
    #[error("argument {0} is no file, public key or fingerprint; put a key's whole line in quotes")]
    NeitherKeyNorFile(usize),
    #[error(transparent)]
    Revocation(#[from] revocation::Refusal),
    #[error("{0} is no longer revoked: someone has just deleted its RevokedKey")]
    Unrevoked(Fingerprint),
    #[error("cannot serve on 127.0.0.1:{port} ({cause}); choose another port with --port")]
    Serve { port: u16, cause: io::Error },
    #[error("cannot write the output: {0}")]
    Output(io::Error),
}

impl Error {
    /// Classes a failed call to the API server at `server`.
    pub fn of_call(error: kube::Error, server: &str) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 401 => Self::Unauthorized(status.message),
            kube::Error::Api(status) if status.code == 403 => Self::Forbidden(status.message),
            kube::Error::Api(status) if status.code == 409 => Self::Conflict(status.message),
            // A missing object has a status of its own; a missing resource type has only a plain page.
            kube::Error::Api(status)
                if status.code == 404 && status.details.as_ref().is_none_or(|details| details.name.is_empty()) =>
            {
                Self::NoCrds
            }
            kube::Error::Api(status) => Self::Refused(status.message),
            kube::Error::Auth(cause) => Self::Unauthorized(cause.to_string()),
            kube::Error::SerdeError(cause) => Self::Unreadable(cause.to_string()),
            other => Self::Unreachable { server: server.to_owned(), cause: root_cause(&other) },
        }
    }

    /// The same error, for a call about Nodes.
    pub fn about_nodes(self) -> Self {
        match self {
            Self::Forbidden(message) => Self::NodesForbidden(message),
            other => other,
        }
    }

    /// Whether a command that waits should try again.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Refused(_))
    }
}

impl From<UnknownPool> for Error {
    fn from(unknown: UnknownPool) -> Self {
        Refusal::from(unknown).into()
    }
}
