//! The rules for fetching Puppet code, which an adapter of the [`crate::ports::git::Git`] port follows.

pub mod failure;
pub mod known_hosts;
pub mod limits;

pub mod puppetfile;
pub mod refs;
pub mod remote;
pub mod signature;
pub mod tree;

use crate::model::reason::{Problem, Reason};

pub(crate) fn invalid_repo(message: impl Into<String>) -> Problem {
    Problem::new(Reason::InvalidRepo, message)
}
