//! Where sshd looks for an account's keys, and what else it trusts.

use super::{accounts::LocalAccount, reader::Reader};
use crate::model::wildcard;

/// Where sshd looks unless it is told otherwise.
pub const USUAL_KEY_FILES: [&str; 2] = [".ssh/authorized_keys", ".ssh/authorized_keys2"];
const CONFIGURATIONS: [&str; 2] = ["/etc/ssh/sshd_config", "/usr/etc/ssh/sshd_config"];
/// sshd's own limit.
const MAX_INCLUDE_DEPTH: usize = 16;

/// The `AuthorizedKeysFile` lines of sshd's configuration, in order.
#[derive(Default)]
pub struct Sshd(Vec<KeyFiles>);

struct KeyFiles {
    /// The criteria of the `Match` lines in force, each as its words; none in the global section.
    criteria: Vec<Vec<String>>,
    patterns: Vec<String>,
}

/// Whether a `Match` block applies to an account.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Applies {
    Never,
    /// Depending on the connection.
    Sometimes,
    Always,
}

impl Sshd {
    pub async fn read(reader: &mut Reader<'_>) -> Self {
        let mut sshd = Self::default();
        let text = reader.text(&CONFIGURATIONS).await;
        sshd.add(reader, &text, &[], 0).await;
        sshd
    }

    /// Every pattern that sshd uses for `account` on some connection.
    pub fn key_files(&self, account: &LocalAccount) -> Vec<&str> {
        // The first value wins, but one in a Match block goes before a global one.
        let (global, conditional): (Vec<_>, Vec<_>) = self.0.iter().partition(|line| line.criteria.is_empty());
        let mut patterns = Vec::new();
        for line in conditional.into_iter().chain(global) {
            let applies = line.criteria.iter().map(|words| applies(words, account)).min().unwrap_or(Applies::Always);
            if applies != Applies::Never {
                patterns.extend(line.patterns.iter().map(String::as_str).filter(|it| !it.eq_ignore_ascii_case("none")));
            }
            if applies == Applies::Always {
                return patterns;
            }
        }
        patterns.extend(USUAL_KEY_FILES);
        patterns
    }

    /// A `Match` block ends with its file, and an included file stands under the block that includes it.
    async fn add(&mut self, reader: &mut Reader<'_>, text: &str, outer: &[Vec<String>], depth: usize) {
        let mut criteria = outer.to_vec();
        for line in text.lines().map(str::trim_ascii) {
            let Some((keyword, rest)) = line.split_once([' ', '\t', '=']) else { continue };
            let words = split_words(rest.trim_ascii_start().trim_start_matches('='));
            let Some(first) = words.first() else { continue };
            let is_set = !first.eq_ignore_ascii_case("none");
            let unknown = match keyword.to_ascii_lowercase().as_str() {
                "match" => {
                    criteria = outer.iter().cloned().chain([words]).collect();
                    continue;
                }
                "authorizedkeysfile" => {
                    self.0.push(KeyFiles { criteria: criteria.clone(), patterns: words });
                    continue;
                }
                "include" if depth == MAX_INCLUDE_DEPTH => {
                    return reader.missed("sshd's configuration includes itself");
                }
                "include" => {
                    for pattern in words {
                        let base = if pattern.starts_with('/') { "" } else { "/etc/ssh/" };
                        for path in reader.expand(&format!("{base}{pattern}")).await {
                            let text = reader.text(&[&path]).await;
                            Box::pin(self.add(reader, &text, &criteria, depth + 1)).await;
                        }
                    }
                    continue;
                }
                "authorizedkeyscommand" if is_set => format!("sshd also asks {first} for keys."),
                "trustedusercakeys" if is_set => format!("sshd accepts certificates from the authorities in {first}."),
                "hostbasedauthentication" if first.eq_ignore_ascii_case("yes") => {
                    "sshd trusts other hosts to vouch for their users.".to_owned()
                }
                _ => continue,
            };
            reader.unknowns.insert(unknown);
        }
    }
}

/// The absolute form of an `AuthorizedKeysFile` pattern for one account.
pub fn locate(pattern: &str, account: &LocalAccount, root_home: &str) -> String {
    // sshd expands a tilde once, as root, when it reads its configuration.
    let (mut path, pattern) = match pattern.strip_prefix("~/") {
        Some(rest) => (format!("{root_home}/"), rest),
        None => (String::new(), pattern),
    };
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match (character == '%').then(|| characters.next()).flatten() {
            Some('h') => path.push_str(&account.home),
            Some('u') => path.push_str(&account.name),
            Some('U') => path.push_str(&account.uid.to_string()),
            other => path.push(other.unwrap_or(character)),
        }
    }
    if path.starts_with('/') { path } else { format!("{}/{path}", account.home) }
}

fn applies(criteria: &[String], account: &LocalAccount) -> Applies {
    let groups: Vec<_> = account.groups.iter().map(String::as_str).collect();
    let mut words = criteria.iter().flat_map(|word| word.split('=')).filter(|word| !word.is_empty());
    let mut verdict = Applies::Always;
    while let Some(criterion) = words.next() {
        let names = match criterion.to_ascii_lowercase().as_str() {
            "all" => continue,
            "invalid-user" => return Applies::Never,
            "user" => Some(&[account.name.as_str()][..]),
            "group" => Some(&groups[..]),
            _ => None,
        };
        let patterns = words.next().unwrap_or_default().split(',');
        match names {
            Some(names) if !wildcard::list_matches(patterns, names) => return Applies::Never,
            Some(_) => {}
            None => verdict = Applies::Sometimes,
        }
    }
    verdict
}

/// Splits at white space outside quotes, up to a word that starts with `#`.
fn split_words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let (mut word, mut quote) = (None::<String>, None);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match (character, quote) {
            ('#', None) if word.is_none() => break,
            (' ' | '\t', None) => words.extend(word.take()),
            ('"' | '\'', None) => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            ('\\', _) => {
                let escaped = characters.next_if(|&next| matches!(next, '"' | '\'' | '\\' | ' '));
                word.get_or_insert_default().push(escaped.unwrap_or(character));
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}
