//! The port to git servers, and to checkouts on a node.

use async_trait::async_trait;
use secrecy::SecretString;

use super::cluster::SecretData;
use crate::model::names::{EnvironmentName, GitRef};
use crate::model::{code::Code, inputs::Network, reason::Problem, text};

/// Git, for the operator and for the agent.
#[cfg_attr(feature = "testing", mockall::automock)]
#[async_trait]
pub trait Git: Send + Sync {
    /// Pins a ref, and the git modules of its `Puppetfile`, to commits. No ref means the newest release.
    async fn resolve(&self, url: &str, reference: Option<GitRef>, access: &GitAccess) -> Result<Code, Problem>;

    /// Makes the environment's directory on this node hold exactly `code`.
    ///
    /// With `signers`, the directory is left as it was unless one of them signed the tag or commit.
    async fn check_out(
        &self,
        code: &Code,
        environment: &EnvironmentName,
        signers: &[String],
        access: &GitAccess,
    ) -> Result<(), Problem>;
}

/// How to reach the control repo's server and prove who we are.
#[derive(Clone, Debug, Default)]
pub struct GitAccess {
    /// The token for HTTP.
    pub token: Option<SecretString>,
    /// The private key for SSH.
    pub ssh_key: Option<SecretString>,
    /// SSH host keys, in `known_hosts` format.
    pub known_hosts: String,
    /// Proxies and CA certificates.
    pub network: Network,
}

impl GitAccess {
    /// Joins the settings with the content of the Secret that `controlRepo.secretName` names.
    pub fn new(overlay: &crate::model::inputs::Overlay, secret: &SecretData) -> Self {
        let text = |key| secret_text(secret, key);
        Self {
            token: text("token").map(|token| token.trim().into()),
            ssh_key: text("ssh-privatekey").map(|key| format!("{}\n", key.trim()).into()),
            known_hosts: format!("{}\n{}", overlay.known_hosts, text("known_hosts").unwrap_or_default()),
            network: overlay.network.clone(),
        }
    }
}

/// One key of a Secret, without what an editor may have added to its text.
pub(crate) fn secret_text(secret: &SecretData, key: &str) -> Option<String> {
    secret.get(key).map(|bytes| text::decode(bytes).replace('\r', ""))
}
