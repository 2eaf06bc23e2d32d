//! Who can log in to a host, and taking revoked keys away from them.

mod accounts;
mod key_file;
mod logins;
mod reader;
mod scan;
pub(super) mod sessions;
mod sshd;
mod sudo;
#[cfg(test)]
mod tests;

pub(super) use self::{logins::Logins, scan::key_files};
