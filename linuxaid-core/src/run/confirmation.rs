//! The shortcut of a routine run: Puppet, in report-only and with only the facts that the code reads, confirms what
//! the last full run found. Any difference, error or doubt hands over to a full run.
//!
//! Every fact that the code reads is resolved afresh. A run that read no other has therefore compiled the very catalog
//! that a full run would have.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::paths::{ENVIRONMENTS, RUNTIME};
use super::{Run, data, fact_file, judge, ledger};
use crate::model::reason::{Problem, Reason};
use crate::model::{assignment::Mode, hash::ShortHash, outcome::Outcome};
use crate::planner::schedule::{FULL_RUN_EVERY, later};
use crate::ports::host::{HostFile, ROOT};
use crate::ports::puppet::{Applied, Apply, Reduction, Trace};

/// A confirmation gets one in this many parts of the deadline, so that a full run still fits after it.
const DEADLINE_PARTS: u32 = 3;
/// Through these, code can compile another catalog in report-only.
const MODE_VARIABLES: [&str; 3] = ["clientnoop", "settings::noop", "settings::all_local"];

/// What a node remembers until its next full run or boot.
#[derive(Serialize, Deserialize)]
struct Memory {
    /// A hash of the revision, the mode and all else that Puppet was given.
    given: ShortHash,
    since: Timestamp,
    /// None after a confirmation that failed, so that at most one a day is wasted.
    precedent: Option<Precedent>,
}

/// What a full run found, and how.
#[derive(Serialize, Deserialize)]
struct Precedent {
    trace: Trace,
    change_set: Option<ShortHash>,
    /// Hashes of the errors that it logged, as facts do in good runs too.
    errors: BTreeSet<ShortHash>,
    skipped_files: BTreeSet<String>,
}

/// Confirms the last full run where that is allowed and works, and otherwise does `full`.
pub(super) async fn confirm_or_apply(run: &Run<'_>, full: Apply, outcome: &mut Outcome) -> Result<(), Problem> {
    let (host, briefing, now) = (run.node.host, &run.task.briefing, run.started_at);
    let path = format!("{RUNTIME}/last-full-run.json");
    let given = ShortHash::of(&(briefing.revision, briefing.mode, &run.task.inputs));
    let stored = host.read(&path, ROOT).await.ok().flatten();
    let memory = stored.and_then(|file| serde_json::from_slice::<Memory>(&file.content).ok());
    let (mut resting_since, mut breach) = (None, None);
    match memory.filter(|it| it.given == given && (it.since..later(it.since, FULL_RUN_EVERY)).contains(&now)) {
        Some(Memory { since, precedent: None, .. }) => resting_since = Some(since),
        Some(Memory { since, precedent: Some(precedent), .. })
            if now.duration_since(since).unsigned_abs().as_secs() < briefing.confirm_within_seconds =>
        {
            let (mut found, why) = (outcome.clone(), "the confirming run did not start");
            match precedent.confirm(run, &full, &mut found).await.unwrap_or(Some(why)) {
                None => {
                    tracing::info!("Confirmed the full run of {since:.0}.");
                    *outcome = found;
                    return Ok(());
                }
                Some(why) => tracing::info!("A full run follows, because {why}."),
            }
            breach = found.summary.problem.filter(|problem| problem.reason == Reason::GuardInactive);
            resting_since = Some(now);
        }
        _ => {}
    }

    host.remove(&path).await?;
    let applied = apply(run, &Apply { time_limit: run.time_left()?, ..full.clone() }, outcome).await?;
    // The full run cannot see a change that the confirming one made in spite of the guard.
    match full.mode {
        Mode::Enforce => outcome.summary.touched |= breach.is_some(),
        Mode::Report => outcome.summary.problem = outcome.summary.problem.take().or(breach),
    }
    let precedent = if resting_since.is_none() { Precedent::of(run, applied, outcome).await } else { None };
    if resting_since.is_some() || precedent.is_some() {
        let memory = Memory { given, since: resting_since.unwrap_or(now), precedent };
        if let Err(error) = host.write(&path, &HostFile::private(serde_json::json!(memory).to_string())).await {
            tracing::warn!("{error}");
        }
    }
    Ok(())
}

/// Runs Puppet once, takes away what left the data, and adds what came of both to `outcome`.
async fn apply(run: &Run<'_>, request: &Apply, outcome: &mut Outcome) -> Result<Applied, Problem> {
    let keeper = ledger::Keeper::new(run.node.host, &run.task.inputs, request.mode);
    let applied = run.node.puppet.apply(request, &keeper).await?;
    run.mask.learn(applied.decrypted.iter().cloned());
    judge::judge(request.mode, &applied, &run.mask, outcome);
    keeper.after_puppet(outcome).await;
    judge::count_changes(&run.mask, &mut outcome.summary, &mut outcome.findings);
    if let Some(looked_up) = &applied.looked_up {
        outcome.findings.unused_keys = data::unused_keys(&run.task.inputs.data, looked_up);
    }
    Ok(applied)
}

impl Precedent {
    /// None unless the run was clean and quick, changed nothing, and named each fact that it read.
    async fn of(run: &Run<'_>, applied: Applied, outcome: &Outcome) -> Option<Self> {
        let (errors, trace, summary) = (errors(&applied), applied.trace?, &outcome.summary);
        let knows_its_mode =
            run.task.briefing.mode == Mode::Enforce && MODE_VARIABLES.iter().any(|name| trace.read.contains(*name));
        let is_doubtful = trace.read.contains(Trace::ALL) || trace.catalog.is_empty() || knows_its_mode;
        if summary.problem.is_some() || summary.touched || is_doubtful || run.elapsed() > time_limit(run) {
            return None;
        }
        let skipped_files = needless_files(run, &trace).await;
        Some(Self { trace, change_set: summary.change_set, errors, skipped_files })
    }

    /// Runs Puppet with fewer facts, and says why what it `found` confirms nothing, if so.
    async fn confirm(self, run: &Run<'_>, full: &Apply, found: &mut Outcome) -> Result<Option<&'static str>, Problem> {
        let reduction = Some(Reduction { facts: self.trace.read.clone(), skipped_files: self.skipped_files });
        let time_limit = time_limit(run).min(full.time_limit / DEADLINE_PARTS);
        let applied = apply(run, &Apply { mode: Mode::Report, time_limit, reduction, ..full.clone() }, found).await?;
        let trace = applied.trace.clone().unwrap_or_default();
        let doubts = [
            (found.summary.problem.is_some(), "the confirming run failed"),
            (trace.read != self.trace.read, "the code looks at other facts, or at the mode"),
            (!trace.asked.is_subset(&self.trace.asked), "the code asks Facter for other facts"),
            (trace.catalog != self.trace.catalog, "the catalog differs"),
            (found.summary.change_set != self.change_set, "the node has changed"),
            (!errors(&applied).is_subset(&self.errors), "Puppet logged a new error"),
        ];
        // A run that refused to begin has changed nothing.
        found.summary.problem.take_if(|_| !applied.began);
        Ok(doubts.into_iter().find_map(|(holds, why)| holds.then_some(why)))
    }
}

/// The control repo's files that define only facts which nothing looked at. Other files can change unseen.
async fn needless_files(run: &Run<'_>, trace: &Trace) -> BTreeSet<String> {
    let roots = trace.read.iter().chain(&trace.asked).filter_map(|name| name.split('.').next());
    let needed: BTreeSet<_> = roots.map(str::to_lowercase).collect();
    let mut needless = BTreeSet::new();
    for path in trace.fact_files.iter().filter(|path| path.starts_with(ENVIRONMENTS) && !needed.contains(Trace::ALL)) {
        let file = run.node.host.read(path, ROOT).await.ok().flatten();
        if file.and_then(|file| fact_file::names(&file.text())).is_some_and(|names| names.is_disjoint(&needed)) {
            needless.insert(path.clone());
        }
    }
    needless
}

fn time_limit(run: &Run<'_>) -> Duration {
    Duration::from_secs(run.task.briefing.deadline_seconds) / DEADLINE_PARTS
}

fn errors(applied: &Applied) -> BTreeSet<ShortHash> {
    applied.errors.iter().map(|error| ShortHash::of_bytes(&error.message)).collect()
}
