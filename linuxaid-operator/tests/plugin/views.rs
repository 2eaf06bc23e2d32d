//! What the commands that only read print.

use anyhow::Result;
use insta::assert_snapshot;
use serde_json::{Value, json};
use xshell::cmd;
use xtask::{e2e::BOB_KEY, process::Capture, showcase::Sample};

use crate::{plugin, stop_operator, transcript};

#[test]
fn three_nodes() -> Result<()> {
    let plane = Sample::small().stage()?;
    let plugin = plugin(plane.kubeconfig());
    let commands = [
        "status",
        "status -o wide",
        "status worker-1",
        "status worker-2",
        "history worker-1",
        "logs worker-1",
        "plan",
        "access",
    ];
    assert_snapshot!("three_nodes", transcript(&plugin, &commands)?);

    for command in ["status", "status worker-2", "plan", "history worker-1", "access"] {
        let json: Value = serde_json::from_str(&plugin.run(&format!("{command} -o json"))?.out)?;
        assert_eq!(json, serde_yaml::from_str::<Value>(&plugin.run(&format!("{command} -o yaml"))?.out)?);
    }
    assert_snapshot!("plan_as_json", plugin.expect(1, "plan -o json")?);

    let key = plane.path("bob.pub");
    for saved in [format!("{BOB_KEY}\n"), format!("\u{feff}{BOB_KEY}\r\n\r\n")] {
        std::fs::write(&key, saved)?;
        assert_eq!(
            plugin.expect(0, &format!("access --key {}", key.display()))?,
            plugin.expect(0, "access --key bob@")?
        );
    }

    for (node, exit) in [("control-plane", 0), ("worker-1", 2), ("worker-2", 1)] {
        plane.api.create("nodes", &json!({ "metadata": { "name": node, "labels": { "rack": node } } }))?;
        plugin.expect(exit, &format!("plan --wait -l rack={node}"))?;
    }

    let mut watch = plugin.start("status --watch")?;
    watch.line_with("control-plane")?;
    let mut documents = plugin.start("status --watch -o yaml")?;
    documents.line_with("---")?;
    plane.api.patch("nodereports/worker-1", &json!({ "status": { "running": true } }))?;
    assert!(watch.line_with("worker-1")?.contains("running"));
    documents.line_with("running: true")?;
    assert_eq!(documents.line_with("---")?, "---");

    plane.install(&json!({ "interval": "1h" }))?;
    stop_operator(&plane)?;
    assert_snapshot!("not_current", transcript(&plugin, &["plan -l rack=control-plane", "status --state insync"])?);
    Ok(())
}

#[test]
fn three_pools() -> Result<()> {
    let plane = Sample::large(600).stage()?;
    let plugin = plugin(plane.kubeconfig());
    let commands =
        ["status --state failed", "plan", "plan --pool database", "access", "access --user nobody --pool database"];
    assert_snapshot!("three_pools", transcript(&plugin, &commands)?);

    let piped = plugin.expect(0, "status")?;
    assert!(piped.lines().count() > 600 && !piped.contains('\x1b'));
    let line = format!("{} status", plugin.binary.display());
    let on_terminal =
        || cmd!(plane.sh, "script --quiet --return --command {line} /dev/null").env("TERM", "xterm").stdin("");
    let coloured = on_terminal().env_remove("NO_COLOR").text()?;
    assert!(coloured.contains("\x1b[31mFailed") && coloured.contains("and 575 more, none worse than"), "{coloured}");
    assert!(!on_terminal().env("NO_COLOR", "1").text()?.contains('\x1b'));

    let cut_short = format!("{line} -o json | head -n 1");
    let cut_short = cmd!(plane.sh, "sh -c {cut_short}").output()?;
    assert_eq!((&cut_short.stdout[..], &cut_short.stderr[..]), (&b"{\n"[..], &b""[..]));
    Ok(())
}

#[test]
fn kubectl_and_shells_complete_commands() -> Result<()> {
    let (directory, mut plugin) = (tempfile::tempdir()?, plugin("unused"));
    assert!(plugin.expect(0, "completion bash")?.contains("--report-only"));
    let hook = directory.path().join("kubectl_complete-linuxaid");
    std::os::unix::fs::symlink(&plugin.binary, &hook)?;
    plugin.binary = hook;
    assert_eq!(plugin.expect(0, "p")?, "plan\npause\n");
    assert_eq!(plugin.expect(0, "re")?, "resume\nrevoke\n");
    assert_eq!(plugin.expect(0, "revoke --no")?, "--no-wait\n");
    assert_eq!(plugin.expect(0, "-n linuxaid run --re")?, "--report-only\n");
    Ok(())
}
