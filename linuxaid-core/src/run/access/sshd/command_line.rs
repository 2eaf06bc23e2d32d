//! What sshd is told on its command line, which goes before its files.

use serde::{Deserialize, Serialize};

use crate::run::access::{reader::Reader, sessions};

/// sshd's flags that take a value.
const VALUED: &str = "bcCEfghkopu";
/// Its other flags.
const SWITCHES: &str = "46DdeGiqQRrTtV";

#[derive(Clone, Serialize, Deserialize)]
pub struct CommandLine {
    pub program: String,
    /// The value of `-f`.
    pub file: Option<String>,
    /// The values of `-o`, each a line of configuration.
    pub options: Vec<String>,
}

impl CommandLine {
    /// From the program and its arguments.
    pub fn parse(words: &[String]) -> Self {
        let mut words = words.iter();
        let mut line = Self { program: words.next().cloned().unwrap_or_default(), ..Self::default() };
        while let Some(word) = words.next() {
            let Some((flag, attached)) = valued_flag(word) else { continue };
            let value = if attached.is_empty() { words.next().map_or("", String::as_str) } else { attached };
            match flag {
                'f' => line.file = Some(value.to_owned()),
                'o' => line.options.push(value.to_owned()),
                'h' => line.options.push(format!("HostKey {value}")),
                _ => {}
            }
        }
        line
    }

    /// A command line that means the same for logins.
    pub fn words(&self) -> Vec<&str> {
        let file = self.file.iter().flat_map(|file| ["-f", file]);
        let options = self.options.iter().flat_map(|option| ["-o", option]);
        [self.program.as_str()].into_iter().chain(file).chain(options).collect()
    }
}

impl Default for CommandLine {
    fn default() -> Self {
        Self { program: "/usr/sbin/sshd".to_owned(), file: None, options: Vec::new() }
    }
}

/// The command lines of the sshds that listen now.
pub async fn running(reader: &mut Reader<'_>) -> Vec<CommandLine> {
    let processes = reader.host.processes().await.unwrap_or_else(|error| {
        reader.missed(error);
        Vec::new()
    });
    let mut lines = Vec::new();
    for process in &processes {
        let Some(title) = sessions::listener_command(process) else { continue };
        // The title has lost its quotes, so a value runs up to the next flag.
        let mut words = vec![process.program.clone()];
        let mut parts = title.split(' ').skip(1).peekable();
        while let Some(part) = parts.next() {
            let last = words.last_mut().expect("it starts with the program");
            let is_command = last.to_ascii_lowercase().contains("command");
            let starts_word = match valued_flag(part) {
                // It may as well be a flag of the command.
                Some(('f', "")) if is_command => is_configuration(reader, parts.peek().unwrap_or(&"")).await,
                Some((flag, _)) => flag == 'o' || !is_command,
                None => is_switch(part) || valued_flag(last).is_some_and(|(_, attached)| attached.is_empty()),
            };
            if starts_word { words.push(part.to_owned()) } else { last.extend([" ", part]) }
        }
        lines.push(CommandLine::parse(&words));
    }
    lines
}

async fn is_configuration(reader: &Reader<'_>, path: &str) -> bool {
    path.contains("sshd") && reader.host.exists(path).await == Ok(true)
}

/// The flag that takes a value in a word such as `-Dofoo`, and what follows it there.
fn valued_flag(word: &str) -> Option<(char, &str)> {
    let mut rest = word.strip_prefix('-')?.trim_start_matches(|flag| SWITCHES.contains(flag)).chars();
    rest.next().filter(|flag| VALUED.contains(*flag)).map(|flag| (flag, rest.as_str()))
}

fn is_switch(word: &str) -> bool {
    word.strip_prefix('-').is_some_and(|flags| !flags.is_empty() && flags.chars().all(|flag| SWITCHES.contains(flag)))
}
