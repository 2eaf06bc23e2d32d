//! The `spec` of each CRD. The chart adds the metadata.

use anyhow::Result;
use linuxaid_core::metadata::{GROUP, VERSION};
use linuxaid_core::status::{Column, NODE_COLUMNS, NodeDetails, NodeStatus, PoolSpec, PoolStatus, RevokedKeySpec};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::NOTICE;

const POOL_COLUMNS: [Column; 12] = [
    column("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#, false),
    column("Rollout", "string", r#".status.conditions[?(@.type=="Progressing")].reason"#, false),
    column("Mode", "string", ".status.mode", false),
    column("Revision", "string", ".status.revision", false),
    column("Nodes", "integer", ".status.counts.nodes", false),
    column("Updated", "integer", ".status.counts.updated", false),
    column("Drifted", "integer", ".status.counts.drifted", false),
    column("Failed", "integer", ".status.counts.failed", false),
    column("Age", "date", ".metadata.creationTimestamp", false),
    column("Settings", "string", ".status.settingsHash", true),
    column("Commit", "string", ".status.commit", true),
    column("Message", "string", r#".status.conditions[?(@.type=="Ready")].message"#, true),
];

pub fn node_report() -> Result<String> {
    let fields = json!({ "status": schema::<NodeStatus>(), "details": schema::<NodeDetails>() });
    definition("NodeReport", version("The results of Puppet's runs on one node.", fields, &NODE_COLUMNS))
}

pub fn pool_rollout() -> Result<String> {
    let fields = json!({ "spec": schema::<PoolSpec>(), "status": schema::<PoolStatus>() });
    let mut version = version("The rollout of one pool of nodes.", fields, &POOL_COLUMNS);
    version["subresources"] = json!({ "status": {} });
    definition("PoolRollout", version)
}

pub fn revoked_key() -> Result<String> {
    let columns = [
        column("Fingerprint", "string", ".spec.fingerprint", false),
        column("Comment", "string", ".spec.comment", false),
        column("Age", "date", ".metadata.creationTimestamp", false),
    ];
    let mut version =
        version("An SSH key that no node may accept.", json!({ "spec": schema::<RevokedKeySpec>() }), &columns);
    version["schema"]["openAPIV3Schema"]["required"] = json!(["spec"]);
    definition("RevokedKey", version)
}

const fn column(name: &'static str, kind: &'static str, json_path: &'static str, wide: bool) -> Column {
    Column { name, kind, json_path, wide }
}

fn definition(kind: &str, version: Value) -> Result<String> {
    let singular = kind.to_lowercase();
    let names = json!({
        "kind": kind,
        "listKind": format!("{kind}List"),
        "singular": singular,
        "plural": format!("{singular}s"),
        "categories": ["linuxaid"],
    });
    let spec = json!({ "group": GROUP, "scope": "Namespaced", "names": names, "versions": [version] });
    Ok(format!("# {NOTICE}\n{}", serde_yaml::to_string(&spec)?))
}

fn version(description: &str, fields: Value, columns: &[Column]) -> Value {
    let columns = columns.iter().map(|column| {
        let mut printed = json!({ "name": column.name, "type": column.kind, "jsonPath": column.json_path });
        // The server drops a priority of 0, which Argo CD would show as a difference for ever.
        if column.wide {
            printed["priority"] = json!(1);
        }
        printed
    });
    json!({
        "name": VERSION,
        "served": true,
        "storage": true,
        "schema": { "openAPIV3Schema": { "type": "object", "description": description, "properties": fields } },
        "additionalPrinterColumns": columns.collect::<Value>(),
    })
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    structural(settings.into_generator().into_root_schema_for::<T>().as_value())
}

/// The part of a JSON schema that Kubernetes calls structural.
///
/// An enum is any string, so that a rollback of the CRD cannot make stored objects invalid.
fn structural(schema: &Value) -> Value {
    let variants = schema.get("anyOf").or(schema.get("oneOf")).and_then(Value::as_array);
    let mut kept = match variants {
        Some(variants) => merge_variants(variants),
        None => Map::new(),
    };
    for (key, value) in schema.as_object().into_iter().flatten() {
        let value = match (key.as_str(), value) {
            ("type", Value::Array(types)) => types[0].clone(),
            ("type" | "required" | "pattern" | "minimum", _) => value.clone(),
            ("format", _) if value == "date-time" => value.clone(),
            ("description", Value::String(text)) => text.replace('\n', " ").into(),
            ("items" | "additionalProperties", Value::Object(_)) => structural(value),
            ("properties", Value::Object(fields)) => {
                fields.iter().map(|(name, field)| (name.clone(), structural(field))).collect()
            }
            _ => continue,
        };
        kept.insert(key.clone(), value);
    }
    kept.into()
}

/// The one type of an `Option` or of an enum's variants; any value where they differ.
fn merge_variants(variants: &[Value]) -> Map<String, Value> {
    let variants: Vec<_> = variants.iter().filter(|variant| variant["type"] != "null").map(structural).collect();
    match variants.as_slice() {
        [Value::Object(only)] => only.clone(),
        _ if variants.iter().all(|variant| variant["type"] == "string") => {
            Map::from_iter([("type".to_owned(), json!("string"))])
        }
        _ => Map::from_iter([("x-kubernetes-preserve-unknown-fields".to_owned(), json!(true))]),
    }
}
