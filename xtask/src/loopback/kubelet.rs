//! A stand-in for every node's kubelet. It ends agents' pods as the agent does, and serves their logs.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{Path, State},
    routing::get,
};
use futures::TryStreamExt;
use http::{Method, StatusCode};
use jiff::Timestamp;
use linuxaid_core::inputs::pod::ACCESS_VARIABLE;
use linuxaid_core::outcome::{Outcome, Summary, wire};
use linuxaid_core::{assignment::Briefing, inputs::pod::CONTAINER};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
    server::TlsStream,
};

use super::{Api, ControlPlane};

/// The stand-in. It runs for as long as its control plane.
pub struct Kubelet {
    pub(super) port: u16,
    machines: Arc<Machines>,
}

/// What happens in one agent's pod.
pub struct Run {
    /// How long it takes.
    pub duration: Duration,
    /// What Puppet prints.
    pub output: String,
    /// The result.
    pub outcome: Outcome,
}

struct Machines {
    api: Api,
    agent: Box<dyn Fn(&Briefing) -> Run + Send + Sync>,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    /// By the name of each pod that was started.
    logs: HashMap<String, String>,
    started: Vec<Briefing>,
    running: usize,
    most_running: usize,
}

impl Kubelet {
    /// Starts to run the pods of the release's namespace with this agent.
    pub fn start(plane: &ControlPlane, agent: impl Fn(&Briefing) -> Run + Send + Sync + 'static) -> Result<Self> {
        let machines = Arc::new(Machines { api: plane.api.clone(), agent: Box::new(agent), record: Mutex::default() });
        #[expect(deprecated, reason = "kube brings ring, and panics beside a second provider")]
        let tls = ServerConfig::builder_with_provider(ring::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(
            vec![CertificateDer::from_pem_file(plane.path("tls.crt"))?],
            PrivateKeyDer::from_pem_file(plane.path("tls.key"))?,
        )?;
        let listener = plane.runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let port = listener.local_addr()?.port();
        let routes = Router::new().route("/containerLogs/{namespace}/{pod}/{container}", get(log));
        let listener = TlsListener(listener, Arc::new(tls).into());
        plane.runtime.spawn(axum::serve(listener, routes.with_state(machines.clone())).into_future());
        let watcher = machines.clone();
        plane.runtime.spawn(async move {
            loop {
                if let Err(error) = watcher.follow_pods().await {
                    eprintln!("the stand-in kubelet lost its watch: {error:#}");
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
        Ok(Self { port, machines })
    }

    /// Every run that was started, in order.
    pub fn started(&self) -> Vec<Briefing> {
        self.machines.record().started.clone()
    }

    /// The most runs that were ever under way together.
    pub fn most_running(&self) -> usize {
        self.machines.record().most_running
    }
}

impl Machines {
    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().expect("no holder panics")
    }

    async fn follow_pods(self: &Arc<Self>) -> Result<()> {
        let mut events = self.api.watch("pods?fieldSelector=status.phase%3DPending").await?;
        while let Some(event) = events.try_next().await? {
            if event["type"] == "ADDED" {
                let pod = &event["object"];
                let name = pod["metadata"]["name"].as_str().context("a pod has a name")?.to_owned();
                let variable = &pod["spec"]["containers"][0]["env"][0];
                let value = variable["value"].as_str().context("the pod has no briefing")?;
                let briefing = if variable["name"] == ACCESS_VARIABLE {
                    access_briefing(value, &pod["spec"]["nodeName"])?
                } else {
                    serde_json::from_str(value)?
                };
                if self.record().logs.insert(name.clone(), String::new()).is_none() {
                    tokio::spawn(self.clone().run(name, briefing));
                }
            }
        }
        Ok(())
    }

    /// It fails only when the pod is deleted meanwhile, which ends a real run too.
    async fn run(self: Arc<Self>, pod: String, briefing: Briefing) -> Result<()> {
        let Run { duration, output, mut outcome } = (self.agent)(&briefing);
        if briefing.pool.is_empty() {
            let summary = Summary { access: outcome.summary.access.or(Some(Default::default())), ..Summary::default() };
            outcome = Outcome { summary, access: outcome.access, ..Outcome::default() };
        }
        let result = wire::encode(briefing.run, briefing.mode, &outcome);
        let started_at = Timestamp::now();
        self.set_state(&pod, "Running", json!({ "running": { "startedAt": started_at } })).await?;
        {
            let mut record = self.record();
            record.started.push(briefing);
            record.running += 1;
            record.most_running = record.most_running.max(record.running);
            record.logs.insert(pod.clone(), output + &result.log);
        }
        tokio::time::sleep(duration).await;
        self.record().running -= 1;
        let ending = json!({
            "exitCode": result.exit_code,
            "message": result.message,
            "startedAt": started_at,
            "finishedAt": Timestamp::now(),
        });
        let phase = if result.exit_code == 0 { "Succeeded" } else { "Failed" };
        self.set_state(&pod, phase, json!({ "terminated": ending })).await
    }

    async fn set_state(&self, pod: &str, phase: &str, state: Value) -> Result<()> {
        let status = json!({ "phase": phase, "containerStatuses": [{ "name": CONTAINER, "state": state }] });
        self.api.call(Method::PATCH, &format!("pods/{pod}/status"), &json!({ "status": status })).await.map(drop)
    }
}

/// Access-only work answers with the inventory of a report-only run. It shows as one in a pool without a name.
fn access_briefing(run: &str, node: &Value) -> Result<Briefing> {
    Ok(serde_json::from_value(json!({
        "run": run, "node": node, "pool": "", "labels": {}, "mode": "Report", "revision": run,
        "removeRevokedKeys": true, "deadlineSeconds": 0, "debug": false,
    }))?)
}

async fn log(
    State(machines): State<Arc<Machines>>,
    Path((_, pod, _)): Path<(String, String, String)>,
) -> Result<String, StatusCode> {
    machines.record().logs.get(&pod).cloned().ok_or(StatusCode::NOT_FOUND)
}

struct TlsListener(TcpListener, TlsAcceptor);

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = axum::serve::Listener::accept(&mut self.0).await;
            if stream.set_nodelay(true).is_ok()
                && let Ok(stream) = self.1.accept(stream).await
            {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
