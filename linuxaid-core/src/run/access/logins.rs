//! A run's part in access: revoking keys around Puppet, and the inventory after it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::scan::{self, Removal};
use crate::model::assignment::{Briefing, Mode};
use crate::model::inventory::{Inventory, Management};
use crate::model::outcome::{AccessSummary, Outcome};
use crate::model::{hash::ShortHash, inputs::RunInputs, names::Fingerprint};
use crate::ports::host::{FileError, HostFile, NodeHost, ROOT};
use crate::{hiera, run::paths::MANAGED_ACCOUNTS};

/// Looks after a node's logins through one run. The host must be locked throughout.
pub struct Logins<'a> {
    host: &'a dyn NodeHost,
    revoked: &'a BTreeSet<Fingerprint>,
    removes: bool,
    enforces: bool,
    /// The accounts in this run's data.
    named: BTreeSet<String>,
    /// The accounts that earlier runs enforced.
    remembered: Result<BTreeSet<String>, FileError>,
    removals: Vec<Removal>,
    notes: Vec<String>,
}

impl<'a> Logins<'a> {
    /// Removes revoked keys, so that neither git nor Puppet can delay that.
    pub async fn before_puppet(host: &'a dyn NodeHost, briefing: &Briefing, inputs: &'a RunInputs) -> Self {
        let revoked = &inputs.overlay.revoked_keys;
        let removes = briefing.remove_revoked_keys && !revoked.is_empty();
        let removals = if removes { scan::remove_revoked(host, revoked).await } else { Vec::new() };
        let mut notes = Vec::new();
        if removes {
            let accounts = super::accounts::read(&mut super::reader::Reader::new(host)).await;
            notes.extend(super::sessions::end_of_keys(host, &accounts, revoked).await.notes());
        }
        let users = inputs.data.get(hiera::USERS).and_then(Value::as_object);
        let named = users.into_iter().flat_map(|users| users.keys().cloned()).collect();
        let remembered = host.read(MANAGED_ACCOUNTS, ROOT).await;
        let remembered = remembered.map(|file| file.map(|file| file.text().lines().map(str::to_owned).collect()));
        let remembered = remembered.map(Option::unwrap_or_default);
        let enforces = briefing.mode == Mode::Enforce;
        let logins = Self { host, revoked, removes, enforces, named, remembered, removals, notes };
        // Puppet may outlive this pod. If the write fails, so does the one after Puppet, which reports it.
        let _ = logins.remember(enforces, |_| true).await;
        logins
    }

    /// Removes revoked keys that came back, and adds the inventory to `outcome`, however Puppet fared.
    pub async fn after_puppet(self, outcome: &mut Outcome) {
        let again = if self.removes { scan::remove_revoked(self.host, self.revoked).await } else { Vec::new() };
        let (inventory, incomplete) = scan::inventory(self.host, self.revoked, |name| self.management(name)).await;

        let warnings = &mut outcome.findings.warnings;
        warnings.extend(self.notes.iter().cloned());
        let gone = self.removals.iter().filter(|removal| removal.result.is_ok());
        warnings.extend(gone.map(|Removal { key, path, .. }| format!("Removed the revoked key {key} from {path}.")));
        warnings.extend(again.iter().map(|Removal { key, path, result }| match result {
            Ok(()) => format!(
                "The revoked key {key} was in {path} after Puppet ran, and was removed. \
                 Take it out of the control repo or encrypted data that puts it there."
            ),
            Err(error) => format!("The revoked key {key} could not be removed: {error}."),
        }));

        let applied = self.enforces && (outcome.summary.problem.is_none() || outcome.summary.touched);
        let can_log_in = |name: &str| incomplete || inventory.accounts.iter().any(|account| account.name == name);
        if let Err(error) = self.remember(applied, can_log_in).await {
            warnings.push(format!("Accounts that leave the data may go unnoticed: {error}."));
        }
        outcome.summary.access = Some(summarize(&inventory, incomplete));
        outcome.access = Some(inventory);
    }

    fn management(&self, name: &str) -> Management {
        match &self.remembered {
            _ if self.named.contains(name) => Management::Managed,
            Ok(remembered) if remembered.contains(name) => Management::Abandoned,
            _ => Management::Unmanaged,
        }
    }

    /// Stores the data's accounts if they were `applied`, and the earlier ones that are still named or can log in.
    async fn remember(&self, applied: bool, can_log_in: impl Fn(&str) -> bool) -> Result<(), FileError> {
        let remembered = self.remembered.as_ref().map_err(Clone::clone)?;
        let kept = remembered.iter().filter(|name| self.named.contains(*name) || can_log_in(name));
        let names: BTreeSet<_> = kept.chain(self.named.iter().filter(|_| applied)).collect();
        if names.is_empty() {
            return self.host.remove(MANAGED_ACCOUNTS).await;
        }
        let lines: String = names.into_iter().flat_map(|name| [name, "\n"]).collect();
        self.host.write(MANAGED_ACCOUNTS, &HostFile::private(lines)).await
    }
}

fn summarize(inventory: &Inventory, incomplete: bool) -> AccessSummary {
    let count = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
    let accounts = || inventory.accounts.iter();
    AccessSummary {
        hash: ShortHash::of(inventory),
        revoked_keys: count(accounts().flat_map(|account| &account.keys).filter(|key| key.revoked).count()),
        incomplete,
        abandoned_accounts: count(accounts().filter(|account| account.management == Management::Abandoned).count()),
    }
}
