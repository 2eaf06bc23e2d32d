//! Blocking requests to the cluster's API server, far cheaper than a kubectl process for each.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use http::{Method, Request, header};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::Runtime;

const DEADLINE: Duration = Duration::from_secs(30);

/// A connection to the API server.
pub struct Api {
    client: kube::Client,
    runtime: Runtime,
}

impl Api {
    /// Connects as the kubeconfig says, past any proxy that the environment names.
    pub fn new(kubeconfig: &Path) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let client = runtime.block_on(async {
            let (file, options) = (Kubeconfig::read_from(kubeconfig)?, KubeConfigOptions::default());
            let mut config = kube::Config::from_custom_kubeconfig(file, &options).await?;
            config.proxy_url = None;
            anyhow::Ok(kube::Client::try_from(config)?)
        })?;
        Ok(Self { client, runtime })
    }

    /// Reads an object or a list.
    pub fn get(&self, path: &str) -> Result<Value> {
        self.send(Method::GET, path, "application/json", None)
    }

    /// Applies a JSON merge patch.
    pub fn patch(&self, path: &str, patch: &Value) -> Result<()> {
        self.send(Method::PATCH, path, "application/merge-patch+json", Some(patch)).map(drop)
    }

    /// Creates or updates an object.
    pub fn apply(&self, path: &str, object: &Value) -> Result<()> {
        let path = format!("{path}?fieldManager=xtask&force=true");
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", Some(object)).map(drop)
    }

    /// Deletes an object or a collection, if it exists, with a second's grace and without waiting.
    pub fn delete(&self, path: &str) -> Result<()> {
        let options = serde_json::json!({ "gracePeriodSeconds": 1, "propagationPolicy": "Background" });
        self.send(Method::DELETE, path, "application/json", Some(&options)).map(drop).or_else(|error| {
            match error.downcast_ref() {
                Some(kube::Error::Api(status)) if status.code == 404 => Ok(()),
                _ => Err(error),
            }
        })
    }

    fn send(&self, method: Method, path: &str, content_type: &str, body: Option<&Value>) -> Result<Value> {
        let request = Request::builder().method(&method).uri(path).header(header::CONTENT_TYPE, content_type);
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes())?;
        let answer = async { anyhow::Ok(tokio::time::timeout(DEADLINE, self.client.request(request)).await??) };
        self.runtime.block_on(answer).with_context(|| format!("{method} {path}"))
    }
}
