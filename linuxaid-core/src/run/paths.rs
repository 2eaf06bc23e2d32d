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

pub(super) const CODE: &str = "/opt/obmondo/openvox/code";
pub(super) const DATA: &str = "/opt/obmondo/openvox/data";
pub(super) const HIERA_CONFIG: &str = "/opt/obmondo/openvox/data/hiera.yaml";
pub(super) const VARDIR: &str = "/opt/obmondo/openvox/state/puppet";
pub(crate) const MANAGED_ACCOUNTS: &str = "/opt/obmondo/openvox/state/managed-accounts";
pub(super) const SSL: &str = "/etc/puppetlabs/puppet/ssl";
pub(super) const EYAML_KEYS: &str = "/etc/puppetlabs/puppet/eyaml/keys";
/// LinuxAid puts files there and does not make it.
pub(super) const EXTERNAL_FACTS: &str = "/etc/puppetlabs/facter/facts.d";
pub(super) const CA_BUNDLE: &str = "/opt/obmondo/openvox/ca-bundle.pem";
pub(super) const APT_CONFIG: &str = "/opt/obmondo/openvox/apt.conf";
pub(super) const OPEN_SOURCE_MARKER: &str = "/etc/obmondo/opensource-mode";

/// The directories that every run needs, parents first, with their permission bits.
pub(super) const DIRECTORIES: [(&str, u32); 6] = [
    ("/opt/obmondo/openvox", 0o755),
    (CODE, 0o755),
    (ENVIRONMENTS, 0o755),
    (DATA, 0o700),
    (STATE, 0o700),
    (VARDIR, 0o700),
];
