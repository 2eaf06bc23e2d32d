//! The dashboard's server: read-only pages on loopback, rendered with the user's own credentials.

mod fleet;
mod pages;

use std::{net::Ipv4Addr, sync::Arc};

use axum::{
    Router,
    extract::Request,
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use tokio::net::TcpListener;

use crate::plugin::screen::{Screen, plain};
use crate::plugin::{error::Error, release::Release};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Serves the pages until the process is stopped.
pub async fn serve(release: Release, port: u16) -> Result<(), Error> {
    release.state().await?;
    let failure = |cause| Error::Serve { port, cause };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(failure)?;
    let address = listener.local_addr().map_err(failure)?;
    Screen::default()
        .line([plain(format!("The dashboard of {} is at http://{address}/", release.namespace))])
        .print()?;
    axum::serve(listener, routes(release)).await.map_err(failure)
}

fn routes(release: Release) -> Router {
    let file =
        |kind: &'static str, text: &'static str| get(move || async move { ([(header::CONTENT_TYPE, kind)], text) });
    Router::new()
        .route("/", get(fleet::page))
        .route("/plan", get(pages::plan))
        .route("/access", get(pages::access))
        .route("/nodes/{name}", get(pages::node))
        .route("/style.css", file("text/css; charset=utf-8", include_str!("dashboard/style.css")))
        .route("/refresh.js", file("text/javascript", include_str!("dashboard/refresh.js")))
        .route("/icon.svg", file("image/svg+xml", include_str!("dashboard/icon.svg")))
        .layer(middleware::from_fn(guard))
        .with_state(Arc::new(release))
}

/// Keeps other sites out: one that points its own name at 127.0.0.1 still sends that name as the `Host`.
async fn guard(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    if !host.is_some_and(|host| matches!(host.host(), "127.0.0.1" | "localhost" | "[::1]")) {
        return (StatusCode::FORBIDDEN, "This dashboard answers only at 127.0.0.1 and localhost.\n").into_response();
    }
    let mut response = next.run(request).await;
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
