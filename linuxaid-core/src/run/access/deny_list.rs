//! The file that sshd's `RevokedKeys` names: public keys as text, or OpenSSH's binary key revocation list.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};

use super::key_file;
use crate::model::{names::Fingerprint, ssh_key};

const MAGIC: &[u8] = b"SSHKRL\n\0";
/// The format's version, the list's version, its date and its flags.
const HEADER_BYTES: usize = 4 + 3 * 8;
const WHOLE_KEYS: u8 = 2;
const SHA256_HASHES: u8 = 5;

/// The keys that it lists, whole or by their SHA-256 hashes.
pub fn keys(content: &[u8]) -> BTreeSet<Fingerprint> {
    let Some(binary) = content.strip_prefix(MAGIC) else {
        return key_file::entries(content).map(|entry| entry.fingerprint).collect();
    };
    let (mut rest, mut keys) = (binary.get(HEADER_BYTES..).unwrap_or_default(), BTreeSet::new());
    let (_reserved, _comment) = (take(&mut rest), take(&mut rest));
    while let Some(kind) = rest.split_off_first()
        && let Some(mut section) = take(&mut rest)
    {
        keys.extend(std::iter::from_fn(|| take(&mut section)).filter_map(|item| match *kind {
            WHOLE_KEYS => ssh_key::identify(item).map(|(_, fingerprint)| fingerprint),
            SHA256_HASHES => format!("SHA256:{}", STANDARD_NO_PAD.encode(item)).parse().ok(),
            _ => None,
        }));
    }
    keys
}

/// Takes a field, which starts with its length.
fn take<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (field, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    *bytes = rest;
    Some(field)
}
