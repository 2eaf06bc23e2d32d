//! What is published works outside the checkout: the chart's archive, pushed images and the installed plugin.

use std::net::TcpStream;
use std::path::Path;

use anyhow::Result;
use linuxaid_core::status::State;
use serde_json::json;
use xshell::cmd;

use crate::cluster::{NODES, WORKER, image_store};
use crate::e2e::{Scenario, Test, expect_all, only_on};
use crate::process::{Capture, Process, free_ports};
use crate::{image, workspace};

pub const SCENARIOS: &[Scenario] =
    &[Scenario::slow("packaging::works_outside_the_checkout", works_outside_the_checkout)];

fn works_outside_the_checkout(test: &Test) -> Result<()> {
    let (sh, scratch) = (&test.sh, tempfile::tempdir()?);
    let outside = scratch.path();

    test.note("release images go to a registry, and from there to the nodes");
    let (_registry, address) = start_registry(test, outside)?;
    let images = image::release(Some(&format!("{address}/team")), "packaged", true)?;
    for name in images.names() {
        let archive = outside.join("image.tar");
        cmd!(sh, "docker rmi {name}").text()?;
        cmd!(sh, "docker pull {name}").text()?;
        cmd!(sh, "docker save --output {archive} {name}").text()?;
        cmd!(sh, "docker rmi {name}").text()?;
        NODES.iter().try_for_each(|node| image_store::import(sh, node, &archive))?;
    }

    test.note("the chart's archive enforces with those images");
    cmd!(sh, "helm package chart --destination {outside}").text()?;
    let mut release = test.release();
    release.chart = outside.join(format!("linuxaid-agents-{}.tgz", env!("CARGO_PKG_VERSION")));
    let mut values = images.values();
    values["enforce"] = json!(true);
    values["nodeSelector"] = json!(only_on(&[WORKER]));
    release.upgrade(values)?;
    expect_all(&release.ready()?, &[WORKER], State::InSync)?;
    assert_eq!(test.run_on(WORKER, "cat /etc/role-kubeaid")?, "from the control repo");

    test.note("the plugin is installed from the last commit");
    let url = format!("file://{}", workspace::root().display());
    let target = workspace::target_directory(sh)?;
    let _elsewhere = sh.push_dir(outside);
    workspace::cargo(sh)
        .args(["install", "--locked", "--git", &url, "linuxaid-operator", "--bin", "kubectl-linuxaid"])
        .arg("--root")
        .arg(outside)
        .arg("--target-dir")
        .arg(target)
        .text()?;
    let status = cmd!(sh, "{outside}/bin/kubectl-linuxaid status").text()?;
    assert!(status.contains("InSync"), "{status}");
    Ok(())
}

/// Serves an empty registry on loopback, which Docker trusts without TLS, and returns its address.
fn start_registry(test: &Test, directory: &Path) -> Result<(Process, String)> {
    let address = format!("127.0.0.1:{}", free_ports::<1>()?[0]);
    let storage = json!({ "filesystem": { "rootdirectory": directory.join("registry") } });
    let config = directory.join("registry.yaml");
    test.sh.write_file(
        &config,
        json!({ "version": "0.1", "storage": storage, "http": { "addr": address } }).to_string(),
    )?;
    let serve = cmd!(test.sh, "docker-registry serve {config}");
    let registry = Process::start(serve.into(), &directory.join("registry.log"))?;
    test.eventually("the registry", || Ok(TcpStream::connect(&address)?))?;
    Ok((registry, address))
}
