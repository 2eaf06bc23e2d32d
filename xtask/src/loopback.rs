//! A real Kubernetes control plane on loopback, without machines, for adapter tests and benchmarks.

mod kubelet;
mod nodes;
mod operator;
mod relay;
mod release;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use serde_json::json;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use xshell::{Shell, cmd};

pub use self::{
    kubelet::{Kubelet, Run},
    nodes::node_name,
    operator::{OperatorProcess, fetch},
    relay::Relay,
};
pub use crate::cluster::{Api, NAMESPACE, RELEASE};
use crate::process::{Capture, Process, free_ports, retry};
use crate::{cluster::git_server, tools, workspace};

/// How long anything may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(180);

const ADMIN_TOKEN: &str = "loopback-admin";

/// etcd, kube-apiserver and a git server. Dropping it ends them.
pub struct ControlPlane {
    /// The API, as its administrator.
    pub api: Api,
    /// Runs the stand-ins, and any future of the caller's.
    pub runtime: Runtime,
    /// A shell with the tools on its PATH and the administrator's KUBECONFIG.
    pub sh: Shell,
    port: u16,
    git_port: u16,
    servers: Vec<Process>,
    directory: TempDir,
}

impl ControlPlane {
    /// Starts the servers, and waits until they are ready.
    pub fn start() -> Result<Self> {
        let sh = workspace::shell()?;
        tools::install(&sh)?;
        let directory = tempfile::tempdir()?;
        let (home, runtime) = (directory.path(), Runtime::new()?);
        cmd!(sh, "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=loopback -keyout {home}/tls.key -out {home}/tls.crt").text()?;
        sh.write_file(home.join("tokens.csv"), format!("{ADMIN_TOKEN},admin,admin,system:masters"))?;
        let operators = json!({ "level": "Metadata", "userGroups": ["system:serviceaccounts"] });
        let policy = json!({ "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [operators] });
        sh.write_file(home.join("audit.json"), policy.to_string())?;

        let [etcd, peer, port] = free_ports()?.map(|port| port.to_string());
        let storage = cmd!(
            sh,
            "etcd --data-dir={home}/etcd --unsafe-no-fsync --listen-client-urls=http://127.0.0.1:{etcd}
             --advertise-client-urls=http://127.0.0.1:{etcd} --listen-peer-urls=http://127.0.0.1:{peer}"
        );
        let server = cmd!(
            sh,
            "kube-apiserver --etcd-servers=http://127.0.0.1:{etcd} --bind-address=127.0.0.1 --secure-port={port}
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16
             --tls-cert-file={home}/tls.crt --tls-private-key-file={home}/tls.key --token-auth-file={home}/tokens.csv
             --service-account-key-file={home}/tls.crt --service-account-signing-key-file={home}/tls.key
             --service-account-issuer=loopback --authorization-mode=RBAC --allow-privileged
             --enable-admission-plugins=OwnerReferencesPermissionEnforcement
             --disable-admission-plugins=ServiceAccount,TaintNodesByCondition
             --kubelet-preferred-address-types=InternalIP
             --audit-policy-file={home}/audit.json --audit-log-path={home}/audit.log --audit-log-maxsize=10000"
        );
        let mut servers = vec![
            Process::start(storage.into(), &home.join("etcd.log"))?,
            Process::start(server.into(), &home.join("kube-apiserver.log"))?,
        ];
        let port = port.parse()?;
        let kubeconfig = write_kubeconfig(&home.join("admin.kubeconfig"), port, ADMIN_TOKEN)?;
        sh.set_var("KUBECONFIG", &kubeconfig);
        let api = Api::new(&runtime, &kubeconfig, PATIENCE)?;
        let is_ready = retry("the API server", PATIENCE, || {
            let has_ended = servers.iter_mut().any(|server| !matches!(server.0.try_wait(), Ok(None)));
            if has_ended { Ok(false) } else { api.text("/readyz").map(|_| true) }
        });
        if !matches!(is_ready, Ok(true)) {
            let logs = ["etcd.log", "kube-apiserver.log"].map(|log| sh.read_file(home.join(log)).unwrap_or_default());
            bail!("the control plane did not start:\n{}", logs.concat());
        }

        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let git_port = listener.local_addr()?.port();
        runtime.spawn(axum::serve(listener, git_server::routes(home.to_owned())).into_future());
        Ok(Self { api, runtime, sh, port, git_port, servers, directory })
    }

    /// Starts the controllers that make Jobs' pods and collect garbage, at most `rate` requests a second each.
    ///
    /// Kubernetes' default is 20. The CRDs should be installed first, or their garbage is collected late.
    pub fn start_controllers(&mut self, rate: u32) -> Result<()> {
        let (kubeconfig, rate, burst) = (self.kubeconfig(), rate.to_string(), (rate * 3 / 2).to_string());
        let controllers = cmd!(
            self.sh,
            "kube-controller-manager --kubeconfig={kubeconfig} --leader-elect=false --secure-port=0
             --controllers=job,ttl-after-finished,garbagecollector --kube-api-qps={rate} --kube-api-burst={burst}"
        );
        self.servers.push(Process::start(controllers.into(), &self.path("kube-controller-manager.log"))?);
        Ok(())
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.path("admin.kubeconfig")
    }

    /// A file in the directory that goes with the control plane.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }
}

fn write_kubeconfig(path: &Path, port: u16, token: &str) -> Result<PathBuf> {
    let cluster = json!({ "server": format!("https://127.0.0.1:{port}"), "insecure-skip-tls-verify": true });
    let context = json!({ "cluster": "loopback", "user": "loopback", "namespace": NAMESPACE });
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "loopback",
        "clusters": [{ "name": "loopback", "cluster": cluster }],
        "contexts": [{ "name": "loopback", "context": context }],
        "users": [{ "name": "loopback", "user": { "token": token } }],
    });
    std::fs::write(path, kubeconfig.to_string())?;
    Ok(path.to_owned())
}
