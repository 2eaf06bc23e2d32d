//! The environment of Puppet and of package managers: proxies, CA certificates, and no questions or restarts.

use std::collections::BTreeMap;

use super::paths::{APT_CONFIG, CA_BUNDLE};
use crate::model::{inputs::Network, reason::Problem};
use crate::ports::host::{HostFile, NodeHost, ROOT};
use crate::run::package_lock;

/// Where Debian, Red Hat and SUSE keep the certificates that the host trusts.
const HOST_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"];

/// Writes the files that the variables name, and returns the variables.
pub(super) async fn prepare(host: &dyn NodeHost, network: &Network) -> Result<BTreeMap<String, String>, Problem> {
    let mut variables = vec![
        ("HOME", "/root"),
        ("LANG", "C.UTF-8"),
        ("APT_CONFIG", APT_CONFIG),
        ("DEBIAN_FRONTEND", "noninteractive"),
        // needrestart would restart containerd and kubelet after an install.
        ("NEEDRESTART_SUSPEND", "1"),
    ];
    for (names, value) in [
        (["http_proxy", "HTTP_PROXY"], &network.http_proxy),
        (["https_proxy", "HTTPS_PROXY"], &network.https_proxy),
        (["no_proxy", "NO_PROXY"], &network.no_proxy),
    ] {
        variables.extend(value.iter().flat_map(|value| names.map(|name| (name, value.as_str()))));
    }
    let wait = package_lock::WAIT.as_secs().to_string();
    variables.push(("ZYPP_LOCK_TIMEOUT", &wait));
    let mut apt = format!("DPkg::Lock::Timeout \"{wait}\";\n");
    if let Some(extra) = &network.ca_bundle {
        host.write(CA_BUNDLE, &HostFile::public(format!("{}\n{extra}\n", host_bundle(host).await?))).await?;
        variables.extend(["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"].map(|name| (name, CA_BUNDLE)));
        apt += &format!("Acquire::https::CaInfo \"{CA_BUNDLE}\";\n");
    } else {
        host.remove(CA_BUNDLE).await?;
    }
    host.write(APT_CONFIG, &HostFile::public(apt)).await?;
    Ok(variables.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}

async fn host_bundle(host: &dyn NodeHost) -> Result<String, Problem> {
    for path in HOST_BUNDLES {
        if let Some(file) = host.read(path, ROOT).await? {
            return Ok(file.text().into_owned());
        }
    }
    Ok(String::new())
}
