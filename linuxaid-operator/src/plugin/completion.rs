//! Shell completion, for `kubectl-linuxaid` itself and through kubectl.

use std::{io::Write, path::Path};

use clap::CommandFactory;

use super::screen::{Screen, plain};
use super::{arguments::Arguments, error::Error};

/// kubectl completes a plugin's arguments by running a program of this name.
const KUBECTL_HOOK: &str = "kubectl_complete-linuxaid";

/// Prints a shell's completion script.
pub fn script(shell: clap_complete::Shell) -> Result<(), Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "kubectl-linuxaid", &mut script);
    std::io::stdout().write_all(&script).map_err(Error::Output)
}

/// The words typed so far, if this process is kubectl's completion hook.
pub fn words_from_kubectl() -> Option<Vec<String>> {
    let mut words = std::env::args_os();
    let is_hook = Path::new(&words.next()?).file_stem()? == KUBECTL_HOOK;
    is_hook.then(|| words.map(|word| word.to_string_lossy().into_owned()).collect())
}

/// The commands or flags that the last word may become.
pub fn candidates(words: &[String]) -> Screen {
    let mut root = Arguments::command();
    root.build();
    let (last, earlier) = words.split_last().map_or(("", words), |(last, earlier)| (last, earlier));
    let command = earlier.iter().find_map(|word| root.find_subcommand(word)).unwrap_or(&root);
    let names = command.get_subcommands().map(|command| command.get_name().to_owned());
    let flags = command.get_arguments().filter_map(|argument| Some(format!("--{}", argument.get_long()?)));
    let mut screen = Screen::default();
    for candidate in names.chain(flags.filter(|_| last.starts_with('-'))).filter(|word| word.starts_with(last)) {
        screen.line([plain(candidate)]);
    }
    screen
}
