//! An operator, a cluster and its machines, on a virtual clock.

use std::{collections::BTreeMap, sync::Arc};

use futures::{FutureExt, executor::block_on};
use jiff::{SignedDuration, Timestamp};
use linuxaid_core::fleet::{Operator, ReconcileError, Release};
use linuxaid_core::observed::Container;
use linuxaid_core::observed::{Body, Kind, Node};
use linuxaid_core::status::{ConditionKind, NodeStatus, PoolSpec, PoolStatus, State};
use linuxaid_core::testing::{cluster::FakeCluster, git::FakeGit};
use linuxaid_core::{assignment::Mode, reason::Reason};
use serde_json::{Value, json};

use crate::controllers::{Run, Trouble};
use crate::host::Host;
use crate::{access_pods::AccessPod, harm::Victim};

pub const CONTROL_PLANE: (&str, &str) = ("node-role.kubernetes.io/control-plane", "");
pub const ZONE: &str = "topology.kubernetes.io/zone";

type Check = Box<dyn Fn(&World, usize)>;

pub struct World {
    pub cluster: Arc<FakeCluster>,
    pub git: Arc<FakeGit>,
    pub now: Timestamp,
    pub values: Value,
    pub hosts: BTreeMap<String, Host>,
    /// Every Job so far.
    pub runs: Vec<Run>,
    /// Those that have not gone.
    pub open_runs: Vec<usize>,
    pub trouble: Option<Trouble>,
    /// The enforcing runs that have begun in this step.
    pub begun: Vec<usize>,
    /// When harm will show on which machine.
    pub fuses: Vec<(Timestamp, String)>,
    pub victims: Vec<Victim>,
    /// When the operator was last down, or its API server or watches were not well.
    pub impaired_at: Timestamp,
    pub access_pods: Vec<AccessPod>,
    /// The node of each pod of access-only work so far.
    pub access_log: Vec<String>,
    pub restarted_at: Option<Timestamp>,
    /// Why the last pass that could not start could not.
    pub error: Option<ReconcileError>,
    /// How many failed calls the passes told of.
    pub failed_calls: u32,
    /// Called after each pass, with the index of its first new run.
    pub check: Check,
    first_run: usize,
    operator: Option<Operator>,
    wake_at: Timestamp,
}

impl World {
    /// A Monday, 09:00 UTC, with nodes `n0`, `n1` and so on. The operator has not run yet.
    pub fn new(nodes: usize, values: Value) -> Self {
        let now = "2027-01-04T09:00:00Z".parse().unwrap();
        let mut world = Self {
            cluster: Arc::default(),
            git: Arc::default(),
            now,
            values: json!({
                "certname": "test.example",
                "controlRepo": { "ref": "main" },
                "obmondoClientCert": { "secretName": "" },
                "hiera": { "motd": "v1" },
            }),
            hosts: BTreeMap::new(),
            runs: Vec::new(),
            open_runs: Vec::new(),
            trouble: None,
            begun: Vec::new(),
            fuses: Vec::new(),
            victims: Vec::new(),
            impaired_at: now,
            access_pods: Vec::new(),
            access_log: Vec::new(),
            restarted_at: None,
            error: None,
            failed_calls: 0,
            check: Box::new(|_, _| {}),
            first_run: 0,
            operator: None,
            wake_at: now,
        };
        world.git.push("main");
        (0..nodes).for_each(|index| world.join(&format!("n{index}"), &[]));
        world.upgrade(values);
        world.restart_operator();
        world
    }

    /// The same, once every node has had `v1` enforced.
    pub fn enforced(nodes: usize, values: Value) -> Self {
        let mut world = Self::new(nodes, values);
        world.upgrade(json!({ "enforce": true }));
        world.until_ready();
        world.forget_runs();
        world
    }

    /// Merges values as `helm upgrade --reuse-values` does.
    pub fn upgrade(&mut self, values: Value) {
        merge(&mut self.values, values);
        self.cluster.state().put("settings", Body::Settings(self.values.to_string()));
    }

    pub fn restart_operator(&mut self) {
        let entropy = [self.now.as_second() as u8; 32];
        let release = Release { name: "la".into(), restarted_at: self.restarted_at, entropy };
        let operator = Operator::new(self.cluster.clone(), self.git.clone(), release).with_access(self.cluster.clone());
        (self.operator, self.wake_at, self.impaired_at) = (Some(operator), self.now, self.now);
    }

    pub fn has_operator(&self) -> bool {
        self.operator.is_some()
    }

    pub fn stop_operator(&mut self) {
        self.operator = None;
    }

    pub fn join(&mut self, name: &str, labels: &[(&str, &str)]) {
        let labels = labels.iter().copied().collect();
        let node = Node { labels, created_at: self.now, ready: true, ready_changed_at: self.now, ..Node::default() };
        self.cluster.state().put(name, Body::Node(Box::new(node)));
        self.hosts.insert(name.to_owned(), Host::default());
    }

    pub fn delete_node(&mut self, name: &str) {
        self.lose_sight_of(name, true);
        self.cluster.state().delete(Kind::Node, name);
        self.cluster.state().delete(Kind::Report, name);
        self.hosts.remove(name);
        self.fuses.retain(|(_, node)| node != name);
        self.run_controllers();
    }

    pub fn node(&self, name: &str) -> Option<Node> {
        match &self.cluster.state().get(Kind::Node, name)?.body {
            Body::Node(node) => Some((**node).clone()),
            _ => None,
        }
    }

    pub fn edit_node(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        self.cluster.state().edit(Kind::Node, name, |body| {
            if let Body::Node(node) = body {
                change(node);
            }
        });
    }

    pub fn set_ready(&mut self, name: &str, ready: bool) {
        let now = self.now + self.host(name).skew;
        if std::mem::replace(&mut self.host(name).is_up, ready) != ready {
            if ready {
                self.light_fuse_again(name);
            }
            self.edit_node(name, |node| (node.ready, node.ready_changed_at) = (ready, now));
        }
    }

    pub fn reboot(&mut self, name: &str) {
        self.kill_pods(name, Container::Exited(255));
        self.edit_node(name, |node| node.boot_id.push('+'));
    }

    pub fn host(&mut self, name: &str) -> &mut Host {
        self.hosts.get_mut(name).unwrap()
    }

    pub fn steer(&mut self, pool: &str, change: impl FnOnce(&mut PoolSpec)) {
        self.cluster.state().edit(Kind::Pool, pool, |body| {
            if let Body::Pool(pool) = body {
                change(&mut pool.spec);
            }
        });
    }

    /// Lets time pass. The operator gets a pass only when it asked for one or has news.
    pub fn wait(&mut self, seconds: i64) {
        let end = self.now + SignedDuration::from_secs(seconds);
        for step in 0.. {
            let now = self.now;
            self.burn_fuses();
            let is_well = {
                let state = self.cluster.state();
                state.lagging.is_empty() && state.fates.is_empty()
            };
            let next = self.run_controllers();
            if !is_well || self.operator.is_none() {
                self.impaired_at = end;
            }
            if !self.pass() {
                let wake_at = self.operator.as_ref().map(|_| self.wake_at);
                let times = next.into_iter().chain(wake_at).chain(self.fuses.iter().map(|(time, _)| *time));
                // What is due within a millisecond happens together, which saves most passes in a large fleet.
                self.now = (times.fold(end, Ord::min) + SignedDuration::from_millis(1)).min(end).max(now);
                if now >= end {
                    return;
                }
            }
            assert!(step < 1_000_000, "the operator never comes to rest");
        }
    }

    pub fn until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) {
        for step in 0..2_000 {
            self.wait(1 + step / 20);
            if is_done(self) {
                return;
            }
        }
        panic!("never saw {what}: {:#?}", self.cluster.state().all(Kind::Pool).collect::<Vec<_>>());
    }

    pub fn until_ready(&mut self) {
        self.until("Ready", |world| {
            let state = world.cluster.state();
            let is_ready = |body: &Body| matches!(body, Body::Pool(pool) if pool.status.is(ConditionKind::Ready));
            state.all(Kind::Pool).all(|pool| is_ready(&pool.body))
        });
    }

    /// Makes one pass if one is due.
    pub fn pass(&mut self) -> bool {
        let Some(operator) = &mut self.operator else { return false };
        if operator.changed().now_or_never().is_none() && self.now < self.wake_at {
            return false;
        }
        self.wake_at = match block_on(operator.reconcile(self.now)) {
            Ok(pass) => {
                self.failed_calls += pass.failed_calls;
                pass.wake_at
            }
            Err(error) => {
                self.error = Some(error);
                self.now + SignedDuration::from_secs(1)
            }
        };
        // No two passes of a real operator read the same time.
        self.now += SignedDuration::from_nanos(1);
        let first = self.runs.len();
        self.take_new_jobs();
        (self.check)(self, first);
        true
    }

    /// Starts `log` and `batches` afresh.
    pub fn forget_runs(&mut self) {
        self.first_run = self.runs.len();
    }

    /// Each run since `forget_runs` as `node:motd`, with `?` if it only reported.
    pub fn log(&self) -> Vec<String> {
        let line = |run: &Run| format!("{}:{}{}", run.node(), run.motd(), if run.enforces() { "" } else { "?" });
        self.runs[self.first_run..].iter().map(line).collect()
    }

    /// The nodes on which this was enforced since `forget_runs`, by the batches in which they started.
    pub fn batches(&self, motd: &str) -> Vec<Vec<&str>> {
        let runs: Vec<_> =
            self.runs[self.first_run..].iter().filter(|run| run.enforces() && run.motd() == motd).collect();
        let batch = |run: &Run| run.job.assignment.trial.map(|trial| (trial.attempt, trial.batch));
        runs.chunk_by(|a, b| batch(a) == batch(b)).map(|runs| runs.iter().map(|run| run.node()).collect()).collect()
    }

    /// What each machine has.
    pub fn motds(&self) -> Vec<&str> {
        self.hosts.values().map(|host| host.motd.as_str()).collect()
    }

    pub fn report(&self, node: &str) -> NodeStatus {
        match self.cluster.state().get(Kind::Report, node).map(|object| &object.body) {
            Some(Body::Report(status)) => (**status).clone(),
            _ => panic!("{node} has no report"),
        }
    }

    pub fn state(&self, node: &str) -> (State, Option<Reason>) {
        let report = self.report(node);
        (report.state, report.reason)
    }

    pub fn mode(&self, node: &str) -> Option<Mode> {
        self.report(node).mode
    }

    pub fn pool(&self, name: &str) -> PoolStatus {
        match self.cluster.state().get(Kind::Pool, name).map(|object| &object.body) {
            Some(Body::Pool(pool)) => pool.status.clone(),
            _ => PoolStatus::default(),
        }
    }

    /// The reason of one of the default pool's conditions.
    pub fn reason(&self, kind: ConditionKind) -> String {
        self.pool("default").condition(kind).map(|condition| condition.reason.to_string()).unwrap_or_default()
    }

    pub fn message(&self, kind: ConditionKind) -> String {
        self.pool("default").condition(kind).map(|condition| condition.message.clone()).unwrap_or_default()
    }

    pub fn is_halted(&self) -> bool {
        self.pool("default").is(ConditionKind::Halted)
    }

    pub fn names(&self, kind: Kind) -> Vec<String> {
        self.cluster.state().all(kind).map(|object| object.name.clone()).collect()
    }
}

fn merge(values: &mut Value, patch: Value) {
    match (values, patch) {
        (Value::Object(values), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    values.remove(&key);
                } else {
                    merge(values.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (values, patch) => *values = patch,
    }
}
