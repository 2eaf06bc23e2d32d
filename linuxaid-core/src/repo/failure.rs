//! What a failed exchange with a git server means, and what the user can do about it.

use std::time::Duration;

use super::limits::size;
use super::remote::{Remote, Scheme};
use crate::model::reason::{Problem, Reason};

/// How an exchange with a git server failed. Details hold no credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The server asked for credentials, and there are none.
    NoCredentials,
    /// A server asked for credentials that is not the one which the token is for.
    ForeignServer,
    /// The server redirected to another host while we held a token for it.
    Redirected(String),
    /// The server refused the credentials.
    Refused,
    /// The SSH key cannot be read.
    UnusableKey(String),
    /// The server has no such repository, or hides it from us.
    NoRepository(String),
    /// The server answered with this HTTP status.
    Status(u16),
    /// The proxy wants a login, or forbids the server.
    ProxyRefused,
    /// The TLS certificate is not trusted.
    Certificate,
    /// The download passed this many bytes.
    TooLarge(u64),
    /// The download took longer than this.
    TooSlow(Duration),
    /// What came could not be stored.
    Storage(String),
    /// The server could not be reached, or broke off.
    Broken(String),
}

impl Failure {
    /// Classes the failure and words it.
    pub fn problem(self, remote: &Remote) -> Problem {
        use Reason::{GitAuthFailed, GitError, GitHostUntrusted, HostError, InvalidRepo};
        let key = if remote.scheme() == Scheme::Ssh { "ssh-privatekey" } else { "token" };
        let credential = format!("`{key}` in the Secret that controlRepo.secretName names");
        let (reason, message) = match self {
            Self::NoCredentials => {
                (GitAuthFailed, format!("{remote} is private or does not exist. Check the URL, or set {credential}."))
            }
            Self::ForeignServer => (
                GitAuthFailed,
                format!(
                    "{remote} leads to a server that asks for credentials, but the token is only sent to the server \
                     in controlRepo.url. Use a URL on that server, or SSH."
                ),
            ),
            Self::Redirected(detail) => (
                GitAuthFailed,
                format!(
                    "{remote} redirects to another host, which does not get the token ({detail}). Use the new URL."
                ),
            ),
            Self::Refused | Self::Status(401 | 403) => {
                (GitAuthFailed, format!("{remote} refused access. Check {credential}, and that it may read the repo."))
            }
            Self::UnusableKey(detail) => (
                GitAuthFailed,
                format!("{remote} needs a private key without a passphrase as {credential} ({detail})."),
            ),
            Self::Status(status @ (404 | 410)) => return Self::NoRepository(format!("HTTP {status}")).problem(remote),
            Self::NoRepository(detail) => (
                GitAuthFailed,
                format!("{remote} does not exist or is hidden from us ({detail}). Check the URL and {credential}."),
            ),
            Self::Status(status) => return Self::Broken(format!("HTTP {status}")).problem(remote),
            Self::ProxyRefused => {
                (GitError, format!("The proxy refused to reach {remote}. It must admit the cluster without a login."))
            }
            Self::Certificate => (
                GitHostUntrusted,
                format!(
                    "The TLS certificate of {remote} has expired, is for another name, or is from an unknown CA. Put a private CA in caBundle."
                ),
            ),
            Self::TooLarge(bytes) => (
                InvalidRepo,
                format!("{remote} sent more than {} at once. Remove what Puppet does not need.", size(bytes)),
            ),
            Self::TooSlow(time) => return Self::Broken(format!("not done after {time:?}")).problem(remote),
            Self::Storage(detail) => (HostError, format!("Cannot store what {remote} sent: {detail}.")),
            Self::Broken(detail) => {
                (GitError, format!("Cannot fetch from {remote}: {detail}. Check the URL, the network and proxy."))
            }
        };
        Problem::new(reason, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::reason::Class;

    #[test]
    fn only_what_may_mend_itself_is_retried() {
        let remote = Remote::parse("https://me:hunter2@h/r").unwrap();
        for (failure, class) in [
            (Failure::Broken("connection refused".into()), Class::Transient),
            (Failure::Status(503), Class::Transient),
            (Failure::Status(429), Class::Transient),
            (Failure::TooSlow(Duration::from_secs(1)), Class::Transient),
            (Failure::Storage("disk full".into()), Class::Transient),
            (Failure::Status(403), Class::Persistent),
            (Failure::Status(404), Class::Persistent),
            (Failure::Refused, Class::Persistent),
            (Failure::Certificate, Class::Persistent),
            (Failure::TooLarge(1), Class::Persistent),
        ] {
            let problem = failure.problem(&remote);
            assert_eq!(problem.reason.class(), class, "{problem}");
            assert!(problem.message.contains("https://h/r") && !problem.message.contains("hunter2"), "{problem}");
        }
    }
}
