//! Puppet's log of JSON lines, passed on as it is written.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
};

use linuxaid_core::ports::puppet::report::LogEntry;

/// A longer entry is left out whole: its cut end could be a part of a secret, which no mask would know.
const ENTRY_BYTES: usize = 1 << 20;
/// Errors beyond these are passed on but not kept.
const KEPT_BYTES: usize = 4 << 20;

/// The part of Puppet's log that has not been passed on yet.
pub struct Log {
    /// The errors so far.
    pub errors: Vec<LogEntry>,
    /// What eyaml has decrypted so far.
    pub decrypted: Vec<String>,
    reader: Option<BufReader<File>>,
    /// The file in which Puppet notes that, and the part of a line that was read from it.
    secrets: Option<(BufReader<File>, Vec<u8>)>,
    line: Vec<u8>,
    is_too_long: bool,
    error_bytes: usize,
}

impl Log {
    /// Starts at the top of the file, if there is one.
    pub fn new(file: Option<File>) -> Self {
        let reader = file.map(BufReader::new);
        let (errors, decrypted, line) = Default::default();
        Self { errors, decrypted, reader, secrets: None, line, is_too_long: false, error_bytes: 0 }
    }

    /// Hides the texts in `file`, each of which is there before any entry can quote it.
    pub fn hiding(self, file: Option<File>) -> Self {
        Self { secrets: file.map(|file| (BufReader::new(file), Vec::new())), ..self }
    }

    /// Passes on the entries that are complete.
    pub fn pass_on(&mut self) {
        while let Some(reader) = &mut self.reader
            && reader
                .take((ENTRY_BYTES - self.line.len()) as u64)
                .read_until(b'\n', &mut self.line)
                .is_ok_and(|it| it > 0)
        {
            if self.line.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                if std::mem::take(&mut self.is_too_long) {
                    tracing::info!("An entry of more than {} MiB is left out here.", ENTRY_BYTES >> 20);
                } else {
                    self.take_in(&String::from_utf8_lossy(&line));
                }
            } else if self.line.len() == ENTRY_BYTES {
                (self.line, self.is_too_long) = (Vec::new(), true);
            }
        }
        self.learn_secrets();
    }

    fn learn_secrets(&mut self) {
        while let Some((reader, line)) = &mut self.secrets
            && reader.read_until(b'\n', line).is_ok_and(|_| line.ends_with(b"\n"))
        {
            let secrets: Vec<String> = serde_json::from_slice(&std::mem::take(line)).unwrap_or_default();
            secrets.iter().for_each(|secret| crate::log::hide(secret));
            self.decrypted.extend(secrets);
        }
    }

    fn take_in(&mut self, line: &str) {
        self.learn_secrets();
        let Ok(entry) = serde_json::from_str::<LogEntry>(line) else { return tracing::info!("{line}") };
        let LogEntry { level, source, message, .. } = &entry;
        tracing::info!("{source} ({level}): {message}");
        if entry.is_error() && self.error_bytes < KEPT_BYTES {
            self.error_bytes += line.len() + size_of::<LogEntry>();
            self.errors.push(entry);
        }
    }
}
