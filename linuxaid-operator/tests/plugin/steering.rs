//! What the commands that write leave in the cluster, and who may use them.

use anyhow::Result;
use insta::assert_snapshot;
use serde_json::{Value, json};
use xshell::cmd;
use xtask::{process::Capture, showcase::Sample};

use crate::{plugin, transcript};

#[test]
fn an_approver_steers_and_a_viewer_only_looks() -> Result<()> {
    let plane = Sample::large(10).stage()?;
    let plugin = plugin(plane.kubeconfig());
    for role in ["viewer", "approver"] {
        cmd!(plane.sh, "kubectl create rolebinding {role} --role linuxaid-agents-{role} --user {role}").text()?;
    }
    let pool = |name: &str| plane.api.get(&format!("poolrollouts/{name}"));
    let revision = pool("database")?["status"]["revision"].take();
    let approve = format!("approve {}", revision.as_str().unwrap_or_default());

    for command in ["status", "history db-0000", "logs db-0000", "access"] {
        plugin.expect(0, &format!("{command} --as viewer"))?;
    }
    let commands = [
        &format!("{approve} --as viewer"),
        &format!("{approve} --pool edge --as approver"),
        &format!("{approve} --as approver"),
        "pause --as approver",
        "pause --all --as approver",
        "resume --pool edge --as approver",
        "resume --pool edge --as approver",
        "pause --node db-0000 --as approver",
        "run edge-0001 nowhere --as approver",
        "run edge-0001 --report-only --as approver",
        "run --pool default --wait --timeout 1s --as approver",
    ];
    assert_snapshot!(transcript(&plugin, &commands)?);

    assert_eq!(pool("database")?["spec"], json!({ "approvedRevision": revision, "paused": true }));
    assert_eq!(pool("edge")?["spec"]["paused"], false);
    let requests = |pool: Value| {
        Vec::from_iter(pool["spec"]["runs"].as_object().into_iter().flatten().map(|(_, run)| run.clone()))
    };
    assert_eq!(requests(pool("edge")?), [json!({ "nodes": ["edge-0001"], "reportOnly": true, "debug": false })]);
    assert_eq!(requests(pool("default")?), [json!({ "reportOnly": false, "debug": false })]);
    Ok(())
}
