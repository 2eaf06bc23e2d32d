//! Lists in small pages, and the watches that go on from them.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::AsyncBufReadExt;
use kube::api::{ListParams, WatchParams};
use linuxaid_core::metadata;
use linuxaid_core::observed::{Change, Kind, Object};
use tokio::{
    sync::{Notify, mpsc},
    task::JoinSet,
};

use super::api::{Api, CallError, within};
use super::slim::{self, Seen};

/// Under 1 MB of Nodes or reports.
const PAGE: u32 = 60;
/// A full queue makes its watch wait, so memory stays bounded however long a pass takes.
const QUEUE: usize = 512;
/// The server ends each watch after this long, so a longer silence means a dead connection.
const WATCH_SECONDS: u32 = 30;
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
const PAUSE: Duration = Duration::from_secs(1);
/// After this many failures in a row the core is told, so that it does not go on with an old view.
const ATTEMPTS: u32 = 3;

#[derive(Default)]
pub struct Watches {
    running: Mutex<BTreeMap<Kind, Running>>,
    wake: Arc<Notify>,
}

struct Running {
    changes: mpsc::Receiver<Change>,
    /// Ends the task when dropped.
    _task: JoinSet<()>,
}

struct Watch {
    api: Api,
    kind: Kind,
    version: String,
    changes: mpsc::Sender<Change>,
    wake: Arc<Notify>,
}

impl Watches {
    /// Lists a kind. Only on success is its watch, with all that it had queued, replaced by one from that list.
    pub async fn restart(&self, api: &Api, kind: Kind) -> Result<Vec<Object>, CallError> {
        let (objects, version) = list(api, kind).await?;
        let (sender, changes) = mpsc::channel(QUEUE);
        let mut task = JoinSet::new();
        task.spawn(Watch { api: api.clone(), kind, version, changes: sender, wake: self.wake.clone() }.run());
        self.running.lock().expect("no holder panics").insert(kind, Running { changes, _task: task });
        Ok(objects)
    }

    pub fn take(&self) -> Vec<Change> {
        let mut taken = Vec::new();
        self.running.lock().expect("no holder panics").retain(|kind, running| {
            loop {
                match running.changes.try_recv() {
                    Ok(change) => taken.push(change),
                    Err(mpsc::error::TryRecvError::Empty) => return true,
                    // However the task ended, even by a panic, its kind is no longer watched.
                    Err(mpsc::error::TryRecvError::Disconnected) => {
                        taken.push(Change::Lost(*kind));
                        return false;
                    }
                }
            }
        });
        taken
    }

    pub async fn changed(&self) {
        loop {
            let woken = self.wake.notified();
            let has_news = |running: &Running| !running.changes.is_empty() || running.changes.is_closed();
            if self.running.lock().expect("no holder panics").values().any(has_news) {
                return;
            }
            woken.await;
        }
    }
}

impl Watch {
    async fn run(mut self) {
        let mut failures = 0;
        while failures < ATTEMPTS {
            // A server that ends watches at once must not be asked in a tight loop.
            let pause = tokio::time::sleep(PAUSE);
            match self.follow().await {
                Ok(()) => failures = 0,
                Err(error) if error.code() == Some(410) => return,
                Err(error) => {
                    tracing::warn!("{}", error.during("watch", self.kind, ""));
                    failures += 1;
                }
            }
            pause.await;
        }
    }

    /// Passes on changes until the server ends the watch.
    async fn follow(&mut self) -> Result<(), CallError> {
        let ListParams { label_selector, field_selector, .. } = selection(&self.api, self.kind);
        let parameters =
            WatchParams { label_selector, field_selector, ..WatchParams::default() }.timeout(WATCH_SECONDS);
        let request = match self.kind {
            Kind::Secret => self.api.of(self.kind).watch_metadata(&parameters, &self.version)?,
            _ => self.api.of(self.kind).watch(&parameters, &self.version)?,
        };
        let mut stream = self.api.open(request).await?;
        let mut line = Vec::new();
        while within(SILENCE, async { Ok(stream.read_until(b'\n', &mut line).await?) }).await? > 0 {
            let Seen { version, change } = slim::event(self.kind, &line, &self.api)?;
            line.clear();
            if let Some(change) = change {
                if self.changes.send(change).await.is_err() {
                    break;
                }
                self.wake.notify_waiters();
            }
            self.version = version;
        }
        Ok(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // The queue is closed first, so that whoever wakes finds it so.
        self.changes = mpsc::channel(1).0;
        self.wake.notify_waiters();
    }
}

async fn list(api: &Api, kind: Kind) -> Result<(Vec<Object>, String), CallError> {
    let mut parameters = selection(api, kind).limit(PAGE);
    let mut objects = Vec::new();
    loop {
        let request = match kind {
            Kind::Secret => api.of(kind).list_metadata(&parameters)?,
            _ => api.of(kind).list(&parameters)?,
        };
        let (more, page) = slim::page(kind, &api.call(request).await?, api)?;
        objects.extend(more);
        match page.continue_.filter(|token| !token.is_empty()) {
            Some(token) => parameters.continue_token = Some(token),
            None => return Ok((objects, page.resource_version.unwrap_or_default())),
        }
    }
}

fn selection(api: &Api, kind: Kind) -> ListParams {
    let all = ListParams::default();
    match kind {
        Kind::Settings => all.fields(&format!("metadata.name={}", api.installation().settings())),
        Kind::Secret => all.fields("type!=helm.sh/release.v1"),
        Kind::Job | Kind::Pod => {
            all.labels(&format!("{}={},{}", metadata::APP_LABEL, metadata::APP, metadata::NODE_LABEL))
        }
        Kind::AccessPod => {
            let release = &api.installation().fullname;
            all.labels(&format!("{}={release},{}=access", metadata::RELEASE_LABEL, metadata::COMPONENT_LABEL))
        }
        Kind::JobWarning => all.fields("involvedObject.kind=Job,reason=FailedCreate"),
        _ => all,
    }
}
