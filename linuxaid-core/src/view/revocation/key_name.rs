//! The ways in which a person names keys. No error quotes the text, which may be a private key.

use std::collections::BTreeSet;

use crate::model::ssh_key::{self, InvalidKey};
use crate::model::status::RevokedKeySpec;

const FINGERPRINT_START: &str = "SHA256:";
/// With fewer characters, a key that no inventory has could be taken for another.
const FEWEST_CHARACTERS: usize = 8;

/// One key, as a person gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyName {
    /// The key, or its whole fingerprint.
    Whole(RevokedKeySpec),
    /// The start of its fingerprint.
    Start(String),
}

/// Why text does not name keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidKeys {
    /// It holds a private key.
    #[error("this is a private key: give its .pub file, or the fingerprint that `ssh-keygen -lf FILE` prints")]
    Private,
    /// It has only comments and empty lines.
    #[error("it holds no key")]
    Empty,
    /// This line is no key.
    #[error("line {0} {1}")]
    Line(usize, InvalidKey),
    /// This line has more than one.
    #[error("line {0} names several keys: put each on a line of its own")]
    Several(usize),
}

/// Whether text holds a private key, as OpenSSH, OpenSSL, ssh.com or PuTTY save one.
pub fn is_private_key(text: &str) -> bool {
    ["PRIVATE KEY-", "PRIVATE KEY -", "PuTTY-User-Key-File"].iter().any(|mark| text.contains(mark))
}

impl KeyName {
    /// Reads keys or fingerprints, one a line, and keys in the form of RFC 4716, which PuTTY saves.
    ///
    /// A line that names none is an error, as leaving it out would leave its key working.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, InvalidKeys> {
        if is_private_key(text) {
            return Err(InvalidKeys::Private);
        }
        let text = text.replace("\r\n", "\n");
        let lines = text.split(['\r', '\n']).map(|line| line.trim_start_matches('\u{feff}').trim());
        let mut lines = (1..).zip(lines).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let mut names = Vec::new();
        while let Some((number, line)) = lines.next() {
            names.push(if line == "---- BEGIN SSH2 PUBLIC KEY ----" {
                let block = lines.by_ref().map(|(_, line)| line);
                Self::parse(number, &without_headers(block.take_while(|line| !line.starts_with("---- END"))))?
            } else {
                Self::parse(number, line)?
            });
        }
        if names.is_empty() { Err(InvalidKeys::Empty) } else { Ok(names) }
    }

    fn parse(number: usize, line: &str) -> Result<Self, InvalidKeys> {
        let invalid = |why| InvalidKeys::Line(number, why);
        let whole = |fingerprint, comment: &str| Self::Whole(RevokedKeySpec { fingerprint, comment: comment.into() });
        let mut keys: BTreeSet<_> = ssh_key::find_all(line).collect();
        if keys.len() > 1 {
            return Err(InvalidKeys::Several(number));
        }
        match (ssh_key::parse_line(line), keys.pop_first()) {
            (Ok(key), _) => return Ok(whole(key.fingerprint, key.comment)),
            (Err(_), Some(fingerprint)) => return Ok(whole(fingerprint, "")),
            (Err(InvalidKey::Damaged), None) => return Err(invalid(InvalidKey::Damaged)),
            (Err(_), None) => {}
        }
        let is_base64 = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '+' | '/');
        let digests = line.split(FINGERPRINT_START).skip(1).map(|rest| rest.chars().take_while(is_base64).collect());
        match Vec::<String>::from_iter(digests).as_slice() {
            [] if line.contains("MD5:") => Err(invalid(InvalidKey::NotAFingerprint)),
            [] => Err(invalid(InvalidKey::NotAKey)),
            [digest] if (FEWEST_CHARACTERS..=43).contains(&digest.len()) => {
                let text = format!("{FINGERPRINT_START}{digest}");
                Ok(text.parse().map_or_else(|_| Self::Start(text), |fingerprint| whole(fingerprint, "")))
            }
            [_] => Err(invalid(InvalidKey::NotAFingerprint)),
            _ => Err(InvalidKeys::Several(number)),
        }
    }
}

/// The base64 of an RFC 4716 block. A header has a colon, and goes on after a backslash.
fn without_headers<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let mut goes_on = false;
    lines.filter(|line| !std::mem::replace(&mut goes_on, line.ends_with('\\')) && !line.contains(':')).collect()
}
