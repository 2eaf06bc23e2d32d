//! Whom the text of a sudoers file names, for files that sudo cannot be asked about: they are yet to come, or to go.

use std::collections::BTreeSet;

use super::files::SUDOERS_DIRECTORY;
use crate::ports::host::NodeHost;

/// The files of the directory that sudo reads.
pub async fn included(host: &dyn NodeHost) -> Vec<String> {
    let names = host.list(SUDOERS_DIRECTORY).await.unwrap_or_default();
    names.iter().map(|name| format!("{SUDOERS_DIRECTORY}/{name}")).filter(|path| is_included(path)).collect()
}

pub fn is_included(path: &str) -> bool {
    let name = path.strip_prefix(SUDOERS_DIRECTORY).and_then(|rest| rest.strip_prefix('/'));
    name.is_some_and(|name| !name.contains(['.', '/']) && !name.ends_with('~'))
}

/// The accounts and `%groups` that rules name, directly or by an alias.
pub fn named(text: &str) -> BTreeSet<String> {
    let (mut named, mut aliases) = (BTreeSet::new(), Vec::new());
    for line in statements(text) {
        if let Some(definitions) = line.strip_prefix("User_Alias") {
            let definitions = definitions.split(':').filter_map(|definition| definition.split_once('='));
            aliases.extend(definitions.map(|(alias, users)| (alias.trim().to_owned(), first_list(users))));
        } else {
            named.extend(users_of_rule(&line).into_iter().flatten());
        }
    }
    while let Some(index) = aliases.iter().position(|(alias, _)| named.contains(alias)) {
        named.extend(aliases.swap_remove(index).1);
    }
    named
}

/// The account that a file is about, if it holds nothing that concerns another.
pub fn sole_account(text: &str) -> Option<String> {
    let users = |line: &String| line.strip_prefix("Defaults:").map(first_list).or_else(|| users_of_rule(line));
    let lists = statements(text).iter().map(users).collect::<Option<Vec<_>>>()?;
    let mut named: BTreeSet<_> = lists.into_iter().flatten().collect();
    named.pop_first().filter(|_| named.is_empty())
}

fn statements(text: &str) -> Vec<String> {
    let joined = text.replace("\r\n", "\n").replace("\\\n", " ");
    let is_comment = |line: &str| {
        let rest = line.strip_prefix('#');
        rest.is_some_and(|rest| !rest.starts_with("include") && !rest.starts_with(|next: char| next.is_ascii_digit()))
    };
    joined.lines().map(str::trim).filter(|line| !line.is_empty() && !is_comment(line)).map(str::to_owned).collect()
}

fn users_of_rule(line: &str) -> Option<Vec<String>> {
    let first = line.split_whitespace().next()?;
    (line.contains('=') && !first.starts_with("Defaults") && !first.ends_with("_Alias")).then(|| first_list(line))
}

/// The words at the start of `text` that commas join.
fn first_list(text: &str) -> Vec<String> {
    let mut items = Vec::new();
    for part in text.split(',') {
        let mut words = part.split_whitespace();
        items.extend(words.next().map(|word| word.trim_matches('"').to_owned()));
        if words.next().is_some() {
            break;
        }
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_whom_a_file_names() {
        for (text, all, sole) in [
            ("# hers\r\ndan ALL=(ALL) NOPASSWD: /bin/a, /bin/b\r\n", "dan", Some("dan")),
            ("Defaults:dan !requiretty\ndan ALL=\\\n ALL", "dan", Some("dan")),
            ("dan , %ops ALL=(ALL) ALL", "%ops dan", None),
            ("Defaults use_pty\ndan ALL=ALL", "dan", None),
            ("#include /etc/more\ndan ALL=ALL", "dan", None),
            ("User_Alias A = B, eve : B = dan\nUser_Alias C = mal\nA ALL=ALL", "A B dan eve", None),
            ("# dan ALL=ALL", "", None),
        ] {
            assert_eq!(Vec::from_iter(named(text)).join(" "), all, "{text}");
            assert_eq!(sole_account(text).as_deref(), sole, "{text}");
        }
    }
}
