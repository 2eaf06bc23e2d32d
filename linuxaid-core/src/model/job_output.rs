//! What a Job leaves behind.

use jiff::Timestamp;

/// How an agent's container ended. All of it is untrusted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobOutput {
    /// Its exit code.
    pub exit_code: i32,
    /// When it ended, by the node's clock.
    pub finished_at: Option<Timestamp>,
    /// Its termination message.
    pub message: String,
    /// The last 100 lines of its log, cut at 256 kB; none where the log cannot be read.
    pub log: Option<String>,
}
