//! What a run reads: the content of the one Secret of ours that its Job mounts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::code::Code;
use crate::model::names::{Certname, EnvironmentName, Fingerprint};

/// Where a Job's pod finds what the operator gives it.
pub mod pod {
    /// The variable that holds the [`crate::model::assignment::Briefing`] as JSON.
    pub const BRIEFING_VARIABLE: &str = "LINUXAID_BRIEFING";
    /// In its place, a pod for access-only work has this variable with its [`crate::hash::RunId`].
    pub const ACCESS_VARIABLE: &str = "LINUXAID_ACCESS_RUN";
    /// The name of the agent's container.
    pub const CONTAINER: &str = "agent";
    /// The mounted Secret with the inputs.
    pub const INPUTS_DIRECTORY: &str = "/run/linuxaid/inputs";
    /// The key of the [`super::RunInputs`] or [`super::AccessInputs`], as JSON, in that Secret.
    pub const INPUTS_KEY: &str = "inputs.json";
    /// The mounted [`super::SecretNames::git`].
    pub const GIT_DIRECTORY: &str = "/run/linuxaid/git";
    /// The mounted [`super::SecretNames::client_certificate`].
    pub const CERTIFICATE_DIRECTORY: &str = "/run/linuxaid/certificate";
    /// The mounted [`super::SecretNames::eyaml`].
    pub const EYAML_DIRECTORY: &str = "/run/linuxaid/eyaml";
    /// The host directory that is mounted at the same path.
    pub const HOST_DIRECTORY: &str = "/opt/obmondo";
    /// The file whose content becomes the termination message.
    pub const TERMINATION_MESSAGE: &str = "/dev/termination-log";
}

/// Everything that a run needs besides its [`crate::model::assignment::Briefing`]. Holds secrets, so it has no `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunInputs {
    /// The part of the revision that all nodes of the pool share.
    pub program: Program,
    /// This node's merged Hiera data, without revoked keys.
    pub data: Map<String, Value>,
    /// The strings in `data` that came from `hieraSecrets`, to be masked in all output.
    pub secret_strings: BTreeSet<String>,
    /// Settings that apply to every revision.
    pub overlay: Overlay,
}

/// Everything that access-only work needs. It has no revision, and uses neither git nor Puppet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AccessInputs {
    /// Keys that no node may accept.
    pub revoked_keys: BTreeSet<Fingerprint>,
    /// Whether to remove them and end their sessions. Otherwise they are only reported.
    pub removes: bool,
}

/// What Puppet runs, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Program {
    /// The code.
    pub code: Code,
    /// Puppet's name for the node.
    pub certname: Certname,
    /// The directory that the code is checked out in.
    pub environment: EnvironmentName,
    /// Extra puppet.conf settings.
    pub settings: BTreeMap<String, String>,
    /// The node classifier's path in the repo. `None` is `linuxaid_enc.rb` if present; empty is none.
    pub enc: Option<String>,
    /// Resources that stay as they are when they leave the data, such as `User[bob]` or `File[/etc/motd.d/*]`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keep: Vec<String>,
    /// Whether accounts that left the data before the node had a ledger lose their access. Revisions of 0.1.0 lack it, so
    /// that this goes through a rollout.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub locks_earlier_accounts: bool,
}

/// Settings that are laid over every revision and are no part of one: they take effect without a rollout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Overlay {
    /// The user's Secrets that Jobs mount.
    pub secrets: SecretNames,
    /// SSH host keys, in `known_hosts` format.
    pub known_hosts: String,
    /// SSH public keys, one of which must have signed the tag or commit; empty for no check.
    pub allowed_signers: Vec<String>,
    /// Where the agent comes from.
    pub openvox: OpenVox,
    /// How to reach git and package servers.
    pub network: Network,
    /// Whether results show file diffs.
    pub show_diff: bool,
    /// Whether LinuxAid's fact `publicip` may ask its vendor's server for the node's address.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub public_ip_fact: bool,
    /// Keys that no node may accept.
    pub revoked_keys: BTreeSet<Fingerprint>,
}

/// The user's Secrets that Jobs mount. One that is named but missing leaves its directory empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SecretNames {
    /// Holds `token` or `ssh-privatekey`, and optionally `known_hosts`.
    pub git: Option<String>,
    /// Holds `tls.crt`, `tls.key` and optionally `ca.crt`.
    pub client_certificate: Option<String>,
    /// Holds `private_key.pkcs7.pem` and `public_key.pkcs7.pem`.
    pub eyaml: Option<String>,
}

/// Where the agent comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OpenVox {
    /// Whether to install an agent on a host that has none.
    pub install: bool,
    /// The version to install; none for the newest.
    pub version: Option<String>,
    /// The base URL of a mirror; none for Vox Pupuli's own.
    pub repository: Option<String>,
    /// The repository's ASCII-armoured public key, or its URL; none for the repository's usual one.
    pub signing_key: Option<String>,
}

/// How to reach git and package servers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Network {
    /// The proxy for `http://` URLs.
    pub http_proxy: Option<String>,
    /// The proxy for `https://` URLs.
    pub https_proxy: Option<String>,
    /// Hosts to reach directly, separated by commas.
    pub no_proxy: Option<String>,
    /// More CA certificates to trust, in PEM.
    pub ca_bundle: Option<String>,
}

impl SecretNames {
    /// Every Secret that is named.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        [&self.git, &self.client_certificate, &self.eyaml].into_iter().filter_map(Option::as_deref)
    }
}
