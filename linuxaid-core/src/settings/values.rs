//! The chart's values: their form and defaults, and values files read as Helm reads them.

mod deployment;
pub(crate) mod form;
pub(super) mod schema;
#[cfg(test)]
mod tests;

pub use schema::schema;
use serde_json::{Map, Value};

use crate::hiera::yaml;
use crate::model::invalid::{Invalid, Remark};
use crate::model::limits;

/// Values files, merged but not checked.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Combined {
    /// What the chart writes to `settings.json`.
    pub values: Map<String, Value>,
    /// What Helm takes in silence, although it is rarely meant.
    pub warnings: Vec<Remark>,
}

/// Merges `-f` files with each other and over the chart's defaults.
pub(crate) fn combine(
    files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>,
) -> Result<Combined, Invalid> {
    let mut combined = Combined { values: Map::new(), warnings: Vec::new() };
    let mut invalid = Invalid::default();
    for (name, content) in files {
        let name = name.as_ref();
        match yaml::read(content.as_ref(), &mut yaml::Budget::new(limits::VALUES_BYTES)) {
            Ok(file) => {
                if file.documents.len() > 1 {
                    let message = "holds several YAML documents, and Helm 3 reads only the first: remove the --- lines";
                    combined.warnings.push(Remark::new(name, message));
                }
                file.documents.into_iter().for_each(|document| merge(&mut combined.values, document));
                combined.warnings.extend(file.duplicates.iter().map(|(line, key)| {
                    Remark::new(name, format!("line {line}: {key:?} stands twice in its map, and Helm drops the first"))
                }));
            }
            Err(yaml::Unreadable { message, detail: Some(detail) }) => {
                invalid.add(name, format!("{message}: {detail}"))
            }
            Err(unreadable) => invalid.add(name, unreadable.message),
        }
    }
    combined.values.retain(|key, _| !schema::is_foreign(key));
    fill_in(&mut combined.values, defaults());
    combined.values.values_mut().for_each(round_numbers);
    if invalid.problems.is_empty() { Ok(combined) } else { Err(invalid) }
}

/// The chart's default values.
pub fn defaults() -> Map<String, Value> {
    match serde_json::to_value(form::Values::default()) {
        Ok(Value::Object(defaults)) => defaults,
        _ => unreachable!("the values are a struct of plain data"),
    }
}

/// Between files, maps merge and everything else, `null` too, replaces.
fn merge(earlier: &mut Map<String, Value>, later: Map<String, Value>) {
    for (key, value) in later {
        match (earlier.entry(key).or_insert(Value::Null), value) {
            (Value::Object(earlier), Value::Object(later)) => merge(earlier, later),
            (earlier, later) => *earlier = later,
        }
    }
}

/// Adds the defaults that the files leave out, and drops those that they set to `null`.
fn fill_in(values: &mut Map<String, Value>, defaults: Map<String, Value>) {
    for (key, default) in defaults {
        match (values.get_mut(&key), default) {
            (None, default) => drop(values.insert(key, default)),
            (Some(Value::Null), _) => drop(values.remove(&key)),
            (Some(Value::Object(values)), Value::Object(defaults)) => fill_in(values, defaults),
            _ => {}
        }
    }
}

/// Helm holds every number as a float, and writes a whole one without a point.
fn round_numbers(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(round_numbers),
        Value::Array(items) => items.iter_mut().for_each(round_numbers),
        Value::Number(number) => {
            if let Some(rounded) = number.as_f64().and_then(|float| float.to_string().parse().ok()) {
                *number = rounded;
            }
        }
        _ => {}
    }
}
