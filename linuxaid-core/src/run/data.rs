//! What Puppet is told: the Hiera data as its global layer, the keys that decrypt it, and the `kubernetes` fact.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::paths::{EYAML_KEYS, Layout};
use super::{Task, missing};
use crate::hiera::{self, environment};
use crate::model::reason::{Problem, Reason};
use crate::ports::host::{HostFile, NodeHost};

pub(super) const EYAML_KEY: &str = "private_key.pkcs7.pem";
const EYAML_CERTIFICATE: &str = "public_key.pkcs7.pem";
/// Keys that are in the data without the user's doing, or that Hiera reads itself.
const NOT_THE_USERS: [&str; 3] = [environment::HIERA_KEY, "monitor::enable", "lookup_options"];

pub(super) async fn install_eyaml_keys(
    host: &dyn NodeHost,
    Task { inputs, secrets, .. }: &Task,
) -> Result<(), Problem> {
    if let Some(name) = &inputs.overlay.secrets.eyaml {
        for key in [EYAML_KEY, EYAML_CERTIFICATE] {
            let pem = secrets.eyaml.get(key).ok_or_else(|| missing("puppet.eyamlSecretName", name, key))?;
            host.write(&format!("{EYAML_KEYS}/{key}"), &HostFile::private(pem.clone())).await?;
        }
    }
    Ok(())
}

pub(super) async fn write(
    host: &dyn NodeHost,
    layout: Layout<'_>,
    Task { briefing, inputs, .. }: &Task,
) -> Result<(), Problem> {
    let data = hiera::to_file(&inputs.data);
    // Only encrypted data needs hiera-eyaml, which a distribution's Puppet may lack.
    let level = if data.contains("ENC[") {
        let (key, certificate) = (format!("{EYAML_KEYS}/{EYAML_KEY}"), format!("{EYAML_KEYS}/{EYAML_CERTIFICATE}"));
        if data.contains("ENC[PKCS7,") && !host.exists(&key).await? {
            let message = "The data has ENC[...] values, but the node has no eyaml keys. Set puppet.eyamlSecretName.";
            return Err(Problem::new(Reason::InvalidData, message));
        }
        format!("lookup_key: eyaml_lookup_key, options: {{pkcs7_private_key: {key}, pkcs7_public_key: {certificate}}}")
    } else {
        "data_hash: yaml_data".to_owned()
    };
    let config = format!("version: 5\nhierarchy:\n  - {{name: Helm values, datadir: ., path: values.json, {level}}}\n");
    host.write(&(layout.data() + "/values.json"), &HostFile::private(data)).await?;
    host.write(&layout.hiera_config(), &HostFile::private(config)).await?;

    let fact = json!({ "kubernetes": { "node": briefing.node, "pool": briefing.pool, "labels": briefing.labels } });
    host.write(&(layout.vardir() + "/facts.d/kubernetes.json"), &HostFile::private(fact.to_string())).await?;

    Ok(())
}

/// The user's top-level keys that Puppet never asked for.
pub(super) fn unused_keys(data: &Map<String, Value>, looked_up: &BTreeSet<String>) -> Vec<String> {
    data.keys().filter(|key| !looked_up.contains(*key) && !NOT_THE_USERS.contains(&key.as_str())).cloned().collect()
}
