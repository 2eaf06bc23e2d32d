//! The lines of an `authorized_keys` file, which may hold any bytes.

use std::collections::BTreeSet;

use crate::model::{names::Fingerprint, ssh_key, text::clip};

const COMMENT_BYTES: usize = 100;

/// A line that sshd takes for a key.
pub struct Entry {
    pub fingerprint: Fingerprint,
    pub comment: String,
    /// The key vouches for certificates.
    pub is_authority: bool,
}

pub fn entries(content: &[u8]) -> impl Iterator<Item = Entry> {
    lines(content).filter_map(entry)
}

/// Takes the lines of revoked keys out of `content`, leaving every other byte, and says which keys those were.
pub fn remove(content: &mut Vec<u8>, revoked: &BTreeSet<Fingerprint>) -> BTreeSet<Fingerprint> {
    let (mut kept, mut removed) = (Vec::new(), BTreeSet::new());
    for line in lines(content) {
        match entry(line).filter(|entry| revoked.contains(&entry.fingerprint)) {
            Some(entry) => drop(removed.insert(entry.fingerprint)),
            None => kept.extend_from_slice(line),
        }
    }
    *content = kept;
    removed
}

fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split_inclusive(|&byte| byte == b'\n')
}

fn entry(line: &[u8]) -> Option<Entry> {
    // For sshd a NUL ends the line.
    let text = String::from_utf8_lossy(line.split(|&byte| byte == 0).next()?);
    let key = ssh_key::parse_line(&text).ok()?;
    let mut comment = key.comment.to_owned();
    clip(&mut comment, COMMENT_BYTES);
    comment.shrink_to_fit();
    let is_authority = key.options.split(',').any(|option| option.eq_ignore_ascii_case("cert-authority"));
    Some(Entry { fingerprint: key.fingerprint, comment, is_authority })
}
