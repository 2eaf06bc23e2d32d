//! Which operating system a node has, and where its Puppet agent is.

use super::ini;
use crate::model::reason::{Problem, Reason};
use crate::ports::host::{NodeHost, ROOT};
use crate::ports::puppet::Agent;

/// OpenVox's and Puppet's own packages, then a distribution's.
const AGENTS: [Agent; 2] = [
    Agent { ruby: "/opt/puppetlabs/puppet/bin/ruby", puppet: "/opt/puppetlabs/puppet/bin/puppet" },
    Agent { ruby: "/usr/bin/ruby", puppet: "/usr/bin/puppet" },
];

/// A node's operating system.
pub(super) struct System {
    name: String,
    platform: Option<Platform>,
}

/// A system for which OpenVox has packages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Platform {
    /// With its suite, such as `ubuntu24.04`.
    Apt(String),
    /// With its major release.
    EnterpriseLinux(String),
    /// With its major release.
    Sles(String),
}

impl System {
    /// Fails unless the system has systemd, and an agent or packages of one.
    pub async fn detect(host: &dyn NodeHost) -> Result<Self, Problem> {
        let release = match host.read("/etc/os-release", ROOT).await? {
            None => host.read("/usr/lib/os-release", ROOT).await?,
            file => file,
        };
        let system = Self::parse(&release.as_ref().map(|file| file.text()).unwrap_or_default());
        if !host.exists("/run/systemd/system").await? {
            return Err(system.unsupported("does not run systemd"));
        }
        if find_agent(host).await?.is_none() {
            system.platform()?;
        }
        Ok(system)
    }

    pub fn platform(&self) -> Result<&Platform, Problem> {
        self.platform.as_ref().ok_or_else(|| self.unsupported("has no Puppet agent, and none can be installed on it"))
    }

    fn parse(os_release: &str) -> Self {
        let field = |name| ini::get(os_release, &["main"], name);
        let version = field("VERSION_ID").filter(|text| text.chars().all(|c| c.is_ascii_digit() || c == '.'));
        // An image-based variant has its parent's id, but no package manager that can install anything.
        let is_immutable = field("VARIANT_ID") == Some("coreos") || field("OSTREE_VERSION").is_some();
        let platform = field("ID").zip(version).filter(|_| !is_immutable).and_then(|(id, version)| {
            let major = version.split('.').next()?.to_owned();
            match id {
                "ubuntu" => Some(Platform::Apt(format!("ubuntu{version}"))),
                "debian" => Some(Platform::Apt(format!("debian{major}"))),
                "rhel" | "centos" | "rocky" | "almalinux" | "ol" => Some(Platform::EnterpriseLinux(major)),
                "sles" | "sles_sap" => Some(Platform::Sles(major)),
                _ => None,
            }
        });
        let name = field("PRETTY_NAME").or(field("ID")).unwrap_or("A system without /etc/os-release");
        Self { name: name.to_owned(), platform }
    }

    fn unsupported(&self, why: &str) -> Problem {
        Problem::new(Reason::UnsupportedOs, format!("{} {why}. Leave the node out with nodeSelector.", self.name))
    }
}

pub(super) async fn find_agent(host: &dyn NodeHost) -> Result<Option<Agent>, Problem> {
    for agent in AGENTS {
        if host.exists(agent.puppet).await? && host.exists(agent.ruby).await? {
            return Ok(Some(agent));
        }
    }
    Ok(None)
}
