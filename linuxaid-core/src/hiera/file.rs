//! The data file that Puppet reads.

use serde_json::{Map, Number, Value};

/// Writes data as JSON that a YAML 1.1 reader, which is Puppet's, takes for the same values.
///
/// Every string is quoted, so `"no"` and `"0644"` stay strings. [`super::check`] refuses the keys that cannot be written.
pub fn to_file(data: &Map<String, Value>) -> String {
    let mut file = String::new();
    write_map(&mut file, data, 0);
    file + "\n"
}

/// How many bytes a string takes in the file.
pub(super) fn quoted_length(text: &str) -> usize {
    let mut quoted = String::new();
    write_string(&mut quoted, text);
    quoted.len()
}

fn write_value(file: &mut String, value: &Value, depth: usize) {
    match value {
        Value::Object(map) => write_map(file, map, depth),
        Value::Array(items) => write_entries(file, ['[', ']'], items.iter().map(|item| (None, item)), depth),
        Value::String(text) => write_string(file, text),
        Value::Number(number) => file.push_str(&number_text(number)),
        Value::Bool(_) | Value::Null => file.push_str(&value.to_string()),
    }
}

fn write_map(file: &mut String, map: &Map<String, Value>, depth: usize) {
    write_entries(file, ['{', '}'], map.iter().map(|(key, value)| (Some(key), value)), depth);
}

fn write_entries<'a>(
    file: &mut String,
    [open, close]: [char; 2],
    entries: impl Iterator<Item = (Option<&'a String>, &'a Value)>,
    depth: usize,
) {
    file.push(open);
    let mut is_empty = true;
    for (key, value) in entries {
        file.push_str(if is_empty { "\n" } else { ",\n" });
        file.push_str(&"  ".repeat(depth + 1));
        if let Some(key) = key {
            write_string(file, key);
            file.push_str(": ");
        }
        write_value(file, value, depth + 1);
        is_empty = false;
    }
    if !is_empty {
        file.push('\n');
        file.push_str(&"  ".repeat(depth));
    }
    file.push(close);
}

/// Escapes what YAML forbids or takes for a line break, and what turns text around in a terminal. Other characters
/// stay raw, as YAML has no surrogate pairs.
fn write_string(file: &mut String, text: &str) {
    file.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => file.extend(['\\', c]),
            '\n' => file.push_str("\\n"),
            _ if c.is_control()
                || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') =>
            {
                file.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => file.push(c),
        }
    }
    file.push('"');
}

/// YAML 1.1 wants a point in every float, and a sign in its exponent.
fn number_text(number: &Number) -> String {
    let text = number.to_string();
    let Some((mantissa, exponent)) = text.split_once('e') else { return text };
    let point = if mantissa.contains('.') { "" } else { ".0" };
    let sign = if exponent.starts_with(['+', '-']) { "" } else { "+" };
    format!("{mantissa}{point}e{sign}{exponent}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_float_keeps_its_last_digit() {
        let data = serde_json::from_str(r#"{"a": 7e-119, "b": 0.21291890726713458}"#).unwrap();
        let file = to_file(&data);
        assert!(file.contains("7.0e-119") && file.contains("0.21291890726713458"), "{file}");
    }
}
