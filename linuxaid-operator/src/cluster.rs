//! The core's `Cluster` port on the Kubernetes API. It holds no objects: the core has the only cache.

pub(crate) mod api;
mod events;
mod job;
mod output;
mod slim;
mod watch;

use std::sync::Mutex;

use async_trait::async_trait;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Resource,
    api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions},
};
use linuxaid_core::observed::{self, Body, Change, Kind, Object, Version};
use linuxaid_core::ports::access::{AccessCluster, NewAccessPod};
use linuxaid_core::ports::cluster::{
    Cluster, ClusterError, Creation, Event, JobOutput, NewJob, ReportWrite, SecretData,
};
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::status::{NodeDetails, PoolStatus};
use linuxaid_core::{metadata, status::RevokedKeySpec};
use serde_json::{Value, json};

pub use self::api::Installation;
use self::api::{Api, CallError};
use self::{events::Publisher, watch::Watches};
use crate::resources::{NodeReport, PoolRollout, RevokedKey};

/// Kubernetes, as one release's operator sees it. Dropping it ends its watches.
pub struct KubeCluster {
    api: Api,
    watches: Watches,
    events: Publisher,
    /// The UID of the settings ConfigMap, which owns our Jobs and Secrets.
    settings_uid: Mutex<Option<String>>,
}

impl KubeCluster {
    /// Must be called inside a tokio runtime. Nothing is watched until it is listed.
    pub fn new(config: kube::Config, installation: Installation) -> Result<Self, kube::Error> {
        let api = Api::new(config, installation)?;
        let events = Publisher::start(api.clone());
        Ok(Self { api, watches: Watches::default(), events, settings_uid: Mutex::default() })
    }

    fn note_owner(&self, object: &Object) {
        if object.body.kind() == Kind::Settings {
            *self.settings_uid.lock().expect("no holder panics") = Some(object.uid.clone());
        }
    }

    fn owner(&self) -> Result<Value, ClusterError> {
        let installation = self.api.installation();
        match self.settings_uid.lock().expect("no holder panics").as_deref() {
            Some(uid) => Ok(installation.owner(uid)),
            None => Err(ClusterError::Failed(format!("the ConfigMap {} was not found", installation.settings()))),
        }
    }

    async fn create(&self, kind: Kind, object: &(impl serde::Serialize + Sync)) -> Result<Object, CallError> {
        let request = self.api.of(kind).create(&PostParams::default(), serde_json::to_vec(object)?)?;
        self.read(kind, request).await
    }

    async fn start(&self, kind: Kind, name: &str, manifest: &Value) -> Result<Creation, ClusterError> {
        match self.create(kind, manifest).await {
            Ok(object) => Ok(Creation::Created(object)),
            Err(error) => match error.code() {
                Some(409) => Ok(Creation::Exists),
                Some(400 | 403 | 422) => {
                    let message = format!("The cluster refused the {}: {error}", api::describe(kind, name));
                    Ok(Creation::Rejected(Problem::new(Reason::PodRejected, message)))
                }
                _ => Err(error.during("create", kind, name)),
            },
        }
    }

    async fn read(&self, kind: Kind, request: api::Request) -> Result<Object, CallError> {
        slim::object(kind, &self.api.call(request).await?, &self.api)
    }

    async fn delete(&self, kind: Kind, name: &str, uid: Option<&str>) -> Result<(), ClusterError> {
        let preconditions = Preconditions { uid: uid.map(str::to_owned), resource_version: None };
        let parameters = DeleteParams::background().preconditions(preconditions);
        let call = async { self.api.call(self.api.of(kind).delete(name, &parameters)?).await };
        match call.await {
            // A conflict means that the name now belongs to an object with another UID.
            Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error.during("delete", kind, name)),
            _ => Ok(()),
        }
    }

    async fn get<T: serde::de::DeserializeOwned>(&self, kind: Kind, name: &str) -> Result<Option<T>, CallError> {
        match self.api.json(self.api.of(kind).get(name, &GetParams::default())?).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            result => result.map(Some),
        }
    }

    async fn store_report(&self, report: &ReportWrite) -> Result<Object, CallError> {
        let ReportWrite { node, version, status, details } = report;
        let owners = json!([{ "apiVersion": "v1", "kind": "Node", "name": node, "uid": status.node_uid }]);
        let Some(version) = version else {
            let object = json!({
                "apiVersion": NodeReport::api_version(&()),
                "kind": NodeReport::kind(&()),
                "metadata": { "name": node, "labels": status.labels(), "ownerReferences": owners },
                "status": status,
                "details": details.clone().unwrap_or_default(),
            });
            return self.create(Kind::Report, &object).await;
        };
        let mut fields = vec![
            ("/metadata/labels", json!(status.labels())),
            ("/metadata/ownerReferences", owners),
            // This clears the record of field managers, which would otherwise be a third of each report.
            ("/metadata/managedFields", json!([{}])),
            ("/status", json!(status)),
        ];
        fields.extend(details.as_ref().map(|details| ("/details", json!(details))));
        let patch = replacement(*version, fields)?;
        let request = self.api.of(Kind::Report).patch_metadata(node, &PatchParams::default(), &patch)?;
        let stored: slim::Named = self.api.json(request).await?;
        stored.metadata.with(Body::Report(Box::new(status.clone())))
    }
}

#[async_trait]
impl Cluster for KubeCluster {
    async fn list(&self, kind: Kind) -> Result<Vec<Object>, ClusterError> {
        let objects = self.watches.restart(&self.api, kind).await.map_err(|error| error.during("list", kind, ""))?;
        objects.iter().for_each(|object| self.note_owner(object));
        Ok(objects)
    }

    fn changes(&self) -> Vec<Change> {
        let changes = self.watches.take();
        for change in &changes {
            if let Change::Put(object) = change {
                self.note_owner(object);
            }
        }
        changes
    }

    async fn changed(&self) {
        self.watches.changed().await;
    }

    async fn node(&self, name: &str) -> Result<Option<Object>, ClusterError> {
        let call = async { self.read(Kind::Node, self.api.of(Kind::Node).get(name, &GetParams::default())?).await };
        match call.await {
            Err(error) if error.code() == Some(404) => Ok(None),
            result => result.map(Some).map_err(|error| error.during("read", Kind::Node, name)),
        }
    }

    async fn secret(&self, name: &str) -> Result<Option<SecretData>, ClusterError> {
        let secret: Option<Secret> =
            self.get(Kind::Secret, name).await.map_err(|error| error.during("read", Kind::Secret, name))?;
        Ok(secret.map(|secret| secret.data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).collect()))
    }

    async fn create_secret(&self, name: &str, data: SecretData) -> Result<Object, ClusterError> {
        let data: std::collections::BTreeMap<_, _> =
            data.into_iter().map(|(key, bytes)| (key, ByteString(bytes))).collect();
        let labels = self.api.installation().labels();
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": name, "labels": labels, "ownerReferences": [self.owner()?] },
            "immutable": true,
            "data": data,
        });
        let call = async {
            match self.create(Kind::Secret, &secret).await {
                Err(error) if error.code() == Some(409) => {
                    self.read(Kind::Secret, self.api.of(Kind::Secret).get_metadata(name, &GetParams::default())?).await
                }
                result => result,
            }
        };
        call.await.map_err(|error| error.during("create", Kind::Secret, name))
    }

    async fn delete_secret(&self, name: &str) -> Result<(), ClusterError> {
        self.delete(Kind::Secret, name, None).await
    }

    async fn create_job(&self, job: &NewJob) -> Result<Creation, ClusterError> {
        self.start(Kind::Job, &job.name, &job::manifest(job, self.api.installation(), self.owner()?)).await
    }

    async fn delete_job(&self, name: &str, uid: &str) -> Result<(), ClusterError> {
        self.delete(Kind::Job, name, Some(uid)).await
    }

    async fn expire_job(&self, name: &str, uid: &str, seconds: u32) -> Result<(), ClusterError> {
        let seconds = i32::try_from(seconds).unwrap_or(i32::MAX);
        // A UID cannot change, so the patch fails on a later Job of the same name.
        let patch = Patch::Merge(json!({ "metadata": { "uid": uid }, "spec": { "ttlSecondsAfterFinished": seconds } }));
        let call = async {
            self.api.call(self.api.of(Kind::Job).patch_metadata(name, &PatchParams::default(), &patch)?).await
        };
        match call.await {
            Err(error) if error.code() != Some(404) && !error.blames("metadata.uid") => {
                Err(error.during("set the time to live of", Kind::Job, name))
            }
            _ => Ok(()),
        }
    }

    async fn job_output(&self, uid: &str) -> Result<Option<JobOutput>, ClusterError> {
        output::read(&self.api, uid).await.map_err(|error| error.during("read the pods of", Kind::Job, uid))
    }

    async fn report_details(&self, node: &str) -> Result<Option<NodeDetails>, ClusterError> {
        let report: Option<slim::Details> =
            self.get(Kind::Report, node).await.map_err(|error| error.during("read", Kind::Report, node))?;
        Ok(report.map(|report| report.details))
    }

    async fn write_report(&self, report: &ReportWrite) -> Result<Object, ClusterError> {
        self.store_report(report).await.map_err(|error| error.during_write(Kind::Report, &report.node))
    }

    async fn delete_report(&self, node: &str) -> Result<(), ClusterError> {
        self.delete(Kind::Report, node, None).await
    }

    async fn create_pool(&self, name: &str) -> Result<Object, ClusterError> {
        let pool = json!({
            "apiVersion": PoolRollout::api_version(&()),
            "kind": PoolRollout::kind(&()),
            "metadata": { "name": name, "labels": { metadata::POOL_LABEL: name } },
            "spec": observed::Pool::default().spec,
        });
        self.create(Kind::Pool, &pool).await.map_err(|error| error.during_write(Kind::Pool, name))
    }

    async fn write_pool(&self, name: &str, version: Version, status: &PoolStatus) -> Result<Object, ClusterError> {
        let call = async {
            let patch = replacement(version, vec![("/status", json!(status))])?;
            let request = self.api.of(Kind::Pool).patch_subresource("status", name, &PatchParams::default(), &patch)?;
            self.read(Kind::Pool, request).await
        };
        call.await.map_err(|error| error.during_write(Kind::Pool, name))
    }

    async fn delete_pool(&self, name: &str) -> Result<(), ClusterError> {
        self.delete(Kind::Pool, name, None).await
    }

    fn publish(&self, event: Event) {
        self.events.publish(event);
    }
}

#[async_trait]
impl AccessCluster for KubeCluster {
    async fn store_revoked_key(&self, key: &RevokedKeySpec) -> Result<Object, ClusterError> {
        let (kind, name) = (Kind::RevokedKey, key.object_name());
        let call = async {
            match self.create(kind, &RevokedKey::manifest(key)).await {
                Err(error) if error.code() == Some(409) => {
                    self.read(kind, self.api.of(kind).get(&name, &GetParams::default())?).await
                }
                result => result,
            }
        };
        call.await.map_err(|error| error.during("create", kind, &name))
    }

    async fn create_access_pod(&self, pod: &NewAccessPod) -> Result<Creation, ClusterError> {
        self.start(Kind::AccessPod, &pod.name, &job::access_pod(pod, self.api.installation(), self.owner()?)).await
    }

    async fn access_pod_output(&self, name: &str) -> Result<Option<JobOutput>, ClusterError> {
        match self.get(Kind::AccessPod, name).await.map_err(|error| error.during("read", Kind::AccessPod, name))? {
            Some(pod) => Ok(output::of_pod(&self.api, &pod).await),
            None => Ok(None),
        }
    }

    async fn delete_access_pod(&self, name: &str) -> Result<(), ClusterError> {
        self.delete(Kind::AccessPod, name, None).await
    }
}

/// A patch that replaces whole fields, and that the server answers with a conflict at any other version.
fn replacement(version: Version, mut fields: Vec<(&str, Value)>) -> Result<Patch<()>, CallError> {
    fields.push(("/metadata/resourceVersion", version.to_string().into()));
    let operations = fields.into_iter().map(|(path, value)| json!({ "op": "add", "path": path, "value": value }));
    Ok(Patch::Json(serde_json::from_value(operations.collect())?))
}
