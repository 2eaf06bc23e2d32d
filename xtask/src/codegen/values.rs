//! The chart's `values.yaml` and the manual's page on values.

use anyhow::Result;
use linuxaid_core::limits;
use linuxaid_core::settings::values::{defaults, schema};
use serde_json::Value;

use super::{NOTICE, table};

pub fn file() -> Result<String> {
    let mut file = format!("# {NOTICE}\n# docs/values.md lists every key, and examples/ has whole files.\n");
    write_section(&mut file, schema(), "")?;
    Ok(file)
}

/// What the Deployment falls back on where Helm has dropped a default.
pub fn operator_defaults() -> String {
    let define = r#"{{- define "linuxaid-agents.operatorDefaults" -}}"#;
    format!("{{{{/* {NOTICE} */}}}}\n{define}\n{:#}\n{{{{- end }}}}\n", defaults()["operator"])
}

pub fn page() -> String {
    let mut rows = Vec::new();
    list_keys(&mut rows, schema(), "");
    let limits = [
        ("A values file, and all values as indented JSON", format!("{} kB", limits::VALUES_BYTES / 1000)),
        ("One Secret of `hieraSecrets`", format!("{} kB", limits::SECRET_BYTES / 1000)),
        ("One node's merged data, as JSON", format!("{} kB", limits::NODE_DATA_BYTES / 1000)),
        ("Entries in the values or in one Secret, with aliases expanded", limits::ENTRIES.to_string()),
        ("Pools", limits::POOLS.to_string()),
        ("Nesting of maps and lists", limits::DEPTH.to_string()),
        ("A key in Hiera data", format!("{} bytes", limits::KEY_BYTES)),
    ];
    include_str!("values.md")
        .replace("{notice}", NOTICE)
        .replace("{keys}\n", &table(["Key", "Default", "Meaning"], rows))
        .replace("{limits}\n", &table(["What", "At most"], limits.map(|(what, limit)| [what.to_owned(), limit])))
}

/// The keys of a map with fixed keys, in order, each with its schema and its description.
fn keys(schema: &Value) -> impl Iterator<Item = (&str, &Value, &str)> {
    schema["x-order"].as_array().into_iter().flatten().filter_map(Value::as_str).map(|key| {
        let property = &schema["properties"][key];
        (key, property, property["description"].as_str().unwrap_or_default())
    })
}

fn write_section(file: &mut String, schema: &Value, indent: &str) -> Result<()> {
    for (key, property, description) in keys(schema) {
        let gap = if indent.is_empty() { "\n" } else { "" };
        file.push_str(&format!("{gap}{indent}# {description}\n{indent}{key}:"));
        match &property["default"] {
            Value::Null => {
                file.push('\n');
                write_section(file, property, &format!("{indent}  "))?;
            }
            Value::Object(map) if !map.is_empty() => {
                file.extend(serde_yaml::to_string(map)?.lines().map(|line| format!("\n{indent}  {line}")));
                file.push('\n');
            }
            default => file.push_str(&format!(" {default}\n")),
        }
    }
    Ok(())
}

fn list_keys(rows: &mut Vec<[String; 3]>, schema: &Value, prefix: &str) {
    for (key, property, description) in keys(schema) {
        let path = format!("{prefix}{key}");
        let default = Some(&property["default"]).filter(|default| !default.is_null());
        rows.push([
            format!("`{path}`"),
            default.map(|value| format!("`{value}`")).unwrap_or_default(),
            description.into(),
        ]);
        // Its keys are those of the top `rollout`.
        if path != "pools[].rollout" {
            list_keys(rows, property, &format!("{path}."));
        }
        list_keys(rows, &property["items"], &format!("{path}[]."));
        list_keys(rows, &property["additionalProperties"], &format!("{path}.NAME."));
    }
}
