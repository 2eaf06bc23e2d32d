//! The operator's process: it stands by or leads, until it is told to stop.

mod endpoints;
mod lease;
mod options;

use std::{path::Path, sync::Arc, time::Duration};

use jiff::Timestamp;
use linuxaid_core::fleet::{Operator, ReconcileError, Release};
use linuxaid_core::ports::cluster::ClusterError;
use linuxaid_node::git::Git2;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

pub use self::options::{LogFormat, Options};
use self::{endpoints::Endpoints, lease::Election};
use crate::cluster::{Installation, KubeCluster, api::Api};

/// How long a pass may go on after SIGTERM.
const GRACE: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(10);
/// After a pass the loop rests this many times as long as the pass took, so that changes are handled in batches.
const REST: u32 = 2;
const LONGEST_REST: Duration = Duration::from_millis(250);

/// Why the operator cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Fatal {
    /// There is no way to the API server.
    #[error("cannot find the cluster: {0}")]
    Config(#[from] kube::config::InferConfigError),
    /// The way to the API server cannot be used.
    #[error("cannot make a client for the cluster: {0}")]
    Client(#[from] kube::Error),
    /// The system refused something.
    #[error("cannot {0}: {1}")]
    System(&'static str, std::io::Error),
    /// There are no valid settings, and never were any.
    #[error("{0}")]
    NoSettings(String),
}

struct Service {
    options: Options,
    config: kube::Config,
    installation: Installation,
    endpoints: Arc<Endpoints>,
    stopping: watch::Sender<bool>,
}

/// Runs the operator until SIGTERM or SIGINT.
pub async fn run(options: Options) -> Result<(), Fatal> {
    let system = |action| move |error| Fatal::System(action, error);
    let mut terminate = signal(SignalKind::terminate()).map_err(system("handle SIGTERM"))?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(system("handle SIGINT"))?;
    let listener = TcpListener::bind(&options.listen[..]).await.map_err(system("listen for probes"))?;
    let address = listener.local_addr().map_err(system("listen for probes"))?;
    let service = Service {
        config: kube::Config::infer().await?,
        installation: Installation { namespace: options.namespace.clone(), fullname: options.fullname.clone() },
        options,
        endpoints: Arc::default(),
        stopping: watch::Sender::new(false),
    };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), %address, "started");
    let signalled = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        service.stopping.send_replace(true);
        sleep(GRACE).await;
    };
    tokio::select! {
        result = service.take_turns() => result?,
        Err(error) = service.endpoints.clone().serve(listener) => return Err(Fatal::System("serve probes", error)),
        // Writes may still be on their way, so the lease is left to expire.
        () = signalled => tracing::warn!("stopping in the middle of a pass"),
    }
    tracing::info!("stopped");
    Ok(())
}

impl Service {
    async fn take_turns(&self) -> Result<(), Fatal> {
        let api = Api::new(self.config.clone(), self.installation.clone())?;
        let election = Election::new(api, self.options.pod_name.clone());
        let result = loop {
            let since = tokio::select! {
                since = election.acquire(|| self.endpoints.set_ready()) => since,
                () = self.stopped() => break Ok(()),
            };
            tracing::info!("leading");
            // Losing the lease drops the whole turn, with its watches, its cache and any calls under way.
            tokio::select! {
                biased;
                () = election.hold(since) => tracing::warn!("lost the lease"),
                result = self.lead() => break result,
            }
            self.endpoints.metrics.stand_by();
        };
        election.release().await;
        result
    }

    async fn lead(&self) -> Result<(), Fatal> {
        let scratch = tempfile::tempdir().map_err(|error| Fatal::System("make a directory for git", error))?;
        let mut operator = self.operator(scratch.path())?;
        let metrics = &self.endpoints.metrics;
        let mut retry = FIRST_RETRY;
        loop {
            let started = Instant::now();
            let result = operator.reconcile(Timestamp::now()).await;
            let wake_at = match result {
                Ok(pass) => {
                    metrics.record(&pass, operator.pools(), operator.reports());
                    self.endpoints.set_ready();
                    retry = FIRST_RETRY;
                    Some(pass.wake_at)
                }
                Err(ReconcileError::NoSettings(why)) => return Err(Fatal::NoSettings(why)),
                Err(error) => {
                    match error {
                        ReconcileError::Cluster(ClusterError::Conflict(_)) => tracing::debug!("{error}"),
                        _ => {
                            tracing::warn!("{error}; trying again in {retry:?}");
                            metrics.record_error();
                        }
                    }
                    None
                }
            };
            let rested = Instant::now() + (started.elapsed() * REST).min(LONGEST_REST);
            let next = async {
                let Some(wake_at) = wake_at else {
                    sleep(retry).await;
                    retry = (retry * 2).min(LAST_RETRY);
                    return;
                };
                tokio::select! {
                    () = operator.changed() => {}
                    () = sleep(Timestamp::now().duration_until(wake_at).try_into().unwrap_or_default()) => {}
                }
                sleep_until(rested).await;
            };
            tokio::select! {
                biased;
                () = self.stopped() => return Ok(()),
                () = next => {}
            }
        }
    }

    fn operator(&self, scratch: &Path) -> Result<Operator, Fatal> {
        let mut entropy = [0; 32];
        getrandom::fill(&mut entropy)
            .map_err(|error| Fatal::System("get random bytes", std::io::Error::other(error)))?;
        let release =
            Release { name: self.options.fullname.clone(), restarted_at: self.options.restart_time(), entropy };
        let cluster = Arc::new(KubeCluster::new(self.config.clone(), self.installation.clone())?);
        let git = Git2::new(scratch.join("cache"), scratch.join("environments"));
        Ok(Operator::new(cluster.clone(), Arc::new(git), release).with_access(cluster))
    }

    async fn stopped(&self) {
        self.stopping.subscribe().wait_for(|stopping| *stopping).await.expect("the sender is ours");
    }
}
