//! Finds the runs that ended, and reads how.

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};

use super::{
    CALLS_AT_ONCE, Operator, audit, cache::Cache, configuration::Configuration, job_index::JobIndex,
    jobs::DEADLINE_MARGIN_SECONDS, record::UpdatedReport, table::Stored,
};
use crate::model::assignment::{Assignment, Mode};
use crate::model::observed::{Container, Job, JobPhase, Kind};
use crate::model::outcome::{Outcome, wire};
use crate::model::reason::{Problem, Reason};
use crate::ports::cluster::{Cluster, ClusterError};
use crate::{planner::schedule::later, settings::Settings};

const RESULTS_PER_PASS: usize = 32;
const START_SECONDS: u64 = 300;
const IMAGE_FAULTS: [&str; 5] =
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable"];
const CONTAINER_FAULTS: [&str; 2] = ["CreateContainerConfigError", "CreateContainerError"];

/// A run that ended without a Job to tell of it.
#[derive(Clone)]
pub(super) struct Unsaved {
    pub assignment: Assignment,
    pub outcome: Outcome,
}

/// A run that ended.
struct Ended {
    node: String,
    /// The Job that may have the agent's own word.
    job_uid: Option<String>,
    /// The agent that had the last word may not have been the Job's first.
    was_repeated: bool,
    /// What holds if it has none.
    otherwise: Unsaved,
}

impl Unsaved {
    /// A run that never began.
    pub fn refused(assignment: &Assignment, problem: Problem) -> Self {
        Self { assignment: assignment.clone(), outcome: problem.bounded().into() }
    }

    /// A run that may have begun, and never reported.
    pub fn lost(assignment: &Assignment, reason: Reason, message: &str) -> Self {
        let outcome = Outcome::lost(assignment.mode, Problem::new(reason, message).bounded());
        Self { assignment: assignment.clone(), outcome }
    }

    fn reason(&self) -> Option<Reason> {
        self.outcome.summary.problem.as_ref().map(|problem| problem.reason)
    }
}

impl Operator {
    /// The reports of some nodes whose runs ended, with the results added.
    pub(super) async fn collect_results(
        &mut self,
        configuration: &Configuration,
        are_pods_fresh: bool,
        now: Timestamp,
    ) -> Vec<UpdatedReport> {
        let mut ended = self.ended_runs(&configuration.settings, now);
        // That a pod has not started may only mean that its watch lags.
        let is_stuck = |ended: &mut Ended| ended.otherwise.reason() == Some(Reason::PodStuck);
        if !are_pods_fresh && ended.extract_if(.., is_stuck).count() > 0 {
            self.cache.lose(Kind::Pod);
        }
        let (cluster, cache) = (&*self.cluster, &self.cache);
        let reads: Vec<_> = ended.into_iter().map(|ended| read(cluster, cache, ended, now)).collect();
        let mut reports = Vec::new();
        for (node, report) in stream::iter(reads).buffered(CALLS_AT_ONCE / 2).collect::<Vec<_>>().await {
            match report {
                Ok(report) => reports.push(report),
                Err(error) => self.pacing.rest(&node, &error, now),
            }
        }
        for report in &reports {
            if self.pacing.is_first_sight(&report.node, report.run.assignment.id) {
                audit::run(report, &configuration.settings, &self.cache);
            }
        }
        reports
    }

    fn ended_runs(&mut self, settings: &Settings, now: Timestamp) -> Vec<Ended> {
        let vanished = std::mem::take(&mut self.cache.vanished);
        let (cache, job_index) = (&self.cache, JobIndex::new(&self.cache));
        for job in &vanished {
            if let Some(assignment) = job_index.unsaved(job) {
                let lost = Unsaved::lost(assignment, Reason::Interrupted, "The Job was deleted before it reported.");
                self.unsaved.insert(job.node.clone(), lost);
            }
        }
        let is_managed = |name: &str, assignment: &Assignment| {
            cache.nodes.get(name).is_some_and(|node| node.body.1.uid == assignment.node)
                && cache.pool_of(name, settings).is_some()
        };
        self.unsaved.retain(|node, Unsaved { assignment, .. }| {
            is_managed(node, assignment) && cache.report(node).is_none_or(|it| it.last_saved != Some(assignment.id))
        });
        let without_job = self.unsaved.iter().map(|(node, run)| Ended {
            node: node.clone(),
            job_uid: None,
            was_repeated: false,
            otherwise: run.clone(),
        });
        let with_job = job_index.open_jobs.iter().filter_map(|(_, job)| {
            let assignment = job_index.unsaved(&job.body).filter(|_| !self.unsaved.contains_key(&job.body.node))?;
            ending(cache, &job_index, job, assignment, settings, now).filter(|_| is_managed(&job.body.node, assignment))
        });
        without_job
            .chain(with_job)
            .filter(|ended| !self.pacing.is_resting(&ended.node, now))
            .take(RESULTS_PER_PASS)
            .collect()
    }
}

/// How a Job ended, or why it never will; none while it may still report.
fn ending<'a>(
    cache: &Cache,
    job_index: &JobIndex<'a>,
    job: &'a Stored<Box<Job>>,
    assignment: &Assignment,
    settings: &Settings,
    now: Timestamp,
) -> Option<Ended> {
    let has_succeeded = job_index.agents(job).any(|agent| *agent == Container::Exited(0));
    let was_repeated = job_index.agents(job).count() > 1 || (job.body.has_failed_pod && has_succeeded);
    let ended = |job_uid, otherwise| Some(Ended { node: job.body.node.clone(), job_uid, was_repeated, otherwise });
    let refused = |reason, message| Unsaved::refused(assignment, Problem::new(reason, message));
    let failures = job_index.agents(job).filter(|agent| !agent.is_unfinished());
    // The agent's exit decides, as a sidecar could keep the Job going.
    let is_over =
        job.body.phase != JobPhase::Active || has_succeeded || failures.count() > settings.job.backoff_limit as usize;
    if is_over {
        let never_started =
            |agent: &Container| if let Container::NotStarted(why) = agent { Some(why.clone()) } else { None };
        if let Some(why) =
            job_index.agents(job).map(never_started).collect::<Option<Vec<_>>>().and_then(|mut all| all.pop())
        {
            return ended(
                None,
                refused(Reason::PodRejected, format!("The agent's container cannot be started: {why}")),
            );
        }
        let same_boot = cache.nodes.get(&job.body.node).is_some_and(|node| node.body.1.boot == assignment.boot);
        let rejection = job_index.agents(job).find_map(|agent| match agent {
            Container::Rejected(message) | Container::NotStarted(message) => {
                Some(format!("The pod failed before the run reported: {message}"))
            }
            _ => None,
        });
        let (reason, message) = match (job.body.phase, same_boot) {
            (JobPhase::DeadlineExceeded, true) => (Reason::TimedOut, "The node sent no result before the deadline."),
            (_, false) => (Reason::Interrupted, "The node rebooted before the run reported."),
            (_, true) => {
                (Reason::Interrupted, rejection.as_deref().unwrap_or("The pod was lost before the run reported."))
            }
        };
        return ended(Some(job.uid.clone()), Unsaved::lost(assignment, reason, message));
    }

    let stuck = job_index.agents(job).find_map(start_fault).map(|problem| Unsaved::refused(assignment, problem));
    let has_no_pod = job_index.agents(job).next().is_none();
    let warning = || cache.warnings.iter().take_while(|_| has_no_pod).find(|(_, it)| it.body.job_uid == job.uid);
    let rejected = || warning().map(|(_, it)| refused(Reason::PodRejected, it.body.message.clone()));
    let is_ready = || cache.nodes.get(&job.body.node).is_some_and(|node| node.body.0.ready);
    let is_late = start_by(assignment, settings) <= now && job_index.is_starting(job) && is_ready();
    let late = || is_late.then(|| refused(Reason::PodStuck, Reason::PodStuck.advice().to_owned()));
    ended(None, stuck.or_else(rejected).or_else(late)?)
}

/// Why a container that waits will not start by itself.
pub(super) fn start_fault(agent: &Container) -> Option<Problem> {
    match agent {
        Container::Waiting { reason, message } if IMAGE_FAULTS.contains(&reason.as_str()) => {
            Some(Problem::new(Reason::ImagePull, format!("The agent's image cannot be pulled: {reason}: {message}")))
        }
        Container::Waiting { reason, message } if CONTAINER_FAULTS.contains(&reason.as_str()) => {
            Some(Problem::new(Reason::PodRejected, format!("The agent's container cannot be made: {message}")))
        }
        _ => None,
    }
}

/// When a pod that has not started is given up. At the Job's deadline it could no longer be told from a run that hung.
pub(super) fn start_by(assignment: &Assignment, settings: &Settings) -> Timestamp {
    let seconds = START_SECONDS.min(settings.job.deadline_seconds + DEADLINE_MARGIN_SECONDS / 2);
    later(assignment.started_at, SignedDuration::from_secs(seconds.cast_signed()))
}

async fn read(
    cluster: &dyn Cluster,
    cache: &Cache,
    ended: Ended,
    now: Timestamp,
) -> (String, Result<UpdatedReport, ClusterError>) {
    let timed_out = ended.otherwise.reason() == Some(Reason::TimedOut);
    let Ended { node, job_uid, was_repeated, otherwise: Unsaved { assignment, mut outcome } } = ended;
    let report = async {
        let mut finished_at = now;
        if let Some(uid) = job_uid
            && let Some(output) = cluster.job_output(&uid).await?
        {
            // An agent that was killed at the deadline says nothing, and the Job knows better.
            if !(timed_out && output.message.trim().is_empty()) {
                outcome = wire::decode(assignment.id, assignment.mode, &output);
            }
            // The node's clock is not trusted to leave the time that we watched.
            finished_at = output.finished_at.unwrap_or(now).max(assignment.started_at).min(now);
        }
        outcome.summary.touched |= was_repeated && assignment.mode == Mode::Enforce;
        let stored = cache.report(&node);
        let details = if stored.is_some() { cluster.report_details(&node).await? } else { None };
        let (status, details) = (stored.cloned().unwrap_or_default(), details.unwrap_or_default());
        Ok(UpdatedReport::after(node.clone(), status, details, assignment, outcome, finished_at))
    };
    let report = report.await;
    (node, report)
}
