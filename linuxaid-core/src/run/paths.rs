//! Where things are on a node.

/// The checkouts, one directory for each environment.
pub const ENVIRONMENTS: &str = "/opt/obmondo/openvox/code/environments";
/// The fetched repositories.
pub const GIT_CACHE: &str = "/opt/obmondo/openvox/state/git";
/// What is kept between runs. Only root can enter it.
pub const STATE: &str = "/opt/obmondo/openvox/state";
/// The locks, and what is kept until the next boot. It is in memory, so it works on a full disk. Only root can enter it.
pub const RUNTIME: &str = "/run/linuxaid-agents";
/// Puppet's `confdir`. LinuxAid derives the place of external facts from it.
pub const CONFDIR: &str = "/etc/puppetlabs/puppet";

pub(super) const LEDGER: &str = "/opt/obmondo/openvox/state/ledger.json";
/// What files held before a run overwrote them or took them away, each under its own path.
pub(super) const COPIES: &str = "/opt/obmondo/openvox/state/copies";
pub(super) const MANAGED: &str = "/opt/obmondo/openvox/state/managed.json";
/// What 0.1.0 kept in place of a ledger.
pub(crate) const MANAGED_ACCOUNTS: &str = "/opt/obmondo/openvox/state/managed-accounts";
pub(super) const SSL: &str = "/etc/puppetlabs/puppet/ssl";
pub(super) const EYAML_KEYS: &str = "/etc/puppetlabs/puppet/eyaml/keys";
/// LinuxAid puts files there and does not make it.
pub(super) const EXTERNAL_FACTS: &str = "/etc/puppetlabs/facter/facts.d";
pub(super) const CA_BUNDLE: &str = "/opt/obmondo/openvox/ca-bundle.pem";
pub(super) const APT_CONFIG: &str = "/opt/obmondo/openvox/apt.conf";
pub(super) const OPEN_SOURCE_MARKER: &str = "/etc/obmondo/opensource-mode";

/// The directory that code and data are staged in.
#[derive(Clone, Copy)]
pub(super) struct Layout<'a>(pub &'a str);

impl Layout<'_> {
    pub(crate) const ON_NODE: Self = Self("/opt/obmondo/openvox");

    pub fn code(self) -> String {
        format!("{}/code", self.0)
    }

    pub fn environments(self) -> String {
        self.code() + "/environments"
    }

    pub fn data(self) -> String {
        format!("{}/data", self.0)
    }

    pub fn hiera_config(self) -> String {
        self.data() + "/hiera.yaml"
    }

    pub fn state(self) -> String {
        format!("{}/state", self.0)
    }

    pub fn vardir(self) -> String {
        self.state() + "/puppet"
    }

    /// Its directories, parents first, with their permission bits.
    pub fn directories(self) -> impl Iterator<Item = (String, u32)> {
        let public = [self.0.to_owned(), self.code(), self.environments()].map(|path| (path, 0o755));
        public.into_iter().chain([self.data(), self.state(), self.vardir()].map(|path| (path, 0o700)))
    }
}
