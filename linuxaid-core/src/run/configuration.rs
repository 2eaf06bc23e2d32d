//! The server-less puppet.conf that a run uses in place of the host's.

use std::collections::BTreeMap;

use super::paths::{CA_BUNDLE, CODE, ENVIRONMENTS, HIERA_CONFIG, SSL, VARDIR};
use crate::inputs::RunInputs;

/// `classifier` is the command of the node classifier.
pub(super) fn render(inputs: &RunInputs, classifier: Option<String>) -> String {
    let RunInputs { program, overlay, .. } = inputs;
    let mut settings = BTreeMap::from([
        ("logdir", "$vardir/log"),
        ("publicdir", "$vardir/public"),
        ("rundir", "$vardir/run"),
        // Puppet would open the private key to its group.
        ("manage_internal_file_permissions", "false"),
    ]);
    settings.extend(overlay.network.ca_bundle.as_ref().map(|_| ("ssl_trust_store", CA_BUNDLE)));
    settings.extend(program.settings.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    settings.extend([
        ("certname", program.certname.as_str()),
        ("codedir", CODE),
        ("environment", program.environment.as_str()),
        ("environmentpath", ENVIRONMENTS),
        ("hiera_config", HIERA_CONFIG),
        ("reports", "none"),
        ("show_diff", if overlay.show_diff { "true" } else { "false" }),
        ("ssldir", SSL),
        ("vardir", VARDIR),
    ]);
    if let Some(command) = &classifier {
        settings.extend([("node_terminus", "exec"), ("external_nodes", command)]);
    }
    settings.iter().fold("[main]\n".to_owned(), |text, (name, value)| text + name + " = " + value + "\n")
}
