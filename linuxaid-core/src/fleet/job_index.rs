//! Joins each node with its report, its Job and its pods.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{cache::Cache, table::Stored};
use crate::model::observed::{Container, Job, JobPhase, Pod};
use crate::model::{assignment::Assignment, metadata, status::NodeStatus};
use crate::planner::Activity;

pub(super) struct JobIndex<'a> {
    cache: &'a Cache,
    /// All Jobs but those that only wait for their time to live. In a quiet fleet that leaves few.
    pub open_jobs: Named<'a, Box<Job>>,
    jobs: HashMap<&'a str, Vec<&'a Stored<Box<Job>>>>,
    pods: HashMap<&'a str, Vec<&'a Pod>>,
}

type Named<'a, T> = Vec<(&'a str, &'a Stored<T>)>;

/// Leaves only the open Jobs and pods on the cache's shortlists, so that an index costs nothing for a node at rest.
pub(super) fn narrow(cache: &mut Cache) {
    fn names<T>(objects: Named<T>) -> Option<BTreeSet<String>> {
        Some(objects.into_iter().map(|(name, _)| name.to_owned()).collect())
    }
    let (jobs, pods) = open(cache);
    (cache.jobs.shortlist, cache.pods.shortlist) = (names(jobs), names(pods));
    cache.reports.shortlist = Some(BTreeSet::new());
}

impl<'a> JobIndex<'a> {
    pub fn new(cache: &'a Cache) -> Self {
        let (open_jobs, open_pods) = open(cache);
        let mut job_index = Self { cache, open_jobs, jobs: HashMap::new(), pods: HashMap::new() };
        for (_, job) in &job_index.open_jobs {
            job_index.jobs.entry(&job.body.node).or_default().push(job);
        }
        for (_, Stored { body: pod, .. }) in open_pods {
            job_index.pods.entry(&pod.node).or_default().push(pod);
        }
        job_index
    }

    /// What a Job was asked to do, if it is ours and was meant for the node that has its name now.
    pub fn assignment<'j>(&self, job: &'j Job) -> Option<&'j Assignment> {
        let (_, identity) = &self.cache.nodes.get(&job.node)?.body;
        job.assignment.as_ref().filter(|assignment| assignment.node == identity.uid)
    }

    /// The same, unless its result is stored.
    pub fn unsaved<'j>(&self, job: &'j Job) -> Option<&'j Assignment> {
        let last_saved = self.cache.report(&job.node).and_then(|report| report.last_saved);
        self.assignment(job).filter(|assignment| Some(assignment.id) != last_saved)
    }

    /// The agent's container in each of an open Job's pods.
    pub fn agents(&self, job: &'a Stored<Box<Job>>) -> impl Iterator<Item = &'a Container> {
        let pods = self.pods.get(job.body.node.as_str()).into_iter().flatten();
        pods.filter(|pod| pod.job_uid == job.uid).map(|pod| &pod.agent)
    }

    /// Whether a Job runs an agent, or may yet start one.
    pub fn is_live(&self, job: &'a Stored<Box<Job>>) -> bool {
        job.body.phase == JobPhase::Active
            && (self.agents(job).next().is_none() || self.agents(job).any(Container::is_unfinished))
    }

    /// Whether a Job is active and has not started an agent.
    pub fn is_starting(&self, job: &'a Stored<Box<Job>>) -> bool {
        job.body.phase == JobPhase::Active && self.agents(job).all(|agent| matches!(agent, Container::Waiting { .. }))
    }

    pub fn has_unfinished_pod(&self, node: &str) -> bool {
        self.pods.get(node).into_iter().flatten().any(|pod| pod.agent.is_unfinished())
    }

    /// What a node with this report is busy with.
    pub fn activity(&self, node: &str, report: &NodeStatus) -> Activity<'a> {
        let mut is_occupied = self.has_unfinished_pod(node);
        for job in self.jobs.get(node).into_iter().flatten() {
            if let Some(assignment) = self.assignment(&job.body).filter(|it| Some(it.id) != report.last_saved) {
                return if self.is_starting(job) {
                    Activity::Starting(assignment)
                } else {
                    Activity::Running(assignment)
                };
            }
            is_occupied |= self.is_live(job) || (job.body.assignment.is_none() && job.body.phase == JobPhase::Active);
        }
        if is_occupied { Activity::Occupied } else { Activity::Idle }
    }
}

/// The Jobs that are not settled, and the pods but for the finished ones of settled Jobs.
fn open(cache: &Cache) -> (Named<'_, Box<Job>>, Named<'_, Pod>) {
    let is_open = |job: &Job| {
        let last_saved = || cache.reports.get(&job.node)?.body.last_saved;
        let is_saved = || job.assignment.as_ref().is_some_and(|it| Some(it.id) == last_saved());
        !job.expires || job.phase == JobPhase::Active || !is_saved()
    };
    // A settled Job opens again only through a change to its node's report.
    let reopens = |node: &String| {
        let name = metadata::job_name(&cache.release, node);
        cache.jobs.get(&name).is_some_and(|job| is_open(&job.body))
            && cache.jobs.shortlist.as_ref().is_some_and(|names| !names.contains(&name))
    };
    let (mut jobs, mut pods) = match &cache.reports.shortlist {
        Some(changed) if cache.jobs.shortlist.is_some() && !changed.iter().any(reopens) => {
            (cache.jobs.shortlisted(), cache.pods.shortlisted())
        }
        _ => (cache.jobs.iter().collect(), cache.pods.iter().collect()),
    };
    let settled: HashSet<_> = jobs.iter().filter(|(_, job)| !is_open(&job.body)).map(|(_, job)| &job.uid).collect();
    jobs.retain(|(_, job)| is_open(&job.body));
    pods.retain(|(_, pod)| pod.body.agent.is_unfinished() || !settled.contains(&pod.body.job_uid));
    debug_assert_eq!(jobs.len(), cache.jobs.iter().filter(|(_, job)| is_open(&job.body)).count());
    debug_assert!({
        let uids: HashSet<_> = jobs.iter().map(|(_, job)| &job.uid).collect();
        let matters =
            |(_, pod): &(&str, &Stored<Pod>)| pod.body.agent.is_unfinished() || uids.contains(&pod.body.job_uid);
        pods.iter().copied().filter(matters).count() == cache.pods.iter().filter(matters).count()
    });
    (jobs, pods)
}
