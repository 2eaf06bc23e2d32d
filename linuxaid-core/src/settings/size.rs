//! The limits on the values, checked before they take any memory.

use crate::model::limits;

pub(super) fn check(json: &str) -> Result<(), String> {
    if json.len() > limits::VALUES_BYTES {
        return Err(format!("are larger than {} bytes as JSON: move data to the control repo", limits::VALUES_BYTES));
    }
    let (mut entries, mut depth, mut quoted) = (0, 0_usize, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' => drop(bytes.next()),
            _ if quoted => {}
            b'{' | b'[' => (entries, depth) = (entries + 1, depth + 1),
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' => entries += 1,
            _ => {}
        }
        if depth > limits::DEPTH {
            return Err(format!("nest deeper than {} maps and lists", limits::DEPTH));
        }
    }
    if entries > limits::ENTRIES {
        return Err(format!("have more than {} entries: move data to the control repo", limits::ENTRIES));
    }
    Ok(())
}
