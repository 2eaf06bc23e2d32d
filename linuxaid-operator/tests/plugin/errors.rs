//! Each way in which a command cannot start gets one line that says what to do, and exit code 1.

use anyhow::Result;
use insta::assert_snapshot;
use serde_json::json;
use xtask::{loopback::ControlPlane, plugin::Plugin, showcase::Sample};

use crate::{plugin, transcript};

fn error(plugin: &Plugin, line: &str) -> Result<String> {
    let answer = plugin.run(line)?;
    assert_eq!((answer.code, answer.out.as_str(), answer.err.lines().count()), (1, "", 1), "{answer:?}");
    Ok(answer.err)
}

#[test]
fn without_a_cluster_or_the_crds() -> Result<()> {
    let plane = ControlPlane::start()?;
    assert!(error(&plugin(plane.path("none")), "status")?.contains("set KUBECONFIG"));
    assert!(error(&plugin(plane.kubeconfig()), "status --context other")?.contains("other"));
    for line in ["status", "plan -n linuxaid", "logs a", "dashboard --port 0"] {
        assert!(error(&plugin(plane.kubeconfig()), line)?.contains("its CRDs are missing"));
    }

    let expired = plane.path("expired");
    std::fs::write(&expired, std::fs::read_to_string(plane.kubeconfig())?.replace("loopback-admin", "expired"))?;
    assert!(error(&plugin(expired), "status")?.contains("log in again"));

    plane.install(&json!({}))?;
    let relay = plane.connect_operator()?;
    relay.cut();
    assert!(error(&plugin(relay.kubeconfig()), "plan")?.contains("cannot reach the cluster at https://127.0.0.1:"));
    Ok(())
}

#[test]
fn with_a_wrong_name_or_without_permission() -> Result<()> {
    let plane = Sample::small().stage()?;
    let plugin = plugin(plane.kubeconfig());
    let lines = [
        "status --as nobody",
        "status -n default",
        "status worker-9",
        "history ../worker-1",
        "logs worker-9",
        "run worker-9",
        "pause --node worker-9",
        "plan --pool web",
        "plan -l a=b=c",
        "plan -l rack=none",
        "approve 0123456789ab",
    ];
    for line in lines {
        error(&plugin, line)?;
    }
    let usage = [
        "plan --wait --timeout 5",
        "status --state broken",
        "access --key AAAAC3Nza",
        "access --key Cargo.toml",
        "access --key ./none",
        "approve latest",
    ];
    assert_snapshot!(transcript(&plugin, &[&lines[..], &usage].concat())?);

    let elsewhere = plane.path("elsewhere");
    std::fs::write(&elsewhere, std::fs::read_to_string(plane.kubeconfig())?.replace("\"linuxaid\"", "\"default\""))?;
    let elsewhere = crate::plugin(elsewhere);
    assert!(elsewhere.expect(0, "status")?.contains("worker-1"));
    let pool = json!({ "apiVersion": "linuxaid-agents.obmondo.com/v1alpha1", "kind": "PoolRollout", "metadata": { "name": "a" } });
    plane.api.create("/apis/linuxaid-agents.obmondo.com/v1alpha1/namespaces/kube-system/poolrollouts", &pool)?;
    assert!(error(&elsewhere, "status")?.contains("choose one with -n: kube-system, linuxaid"));
    Ok(())
}
