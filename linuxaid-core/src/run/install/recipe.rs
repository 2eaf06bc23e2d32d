//! The files and commands with which each package manager installs the agent.

use crate::run::{os::Platform, paths::CA_BUNDLE};
use crate::{model::inputs::Overlay, ports::host::HostFile};

/// Holds the repository's definition, key and cache for the length of an install.
pub(super) const WORKSPACE: &str = "/var/cache/linuxaid-agents";
const PACKAGE: &str = "openvox-agent";
const COLLECTION: &str = "openvox8";

pub(super) struct Recipe<'a> {
    pub platform: &'a Platform,
    pub overlay: &'a Overlay,
    pub has_dnf: bool,
}

/// What to make, write and run, in that order.
pub(super) struct Steps {
    pub directories: Vec<String>,
    pub files: Vec<(String, HostFile)>,
    pub commands: Vec<Vec<String>>,
}

impl Recipe<'_> {
    /// The signing key, or its URL.
    pub fn key(&self) -> String {
        let usual = if self.is_apt() { "openvox-keyring.gpg" } else { "GPG-KEY-openvox.pub" };
        self.overlay.openvox.signing_key.clone().unwrap_or_else(|| format!("{}/{usual}", self.repository()))
    }

    pub fn download(&self, url: &str, path: &str) -> Vec<String> {
        if self.is_apt() {
            command("/usr/lib/apt/apt-helper -o APT::Sandbox::User=root download-file", [url, path])
        } else {
            command("curl --fail --silent --show-error --location --proto-redir =https --output", [path, "--url", url])
        }
    }

    /// The agent requires tar, which minimal rpm systems lack and only their own repositories have.
    pub fn install_tar(&self) -> Option<Vec<String>> {
        match self.platform {
            Platform::Apt(_) => None,
            Platform::EnterpriseLinux(_) => Some(command(&self.dnf(), ["install", "tar"])),
            Platform::Sles(_) => Some(command("zypper --non-interactive install --no-recommends", ["tar"])),
        }
    }

    pub fn steps(&self, key: HostFile) -> Steps {
        match self.platform {
            Platform::Apt(suite) => self.apt(key, suite),
            Platform::EnterpriseLinux(major) => {
                let options = format!("--setopt=reposdir={WORKSPACE}/repos --setopt=cachedir={WORKSPACE}/cache");
                // A plugin can add the host's other repositories.
                let only_ours = format!("--disablerepo=* --enablerepo={COLLECTION}");
                let install = format!("{} {options} {only_ours} install", self.dnf());
                let install = command(&install, [&self.package('-', "")]);
                self.rpm(key, &format!("el/{major}"), "gpgcheck=1\nskip_if_unavailable=0", vec![install])
            }
            Platform::Sles(major) => {
                let options = format!("--reposd-dir {WORKSPACE}/repos --cache-dir {WORKSPACE}/cache");
                let zypper = format!("zypper --non-interactive {options}");
                // An install that refreshes would also ask the host's services for their repositories.
                let install = format!("{zypper} --no-refresh install --no-recommends --from {COLLECTION}");
                let commands = vec![
                    command("rpm --import", [&format!("{WORKSPACE}/key.asc")]),
                    command(&zypper, ["refresh", COLLECTION]),
                    command(&install, [&self.package('=', "")]),
                ];
                self.rpm(key, &format!("sles/{major}"), "gpgcheck=1\nrepo_gpgcheck=0\npkg_gpgcheck=1", commands)
            }
        }
    }

    fn apt(&self, key: HostFile, suite: &str) -> Steps {
        // apt goes by the extension.
        let key_path = format!("{WORKSPACE}/key.{}", if key.text().contains("-----BEGIN PGP") { "asc" } else { "gpg" });
        let source = format!("deb [signed-by={key_path}] {} {suite} {COLLECTION}\n", self.repository());
        let options = [
            format!("Dir::Etc::SourceList={WORKSPACE}/sources.list"),
            format!("Dir::Etc::SourceParts={WORKSPACE}/none"),
            format!("Dir::State::Lists={WORKSPACE}/lists"),
            format!("Dir::Cache={WORKSPACE}"),
            "Acquire::AllowInsecureRepositories=false".to_owned(),
            "APT::Get::AllowUnauthenticated=false".to_owned(),
            "APT::Update::Error-Mode=any".to_owned(),
            "DPkg::Lock::Timeout=0".to_owned(),
            "DPkg::Options::=--force-confold".to_owned(),
        ];
        let apt = format!("apt-get -q -y -o {}", options.join(" -o "));
        let install = format!("{apt} install --no-install-recommends --no-remove");
        Steps {
            directories: ["none", "lists/partial", "archives/partial"].map(|name| format!("{WORKSPACE}/{name}")).into(),
            files: vec![(key_path, key), (format!("{WORKSPACE}/sources.list"), HostFile::public(source))],
            commands: vec![command(&apt, ["update"]), command(&install, [&self.package('=', "-*")])],
        }
    }

    fn rpm(&self, key: HostFile, directory: &str, checks: &str, commands: Vec<Vec<String>>) -> Steps {
        let mut definition = format!(
            "[{COLLECTION}]\nname=OpenVox\nbaseurl={}/{COLLECTION}/{directory}/$basearch\nenabled=1\n\
             gpgkey=file://{WORKSPACE}/key.asc\n{checks}\n",
            self.repository()
        );
        if self.overlay.network.ca_bundle.is_some() {
            definition += &format!("sslcacert={CA_BUNDLE}\n");
        }
        let definition = (format!("{WORKSPACE}/repos/openvox.repo"), HostFile::public(definition));
        Steps { directories: Vec::new(), files: vec![(format!("{WORKSPACE}/key.asc"), key), definition], commands }
    }

    /// The package with its version; `any_release` follows a version that names no release.
    fn package(&self, separator: char, any_release: &str) -> String {
        match &self.overlay.openvox.version {
            Some(version) if version.contains('-') => format!("{PACKAGE}{separator}{version}"),
            Some(version) => format!("{PACKAGE}{separator}{version}{any_release}"),
            None => PACKAGE.to_owned(),
        }
    }

    fn dnf(&self) -> String {
        format!("{} -y --setopt=exit_on_lock=1", if self.has_dnf { "dnf" } else { "yum" })
    }

    fn repository(&self) -> &str {
        let usual = if self.is_apt() { "https://apt.voxpupuli.org" } else { "https://yum.voxpupuli.org" };
        self.overlay.openvox.repository.as_deref().unwrap_or(usual).trim_end_matches('/')
    }

    fn is_apt(&self) -> bool {
        matches!(self.platform, Platform::Apt(_))
    }
}

/// Our own words, split at spaces, then arguments that stay whole.
fn command<const N: usize>(words: &str, arguments: [&str; N]) -> Vec<String> {
    words.split(' ').chain(arguments).map(str::to_owned).collect()
}
