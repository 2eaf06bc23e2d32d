//! What harmful changes do to the machines, and the world's own record of it. The operator has no part in this.

use jiff::{SignedDuration, Timestamp};
use linuxaid_core::{hash::ShortHash, observed::Kind, reason::Reason};

use crate::host::{self, Harm};
use crate::world::World;

/// From the end of a run, or the start of kubelet, until the harm shows.
const FUSE: SignedDuration = SignedDuration::from_secs(47);

/// A machine on which a flawed change was enforced.
#[derive(Debug)]
pub struct Victim {
    pub node: String,
    /// The index of the run.
    pub run: usize,
    /// When the harm first showed in the cluster.
    pub shown_at: Option<Timestamp>,
    /// It vanished, or its run's result did, before the operator could tell.
    pub gave_no_verdict: bool,
    /// A run of other data has undone the harm.
    pub is_healed: bool,
    /// Its machine has left the pool.
    pub is_gone: bool,
}

impl World {
    /// Takes note of an enforcing run that has just begun.
    pub fn note_enforced(&mut self, index: usize) {
        let run = &self.runs[index];
        let (node, outcome) = (run.node().to_owned(), &run.outcome.as_ref().unwrap().summary);
        let does_not_compile = outcome.problem.as_ref().is_some_and(|it| it.reason == Reason::CompileError);
        if self.hosts[&node].fault.is_some() {
            return;
        }
        let harm = host::harm(&run.inputs);
        if harm.is_none() && !does_not_compile {
            self.victims.retain(|it| it.node != node || it.is_gone || it.shown_at.is_some());
            self.victims.iter_mut().filter(|it| it.node == node && !it.is_gone).for_each(|it| it.is_healed = true);
            self.fuses.retain(|(_, other)| *other != node);
            return self.edit_conditions(&node, &[]);
        }
        let is_in_result = does_not_compile || matches!(harm, Some(Harm::Failure | Harm::LockOut | Harm::KillsPod));
        let shown_at = is_in_result.then(|| self.now + self.hosts[&node].run_time);
        let seen = self.node(&node).unwrap_or_default();
        match (is_in_result, outcome.changes) {
            (true, _) => {}
            // Nothing new befalls it.
            (false, 0) => return,
            // The pressure was there already, and the new data has replaced that of any other flaw.
            _ if harm == Some(Harm::Pressure) && !seen.bad_conditions.is_empty() => {
                let earlier = self.victims.iter_mut().filter(|it| it.node == node && !it.is_gone);
                return earlier.for_each(|it| it.is_healed |= host::harm(&self.runs[it.run].inputs) != harm);
            }
            (false, _) => self.fuses.push((self.now + self.hosts[&node].run_time + FUSE, node.clone())),
        }
        // A Job that was meant for an earlier Node of this name, which has vanished.
        let uid = self.cluster.state().get(Kind::Node, &node).map(|it| ShortHash::of_bytes(&it.uid));
        let is_for_another = uid != Some(self.runs[index].job.assignment.node.0);
        // Or for a pool that the node had left before the operator could see so.
        let has_left = seen.labels.get("gpu").is_some() && self.runs[index].job.briefing.pool.as_str() == "default";
        let gave_no_verdict = harm == Some(Harm::KillsPod) || !seen.taints.is_empty() || is_for_another || has_left;
        self.victims.push(Victim { node, run: index, shown_at, gave_no_verdict, is_healed: false, is_gone: false });
    }

    /// Lets the harm show whose time has come.
    pub fn burn_fuses(&mut self) {
        let now = self.now;
        for (_, node) in Vec::from_iter(self.fuses.extract_if(.., |(time, _)| *time <= now)) {
            let Some(harm) = self.hosts.get(&node).and_then(|host| host.harm) else { continue };
            self.victims
                .iter_mut()
                .filter(|it| it.node == node && !it.is_gone)
                .for_each(|it| _ = it.shown_at.get_or_insert(now));
            match harm {
                Harm::Outage => self.set_ready(&node, false),
                Harm::CordonedOutage => {
                    self.edit_node(&node, |node| node.unschedulable = true);
                    self.set_ready(&node, false);
                }
                Harm::Deletion => self.delete_node(&node),
                Harm::Reboot => self.reboot(&node),
                Harm::Pressure => self.edit_conditions(&node, &["DiskPressure"]),
                Harm::Failure | Harm::LockOut | Harm::KillsPod => {}
            }
        }
    }

    /// Kubelet has started again.
    pub fn light_fuse_again(&mut self, node: &str) {
        if matches!(self.hosts[node].harm, Some(Harm::Outage | Harm::CordonedOutage)) {
            self.fuses.push((self.now + FUSE, node.to_owned()));
        }
    }

    /// Something took a node, or the result of its run, out of the operator's sight.
    ///
    /// That is no verdict, unless the harm had shown for so long that an operator in good health must have seen it.
    pub fn lose_sight_of(&mut self, node: &str, is_gone: bool) {
        let (now, impaired_at) = (self.now, self.impaired_at);
        for victim in self.victims.iter_mut().filter(|it| it.node == node && !it.is_gone) {
            let seen_by = victim.shown_at.map(|time| time.max(impaired_at) + SignedDuration::from_secs(35));
            victim.gave_no_verdict |= seen_by.is_none_or(|time| now < time);
            victim.is_gone = is_gone;
        }
    }

    fn edit_conditions(&mut self, node: &str, bad: &[&str]) {
        if self.node(node).is_some_and(|node| node.bad_conditions != bad) {
            self.edit_node(node, |node| node.bad_conditions = bad.iter().map(|&it| it.to_owned()).collect());
        }
    }
}
