//! `git http-backend` behind a small web server that can ask for a token, redirect or break off.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Mutex, MutexGuard},
    thread,
};

use openssl::{
    base64,
    ssl::{SslAcceptor, SslFiletype, SslMethod},
};
use tempfile::TempDir;

use crate::origin::{Origin, run};

pub struct HttpServer {
    pub root: TempDir,
    pub base: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// The Basic password to ask for.
    pub token: Option<String>,
    /// Where to send requests that got past the token.
    pub redirect: Option<String>,
    pub is_down: bool,
    /// Answers end after this many bytes.
    pub break_off_at: Option<usize>,
    pub requests: usize,
    /// Every `user:password` that was sent.
    pub logins: Vec<String>,
    /// The bytes of all answers that could hold objects.
    pub pack_bytes: usize,
}

impl HttpServer {
    /// A plain HTTP server with one repository, and that repository's URL.
    pub fn with_repo() -> (Self, Origin, String) {
        let server = Self::start(TempDir::new().unwrap(), "http://127.0.0.1", None);
        let (origin, url) = server.add("control");
        (server, origin, url)
    }

    /// A server for `localhost` whose certificate comes from a new CA, and that CA's certificate.
    pub fn with_tls() -> (Self, String) {
        let root = TempDir::new().unwrap();
        let certificate = |name: &str, subject: &str, more: &[&str]| {
            run(Command::new("openssl")
                .current_dir(root.path())
                .args(["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"])
                .args(["-subj", subject, "-keyout", &format!("{name}.key"), "-out", &format!("{name}.pem")])
                .args(more))
        };
        certificate("ca", &format!("/CN={}", root.path().file_name().unwrap().display()), &[]);
        let issued = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=DNS:localhost,IP:192.0.2.1"];
        certificate("server", "/CN=localhost", &issued);
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
        tls.set_private_key_file(root.path().join("server.key"), SslFiletype::PEM).unwrap();
        tls.set_certificate_chain_file(root.path().join("server.pem")).unwrap();
        let ca = fs::read_to_string(root.path().join("ca.pem")).unwrap();
        (Self::start(root, "https://localhost", Some(tls.build())), ca)
    }

    pub fn add(&self, name: &str) -> (Origin, String) {
        (Origin::new(self.root.path(), name), format!("{}/{name}", self.base))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn start(root: TempDir, host: &str, tls: Option<SslAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let base = format!("{host}:{}", listener.local_addr().unwrap().port());
        let (state, path): (Arc<Mutex<State>>, PathBuf) = (Arc::default(), root.path().into());
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client may hang up at any point, as when it distrusts the certificate.
                let _ = match &tls {
                    None => serve(stream, &path, &shared),
                    Some(tls) => tls.accept(stream).map_or(Ok(()), |stream| serve(stream, &path, &shared)),
                };
            }
        });
        Self { root, base, state }
    }
}

fn serve(stream: impl Read + Write, root: &Path, state: &Mutex<State>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<String> = (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some([method, target, _]) =
        head.first().and_then(|line| <[_; 3]>::try_from(Vec::from_iter(line.split(' '))).ok())
    else {
        return Ok(());
    };
    let headers: BTreeMap<_, _> = head.iter().filter_map(|line| line.split_once(": ")).collect();
    let mut body = vec![0; headers.get("Content-Length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;

    let mut state = state.lock().unwrap();
    let login = headers.get("Authorization").and_then(|value| value.strip_prefix("Basic "));
    let login = login.map(|encoded| String::from_utf8(base64::decode_block(encoded).unwrap()).unwrap());
    let password = login.as_deref().and_then(|login| Some(login.split_once(':')?.1));
    let output = match &state.redirect {
        _ if state.is_down => b"Status: 503 Down\r\n\r\n".to_vec(),
        _ if target.starts_with("/renamed/") => {
            let (host, path) = (headers["Host"], &target["/renamed".len()..]);
            format!("Status: 301 Moved\r\nLocation: http://{host}{path}\r\n\r\n").into_bytes()
        }
        _ if state.token.is_some() && state.token.as_deref() != password => {
            b"Status: 401 Who\r\nWWW-Authenticate: Basic realm=\"git\"\r\n\r\n".to_vec()
        }
        Some(base) => format!("Status: 302 Moved\r\nLocation: {base}{target}\r\n\r\n").into_bytes(),
        None => backend(root, method, target, &body)?,
    };
    let (fields, content) = output.split_at(output.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4);
    let fields = String::from_utf8_lossy(fields);
    let status = fields.lines().find_map(|line| line.strip_prefix("Status: ")).unwrap_or("200 OK");
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n{fields}", content.len());
    let content = &content[..state.break_off_at.unwrap_or(usize::MAX).min(content.len())];
    state.requests += 1;
    state.logins.extend(login);
    state.pack_bytes += if method == "POST" { content.len() } else { 0 };
    stream.get_mut().write_all(&[head.as_bytes(), content].concat())
}

fn backend(root: &Path, method: &str, target: &str, body: &[u8]) -> io::Result<Vec<u8>> {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut child = Command::new("git")
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .envs([("GIT_HTTP_EXPORT_ALL", "1"), ("REQUEST_METHOD", method), ("PATH_INFO", path), ("QUERY_STRING", query)])
        .env("CONTENT_TYPE", "application/x-git-upload-pack-request")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    child.stdin.take().unwrap().write_all(body)?;
    Ok(child.wait_with_output()?.stdout)
}
