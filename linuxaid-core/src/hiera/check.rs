//! Mistakes in Hiera data that are best caught before any node runs. Messages name keys and quote no value.

use serde_json::{Map, Value};

use super::{FILES, USERS, file};
use crate::model::invalid::{Invalid, child};
use crate::model::reason::{Problem, Reason};
use crate::model::{limits, outcome::json_bytes, ssh_key};

/// From here on, Helm's floating-point numbers skip whole numbers.
const INEXACT: f64 = (1_u64 << 53) as f64;

/// Checks the data of one node.
pub(crate) fn check(data: &Map<String, Value>) -> Result<(), Problem> {
    check_part(data, json_bytes(data))
}

/// Checks a part of one node's data, all of which takes `bytes`.
pub(super) fn check_part(part: &Map<String, Value>, bytes: usize) -> Result<(), Problem> {
    let mut mistakes = Invalid::default();
    find_in_part("", part, bytes, &mut mistakes);
    if mistakes.problems.is_empty() { Ok(()) } else { Err(Problem::new(Reason::InvalidData, mistakes.to_string())) }
}

/// Notes the mistakes in data that stands at `path`.
pub(crate) fn find_mistakes(path: &str, data: &Map<String, Value>, mistakes: &mut Invalid) {
    find_in_part(path, data, json_bytes(data), mistakes);
}

fn find_in_part(path: &str, data: &Map<String, Value>, bytes: usize, mistakes: &mut Invalid) {
    if bytes > limits::NODE_DATA_BYTES {
        let message = format!("is larger than {} bytes: move big files to the control repo", limits::NODE_DATA_BYTES);
        return mistakes.add(if path.is_empty() { "the data" } else { path }, message);
    }
    check_map(&|| path.to_owned(), data, mistakes);
    let entries = |key| data.get(key).and_then(Value::as_object).into_iter().flatten();
    for (name, file) in entries(FILES) {
        if file.get("mode").is_some_and(Value::is_number) {
            let path = child(&child(&child(path, FILES), name), "mode");
            mistakes.add(&path, "is a number, and YAML reads 0644 as 420: put it in quotes, as in \"0644\"");
        }
    }
    for (name, user) in entries(USERS) {
        let keys = user.get("ssh_authorized_keys").and_then(Value::as_array).into_iter().flatten();
        for (index, key) in keys.enumerate() {
            if let Some(mistake) = key_mistake(key) {
                let path = format!("{}.ssh_authorized_keys[{index}]", child(&child(path, USERS), name));
                mistakes.add(&path, format!("key {} of user {name:?} {mistake}", index + 1));
            }
        }
    }
}

/// Finds what would not reach Puppet as it was written. Paths are only built for mistakes.
fn check_map(path: &dyn Fn() -> String, map: &Map<String, Value>, mistakes: &mut Invalid) {
    for (key, value) in map {
        if file::quoted_length(key) > limits::KEY_BYTES + 2 {
            let start = format!("{}...", &key[..key.floor_char_boundary(20)]);
            mistakes.add(&child(&path(), &start), format!("the key is longer than {} bytes", limits::KEY_BYTES));
        } else if key == "<<" {
            mistakes.add(&child(&path(), key), "Puppet would merge this key: write << without quotes, or rename it");
        } else {
            check_value(&|| child(&path(), key), value, mistakes);
        }
    }
}

fn check_value(path: &dyn Fn() -> String, value: &Value, mistakes: &mut Invalid) {
    match value {
        Value::Object(map) => check_map(path, map, mistakes),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                check_value(&|| format!("{}[{index}]", path()), item, mistakes);
            }
        }
        Value::Number(number) if number.as_f64().is_some_and(|number| number.abs() >= INEXACT) => {
            mistakes.add(&path(), "is so large a number that it would be rounded: put it in quotes");
        }
        _ => {}
    }
}

fn key_mistake(entry: &Value) -> Option<String> {
    let Some(text) = entry.get("key").unwrap_or(entry).as_str().map(str::trim) else {
        return Some("is not text: put the whole line of the .pub file in quotes".to_owned());
    };
    // Only Puppet can tell what these stand for.
    if text.starts_with("ENC[") || text.contains("%{") {
        return None;
    }
    match ssh_key::parse_line(text) {
        Err(error) => Some(error.to_string()),
        Ok(_) if ssh_key::find_all(text).nth(1).is_some() => Some("holds several keys: list each by itself".to_owned()),
        Ok(key) if key.comment.is_empty() => {
            Some("has no comment: add one after the key, such as alice@laptop".to_owned())
        }
        Ok(_) => None,
    }
}
