//! A machine, and what a run does to it.
//!
//! The Hiera data decides: `motd` is the one thing that is managed, `keys` are let in, `fail` is a compile error, and
//! `harm` is what enforcing it does to the machine.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use linuxaid_core::assignment::{Briefing, Mode};
use linuxaid_core::inventory::{Account, AuthorizedKey, Inventory};
use linuxaid_core::outcome::{AccessSummary, Change, Outcome, PuppetError};
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::{hash::ShortHash, inputs::RunInputs, names::Fingerprint, ssh_key};
use serde::{Deserialize, Serialize};

pub struct Host {
    /// Whether kubelet works.
    pub is_up: bool,
    /// How far its clock is ahead.
    pub skew: SignedDuration,
    pub run_time: SignedDuration,
    /// What every run here ends with, before it changes anything.
    pub fault: Option<Reason>,
    /// One resource fails here in every run, whatever the data.
    pub has_broken_resource: bool,
    pub motd: String,
    /// What the last data that was enforced does to it.
    pub harm: Option<Harm>,
    pub keys: BTreeSet<Fingerprint>,
    /// Keys that somebody added by hand.
    pub strange_keys: BTreeSet<Fingerprint>,
    pub other_way: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Harm {
    /// A resource fails.
    Failure,
    /// The check of logins fails.
    LockOut,
    /// The run's pod is killed, and the node stays Ready.
    KillsPod,
    /// Kubelet stops soon after the change, and soon after each start.
    Outage,
    /// The same, and the node is cordoned first.
    CordonedOutage,
    /// The Node is deleted soon after the change.
    Deletion,
    /// The machine reboots once, soon after the change.
    Reboot,
    /// Its disk fills.
    Pressure,
}

impl Default for Host {
    fn default() -> Self {
        let (skew, fault, has_broken_resource, motd, harm, keys, strange_keys, other_way) = Default::default();
        let run_time = SignedDuration::from_secs(10);
        Self { is_up: true, skew, run_time, fault, has_broken_resource, motd, harm, keys, strange_keys, other_way }
    }
}

impl Host {
    pub fn run(&mut self, briefing: &Briefing, inputs: &RunInputs) -> Outcome {
        let mut outcome = match self.fault.or(inputs.data.contains_key("fail").then_some(Reason::CompileError)) {
            Some(reason) => Problem::new(reason, "Puppet says no.").into(),
            None => self.apply(briefing.mode, inputs),
        };
        self.look(&inputs.overlay.revoked_keys, briefing.remove_revoked_keys, &mut outcome);
        outcome
    }

    /// Removes revoked keys if it is to, and takes the inventory.
    pub fn look(&mut self, revoked: &BTreeSet<Fingerprint>, removes: bool, outcome: &mut Outcome) {
        self.keys.retain(|key| !(removes && revoked.contains(key)));
        let revoked_keys = self.keys.intersection(revoked).count() as u32;
        let hash = ShortHash::of(&(&self.keys, &self.strange_keys));
        let keys = Vec::from_iter(self.strange_keys.iter().map(|key| AuthorizedKey::new(key.clone(), String::new())));
        let root = (!keys.is_empty()).then(|| Account { name: "root".into(), keys, ..Account::default() });
        outcome.summary.access = Some(AccessSummary { hash, revoked_keys, ..Default::default() });
        outcome.summary.other_way.clone_from(&self.other_way);
        outcome.access = Some(Inventory { accounts: Vec::from_iter(root), ..Inventory::default() });
    }

    pub fn let_in(&mut self, inputs: &RunInputs) {
        self.keys.extend(ssh_key::find_all(&inputs.data.get("keys").map(ToString::to_string).unwrap_or_default()));
    }

    fn apply(&mut self, mode: Mode, inputs: &RunInputs) -> Outcome {
        let (motd, harm, enforces) = (motd(inputs), harm(inputs), mode == Mode::Enforce);
        let change =
            Change { resource: "File[motd]".into(), from: self.motd.clone(), to: motd.clone(), ..Change::default() };
        let mut outcome = Outcome::default();
        if (&self.motd, self.harm) != (&motd, harm) {
            (outcome.summary.changes, outcome.summary.change_set) = (1, Some(ShortHash::of(&change)));
            outcome.findings.changes.push(change);
        }
        if enforces {
            (self.motd, self.harm) = (motd, harm);
            self.let_in(inputs);
        }
        let failed = [(self.has_broken_resource, "Exec[old]"), (enforces && harm == Some(Harm::Failure), "Exec[new]")];
        for (_, resource) in failed.into_iter().filter(|(fails, _)| *fails) {
            let error =
                PuppetError { message: "returned 1".into(), resource: Some(resource.into()), ..Default::default() };
            outcome.summary.problem = Some(Problem::new(Reason::ResourceFailed, error.to_string()));
            outcome.findings.errors.push(error);
        }
        if enforces && harm == Some(Harm::LockOut) {
            outcome.summary.problem = Some(Problem::new(Reason::CheckFailed, "logins: alice can no longer log in"));
        }
        outcome.summary.touched = enforces && (outcome.summary.changes > 0 || outcome.summary.problem.is_some());
        outcome
    }
}

pub fn motd(inputs: &RunInputs) -> String {
    inputs.data.get("motd").and_then(|motd| motd.as_str()).unwrap_or_default().to_owned()
}

pub fn harm(inputs: &RunInputs) -> Option<Harm> {
    inputs.data.get("harm").map(|harm| Harm::deserialize(harm).unwrap())
}
