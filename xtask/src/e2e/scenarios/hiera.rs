//! Our Hiera writer and merge on seeded random data, with a node's Puppet as the oracle.

use std::collections::HashSet;

use anyhow::{Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use linuxaid_core::hiera::{overlay, to_file};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Map, Value, json};

use crate::cluster::WORKER;
use crate::e2e::{Scenario, Test};

pub const SCENARIOS: &[Scenario] =
    &[Scenario::new("hiera::is_read_and_merged_as_by_puppet", is_read_and_merged_as_by_puppet)];

const CASES: usize = 500;
/// Any character, and what YAML would take for something else. `%{` is left out, as Hiera is meant to expand it.
const TEXT: &str = r"(?s)([\x00-\xa0&&[^%]]|[^%]|no|null|~|0644|1e3|22:00|2027-01-02|::1|:a|<< |\u{2028}|\u{feff}|\u{ffff}|🎉| #|: |\n---\n){0,4}";

fn is_read_and_merged_as_by_puppet(test: &Test) -> Result<()> {
    let runner = &mut TestRunner::deterministic();

    test.note("Puppet reads back what we write");
    let floats = r"-?[1-9]\.[0-9]{1,4}e(-1?[0-7]|1?[0-4])".prop_map(|text| text.parse::<f64>().expect("it is a float"));
    let leaf = prop_oneof![
        4 => TEXT.prop_map(Value::from),
        1 => (-(1_i64 << 53)..1 << 53).prop_map(Value::from),
        1 => floats.prop_map(Value::from),
        1 => any::<Option<bool>>().prop_map(Value::from),
    ];
    let mut written = layer(runner, nested(leaf, TEXT, 0))?;
    written["cases"]["k".repeat(linuxaid_core::limits::KEY_BYTES)] = json!("the longest key");
    assert_cases(&look_up(test, std::slice::from_ref(&written))?, &written["cases"]);

    // Puppet has no counterpart of null and of the empty list, which take away. It is given two layers, because it
    // merges from the top down, and so joins two lists even where a layer between them has replaced the lower one.
    test.note("its deep merge gives what ours does");
    let leaf = prop_oneof!["[xyz]".prop_map(Value::from), (0..3).prop_map(Value::from), Just(json!(true))];
    let values = nested(leaf, "[abc]", 1);
    let layers = [layer(runner, &values)?, layer(runner, &values)?];
    let mut merged = Map::new();
    for layer in &layers {
        overlay(&mut merged, &layer.clone().into());
    }
    assert_cases(&look_up(test, &layers)?, &merged["cases"]);
    Ok(())
}

/// Maps and lists of `leaf`, with at least `least` entries each.
///
/// No list repeats an item: we keep a lone layer's list as it is written, and Puppet's merge does so only at times.
fn nested(
    leaf: impl Strategy<Value = Value> + 'static,
    key: &'static str,
    least: usize,
) -> impl Strategy<Value = Value> {
    leaf.prop_recursive(3, 30, 3, move |inner| {
        let map = prop::collection::btree_map(key, inner.clone(), least..4).prop_map(Value::from_iter);
        let list = prop::collection::vec(inner, least..4).prop_map(|items| {
            let mut seen = HashSet::new();
            items.into_iter().filter(|item| seen.insert(item.clone())).collect::<Value>()
        });
        prop_oneof![2 => map, 1 => list]
    })
}

/// Data whose key `cases` holds many values, so that one run of Puppet tries them all.
fn layer(runner: &mut TestRunner, values: impl Strategy<Value = Value>) -> Result<Map<String, Value>> {
    let cases = prop::collection::vec(values, CASES).new_tree(runner).map_err(|reason| anyhow!("{reason}"))?.current();
    let cases = cases.into_iter().enumerate().map(|(index, case)| (format!("case{index}"), case));
    Ok(Map::from_iter([("cases".to_owned(), cases.collect())]))
}

/// What Puppet makes of `layers`, lowest first, through the backend that runs use.
fn look_up(test: &Test, layers: &[Map<String, Value>]) -> Result<Value> {
    let paths: Vec<_> = (0..layers.len()).map(|index| format!("{index}.json")).collect();
    let level = json!({ "name": "layers", "lookup_key": "eyaml_lookup_key", "datadir": ".", "paths": Vec::from_iter(paths.iter().rev()) });
    let config = ("hiera.yaml", json!({ "version": 5, "hierarchy": [level] }).to_string());
    let files = paths.iter().map(String::as_str).zip(layers.iter().map(to_file)).chain([config]);
    let writes: Vec<_> = files.map(|(path, text)| format!("base64 -d >{path} <<<{}", STANDARD.encode(text))).collect();
    let script = format!(
        "mkdir -p /opt/obmondo/lookup; cd /opt/obmondo/lookup\n{}
        LC_ALL=C.UTF-8 puppet lookup cases --merge deep --render-as json --hiera_config $PWD/hiera.yaml --vardir $PWD/var",
        writes.join("\n")
    );
    Ok(serde_json::from_str(&test.run_on(WORKER, &script)?)?)
}

fn assert_cases(puppets: &Value, ours: &Value) {
    let ours = ours.as_object().expect("the cases are a map");
    assert!(ours.len() >= CASES);
    for (name, case) in ours {
        assert_eq!(&puppets[name], case, "{name}: Puppet's is on the left");
    }
}
