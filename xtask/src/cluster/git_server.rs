//! `git http-backend` on the cluster's gateway, in a process that outlives the task that starts it.
//!
//! Every repository is served twice: as `/NAME` to anyone, and as `/private/NAME` for the token.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Method, Response, StatusCode, Uri, header};
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::AsyncWriteExt;
use xshell::{Shell, cmd};

use super::GATEWAY;
use crate::process::{Capture, retry};

/// The password for the private paths. It guards only fixtures, on a network with no way out.
pub const TOKEN: &str = "test-git-token-5d1c09e7b3a2";

/// The port that it listens on.
pub const PORT: u16 = 8418;
/// Holds the server's process id, and is locked for as long as it runs.
const PID_FILE: &str = "server.pid";

/// The URL at which nodes and pods reach `path`.
pub fn url(path: &str) -> String {
    format!("http://{GATEWAY}:{PORT}/{path}")
}

/// Starts a server for the repositories in `root`, unless one runs.
pub fn start(root: &Path) -> Result<()> {
    if running(root).is_none() {
        std::fs::create_dir_all(root)?;
        std::process::Command::new("/proc/self/exe")
            .arg("serve-git")
            .arg(root)
            .current_dir(root)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(root.join("server.log"))?)
            .process_group(0)
            .spawn()?;
    }
    retry("the git server", Duration::from_secs(30), || Ok(std::net::TcpStream::connect((GATEWAY, PORT)).map(drop)?))
}

/// Stops the server for `root`, if one runs.
pub fn stop(sh: &Shell, root: &Path) -> Result<()> {
    if let Some(pid) = running(root) {
        cmd!(sh, "sh -c 'kill $0' {pid}").text()?;
    }
    retry("the git server to stop", Duration::from_secs(30), || {
        ensure!(running(root).is_none(), "it still runs");
        Ok(())
    })
}

/// Serves the repositories in `root` until the process is ended.
#[tokio::main(flavor = "current_thread")]
pub async fn serve(root: PathBuf) -> Result<()> {
    let listener = tokio::net::TcpListener::bind((GATEWAY, PORT)).await?;
    std::fs::write(root.join(PID_FILE), std::process::id().to_string())?;
    let pid_file = File::open(root.join(PID_FILE))?;
    pid_file.lock()?;
    Ok(axum::serve(listener, routes(root)).await?)
}

/// The HTTP service for the repositories in `root`.
pub fn routes(root: PathBuf) -> axum::Router {
    axum::Router::new().fallback(respond).with_state(root)
}

fn running(root: &Path) -> Option<String> {
    let file = File::open(root.join(PID_FILE)).ok()?;
    file.try_lock().err()?;
    std::io::read_to_string(file).ok()
}

async fn respond(
    State(root): State<PathBuf>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response<Body> {
    let private = uri.path().strip_prefix("/private");
    if private.is_some() && !has_token(&headers) {
        let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="git""#)];
        return (StatusCode::UNAUTHORIZED, challenge).into_response();
    }
    let mut backend = tokio::process::Command::new("git");
    backend
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("REQUEST_METHOD", method.as_str())
        .env("PATH_INFO", private.unwrap_or(uri.path()))
        .env("QUERY_STRING", uri.query().unwrap_or_default());
    for (name, variable) in [
        ("content-type", "CONTENT_TYPE"),
        ("content-encoding", "HTTP_CONTENT_ENCODING"),
        ("git-protocol", "GIT_PROTOCOL"),
    ] {
        backend.envs(header_text(&headers, name).map(|value| (variable, value)));
    }
    run_cgi(backend, body)
        .await
        .unwrap_or_else(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")).into_response())
}

fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn has_token(headers: &HeaderMap) -> bool {
    header_text(headers, "authorization")
        .and_then(|value| BASE64_STANDARD.decode(value.strip_prefix("Basic ")?).ok())
        .is_some_and(|credentials| credentials.ends_with(format!(":{TOKEN}").as_bytes()))
}

async fn run_cgi(mut program: tokio::process::Command, body: Bytes) -> Result<Response<Body>> {
    let mut child = program.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    child.stdin.take().context("stdin is piped")?.write_all(&body).await?;
    let mut output = child.wait_with_output().await?.stdout;
    let head_length = output.windows(4).position(|bytes| bytes == b"\r\n\r\n");
    let content = output.split_off(head_length.context("git sent no headers")? + 4);
    let mut response = Response::builder();
    for (name, value) in str::from_utf8(&output)?.lines().filter_map(|line| line.split_once(": ")) {
        response = match name {
            "Status" => response.status(value.split(' ').next().unwrap_or_default()),
            _ => response.header(name, value),
        };
    }
    Ok(response.body(content.into())?)
}
