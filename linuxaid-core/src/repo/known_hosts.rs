//! Whether an SSH server is the one that `controlRepo.knownHosts` describes.

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use ssh_key::{
    HashAlg, PublicKey,
    known_hosts::{Entry, HostPatterns, Marker},
};

use super::remote::Remote;
use crate::model::reason::{Problem, Reason};
use crate::model::wildcard;

/// The keys that one server may present.
#[derive(Debug)]
pub struct HostKeys {
    host: String,
    trusted: Vec<PublicKey>,
    revoked: Vec<PublicKey>,
}

impl HostKeys {
    /// Picks a server's lines. As in OpenSSH, a line that cannot be read is passed over.
    pub fn of(remote: &Remote, known_hosts: &str) -> Self {
        let mut keys = Self { host: remote.known_host(), trusted: Vec::new(), revoked: Vec::new() };
        let lines = known_hosts.lines().map(str::trim);
        let entries = lines.filter(|line| !line.starts_with('#')).filter_map(|line| line.parse::<Entry>().ok());
        for entry in entries.filter(|entry| names(entry.host_patterns(), &keys.host)) {
            let key = PublicKey::from(entry.public_key().key_data().clone());
            match entry.marker() {
                None => keys.trusted.push(key),
                Some(Marker::Revoked) => keys.revoked.push(key),
                Some(Marker::CertAuthority) => {}
            }
        }
        keys.trusted.retain(|key| !keys.revoked.contains(key));
        keys
    }

    /// The trusted keys as plain `known_hosts` lines, from which a client learns which type of key to ask for.
    pub fn lines(&self) -> String {
        self.trusted.iter().map(|key| self.line(key) + "\n").collect()
    }

    /// Checks the key that the server presented, in SSH's wire format.
    pub fn verify(&self, presented: &[u8]) -> Result<(), Problem> {
        let host = &self.host;
        let untrusted = |message| Problem::new(Reason::GitHostUntrusted, message);
        let key = PublicKey::from_bytes(presented)
            .map_err(|error| untrusted(format!("The SSH host key of {host} cannot be read: {error}.")))?;
        if self.trusted.contains(&key) {
            return Ok(());
        }
        let fingerprint = key.fingerprint(HashAlg::Sha256);
        let advice =
            format!("If that is the server's own, put this line in controlRepo.knownHosts: {}", self.line(&key));
        Err(untrusted(if self.revoked.contains(&key) {
            format!("The SSH host key of {host}, {fingerprint}, is marked @revoked in controlRepo.knownHosts.")
        } else if self.trusted.is_empty() {
            format!("The SSH host key of {host} is not known. Its fingerprint is {fingerprint}. {advice}")
        } else {
            format!(
                "The SSH host key of {host} has changed, or someone intercepts the connection. \
                 Its fingerprint is now {fingerprint}. {advice}"
            )
        }))
    }

    fn line(&self, key: &PublicKey) -> String {
        format!("{} {}", self.host, key.to_openssh().unwrap_or_default())
    }
}

fn names(patterns: &HostPatterns, host: &str) -> bool {
    match patterns {
        HostPatterns::Patterns(patterns) => {
            wildcard::list_matches(patterns.join(",").to_ascii_lowercase().split(','), &[host])
        }
        HostPatterns::HashedName { salt, hash } => {
            Hmac::<Sha1>::new_from_slice(salt).is_ok_and(|mac| mac.chain_update(host).verify_slice(hash).is_ok())
        }
    }
}

#[cfg(test)]
mod tests {
    use ssh_key::public::Ed25519PublicKey;

    use super::*;

    fn key(seed: u8) -> PublicKey {
        Ed25519PublicKey([seed; 32]).into()
    }

    fn verify(url: &str, known_hosts: &str) -> Result<(), String> {
        let text = known_hosts.replace("OURS", &key(1).to_openssh().unwrap());
        let text = text.replace("OTHER", &key(2).to_openssh().unwrap());
        let keys = HostKeys::of(&Remote::parse(url).unwrap(), &text);
        keys.verify(&key(1).to_bytes().unwrap()).map_err(|problem| problem.message)
    }

    #[test]
    fn a_line_must_name_the_host_and_its_port() {
        for (url, known_hosts, trusted) in [
            ("git@git.example:r", "Git.Example,10.0.0.1\tOURS a comment\r\n", true),
            ("git@git.example:r", "junk\n# x\ngit.example OTHER\n  *.example OURS", true),
            ("ssh://git.example:2222/r", "[git.example]:2222 OURS", true),
            ("ssh://git.example:2222/r", "git.example OURS", false),
            ("git@git.example:r", "*.example,!git.example OURS", false),
            ("git@git.example:r", "#old,git.example OURS", false),
            ("git@git.example:r", "@cert-authority git.example OURS", false),
            ("git@git.example:r", "git.example OURS\n@revoked * OURS", false),
        ] {
            assert_eq!(verify(url, known_hosts).is_ok(), trusted, "{url} {known_hosts}");
        }
    }

    #[test]
    fn a_refusal_gives_the_fingerprint_and_the_line_to_set() {
        let unknown = verify("ssh://h:2222/r", "").unwrap_err();
        assert!(unknown.contains("is not known") && unknown.contains(&key(1).fingerprint(HashAlg::Sha256).to_string()));
        assert_eq!(verify("ssh://h:2222/r", unknown.split_once("knownHosts: ").unwrap().1), Ok(()));
        assert!(verify("git@h:r", "h OTHER").unwrap_err().contains("has changed"));
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn no_text_vouches_for_a_key_that_it_does_not_hold(
            text in r"(h|\*|!|,|\[h\]:22|\|1\||\||@revoked|@cert-authority|ssh-ed25519|AAAA|=|é|#| |\r|\n){0,16}"
        ) {
            let key = [b"\0\0\0\x0bssh-ed25519\0\0\0\x20".as_slice(), &[7; 32]].concat();
            assert!(HostKeys::of(&Remote::parse("git@h:r").unwrap(), &text).verify(&key).is_err());
        }
    }
}
