//! A first look: drift is reported on three nodes, then corrected.

use anyhow::Result;
use linuxaid_core::status::State;
use serde_json::{Value, json};

use crate::cluster::{Cluster, NODES, Source, WORKER};
use crate::e2e::{Test, expect_all};
use crate::process::step;

const VALUES: &str = include_str!("../../fixtures/demo-values.yaml");

/// Runs the demo, and leaves the release installed.
pub fn run(source: Source) -> Result<()> {
    let cluster = Cluster::up(source)?;
    let test = step("Clearing the cluster of earlier releases", || Test::new(&cluster))?;

    println!("\n$ cat fixtures/demo-values.yaml\n{VALUES}");
    let values: Value = serde_yaml::from_str(VALUES)?;
    let mut release = step("Installing the chart with those values", || test.install(values))?;
    let reports = step("Waiting for Puppet to report on each node", || release.ready())?;
    release.show("get nodereports")?;
    expect_all(&reports, &NODES, State::Drifted)?;
    println!("Nothing was changed. On {WORKER}, enforcing would change:");
    reports[WORKER].changed().iter().for_each(|resource| println!("  {resource}"));
    println!();

    step("Upgrading the release with enforce: true", || release.upgrade(json!({ "enforce": true })))?;
    let reports = step("Waiting for the rollout: a canary, the other worker, the control plane", || release.ready())?;
    release.show("get nodereports")?;
    expect_all(&reports, &NODES, State::InSync)?;
    let proof = "id alice; systemctl is-active heartbeat; cat /etc/motd";
    println!("root@{WORKER}# {proof}\n{}", test.run_on(WORKER, proof)?);

    println!(
        "\nThe cluster stays up. To look around:\n  eval \"$(cargo xtask cluster env)\"\n  kubectl linuxaid status\n\
         To remove it:\n  cargo xtask cluster down"
    );
    Ok(())
}
