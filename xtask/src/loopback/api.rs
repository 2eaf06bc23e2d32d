//! The Kubernetes API as plain JSON.

use anyhow::{Context, Result};
use futures::{AsyncBufReadExt, Stream, StreamExt};
use http::{Method, header::CONTENT_TYPE};
use linuxaid_core::naming::{GROUP, VERSION};
use serde_json::Value;
use tokio::runtime::{Handle, Runtime};

use super::NAMESPACE;

/// A client. A path is absolute, or starts with a resource of the release's namespace, as in `jobs/NAME`.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    runtime: Handle,
}

impl Api {
    pub(super) fn new(runtime: &Runtime, config: kube::Config) -> Result<Self> {
        let _context = runtime.enter();
        Ok(Self { client: config.try_into()?, runtime: runtime.handle().clone() })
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

    /// Deletes an object.
    pub fn delete(&self, path: &str) -> Result<()> {
        self.send(Method::DELETE, path, &Value::Null).map(drop)
    }

    /// The events of a watch. The path ends in a query.
    pub async fn watch(&self, path: &str) -> Result<impl Stream<Item = Result<Value>> + Unpin + use<>> {
        let stream =
            self.client.request_stream(request(Method::GET, &format!("{path}&watch=1"), &Value::Null)?).await?;
        Ok(Box::pin(stream.lines().map(|line| Ok(serde_json::from_str(&line?)?))))
    }

    pub(super) fn text(&self, path: &str) -> Result<String> {
        Ok(self.runtime.block_on(self.client.request_text(request(Method::GET, path, &Value::Null)?))?)
    }

    pub(crate) async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        let answer = self.client.request(request(method.clone(), path, body)?).await;
        answer.with_context(|| format!("{method} {path}"))
    }

    fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        self.runtime.block_on(self.call(method, path, body))
    }
}

fn request(method: Method, path: &str, body: &Value) -> Result<http::Request<Vec<u8>>> {
    let namespaced = |group: &str| format!("{group}/namespaces/{NAMESPACE}/{path}");
    let url = match path.split(['/', '?']).next().unwrap_or_default() {
        "" => path.to_owned(),
        "nodes" | "namespaces" => format!("/api/v1/{path}"),
        "jobs" => namespaced("/apis/batch/v1"),
        "leases" => namespaced("/apis/coordination.k8s.io/v1"),
        "nodereports" | "poolrollouts" => namespaced(&format!("/apis/{GROUP}/{VERSION}")),
        _ => namespaced("/api/v1"),
    };
    let content = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
    Ok(http::Request::builder().method(method).uri(url).header(CONTENT_TYPE, content).body(body)?)
}
