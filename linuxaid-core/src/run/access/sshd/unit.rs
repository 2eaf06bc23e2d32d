//! How systemd starts sshd next time, by the unit files and drop-ins on disk, whether or not it has loaded them.

use std::collections::BTreeMap;

use super::{command_line::CommandLine, split_words};
use crate::ports::host::{FileFault, ROOT};
use crate::run::access::reader::Reader;

/// An earlier one overrides a later one.
const DIRECTORIES: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
/// Debian's name and everyone else's. Where both exist, one is an alias.
const NAMES: [&str; 2] = ["ssh", "sshd"];

pub async fn command_lines(reader: &mut Reader<'_>) -> Vec<CommandLine> {
    let mut services = vec![settings(reader, ".service").await];
    // Such a socket starts an sshd for each connection.
    if is_socket_enabled(reader).await {
        let socket = settings(reader, ".socket").await;
        if values(&socket, "Accept").last().is_some_and(|it| matches!(*it, "yes" | "true" | "on" | "1")) {
            services.push(settings(reader, "@.service").await);
        }
    }
    let mut lines = Vec::new();
    for service in &services {
        let mut variables = BTreeMap::new();
        for assignment in values(service, "Environment").into_iter().flat_map(split_words) {
            variables.extend(assignment.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
        for path in values(service, "EnvironmentFile") {
            let text = reader.text(&[path.trim_start_matches('-')]).await;
            variables.extend(assignments(&text).into_iter().map(|(name, value)| (name, unquoted(&value).to_owned())));
        }
        for command in values(service, "ExecStart") {
            let words = split_words(command.trim_start_matches(['-', '+', '!', ':']));
            let words: Vec<_> = words.iter().flat_map(|word| expand(word, &variables)).collect();
            // Of a wrapper only the running sshd tells.
            if words.first().is_some_and(|program| program.ends_with("/sshd")) {
                lines.push(CommandLine::parse(&words));
            }
        }
    }
    lines
}

async fn is_socket_enabled(reader: &Reader<'_>) -> bool {
    for (directory, name) in DIRECTORIES.iter().flat_map(|directory| NAMES.map(|name| (directory, name))) {
        if reader.host.exists(&format!("{directory}/sockets.target.wants/{name}.socket")).await == Ok(true) {
            return true;
        }
    }
    false
}

/// The assignments of the unit whose name ends so, then those of its drop-ins; none if it is masked.
async fn settings(reader: &mut Reader<'_>, suffix: &str) -> Vec<(String, String)> {
    let paths = DIRECTORIES.iter().flat_map(|directory| NAMES.map(|name| format!("{directory}/{name}{suffix}")));
    let (mut unit, mut drop_ins) = (None, BTreeMap::new());
    for path in paths {
        if unit.is_none() {
            unit = match reader.host.read(&path, ROOT).await {
                Err(error) if error.fault == FileFault::NotRegular => return Vec::new(),
                _ => reader.file(&path, ROOT).await,
            };
        }
        for drop_in in reader.expand(&format!("{path}.d/*.conf")).await {
            drop_ins.entry(drop_in.rsplit('/').next().map(str::to_owned)).or_insert(drop_in);
        }
    }
    let Some(unit) = unit else { return Vec::new() };
    let mut settings = assignments(&unit.text());
    for path in drop_ins.values() {
        settings.extend(assignments(&reader.text(&[path]).await));
    }
    settings.into_iter().map(|(name, value)| (name, value.replace("%%", "%"))).collect()
}

fn assignments(text: &str) -> Vec<(String, String)> {
    let lines: Vec<_> = text.lines().map(str::trim_ascii).filter(|line| !line.starts_with(['#', ';'])).collect();
    let joined = lines.join("\n").replace("\\\n", " ");
    let pairs = joined.lines().filter_map(|line| line.split_once('='));
    pairs.map(|(name, value)| (name.trim_ascii().to_owned(), value.trim_ascii().to_owned())).collect()
}

/// The values of a setting since the last empty one.
fn values<'a>(settings: &'a [(String, String)], name: &str) -> Vec<&'a str> {
    let all: Vec<_> = settings.iter().filter(|(other, _)| other == name).map(|(_, value)| value.as_str()).collect();
    all.rsplit(|value| value.is_empty()).next().unwrap_or_default().to_vec()
}

fn unquoted(value: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}

/// `$NAME` alone gives any number of words, and `${NAME}` a part of one.
fn expand(word: &str, variables: &BTreeMap<String, String>) -> Vec<String> {
    match word.strip_prefix('$').filter(|name| !name.starts_with('{')) {
        Some(name) => variables.get(name).map(|value| split_words(value)).unwrap_or_default(),
        None => {
            vec![variables.iter().fold(word.to_owned(), |word, (name, it)| word.replace(&format!("${{{name}}}"), it))]
        }
    }
}
