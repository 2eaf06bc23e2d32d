//! The settings of each sshd on a host.
//!
//! They are read from the files, because `sshd -T` answers for one account from one address at a time, and not at all
//! once a file has a mistake that the running sshd has yet to see.

mod command_line;
mod unit;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::command_line::CommandLine;
use super::{accounts::LocalAccount, reader::Reader};
use crate::model::wildcard;

/// Where sshd looks unless it is told otherwise.
pub const USUAL_KEY_FILES: [&str; 2] = [".ssh/authorized_keys", ".ssh/authorized_keys2"];
const CONFIGURATIONS: [&str; 2] = ["/etc/ssh/sshd_config", "/usr/etc/ssh/sshd_config"];
/// sshd's own limit.
const MAX_INCLUDE_DEPTH: usize = 16;
const OLD_KEYWORDS: [(&str, &str); 3] = [
    ("challengeresponseauthentication", "kbdinteractiveauthentication"),
    ("pubkeyacceptedkeytypes", "pubkeyacceptedalgorithms"),
    ("dsaauthentication", "pubkeyauthentication"),
];

/// One sshd, with the settings that it has after its next reload or start.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sshd {
    pub command_line: CommandLine,
    /// It listens now.
    pub is_running: bool,
    /// systemd would start it so.
    pub is_configured: bool,
    /// It has a configuration file. Without one nothing is known to bar anyone.
    pub has_file: bool,
    lines: Vec<Line>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Line {
    /// The criteria of the `Match` lines in force, each as its words; none in the global section.
    criteria: Vec<Vec<String>>,
    /// In lower case.
    keyword: String,
    words: Vec<String>,
}

/// Whether a `Match` block applies to an account.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Applies {
    Never,
    /// Depending on the connection.
    Sometimes,
    Always,
}

/// Every sshd that runs or would be started; at least one.
pub async fn read(reader: &mut Reader<'_>) -> Vec<Sshd> {
    let (configured, running) = (unit::command_lines(reader).await, command_line::running(reader).await);
    let is_same = |one: &CommandLine, other: &CommandLine| one.words().join(" ") == other.words().join(" ");
    let mut all = Vec::new();
    for line in configured.iter().chain(&running) {
        if !all.iter().any(|known: &Sshd| is_same(&known.command_line, line)) {
            let [is_configured, is_running] =
                [&configured, &running].map(|lines| lines.iter().any(|it| is_same(it, line)));
            all.push(Sshd::read(reader, line.clone(), is_running, is_configured).await);
        }
    }
    if all.is_empty() {
        all.push(Sshd::read(reader, CommandLine::default(), false, true).await);
    }
    all
}

impl Sshd {
    /// Every value that `keyword` has for `account` on some connection; an empty one stands for sshd's default.
    pub fn values(&self, keyword: &str, account: &LocalAccount) -> Vec<&[String]> {
        // The first value wins, but one in a Match block goes before a global one.
        let mut values = Vec::new();
        for (applies, words) in self.conditional(keyword, account) {
            values.push(words);
            if applies == Applies::Always {
                return values;
            }
        }
        values.push(self.global(keyword).next().unwrap_or_default());
        values
    }

    /// The same for a keyword whose lines add up, such as `AllowUsers`: the shortest lists that it can be.
    pub fn lists(&self, keyword: &str, account: &LocalAccount) -> Vec<Vec<&str>> {
        let those = |wanted| self.conditional(keyword, account).filter(move |(applies, _)| *applies == wanted);
        let always: Vec<_> = those(Applies::Always).flat_map(|(_, words)| words).map(String::as_str).collect();
        let global = || self.global(keyword).flatten().map(String::as_str).collect();
        let sometimes = those(Applies::Sometimes).map(|(_, words)| words.iter().map(String::as_str));
        let mut lists: Vec<Vec<_>> = sometimes.map(|words| words.chain(always.clone()).collect()).collect();
        lists.push(if always.is_empty() { global() } else { always });
        lists
    }

    /// Every pattern that sshd uses for `account` on some connection.
    pub fn key_files(&self, account: &LocalAccount) -> Vec<&str> {
        let patterns = self.values("authorizedkeysfile", account).into_iter().flat_map(|words| match words {
            [] => USUAL_KEY_FILES.to_vec(),
            words => words.iter().map(String::as_str).collect(),
        });
        patterns.filter(|pattern| !pattern.eq_ignore_ascii_case("none")).collect()
    }

    /// The first word of each line with this keyword that has an effect for someone, unless it is `none`.
    pub fn named(&self, keyword: &str) -> impl Iterator<Item = &str> {
        let conditional = self.lines.iter().filter(move |line| line.keyword == keyword && !line.criteria.is_empty());
        let values = self.global(keyword).take(1).chain(conditional.map(|line| &line.words[..]));
        values.map(|words| words[0].as_str()).filter(|word| !word.eq_ignore_ascii_case("none"))
    }

    fn global(&self, keyword: &str) -> impl Iterator<Item = &[String]> {
        self.lines
            .iter()
            .filter(move |line| line.keyword == keyword && line.criteria.is_empty())
            .map(|it| &it.words[..])
    }

    fn conditional(&self, keyword: &str, account: &LocalAccount) -> impl Iterator<Item = (Applies, &[String])> {
        let lines = self.lines.iter().filter(move |line| line.keyword == keyword);
        lines.filter_map(|line| {
            let applies = line.criteria.iter().map(|words| applies(words, account)).min()?;
            (applies != Applies::Never).then_some((applies, &line.words[..]))
        })
    }

    async fn read(reader: &mut Reader<'_>, command_line: CommandLine, is_running: bool, is_configured: bool) -> Self {
        let mut file = command_line.file.clone();
        for path in CONFIGURATIONS {
            if file.is_none() && reader.host.exists(path).await != Ok(false) {
                file = Some(path.to_owned());
            }
        }
        let options = command_line.options.join("\n");
        let mut sshd = Self { command_line, is_running, is_configured, has_file: file.is_some(), lines: Vec::new() };
        let mut sources = Vec::from_iter(file.clone());
        sshd.add(reader, &options, &[], 0, &mut sources).await;
        let text = reader.text(file.as_deref().as_slice()).await;
        sshd.add(reader, &text, &[], 0, &mut sources).await;
        sshd.note_unknowns(reader, &sources).await;
        sshd
    }

    /// `sources` are the files and directories that its settings come from.
    async fn note_unknowns(&self, reader: &mut Reader<'_>, sources: &[String]) {
        for command in self.named("authorizedkeyscommand") {
            let program = command.split(' ').next().unwrap_or_default();
            reader.other_way(format!("sshd also asks {program} for keys (AuthorizedKeysCommand)."));
        }
        for path in self.named("trustedusercakeys") {
            reader.other_way(format!("sshd accepts certificates from the authorities in {path}."));
        }
        if self.named("hostbasedauthentication").any(|value| value.eq_ignore_ascii_case("yes")) {
            reader.unknowns.insert("sshd trusts other hosts to vouch for their users.".to_owned());
        }
        // sshd writes its process id anew whenever it has read its settings.
        let host = reader.host;
        let modified = async |path: &str| -> Option<Timestamp> { Some(host.stat(path).await.ok()??.modified) };
        let pid_file = self.named("pidfile").next().unwrap_or("/run/sshd.pid");
        let Some(loaded) = modified(pid_file).await.filter(|_| self.is_running) else { return };
        for path in sources {
            if modified(path).await > Some(loaded) {
                let note = "sshd has not been reloaded since its settings changed, and still goes by the earlier ones.";
                reader.unknowns.insert(note.to_owned());
            }
        }
    }

    /// A `Match` block ends with its file, and an included file stands under the block that includes it.
    async fn add(
        &mut self,
        reader: &mut Reader<'_>,
        text: &str,
        outer: &[Vec<String>],
        depth: usize,
        sources: &mut Vec<String>,
    ) {
        let mut criteria = outer.to_vec();
        for line in text.lines().map(str::trim_ascii).filter(|line| !line.starts_with('#')) {
            let Some((keyword, rest)) = line.split_once([' ', '\t', '=']) else { continue };
            let words = split_words(rest.trim_ascii_start().trim_start_matches('='));
            let keyword = keyword.trim_matches('"').to_ascii_lowercase();
            match keyword.as_str() {
                _ if words.is_empty() => {}
                "match" => criteria = outer.iter().cloned().chain([words]).collect(),
                "include" if depth == MAX_INCLUDE_DEPTH => {
                    return reader.missed("sshd's configuration includes itself");
                }
                "include" => {
                    for pattern in words {
                        let base = if pattern.starts_with('/') { "" } else { "/etc/ssh/" };
                        let pattern = format!("{base}{pattern}");
                        let directory =
                            pattern.rsplit_once('/').filter(|(path, name)| path.ends_with(".d") && name.contains('*'));
                        sources.extend(directory.map(|(path, _)| path.to_owned()));
                        for path in reader.expand(&pattern).await {
                            let text = reader.text(&[&path]).await;
                            sources.push(path);
                            Box::pin(self.add(reader, &text, &criteria, depth + 1, sources)).await;
                        }
                    }
                }
                _ => {
                    let renamed = OLD_KEYWORDS.iter().find(|(old, _)| *old == keyword);
                    let keyword = renamed.map_or(keyword, |(_, new)| (*new).to_owned());
                    self.lines.push(Line { criteria: criteria.clone(), keyword, words });
                }
            }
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
