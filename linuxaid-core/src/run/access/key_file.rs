//! The lines of an `authorized_keys` file, which may hold any bytes.

use std::collections::BTreeSet;

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use crate::model::{names::Fingerprint, ssh_key, text::clip};

const COMMENT_BYTES: usize = 100;
const LIMITS: [&str; 6] = ["cert-authority", "from", "command", "restrict", "no-pty", "expiry-time"];
const VALUED: [&str; 8] =
    ["command", "principals", "from", "expiry-time", "environment", "permitopen", "permitlisten", "tunnel"];
/// Each may have `no-` before it.
const SWITCHES: [&str; 7] =
    ["port-forwarding", "agent-forwarding", "x11-forwarding", "touch-required", "verify-required", "pty", "user-rc"];

/// A line that sshd takes for a key.
pub struct Entry {
    pub fingerprint: Fingerprint,
    pub comment: String,
    pub kind: String,
    /// Each with its name in lower case, and its value if it has one.
    pub options: Vec<(String, Option<String>)>,
}

impl Entry {
    /// Whether the key vouches for certificates.
    pub fn is_authority(&self) -> bool {
        self.has("cert-authority")
    }

    /// The names of the options that narrow a login.
    pub fn limits(&self) -> impl Iterator<Item = &'static str> {
        LIMITS.into_iter().filter(|name| self.has(name))
    }

    /// Whether sshd passes over the line for its options.
    pub fn has_bad_options(&self) -> bool {
        let is_known = |(name, value): &(String, Option<String>)| match value {
            Some(value) => {
                VALUED.contains(&name.as_str()) && value.len() > 1 && value.starts_with('"') && value.ends_with('"')
            }
            None => {
                matches!(name.as_str(), "" | "restrict" | "cert-authority")
                    || SWITCHES.contains(&name.strip_prefix("no-").unwrap_or(name))
            }
        };
        !self.options.iter().all(is_known) || (self.has("principals") && !self.is_authority())
    }

    /// When the key stops working. sshd reads a time without `Z` as the host's, and refuses one that it cannot read.
    pub fn expires_at(&self, zone: &TimeZone) -> Option<Timestamp> {
        let times = self.options.iter().filter(|(name, _)| name == "expiry-time").filter_map(|(_, time)| time.as_ref());
        let read = |time: &str| {
            let time = time.trim_matches('"').to_ascii_uppercase();
            let digits = time.strip_suffix('Z').or(time.strip_suffix("UTC"));
            let (digits, zone) = digits.map_or((time.as_str(), zone.clone()), |digits| (digits, TimeZone::UTC));
            let digits = Some(format!("{digits:0<14}")).filter(|_| matches!(digits.len(), 8 | 12 | 14))?;
            let local = DateTime::strptime("%Y%m%d%H%M%S", digits).ok()?;
            Some(local.to_zoned(zone).map_or(Timestamp::MAX, |time| time.timestamp()))
        };
        times.map(|time| read(time).unwrap_or(Timestamp::MIN)).min()
    }

    fn has(&self, option: &str) -> bool {
        self.options.iter().any(|(name, _)| name == option)
    }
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
    let (mut quoted, mut previous) = (false, ' ');
    let options = key.options.split(|character| {
        quoted ^= character == '"' && previous != '\\';
        previous = character;
        character == ',' && !quoted
    });
    let options = options.map(|option| match option.split_once('=') {
        Some((name, value)) => (name.to_ascii_lowercase(), Some(value.to_owned())),
        None => (option.to_ascii_lowercase(), None),
    });
    Some(Entry { options: options.collect(), kind: key.kind.to_owned(), fingerprint: key.fingerprint, comment })
}
