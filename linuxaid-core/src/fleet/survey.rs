//! Joins each node with its report, its Job and its pods.

use std::collections::{HashMap, HashSet};

use super::cache::{Cache, Stored};
use crate::{
    assignment::Assignment,
    observed::{Container, Job, JobPhase, Pod},
    planner::Activity,
    status::NodeStatus,
};

pub(super) struct Survey<'a> {
    cache: &'a Cache,
    /// All Jobs but those that only wait for their time to live. In a quiet fleet that leaves few.
    pub open_jobs: Vec<(&'a str, &'a Stored<Box<Job>>)>,
    jobs: HashMap<&'a str, Vec<&'a Stored<Box<Job>>>>,
    pods: HashMap<&'a str, Vec<&'a Pod>>,
}

impl<'a> Survey<'a> {
    pub fn new(cache: &'a Cache) -> Self {
        let is_settled = |job: &Job| {
            let last_saved = || cache.reports.get(&job.node)?.body.last_saved;
            job.expires
                && job.phase != JobPhase::Active
                && job.assignment.as_ref().is_some_and(|it| Some(it.id) == last_saved())
        };
        let open_jobs = cache.jobs.iter().filter(|(_, job)| !is_settled(&job.body)).collect();
        let mut survey = Self { cache, open_jobs, jobs: HashMap::new(), pods: HashMap::new() };
        let mut open = HashSet::new();
        for (_, job) in &survey.open_jobs {
            survey.jobs.entry(&job.body.node).or_default().push(job);
            open.insert(&job.uid);
        }
        for (_, Stored { body: pod, .. }) in cache.pods.iter() {
            if is_unfinished(&pod.agent) || open.contains(&pod.job_uid) {
                survey.pods.entry(&pod.node).or_default().push(pod);
            }
        }
        survey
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
        job.body.phase == JobPhase::Active && (self.agents(job).next().is_none() || self.agents(job).any(is_unfinished))
    }

    /// Whether a Job is active and has not started an agent.
    pub fn is_starting(&self, job: &'a Stored<Box<Job>>) -> bool {
        job.body.phase == JobPhase::Active && self.agents(job).all(|agent| matches!(agent, Container::Waiting { .. }))
    }

    pub fn has_unfinished_pod(&self, node: &str) -> bool {
        self.pods.get(node).into_iter().flatten().any(|pod| is_unfinished(&pod.agent))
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

fn is_unfinished(agent: &Container) -> bool {
    matches!(agent, Container::Waiting { .. } | Container::Running)
}
