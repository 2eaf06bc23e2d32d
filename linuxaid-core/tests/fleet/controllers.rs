//! Stand-ins for the Job controller, the garbage collector and kubelet.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use linuxaid_core::inputs::{RunInputs, pod::INPUTS_KEY};
use linuxaid_core::observed::{Body, Container, JobPhase, JobWarning, Kind, Pod};
use linuxaid_core::outcome::{Outcome, wire};
use linuxaid_core::ports::cluster::{JobOutput, NewJob};
use linuxaid_core::reason::Class;
use linuxaid_core::{assignment::Mode, testing::cluster::ClusterState};

use crate::host::{self, Harm};
use crate::world::World;

const START_TIME: SignedDuration = SignedDuration::from_secs(1);

/// One Job, from its creation on.
pub struct Run {
    pub uid: String,
    pub job: NewJob,
    pub inputs: Arc<RunInputs>,
    pub stage: Stage,
    /// What the agent found, once it has started.
    pub outcome: Option<Outcome>,
    /// It has delivered a success or a persistent failure.
    pub has_concluded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Queued,
    Waiting(Timestamp),
    /// Until then.
    Running(Timestamp),
    Ended(Timestamp),
    Gone,
}

/// What keeps pods from running as they should.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    SlowController,
    PodSecurity,
    ImagePull,
    Sidecar,
    /// No container starts.
    Runtime,
    /// The termination message is replaced.
    Forgery(&'static str),
}

impl Run {
    pub fn node(&self) -> &str {
        &self.job.briefing.node
    }

    pub fn motd(&self) -> String {
        host::motd(&self.inputs)
    }

    pub fn enforces(&self) -> bool {
        self.job.assignment.mode == Mode::Enforce
    }

    pub fn exists(&self, state: &ClusterState) -> bool {
        state.get(Kind::Job, &self.job.name).is_some_and(|job| job.uid == self.uid)
    }

    /// Whether its Job exists and has not ended.
    pub fn is_active(&self, state: &ClusterState) -> bool {
        let body = state.get(Kind::Job, &self.job.name).filter(|job| job.uid == self.uid).map(|job| &job.body);
        matches!(body, Some(Body::Job(job)) if job.phase == JobPhase::Active)
    }

    fn deadline(&self) -> Timestamp {
        self.job.assignment.started_at + SignedDuration::from_secs(self.job.deadline_seconds as i64)
    }

    fn set_pod(&self, state: &mut ClusterState, agent: Container) {
        state.put(&self.uid, Body::Pod(Pod { node: self.node().to_owned(), job_uid: self.uid.clone(), agent }));
    }

    fn kill(&mut self, state: &mut ClusterState, agent: Container, now: Timestamp) {
        if let Container::Exited(exit_code) = agent {
            state.outputs.insert(self.uid.clone(), JobOutput { exit_code, ..JobOutput::default() });
        }
        self.set_pod(state, agent);
        self.set_phase(state, JobPhase::Ended);
        self.stage = Stage::Ended(now);
    }

    fn set_phase(&self, state: &mut ClusterState, phase: JobPhase) {
        state.edit(Kind::Job, &self.job.name, |body| {
            if let Body::Job(job) = body {
                job.phase = phase;
            }
        });
    }
}

impl World {
    /// Takes in the Jobs that the operator created.
    pub fn take_new_jobs(&mut self) {
        let mut state = self.cluster.state();
        for (uid, job) in std::mem::take(&mut state.new_jobs) {
            let secret = state.secrets.get(&job.inputs_secret).expect("a Job's inputs exist before it does");
            let inputs = Arc::new(serde_json::from_slice(&secret[INPUTS_KEY]).unwrap());
            self.open_runs.push(self.runs.len());
            self.runs.push(Run { uid, job, inputs, stage: Stage::Queued, outcome: None, has_concluded: false });
        }
    }

    /// Moves every Job on as far as the time allows, and says when one can next move.
    pub fn run_controllers(&mut self) -> Option<Timestamp> {
        let mut open = std::mem::take(&mut self.open_runs);
        let next = open.iter().filter_map(|index| self.advance(*index)).min();
        open.retain(|index| self.runs[*index].stage != Stage::Gone);
        self.open_runs = open;
        std::mem::take(&mut self.begun).into_iter().for_each(|index| self.note_enforced(index));
        next.into_iter().chain(self.run_access_pods()).min()
    }

    /// Ends the pods of a node without a word from their agents.
    pub fn kill_pods(&mut self, node: &str, agent: Container) {
        self.lose_sight_of(node, false);
        let mut state = self.cluster.state();
        for index in &self.open_runs {
            let run = &mut self.runs[*index];
            if run.node() == node && matches!(run.stage, Stage::Running(_)) && run.exists(&state) {
                run.kill(&mut state, agent.clone(), self.now);
            }
        }
    }

    fn advance(&mut self, index: usize) -> Option<Timestamp> {
        let (now, cluster, run) = (self.now, Arc::clone(&self.cluster), &mut self.runs[index]);
        let (mut state, host) = (cluster.state(), self.hosts.get_mut(run.node()));
        let is_up = host.as_ref().is_some_and(|host| host.is_up);
        let is_active = matches!(run.stage, Stage::Queued | Stage::Waiting(_) | Stage::Running(_));
        if !run.exists(&state) || (is_active && now >= run.deadline()) {
            if run.is_active(&state) {
                run.set_phase(&mut state, JobPhase::DeadlineExceeded);
            }
            // Only kubelet ends a pod, while its node exists.
            if is_up || host.is_none() || !is_active {
                state.delete(Kind::Pod, &run.uid);
                state.outputs.remove(&run.uid);
                run.stage = if run.exists(&state) { Stage::Ended(now) } else { Stage::Gone };
            }
            return None;
        }
        let waiting = |reason: &str| Container::Waiting { reason: reason.into(), message: "no such image".into() };
        let is_warned = state.get(Kind::JobWarning, &run.uid).is_some();
        match (run.stage, host.filter(|host| host.is_up)) {
            (Stage::Queued, _) if self.trouble == Some(Trouble::SlowController) || is_warned => {}
            (Stage::Queued, _) if self.trouble == Some(Trouble::PodSecurity) => {
                let warning = JobWarning { job_uid: run.uid.clone(), message: "violates PodSecurity".into() };
                state.put(&run.uid, Body::JobWarning(warning));
            }
            (Stage::Queued, _) => {
                let cannot_pull = self.trouble == Some(Trouble::ImagePull);
                run.set_pod(&mut state, waiting(if cannot_pull { "ErrImagePull" } else { "" }));
                run.stage = Stage::Waiting(if cannot_pull { Timestamp::MAX } else { now + START_TIME });
            }
            (Stage::Waiting(until), Some(_)) if until <= now && self.trouble == Some(Trouble::Runtime) => {
                run.kill(&mut state, Container::terminated(128, "StartError", "runc: no space left", ""), now);
            }
            (Stage::Waiting(until), Some(host))
                if until <= now && state.secrets.contains_key(&run.job.inputs_secret) =>
            {
                run.set_pod(&mut state, Container::Running);
                run.outcome = Some(host.run(&run.job.briefing, &run.inputs));
                run.stage = Stage::Running(now + host.run_time);
                self.begun.extend(run.enforces().then_some(index));
            }
            (Stage::Running(until), Some(host))
                if until <= now && run.enforces() && host.harm == Some(Harm::KillsPod) && host.fault.is_none() =>
            {
                run.kill(&mut state, Container::Exited(137), now);
            }
            (Stage::Running(until), Some(host)) if until <= now => {
                if run.enforces() && run.outcome.as_ref().is_some_and(|it| it.summary.problem.is_none()) {
                    // Puppet may write its keys at any time of its run.
                    host.let_in(&run.inputs);
                }
                let problem = run.outcome.as_ref().and_then(|it| it.summary.problem.as_ref());
                run.has_concluded = problem.is_none_or(|it| it.reason.class() == Class::Persistent);
                let sent = wire::encode(run.job.assignment.id, run.job.assignment.mode, run.outcome.as_ref().unwrap());
                let message = if let Some(Trouble::Forgery(text)) = self.trouble { text.into() } else { sent.message };
                let exit_code = sent.exit_code.into();
                state.outputs.insert(
                    run.uid.clone(),
                    JobOutput { exit_code, finished_at: Some(now + host.skew), message, log: Some(sent.log) },
                );
                run.set_pod(&mut state, Container::Exited(exit_code));
                if self.trouble != Some(Trouble::Sidecar) {
                    run.set_phase(&mut state, JobPhase::Ended);
                }
                run.stage = Stage::Ended(now);
            }
            _ => {}
        }
        let next = match run.stage {
            Stage::Waiting(time) | Stage::Running(time) if time > now => time.min(run.deadline()),
            Stage::Ended(time) => time + SignedDuration::from_secs((*state.times_to_live.get(&run.uid)?).into()),
            _ => run.deadline(),
        };
        if next <= now {
            state.delete(Kind::Job, &run.job.name);
        }
        Some(next)
    }
}
