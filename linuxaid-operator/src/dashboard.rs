//! The dashboard's server: read-only pages on loopback, rendered with the user's own credentials.

mod fleet;
mod pages;

use std::{io, net::Ipv4Addr, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use crate::plugin::screen::{Screen, plain};
use crate::plugin::{error::Error, release::Release};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; \
                      form-action 'self'; base-uri 'self'; frame-ancestors 'none'";

/// What every page is made from.
struct Site {
    release: Release,
    /// `/TOKEN/`, below which every page lies. It keeps out the other users of this machine.
    ///
    /// A cookie would not do: a browser sends it to every port of 127.0.0.1, and so to those users' servers too.
    root: String,
}

/// Serves the pages until the process is stopped.
pub async fn serve(release: Release, port: u16) -> Result<(), Error> {
    release.state().await?;
    let failure = |cause| Error::Serve { port, cause };
    let mut token = [0; 16];
    getrandom::fill(&mut token).map_err(|error| failure(io::Error::other(error.to_string())))?;
    let site = Arc::new(Site { release, root: format!("/{:032x}/", u128::from_ne_bytes(token)) });
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(failure)?;
    let address = listener.local_addr().map_err(failure)?;
    let sentence = format!("The dashboard of {} is at http://{address}{}", site.release.namespace, site.root);
    Screen::default().line([plain(sentence)]).print()?;
    axum::serve(listener, routes(site)).await.map_err(failure)
}

/// The router takes any token, as its comparisons would betray the right one by their time. `guard` checks it.
fn routes(site: Arc<Site>) -> Router {
    let file =
        |kind: &'static str, text: &'static str| get(move || async move { ([(header::CONTENT_TYPE, kind)], text) });
    Router::new()
        .route("/{token}/", get(fleet::page))
        .route("/{token}/plan", get(pages::plan))
        .route("/{token}/access", get(pages::access))
        .route("/{token}/nodes/{name}", get(pages::node))
        .route("/{token}/style.css", file("text/css; charset=utf-8", include_str!("dashboard/style.css")))
        .route("/{token}/refresh.js", file("text/javascript", include_str!("dashboard/refresh.js")))
        .route("/{token}/icon.svg", file("image/svg+xml", include_str!("dashboard/icon.svg")))
        .layer(middleware::from_fn_with_state(site.clone(), guard))
        .with_state(site)
}

/// Keeps out other users, and other sites: one that points its own name at 127.0.0.1 still sends that as the `Host`.
async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    if !host.is_some_and(|host| matches!(host.host(), "127.0.0.1" | "localhost" | "[::1]")) {
        return (StatusCode::FORBIDDEN, "This dashboard answers only at 127.0.0.1 and localhost.\n").into_response();
    }
    let start = request.uri().path().as_bytes().get(..site.root.len());
    if !start.is_some_and(|start| start.ct_eq(site.root.as_bytes()).into()) {
        let advice = "Open the whole address that kubectl linuxaid dashboard printed. Each start has a new one.\n";
        return (StatusCode::FORBIDDEN, advice).into_response();
    }
    let mut response = next.run(request).await;
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
