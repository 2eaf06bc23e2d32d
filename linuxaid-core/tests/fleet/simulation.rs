//! Seeded random histories of a fleet. `LINUXAID_HISTORIES` sets how many there are, and `LINUXAID_SEED` which.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    iter::repeat_n,
    rc::Rc,
};

use linuxaid_core::observed::{Body, Container};
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::status::{ConditionKind, RunRequest};
use linuxaid_core::status::{RevokedKeySpec, Stage};
use linuxaid_core::{observed::Kind, testing::cluster::Fate};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestError, TestRunner},
};
use serde_json::{Value, json};

use crate::history::{Event, Flaw, History, Mishap, history};
use crate::invariants::{CLOSED, Invariants, check_reports};
use crate::revocation::{fingerprint, revoked_keys};
use crate::world::{CONTROL_PLANE, World, ZONE};
use crate::{controllers::Trouble, revocation::key};

/// Beyond this size a history has no slots, as each node's own would cost several passes over all.
const LARGE: usize = 100;

#[test]
fn small_fleets_keep_every_rule_and_converge() {
    simulate(histories(), history(prop_oneof![1..=4_usize, 1..=4_usize, 1..=15_usize], 1..=6_usize, 30));
}

#[test]
fn large_fleets_keep_every_rule_and_converge() {
    simulate((histories() / 10_000).max(1), history(Just(2_000), 200..=500_usize, 6));
}

#[test]
fn a_canary_whose_job_ended_without_a_pod_makes_way_for_another() {
    let events = vec![
        (Event::Trouble(Some(Trouble::SlowController)), 0),
        (Event::Edit(Some(Flaw::DoesNotCompile)), 0),
        (Event::Lag(vec![Kind::Report]), 1),
        (Event::ApiErrors(vec![Fate::Succeeds, Fate::Succeeds, Fate::LosesItsAnswer]), 900),
        (Event::Crash(0), 0),
    ];
    let history = History { nodes: 2, limit: 1, is_manual: false, has_windows: false, starts_converged: false, events };
    Simulation::new(&history).run(history);
}

/// Histories in which a harmful change gets past its canary unless the rollout waits for proof.
mod ways_past_a_canary {
    use super::*;
    use crate::host::Harm;

    fn survive(harm: Harm, before: &[Event], seconds: i64, after: &[Event]) {
        let edit = (Event::Edit(Some(Flaw::Harms(harm))), seconds);
        let (before, after) = (before.iter().map(|it| (it.clone(), 0)), after.iter().map(|it| (it.clone(), 900)));
        let events = before.chain([edit]).chain(after).collect();
        let history =
            History { nodes: 8, limit: 2, is_manual: false, has_windows: false, starts_converged: true, events };
        Simulation::new(&history).run(history);
    }

    #[test]
    fn a_cordon_as_the_node_goes_down() {
        survive(Harm::CordonedOutage, &[], 900, &[]);
    }

    #[test]
    fn a_change_that_kills_its_pod() {
        survive(Harm::KillsPod, &[], 3600, &[]);
    }

    #[test]
    fn canaries_that_are_deleted() {
        survive(Harm::Deletion, &[], 3600, &[]);
    }

    #[test]
    fn pushes_while_the_canary_is_down() {
        survive(Harm::Outage, &[], 900, &vec![Event::Push; 5]);
    }

    #[test]
    fn a_new_name_for_a_halted_pool() {
        survive(Harm::Outage, &[], 900, &[Event::RenamePool]);
    }

    #[test]
    fn a_lost_salt() {
        survive(Harm::Outage, &[], 900, &[Event::DeleteSalt { is_reinstall: false }]);
    }

    #[test]
    fn enforce_off_and_on() {
        survive(Harm::Outage, &[], 900, &[Event::Enforce(false), Event::Enforce(true)]);
    }

    #[test]
    fn slow_clocks() {
        survive(Harm::Outage, &[Event::SlowClocks], 900, &[]);
    }
}

fn histories() -> u32 {
    number("LINUXAID_HISTORIES", 150)
}

fn number(variable: &str, default: u32) -> u32 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{variable} is no number")))
}

fn simulate(cases: u32, histories: impl Strategy<Value = History>) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(number("LINUXAID_SEED", 1).into()),
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&histories, |history| {
        Simulation::new(&history).run(history);
        Ok(())
    });
    if let Err(TestError::Fail(_, history)) = &result {
        let mut simulation = Simulation::new(history);
        simulation.narrate();
        simulation.run(history.clone());
    }
    result.unwrap_or_else(|failure| panic!("{failure:?}"));
}

struct Simulation {
    world: World,
    invariants: Rc<RefCell<Invariants>>,
    /// Makes names unique.
    counter: usize,
    last_good: Value,
    /// For how many more events the operator is down.
    down_for: usize,
    is_narrated: bool,
}

impl Simulation {
    fn new(history: &History) -> Self {
        let History { nodes, limit, is_manual, has_windows, .. } = *history;
        let window = json!({ "start": format!("09:{}", CLOSED.end), "end": format!("09:{}", CLOSED.start) });
        let values = json!({
            "enforce": true,
            "interval": if nodes > LARGE { "8760h" } else { "2h" },
            "agentJob": { "activeDeadlineSeconds": 120, "ttlSecondsAfterFinished": if nodes > LARGE { 0 } else { 60 } },
            "hiera": { "keys": [key(1), key(2), key(3)] },
            "pools": [{ "name": "gpu", "nodeSelector": "gpu" }],
            "rollout": {
                "maxConcurrent": limit,
                "approval": if is_manual { "manual" } else { "auto" },
                "windows": Vec::from_iter(has_windows.then_some(window)),
            },
        });
        let mut world = World::new(0, values);
        let invariants = Rc::new(RefCell::new(Invariants { limit, is_manual, has_windows, ..Invariants::default() }));
        let shared = Rc::clone(&invariants);
        world.check = Box::new(move |world, first| shared.borrow().check_starts(world, first));
        let mut simulation = Self {
            last_good: world.values["hiera"].clone(),
            world,
            invariants,
            counter: 0,
            down_for: 0,
            is_narrated: false,
        };
        (0..nodes).for_each(|_| simulation.happen(Event::Join));
        simulation
    }

    /// Prints each event, each run and each change of a rollout, for the smallest history that fails.
    fn narrate(&mut self) {
        self.is_narrated = true;
        let (invariants, told) = (Rc::clone(&self.invariants), RefCell::new(BTreeMap::new()));
        self.world.check = Box::new(move |world, first| {
            let pools = pools(world).map(|name| (name.clone(), world.pool(&name))).map(|(name, pool)| {
                let why = pool.condition(ConditionKind::Progressing).map(|it| it.message.clone());
                (name, format!("{why:?}, without a verdict: {}", pool.without_verdict.len()))
            });
            let reports = world.names(Kind::Report).into_iter().map(|node| {
                (node.clone(), format!("{:?}", world.report(&node).progress.map(|it| (it.stage, it.is_repeat))))
            });
            for (name, text) in reports.chain(pools) {
                if told.borrow_mut().insert(name.clone(), text.clone()).as_ref() != Some(&text) {
                    println!("{:.0}   {name}: {text}", world.now);
                }
            }
            for run in &world.runs[first..] {
                let job = &run.job.assignment;
                println!("{:.0}   {} runs {} ({}): {:?}", world.now, run.node(), run.motd(), job.revision, job.work());
            }
            invariants.borrow().check_starts(world, first);
        });
    }

    fn run(mut self, history: History) {
        if history.starts_converged {
            self.converge();
        }
        for (event, seconds) in history.events {
            self.happen(event);
            self.note_oblivion();
            self.world.wait(seconds);
            check_reports(&self.world);
            self.down_for = self.down_for.saturating_sub(1);
            if self.down_for == 0 && !self.world.has_operator() {
                self.world.restart_operator();
            }
        }
        self.stop_faults();
        self.converge();
        let revoked = revoked_keys(&self.world);
        let keys: BTreeSet<_> = (1..=3).map(fingerprint).filter(|key| !revoked.contains(key)).collect();
        for (name, host) in &self.world.hosts {
            let own = &self.world.values["nodes"][name]["hiera"];
            assert_eq!(host.motd, *own.get("motd").unwrap_or(&self.world.values["hiera"]["motd"]), "{name} is behind");
            assert_eq!(host.keys, keys, "{name}'s keys");
        }
        assert_eq!(self.world.names(Kind::Report), self.world.names(Kind::Node));
    }

    fn happen(&mut self, event: Event) {
        self.counter += 1;
        if self.is_narrated {
            println!("{:.0} {event:?}", self.world.now);
        }
        let (world, number) = (&mut self.world, self.counter);
        let pools = pools(world);
        let mut invariants = self.invariants.borrow_mut();
        match event {
            Event::Join => {
                let role = if number % 11 == 2 && number < 30 {
                    CONTROL_PLANE
                } else if number % 5 == 3 {
                    ("gpu", "")
                } else {
                    ("worker", "")
                };
                world.join(&format!("n{number}"), &[role, (ZONE, ["a", "b"][number / 2 % 2])]);
            }
            Event::OnNode(_, _) if world.hosts.is_empty() => {}
            Event::OnNode(index, mishap) => {
                let node = world.hosts.keys().nth(index.index(world.hosts.len())).unwrap().clone();
                drop(invariants);
                self.befall(&node, mishap);
            }
            Event::Edit(flaw) => {
                let harm = if let Some(Flaw::Harms(harm)) = flaw { Some(harm) } else { None };
                let (name, fail) = (format!("v{number}"), (flaw == Some(Flaw::DoesNotCompile)).then_some(true));
                world.upgrade(json!({ "hiera": { "motd": name, "change": name, "fail": fail, "harm": harm } }));
                if flaw.is_none() {
                    self.last_good = world.values["hiera"].clone();
                }
            }
            Event::Revert => {
                invariants.went_back = world.runs.len();
                world.values["hiera"] = self.last_good.clone();
                world.upgrade(json!({}));
            }
            Event::Push => drop(world.git.push("main")),
            Event::GitDown(is_down) => {
                world.git.state().fault = is_down.then(|| Problem::new(Reason::GitError, "down"))
            }
            Event::Enforce(enforce) => world.upgrade(json!({ "enforce": enforce })),
            Event::Approve => pools.iter().for_each(|pool| {
                let revision = world.pool(pool).revision;
                invariants.approved.extend(revision);
                world.steer(pool, |spec| spec.approved_revision = revision);
            }),
            Event::Pause(paused) => {
                for (pool, is_paused) in pools.iter().zip(&mut invariants.is_paused) {
                    *is_paused = paused && world.names(Kind::Pool).contains(pool);
                    world.steer(pool, |spec| spec.paused = paused);
                }
            }
            Event::Resume => {
                invariants.is_paused = [false; 2];
                invariants.resumed = world.runs.len();
                pools.iter().for_each(|pool| world.steer(pool, |spec| spec.resume = number.to_string()));
            }
            Event::SlowClocks => {
                // A run's end is never taken to be before its start, so only a long run shows the difference.
                let (skew, run_time) = (jiff::SignedDuration::from_mins(-3), jiff::SignedDuration::from_secs(110));
                world.hosts.values_mut().for_each(|host| (host.skew, host.run_time) = (skew, run_time));
            }
            Event::RenamePool => {
                world.upgrade(json!({ "pools": [{ "name": format!("gpu{number}"), "nodeSelector": "gpu" }] }))
            }
            Event::DeletePool(index) => world.cluster.state().delete(Kind::Pool, &pools[index.index(2)]),
            Event::DeleteSalt { is_reinstall } => {
                let doomed = |name: &&String| name.ends_with("salt") || (is_reinstall && name.contains("revision"));
                world
                    .names(Kind::Secret)
                    .iter()
                    .filter(doomed)
                    .for_each(|name| world.cluster.state().delete(Kind::Secret, name));
                world.restart_operator();
            }
            Event::OperatorDown => {
                world.stop_operator();
                self.down_for = 2;
            }
            Event::RevokeByObject(number) => {
                let spec = RevokedKeySpec { fingerprint: fingerprint(number), comment: String::new() };
                world.cluster.state().put(&spec.object_name(), Body::RevokedKey(spec.fingerprint));
            }
            Event::RollBackRevocations => world.upgrade(json!({ "revokedKeys": null })),
            Event::Request { report_only } => {
                let request = RunRequest { report_only, ..RunRequest::default() };
                world.steer("default", |spec| drop(spec.runs.insert(number.to_string(), request)));
            }
            Event::Revoke(keys) => {
                let revoked = world.values["revokedKeys"].as_array().map_or(0, Vec::len) as u8;
                world.upgrade(json!({ "revokedKeys": (1..=keys.max(revoked)).map(key).collect::<Vec<_>>() }));
            }
            Event::ApiErrors(fates) => world.cluster.state().fates = fates.into(),
            Event::Lag(kinds) => world.cluster.state().lagging = kinds.into_iter().collect(),
            Event::LoseWatch(kind) => world.cluster.state().lose_watch(kind),
            Event::Trouble(trouble) => world.trouble = trouble,
            Event::Crash(calls) => {
                drop(invariants);
                world.cluster.state().fates =
                    repeat_n(Fate::Succeeds, calls).chain(repeat_n(Fate::Fails, 500)).collect();
                world.wait(12);
                world.cluster.state().fates.clear();
                world.restart_operator();
            }
        }
    }

    fn befall(&mut self, node: &str, mishap: Mishap) {
        if self.is_narrated {
            println!("  on {node}");
        }
        let (world, mut invariants) = (&mut self.world, self.invariants.borrow_mut());

        match mishap {
            Mishap::Deleted => world.delete_node(node),
            Mishap::Recreated => {
                world.delete_node(node);
                world.join(node, &[]);
                invariants.moved.insert(node.to_owned());
            }
            Mishap::Rebooted => world.reboot(node),
            Mishap::Ready(ready) => world.set_ready(node, ready),
            Mishap::Cordoned => world.edit_node(node, |node| node.unschedulable = true),
            Mishap::Moved if world.node(node).is_some_and(|node| node.labels.get("gpu").is_some()) => {}
            Mishap::Moved => {
                world.lose_sight_of(node, true);
                world.edit_node(node, |node| node.labels = [("gpu", "")].into_iter().collect());
                invariants.moved.insert(node.to_owned());
            }
            Mishap::JobDeleted => {
                world.lose_sight_of(node, false);
                world.cluster.state().delete(Kind::Job, &format!("la-{node}"));
            }
            Mishap::ReportDeleted => world.cluster.state().delete(Kind::Report, node),
            Mishap::PodKilled => world.kill_pods(node, Container::Exited(137)),
            Mishap::ScaledDown => {
                world.lose_sight_of(node, false);
                world.edit_node(node, |node| node.taints.push("ToBeDeletedByClusterAutoscaler".into()));
            }
            Mishap::Skewed(seconds) => world.host(node).skew = jiff::SignedDuration::from_secs(seconds),
            Mishap::BrokenResource(is_broken) => world.host(node).has_broken_resource = is_broken,
            Mishap::Fault(fault) => world.host(node).fault = fault,
            Mishap::Drifted => world.host(node).motd = "edited".into(),
            Mishap::GotAnEntry => {
                world.upgrade(json!({ "nodes": { node: { "hiera": { "motd": format!("own{}", self.counter) } } } }))
            }
        }
    }

    /// A pool whose `PoolRollout` is gone, and of whose nodes no report is left, cannot be told from a new one.
    fn note_oblivion(&mut self) {
        let (world, mut invariants) = (&self.world, self.invariants.borrow_mut());
        for (index, lineage) in ["gpu", "default"].into_iter().enumerate() {
            let is_member =
                |node: &String| world.node(node).is_some_and(|it| it.labels.get("gpu").is_some() == (index == 0));
            let has_report = world
                .names(Kind::Report)
                .iter()
                .any(|node| is_member(node) && world.report(node).pool.starts_with(lineage));
            let is_remembered = |pool: &String| pool.starts_with(lineage) && world.pool(pool).mode.is_some();
            if !has_report && !world.names(Kind::Pool).iter().any(is_remembered) {
                (invariants.is_paused[index], invariants.resumed) = (false, world.runs.len());
            }
        }
    }

    fn stop_faults(&mut self) {
        if !self.world.has_operator() {
            self.world.restart_operator();
        }
        let calm = [Event::Lag(Vec::new()), Event::ApiErrors(Vec::new()), Event::Trouble(None), Event::GitDown(false)];
        calm.into_iter()
            .chain([Event::Revert, Event::Enforce(true), Event::Pause(false)])
            .for_each(|event| self.happen(event));
        for node in self.world.hosts.keys().cloned().collect::<Vec<_>>() {
            let host = self.world.host(&node);
            let was_failing = host.fault.take().is_some() | std::mem::take(&mut host.has_broken_resource);
            let needs_a_run = was_failing || host.motd == "edited";
            if self.world.node(&node).is_some_and(|node| !node.taints.is_empty()) {
                self.world.delete_node(&node);
            } else if needs_a_run && self.world.hosts.len() > LARGE {
                self.world.reboot(&node);
            }
        }
    }

    /// Does what people must, which is to approve, resume and repair nodes, until all is as the values say.
    fn converge(&mut self) {
        let is_done = |world: &World| {
            pools(world)
                .iter()
                .all(|pool| world.pool(pool).is(ConditionKind::Ready) && world.pool(pool).counts.skipped == 0)
                && world.fuses.is_empty()
                && world.hosts.values().all(|host| host.is_up && host.motd != "edited")
        };
        for _ in 0..100 {
            for node in self.world.hosts.keys().cloned().collect::<Vec<_>>() {
                if self.world.node(&node).is_some_and(|node| node.unschedulable) {
                    self.world.edit_node(&node, |node| node.unschedulable = false);
                }
                self.world.set_ready(&node, true);
            }
            self.world.wait(300);
            if is_done(&self.world) {
                return check_reports(&self.world);
            }
            self.happen(Event::Approve);
            self.happen(Event::Pause(false));
            if pools(&self.world)
                .iter()
                .any(|pool| matches!(self.world.pool(pool).stage(), Some(Stage::Halted | Stage::Paused)))
            {
                self.happen(Event::Resume);
            }
        }
        panic!("the fleet does not converge: {:?}", pools(&self.world).map(|pool| self.world.pool(&pool)));
    }
}

fn pools(world: &World) -> [String; 2] {
    [world.values["pools"][0]["name"].as_str().unwrap().to_owned(), "default".to_owned()]
}
