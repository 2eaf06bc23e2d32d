//! The main job with a control repo from outside, such as LinuxAid.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use linuxaid_core::status::State;
use serde_json::json;

use super::{ALICE_KEY, Report, Test, expect_all, offboarding, only_on};
use crate::cluster::{NODES, WORKER};

/// A repo may need a second run, where facts follow from what the first one installed.
const MAX_FURTHER_RUNS: usize = 3;

/// Reports, enforces and converges the default role with an admin user, and then deletes another and puts her back.
pub fn converge(test: &Test, directory: &Path, reference: &str) -> Result<()> {
    let mut release = test.install(json!({
        "controlRepo": { "url": test.repo.serve_other(directory)?, "ref": reference, "pollInterval": "5m" },
        "hiera": { "common::system::users": { "alice": { "ssh_authorized_keys": [ALICE_KEY] } } },
    }))?;
    test.note(&format!("reporting on {reference}"));
    let reports = release.ready()?;
    release.show("get nodereports")?;
    expect_all(&reports, &NODES, State::Drifted)?;
    print_changes(&reports[WORKER]);
    for node in NODES {
        test.run_on(node, "if id alice; then exit 1; fi")?;
    }

    test.note("enforcing");
    release.upgrade(json!({ "enforce": true }))?;
    let mut reports = release.ready()?;
    release.show("get nodereports")?;
    expect_all(&reports, &NODES, State::InSync)?;
    // LinuxAid writes a comment of its own after the key.
    let key = ALICE_KEY.rsplit_once(' ').map_or(ALICE_KEY, |(key, _comment)| key);
    let proof = "id alice; cat ~alice/.ssh/authorized_keys";
    for node in NODES {
        let output = test.run_on(node, proof)?;
        println!("root@{node}# {proof}\n{output}");
        ensure!(output.contains(key), "{node} lacks alice's key");
    }

    for _ in 0..MAX_FURTHER_RUNS {
        test.note("running again");
        NODES.iter().try_for_each(|node| release.request_run(node))?;
        let next = |(node, earlier): (&String, &Report)| Ok((node.clone(), release.next_result(node, earlier)?));
        reports = reports.iter().map(next).collect::<Result<BTreeMap<_, _>>>()?;
        release.show("get nodereports")?;
        expect_all(&reports, &NODES, State::InSync)?;
        if reports.values().all(|report| report.status.changes == Some(0)) {
            release.upgrade(json!({ "nodeSelector": only_on(&[WORKER]) }))?;
            return offboarding::delete_and_put_back(test, &mut release);
        }
        print_changes(&reports[WORKER]);
    }
    anyhow::bail!("the nodes still change after {MAX_FURTHER_RUNS} further runs")
}

fn print_changes(report: &Report) {
    for change in &report.details.last_run.changes {
        println!("  {} {}: {:.40} -> {:.40}", change.resource, change.property, change.from, change.to);
    }
}
