//! The JSON schema of the values. Helm checks values against it, and so do we.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::form::Values;
use crate::model::invalid::{Invalid, child};

/// The schema of the chart's values. In each map with fixed keys, `x-order` lists them as the manual does.
pub fn schema() -> &'static Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
        let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
        let mut schema = settings.into_generator().into_root_schema_for::<Values>().to_value();
        adapt(&mut schema, Some(&super::defaults().into()));
        schema["patternProperties"] = json!({ "^(global$|x-)": {} });
        schema
    });
    &SCHEMA
}

/// Whether a top-level key is a parent chart's `global` or a place for anchors. Neither reaches the settings.
pub(crate) fn is_foreign(key: &str) -> bool {
    key == "global" || key.starts_with("x-")
}

/// Notes where values differ from the schema, and takes out those parts and all empty keys so that the rest can be read.
pub(crate) fn conform(values: &mut Map<String, Value>, invalid: &mut Invalid) {
    values.retain(|key, _| !is_foreign(key));
    conform_map("", values, schema(), invalid);
}

/// Lets every key be empty, states the chart's defaults, and spells `x-order` as the values do.
fn adapt(schema: &mut Value, default: Option<&Value>) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.remove("format");
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    if schema.contains_key("properties") || schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
    if let Some(default) = default.filter(|_| !schema.contains_key("properties")) {
        schema.insert("default".to_owned(), default.clone());
    }
    let mut keys = Vec::new();
    for (key, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        adapt(property, default.and_then(|default| default.get(key)));
        allow_null(property);
        keys.push(key.clone());
    }
    for field in schema.get_mut("x-order").and_then(Value::as_array_mut).into_iter().flatten() {
        let letters = field.as_str().unwrap_or_default().replace("r#", "").replace('_', "");
        *field = keys.iter().find(|key| key.eq_ignore_ascii_case(&letters)).cloned().into();
    }
    if let Some(entry) = schema.get_mut("additionalProperties").filter(|entry| entry.is_object()) {
        adapt(entry, None);
        allow_null(entry);
    }
    if let Some(item) = schema.get_mut("items") {
        adapt(item, None);
    }
}

fn allow_null(schema: &mut Value) {
    schema["type"] = types(schema).chain(["null"]).collect();
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.push(Value::Null);
    }
}

/// The types that a schema allows, but for `null`.
fn types(schema: &Value) -> impl Iterator<Item = &str> {
    let listed = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    listed.iter().filter_map(Value::as_str).filter(|name| *name != "null")
}

fn conform_map(path: &str, map: &mut Map<String, Value>, schema: &Value, invalid: &mut Invalid) {
    let others = &schema["additionalProperties"];
    if !others.is_object() && *others != false {
        return;
    }
    map.retain(|key, value| {
        let path = child(path, key);
        let Some(schema) = schema["properties"].get(key).or(others.is_object().then_some(others)) else {
            let known: Vec<_> = schema["x-order"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            invalid.add(&path, unknown_key(key, &known));
            return false;
        };
        !value.is_null() && conform_value(&path, value, schema, invalid)
    });
}

/// Returns whether the value can be read.
fn conform_value(path: &str, value: &mut Value, schema: &Value, invalid: &mut Invalid) -> bool {
    if let Some(message) = mismatch(value, schema) {
        invalid.add(path, message);
        return false;
    }
    match value {
        Value::Object(map) => conform_map(path, map, schema, invalid),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                // A stand-in keeps the later items at their index.
                if !conform_value(&format!("{path}[{index}]"), item, &schema["items"], invalid) {
                    *item = if schema["items"]["type"] == "object" { json!({}) } else { json!("") };
                }
            }
        }
        _ => {}
    }
    true
}

fn mismatch(value: &Value, schema: &Value) -> Option<String> {
    if let Some(choices) = schema["enum"].as_array() {
        let names: Vec<_> = choices.iter().filter_map(Value::as_str).collect();
        return (!choices.contains(value)).then(|| format!("must be {}", names.join(" or ")));
    }
    let range = schema["minimum"].as_u64().unwrap_or(0)..=schema["maximum"].as_u64().unwrap_or(u64::MAX);
    let fits = types(schema).any(|name| match name {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" => value.as_u64().is_some_and(|number| range.contains(&number)),
        _ => value.is_number(),
    });
    if fits {
        return None;
    }
    Some(match types(schema).next()? {
        "object" => "must be a map of `key: value` lines".to_owned(),
        "array" => "must be a list".to_owned(),
        "boolean" => "must be true or false, without quotes".to_owned(),
        "integer" => format!("must be a whole number from {} to {}, without quotes", range.start(), range.end()),
        _ if value.is_number() || value.is_boolean() => {
            format!("must be text, but YAML read {value}: put it in quotes")
        }
        _ => "must be text".to_owned(),
    })
}

fn unknown_key(key: &str, known: &[&str]) -> String {
    let key = key.to_lowercase();
    let nearest = known.iter().map(|name| (strsim::osa_distance(&key, &name.to_lowercase()), name)).min();
    match nearest {
        Some((distance, name)) if distance <= 2 => format!("is not a value of this chart; did you mean {name}?"),
        _ if key.contains("::") || key == "classes" => {
            "is not a value of this chart; Hiera data goes under hiera".into()
        }
        _ => format!("is not a value of this chart; the keys here are {}", known.join(", ")),
    }
}
