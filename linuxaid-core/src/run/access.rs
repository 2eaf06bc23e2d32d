//! Who can log in to a host, and taking revoked keys away from them.

mod accounts;
mod bars;
mod declared;
mod deny_list;
mod key_file;
mod lock_out;
mod logins;
mod look;
mod only;
mod reader;
mod revocation;
pub(super) mod sessions;
mod sshd;
pub(super) mod state;
mod sudo;
mod survey;
#[cfg(test)]
mod tests;

pub(super) use self::logins::{Aftermath, Logins};
pub use self::only::access_only;
pub(super) use self::{lock_out::Admission, look::Look, survey::key_files};
