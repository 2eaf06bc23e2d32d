//! SSH public keys as lines of text, and their fingerprints.
//!
//! sshd accepts several encodings of one RSA key, which strict parsers refuse. All of them get the key's one
//! fingerprint here, or a revoked key could be kept by writing it differently.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use sha2::{Digest, Sha256};

use crate::model::names::Fingerprint;

/// One line of an `authorized_keys` or `.pub` file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyLine<'a> {
    /// What stands before the key, such as `from="10.0.0.0/8",no-pty`; often empty.
    pub options: &'a str,
    /// The key's type, such as `ssh-ed25519`.
    pub kind: &'a str,
    /// The key's fingerprint.
    pub fingerprint: Fingerprint,
    /// What stands after the key; may be empty.
    pub comment: &'a str,
}

/// Why text is not a public key. It never quotes the text, which may be a private one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidKey {
    /// Nothing in it looks like a key.
    #[error(
        "is not an SSH public key: give the whole line of the .pub file, as in \"ssh-ed25519 AAAA... alice@laptop\""
    )]
    NotAKey,
    /// It starts like a key.
    #[error("is cut short or damaged: copy the whole line of the .pub file again")]
    Damaged,
    /// It starts like a fingerprint.
    #[error("is not a fingerprint: give SHA256: and the 43 characters that `ssh-keygen -lf KEY.pub` prints")]
    NotAFingerprint,
}

/// Reads a line as sshd does: options if any, the key's type, the key, and a comment if any.
pub fn parse_line(line: &str) -> Result<KeyLine<'_>, InvalidKey> {
    let line = line.trim_ascii();
    if line.starts_with('#') {
        return Err(InvalidKey::NotAKey);
    }
    parse_key("", line).or_else(|first| {
        let (options, rest) = split_options(line);
        parse_key(options, rest).map_err(|second| if first == InvalidKey::Damaged { first } else { second })
    })
}

/// The fingerprint of one key, given as a line, as its base64 alone, as a fingerprint or as `ssh-keygen -l` prints it.
pub fn fingerprint_of(text: &str) -> Result<Fingerprint, InvalidKey> {
    let text = text.trim();
    if text.contains('\n') {
        return Err(InvalidKey::NotAKey);
    }
    parse_line(text).map(|key| key.fingerprint).or_else(|error| {
        match text.split_ascii_whitespace().take(2).find(|word| word.starts_with("SHA256:") || word.starts_with("MD5:"))
        {
            Some(word) => word.trim_end_matches('=').parse().map_err(|_| InvalidKey::NotAFingerprint),
            None => decode(text).map(|(_, fingerprint)| fingerprint).ok_or(error),
        }
    })
}

/// The fingerprints of all keys that stand anywhere in some text.
pub fn find_all(text: &str) -> impl Iterator<Item = Fingerprint> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '+' && c != '/')
        .filter(|word| word.starts_with(KEY_START))
        .filter_map(|word| identify(&STANDARD_NO_PAD.decode(word).ok()?))
        .map(|(_, fingerprint)| fingerprint)
}

/// Every key starts with the length of its type's name, whose first three bytes are zero.
const KEY_START: &str = "AAAA";
/// Before 9.9, OpenSSH takes these for a type's name inside a key, in any case.
const SHORT_NAMES: [(&str, &str); 5] = [
    ("RSA", "ssh-rsa"),
    ("DSA", "ssh-dss"),
    ("ED25519", "ssh-ed25519"),
    ("ED25519-SK", "sk-ssh-ed25519@openssh.com"),
    ("ECDSA-SK", "sk-ecdsa-sha2-nistp256@openssh.com"),
];

fn parse_key<'a>(options: &'a str, text: &'a str) -> Result<KeyLine<'a>, InvalidKey> {
    let (kind, rest) = split_word(text);
    let (encoded, comment) = split_word(rest);
    match decode(encoded) {
        Some((inner, fingerprint)) if inner == key_type(kind) => {
            Ok(KeyLine { options, kind: key_type(kind), fingerprint, comment })
        }
        _ if encoded.starts_with(KEY_START) => Err(InvalidKey::Damaged),
        _ => Err(InvalidKey::NotAKey),
    }
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once([' ', '\t', '\r']).map_or((text, ""), |(word, rest)| (word, rest.trim_ascii_start()))
}

fn split_options(line: &str) -> (&str, &str) {
    let mut quoted = false;
    let mut previous = ' ';
    let end = line.find(|c| {
        quoted ^= c == '"' && previous != '\\';
        previous = c;
        !quoted && (c == ' ' || c == '\t')
    });
    let (options, rest) = line.split_at(end.unwrap_or(line.len()));
    (options, rest.trim_ascii_start())
}

/// The key type that a name stands for: sshd takes the names of signature algorithms too.
fn key_type(name: &str) -> &str {
    match name {
        "rsa-sha2-256" | "rsa-sha2-512" => "ssh-rsa",
        other => other.strip_prefix("webauthn-").unwrap_or(other),
    }
}

fn decode(encoded: &str) -> Option<(String, Fingerprint)> {
    // sshd's base64 decoder skips white space.
    let encoded: Vec<u8> = encoded.bytes().filter(|byte| !matches!(byte, 0x0b | 0x0c)).collect();
    identify(&STANDARD.decode(encoded).ok()?)
}

/// The type and the fingerprint of a key in SSH's wire format, which is a row of fields that each start with a length.
pub(crate) fn identify(mut blob: &[u8]) -> Option<(String, Fingerprint)> {
    let mut fields = Vec::new();
    while !blob.is_empty() && fields.len() < 8 {
        let (length, rest) = blob.split_first_chunk()?;
        let (field, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        fields.push(field);
        blob = rest;
    }
    let (name, fields) = fields.split_first().filter(|_| blob.is_empty())?;
    let kind = key_type(str::from_utf8(name).ok()?.trim_end_matches('\0'));
    let kind = SHORT_NAMES.iter().find(|(short, _)| kind.eq_ignore_ascii_case(short)).map_or(kind, |(_, long)| long);
    let (is_whole, holds_numbers) = match kind {
        "ssh-ed25519" => (matches!(fields, [key] if key.len() == 32), false),
        "ssh-rsa" => (fields.len() == 2, true),
        "ssh-dss" => (fields.len() == 4, true),
        "sk-ecdsa-sha2-nistp256@openssh.com" => (fields.len() == 3, false),
        _ if kind.starts_with("ecdsa-") || kind.starts_with("sk-") => (fields.len() == 2, false),
        _ => (kind.starts_with("ssh-") && !fields.is_empty(), false),
    };
    let mut hasher = Sha256::new();
    let mut add = |field: &[u8]| {
        hasher.update((field.len() as u32).to_be_bytes());
        hasher.update(field);
    };
    add(kind.as_bytes());
    for (index, &field) in fields.iter().enumerate() {
        let is_curve = index == 0 && kind.contains("ecdsa");
        let is_application = index + 1 == fields.len() && kind.starts_with("sk-");
        add(match field {
            number if holds_numbers => without_padding(number),
            [text @ .., 0] if is_curve || is_application => text,
            bytes => bytes,
        });
    }
    let fingerprint = format!("SHA256:{}", STANDARD_NO_PAD.encode(hasher.finalize())).try_into().ok()?;
    is_whole.then(|| (kind.to_owned(), fingerprint))
}

/// A big number without the leading zeros that its sign does not need.
fn without_padding(mut number: &[u8]) -> &[u8] {
    while let [0, 0..0x80, ..] = number {
        number = &number[1..];
    }
    number
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    // The fingerprints are those of `ssh-keygen -l`.
    pub const ALICE: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKmOjqZwpiGXY6L0qkzgoQJ91R8do/M3KgmbOtjSwEoj alice@example.com";
    pub(crate) const ALICE_FINGERPRINT: &str = "SHA256:WpGkZvHshTWR9s+ryo6VaYVNfhPLbH9ObuLe9xSUWqs";
    pub const BOB: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINQFgVDkJfyzZqx7Ia/BEdhoJiexE6Z7gFK3MdWrHbqY bob@example.com";
    const RSA: &str = "AAAAB3NzaC1yc2EAAAADAQABAAAAgQCj7IsgebI6ImiQGkxQ8JCxJwfh/Bt1RTl7fjYpjGIhbJlwnfwvkWDaHRSZaItiKjqES0PbZpOQ2gdZWmLIkhr6C6/R4p7OT7SrMp9GGf+toy1l0Ti9wkMMAjFMvZf/MYdn+XHhAeuBqo5Vut5pKwcWxWYu7O6TO0caqehYLTZYSQ==";
    const RSA_FINGERPRINT: &str = "SHA256:+DdxHoZP31Ou6YkGqSJnFv04mNfFcHLbtuvPgRg3QG0";
    const ECDSA: &str = "ecdsa-sha2-nistp256 AAAAE2VjZHNhLXNoYTItbmlzdHAyNTYAAAAIbmlzdHAyNTYAAABBBA8sPQPD7g+Dw0ZpLc7S1nJB7b+gNWmN8q7k2FANjFyIw6/9W9rz308X10BPPtdkqNa3c9A46C8655yqivC3DQ0= e";
    const ECDSA_FINGERPRINT: &str = "SHA256:7Jc08TTQDs0V+tewMukXNUCEcMz2cR16QmyA3XuHlKM";

    #[test]
    fn every_spelling_of_a_key_has_its_fingerprint() {
        // The exponent 65537 with a needless leading zero.
        let blob = STANDARD.decode(RSA).unwrap();
        let padded = STANDARD.encode([&blob[..11], &[0, 0, 0, 4, 0], &blob[15..]].concat());
        for (text, expected) in [
            (format!("  {ALICE}\r\n"), ALICE_FINGERPRINT),
            (format!("256 {ALICE_FINGERPRINT} alice (ED25519)"), ALICE_FINGERPRINT),
            (ECDSA.to_owned(), ECDSA_FINGERPRINT),
            (RSA.to_owned(), RSA_FINGERPRINT),
            (format!("rsa-sha2-512\t{RSA}"), RSA_FINGERPRINT),
            (format!("ssh-rsa {padded}"), RSA_FINGERPRINT),
        ] {
            assert_eq!(fingerprint_of(&text).unwrap().as_str(), expected, "{text}");
        }
    }

    #[test]
    fn a_short_name_inside_a_key_makes_no_other_key() {
        let (point, number) = ([7; 32].as_slice(), [1, 2].as_slice());
        for (long, short, fields) in [
            ("ssh-rsa", "rsa", vec![number; 2]),
            ("ssh-dss", "DSA", vec![number; 4]),
            ("ssh-ed25519", "Ed25519", vec![point]),
            ("sk-ssh-ed25519@openssh.com", "ED25519-SK", vec![point, b"ssh:"]),
            ("sk-ecdsa-sha2-nistp256@openssh.com", "ecdsa-sk", vec![b"nistp256", point, b"ssh:"]),
        ] {
            let blob = |name: &str| -> Vec<u8> {
                let fields = [name.as_bytes()].into_iter().chain(fields.iter().copied());
                fields.flat_map(|field| [&(field.len() as u32).to_be_bytes(), field].concat()).collect()
            };
            let expected = format!("SHA256:{}", STANDARD_NO_PAD.encode(Sha256::digest(blob(long))));
            let line = format!("{long} {}", STANDARD.encode(blob(short)));
            assert_eq!(parse_line(&line).unwrap().fingerprint.as_str(), expected, "{short}");
            assert_eq!(find_all(&line).next().unwrap().as_str(), expected, "{short}");
        }
    }

    #[test]
    fn splits_a_line_as_sshd_does() {
        let options = r#"command="echo \"a b\"",no-pty"#;
        let line = format!("{options} {ALICE} at work");
        let key = parse_line(&line).unwrap();
        assert_eq!((key.options, key.comment), (options, "alice@example.com at work"));
        assert_eq!(parse_line(&format!("# {ALICE}")), Err(InvalidKey::NotAKey));
        assert_eq!(parse_line(&format!("ssh-ed25519 {RSA}")), Err(InvalidKey::Damaged));
        assert_eq!(fingerprint_of(&format!("{ALICE}\n{BOB}")), Err(InvalidKey::NotAKey));
    }

    #[test]
    fn no_key_that_is_cut_short_passes() {
        for end in KEY_START.len()..RSA.len() {
            assert_eq!(parse_line(&format!("ssh-rsa {} a@b", &RSA[..end])), Err(InvalidKey::Damaged), "{end}");
        }
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn a_key_is_found_in_any_text(before in "(?s).{0,20}", after in "(?s).{0,20}") {
            let text = format!("{before} {ALICE}{after}");
            prop_assert!(find_all(&text).any(|found| found.as_str() == ALICE_FINGERPRINT));
            prop_assert!(parse_line(&text).ok().is_none_or(|key| key.fingerprint.as_str() == ALICE_FINGERPRINT));
        }
    }
}
