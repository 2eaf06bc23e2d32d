//! The command line.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

use crate::bench::Bench;
use crate::cluster::{self, Cluster, Source};
use crate::{checks, codegen, demo, e2e, image, showcase};

/// Builds, tests and benchmarks linuxaid-agents.
#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
pub enum Task {
    /// Install the chart on a kind cluster, show drift, enforce, and show the result
    Demo(SourceFlag),
    /// Run everything that CI checks
    Test(SourceFlag),
    /// Run scenarios on the kind cluster
    E2e {
        /// Run only the scenarios whose names contain one of these
        filters: Vec<String>,
        /// Run the slow scenarios too
        #[arg(long)]
        all: bool,
        /// Instead of the scenarios: report, enforce and converge an admin user with this git checkout
        #[arg(long, value_name = "DIR", requires = "reference", conflicts_with_all = ["filters", "all"])]
        control_repo: Option<PathBuf>,
        /// The tag, branch or commit of that checkout
        #[arg(long = "ref", value_name = "REF", requires = "control_repo")]
        reference: Option<String>,
        #[command(flatten)]
        source: SourceFlag,
    },
    /// Keep a kind cluster with our images loaded
    #[command(subcommand)]
    Cluster(ClusterTask),
    /// Measure speed and cost, with release builds
    #[command(subcommand)]
    Bench(Bench),
    /// Build the container images for release, and print the values that use them
    Image {
        /// Name the images REGISTRY/operator and REGISTRY/agent
        #[arg(long)]
        registry: Option<String>,
        /// The tag of both images
        #[arg(long, default_value = env!("CARGO_PKG_VERSION"))]
        tag: String,
        /// Push the images to the registry
        #[arg(long, requires = "registry")]
        push: bool,
    },
    /// Generate the chart's values, schema and CRDs, and the manual's reference pages
    Codegen {
        /// Write nothing, and fail if a file is stale
        #[arg(long)]
        check: bool,
    },
    /// Take pictures of the dashboard, on a made-up fleet
    Showcase(showcase::Showcase),
    #[command(hide = true)]
    ServeGit { root: PathBuf },
}

/// What to do with the test cluster.
#[derive(Subcommand)]
pub enum ClusterTask {
    /// Start the cluster unless it runs, and load freshly built images
    Up(SourceFlag),
    /// Remove the cluster
    Down,
    /// Print `export` lines for KUBECONFIG, PATH and LINUXAID_VALUES
    Env,
}

/// The flag that chooses a [`Source`].
#[derive(Args, Clone, Copy)]
pub struct SourceFlag {
    /// Build the nodes on kindest/node, and use the kind, kubectl and helm on PATH
    #[arg(long)]
    pull: bool,
}

impl From<SourceFlag> for Source {
    fn from(flag: SourceFlag) -> Self {
        if flag.pull { Self::Registry } else { Self::Packages }
    }
}

impl Task {
    /// Does the task.
    pub fn run(self) -> Result<()> {
        match self {
            Self::Test(source) => checks::run(source.into()),
            Self::Demo(source) => demo::run(source.into()),
            Self::E2e { control_repo: Some(directory), reference: Some(reference), source, .. } => {
                e2e::run_control_repo(source.into(), &directory, &reference)
            }
            Self::E2e { filters, all, source, .. } => e2e::run(source.into(), &filters, all),
            Self::Cluster(ClusterTask::Up(source)) => {
                Cluster::up(source.into())?;
                eprintln!("The cluster is up. Use it with: eval \"$(cargo xtask cluster env)\"");
                Ok(())
            }
            Self::Cluster(ClusterTask::Down) => cluster::down(),
            Self::Cluster(ClusterTask::Env) => cluster::environment().map(|exports| print!("{exports}")),
            Self::Image { registry, tag, push } => {
                let images = image::release(registry.as_deref(), &tag, push)?;
                Ok(serde_yaml::to_writer(std::io::stdout(), &images.values())?)
            }
            Self::Bench(bench) => bench.run(),
            Self::Codegen { check } => codegen::run(check),
            Self::Showcase(showcase) => showcase.run(),
            Self::ServeGit { root } => cluster::git_server::serve(root),
        }
    }
}
