//! What earlier releases stored opens whole, and their rollouts go on. Files in `fixtures/stored/` never change.

use std::{fs, path::Path};

use linuxaid_core::hash::RevocationHash;
use linuxaid_core::observed::{Body, Pool, Secret};
use linuxaid_core::status::{ConditionKind, RevokedKeySpec};
use linuxaid_core::status::{NodeDetails, NodeStatus};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{revocation::revoked_keys, world::World};

#[test]
fn a_halted_rollout_of_every_release_goes_on_where_it_was() {
    for release in ["0.1.0", "0.2.0"] {
        let mut world = restore(release);
        let mut before = world.pool("default");
        before.revocation.iter_mut().for_each(|it| it.keys = RevocationHash::of_keys(&revoked_keys(&world)));
        world.wait(60);
        assert_eq!((world.pool("default"), world.log()), (before, Vec::<String>::new()));
        world.join("new", &[]);
        world.wait(60);
        assert_eq!(world.log(), ["new:v1"]);
    }
}

#[test]
fn a_halt_of_the_first_release_ends_as_any_other_and_earlier_accounts_wait_for_a_rollout_of_their_own() {
    let mut world = restore("0.1.0");
    world.hosts.values_mut().for_each(|host| host.motd = "v1".into());
    let halted = world.pool("default").revision;
    world.wait(60);
    world.steer("default", |spec| spec.resume = "now".into());
    world.wait(3600);
    assert_eq!((world.batches("v2"), world.pool("default").rolled_out), (vec![vec!["n1"], vec!["n2"]], halted));
    assert!(world.runs.iter().all(|run| !run.enforces() || !run.inputs.program.locks_earlier_accounts));
    assert_eq!(world.reason(ConditionKind::Progressing), "AwaitingApproval");

    let next = world.pool("default").revision;
    world.steer("default", |spec| spec.approved_revision = next);
    world.until_ready();
    assert!(world.runs.last().unwrap().inputs.program.locks_earlier_accounts);
}

#[test]
fn a_rollout_that_the_first_release_left_half_done_soaks_its_batch_and_repeats_no_run() {
    for goes_down in [false, true] {
        let mut world = restore("0.1.0-half-done");
        let revision = world.pool("default").revision;
        world.wait(60);
        assert_eq!((world.log().len(), world.reason(ConditionKind::Progressing).as_str()), (0, "Soaking"));
        world.set_ready("n2", !goes_down);
        world.wait(3600);
        let tried = world.runs.iter().filter(|run| run.enforces() && Some(run.job.assignment.revision) == revision);
        let expected = if goes_down { &[][..] } else { &["n3", "n4", "n5"] };
        assert_eq!((Vec::from_iter(tried.map(|run| run.node())), world.is_halted()), (expected.to_vec(), goes_down));
    }
}

fn restore(name: &str) -> World {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../fixtures/stored/{name}.json"));
    let stored: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let entries = |key: &str| stored[key].as_object().unwrap();
    let mut world = World::new(entries("nodeReports").len(), stored["values"].clone());
    world.now = whole(&stored["time"]);
    let mut state = world.cluster.state();
    for (name, report) in entries("nodeReports") {
        state.put(name, Body::Report(Box::new(whole::<NodeStatus>(&report["status"]))));
        state.details.insert(name.clone(), whole::<NodeDetails>(&report["details"]));
    }
    for (name, pool) in entries("poolRollouts") {
        state.put(name, Body::Pool(Box::new(Pool { spec: whole(&pool["spec"]), status: whole(&pool["status"]) })));
    }
    for (name, key) in stored["revokedKeys"].as_object().into_iter().flatten() {
        state.put(name, Body::RevokedKey(whole::<RevokedKeySpec>(&key["spec"]).fingerprint));
    }
    for (name, data) in entries("secrets") {
        let texts = data.as_object().unwrap().iter();
        state
            .secrets
            .insert(name.clone(), texts.map(|(key, text)| (key.clone(), text.as_str().unwrap().into())).collect());
        state.put(name, Body::Secret(Secret { ours: true }));
    }
    drop(state);
    world
}

/// Reads stored JSON, and fails if any of it is dropped or changed.
fn whole<T: DeserializeOwned + Serialize>(stored: &Value) -> T {
    let read = T::deserialize(stored).unwrap();
    assert_kept(stored, &json!(read));
    read
}

fn assert_kept(stored: &Value, written: &Value) {
    match stored {
        Value::Object(map) => map.iter().for_each(|(key, value)| assert_kept(value, &written[key])),
        Value::Array(items) => items.iter().enumerate().for_each(|(index, item)| assert_kept(item, &written[index])),
        _ => assert_eq!(stored, written),
    }
}
