//! The probes and the metrics, over HTTP.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use tokio::net::TcpListener;

use crate::metrics::Metrics;

#[derive(Default)]
pub struct Endpoints {
    ready: AtomicBool,
    pub metrics: Metrics,
}

impl Endpoints {
    /// A standby is ready too, or a rolling update would wait for ever.
    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    /// The server shares its thread with the operator's loop, so `/healthz` fails if that is stuck.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> std::io::Result<()> {
        let routes =
            Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(metrics));
        axum::serve(listener, routes.with_state(self)).await
    }
}

async fn ready(State(endpoints): State<Arc<Endpoints>>) -> impl IntoResponse {
    if endpoints.ready.load(Ordering::Relaxed) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the cluster has not been read yet; see the operator's log\n")
    }
}

async fn metrics(State(endpoints): State<Arc<Endpoints>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], endpoints.metrics.render())
}
