//! Taking revoked SSH keys out of data.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value};

use super::{USERS, strings};
use crate::model::{names::Fingerprint, ssh_key, wildcard};

/// A name with a word that starts so is that of a deny list.
const DENIALS: [&str; 9] = ["revok", "revoc", "deny", "denied", "blocked", "blocklist", "blacklist", "banned", "krl"];
/// The files that let keys in, beside those that the data's own sshd settings name.
const KEY_FILES: [&str; 3] = ["*authorized*", "*/.ssh/*", "/etc/ssh/*keys/*"];

/// Takes revoked keys out of data, but never out of a deny list, which would let them in.
///
/// Text, base64-encoded text too, loses the lines that hold one. Where that leaves nothing, an item leaves its list, and
/// a map with the key in its field `key` leaves its list or map. Any other field stays, empty, so that Puppet empties
/// the file whose content it was. Keys inside `ENC[...]` cannot be seen.
///
/// Any file may be the deny list of settings that are not in the data, so only those known to let keys in are changed.
/// If sshd reads keys from another, the node removes the key from it after Puppet.
pub(crate) fn remove_keys(data: &mut Map<String, Value>, revoked: &BTreeSet<Fingerprint>) {
    if revoked.is_empty() {
        return;
    }
    let texts = strings(data.values().collect());
    let key_files = paths_in(&texts, &["AuthorizedKeysFile", "TrustedUserCAKeys"]).chain(KEY_FILES.map(str::to_owned));
    let deny_lists = paths_in(&texts, &["RevokedKeys", "RevokedHostKeys"]).collect();
    Revoked { keys: revoked, key_files: key_files.collect(), deny_lists }.clean_map(data, Names::Meaningful);
}

struct Revoked<'a> {
    keys: &'a BTreeSet<Fingerprint>,
    /// Patterns of the files that let keys in.
    key_files: Vec<String>,
    /// Patterns of the files that keep keys out.
    deny_lists: Vec<String>,
}

/// Whether the names in a map say what its values are for.
#[derive(Clone, Copy, PartialEq)]
enum Names {
    Meaningful,
    OfAccounts,
}

impl Revoked<'_> {
    /// Returns whether the map describes a revoked key.
    fn clean_map(&self, map: &mut Map<String, Value>, names: Names) -> bool {
        let mut describes_one = false;
        map.retain(|name, value| {
            if names == Names::Meaningful && !self.is_in(name) && self.may_deny(name, value) {
                return true;
            }
            let is_one = self.clean(value, if name == USERS { Names::OfAccounts } else { Names::Meaningful });
            describes_one |= is_one && name == "key";
            !self.is_in(name) && (!is_one || value.is_string())
        });
        describes_one
    }

    /// Returns whether the value was a revoked key and nothing else.
    fn clean(&self, value: &mut Value, names: Names) -> bool {
        match value {
            Value::Object(map) => self.clean_map(map, names),
            Value::Array(items) => {
                items.retain_mut(|item| !self.clean(item, names));
                false
            }
            Value::String(text) => {
                self.other_lines(text).or_else(|| self.other_encoded_lines(text)).is_some_and(|rest| {
                    *text = rest;
                    text.trim().is_empty()
                })
            }
            _ => false,
        }
    }

    fn may_deny(&self, name: &str, value: &Value) -> bool {
        let path = value["path"].as_str().filter(|_| value.get("content").is_some()).unwrap_or(name);
        let Some((_, file)) = path.rsplit_once('/').filter(|_| path.starts_with('/')) else {
            // The name of a single key is its comment.
            return speaks_of_denial(name) && value.get("key").is_none();
        };
        let is_among = |patterns: &[String]| patterns.iter().any(|pattern| wildcard::matches(pattern, path));
        speaks_of_denial(file) || is_among(&self.deny_lists) || !is_among(&self.key_files)
    }

    /// The text without the lines that let a revoked key in; none if no line holds one.
    fn other_lines(&self, text: &str) -> Option<String> {
        let denies = |line: &str| {
            let names_a_list = self.deny_lists.iter().any(|path| line.contains(path));
            line.trim_start().starts_with("@revoked")
                || (!is_only_a_key(line) && (names_a_list || speaks_of_denial(line)))
        };
        self.is_in(text).then(|| text.split_inclusive('\n').filter(|line| !self.is_in(line) || denies(line)).collect())
    }

    fn other_encoded_lines(&self, text: &str) -> Option<String> {
        let decoded = STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?;
        Some(STANDARD.encode(self.other_lines(str::from_utf8(&decoded).ok()?)?))
    }

    fn is_in(&self, text: &str) -> bool {
        ssh_key::find_all(text).any(|fingerprint| self.keys.contains(&fingerprint))
    }
}

/// Whether it is a line of a key file, and no command such as `echo KEY >>FILE`.
fn is_only_a_key(line: &str) -> bool {
    ssh_key::parse_line(line).is_ok_and(|key| !key.comment.contains(['>', '|']))
}

fn speaks_of_denial(text: &str) -> bool {
    let parts = text.split_ascii_whitespace().filter(|part| !part.starts_with("AAAA"));
    let mut words = parts.flat_map(|part| part.split(|c: char| !c.is_ascii_alphabetic())).map(str::to_ascii_lowercase);
    words.any(|word| DENIALS.iter().any(|denial| word.starts_with(denial)))
}

/// Patterns for the absolute paths that sshd settings in these texts give one of the `keywords`.
fn paths_in<'a>(texts: &'a BTreeSet<String>, keywords: &'a [&str]) -> impl Iterator<Item = String> + 'a {
    texts.iter().flat_map(|text| text.lines()).flat_map(|line| {
        let mut words = line.split([' ', '\t', '=', '"']).filter(|word| !word.is_empty());
        let is_wanted = words.next().is_some_and(|first| keywords.iter().any(|it| it.eq_ignore_ascii_case(first)));
        let paths = words.take_while(move |_| is_wanted).filter(|word| word.starts_with('/'));
        paths.map(|path| path.replace("%u", "*").replace("%U", "*"))
    })
}
