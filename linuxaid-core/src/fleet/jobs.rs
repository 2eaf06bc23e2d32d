//! Creates the Jobs of runs that may start, and deletes those that no longer may.

use std::sync::Arc;

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::{
    CALLS_AT_ONCE, Operator, Release, cache::Cache, configuration::Configuration, job_index::JobIndex,
    results::Unsaved, secret_store::StoredSecret, targets::PoolRevisions,
};
use crate::model::assignment::{Assignment, Briefing, Mode, Work};
use crate::model::hash::{RunId, ShortHash};
use crate::model::observed::{JobPhase, Kind};
use crate::model::{metadata, reason::Reason, status::PoolStatus};
use crate::planner::progress;
use crate::planner::{Member, PoolView, Start, Trigger, schedule};
use crate::ports::cluster::ReportWrite;
use crate::ports::cluster::{Cluster, ClusterError, Creation, NewJob};
use crate::settings::revision::Revision;

/// The Job controller serves the whole cluster, and a Job's deadline runs while it waits in that queue.
const JOBS_WITHOUT_PODS: usize = 16;
/// Time for the image to be pulled and the agent to report its own deadline, before Kubernetes deletes the pod.
pub(super) const DEADLINE_MARGIN_SECONDS: u64 = 120;

/// A run to start.
pub(super) struct Launch {
    pub trigger: Trigger,
    pub job: NewJob,
    /// For a trial, the report that says that the node is at risk. It is stored first.
    pub at_risk: Option<ReportWrite>,
    revision: Arc<Revision>,
}

/// A Job to delete before its agent starts.
pub(super) struct Withdrawal {
    node: String,
    job: String,
    /// For an agent that may have started before kubelet said so.
    result: Option<Unsaved>,
}

/// How many Jobs may be created now.
pub(super) fn room(job_index: &JobIndex) -> usize {
    let active = job_index
        .open_jobs
        .iter()
        .filter(|(_, job)| job.body.phase == JobPhase::Active && job.body.assignment.is_some());
    JOBS_WITHOUT_PODS.saturating_sub(active.filter(|(_, job)| job_index.agents(job).next().is_none()).count())
}

impl Launch {
    pub fn new(
        release: &Release,
        configuration: &Configuration,
        target: &PoolRevisions,
        view: &PoolView,
        status: &PoolStatus,
        start: &Start,
        now: Timestamp,
    ) -> Option<Self> {
        let (settings, member) = (&configuration.settings, &view.members[start.member]);
        let revision = Arc::clone(target.revisions().find(|revision| revision.id() == start.revision.id())?);
        let inputs = revision.inputs(member.name);
        let assignment = Assignment {
            id: RunId(ShortHash::of(&(configuration.salt, member.identity.uid, member.report.last_saved, now))),
            started_at: now,
            node: member.identity.uid,
            boot: member.identity.boot,
            mode: start.work.mode(),
            revision: revision.id(),
            commit: revision.program().code.repo.commit.clone(),
            inputs,
            overlay: configuration.view.overlay,
            secret: configuration.inputs_secret(&revision, inputs),
            revocation: view.revocation(),
            epoch: status.epoch,
            rolled_out: status.rolled_out,
            trial: if let Work::Trial(trial) = start.work { Some(trial) } else { None },
            request: start.request.map(|request| request.accepted_at),
            preview: start.work == Work::Preview,
            report_only: start.work == Work::RequestedReport,
            was_failing: start.known_failures.is_some(),
            known_failures: start.known_failures.unwrap_or_default().to_vec(),
        };
        let briefing = Briefing {
            run: assignment.id,
            node: member.name.to_owned(),
            pool: view.settings.name.clone(),
            labels: member.node.labels.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            mode: start.work.mode(),
            revision: revision.id(),
            remove_revoked_keys: view.settings.enforce,
            deadline_seconds: settings.job.deadline_seconds,
            debug: start.request.is_some_and(|request| request.debug),
            checks: view.settings.rollout.checks.clone(),
            confirm_within_seconds: match start.trigger {
                Trigger::Slot => schedule::confirm_within(view.settings.interval).as_secs(),
                _ => 0,
            },
        };
        let job = NewJob {
            name: metadata::job_name(&release.name, member.name),
            inputs_secret: StoredSecret::Inputs(assignment.secret).name(&release.name),
            assignment,
            briefing,
            secrets: configuration.overlay_for(&revision).secrets,
            deadline_seconds: settings.job.deadline_seconds + DEADLINE_MARGIN_SECONDS,
            backoff_limit: settings.job.backoff_limit,
            pod: Arc::clone(&settings.pod),
        };
        Some(Self { trigger: start.trigger, job, at_risk: None, revision })
    }
}

impl Withdrawal {
    pub fn of(member: &Member, job_index: &JobIndex, release: &Release) -> Option<Self> {
        let (assignment, node) = (member.activity.assignment()?, member.name.to_owned());
        let why = if member.node.ready {
            let may_have_changed_it = assignment.mode == Mode::Enforce && job_index.has_unfinished_pod(&node);
            may_have_changed_it.then_some(progress::WITHDRAWN)
        } else {
            Some("The node went NotReady before the run reported.")
        };
        let result = why.map(|why| Unsaved::lost(assignment, Reason::Interrupted, why));
        Some(Self { job: metadata::job_name(&release.name, &node), node, result })
    }
}

impl Operator {
    pub(super) async fn launch(&mut self, configuration: &Configuration, launches: Vec<Launch>, now: Timestamp) {
        let mut jobs = Vec::new();
        for Launch { trigger, job, revision, .. } in launches {
            let node = &job.briefing.node;
            let inputs = || {
                let inputs = revision.run_inputs(node, configuration.overlay_for(&revision));
                serde_json::to_vec(&inputs).expect("inputs have string keys")
            };
            match self.store.keep(&mut self.cache, StoredSecret::Inputs(job.assignment.secret), inputs).await {
                Ok(()) => {
                    tracing::debug!(node, ?trigger, mode = ?job.assignment.mode, revision = %revision.id(), "starting a run");
                    jobs.push(job);
                }
                Err(error) => self.pacing.rest(node, &error, now),
            }
        }
        let calls: Vec<_> = jobs.iter().map(|job| replace(&*self.cluster, &self.cache, job)).collect();
        let answers: Vec<_> = stream::iter(calls).buffered(CALLS_AT_ONCE).collect().await;
        for (job, answer) in jobs.iter().zip(answers) {
            let node = &job.briefing.node;
            self.cache.forget(Kind::Job, &job.name);
            let error = match answer {
                Ok(Creation::Created(object)) => {
                    self.cache.put(object);
                    continue;
                }
                Ok(Creation::Rejected(problem)) => {
                    self.unsaved.insert(node.clone(), Unsaved::refused(&job.assignment, problem));
                    continue;
                }
                Ok(Creation::Exists) => ClusterError::Conflict(format!("the Job {}", job.name)),
                Err(error) => error,
            };
            // A Job that we do not know of would escape the limit.
            self.cache.lose(Kind::Job);
            self.pacing.rest(node, &error, now);
        }
    }

    pub(super) async fn withdraw(&mut self, withdrawals: Vec<Withdrawal>, now: Timestamp) {
        let calls: Vec<_> = withdrawals.iter().map(|it| delete(&*self.cluster, &self.cache, &it.job)).collect();
        let answers: Vec<_> = stream::iter(calls).buffered(CALLS_AT_ONCE).collect().await;
        for (Withdrawal { node, job, result }, answer) in withdrawals.into_iter().zip(answers) {
            match answer {
                Ok(()) => {
                    tracing::info!(node, "deleted a Job that may no longer start");
                    self.cache.forget(Kind::Job, &job);
                    self.unsaved.extend(result.map(|result| (node, result)));
                }
                Err(error) => self.pacing.rest(&node, &error, now),
            }
        }
    }
}

async fn replace(cluster: &dyn Cluster, cache: &Cache, job: &NewJob) -> Result<Creation, ClusterError> {
    delete(cluster, cache, &job.name).await?;
    cluster.create_job(job).await
}

async fn delete(cluster: &dyn Cluster, cache: &Cache, name: &str) -> Result<(), ClusterError> {
    match cache.jobs.get(name) {
        Some(job) => cluster.delete_job(name, &job.uid).await,
        None => Ok(()),
    }
}
