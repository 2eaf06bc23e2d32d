//! The lock of a node's package manager, which is waited for and never broken.

use std::time::Duration;

/// How long one step waits for it.
pub const WAIT: Duration = Duration::from_secs(300);

/// Whether the output of apt, dpkg, dnf, yum, rpm or zypper says that another process holds the lock.
pub fn is_named_in(output: &str) -> bool {
    [
        "E: Could not get lock",
        "E: Unable to acquire the dpkg frontend lock",
        "lock was locked by another process",
        "already locked by",
        "holding the yum lock",
        "can't create transaction lock",
        "System management is locked",
    ]
    .iter()
    .any(|words| output.contains(words))
}
