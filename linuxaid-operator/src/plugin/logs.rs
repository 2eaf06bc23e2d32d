//! `logs`: the log of a node's Job, or the saved result once the Job is gone.

use std::{pin::pin, time::Duration};

use futures::AsyncBufReadExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    api::{ListParams, LogParams},
};
use linuxaid_core::{inputs::pod::CONTAINER, metadata, outcome::wire::LISTS_PREFIX, view::steering};

use super::screen::{DIM, Screen, plain, styled};
use super::{error::Error, node, release::Release};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Prints the newest log. With `follow`, waits for a run that is starting and streams it to its end.
pub async fn show(release: &Release, name: &str, follow: bool) -> Result<(), Error> {
    let (state, report, why) = loop {
        let (state, report) = release.node(name).await?;
        let status = &report.status;
        let is_starting = follow && steering::is_run_coming(&state, name, status, Timestamp::now());
        // The pod of the saved run stays for a moment after the next run was asked for.
        let saved_at = status.last_run.iter().chain(&status.preview).map(|run| run.finished_at).max();
        let is_wanted = |pod: &Pod| {
            !is_starting
                || pod.creation_timestamp().map(|time| time.0.as_second()) >= saved_at.map(Timestamp::as_second)
        };
        match newest_pod(release, name).await?.filter(has_started).filter(is_wanted) {
            Some(pod) => match stream(release, &pod.name_any(), follow).await {
                Err(error) if error.is_transient() => {
                    Screen::default().line([styled(DIM, &error)]).print_to_stderr();
                    break (state, report, "The log cannot be read");
                }
                result => return result,
            },
            None if is_starting => tokio::time::sleep(POLL_INTERVAL).await,
            None if status.running => break (state, report, "The Job has not started"),
            None => break (state, report, "The Job is gone"),
        }
    };
    Screen::default().line([styled(DIM, format!("{why}, so this is the saved result."))]).print_to_stderr();
    let (mut screen, now) = (Screen::default(), Timestamp::now());
    node::draw(screen.doubts(&state.doubts(Some(&report.status.pool), now)), name, &report, now);
    screen.print()
}

async fn newest_pod(release: &Release, node: &str) -> Result<Option<Pod>, Error> {
    let selector = ListParams::default().labels(&format!("{}={}", metadata::NODE_LABEL, metadata::node_label(node)));
    let pods = release.call(release.api::<Pod>().list(&selector)).await?;
    let pods = pods.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
    Ok(pods.max_by_key(|pod| pod.creation_timestamp()))
}

fn has_started(pod: &Pod) -> bool {
    let containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let states = containers.filter(|container| container.name == CONTAINER).filter_map(|agent| agent.state.as_ref());
    states.into_iter().any(|state| state.running.is_some() || state.terminated.is_some())
}

async fn stream(release: &Release, pod: &str, follow: bool) -> Result<(), Error> {
    let parameters = LogParams { container: Some(CONTAINER.to_owned()), follow, ..LogParams::default() };
    let pods = release.api::<Pod>();
    let mut log = pin!(release.call(pods.log_stream(pod, &parameters)).await?);
    let mut line = Vec::new();
    loop {
        let read = async { log.read_until(b'\n', &mut line).await.map_err(kube::Error::ReadEvents) };
        // A run under way may be silent for long.
        let bytes = if follow { read.await.map_err(|error| release.failure(error)) } else { release.call(read).await };
        if bytes? == 0 {
            return Ok(());
        }
        if !line.starts_with(LISTS_PREFIX.as_bytes()) {
            Screen::default().line([plain(String::from_utf8_lossy(&line).trim_end())]).print()?;
        }
        line.clear();
    }
}
