//! What a pool needs a person for.

use linuxaid_core::observed::Pool;
use linuxaid_core::status::{NodeRow, Regression};

use super::{Phase, Tone, count, some_of};

/// How many nodes an alarm names, or shows the evidence of.
const NAMED: usize = 3;

/// Something about a pool that needs a person.
pub struct Alarm<'a> {
    pub tone: Tone,
    pub pool: String,
    pub text: String,
    /// The broken nodes whose changes and errors are shown.
    pub evidence: Vec<&'a Regression>,
    /// The command that helps.
    pub command: Option<String>,
}

impl<'a> Alarm<'a> {
    /// What holds a pool's rollout back.
    pub fn hold(name: &str, pool: &Pool) -> Option<Self> {
        let phase = Phase::of(pool);
        if pool.status.is_held() {
            Some(Self::new(name, phase.tone, phase.message, None))
        } else {
            let resume = Some(format!("resume --pool {name}"));
            (pool.spec.paused || pool.status.paused).then(|| Self::new(name, Tone::Warning, "It is paused.", resume))
        }
    }

    /// The same, with what the rollout did to this node. The node's later runs do not overwrite that.
    pub fn hold_of_node(name: &str, pool: &'a Pool, node: &str) -> Option<Self> {
        let evidence = with_evidence(pool).filter(|regression| regression.node == node).collect();
        Some(Self { evidence, ..Self::hold(name, pool)? })
    }

    /// What holds a pool's rollout back, and who can log in there but should not.
    pub fn all(name: &str, pool: &'a Pool, rows: &[NodeRow]) -> Vec<Self> {
        let evidence = with_evidence(pool).take(NAMED).collect();
        let mut alarms = Vec::from_iter(Self::hold(name, pool).map(|hold| Self { evidence, ..hold }));
        let mut raise = |total: u32, names: &[String], tone, text: &str, command| {
            if total > 0 {
                let total = total as usize;
                let nodes = if names.is_empty() { count(total, "node") } else { some_of(names, total, NAMED) };
                alarms.push(Self::new(name, tone, &format!("{text} on {nodes}."), command));
            }
        };
        let access = || Some(format!("access --pool {name}"));
        let first_or_access = |names: &[String]| names.first().map(|node| format!("status {node}")).or_else(access);
        if let Some(keys) = &pool.status.revocation {
            raise(keys.remaining, &keys.remaining_on, Tone::Bad, "A revoked key still works", access());
            raise(keys.unconfirmed, &keys.unconfirmed_on, Tone::Warning, "Revoked keys are not confirmed gone", None);
            let text = "Revoked keys are in no key file, but may get in another way";
            raise(keys.other_way, &keys.other_way_on, Tone::Warning, text, first_or_access(&keys.other_way_on));
        }
        let counts = pool.status.counts;
        let with_new_access = rows.iter().filter(|row| row.pool == name && row.new_access > 0);
        let names: Vec<_> = with_new_access.take(NAMED).map(|row| row.name.clone()).collect();
        let text = "A key, password or sudo right that the data does not give has appeared";
        raise(counts.with_new_access, &names, Tone::Bad, text, first_or_access(&names));
        let text = "An account that left the data waits for a rollout to lock it, and can still log in";
        raise(counts.with_abandoned_accounts, &[], Tone::Warning, text, access());
        alarms
    }

    fn new(pool: &str, tone: Tone, text: &str, command: Option<String>) -> Self {
        let command = command.map(|command| format!("kubectl linuxaid {command}"));
        Self { tone, pool: pool.to_owned(), text: text.to_owned(), evidence: Vec::new(), command }
    }
}

fn with_evidence(pool: &Pool) -> impl Iterator<Item = &Regression> {
    pool.status.regressions.iter().filter(|regression| !regression.evidence.is_empty())
}
