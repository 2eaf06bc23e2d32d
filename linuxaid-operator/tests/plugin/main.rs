//! The plugin's binary and its dashboard, on made-up fleets in a real API server.

mod dashboard;
mod errors;
mod hostile;
mod news;
mod revocation;
mod steering;
mod views;

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use xtask::{
    loopback::ControlPlane,
    plugin::{Answer, Plugin},
};

fn plugin(kubeconfig: impl AsRef<Path>) -> Plugin {
    Plugin::new(env!("CARGO_BIN_EXE_kubectl-linuxaid"), kubeconfig)
}

/// Commands with all that they print, as a terminal would show them, but with `#` for each digit of an age.
fn transcript(plugin: &Plugin, lines: &[&str]) -> Result<String> {
    let mut text = String::new();
    for line in lines {
        let Answer { code, out, err } = plugin.run(line)?;
        text += &format!("$ kubectl linuxaid {line}\n{err}{out}[exit {code}]\n\n");
    }
    let is_age = |word: &str| {
        let digits = word.trim_end().strip_suffix(['m', 'h']).map(|number| number.replace('h', ""));
        digits.is_some_and(|digits| digits.parse::<u32>().is_ok())
    };
    let masked = |word: &str| word.replace(|c: char| c.is_ascii_digit() && is_age(word), "#");
    Ok(text.split_inclusive([' ', '\n']).map(masked).collect())
}

fn stop_operator(plane: &ControlPlane) -> Result<()> {
    plane.api.delete("leases/linuxaid-agents-operator")
}

/// Halts the small sample's pool, for what its rollout did to `worker-1`.
fn halt(plane: &ControlPlane, evidence: &[&str]) -> Result<()> {
    let message = "The rollout broke worker-1: it failed the check sshd.";
    let condition = |kind, status, reason| json!({ "type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": Timestamp::now() });
    let id = "0".repeat(12);
    let status = json!({
        "conditions": [condition("Progressing", "False", "Halted"), condition("Halted", "True", "Regression")],
        "regressions": [{ "node": "worker-1", "run": id, "inputs": id, "message": message, "evidence": evidence }],
    });
    plane.api.patch("poolrollouts/default/status", &json!({ "status": status })).map(drop)
}
