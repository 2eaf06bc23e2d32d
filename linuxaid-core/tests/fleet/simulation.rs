//! Seeded random histories of a fleet. `LINUXAID_HISTORIES` sets how many there are.

use std::{cell::RefCell, iter::repeat_n, rc::Rc};

use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::status::{ConditionKind, RunRequest};
use linuxaid_core::{observed::Kind, testing::cluster::Fate};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select, subsequence},
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::{Value, json};

use crate::invariants::{CLOSED, Invariants, check_reports};
use crate::world::{CONTROL_PLANE, World, ZONE};
use crate::{controllers::Trouble, revocation::key};

/// Beyond this size a history has no slots, as each node's own would cost several passes over all.
const LARGE: usize = 100;
const POOLS: [&str; 2] = ["gpu", "default"];
/// Lagging settings would only delay the history's own edits.
const WATCHES: [Kind; 6] = [Kind::Job, Kind::Pod, Kind::Report, Kind::Pool, Kind::Node, Kind::Secret];

#[derive(Clone, Debug)]
struct History {
    nodes: usize,
    limit: usize,
    is_manual: bool,
    has_windows: bool,
    /// Else the events befall the first rollout.
    starts_converged: bool,
    /// Each with the seconds that pass after it.
    events: Vec<(Event, i64)>,
}

#[derive(Clone, Debug)]
enum Event {
    Join,
    OnNode(Index, Mishap),
    /// New data, with this key set too.
    Edit(Option<&'static str>),
    Revert,
    Push,
    GitDown(bool),
    Enforce(bool),
    Approve,
    Pause(bool),
    Resume,
    Request {
        report_only: bool,
    },
    Revoke(u8),
    ApiErrors(Vec<Fate>),
    Lag(Vec<Kind>),
    LoseWatch(Kind),
    Trouble(Option<Trouble>),
    /// After this many more calls.
    Crash(usize),
}

#[derive(Clone, Copy, Debug)]
enum Mishap {
    Deleted,
    Recreated,
    Rebooted,
    Ready(bool),
    Cordoned,
    Moved,
    JobDeleted,
    Fault(Option<Reason>),
    Drifted,
    GotAnEntry,
}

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
        (Event::Edit(Some("fail")), 0),
        (Event::Lag(vec![Kind::Report]), 1),
        (Event::ApiErrors(vec![Fate::Succeeds, Fate::Succeeds, Fate::LosesItsAnswer]), 900),
        (Event::Crash(0), 0),
    ];
    let history = History { nodes: 2, limit: 1, is_manual: false, has_windows: false, starts_converged: false, events };
    Simulation::new(&history).run(history);
}

fn histories() -> u32 {
    std::env::var("LINUXAID_HISTORIES").map_or(150, |count| count.parse().expect("LINUXAID_HISTORIES is a number"))
}

fn simulate(cases: u32, histories: impl Strategy<Value = History>) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&histories, |history| {
        Simulation::new(&history).run(history);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure:?}"));
}

fn history(
    nodes: impl Strategy<Value = usize>,
    limit: impl Strategy<Value = usize>,
    events: usize,
) -> impl Strategy<Value = History> {
    let faults = [None, Some(Reason::PackageLock), Some(Reason::ResourceFailed), Some(Reason::DisabledOnHost)];
    let mut mishaps =
        vec![Mishap::Deleted, Mishap::Recreated, Mishap::Rebooted, Mishap::Ready(false), Mishap::Ready(true)];
    mishaps.extend([Mishap::Cordoned, Mishap::Moved, Mishap::JobDeleted, Mishap::Drifted, Mishap::GotAnEntry]);
    mishaps.extend(faults.map(Mishap::Fault));
    let fates = select(&[Fate::Succeeds, Fate::Succeeds, Fate::Fails, Fate::LosesItsAnswer][..]);
    let event = prop_oneof![
        8 => (any::<Index>(), select(mishaps)).prop_map(|(node, mishap)| Event::OnNode(node, mishap)),
        6 => select(&[None, None, Some("fail"), Some("fail"), Some("kill")][..]).prop_map(Event::Edit),
        4 => select(vec![Event::Join, Event::Join, Event::Revert, Event::Push, Event::Resume]),
        4 => Just(Event::Approve),
        1 => any::<bool>().prop_map(Event::GitDown),
        1 => prop::bool::weighted(0.7).prop_map(Event::Enforce),
        1 => prop::bool::weighted(0.4).prop_map(Event::Pause),
        1 => any::<bool>().prop_map(|report_only| Event::Request { report_only }),
        1 => (1..=3_u8).prop_map(Event::Revoke),
        2 => vec(fates, 1..40).prop_map(Event::ApiErrors),
        2 => prop_oneof![Just(Vec::new()), subsequence(&WATCHES[..], 1..=3)].prop_map(Event::Lag),
        1 => select(&WATCHES[..]).prop_map(Event::LoseWatch),
        1 => select(&[None, None, Some(Trouble::SlowController), Some(Trouble::ImagePull)][..]).prop_map(Event::Trouble),
        2 => (0..12_usize).prop_map(Event::Crash),
    ];
    let events = vec((event, select(&[0, 0, 1, 5, 12, 60, 150, 900][..])), 1..=events);
    (nodes, limit, prop::bool::weighted(0.3), prop::bool::weighted(0.3), prop::bool::weighted(0.75), events).prop_map(
        |(nodes, limit, is_manual, has_windows, starts_converged, events)| History {
            nodes,
            limit,
            is_manual,
            has_windows,
            starts_converged,
            events,
        },
    )
}

struct Simulation {
    world: World,
    invariants: Rc<RefCell<Invariants>>,
    /// Makes names unique.
    counter: usize,
    last_good: Value,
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
        let mut simulation = Self { last_good: world.values["hiera"].clone(), world, invariants, counter: 0 };
        (0..nodes).for_each(|_| simulation.happen(Event::Join));
        simulation
    }

    fn run(mut self, history: History) {
        if history.starts_converged {
            self.converge();
        }
        for (event, seconds) in history.events {
            self.happen(event);
            self.world.wait(seconds);
            check_reports(&self.world);
        }
        self.stop_faults();
        self.converge();
        for (name, host) in &self.world.hosts {
            let own = &self.world.values["nodes"][name]["hiera"];
            assert_eq!(host.motd, *own.get("motd").unwrap_or(&self.world.values["hiera"]["motd"]), "{name} is behind");
            assert_eq!(
                host.keys.len(),
                3 - self.world.values["revokedKeys"].as_array().map_or(0, Vec::len),
                "{name}'s keys"
            );
        }
        assert_eq!(self.world.names(Kind::Report), self.world.names(Kind::Node));
    }

    fn happen(&mut self, event: Event) {
        self.counter += 1;
        let (world, number) = (&mut self.world, self.counter);
        if matches!(event, Event::Resume | Event::Enforce(_) | Event::Edit(_) | Event::Revert | Event::GitDown(_)) {
            self.invariants.borrow_mut().second_chance = world.runs.len();
        }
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
                self.befall(&node, mishap);
            }
            Event::Edit(flaw) => {
                world.upgrade(json!({ "hiera": { "motd": format!("v{number}"), "fail": (flaw == Some("fail")).then_some(true), "kill": (flaw == Some("kill")).then_some(true) } }));
                if flaw.is_none() {
                    self.last_good = world.values["hiera"].clone();
                }
            }
            Event::Revert => {
                world.values["hiera"] = self.last_good.clone();
                world.upgrade(json!({}));
            }
            Event::Push => drop(world.git.push("main")),
            Event::GitDown(is_down) => {
                world.git.state().fault = is_down.then(|| Problem::new(Reason::GitError, "down"))
            }
            Event::Enforce(enforce) => world.upgrade(json!({ "enforce": enforce })),
            Event::Approve => POOLS.into_iter().for_each(|pool| {
                let revision = world.pool(pool).revision;
                self.invariants.borrow_mut().approved.extend(revision);
                world.steer(pool, |spec| spec.approved_revision = revision);
            }),
            Event::Pause(paused) => world.steer("default", |spec| spec.paused = paused),
            Event::Resume => {
                POOLS.into_iter().for_each(|pool| world.steer(pool, |spec| spec.resume = number.to_string()))
            }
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
                world.cluster.state().fates =
                    repeat_n(Fate::Succeeds, calls).chain(repeat_n(Fate::Fails, 500)).collect();
                world.wait(12);
                world.cluster.state().fates.clear();
                world.restart_operator();
            }
        }
    }

    fn befall(&mut self, node: &str, mishap: Mishap) {
        let (world, mut invariants) = (&mut self.world, self.invariants.borrow_mut());
        if !matches!(mishap, Mishap::Drifted) {
            invariants.disturbed.insert(node.to_owned());
        }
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
            Mishap::Moved => {
                world.edit_node(node, |node| node.labels = [("gpu", "")].into_iter().collect());
                invariants.moved.insert(node.to_owned());
            }
            Mishap::JobDeleted => world.cluster.state().delete(Kind::Job, &format!("la-{node}")),
            Mishap::Fault(fault) => world.host(node).fault = fault,
            Mishap::Drifted => world.host(node).motd = "edited".into(),
            Mishap::GotAnEntry => {
                world.upgrade(json!({ "nodes": { node: { "hiera": { "motd": format!("own{}", self.counter) } } } }))
            }
        }
    }

    fn stop_faults(&mut self) {
        let calm = [Event::Lag(Vec::new()), Event::ApiErrors(Vec::new()), Event::Trouble(None), Event::GitDown(false)];
        calm.into_iter()
            .chain([Event::Revert, Event::Enforce(true), Event::Pause(false)])
            .for_each(|event| self.happen(event));
        for node in self.world.hosts.keys().cloned().collect::<Vec<_>>() {
            let host = self.world.host(&node);
            let needs_a_run = host.fault.take().is_some() || host.motd == "edited";
            if self.invariants.borrow().disturbed.contains(&node) || needs_a_run {
                self.world.edit_node(&node, |node| node.unschedulable = false);
                if self.world.hosts.len() > LARGE {
                    self.world.reboot(&node);
                }
            }
        }
    }

    /// Does what people must, which is to approve, resume and repair nodes, until all is as the values say.
    fn converge(&mut self) {
        let is_done = |world: &World| {
            POOLS.iter().all(|pool| world.pool(pool).is(ConditionKind::Ready) && world.pool(pool).counts.skipped == 0)
                && world.dying.is_empty()
                && world.hosts.values().all(|host| host.is_up && host.motd != "edited")
        };
        for _ in 0..100 {
            for node in self.world.hosts.keys().cloned().collect::<Vec<_>>() {
                self.world.set_ready(&node, true);
            }
            self.world.wait(300);
            if is_done(&self.world) {
                return check_reports(&self.world);
            }
            self.happen(Event::Approve);
            if POOLS.iter().any(|pool| self.world.pool(pool).is(ConditionKind::Halted)) {
                self.happen(Event::Resume);
            }
        }
        panic!("the fleet does not converge: {:?}", POOLS.map(|pool| self.world.pool(pool)));
    }
}
