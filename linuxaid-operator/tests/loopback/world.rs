//! What the tests share: a control plane with the chart on it, and a stand-in for the nodes.

use std::time::Duration;

use anyhow::{Result, ensure};
use linuxaid_core::assignment::{Briefing, Mode};
use linuxaid_core::observed::{Change, Kind};
use linuxaid_core::outcome::{self, Findings, Outcome, Summary};
use linuxaid_core::ports::cluster::Cluster;
use linuxaid_operator::cluster::{Installation, KubeCluster};
use serde_json::Value;
use xtask::{
    loopback::{ControlPlane, Kubelet, NAMESPACE, PATIENCE, RELEASE, Relay, Run},
    process::retry,
};

pub struct World {
    pub kubelet: Kubelet,
    pub relay: Relay,
    pub plane: ControlPlane,
}

impl World {
    pub fn new(values: &Value, nodes: usize, agent: fn(&Briefing) -> Run) -> Result<Self> {
        let mut plane = ControlPlane::start()?;
        plane.install(values)?;
        plane.start_controllers(200)?;
        let kubelet = Kubelet::start(&plane, agent)?;
        plane.add_nodes(0..nodes, &kubelet)?;
        Ok(Self { kubelet, relay: plane.connect_operator()?, plane })
    }

    /// The adapter, with every kind listed.
    pub fn adapter(&self) -> Result<KubeCluster> {
        self.run(async {
            let installation = Installation { namespace: NAMESPACE.into(), fullname: RELEASE.into() };
            let cluster = KubeCluster::new(self.relay.config().await?, installation)?;
            for kind in Kind::ALL {
                cluster.list(kind).await?;
            }
            Ok(cluster)
        })
    }

    pub fn run<T>(&self, future: impl Future<Output = T>) -> T {
        self.plane.runtime.block_on(future)
    }

    /// Takes the adapter's changes, as it announces them, until `pick` accepts one.
    pub fn change<T>(&self, cluster: &KubeCluster, mut pick: impl FnMut(Change) -> Option<T>) -> Result<T> {
        let picked = async {
            loop {
                cluster.changed().await;
                if let Some(picked) = cluster.changes().into_iter().find_map(&mut pick) {
                    return picked;
                }
            }
        };
        Ok(self.run(async { tokio::time::timeout(PATIENCE, picked).await })?)
    }

    /// Waits until there is nothing at this path of the API.
    pub fn none_left(&self, path: &str) -> Result<()> {
        retry(&format!("{path} to go"), PATIENCE, || {
            let items = self.plane.api.items(path)?;
            ensure!(items.is_empty(), "{} remain", items.len());
            Ok(())
        })
    }
}

/// An agent that finds one file wrong.
pub fn drifted(briefing: &Briefing) -> Run {
    let change =
        outcome::Change { resource: "File[/etc/motd]".into(), property: "ensure".into(), ..Default::default() };
    let summary = Summary {
        changes: 1,
        change_set: Some(linuxaid_core::hash::ShortHash::of(&change)),
        touched: briefing.mode == Mode::Enforce,
        duration_ms: 3000,
        ..Summary::default()
    };
    Run {
        duration: Duration::from_millis(300),
        output: "Notice: Applied catalog\n".into(),
        outcome: Outcome { summary, findings: Findings { changes: vec![change], ..Findings::default() }, access: None },
    }
}
