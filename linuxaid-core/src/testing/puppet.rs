//! A Puppet that keeps a list of what differs.

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard},
};

use async_trait::async_trait;

use crate::model::{assignment::Mode, outcome::Change, reason::Problem};
use crate::ports::host::Exit;
use crate::ports::puppet::report::{LogEntry, ResourceEvent, TransactionReport};
use crate::ports::puppet::{AnyReviewer, Applied, Apply, Puppet, Trace, catalog::Catalog};

/// A [`Puppet`] that reports its drift until an enforcing run corrects it.
#[derive(Default)]
pub struct FakePuppet {
    state: Mutex<PuppetState>,
}

/// Everything about a [`FakePuppet`] that a test can set or look at.
#[derive(Default)]
pub struct PuppetState {
    /// What differs from the data.
    pub drift: Vec<Change>,
    /// What it compiles.
    pub catalog: Catalog,
    /// What eyaml decrypts.
    pub decrypted: Vec<String>,
    /// While this is set, no catalog compiles.
    pub compile_error: Option<String>,
    /// The Hiera keys that the code asks for.
    pub looked_up: Option<BTreeSet<String>>,
    /// How it comes to its catalog.
    pub trace: Option<Trace>,
    /// The errors that it logs in a good run, as facts do.
    pub errors: Vec<LogEntry>,
    /// The next run corrects the drift, even if it is report-only.
    pub breaks_the_guard: bool,
    /// Every run so far.
    pub runs: Vec<Apply>,
}

impl FakePuppet {
    /// Puppet's state.
    pub fn state(&self) -> MutexGuard<'_, PuppetState> {
        self.state.lock().expect("no test panics while it holds the state")
    }
}

#[async_trait]
impl Puppet for FakePuppet {
    async fn apply<'a>(&self, request: &Apply, reviewer: AnyReviewer<'a>) -> Result<Applied, Problem> {
        let compiled = Some(self.state()).filter(|it| it.compile_error.is_none()).map(|it| it.catalog.clone());
        if let Some(catalog) = compiled {
            reviewer.review(&catalog).await?;
        }
        let mut state = self.state();
        let decrypted = state.decrypted.clone();
        state.runs.push(request.clone());
        if let Some(message) = state.compile_error.clone() {
            let errors =
                vec![LogEntry { level: "err".into(), message, source: "Puppet".into(), ..LogEntry::default() }];
            return Ok(Applied {
                exit: Exit::Code(1),
                began: false,
                report: Err("it wrote none".into()),
                errors,
                looked_up: None,
                trace: None,
                decrypted,
            });
        }
        let noop = !std::mem::take(&mut state.breaks_the_guard) && request.mode == Mode::Report;
        let drift = if noop { state.drift.clone() } else { std::mem::take(&mut state.drift) };
        let changed = !noop && !drift.is_empty();
        let status = if changed { "changed" } else { "unchanged" }.to_owned();
        let mut report =
            TransactionReport { status, transaction_completed: true, noop, ..TransactionReport::default() };
        for change in drift {
            report.resource_statuses.entry(change.resource).or_default().events.push(ResourceEvent {
                property: Some(change.property),
                previous_value: change.from.into(),
                desired_value: change.to.into(),
                message: None,
                status: if noop { "noop" } else { "success" }.to_owned(),
            });
        }
        let exit = Exit::Code(if changed { 2 } else { 0 });
        let (errors, looked_up, trace) = (state.errors.clone(), state.looked_up.clone(), state.trace.clone());
        Ok(Applied { exit, began: true, report: Ok(report), errors, looked_up, trace, decrypted })
    }
}
