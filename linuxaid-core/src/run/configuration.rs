//! The server-less puppet.conf that a run uses in place of the host's.

use std::collections::BTreeMap;

use super::paths::{CA_BUNDLE, Layout, SSL};
use crate::model::inputs::RunInputs;

/// `classifier` is the command of the node classifier.
pub(super) fn render(layout: Layout<'_>, inputs: &RunInputs, classifier: Option<String>) -> String {
    let RunInputs { program, overlay, .. } = inputs;
    let [code, environments, hiera_config, vardir] =
        [layout.code(), layout.environments(), layout.hiera_config(), layout.vardir()];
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
        ("codedir", &code),
        ("environment", program.environment.as_str()),
        ("environmentpath", &environments),
        ("hiera_config", &hiera_config),
        ("reports", "none"),
        ("show_diff", if overlay.show_diff { "true" } else { "false" }),
        ("ssldir", SSL),
        ("vardir", &vardir),
    ]);
    if let Some(command) = &classifier {
        settings.extend([("node_terminus", "exec"), ("external_nodes", command)]);
    }
    settings.iter().fold("[main]\n".to_owned(), |text, (name, value)| text + name + " = " + value + "\n")
}
