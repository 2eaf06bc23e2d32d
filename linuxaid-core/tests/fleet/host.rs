//! A machine, and what a run does to it.
//!
//! The Hiera data decides: `motd` is the one thing that is managed, `keys` are let in, `fail` fails every run, and
//! `kill` stops kubelet when enforced.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use linuxaid_core::assignment::{Briefing, Mode};
use linuxaid_core::outcome::{AccessSummary, Change, Outcome, Summary};
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::{hash::ShortHash, inputs::RunInputs, inventory::Inventory, names::Fingerprint, ssh_key};

pub struct Host {
    /// Whether kubelet works.
    pub is_up: bool,
    pub run_time: SignedDuration,
    /// What every run here ends with.
    pub fault: Option<Reason>,
    pub motd: String,
    pub keys: BTreeSet<Fingerprint>,
    /// Keys that a run was told to remove.
    pub revoked: BTreeSet<Fingerprint>,
}

impl Default for Host {
    fn default() -> Self {
        let (motd, keys, revoked) = Default::default();
        Self { is_up: true, run_time: SignedDuration::from_secs(10), fault: None, motd, keys, revoked }
    }
}

impl Host {
    pub fn run(&mut self, briefing: &Briefing, inputs: &RunInputs) -> Outcome {
        let mut outcome = match self.fault.or(inputs.data.contains_key("fail").then_some(Reason::CompileError)) {
            Some(reason) => Problem::new(reason, "Puppet says no.").into(),
            None => self.apply(briefing.mode, inputs),
        };
        let revoked = &inputs.overlay.revoked_keys;
        if briefing.remove_revoked_keys {
            self.keys.retain(|key| !revoked.contains(key));
            self.revoked.extend(revoked.iter().cloned());
        }
        let revoked_keys = self.keys.intersection(revoked).count() as u32;
        outcome.summary.access =
            Some(AccessSummary { hash: ShortHash::of(&self.keys), revoked_keys, ..Default::default() });
        outcome.access = Some(Inventory::default());
        outcome
    }

    fn apply(&mut self, mode: Mode, inputs: &RunInputs) -> Outcome {
        let motd = motd(inputs);
        let change =
            Change { resource: "File[motd]".into(), from: self.motd.clone(), to: motd.clone(), ..Change::default() };
        let mut outcome = Outcome { summary: Summary::default(), findings: Default::default(), access: None };
        if self.motd != motd {
            outcome.summary.changes = 1;
            outcome.summary.change_set = Some(ShortHash::of(&change));
            outcome.summary.touched = mode == Mode::Enforce;
            outcome.findings.changes.push(change);
        }
        if mode == Mode::Enforce {
            self.motd = motd;
            let keys = inputs.data.get("keys").map(ToString::to_string).unwrap_or_default();
            self.keys.extend(ssh_key::find_all(&keys));
            assert!(self.keys.is_disjoint(&self.revoked), "a run put a revoked key back");
        }
        outcome
    }
}

pub fn motd(inputs: &RunInputs) -> String {
    inputs.data.get("motd").and_then(|motd| motd.as_str()).unwrap_or_default().to_owned()
}
