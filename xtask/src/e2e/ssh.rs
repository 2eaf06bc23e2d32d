//! SSH keys that live on one test node, and real logins with them to any node.

use anyhow::{Result, ensure};

use super::Test;
use crate::cluster::WORKER2;

/// The node that holds the private keys, until it is reset.
pub const CLIENT: &str = WORKER2;

/// A new key pair.
pub struct Key<'a> {
    /// The private key's path on [`CLIENT`].
    pub path: String,
    /// The line of its `.pub` file.
    pub public: String,
    test: &'a Test<'a>,
}

impl Test<'_> {
    /// Makes a key pair of a type such as `ed25519`, with `name` as its comment.
    pub fn new_key(&self, name: &str, kind: &str) -> Result<Key<'_>> {
        let path = format!("/root/key-{name}");
        let public =
            self.run_on(CLIENT, &format!("ssh-keygen -q -N '' -t {kind} -C {name} -f {path}; cat {path}.pub"))?;
        Ok(Key { path, public, test: self })
    }
}

impl Key<'_> {
    /// The private key.
    pub fn private(&self) -> Result<String> {
        self.test.run_on(CLIENT, &format!("cat {}", self.path))
    }

    /// The `ssh` command line that logs in as `user` on `node` from [`CLIENT`].
    pub fn ssh(&self, user: &str, node: &str) -> Result<String> {
        let options = "-o BatchMode=yes -o StrictHostKeyChecking=accept-new -o IdentitiesOnly=yes";
        Ok(format!("ssh {options} -i {} {user}@{}", self.path, self.test.address(node)?))
    }

    /// Whether the key logs in as `user` on `node`. A server that is not reached is an error.
    pub fn opens(&self, user: &str, node: &str) -> Result<bool> {
        let said = self.test.run_on(CLIENT, &format!("{} -v true 2>&1 || :", self.ssh(user, node)?))?;
        // For an expired account sshd hangs up without a word.
        ensure!(said.contains("Offering public key"), "ssh {user}@{node} did not get as far as the key: {said}");
        Ok(said.contains("Authenticated to"))
    }
}
