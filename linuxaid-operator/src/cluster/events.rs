//! Kubernetes events, sent in the background so that no pass waits for them.

use jiff::Timestamp;
use kube::{Resource, api::PostParams};
use linuxaid_core::{metadata, observed::Kind, ports::cluster::Event};
use serde_json::json;
use tokio::{sync::mpsc, task::JoinSet};

use super::api::{Api, CallError};
use crate::resources::{NodeReport, PoolRollout};

/// Events beyond these are dropped.
const QUEUE: usize = 256;
/// The API's limit for an event's note.
const MESSAGE_BYTES: usize = 1024;

pub struct Publisher {
    queue: mpsc::Sender<Event>,
    /// Ends the task when dropped.
    _task: JoinSet<()>,
}

impl Publisher {
    pub fn start(api: Api) -> Self {
        let (queue, mut events) = mpsc::channel(QUEUE);
        let mut task = JoinSet::new();
        task.spawn(async move {
            while let Some(event) = events.recv().await {
                if let Err(error) = send(&api, &event).await {
                    tracing::warn!(%error, "cannot publish the event {} about {}", event.reason, event.name);
                }
            }
        });
        Self { queue, _task: task }
    }

    pub fn publish(&self, mut event: Event) {
        event.message.truncate(event.message.floor_char_boundary(MESSAGE_BYTES));
        if let Err(error) = self.queue.try_send(event) {
            tracing::debug!(%error, "dropped an event");
        }
    }
}

async fn send(api: &Api, event: &Event) -> Result<(), CallError> {
    let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let object = json!({
        "apiVersion": "v1",
        "kind": "Event",
        // A node's name may be too long to be part of another name.
        "metadata": { "generateName": format!("{}-", metadata::APP) },
        "involvedObject": {
            "apiVersion": NodeReport::api_version(&()),
            "kind": if event.kind == Kind::Pool { PoolRollout::kind(&()) } else { NodeReport::kind(&()) },
            "namespace": api.installation().namespace,
            "name": event.name,
            "uid": event.uid,
        },
        "type": if event.warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": event.message,
        "source": { "component": "linuxaid-operator" },
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
    });
    api.call(api.of(Kind::JobWarning).create(&PostParams::default(), serde_json::to_vec(&object)?)?).await?;
    Ok(())
}
