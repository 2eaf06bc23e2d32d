//! What earlier releases stored opens whole, and their rollouts go on. Files in `fixtures/stored/` never change.

use std::{fs, path::Path};

use linuxaid_core::hash::RevocationHash;
use linuxaid_core::observed::{Body, Pool, Secret};
use linuxaid_core::status::{NodeDetails, NodeStatus};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{revocation::revoked_keys, world::World};

#[test]
fn a_halted_rollout_of_every_release_goes_on_where_it_was() {
    let releases = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/stored")).unwrap();
    let releases: Vec<Value> =
        releases.map(|file| serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap()).collect();
    assert!(!releases.is_empty());
    for stored in releases {
        let mut world = restore(&stored);
        let mut before = world.pool("default");
        before.revocation.iter_mut().for_each(|it| it.keys = RevocationHash::of_keys(&revoked_keys(&world)));
        world.wait(60);
        assert_eq!((world.pool("default"), world.log()), (before, Vec::<String>::new()));
        world.join("new", &[]);
        world.wait(60);
        assert_eq!(world.log(), ["new:v1"]);
    }
}

fn restore(stored: &Value) -> World {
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
