//! How long a git server may take, and how large the code may be.

use std::time::Duration;

use super::invalid_repo;
use crate::model::reason::Problem;

const MIB: u64 = 1 << 20;

/// Bounds that keep a stalled server or an enormous repository from wearing down the operator or a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How long a server may stay silent.
    pub silence: Duration,
    /// How long one download may take.
    pub download_time: Duration,
    /// The size of one download.
    pub download_bytes: u64,
    /// The files and directories of an environment, with its modules and submodules.
    pub entries: usize,
    /// The size of all those files.
    pub total_bytes: u64,
    /// The size of one of them.
    pub file_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            silence: Duration::from_secs(30),
            download_time: Duration::from_secs(600),
            download_bytes: 512 * MIB,
            entries: 100_000,
            total_bytes: 1024 * MIB,
            file_bytes: 100 * MIB,
        }
    }
}

/// What is left of the [`Limits`] while an environment is laid out.
#[derive(Debug)]
pub struct Budget {
    limits: Limits,
    entries: usize,
    bytes: u64,
}

impl Budget {
    /// A budget of which nothing is spent.
    pub fn new(limits: Limits) -> Self {
        Self { limits, entries: 0, bytes: 0 }
    }

    /// Counts one file or directory.
    pub fn spend(&mut self, path: &str, bytes: u64) -> Result<(), Problem> {
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        let excess = if bytes > self.limits.file_bytes {
            format!("{path:?} is larger than {}", size(self.limits.file_bytes))
        } else if self.bytes > self.limits.total_bytes {
            format!("its files add up to more than {}", size(self.limits.total_bytes))
        } else if self.entries > self.limits.entries {
            format!("it has more than {} files and directories", self.limits.entries)
        } else {
            return Ok(());
        };
        Err(invalid_repo(format!("The control repo is too large: {excess}. Remove what Puppet does not need.")))
    }
}

pub(super) fn size(bytes: u64) -> String {
    if bytes.is_multiple_of(MIB) { format!("{} MiB", bytes / MIB) } else { format!("{bytes} bytes") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_is_named_when_it_is_passed() {
        let limits = Limits { entries: 3, total_bytes: 3 * MIB, file_bytes: 2 * MIB, ..Limits::default() };
        let spend = |sizes: &[u64]| {
            let mut budget = Budget::new(limits);
            sizes.iter().try_for_each(|&bytes| budget.spend("big.iso", bytes)).map_err(|problem| problem.message)
        };
        assert_eq!(spend(&[2 * MIB, MIB, 0]), Ok(()));
        assert!(spend(&[2 * MIB + 1]).unwrap_err().contains("\"big.iso\" is larger than 2 MiB"));
        assert!(spend(&[2 * MIB, MIB, 1]).unwrap_err().contains("more than 3 MiB"));
        assert!(spend(&[0; 4]).unwrap_err().contains("more than 3 files"));
    }
}
