//! A real `sshd`, started for each connection, that serves git to one key.

use std::{
    fs,
    net::TcpListener,
    os::fd::OwnedFd,
    process::{Command, Stdio},
    thread,
};

use tempfile::TempDir;

use crate::client::Client;
use crate::origin::{KeyPair, Origin, run};

pub struct SshServer {
    pub root: TempDir,
    pub origin: Origin,
    pub url: String,
    /// The server as `known_hosts` names it.
    pub host: String,
    pub ecdsa: KeyPair,
    pub ed25519: KeyPair,
    pub user: KeyPair,
}

impl SshServer {
    pub fn start(user_key_type: &str) -> Self {
        let root = TempDir::new().unwrap();
        let key = |name: &str, kind| KeyPair::new(root.path().join(name), kind);
        let (ecdsa, ed25519, user) = (key("ecdsa", "ecdsa"), key("ed25519", "ed25519"), key("user", user_key_type));
        let directory = root.path().display();
        let config = root.path().join("sshd_config");
        let settings = format!(
            "HostKey {directory}/ecdsa\nHostKey {directory}/ed25519\nAuthorizedKeysFile {directory}/user.pub\n\
             StrictModes no\nAuthenticationMethods publickey\nForceCommand git-shell -c \"$SSH_ORIGINAL_COMMAND\"\n"
        );
        fs::write(&config, settings).unwrap();
        if rustix::process::geteuid().is_root() {
            // sshd's own empty directory, which its service unit would make.
            fs::create_dir_all("/run/sshd").unwrap();
        }
        run(Command::new("/usr/sbin/sshd").arg("-tf").arg(&config));

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().map(OwnedFd::from) {
                let mut sshd = Command::new("/usr/sbin/sshd");
                sshd.arg("-ief").arg(&config).stdin(stream.try_clone().unwrap()).stdout(stream).stderr(Stdio::null());
                thread::spawn(move || sshd.status());
            }
        });
        let url = format!("ssh://{}@127.0.0.1:{port}{directory}/control", run(Command::new("id").arg("-un")));
        let origin = Origin::new(root.path(), "control");
        Self { root, origin, url, host: format!("[127.0.0.1]:{port}"), ecdsa, ed25519, user }
    }

    /// A client with the user's key, which knows one of the server's two host keys.
    pub fn client(&self) -> Client {
        let mut client = Client::with_secret("ssh-privatekey", self.user.private.trim());
        client.access.known_hosts = format!("{} {}", self.host, self.ed25519.public);
        client
    }
}
