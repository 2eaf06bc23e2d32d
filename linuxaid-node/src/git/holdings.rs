//! What a cache of fetched commits remembers, and when it starts afresh.

use serde::{Deserialize, Serialize};

use linuxaid_core::names::CommitId;

/// How many repositories are kept besides those in use.
pub const SPARE_REPOSITORIES: usize = 8;

/// Fewer than the 20 after which git's negotiation takes another round trip.
const COMMITS: usize = 16;
const DOWNLOADS: usize = 64;
const SLACK_BYTES: u64 = 32 << 20;

/// The commits of one repository that were fetched whole.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Holdings {
    /// Oldest first, each with the annotated tag that it was last fetched by.
    commits: Vec<(CommitId, Option<CommitId>)>,
    /// The size of the repository after its first fetch.
    first_bytes: Option<u64>,
}

impl Holdings {
    /// The commits.
    pub fn commits(&self) -> impl Iterator<Item = &CommitId> {
        self.commits.iter().map(|(commit, _)| commit)
    }

    /// The id of the annotated tag that `commit` was fetched by.
    pub fn tag_object(&self, commit: &CommitId) -> Option<&CommitId> {
        self.commits.iter().find(|(held, _)| held == commit)?.1.as_ref()
    }

    /// Notes a fetch, after which the repository takes `bytes`.
    pub fn record(&mut self, commit: CommitId, tag_object: Option<CommitId>, bytes: u64) {
        let tag_object = tag_object.or_else(|| self.tag_object(&commit).cloned());
        self.commits.retain(|(held, _)| *held != commit);
        self.commits.push((commit, tag_object));
        self.commits.drain(..self.commits.len().saturating_sub(COMMITS));
        self.first_bytes.get_or_insert(bytes);
    }

    /// Whether so much has piled up that the next fetch should replace the repository.
    pub fn is_overgrown(&self, downloads: usize, bytes: u64) -> bool {
        downloads >= DOWNLOADS || bytes > self.first_bytes.unwrap_or(0).saturating_mul(2).saturating_add(SLACK_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: usize) -> CommitId {
        format!("{number:040x}").parse().unwrap()
    }

    #[test]
    fn keeps_the_latest_commits_with_their_tags() {
        let mut holdings = Holdings::default();
        (0..20).for_each(|number| holdings.record(id(number), Some(id(100 + number)), 0));
        holdings.record(id(4), None, 0);
        assert_eq!(holdings.commits().cloned().collect::<Vec<_>>(), (5..20).chain([4]).map(id).collect::<Vec<_>>());
        assert_eq!(holdings.tag_object(&id(4)), Some(&id(104)));
    }

    #[test]
    fn growth_is_measured_against_the_first_fetch() {
        let mut holdings = Holdings::default();
        holdings.record(id(1), None, 10 << 20);
        holdings.record(id(2), None, 50 << 20);
        assert!(!holdings.is_overgrown(63, 52 << 20));
        assert!(holdings.is_overgrown(2, 53 << 20));
        assert!(holdings.is_overgrown(64, 0));
    }
}
