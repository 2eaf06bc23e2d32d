//! Calls to the API server: where each kind lives, deadlines, and errors that quote no response.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{AsyncBufRead, AsyncReadExt};
use k8s_openapi::api::{batch::v1 as batch, core::v1 as core};
use kube::{Client, Resource};
use linuxaid_core::labels::{LabelStore, Labels};
use linuxaid_core::{metadata, observed::Kind, ports::cluster::ClusterError};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::resources::{NodeReport, PoolRollout, RevokedKey};

const DEADLINE: Duration = Duration::from_secs(30);
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const THROTTLED_PAUSE: Duration = Duration::from_secs(1);

/// Where one release of the chart lives.
#[derive(Clone, Debug)]
pub struct Installation {
    /// Its namespace.
    pub namespace: String,
    /// Helm's full name, with which the names of its objects start.
    pub fullname: String,
}

pub type Request = http::Request<Vec<u8>>;

#[derive(Clone)]
pub struct Api {
    client: Client,
    installation: Arc<Installation>,
    labels: Arc<Mutex<LabelStore>>,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("the API server did not answer in time")]
    TimedOut,
    #[error("{0}")]
    Broken(String),
}

impl Installation {
    /// The name of the ConfigMap with the settings.
    pub fn settings(&self) -> String {
        self.fullname.clone() + metadata::SETTINGS_SUFFIX
    }

    /// The labels of our Jobs and Secrets. Argo CD prunes by `app.kubernetes.io/instance`, so that is not one.
    pub(super) fn labels(&self) -> BTreeMap<&'static str, &str> {
        BTreeMap::from([(metadata::APP_LABEL, metadata::APP), (metadata::RELEASE_LABEL, self.fullname.as_str())])
    }

    /// An owner reference that makes an object go when the release does.
    pub(crate) fn owner(&self, settings_uid: &str) -> Value {
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "name": self.settings(), "uid": settings_uid })
    }
}

impl Api {
    pub fn new(mut config: kube::Config, installation: Installation) -> Result<Self, kube::Error> {
        // kube would repeat a create that timed out, and then take our own object for someone else's.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_DEADLINE);
        Ok(Self { client: Client::try_from(config)?, installation: Arc::new(installation), labels: Arc::default() })
    }

    pub fn installation(&self) -> &Installation {
        &self.installation
    }

    /// A Node's labels, in memory that they share with those of the other Nodes that were read.
    pub fn share(&self, labels: Labels) -> Labels {
        self.labels.lock().expect("no holder panics").share(labels)
    }

    /// Builds requests for a resource in the release's namespace.
    pub fn namespaced<R: Resource<DynamicType = ()>>(&self) -> kube::core::Request {
        kube::core::Request::new(R::url_path(&(), Some(&self.installation.namespace)))
    }

    /// Builds requests for a kind.
    pub fn of(&self, kind: Kind) -> kube::core::Request {
        match kind {
            Kind::Settings => self.namespaced::<core::ConfigMap>(),
            Kind::Secret => self.namespaced::<core::Secret>(),
            Kind::Pool => self.namespaced::<PoolRollout>(),
            Kind::Report => self.namespaced::<NodeReport>(),
            Kind::Job => self.namespaced::<batch::Job>(),
            Kind::RevokedKey => self.namespaced::<RevokedKey>(),
            Kind::Pod | Kind::AccessPod => self.namespaced::<core::Pod>(),
            Kind::JobWarning => self.namespaced::<core::Event>(),
            Kind::Node => kube::core::Request::new(core::Node::url_path(&(), None)),
            other => unreachable!("{other:?} is no kind of this release"),
        }
    }

    /// Sends a request and reads the whole answer.
    pub async fn call(&self, request: Request) -> Result<Vec<u8>, CallError> {
        within(DEADLINE, async {
            let mut body = Vec::new();
            self.open(request).await?.read_to_end(&mut body).await?;
            Ok(body)
        })
        .await
    }

    /// Parses the answer here, because kube logs any that it cannot parse, even a Secret.
    pub async fn json<T: DeserializeOwned>(&self, request: Request) -> Result<T, CallError> {
        Ok(serde_json::from_slice(&self.call(request).await?)?)
    }

    /// Sends a request. The caller sets a deadline for reading the answer.
    pub async fn open(&self, request: Request) -> Result<impl AsyncBufRead + Unpin + use<>, CallError> {
        within(DEADLINE, async {
            loop {
                match self.client.request_stream(request.clone()).await {
                    Ok(body) => return Ok(Box::pin(body)),
                    // A throttled request was not carried out, so it is safe to repeat.
                    Err(kube::Error::Api(status)) if status.code == 429 => tokio::time::sleep(THROTTLED_PAUSE).await,
                    Err(kube::Error::Api(status)) => return Err(CallError::Refused(status)),
                    Err(error) => return Err(CallError::broken(&error)),
                }
            }
        })
        .await
    }
}

pub async fn within<T>(deadline: Duration, call: impl Future<Output = Result<T, CallError>>) -> Result<T, CallError> {
    tokio::time::timeout(deadline, call).await.unwrap_or(Err(CallError::TimedOut))
}

/// The HTTP client's outer errors say little.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

impl CallError {
    /// The HTTP status with which the server refused.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }

    /// Whether the server refused because of this field.
    pub fn blames(&self, field: &str) -> bool {
        let Self::Refused(status) = self else { return false };
        status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.field == field)
    }

    pub fn during(self, verb: &str, kind: Kind, name: &str) -> ClusterError {
        let missing_crd = name.is_empty() && self.code() == Some(404);
        let advice = if missing_crd { ". Install the chart's CRDs with `crds.install: true`" } else { "" };
        ClusterError::Failed(format!("cannot {verb} {}: {self}{advice}", describe(kind, name)))
    }

    pub fn during_write(self, kind: Kind, name: &str) -> ClusterError {
        match self.code() {
            Some(404 | 409) => ClusterError::Conflict(describe(kind, name)),
            _ => self.during("write", kind, name),
        }
    }

    fn broken(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::Broken(format!("the connection to the API server failed: {}", root_cause(error)))
    }
}

impl From<std::io::Error> for CallError {
    fn from(error: std::io::Error) -> Self {
        Self::broken(&error)
    }
}

impl From<serde_json::Error> for CallError {
    fn from(error: serde_json::Error) -> Self {
        Self::Broken(format!("unexpected JSON: {error}"))
    }
}

impl From<kube::core::request::Error> for CallError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

/// Names one object or, without a name, the whole kind.
pub(super) fn describe(kind: Kind, name: &str) -> String {
    let noun = match kind {
        Kind::Settings => "ConfigMap",
        Kind::Secret => "Secret",
        Kind::Pool => "PoolRollout",
        Kind::Report => "NodeReport",
        Kind::Job => "Job",
        Kind::Pod | Kind::AccessPod => "Pod",
        Kind::RevokedKey => "RevokedKey",
        Kind::JobWarning => "Event",
        Kind::Node => "Node",
        _ => "object",
    };
    if name.is_empty() { format!("{noun}s") } else { format!("{noun} {name}") }
}
