//! Plans a rollout without Kubernetes: the real use case, with two adapters of our own and a clock that jumps.

use std::{
    collections::BTreeMap,
    error::Error,
    sync::{Arc, Mutex, MutexGuard},
};

use async_trait::async_trait;
use jiff::Timestamp;
use linuxaid_core::{
    code::{Code, Pin},
    fleet::{Operator, Release},
    hash::ShortHash,
    names::{EnvironmentName, GitRef},
    observed::{Body, Change, Job, JobPhase, Kind, Node, Object, Pool, Secret, Version},
    outcome::{Findings, Outcome, Summary, wire},
    ports::{
        cluster::{Cluster, ClusterError, Creation, Event, JobOutput, NewJob, ReportWrite, SecretData},
        git::{Git, GitAccess},
    },
    reason::{Problem, Reason},
    status::{ConditionKind, NodeDetails, PoolStatus},
};

const VALUES: &str = r#"{"certname": "dry.example", "enforce": true, "obmondoClientCert": {"secretName": ""}}"#;

fn main() -> Result<(), Box<dyn Error>> {
    let cluster = Arc::new(Memory::default());
    cluster.put("settings", Body::Settings(VALUES.to_owned()));
    for index in 0..16 {
        let labels = [("topology.kubernetes.io/zone", if index < 10 { "east" } else { "west" })].into_iter().collect();
        cluster.put(&format!("node-{index:02}"), Body::Node(Box::new(Node { labels, ready: true, ..Node::default() })));
    }
    let release = Release { name: "dry".to_owned(), restarted_at: None, entropy: [0; 32] };
    let mut operator = Operator::new(cluster, Arc::new(OneCommit), release);

    let mut now = Timestamp::UNIX_EPOCH;
    while !operator.pools().any(|(_, pool)| pool.is(ConditionKind::Ready)) {
        let pass = futures::executor::block_on(operator.reconcile(now))?;
        let batch: Vec<_> = pass.finished.iter().filter(|run| run.record.assignment.trial.is_some()).collect();
        if !batch.is_empty() {
            let nodes: Vec<_> = batch.iter().map(|run| run.node.as_str()).collect();
            println!("minute {:>2}: {}", now.as_second() / 60, nodes.join(" "));
        }
        now = pass.wake_at;
    }
    println!("rolled out");
    Ok(())
}

/// A git server on which every ref is the same commit.
struct OneCommit;

#[async_trait]
impl Git for OneCommit {
    async fn resolve(&self, url: &str, _: Option<GitRef>, _: &GitAccess) -> Result<Code, Problem> {
        let commit = "1".repeat(40).parse().expect("40 hex digits are a commit id");
        Ok(Code { repo: Pin { url: url.to_owned(), reference: None, commit }, modules: BTreeMap::new() })
    }

    async fn check_out(&self, _: &Code, _: &EnvironmentName, _: &[String], _: &GitAccess) -> Result<(), Problem> {
        Err(Problem::new(Reason::GitError, "A dry run has no node to check out on."))
    }
}

/// A cluster that only the operator changes, so there is nothing to watch. Each Job makes one change at once.
#[derive(Default)]
struct Memory(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    version: Version,
    objects: BTreeMap<(Kind, String), Object>,
    secrets: BTreeMap<String, SecretData>,
    outputs: BTreeMap<String, JobOutput>,
}

type Answer<T> = Result<T, ClusterError>;

impl Memory {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().expect("no holder panics")
    }

    fn put(&self, name: &str, body: Body) -> Object {
        let mut contents = self.contents();
        contents.version += 1;
        let (key, version) = ((body.kind(), name.to_owned()), contents.version);
        let uid = contents.objects.get(&key).map_or_else(|| version.to_string(), |object| object.uid.clone());
        let object = Object { name: name.to_owned(), uid, version, body };
        contents.objects.insert(key, object.clone());
        object
    }

    fn delete(&self, kind: Kind, name: &str) -> Answer<()> {
        self.contents().objects.remove(&(kind, name.to_owned()));
        Ok(())
    }
}

#[async_trait]
impl Cluster for Memory {
    async fn list(&self, kind: Kind) -> Answer<Vec<Object>> {
        Ok(self.contents().objects.values().filter(|object| object.body.kind() == kind).cloned().collect())
    }

    fn changes(&self) -> Vec<Change> {
        Vec::new()
    }

    async fn changed(&self) {
        std::future::pending().await
    }

    async fn secret(&self, name: &str) -> Answer<Option<SecretData>> {
        Ok(self.contents().secrets.get(name).cloned())
    }

    async fn create_secret(&self, name: &str, data: SecretData) -> Answer<Object> {
        self.contents().secrets.insert(name.to_owned(), data);
        Ok(self.put(name, Body::Secret(Secret { ours: true })))
    }

    async fn delete_secret(&self, name: &str) -> Answer<()> {
        self.delete(Kind::Secret, name)
    }

    async fn create_job(&self, new: &NewJob) -> Answer<Creation> {
        let (node, run) = (new.briefing.node.clone(), &new.assignment);
        let job =
            Job { node, assignment: Some(run.clone()), phase: JobPhase::Ended, expires: true, has_failed_pod: false };
        let object = self.put(&new.name, Body::Job(Box::new(job)));
        let change_set = Some(ShortHash::of_bytes("a change"));
        let summary = Summary { changes: 1, change_set, touched: run.trial.is_some(), ..Summary::default() };
        let sent = wire::encode(run.id, run.mode, &Outcome { summary, findings: Findings::default(), access: None });
        let output = JobOutput { message: sent.message, log: Some(sent.log), ..JobOutput::default() };
        self.contents().outputs.insert(object.uid.clone(), output);
        Ok(Creation::Created(object))
    }

    async fn delete_job(&self, name: &str, _: &str) -> Answer<()> {
        self.delete(Kind::Job, name)
    }

    async fn expire_job(&self, _: &str, _: &str, _: u32) -> Answer<()> {
        Ok(())
    }

    async fn job_output(&self, uid: &str) -> Answer<Option<JobOutput>> {
        Ok(self.contents().outputs.get(uid).cloned())
    }

    async fn report_details(&self, _: &str) -> Answer<Option<NodeDetails>> {
        Ok(None)
    }

    async fn write_report(&self, report: &ReportWrite) -> Answer<Object> {
        Ok(self.put(&report.node, Body::Report(Box::new(report.status.clone()))))
    }

    async fn delete_report(&self, node: &str) -> Answer<()> {
        self.delete(Kind::Report, node)
    }

    async fn create_pool(&self, name: &str) -> Answer<Object> {
        Ok(self.put(name, Body::Pool(Box::default())))
    }

    async fn write_pool(&self, name: &str, _: Version, status: &PoolStatus) -> Answer<Object> {
        Ok(self.put(name, Body::Pool(Box::new(Pool { status: status.clone(), ..Pool::default() }))))
    }

    async fn delete_pool(&self, name: &str) -> Answer<()> {
        self.delete(Kind::Pool, name)
    }

    fn publish(&self, _: Event) {}
}
