//! Which accounts may use sudo.
//!
//! sudo itself decides. Its files only say whom to ask about: of all accounts that the same rules name, one.

use std::collections::{BTreeMap, BTreeSet};

use super::{accounts::LocalAccount, reader::Reader};
use crate::ports::host::{Command, Exit, ROOT};

/// sudo-rs prefers the first; SUSE ships only the last.
const CONFIGURATIONS: [&str; 3] = ["/etc/sudoers-rs", "/etc/sudoers", "/usr/etc/sudoers"];
/// Bounds includes and aliases that lead back to themselves.
const MAX_DEPTH: usize = 8;
/// Beyond so many questions, to be named by a rule counts as having sudo.
const MAX_QUESTIONS: usize = 100;

/// A rule that names an account.
pub struct Grant {
    pub file: String,
    /// The account's groups of which it needs one for that; empty if the rule names it anyway.
    pub groups: BTreeSet<String>,
}

/// The user lists of the host's sudo rules, each with its file.
#[derive(Default)]
struct Sudoers {
    rules: Vec<(String, Vec<String>)>,
    aliases: BTreeMap<String, Vec<String>>,
}

/// The accounts that may run something with sudo, each with the rules that name it. Root needs none.
///
/// What cannot be read here hides no key, so it leaves the reader complete.
pub async fn read(reader: &mut Reader<'_>, accounts: &[LocalAccount]) -> BTreeMap<String, Vec<Grant>> {
    let (mut sudoers, incomplete) = (Sudoers::default(), reader.incomplete);
    for path in CONFIGURATIONS {
        if let Some(file) = reader.file(path, ROOT).await {
            sudoers.add(reader, &file.text(), path, 0).await;
            break;
        }
    }
    reader.incomplete = incomplete;
    let mut items = sudoers.rules.iter().map(|(_, users)| users).chain(sudoers.aliases.values()).flatten();
    let has_foreign_groups =
        items.any(|item| ["+", "%:"].iter().any(|it| item.trim_start_matches('!').starts_with(it)));

    let (mut answers, mut questions_left, mut found) = (BTreeMap::new(), MAX_QUESTIONS, BTreeMap::new());
    for account in accounts.iter().filter(|account| account.uid != ROOT) {
        let names = |index: &usize| sudoers.verdict(&sudoers.rules[*index].1, account, 0) == Some(true);
        let rules: Vec<_> = (0..sudoers.rules.len()).filter(names).collect();
        if rules.is_empty() && !has_foreign_groups {
            continue;
        }
        // Only sudo knows who is in a netgroup.
        let class = (rules.clone(), has_foreign_groups.then_some(&account.name));
        if !answers.contains_key(&class) {
            let answer = ask(reader, &account.name, &mut questions_left).await;
            answers.insert(class.clone(), answer.unwrap_or(!rules.is_empty()));
        }
        if answers[&class] {
            found.insert(account.name.clone(), rules.into_iter().map(|index| sudoers.grant(index, account)).collect());
        }
    }
    found
}

/// None if sudo gives no clear answer.
async fn ask(reader: &mut Reader<'_>, name: &str, questions_left: &mut usize) -> Option<bool> {
    let Some(left) = questions_left.checked_sub(1) else {
        let note = "sudo was not asked about every account; those that a rule names are shown as having it.";
        reader.unknowns.insert(note.to_owned());
        return None;
    };
    let answer = reader.host.probe(&Command::quick(["sudo", "-n", "-l", "-U", name])).await;
    *questions_left = if answer.exit == Exit::TimedOut { 0 } else { left };
    match answer.output.split_once(" may run the following commands on ") {
        Some((_, rules)) => Some(rules.lines().skip(1).any(allows_a_command)),
        None => answer.output.contains(" is not allowed to run sudo ").then_some(false),
    }
}

/// For a line of `sudo -l`, such as `(root) NOPASSWD: /bin/ls, !/bin/su`.
fn allows_a_command(line: &str) -> bool {
    let commands = line.split_once(") ").map_or("", |(_, commands)| commands);
    let is_tag = |word: &&str| word.ends_with(':');
    commands
        .split(", ")
        .any(|it| it.split(' ').find(|word| !is_tag(word)).is_some_and(|it| it.starts_with(|c| c != '!')))
}

impl Sudoers {
    fn grant(&self, rule: usize, account: &LocalAccount) -> Grant {
        let (file, users) = &self.rules[rule];
        let is_named_with = |groups: &[String]| {
            let gids = if groups.is_empty() { BTreeSet::new() } else { account.gids.clone() };
            self.verdict(users, &LocalAccount { groups: groups.to_vec(), gids, ..account.clone() }, 0) == Some(true)
        };
        let needed = account.groups.iter().filter(|_| !is_named_with(&[]));
        let groups = needed.filter(|group| is_named_with(std::slice::from_ref(group))).cloned().collect();
        Grant { file: file.clone(), groups }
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

    async fn add(&mut self, reader: &mut Reader<'_>, text: &str, file: &str, depth: usize) {
        let (mut line, directory) = (String::new(), split_path(file).0);
        for part in text.lines().map(str::trim_ascii) {
            let is_comment = part.starts_with('#') && !part[1..].starts_with(|next: char| next.is_ascii_digit());
            if let Some(continued) = part.strip_suffix('\\').filter(|_| !is_comment) {
                line.extend([continued, " "]);
                continue;
            }
            let line = std::mem::take(&mut line) + part;
            let (first, rest) = line.split_once([' ', '\t']).unwrap_or_default();
            // In place of the host's name, any: sudo has the last word.
            let target = rest.trim_ascii().trim_matches('"').replace("\\ ", " ").replace("%h", "*");
            let target = if target.starts_with('/') { target } else { format!("{directory}/{target}") };
            let included = match first {
                "@include" | "#include" => reader.expand(&target).await,
                "@includedir" | "#includedir" => {
                    let is_read = |path: &String| !path.ends_with('~') && !split_path(path).1.contains('.');
                    reader.expand(&format!("{target}/*")).await.into_iter().filter(is_read).collect()
                }
                _ if is_comment => continue,
                _ => {
                    self.add_line(file, first, rest, &line);
                    continue;
                }
            };
            for path in included.iter().filter(|_| depth < MAX_DEPTH) {
                let text = reader.text(&[path]).await;
                Box::pin(self.add(reader, &text, path, depth + 1)).await;
            }
        }
    }

    fn add_line(&mut self, file: &str, first: &str, rest: &str, line: &str) {
        if first == "User_Alias" {
            let aliases = rest.split(':').filter_map(|alias| alias.split_once('='));
            self.aliases.extend(aliases.map(|(name, users)| (name.trim_ascii().to_owned(), user_list(users))));
        } else if !first.starts_with("Defaults") && !first.ends_with("_Alias") && line.contains('=') {
            self.rules.push((file.to_owned(), user_list(line)));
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
