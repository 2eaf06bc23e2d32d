//! The values that apply to every revision.

use std::collections::BTreeSet;

use super::{check_name, url};
use crate::model::inputs::{Network, OpenVox, Overlay, SecretNames};
use crate::model::invalid::{Invalid, Remark};
use crate::model::{names::Fingerprint, ssh_key, text};
use crate::settings::values::form::{self, Values};

pub(super) fn read(values: &Values, invalid: &mut Invalid, warnings: &mut Vec<Remark>) -> Overlay {
    let repo = &values.control_repo;
    Overlay {
        secrets: SecretNames {
            git: secret_name("controlRepo.secretName", &repo.secret_name, invalid),
            client_certificate: secret_name(
                "obmondoClientCert.secretName",
                &values.obmondo_client_cert.secret_name,
                invalid,
            ),
            eyaml: secret_name("puppet.eyamlSecretName", &values.puppet.eyaml_secret_name, invalid),
        },
        known_hosts: known_hosts(&repo.known_hosts, invalid),
        allowed_signers: allowed_signers(&repo.allowed_signers, invalid),
        openvox: openvox(&values.openvox, invalid, warnings),
        network: network(values, invalid),
        show_diff: values.puppet.show_diff,
        public_ip_fact: values.puppet.public_ip_fact,
        revoked_keys: revoked_keys(&values.revoked_keys, invalid),
    }
}

fn revoked_keys(entries: &[String], invalid: &mut Invalid) -> BTreeSet<Fingerprint> {
    let entries = entries.iter().enumerate();
    entries
        .filter_map(|(index, key)| invalid.take(&format!("revokedKeys[{index}]"), ssh_key::fingerprint_of(key)))
        .collect()
}

fn secret_name(path: &str, name: &str, invalid: &mut Invalid) -> Option<String> {
    non_empty(name).inspect(|name| check_name(path, name, invalid))
}

fn known_hosts(text: &str, invalid: &mut Invalid) -> String {
    let text = text::decode(text.as_bytes());
    for (index, line) in text.lines().map(str::trim).enumerate() {
        // One host name, one type and one key, after a marker if any. Folded YAML would put several on one line.
        let keys = ssh_key::find_all(line).count();
        if !line.is_empty() && !line.starts_with('#') && (keys != 1 || line.split_whitespace().count() < 3) {
            let message = format!("line {} is not a host and its key: paste what `ssh-keyscan HOST` prints", index + 1);
            invalid.add("controlRepo.knownHosts", message);
        }
    }
    text.into_owned()
}

fn allowed_signers(keys: &[String], invalid: &mut Invalid) -> Vec<String> {
    for (index, key) in keys.iter().enumerate() {
        let path = format!("controlRepo.allowedSigners[{index}]");
        if invalid
            .take(&path, ssh_key::parse_line(key))
            .is_some_and(|line| !line.options.is_empty() || key.trim().contains('\n'))
        {
            invalid.add(&path, "must be one key, with nothing before its type");
        }
    }
    keys.iter().map(|key| key.trim().to_owned()).collect()
}

fn openvox(openvox: &form::OpenVoxValues, invalid: &mut Invalid, warnings: &mut Vec<Remark>) -> OpenVox {
    let version = non_empty(&openvox.version);
    if version.as_ref().is_some_and(|version| {
        !version.starts_with(|c: char| c.is_ascii_digit())
            || version.contains(|c: char| !c.is_ascii_alphanumeric() && !".+~:-_".contains(c))
    }) {
        invalid.add("openvox.version", format!("{:?} is not a package version, such as 8.28.1", openvox.version));
    }
    let signing_key = if openvox.signing_key.trim_start().starts_with("http") {
        url::web("openvox.signingKey", &openvox.signing_key, invalid)
    } else {
        armoured("openvox.signingKey", &openvox.signing_key, "PGP PUBLIC KEY BLOCK", invalid)
    };
    let repository = url::web("openvox.repository", &openvox.repository, invalid);
    // Nodes that have an agent never ask for the key.
    if openvox.install && signing_key.as_ref().or(repository.as_ref()).is_some_and(|url| url.starts_with("http://")) {
        let message = "no key is fetched over http://, so a node without an agent will fail: give the key itself";
        warnings.push(Remark::new("openvox.signingKey", message));
    }
    OpenVox { install: openvox.install, version, repository, signing_key }
}

fn network(values: &Values, invalid: &mut Invalid) -> Network {
    let hosts = values.proxy.no_proxy.split(|c: char| c == ',' || c.is_whitespace()).filter(|host| !host.is_empty());
    let no_proxy = hosts.collect::<Vec<_>>().join(",");
    if no_proxy.contains(|c: char| !c.is_ascii_alphanumeric() && !",.:/*-_[]".contains(c)) {
        invalid.add("proxy.noProxy", "must list hosts, domains and networks, as in git.example,.internal,10.0.0.0/8");
    }
    Network {
        http_proxy: url::web("proxy.http", &values.proxy.http, invalid),
        https_proxy: url::web("proxy.https", &values.proxy.https, invalid),
        no_proxy: non_empty(&no_proxy),
        ca_bundle: armoured("caBundle", &values.ca_bundle, "CERTIFICATE", invalid),
    }
}

/// Text between `-----BEGIN` and `-----END` lines, or none for empty text.
fn armoured(path: &str, text: &str, label: &str, invalid: &mut Invalid) -> Option<String> {
    let text = non_empty(text)?;
    let has_line = |edge| text.lines().any(|line| line.trim() == format!("-----{edge} {label}-----"));
    if text.contains("PRIVATE KEY") {
        invalid.add(path, "holds a private key, which anyone who can read ConfigMaps would see: give the public part");
    } else if !has_line("BEGIN") || !has_line("END") {
        invalid.add(path, format!("must have the lines from -----BEGIN {label}----- to its END, in a YAML `|` block"));
    }
    Some(text + "\n")
}

pub(super) fn non_empty(text: &str) -> Option<String> {
    // `--set-file` keeps the mark that an editor put at the start of a file.
    Some(text::decode(text.as_bytes()).trim().to_owned()).filter(|text| !text.is_empty())
}
