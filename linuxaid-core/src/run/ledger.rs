//! The ledger: what our enforcing runs put on a node, what was there before, and taking away what left the data.
//!
//! Between compiling and applying, Puppet waits while [`note::before`] records what its catalog is about to change. After
//! a run without a failure, [`plan`] compares the ledger with that catalog and with the node. Its steps follow from the
//! node's state, so a run that is cut short anywhere is finished by the next.

mod book;
mod declared;
mod files;
mod forecast;
mod managed;
mod note;
mod plan;
mod step;
mod sudoers;
#[cfg(test)]
mod tests;
mod users;

use std::{collections::BTreeSet, sync::OnceLock};

use async_trait::async_trait;

pub(super) use self::managed::{Managed, Source, managed};
use self::{book::Ledger, declared::Declared, users::Users};
use crate::model::outcome::{Outcome, PuppetError};
use crate::model::reason::{Problem, Reason};
use crate::model::{assignment::Mode, inputs::RunInputs};
use crate::ports::host::NodeHost;
use crate::ports::puppet::{Reviewer, catalog::Catalog};

/// Keeps the ledger through one run of Puppet. In report-only it works on a copy in memory.
pub(super) struct Keeper<'a> {
    host: &'a dyn NodeHost,
    inputs: &'a RunInputs,
    mode: Mode,
    reviewed: OnceLock<(Ledger, Declared)>,
}

/// What the rules look at.
#[derive(Clone, Copy)]
struct Scene<'a> {
    host: &'a dyn NodeHost,
    inputs: &'a RunInputs,
    mode: Mode,
    declared: &'a Declared,
    users: &'a Users,
}

impl<'a> Keeper<'a> {
    pub fn new(host: &'a dyn NodeHost, inputs: &'a RunInputs, mode: Mode) -> Self {
        Self { host, inputs, mode, reviewed: OnceLock::new() }
    }

    /// Takes away what left the data, or in report-only says what would go, unless `outcome` has a problem.
    ///
    /// What it adds to `outcome` is neither masked nor counted.
    pub async fn after_puppet(mut self, outcome: &mut Outcome) {
        let Some((ledger, declared)) = self.reviewed.take() else { return };
        let started = self.host.now();
        if let Err(problem) = self.settle(ledger, &declared, outcome).await {
            outcome.summary.problem.get_or_insert(problem);
        }
        tracing::info!("Settled the ledger in {} ms.", self.host.now().duration_since(started).as_millis());
    }

    async fn settle(&self, mut ledger: Ledger, declared: &Declared, outcome: &mut Outcome) -> Result<(), Problem> {
        let Self { host, inputs, mode, .. } = *self;
        let scene = Scene { host, inputs, mode, declared, users: &Users::read(host).await? };
        let (has_failed, findings) = (outcome.summary.problem.is_some(), &mut outcome.findings);
        if mode == Mode::Enforce {
            note::after(scene, &mut ledger, has_failed).await;
            ledger.store(host).await?;
        }
        if has_failed {
            return Ok(());
        }
        let steps = plan::steps(scene, &mut ledger).await?;
        if mode == Mode::Report {
            findings.changes.extend(steps.iter().flat_map(|step| step.changes.clone()));
            if !findings.changes.is_empty() {
                findings.access_changes = forecast::access_changes(scene, &steps).await;
            }
            return Ok(());
        }
        for step in steps {
            outcome.summary.touched = true;
            match step.take(host, &mut findings.warnings).await {
                Ok(()) => findings.changes.extend(step.changes),
                Err(message) => {
                    findings.errors.push(PuppetError { message, resource: Some(step.resource), ..Default::default() })
                }
            }
        }
        if let Some(error) = findings.errors.first() {
            return Err(Problem::new(
                Reason::ResourceFailed,
                format!("Taking away what left the data failed: {error}"),
            ));
        }
        ledger.store(host).await?;
        Ok(managed::store_enforced(host, Managed::of(scene, &ledger)).await?)
    }
}

#[async_trait]
impl Reviewer for Keeper<'_> {
    async fn review(&self, catalog: &Catalog) -> Result<BTreeSet<String>, Problem> {
        let Self { host, inputs, mode, .. } = *self;
        let (users, (mut ledger, earlier)) = (Users::read(host).await?, Ledger::load(host).await?);
        let declared = Declared::new(catalog, &ledger, &users);
        let scene = Scene { host, inputs, mode, declared: &declared, users: &users };
        note::before(scene, &mut ledger, &earlier).await?;
        if mode == Mode::Enforce {
            ledger.store(host).await?;
        }
        managed::store_pending(host, Managed::of(scene, &ledger)).await?;
        let skipped = declared.skipped.clone();
        self.reviewed.get_or_init(|| (ledger, declared));
        Ok(skipped)
    }
}
