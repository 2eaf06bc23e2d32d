//! Which accounts a sudo rule names.

use std::collections::BTreeMap;

use super::{accounts::LocalAccount, reader::Reader};

/// sudo-rs prefers the first; SUSE ships only the last.
const CONFIGURATIONS: [&str; 3] = ["/etc/sudoers-rs", "/etc/sudoers", "/usr/etc/sudoers"];
/// Bounds includes and aliases that lead back to themselves.
const MAX_DEPTH: usize = 8;

/// The user lists of the host's sudo rules.
#[derive(Default)]
pub struct Sudoers {
    rules: Vec<Vec<String>>,
    aliases: BTreeMap<String, Vec<String>>,
}

impl Sudoers {
    /// What cannot be read here hides no key, so it leaves the reader complete.
    pub async fn read(reader: &mut Reader<'_>) -> Self {
        let (mut sudoers, incomplete) = (Self::default(), reader.incomplete);
        let text = reader.text(&CONFIGURATIONS).await;
        sudoers.add(reader, &text, "/etc", 0).await;
        reader.incomplete = incomplete;
        sudoers
    }

    pub fn names(&self, account: &LocalAccount) -> bool {
        self.rules.iter().any(|users| self.verdict(users, account, 0) == Some(true))
    }

    /// The last item that fits decides.
    fn verdict(&self, users: &[String], account: &LocalAccount, depth: usize) -> Option<bool> {
        users.iter().rev().find_map(|item| {
            let name = item.trim_start_matches('!');
            let is_negated = (item.len() - name.len()) % 2 == 1;
            let verdict = match self.aliases.get(name) {
                Some(users) if depth < MAX_DEPTH => self.verdict(users, account, depth + 1),
                _ => fits(name, account).then_some(true),
            };
            verdict.map(|verdict| verdict != is_negated)
        })
    }

    async fn add(&mut self, reader: &mut Reader<'_>, text: &str, directory: &str, depth: usize) {
        let mut line = String::new();
        for part in text.lines().map(str::trim_ascii) {
            let is_comment = part.starts_with('#') && !part[1..].starts_with(|next: char| next.is_ascii_digit());
            if let Some(continued) = part.strip_suffix('\\').filter(|_| !is_comment) {
                line.extend([continued, " "]);
                continue;
            }
            let line = std::mem::take(&mut line) + part;
            let (first, rest) = line.split_once([' ', '\t']).unwrap_or_default();
            let target = rest.trim_ascii().trim_matches('"');
            let target = if target.starts_with('/') { target.to_owned() } else { format!("{directory}/{target}") };
            let included = match first {
                "@include" | "#include" => vec![target],
                "@includedir" | "#includedir" => {
                    let is_read = |path: &String| !path.ends_with('~') && !split_path(path).1.contains('.');
                    reader.expand(&format!("{target}/*")).await.into_iter().filter(is_read).collect()
                }
                _ if is_comment => continue,
                _ => {
                    self.add_line(first, rest, &line);
                    continue;
                }
            };
            for path in included.iter().filter(|_| depth < MAX_DEPTH) {
                let text = reader.text(&[path]).await;
                Box::pin(self.add(reader, &text, split_path(path).0, depth + 1)).await;
            }
        }
    }

    fn add_line(&mut self, first: &str, rest: &str, line: &str) {
        if first == "User_Alias" {
            let aliases = rest.split(':').filter_map(|alias| alias.split_once('='));
            self.aliases.extend(aliases.map(|(name, users)| (name.trim_ascii().to_owned(), user_list(users))));
        } else if !first.starts_with("Defaults") && !first.ends_with("_Alias") && line.contains('=') {
            self.rules.push(user_list(line));
        }
    }
}

/// The items at the start of `text` that commas join.
fn user_list(text: &str) -> Vec<String> {
    let mut items = vec![String::new()];
    let (mut quoted, mut escaped, mut ended) = (false, false, false);
    for character in text.chars() {
        let item = items.last_mut().expect("the list starts with an item");
        match character {
            _ if std::mem::take(&mut escaped) => item.push(character),
            ',' if !quoted => {
                items.push(String::new());
                ended = false;
            }
            ' ' | '\t' if !quoted => ended = !item.trim_start_matches('!').is_empty(),
            _ if ended => break,
            '\\' => escaped = true,
            '"' => quoted = !quoted,
            _ => item.push(character),
        }
    }
    items
}

/// sudo compares names without regard to case.
fn fits(item: &str, account: &LocalAccount) -> bool {
    if let Some(gid) = item.strip_prefix("%#") {
        gid.parse().is_ok_and(|gid| account.gids.contains(&gid))
    } else if let Some(group) = item.strip_prefix('%') {
        account.groups.iter().any(|name| name.eq_ignore_ascii_case(group))
    } else if let Some(uid) = item.strip_prefix('#') {
        uid.parse() == Ok(account.uid)
    } else {
        item == "ALL" || item.eq_ignore_ascii_case(&account.name)
    }
}

fn split_path(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or_default()
}
