//! Tokens, keys, certificates, proxies and servers that stall.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use linuxaid_core::reason::Reason;
use tempfile::TempDir;

use crate::client::{Client, assert_fails};
use crate::origin::{KeyPair, run};
use crate::{http_server::HttpServer, ssh_server::SshServer};

#[test]
fn a_token_is_offered_once_and_never_shown() {
    let (server, _origin, url) = HttpServer::with_repo();
    server.state().token = Some("right-token".into());
    assert_fails(Client::new().resolve(&url, ""), Reason::GitAuthFailed, "set `token`");

    let refused = Client::with_secret("token", "wrong-token").resolve(&url, "");
    assert!(!assert_fails(refused, Reason::GitAuthFailed, "refused access").contains("wrong-token"));
    assert_eq!(server.state().logins, ["x-access-token:wrong-token"]);

    server.state().logins.clear();
    let client = Client::with_secret("token", "right-token\r\n");
    assert_eq!(client.deploy(&url.replace("://", "://deployer@"), "").unwrap(), "one");
    assert!(server.state().logins.iter().all(|login| login == "deployer:right-token"));
    let search = Command::new("grep").args(["-r", "right-token"]).arg(client.directory.path()).status().unwrap();
    assert_eq!(search.code(), Some(1));
}

/// Gitea, GitHub and GitLab redirect from a repository's former name.
#[test]
fn the_token_follows_a_redirect_within_its_server() {
    let (server, _origin, _url) = HttpServer::with_repo();
    server.state().token = Some("secret".into());
    let client = Client::with_secret("token", "secret");
    assert_eq!(client.deploy(&format!("{}/renamed/control", server.base), "").unwrap(), "one");
}

#[test]
fn the_token_does_not_follow_a_redirect_or_a_module() {
    let (server, origin, url) = HttpServer::with_repo();
    let (other, _other_origin, other_url) = HttpServer::with_repo();
    server.state().redirect = Some(other.base.replace("127.0.0.1", "localhost"));
    assert_eq!(Client::new().deploy(&url, "").unwrap(), "one");

    server.state().token = Some("secret".into());
    other.state().token = Some("secret".into());
    let client = Client::with_secret("token", "secret");
    assert_fails(client.resolve(&url, ""), Reason::GitAuthFailed, "redirects to another host");
    server.state().redirect = Some(other.base.clone());
    assert_fails(client.resolve(&url, ""), Reason::GitAuthFailed, "only sent to the server in controlRepo.url");
    server.state().redirect = None;
    origin.commit(&[("Puppetfile", &format!("mod 'other', git: '{other_url}'"))]);
    assert_fails(client.resolve(&url, ""), Reason::GitAuthFailed, "modules/other: ");
    assert_eq!(other.state().logins, [""; 0]);
}

#[test]
fn a_private_ca_must_be_given_and_the_name_must_fit() {
    let (server, ca) = HttpServer::with_tls();
    let (_origin, url) = server.add("control");
    let mut client = Client::new();
    assert_fails(client.resolve(&url, ""), Reason::GitHostUntrusted, "caBundle");
    client.access.network.ca_bundle = Some("not PEM".into());
    assert_fails(client.resolve(&url, ""), Reason::GitHostUntrusted, "caBundle is not");
    client.access.network.ca_bundle = Some(format!("\u{feff}{}", ca.replace('\n', "\r\n")));
    assert_eq!(client.deploy(&url, "").unwrap(), "one");
    assert_fails(client.resolve(&url.replace("localhost", "127.0.0.1"), ""), Reason::GitHostUntrusted, "another name");
}

#[test]
fn a_ca_is_trusted_only_while_it_is_in_the_bundle() {
    let ((old, old_ca), (new, new_ca)) = (HttpServer::with_tls(), HttpServer::with_tls());
    let ((_old_origin, old_url), (_new_origin, new_url)) = (old.add("control"), new.add("control"));
    let (ssh, mut client) = (SshServer::start("ed25519"), Client::new());
    for (bundle, trusted) in [
        (Some(format!("{old_ca}{new_ca}")), [true, true]),
        (Some(new_ca), [false, true]),
        (None, [false, false]),
        (Some(old_ca), [true, false]),
    ] {
        client.access.network.ca_bundle = bundle;
        for (url, is_trusted) in [&old_url, &new_url].into_iter().zip(trusted) {
            let refusal = client.resolve(url, "").err().map(|problem| problem.reason);
            assert_eq!(refusal, (!is_trusted).then_some(Reason::GitHostUntrusted), "{url} of {trusted:?}");
        }
    }
    assert_eq!(ssh.client().deploy(&ssh.url, "").unwrap(), "one");
}

#[test]
fn https_and_http_go_through_a_proxy() {
    let (server, ca) = HttpServer::with_tls();
    let (_origin, url) = server.add("control");
    let (plain, _plain_origin, plain_url) = HttpServer::with_repo();
    server.state().token = Some("secret".into());
    plain.state().token = Some("secret".into());
    let (proxy, guarded) = (Proxy::start(""), Proxy::start("BasicAuth me password"));
    let mut client = Client::with_secret("token", "secret");
    client.access.network.ca_bundle = Some(ca);

    client.access.network.https_proxy = Some(format!("http://{}", guarded.address));
    assert_fails(client.resolve(&url, ""), Reason::GitError, "The proxy refused");
    assert_eq!(server.state().requests, 0);

    client.access.network.https_proxy = Some(format!("http://{}", proxy.address));
    client.access.network.http_proxy = client.access.network.https_proxy.clone();
    assert_eq!(client.deploy(&url, "").unwrap(), "one");
    assert_eq!(client.deploy(&plain_url, "").unwrap(), "one");
    let log = fs::read_to_string(proxy.directory.path().join("log")).unwrap();
    assert!(log.contains("CONNECT localhost:") && log.contains(&format!("POST {plain_url}")), "{log}");

    drop(proxy);
    for url in [&url, &plain_url] {
        assert_fails(client.resolve(url, ""), Reason::GitError, "cannot be reached");
    }
    client.access.network.no_proxy = Some("localhost".into());
    assert_eq!(client.deploy(&url, "").unwrap(), "one");
}

#[test]
fn a_silent_server_times_out() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = Client::new();
    client.limits.silence = Duration::from_millis(300);
    for scheme in ["http", "https", "ssh"] {
        let url = format!("{scheme}://{}/control", silent.local_addr().unwrap());
        assert_fails(client.resolve(&url, ""), Reason::GitError, "Cannot fetch");
    }
}

#[test]
fn a_server_that_trickles_its_refs_is_given_up() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/control", server.local_addr().unwrap());
    thread::spawn(move || {
        let (mut stream, _) = server.accept().unwrap();
        let head = "HTTP/1.1 200 OK\r\nContent-Type: application/x-git-upload-pack-advertisement\r\n\
                    Content-Length: 70000\r\n\r\nfff0";
        for part in [head].into_iter().chain(["a"; 30]) {
            std::io::Write::write_all(&mut stream, part.as_bytes()).unwrap();
            thread::sleep(Duration::from_millis(100));
        }
    });
    let mut client = Client::new();
    client.limits.download_time = Duration::from_millis(500);
    assert_fails(client.resolve(&url, ""), Reason::GitError, "not done after 1s");
}

#[test]
fn ssh_host_keys_are_always_verified() {
    let server = SshServer::start("rsa");
    let mut client = server.client();
    client.access.known_hosts.clear();
    let unknown =
        assert_fails(client.resolve(&server.url, ""), Reason::GitHostUntrusted, &server.ed25519.fingerprint());

    client.access.known_hosts = unknown.split_once("knownHosts: ").unwrap().1.to_owned();
    client.resolve(&server.url, "").unwrap();

    let file = server.root.path().join("known_hosts");
    fs::write(&file, format!("{} {}\n", server.host, server.ecdsa.public)).unwrap();
    run(Command::new("ssh-keygen").arg("-Hf").arg(&file));
    client.access.known_hosts = fs::read_to_string(file).unwrap();
    assert!(client.access.known_hosts.starts_with("|1|") && client.access.known_hosts.contains("ecdsa-sha2"));
    assert_eq!(client.deploy(&server.url, "").unwrap(), "one");

    fs::remove_file(&server.ecdsa.path).unwrap();
    let changed = KeyPair::new(server.ecdsa.path.clone(), "ecdsa");
    let message = assert_fails(client.resolve(&server.url, ""), Reason::GitHostUntrusted, "has changed");
    assert!(message.contains(&changed.fingerprint()));
}

#[test]
fn ssh_failures_say_what_to_check() {
    let server = SshServer::start("ecdsa");
    let with_key = |key: &str| {
        let mut client = Client::with_secret("ssh-privatekey", key);
        client.access.known_hosts = server.client().access.known_hosts;
        client.resolve(&server.url, "")
    };
    with_key(&format!("\u{feff}{}", server.user.private.replace('\n', "\r\n"))).unwrap();
    assert_fails(with_key(&server.ed25519.private), Reason::GitAuthFailed, "refused access");
    assert_fails(with_key(&server.user.public), Reason::GitAuthFailed, "ssh-privatekey");
    run(Command::new("ssh-keygen").args(["-p", "-N", "passphrase", "-f"]).arg(&server.user.path));
    assert_fails(with_key(&fs::read_to_string(&server.user.path).unwrap()), Reason::GitAuthFailed, "passphrase");
    assert_fails(server.client().resolve(&format!("{}-typo", server.url), ""), Reason::GitAuthFailed, "does not exist");
}

struct Proxy {
    process: Child,
    directory: TempDir,
    address: String,
}

impl Proxy {
    fn start(rule: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (config, log) = (directory.path().join("config"), directory.path().join("log"));
        let settings = format!("Listen 127.0.0.1\nPort {port}\n{rule}\nLogFile {log:?}\n");
        fs::write(&config, settings).unwrap();
        let process = Command::new("tinyproxy").arg("-dc").arg(config).stdout(Stdio::null()).spawn();
        let process = process.expect("tinyproxy is missing; run through cargo xtask test");
        let proxy = Self { process, directory, address: format!("127.0.0.1:{port}") };
        let is_up =
            |_| TcpStream::connect(&proxy.address).inspect_err(|_| thread::sleep(Duration::from_millis(50))).is_ok();
        assert!((0..600).any(is_up), "tinyproxy did not start");
        proxy
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}
