//! What Helm takes a scalar for: `yes` is true, `0644` is 420, and `22:00` and `2027-01-02` are text.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Number, Value};
use serde_saphyr::granit_parser::{ScalarStyle, Tag};

pub(super) fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, &'static str> {
    let is_plain = matches!(style, ScalarStyle::Plain { .. });
    match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default()).as_deref() {
        None if is_plain => plain(text),
        Some("int" | "float" | "bool" | "null") => plain(text),
        Some("binary") => {
            let bytes = STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
            bytes
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .map(Value::from)
                .ok_or("!!binary must hold UTF-8 text")
        }
        // YAML takes a selector such as `!spot` for a tag on an empty value, which would select every node.
        Some("") if text.is_empty() && is_plain => Err("a value that starts with ! needs quotes"),
        _ => Ok(text.into()),
    }
}

/// A map's key as text.
pub(super) fn key(value: Value) -> Result<String, &'static str> {
    match value {
        Value::String(text) => Ok(text),
        Value::Bool(flag) => Ok(flag.to_string()),
        Value::Number(number) => match number.as_f64() {
            Some(float) if number.is_f64() && (1e-4..1e6).contains(&float.abs()) => Ok((float as f32).to_string()),
            _ if number.is_i64() => Ok(number.to_string()),
            _ => Err("this key needs quotes"),
        },
        _ => Err("a key must be text; put it, or a value that starts with { or [, in quotes"),
    }
}

fn plain(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ if matches!(text, ".nan" | ".NaN" | ".NAN") || matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => {
            return Err("infinity and NaN cannot be stored; put the value in quotes");
        }
        // After a leading point, `_` may only stand between digits.
        _ if text.starts_with('.') && (text.starts_with("._") || text.ends_with('_') || text.contains("__")) => {
            text.into()
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits)).map_or_else(|| text.into(), Value::Number)
        }
        _ => text.into(),
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn integer(text: &str) -> Option<Number> {
    let digits = unsigned(text);
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'o' | b'O', ..] => (8, &digits[2..]),
        [b'0', b'b' | b'B', ..] => (2, &digits[2..]),
        [b'0', ..] => (8, digits),
        _ => (10, digits),
    };
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Number::from_i128(if text.starts_with('-') { -magnitude } else { magnitude })
}

fn float(text: &str) -> Option<Number> {
    text.parse().ok().and_then(Number::from_f64)
}
