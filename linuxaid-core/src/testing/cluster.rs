//! An API server in memory, whose watches can lag and whose calls can fail.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    future::poll_fn,
    sync::{Mutex, MutexGuard},
    task::{Poll, Waker},
};

use async_trait::async_trait;

use crate::model::observed::{AccessPod, Body, Change, Container, Job, JobPhase, Kind, Object, Secret, Version};
use crate::model::reason::Problem;
use crate::model::status::RevokedKeySpec;
use crate::model::status::{NodeDetails, PoolStatus};
use crate::ports::access::{AccessCluster, NewAccessPod};
use crate::ports::cluster::{Cluster, ClusterError, Creation, Event, JobOutput, NewJob, ReportWrite, SecretData};

/// A [`Cluster`] without controllers: the test makes pods and ends Jobs.
#[derive(Default)]
pub struct FakeCluster {
    state: Mutex<ClusterState>,
}

/// Everything about a [`FakeCluster`] that a test can set or look at.
#[derive(Default)]
pub struct ClusterState {
    /// The content of each Secret.
    pub secrets: BTreeMap<String, SecretData>,
    /// The lists of each report.
    pub details: BTreeMap<String, NodeDetails>,
    /// Jobs that were created, each with its UID, for the test to take.
    pub new_jobs: Vec<(String, NewJob)>,
    /// The same for pods of access-only work.
    pub new_access_pods: Vec<NewAccessPod>,
    /// How agents ended, by the UID of their Job or the name of their pod of access-only work.
    pub outputs: BTreeMap<String, JobOutput>,
    /// The time to live of Jobs, by UID.
    pub times_to_live: BTreeMap<String, u32>,
    /// The events so far.
    pub events: Vec<Event>,
    /// How many writes were asked for.
    pub writes: usize,
    /// The kinds whose watches deliver nothing for now.
    pub lagging: BTreeSet<Kind>,
    /// How the next calls go. Later ones succeed.
    pub fates: VecDeque<Fate>,
    /// While this is set, Jobs are refused with it.
    pub refusal: Option<Problem>,
    objects: BTreeMap<Kind, BTreeMap<String, Object>>,
    watches: BTreeMap<Kind, Vec<Change>>,
    version: Version,
    waiting: Option<Waker>,
}

/// How one call goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// As it should.
    Succeeds,
    /// It fails and has no effect.
    Fails,
    /// It has its effect, and the answer is lost.
    LosesItsAnswer,
}

impl FakeCluster {
    /// The cluster's state.
    pub fn state(&self) -> MutexGuard<'_, ClusterState> {
        self.state.lock().expect("no test panics while it holds the state")
    }

    fn call<T>(&self, call: impl FnOnce(&mut ClusterState) -> Result<T, ClusterError>) -> Result<T, ClusterError> {
        let (mut state, failure) = (self.state(), ClusterError::Failed("the API server did not answer".to_owned()));
        match state.fates.pop_front().unwrap_or(Fate::Succeeds) {
            Fate::Succeeds => call(&mut state),
            Fate::Fails => Err(failure),
            Fate::LosesItsAnswer => call(&mut state).and(Err(failure)),
        }
    }

    fn write<T>(&self, write: impl FnOnce(&mut ClusterState) -> Result<T, ClusterError>) -> Result<T, ClusterError> {
        self.state().writes += 1;
        self.call(write)
    }

    fn delete(&self, kind: Kind, name: &str, uid: Option<&str>) -> Result<(), ClusterError> {
        self.write(|state| {
            if state.get(kind, name).is_some_and(|object| uid.is_none_or(|uid| uid == object.uid)) {
                state.delete(kind, name);
            }
            Ok(())
        })
    }
}

impl ClusterState {
    /// One object.
    pub fn get(&self, kind: Kind, name: &str) -> Option<&Object> {
        self.objects.get(&kind)?.get(name)
    }

    /// All objects of a kind.
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.objects.get(&kind).into_iter().flat_map(BTreeMap::values)
    }

    /// Creates or replaces an object.
    pub fn put(&mut self, name: &str, body: Body) -> Object {
        self.version += 1;
        let (kind, version) = (body.kind(), self.version);
        let uid = self.get(kind, name).map_or_else(|| format!("uid-{version}"), |object| object.uid.clone());
        let object = Object { name: name.to_owned(), uid, version, body };
        self.objects.entry(kind).or_default().insert(name.to_owned(), object.clone());
        self.tell(kind, Change::Put(object.clone()));
        object
    }

    /// Changes an object, if it exists.
    pub fn edit(&mut self, kind: Kind, name: &str, change: impl FnOnce(&mut Body)) -> Option<Object> {
        let mut body = self.get(kind, name)?.body.clone();
        change(&mut body);
        Some(self.put(name, body))
    }

    /// Creates or replaces a user's Secret.
    pub fn put_secret(&mut self, name: &str, data: SecretData) {
        self.secrets.insert(name.to_owned(), data);
        self.put(name, Body::Secret(Secret { ours: false }));
    }

    /// Deletes an object, if it exists.
    pub fn delete(&mut self, kind: Kind, name: &str) {
        if self.objects.entry(kind).or_default().remove(name).is_some() {
            self.version += 1;
            self.tell(kind, Change::Deleted { kind, name: name.to_owned(), version: self.version });
            match kind {
                Kind::Secret => drop(self.secrets.remove(name)),
                Kind::Report => drop(self.details.remove(name)),
                _ => {}
            }
        }
    }

    /// Makes a watch drop what it has not delivered.
    pub fn lose_watch(&mut self, kind: Kind) {
        self.watches.remove(&kind);
        self.tell(kind, Change::Lost(kind));
    }

    fn tell(&mut self, kind: Kind, change: Change) {
        self.watches.entry(kind).or_default().push(change);
        self.waiting.take().into_iter().for_each(Waker::wake);
    }

    fn expect(&self, kind: Kind, name: &str, version: Option<Version>) -> Result<(), ClusterError> {
        let is_expected = self.get(kind, name).map(|object| object.version) == version;
        if is_expected { Ok(()) } else { Err(ClusterError::Conflict(name.to_owned())) }
    }
}

#[async_trait]
impl Cluster for FakeCluster {
    async fn list(&self, kind: Kind) -> Result<Vec<Object>, ClusterError> {
        self.call(|state| {
            state.watches.remove(&kind);
            Ok(state.all(kind).cloned().collect())
        })
    }

    fn changes(&self) -> Vec<Change> {
        let ClusterState { watches, lagging, .. } = &mut *self.state();
        watches.extract_if(.., |kind, _| !lagging.contains(kind)).flat_map(|(_, changes)| changes).collect()
    }

    async fn changed(&self) {
        poll_fn(|context| {
            let mut state = self.state();
            state.waiting = Some(context.waker().clone());
            if state.watches.keys().any(|kind| !state.lagging.contains(kind)) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    async fn node(&self, name: &str) -> Result<Option<Object>, ClusterError> {
        self.call(|state| Ok(state.get(Kind::Node, name).cloned()))
    }

    async fn secret(&self, name: &str) -> Result<Option<SecretData>, ClusterError> {
        self.call(|state| Ok(state.secrets.get(name).cloned()))
    }

    async fn create_secret(&self, name: &str, data: SecretData) -> Result<Object, ClusterError> {
        self.write(|state| {
            state.secrets.entry(name.to_owned()).or_insert(data);
            let stored = state.get(Kind::Secret, name).cloned();
            Ok(stored.unwrap_or_else(|| state.put(name, Body::Secret(Secret { ours: true }))))
        })
    }

    async fn delete_secret(&self, name: &str) -> Result<(), ClusterError> {
        self.delete(Kind::Secret, name, None)
    }

    async fn create_job(&self, job: &NewJob) -> Result<Creation, ClusterError> {
        self.write(|state| {
            if let Some(problem) = &state.refusal {
                return Ok(Creation::Rejected(problem.clone()));
            }
            if state.get(Kind::Job, &job.name).is_some() {
                return Ok(Creation::Exists);
            }
            let (node, assignment) = (job.briefing.node.clone(), Some(job.assignment.clone()));
            let body = Job { node, assignment, phase: JobPhase::Active, expires: false, has_failed_pod: false };
            let object = state.put(&job.name, Body::Job(Box::new(body)));
            state.new_jobs.push((object.uid.clone(), job.clone()));
            Ok(Creation::Created(object))
        })
    }

    async fn delete_job(&self, name: &str, uid: &str) -> Result<(), ClusterError> {
        self.delete(Kind::Job, name, Some(uid))
    }

    async fn expire_job(&self, name: &str, uid: &str, seconds: u32) -> Result<(), ClusterError> {
        self.write(|state| {
            if let Some(Object { body: Body::Job(job), .. }) = state.get(Kind::Job, name).filter(|job| job.uid == uid) {
                state.put(name, Body::Job(Box::new(Job { expires: true, ..(**job).clone() })));
                state.times_to_live.insert(uid.to_owned(), seconds);
            }
            Ok(())
        })
    }

    async fn job_output(&self, uid: &str) -> Result<Option<JobOutput>, ClusterError> {
        self.call(|state| Ok(state.outputs.get(uid).cloned()))
    }

    async fn report_details(&self, node: &str) -> Result<Option<NodeDetails>, ClusterError> {
        self.call(|state| Ok(state.details.get(node).cloned()))
    }

    async fn write_report(&self, report: &ReportWrite) -> Result<Object, ClusterError> {
        self.write(|state| {
            state.expect(Kind::Report, &report.node, report.version)?;
            state.details.extend(report.details.clone().map(|details| (report.node.clone(), details)));
            Ok(state.put(&report.node, Body::Report(Box::new(report.status.clone()))))
        })
    }

    async fn delete_report(&self, node: &str) -> Result<(), ClusterError> {
        self.delete(Kind::Report, node, None)
    }

    async fn create_pool(&self, name: &str) -> Result<Object, ClusterError> {
        self.write(|state| state.expect(Kind::Pool, name, None).map(|()| state.put(name, Body::Pool(Box::default()))))
    }

    async fn write_pool(&self, name: &str, version: Version, status: &PoolStatus) -> Result<Object, ClusterError> {
        self.write(|state| {
            state.expect(Kind::Pool, name, Some(version))?;
            let written = state.edit(Kind::Pool, name, |body| {
                if let Body::Pool(pool) = body {
                    pool.status = status.clone();
                }
            });
            written.ok_or_else(|| ClusterError::Conflict(name.to_owned()))
        })
    }

    async fn delete_pool(&self, name: &str) -> Result<(), ClusterError> {
        self.delete(Kind::Pool, name, None)
    }

    fn publish(&self, event: Event) {
        self.state().events.push(event);
    }
}

#[async_trait]
impl AccessCluster for FakeCluster {
    async fn store_revoked_key(&self, key: &RevokedKeySpec) -> Result<Object, ClusterError> {
        self.write(|state| {
            let stored = state.get(Kind::RevokedKey, &key.object_name()).cloned();
            Ok(stored.unwrap_or_else(|| state.put(&key.object_name(), Body::RevokedKey(key.fingerprint.clone()))))
        })
    }

    async fn create_access_pod(&self, pod: &NewAccessPod) -> Result<Creation, ClusterError> {
        self.write(|state| {
            if let Some(problem) = &state.refusal {
                return Ok(Creation::Rejected(problem.clone()));
            }
            state.new_access_pods.push(pod.clone());
            let agent = Container::Waiting { reason: String::new(), message: String::new() };
            let body = AccessPod { node: pod.node.clone(), order: Some(pod.order.clone()), agent };
            Ok(Creation::Created(state.put(&pod.name, Body::AccessPod(Box::new(body)))))
        })
    }

    async fn access_pod_output(&self, name: &str) -> Result<Option<JobOutput>, ClusterError> {
        self.job_output(name).await
    }

    async fn delete_access_pod(&self, name: &str) -> Result<(), ClusterError> {
        self.delete(Kind::AccessPod, name, None)
    }
}
