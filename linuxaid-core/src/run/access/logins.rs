//! A run's part in access: revoking keys around Puppet, and the inventory after it.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::revocation::{self, Removal, Sweep};
use super::{declared::Declared, look::Look, survey::Survey};
use crate::model::assignment::{Briefing, Mode};
use crate::model::{inputs::RunInputs, mask::Mask, names::Fingerprint, outcome::Outcome};
use crate::ports::host::{FileError, NodeHost};

/// Looks after a node's logins through one run. The host must be locked throughout.
pub struct Logins<'a> {
    host: &'a dyn NodeHost,
    revoked: &'a BTreeSet<Fingerprint>,
    removes: bool,
    started_at: Timestamp,
    declared: Declared,
    /// The host as it was found, if this run may change who can log in.
    pub before: Option<Look>,
    first_sweep: Sweep,
}

/// The host after Puppet.
pub struct Aftermath {
    pub look: Look,
    pub(super) declared: Declared,
    open_session: Option<String>,
}

impl<'a> Logins<'a> {
    /// Removes revoked keys, so that neither git nor Puppet can delay that.
    pub async fn before_puppet(
        host: &'a dyn NodeHost,
        briefing: &Briefing,
        inputs: &'a RunInputs,
        started_at: Timestamp,
    ) -> Self {
        let revoked = &inputs.overlay.revoked_keys;
        let removes = briefing.remove_revoked_keys && !revoked.is_empty();
        let declared = Declared::load(host).await.unwrap_or_default();
        let mut logins =
            Self { host, revoked, removes, started_at, declared, before: None, first_sweep: Sweep::default() };
        if removes || briefing.mode == Mode::Enforce {
            let mut survey = Survey::take(host).await;
            logins.before = Some(Look::take(&mut survey, &logins.declared, revoked).await);
            logins.first_sweep = revocation::sweep(&survey, &logins.to_remove().await).await;
        }
        logins
    }

    /// Stores what the inventory needs of this run's data, before Puppet can bring any of it to the host.
    pub async fn declare(&mut self, inputs: &RunInputs) -> Result<(), FileError> {
        let decrypted = std::mem::take(&mut self.declared.decrypted);
        self.declared = Declared { decrypted, ..Declared::new(&inputs.data, inputs.secret_strings.clone()) };
        self.declared.store(self.host).await
    }

    /// Stores what Puppet decrypted. A run that failed may not have come to all of it.
    pub async fn remember_decrypted(&mut self, mask: &Mask, outcome: &mut Outcome) {
        let mut decrypted = BTreeSet::from_iter(mask.learnt());
        decrypted.extend(self.declared.decrypted.iter().filter(|_| outcome.summary.problem.is_some()).cloned());
        if decrypted != self.declared.decrypted {
            self.declared.decrypted = decrypted;
            outcome
                .findings
                .warnings
                .extend(self.declared.store(self.host).await.err().map(|error| format!("{error}.")));
        }
    }

    /// Removes revoked keys that came back and looks at the host, however Puppet fared.
    pub async fn after_puppet(self, outcome: &mut Outcome) -> Aftermath {
        let mut survey = Survey::take(self.host).await;
        let again = revocation::sweep(&survey, &self.to_remove().await).await;
        let mut look = Look::take(&mut survey, &self.declared, self.revoked).await;
        if let Some(before) = &self.before {
            look.inventory.purged = before.inventory.purged_by(&look.inventory);
        }

        let warnings = &mut outcome.findings.warnings;
        warnings.extend(self.first_sweep.removals.iter().filter(|it| it.result.is_ok()).map(Removal::describe));
        warnings.extend(again.removals.iter().map(|removal| match removal {
            Removal { key, path, result: Ok(()) } if self.revoked.contains(key) => format!(
                "The revoked key {key} was in {path} after Puppet ran, and was removed. \
                 Take it out of the control repo or the data that puts it there."
            ),
            _ => removal.describe(),
        }));
        warnings.extend(self.first_sweep.notes.into_iter().filter(|note| !again.notes.contains(note)));
        warnings.extend(again.notes);
        Aftermath { look, declared: self.declared, open_session: again.open_session }
    }

    async fn to_remove(&self) -> BTreeSet<Fingerprint> {
        let mut keys = revocation::announced_since(self.host, self.started_at).await;
        keys.extend(self.revoked.iter().filter(|_| self.removes).cloned());
        keys
    }
}

impl Aftermath {
    /// Adds the inventory to `outcome`.
    pub fn report(self, outcome: &mut Outcome) {
        self.look.report(self.open_session, &self.declared, outcome);
    }
}
