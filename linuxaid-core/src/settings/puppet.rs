//! The values that say how Puppet runs.

use std::collections::BTreeMap;

use crate::model::invalid::{Invalid, child};
use crate::settings::values::form::PuppetValues;

/// Settings that a run relies on, or that would let a part of the catalog pass for the whole; each with what to use instead.
const OWNED: &[(&str, &str)] = &[
    ("noop", "use enforce"),
    ("certname node_name_value node_name_fact", "use certname"),
    ("environment", "use openvoxEnvironment"),
    ("node_terminus external_nodes", "use puppet.enc"),
    ("show_diff", "use puppet.showDiff"),
    ("runinterval splay splaylimit", "use interval"),
    ("runtimeout", "use agentJob.activeDeadlineSeconds"),
    ("http_proxy_host http_proxy_port http_proxy_user http_proxy_password no_proxy", "use proxy"),
    ("server server_list ca_server report_server use_srv_records", "runs use no server"),
    (
        "tags skip_tags use_cached_catalog catalog_terminus catalog_cache_terminus code",
        "every run applies the whole catalog",
    ),
    ("report reports lastrunreport lastrunfile logdest log_level color", "the agent reads Puppet's report and log"),
    (
        "config confdir codedir vardir ssldir statedir environmentpath hiera_config",
        "the agent lays out the node's files",
    ),
    ("data_binding_terminus", "the values reach Puppet through Hiera"),
];

pub(super) fn settings(puppet: &PuppetValues, invalid: &mut Invalid) -> BTreeMap<String, String> {
    for (name, value) in &puppet.settings {
        let path = child("puppet.settings", name);
        if name.is_empty() || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
            invalid.add(&path, "is not the name of a Puppet setting, such as strict_variables");
        } else if let Some((_, advice)) = OWNED.iter().find(|(names, _)| names.split(' ').any(|owned| owned == name)) {
            invalid.add(&path, format!("cannot be set here: {advice}"));
        } else if value.0.trim().contains(char::is_control) {
            invalid.add(&path, "must be one line");
        }
    }
    puppet.settings.iter().map(|(name, value)| (name.clone(), value.0.trim().to_owned())).collect()
}

/// The node classifier, as in [`crate::model::inputs::Program::enc`].
pub(super) fn classifier(puppet: &PuppetValues, invalid: &mut Invalid) -> Option<String> {
    let path = match puppet.enc.as_str() {
        "" => return None,
        "none" => return Some(String::new()),
        path => path.strip_prefix("./").unwrap_or(path),
    };
    let is_plain = |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if !path.split('/').all(|part| !matches!(part, "" | "." | "..") && is_plain(part)) {
        invalid.add("puppet.enc", format!("{path:?} is not a path inside the control repo, such as bin/enc.rb"));
    }
    Some(path.to_owned())
}

/// The references in `keep`, as Puppet's reports spell them: `user['bob']` is `User[bob]`.
pub(super) fn kept_resources(references: &[String], invalid: &mut Invalid) -> Vec<String> {
    let read = |text: &str| {
        let (kind, title) = text.trim().strip_suffix(']')?.split_once('[')?;
        let unquoted = ['"', '\''].iter().find_map(|quote| title.strip_prefix(*quote)?.strip_suffix(*quote));
        let title = unquoted.unwrap_or(title);
        let is_word =
            |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let capital = |part: &str| is_word(part).then(|| part[..1].to_uppercase() + &part[1..].to_lowercase());
        let kind = kind.split("::").map(capital).collect::<Option<Vec<_>>>()?.join("::");
        (!title.is_empty()).then(|| format!("{kind}[{title}]"))
    };
    let advice = "is not a resource: write its type and title, as in User[bob] or File[/etc/motd.d/*]";
    let each = references.iter().enumerate();
    let kept = each.filter_map(|(index, text)| invalid.take(&format!("keep[{index}]"), read(text).ok_or(advice)));
    Vec::from_iter(kept.collect::<std::collections::BTreeSet<_>>())
}
