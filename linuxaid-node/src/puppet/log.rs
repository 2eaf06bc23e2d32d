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
    reader: Option<BufReader<File>>,
    line: Vec<u8>,
    is_too_long: bool,
    error_bytes: usize,
}

impl Log {
    /// Starts at the top of the file, if there is one.
    pub fn new(file: Option<File>) -> Self {
        let reader = file.map(BufReader::new);
        Self { errors: Vec::new(), reader, line: Vec::new(), is_too_long: false, error_bytes: 0 }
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
    }

    fn take_in(&mut self, line: &str) {
        let Ok(entry) = serde_json::from_str::<LogEntry>(line) else { return tracing::info!("{line}") };
        let LogEntry { level, source, message, .. } = &entry;
        tracing::info!("{source} ({level}): {message}");
        if entry.is_error() && self.error_bytes < KEPT_BYTES {
            self.error_bytes += line.len() + size_of::<LogEntry>();
            self.errors.push(entry);
        }
    }
}
