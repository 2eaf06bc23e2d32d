//! How a Job's agent ended: its termination message and the end of its log.

use std::time::Duration;

use futures::AsyncBufReadExt;
use kube::api::{ListParams, LogParams};
use linuxaid_core::{inputs::pod::CONTAINER, observed::Kind, ports::cluster::JobOutput};

use super::api::{Api, CallError, within};
use super::job::JOB_UID_LABEL;
use super::slim::{Page, Pod};

const LOG_LINES: i64 = 100;
const LOG_BYTES: usize = 256_000;
/// The log comes from the node's kubelet, which may be dead, or may never stop sending.
const LOG_DEADLINE: Duration = Duration::from_secs(10);

pub async fn read(api: &Api, job_uid: &str) -> Result<Option<JobOutput>, CallError> {
    let selection = ListParams::default().labels(&format!("{JOB_UID_LABEL}={job_uid}"));
    let pods: Page<Pod> = api.json(api.of(Kind::Pod).list(&selection)?).await?;
    Ok(match pods.items.iter().flatten().max_by_key(|pod| pod.metadata.creation_timestamp) {
        Some(pod) => of_pod(api, pod).await,
        None => None,
    })
}

pub async fn of_pod(api: &Api, pod: &Pod) -> Option<JobOutput> {
    let ending = pod.ending()?;
    let name = &pod.metadata.name;
    let log = within(LOG_DEADLINE, log_tail(api, name)).await;
    Some(JobOutput {
        exit_code: ending.exit_code,
        finished_at: ending.finished_at,
        message: ending.message.clone(),
        log: log.inspect_err(|error| tracing::warn!(%error, "cannot read the log of the pod {name}")).ok(),
    })
}

/// The result is at the log's end, which is the part that the API's own byte limit would cut off.
async fn log_tail(api: &Api, pod: &str) -> Result<String, CallError> {
    let parameters = LogParams { container: Some(CONTAINER.into()), tail_lines: Some(LOG_LINES), ..Default::default() };
    let mut stream = api.open(api.of(Kind::Pod).logs(pod, &parameters)?).await?;
    let mut tail = Vec::new();
    loop {
        let chunk = stream.fill_buf().await?;
        let length = chunk.len();
        if length == 0 {
            return Ok(String::from_utf8_lossy(&tail).into_owned());
        }
        tail.extend_from_slice(chunk);
        tail.drain(..tail.len().saturating_sub(LOG_BYTES));
        stream.consume_unpin(length);
    }
}
