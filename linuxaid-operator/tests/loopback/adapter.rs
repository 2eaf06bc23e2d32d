//! The writes of the `Cluster` port.

use anyhow::{Context, Result, bail, ensure};
use linuxaid_core::assignment::{Assignment, Briefing};
use linuxaid_core::hash::{RevisionId, ShortHash};
use linuxaid_core::observed::{Body, Change, Container, JobPhase, Kind, Object, Secret};
use linuxaid_core::ports::cluster::{Cluster, ClusterError, Creation, Event, NewJob, ReportWrite, SecretData};
use linuxaid_core::status::{NodeDetails, NodeStatus, PoolStatus, State};
use linuxaid_core::{agent_pod::AgentPod, metadata, reason::Reason};
use linuxaid_operator::cluster::KubeCluster;
use serde_json::json;
use xtask::{
    loopback::{PATIENCE, RELEASE, Run, node_name},
    process::retry,
};

use crate::world::{World, drifted};

#[test]
fn a_job_is_a_lock_and_keeps_its_result_until_it_expires() -> Result<()> {
    let talkative = |briefing: &Briefing| Run { output: "Debug: noise\n".repeat(100_000), ..drifted(briefing) };
    let world = World::new(&json!({}), 1, talkative)?;
    let (cluster, job) = (world.adapter()?, new_job(&node_name(0))?);
    let stored = create(&world, &cluster, &job)?;
    let Body::Job(body) = &stored.body else { bail!("not a Job: {stored:?}") };
    assert_eq!((&body.node, body.assignment.as_ref()), (&node_name(0), Some(&job.assignment)));
    assert_eq!((body.phase, body.expires), (JobPhase::Active, false));
    assert!(matches!(world.run(cluster.create_job(&job))?, Creation::Exists));

    let pod = world.change(&cluster, |change| match change {
        Change::Put(Object { body: Body::Pod(pod), .. }) if pod.agent == Container::Exited(0) => Some(pod),
        _ => None,
    })?;
    assert_eq!((pod.node, &pod.job_uid), (node_name(0), &stored.uid));
    assert_eq!(world.kubelet.started(), std::slice::from_ref(&job.briefing));
    let expected =
        linuxaid_core::outcome::wire::encode(job.briefing.run, job.briefing.mode, &drifted(&job.briefing).outcome);
    let output = world.run(cluster.job_output(&stored.uid))?.context("no output")?;
    let log = output.log.context("no log")?;
    assert_eq!(output.message, expected.message);
    assert!(log.ends_with(&expected.log) && log.len() == 256_000, "the log's end is kept: {} bytes", log.len());

    // Calls about an earlier Job of the same name leave this one alone.
    let earlier = "00000000-0000-4000-8000-000000000000";
    world.run(cluster.expire_job(&job.name, earlier, 0))?;
    world.run(cluster.delete_job(&job.name, earlier))?;
    assert_eq!(world.run(cluster.job_output(earlier))?, None);
    assert_eq!(world.plane.api.get(&format!("jobs/{}", job.name))?["spec"].get("ttlSecondsAfterFinished"), None);

    world.run(cluster.expire_job(&job.name, &stored.uid, 0))?;
    world.none_left("jobs")?;
    world.run(cluster.expire_job(&job.name, &stored.uid, 0))?;
    world.run(cluster.delete_job(&job.name, &stored.uid))?;

    let again = create(&world, &cluster, &job)?;
    retry("the second run", PATIENCE, || world.run(cluster.job_output(&again.uid))?.context("it has not ended"))?;
    world.run(cluster.delete_job(&job.name, &again.uid))?;
    world.none_left("pods")
}

#[test]
fn a_refused_job_or_pod_is_explained() -> Result<()> {
    let world = World::new(&json!({}), 1, drifted)?;
    let (cluster, mut job) = (world.adapter()?, new_job(&node_name(0))?);
    let pod = job.pod.clone();
    job.pod = AgentPod { pull_policy: "Sometimes".into(), ..(*pod).clone() }.into();
    let Creation::Rejected(problem) = world.run(cluster.create_job(&job))? else { bail!("it was not rejected") };
    assert!(problem.reason == Reason::PodRejected && problem.message.contains("imagePullPolicy"), "{problem:?}");

    let labels = json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": "baseline" } } });
    world.plane.api.patch("namespaces/linuxaid", &labels)?;
    job.pod = pod;
    let stored = create(&world, &cluster, &job)?;
    let warning = world.change(&cluster, |change| match change {
        Change::Put(Object { body: Body::JobWarning(warning), .. }) => Some(warning),
        _ => None,
    })?;
    assert!(warning.job_uid == stored.uid && warning.message.contains("PodSecurity"), "{warning:?}");
    Ok(())
}

#[test]
fn reports_and_pools_are_written_only_at_the_version_that_was_read() -> Result<()> {
    let world = World::new(&json!({}), 1, drifted)?;
    let (cluster, api, node) = (world.adapter()?, &world.plane.api, node_name(0));
    let node_uid = world.run(cluster.list(Kind::Node))?.remove(0).uid;
    let status = NodeStatus { node_uid, pool: "default".into(), message: "waiting".into(), ..NodeStatus::default() };
    let details = NodeDetails { last_run: drifted(&new_job(&node)?.briefing).outcome.findings, ..Default::default() };
    let mut write = ReportWrite { node: node.clone(), version: None, status, details: Some(details.clone()) };
    let created = world.run(cluster.write_report(&write))?;
    assert!(matches!(world.run(cluster.write_report(&write)), Err(ClusterError::Conflict(_))));

    (write.version, write.details) = (Some(created.version), None);
    (write.status.state, write.status.message) = (State::Drifted, String::new());
    let changed = world.run(cluster.write_report(&write))?;
    assert_eq!(world.run(cluster.list(Kind::Report))?, std::slice::from_ref(&changed));
    assert_eq!(changed.body, Body::Report(write.status.clone().into()));
    assert_eq!(world.run(cluster.report_details(&node))?, Some(details));
    assert_eq!(api.get(&format!("nodereports/{node}"))?["metadata"]["labels"][metadata::STATE_LABEL], "Drifted");
    assert!(matches!(world.run(cluster.write_report(&write)), Err(ClusterError::Conflict(_))));

    let (name, uid, message) = (node.clone(), changed.uid, "é".repeat(2000));
    cluster.publish(Event { kind: Kind::Report, name, uid, warning: true, reason: "CompileError".into(), message });
    let event = retry("the event", PATIENCE, || {
        api.items("events?fieldSelector=involvedObject.kind%3DNodeReport")?.pop().context("there is none")
    })?;
    assert_eq!((&event["type"], &event["message"]), (&json!("Warning"), &json!("é".repeat(512))));

    let pool = world.run(cluster.create_pool("default"))?;
    assert!(matches!(world.run(cluster.create_pool("default")), Err(ClusterError::Conflict(_))));
    let status = PoolStatus { revision: Some(RevisionId(ShortHash::of_bytes("new"))), ..PoolStatus::default() };
    let written = world.run(cluster.write_pool("default", pool.version, &status))?;
    assert!(matches!(&written.body, Body::Pool(pool) if pool.status == status));
    api.patch("poolrollouts/default", &json!({ "spec": { "paused": true } }))?;
    let stale = world.run(cluster.write_pool("default", written.version, &PoolStatus::default()));
    assert!(matches!(stale, Err(ClusterError::Conflict(_))), "a pause must be seen before the next write");
    world.run(cluster.delete_pool("default"))?;
    world.run(cluster.delete_pool("default"))?;

    api.delete(&format!("nodes/{node}"))?;
    world.none_left("nodereports")?;
    assert_eq!(world.run(cluster.report_details(&node))?, None);
    Ok(world.run(cluster.delete_report(&node))?)
}

#[test]
fn secrets_are_immutable_and_go_with_the_release_as_jobs_do() -> Result<()> {
    let world = World::new(&json!({}), 1, drifted)?;
    let (cluster, api) = (world.adapter()?, &world.plane.api);
    let data = |bytes: &[u8]| SecretData::from([("inputs".to_owned(), bytes.to_vec())]);
    let first = world.run(cluster.create_secret("inputs", data(b"\xff\x00first")))?;
    assert_eq!(first.body, Body::Secret(Secret { ours: true }));
    assert_eq!(world.run(cluster.create_secret("inputs", data(b"second")))?, first);
    assert_eq!(world.run(cluster.secret("inputs"))?, Some(data(b"\xff\x00first")));
    assert_eq!(world.run(cluster.secret("missing"))?, None);
    assert!(api.patch("secrets/inputs", &json!({ "stringData": { "inputs": "other" } })).is_err());

    api.create("secrets", &json!({ "metadata": { "name": "theirs" } }))?;
    let listed = world.run(cluster.list(Kind::Secret))?;
    let listed: Vec<_> = listed.iter().map(|secret| (secret.name.as_str(), &secret.body)).collect();
    assert_eq!(listed, [("inputs", &first.body), ("theirs", &Body::Secret(Secret { ours: false }))]);

    create(&world, &cluster, &new_job(&node_name(0))?)?;
    ensure!(world.plane.sh.cmd("helm").args(["uninstall", RELEASE]).output()?.status.success());
    world.none_left("jobs")?;
    world.none_left("secrets?fieldSelector=metadata.name%3Dinputs")?;
    api.get("secrets/theirs").map(drop)
}

fn create(world: &World, cluster: &KubeCluster, job: &NewJob) -> Result<Object> {
    match world.run(cluster.create_job(job))? {
        Creation::Created(object) => Ok(object),
        other => bail!("the Job was not created: {other:?}"),
    }
}

fn new_job(node: &str) -> Result<NewJob> {
    let hash = ShortHash::of_bytes(node);
    let assignment: Assignment = serde_json::from_value(json!({
        "id": hash, "startedAt": "2027-01-01T00:00:00Z", "node": hash, "boot": hash, "mode": "Report",
        "revision": hash, "commit": "c".repeat(40), "inputs": hash, "overlay": hash, "secret": hash,
    }))?;
    let briefing = serde_json::from_value(json!({
        "run": hash, "node": node, "pool": "default", "labels": {}, "mode": "Report", "revision": hash,
        "removeRevokedKeys": false, "deadlineSeconds": 600, "debug": false,
    }))?;
    Ok(NewJob {
        name: metadata::job_name(RELEASE, node),
        assignment,
        briefing,
        inputs_secret: "inputs".into(),
        secrets: Default::default(),
        deadline_seconds: 720,
        backoff_limit: 0,
        pod: AgentPod { image: "agent:1".into(), pull_policy: "IfNotPresent".into(), ..AgentPod::default() }.into(),
    })
}
