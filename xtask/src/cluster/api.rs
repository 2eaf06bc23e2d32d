//! The Kubernetes API as plain JSON, far cheaper than a kubectl process for each request.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use futures::{AsyncBufReadExt, Stream, StreamExt};
use http::{Method, Request, header::CONTENT_TYPE};
use kube::config::Kubeconfig;
use linuxaid_core::metadata::{GROUP, VERSION};
use serde_json::{Value, json};
use tokio::runtime::{Handle, Runtime};

use super::{NAMESPACE, RELEASE};

/// A client. A path is absolute, or starts with a resource of the release's namespace, as in `jobs/NAME`.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    runtime: Handle,
    deadline: Duration,
}

impl Api {
    /// Connects on a multi-threaded `runtime`, which must outlive the client. Each request has until `deadline`.
    pub(crate) fn new(runtime: &Runtime, kubeconfig: &Path, deadline: Duration) -> Result<Self> {
        let client = runtime.block_on(async { anyhow::Ok(config(kubeconfig).await?.try_into()?) })?;
        Ok(Self { client, runtime: runtime.handle().clone(), deadline })
    }

    /// Reads an object or a list.
    pub fn get(&self, path: &str) -> Result<Value> {
        self.send(Method::GET, path, &Value::Null)
    }

    /// Reads the objects of a list.
    pub fn items(&self, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(path)?["items"].take())?)
    }

    /// Creates an object.
    pub fn create(&self, path: &str, object: &Value) -> Result<Value> {
        self.send(Method::POST, path, object)
    }

    /// Applies a JSON merge patch.
    pub fn patch(&self, path: &str, patch: &Value) -> Result<Value> {
        self.send(Method::PATCH, path, patch)
    }

    /// Creates or updates an object.
    pub fn apply(&self, path: &str, object: &Value) -> Result<()> {
        let mut request = request(Method::PATCH, &format!("{path}?fieldManager=xtask&force=true"), object)?;
        request.headers_mut().insert(CONTENT_TYPE, "application/apply-patch+yaml".try_into()?);
        self.runtime.block_on(self.answer(request)).map(drop)
    }

    /// Deletes an object.
    pub fn delete(&self, path: &str) -> Result<()> {
        self.send(Method::DELETE, path, &Value::Null).map(drop)
    }

    /// Deletes an object or a collection, if it exists, with a second's grace and without waiting.
    pub fn discard(&self, path: &str) -> Result<()> {
        let options = json!({ "gracePeriodSeconds": 1, "propagationPolicy": "Background" });
        self.send(Method::DELETE, path, &options).map(drop).or_else(|error| match error.downcast_ref() {
            Some(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            _ => Err(error),
        })
    }

    /// The `settings.json` of the release in `namespace`, by whose hash pools refer to it.
    pub fn settings(&self, namespace: &str) -> Result<String> {
        let map = self.get(&format!("/api/v1/namespaces/{namespace}/configmaps/{RELEASE}-settings"))?;
        Ok(map["data"]["settings.json"].as_str().context("there is no settings.json")?.to_owned())
    }

    /// The events of a watch, which has no deadline. The path ends in a query.
    pub async fn watch(&self, path: &str) -> Result<impl Stream<Item = Result<Value>> + Unpin + use<>> {
        let stream =
            self.client.request_stream(request(Method::GET, &format!("{path}&watch=1"), &Value::Null)?).await?;
        Ok(Box::pin(stream.lines().map(|line| Ok(serde_json::from_str(&line?)?))))
    }

    pub(crate) fn text(&self, path: &str) -> Result<String> {
        self.runtime.block_on(self.answer(request(Method::GET, path, &Value::Null)?))
    }

    pub(crate) async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        Ok(serde_json::from_str(&self.answer(request(method, path, body)?).await?)?)
    }

    fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        self.runtime.block_on(self.call(method, path, body))
    }

    async fn answer(&self, request: Request<Vec<u8>>) -> Result<String> {
        let what = format!("{} {}", request.method(), request.uri());
        let answer = tokio::time::timeout(self.deadline, self.client.request_text(request)).await;
        answer.with_context(|| what.clone())?.context(what)
    }
}

/// Loads a kubeconfig, to connect past any proxy that the environment names.
pub(crate) async fn config(kubeconfig: &Path) -> Result<kube::Config> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    config.proxy_url = None;
    Ok(config)
}

fn request(method: Method, path: &str, body: &Value) -> Result<Request<Vec<u8>>> {
    let namespaced = |group: &str| format!("{group}/namespaces/{NAMESPACE}/{path}");
    let url = match path.split(['/', '?']).next().unwrap_or_default() {
        "" => path.to_owned(),
        "nodes" | "namespaces" => format!("/api/v1/{path}"),
        "jobs" => namespaced("/apis/batch/v1"),
        "leases" => namespaced("/apis/coordination.k8s.io/v1"),
        "nodereports" | "poolrollouts" | "revokedkeys" => namespaced(&format!("/apis/{GROUP}/{VERSION}")),
        _ => namespaced("/api/v1"),
    };
    let content = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
    Ok(Request::builder().method(method).uri(url).header(CONTENT_TYPE, content).body(body)?)
}
