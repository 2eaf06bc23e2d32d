//! Times the core as a library, on inputs that grow tenfold. `cargo xtask bench library` runs it.

use std::{
    collections::BTreeSet,
    hint::black_box,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use linuxaid_core::code::{Code, Pin};
use linuxaid_core::planner::{self, Activity, Identity, Member, PoolView, ReleaseView};
use linuxaid_core::settings::Settings;
use linuxaid_core::settings::revision::{Ingredients, Revision};
use linuxaid_core::status::{NodeStatus, PoolSpec, PoolStatus};
use linuxaid_core::{hash::Salt, observed::Node};
use serde_json::{Map, Value, json};

const SIZES: [usize; 3] = [50, 500, 5000];
/// Each figure is the shortest time in this long, which other load on the machine disturbs least.
const MEASURING: Duration = Duration::from_secs(1);

fn main() {
    println!("| | {} |", SIZES.map(|size| format!("N = {size}")).join(" | "));
    println!("| --- |{}", " ---: |".repeat(SIZES.len()));
    row("Read a values file with N files", |size| {
        let file = serde_yaml::to_string(&with(json!({ "hiera": files(0..size) }))).expect("JSON is YAML");
        time(|| Settings::from_files([("values.yaml", &file)]).expect("the values are valid"))
    });
    row("Merge two layers of N files", |size| merge(files(0..size), files(size / 2..size + size / 2)));
    row("Merge two lists of N items", |size| {
        let list = |first: usize| json!({ "example::list": (first..first + size).map(name).collect::<Value>() });
        merge(list(0), list(size / 2))
    });
    row("Make a revision of N files", |size| {
        let settings = settings(json!({ "hiera": files(0..size) }));
        time(|| revision(&settings))
    });
    row("Make a revision of N files, with an entry for each of N/2 nodes", |size| {
        let entry = |number| (name(number), json!({ "hiera": files(size + number..size + number + 1) }));
        let settings =
            settings(json!({ "hiera": files(0..size), "nodes": (0..size / 2).map(entry).collect::<Map<_, _>>() }));
        time(|| revision(&settings))
    });
    row("Plan a pool of N nodes, reporting", |size| plan(size, false));
    row("Plan a pool of N nodes, enforcing", |size| plan(size, true));
}

fn row(title: &str, measure: impl Fn(usize) -> Duration) {
    let figures = SIZES.map(|size| format!("{:.3} ms", measure(size).as_secs_f64() * 1000.0));
    println!("| {title} | {} |", figures.join(" | "));
}

fn time<T>(work: impl Fn() -> T) -> Duration {
    let (begun, mut shortest) = (Instant::now(), Duration::MAX);
    while begun.elapsed() < MEASURING {
        let started = Instant::now();
        black_box(work());
        shortest = shortest.min(started.elapsed());
    }
    shortest
}

fn merge(lower: Value, higher: Value) -> Duration {
    let settings =
        settings(json!({ "hiera": lower, "pools": [{ "name": "p", "nodeSelector": "p", "hiera": higher }] }));
    time(|| settings.pool_data(&settings.pools[0], &[]))
}

/// Every node is due, which is the most that the planner has to sort.
fn plan(size: usize, enforce: bool) -> Duration {
    let settings = settings(json!({ "enforce": enforce }));
    let (target, report) = (revision(&settings), NodeStatus::default());
    let node = |number: usize| {
        let labels = (0..14).map(|label| (format!("example.org/label-{label}"), name(number)));
        let zone = ("topology.kubernetes.io/zone".to_owned(), name(number % 3));
        (name(number), Node { labels: labels.chain([zone]).collect(), ready: true, ..Node::default() })
    };
    let nodes: Vec<_> = (0..size).map(node).collect();
    let members = nodes.iter().map(|(name, node)| {
        let identity = Identity::new(name, name, node);
        Member { name, node, identity, report: &report, is_being_saved: false, activity: Activity::Idle }
    });
    let view = PoolView {
        settings: &settings.pools[0],
        spec: &PoolSpec::default(),
        status: &PoolStatus::default(),
        target: Some(&target),
        rolled_out: None,
        obstacle: None,
        ref_error: None,
        release: &ReleaseView::default(),
        restarted_at: None,
        is_rehashed: false,
        watching_since: Default::default(),
        control_plane: &Default::default(),
        members: &members.collect::<Vec<_>>(),
    };
    time(|| assert!(!planner::plan(&view, Timestamp::UNIX_EPOCH).starts.is_empty()))
}

fn revision(settings: &Settings) -> Revision {
    let commit = "c".repeat(40).parse().expect("it has the form");
    let code = Code { repo: Pin { url: settings.repo_url.clone(), reference: None, commit }, modules: [].into() };
    let nodes: BTreeSet<_> = settings.nodes.keys().cloned().collect();
    let ingredients = Ingredients {
        settings,
        pool: &settings.pools[0],
        secrets: &[],
        code: &code,
        nodes: &nodes,
        locks_earlier_accounts: true,
    };
    Revision::new(&Salt([0; 32]), &ingredients).expect("the data is valid")
}

fn settings(values: Value) -> Settings {
    Settings::parse(&with(values).to_string()).expect("the values are valid")
}

fn with(mut values: Value) -> Value {
    values["certname"] = "bench.example".into();
    values
}

fn files(numbers: std::ops::Range<usize>) -> Value {
    let file = |number| (format!("/etc/{number}"), json!({ "content": name(number) }));
    json!({ "common::system::files": numbers.map(file).collect::<Map<_, _>>() })
}

fn name(number: usize) -> String {
    format!("n-{number}")
}
