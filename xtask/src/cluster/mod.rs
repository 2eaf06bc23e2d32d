//! The test cluster: three kind nodes with systemd and Puppet, our images, and a git server.

pub(crate) mod api;
pub mod control_repo;
pub mod git_server;
pub mod image_store;
mod kind;
mod node_image;
mod reset;

use std::fs::File;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::{self, Runtime};
use xshell::{Shell, cmd};

pub use self::api::Api;
use self::control_repo::ControlRepo;
use crate::image::{self, Images};
use crate::process::{Capture, step};
use crate::{prerequisites, tools, workspace};

/// The name of the cluster and of its Docker network.
pub const NAME: &str = "linuxaid";
/// The control plane's node and container.
pub const CONTROL_PLANE: &str = "linuxaid-control-plane";
/// The first worker's node and container.
pub const WORKER: &str = "linuxaid-worker";
/// The second worker's node and container.
pub const WORKER2: &str = "linuxaid-worker2";
/// Every node, in the order of their names.
pub const NODES: [&str; 3] = [CONTROL_PLANE, WORKER, WORKER2];
/// This machine's address on the cluster's network.
pub const GATEWAY: &str = "10.200.0.1";
/// The namespace of the kubeconfig, the release and the client certificate.
pub const NAMESPACE: &str = "linuxaid";
/// The name of the release, which is also its full name.
pub const RELEASE: &str = "linuxaid-agents";
/// The name in the throw-away client certificate.
pub const CERTNAME: &str = "kind.example";

const API_DEADLINE: Duration = Duration::from_secs(30);

/// Where the node image and the tools come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Debian's and conda-forge's packages; no container registry is needed.
    Packages,
    /// `kindest/node`, with the kind, kubectl and helm on the PATH.
    Registry,
}

/// The running cluster, which is ours alone for as long as this value lives.
pub struct Cluster {
    /// Has the cluster's `KUBECONFIG`, and the tools and our programs on its `PATH`.
    pub sh: Shell,
    /// The images on the nodes.
    pub images: Images,
    /// The API server.
    pub api: Api,
    state: PathBuf,
    _runtime: Runtime,
    _turn: File,
}

impl Cluster {
    /// Compiles our programs, starts the cluster unless it runs, and loads their images into it.
    pub fn up(source: Source) -> Result<Self> {
        let sh = workspace::shell()?;
        prerequisites::docker(&sh)?;
        Self::up_with(source, &image::compile(&sh, false)?)
    }

    /// Like [`Cluster::up`], with the programs that are already compiled in `binaries`.
    pub fn up_with(source: Source, binaries: &Path) -> Result<Self> {
        let sh = workspace::shell()?;
        prerequisites::install(&sh, prerequisites::CLUSTER)?;
        match source {
            Source::Packages => tools::install(&sh)?,
            Source::Registry => ["kind", "kubectl", "helm"]
                .iter()
                .try_for_each(|tool| prerequisites::program(&sh, tool, "install it, or leave out --pull"))?,
        }
        workspace::prepend_path(&sh, binaries)?;
        let images = image_store::prepare(&sh, binaries)?;
        let turn = workspace::lock("cluster")?;
        let state = state_directory()?;
        sh.set_var("KUBECONFIG", state.join("kubeconfig"));
        let complete = state.join("complete");
        let is_new = !(complete.exists() && kind::is_running(&sh));
        if is_new {
            remove(&sh, &state)?;
            sh.create_dir(&state)?;
            kind::create(&sh, source, &state)?;
            cmd!(sh, "kubectl config set-context --current --namespace {NAMESPACE}").text()?;
            cmd!(sh, "openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN={CERTNAME} -keyout {state}/tls.key -out {state}/tls.crt").text()?;
            sh.write_file(state.join("nodes.json"), cmd!(sh, "kubectl get nodes -o json").text()?)?;
        }
        git_server::start(&state.join("git"))?;
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let api = Api::new(&runtime, &state.join("kubeconfig"), API_DEADLINE)?;
        let cluster = Self { sh, images, api, state, _runtime: runtime, _turn: turn };
        cluster.start_nodes()?;
        step("Loading our images into the nodes", || image_store::load(&cluster.sh, &cluster.images))?;
        if is_new {
            cluster.reset()?;
            cluster.sh.write_file(complete, "")?;
        }
        cluster.write_environment()?;
        Ok(cluster)
    }

    /// The least values that install the chart here.
    pub fn values(&self) -> Value {
        let mut values = self.images.values();
        values["certname"] = json!(CERTNAME);
        values["controlRepo"] = json!({ "url": git_server::url("control-repo.git") });
        values
    }

    /// Runs a bash script as root on a node, and returns its output. A failing command fails it.
    pub fn run_on(&self, node: &str, script: &str) -> Result<String> {
        run_on(&self.sh, node, script)
    }

    /// Calls `work` while the git server is down.
    pub fn without_git<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let root = self.state.join("git");
        git_server::stop(&self.sh, &root)?;
        let result = work();
        git_server::start(&root).and(result)
    }

    /// A node's address on the cluster's network.
    pub fn address(&self, node: &str) -> Result<String> {
        address(&self.sh, node)
    }

    /// Creates a namespace, unless it exists, and the client certificate's Secret in it.
    pub fn prepare_namespace(&self, namespace: &str) -> Result<()> {
        let file = |name| self.sh.read_file(self.state.join(name));
        let path = format!("/api/v1/namespaces/{namespace}");
        self.api
            .apply(&path, &json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace } }))?;
        self.put_secret(
            namespace,
            "obmondo-clientcert",
            json!({ "tls.crt": file("tls.crt")?, "tls.key": file("tls.key")? }),
        )
    }

    /// Creates or updates a Secret from a map of keys to texts.
    pub fn put_secret(&self, namespace: &str, name: &str, texts: Value) -> Result<()> {
        let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "stringData": texts });
        self.api.apply(&format!("/api/v1/namespaces/{namespace}/secrets/{name}"), &secret)
    }

    /// Creates or updates a Kubernetes object.
    pub fn apply(&self, object: &Value) -> Result<()> {
        let apply = cmd!(self.sh, "kubectl apply --server-side --force-conflicts --validate=false -f -");
        apply.stdin(object.to_string()).text().map(drop)
    }

    /// Runs kubectl in the namespace [`NAMESPACE`], and returns its output.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        cmd!(self.sh, "kubectl {arguments...}").text()
    }

    /// Reads a path of the Kubernetes API, such as `/api/v1/nodes`. Cheap enough to poll.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        Ok(serde_json::from_value(self.api.get(path)?)?)
    }

    /// The items of a list in the Kubernetes API.
    pub fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        Ok(serde_json::from_value(self.get::<Value>(path)?["items"].take())?)
    }

    fn new_control_repo(&self) -> Result<ControlRepo> {
        ControlRepo::create(&self.state.join("git"), &self.state.join("control-repo"))
    }

    fn write_environment(&self) -> Result<()> {
        let values = self.state.join("values.yaml");
        self.sh.write_file(&values, serde_yaml::to_string(&self.values())?)?;
        let export = |name: &str, value: &str| format!("export {name}='{}'\n", value.replace('\'', r"'\''"));
        let exports = export("KUBECONFIG", &self.sh.var("KUBECONFIG")?)
            + &export("PATH", &self.sh.var("PATH")?)
            + &export("LINUXAID_VALUES", &values.to_string_lossy());
        Ok(self.sh.write_file(self.state.join("env"), exports)?)
    }
}

/// Removes the cluster, once no other task uses it. Tools and node images stay in the cache.
pub fn down() -> Result<()> {
    let sh = workspace::shell()?;
    prerequisites::docker(&sh)?;
    let _turn = workspace::lock("cluster")?;
    remove(&sh, &state_directory()?)
}

/// The `export` lines that point a shell at the cluster.
pub fn environment() -> Result<String> {
    std::fs::read_to_string(state_directory()?.join("env"))
        .context("no cluster is up; start one with `cargo xtask cluster up`")
}

fn state_directory() -> Result<PathBuf> {
    Ok(workspace::cache()?.join("cluster"))
}

fn remove(sh: &Shell, state: &Path) -> Result<()> {
    git_server::stop(sh, &state.join("git"))?;
    kind::delete(sh)?;
    Ok(sh.remove_path(state)?)
}

fn run_on(sh: &Shell, node: &str, script: &str) -> Result<String> {
    // Through stdin, so that nothing in the script shows in the node's process list.
    let run = cmd!(sh, "docker exec --interactive {node} bash -euo pipefail -s");
    let output = run.stdin(format!("{{\n{script}\n}} </dev/null")).text();
    output.with_context(|| format!("on {node}: {}", script.lines().next().unwrap_or_default()))
}

/// Does `work` for all nodes at once.
fn for_each_node(sh: &Shell, work: impl Fn(&Shell, &str) -> Result<()> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads = NODES.map(|node| (sh.clone(), node)).map(|(sh, node)| scope.spawn(move || work(&sh, node)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

fn address(sh: &Shell, node: &str) -> Result<String> {
    let format = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
    cmd!(sh, "docker container inspect --format {format} {node}").text()
}
