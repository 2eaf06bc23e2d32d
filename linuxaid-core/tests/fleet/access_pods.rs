//! A stand-in for kubelet, for the pods of access-only work. Each takes a second to start and another to run.

use jiff::{SignedDuration, Timestamp};
use linuxaid_core::assignment::Mode;
use linuxaid_core::inputs::{AccessInputs, pod::INPUTS_KEY};
use linuxaid_core::observed::{Body, Container, Kind};
use linuxaid_core::outcome::{Outcome, wire};
use linuxaid_core::ports::{access::NewAccessPod, cluster::JobOutput};

use crate::{controllers::Trouble, world::World};

const STEP: SignedDuration = SignedDuration::from_secs(1);

pub struct AccessPod {
    pod: NewAccessPod,
    next_at: Timestamp,
    outcome: Option<Outcome>,
}

impl World {
    /// Moves every such pod on, and says when one can next move.
    pub fn run_access_pods(&mut self) -> Option<Timestamp> {
        let (mut state, now) = (self.cluster.state(), self.now);
        let new = std::mem::take(&mut state.new_access_pods);
        self.access_log.extend(new.iter().map(|pod| pod.node.clone()));
        self.access_pods.extend(new.into_iter().map(|pod| AccessPod { pod, next_at: now + STEP, outcome: None }));
        self.access_pods.retain_mut(|AccessPod { pod, next_at, outcome }| {
            let exists = state.get(Kind::AccessPod, &pod.name).is_some();
            let host = self.hosts.get_mut(&pod.node).filter(|host| host.is_up && exists && *next_at <= now);
            let Some(host) = host else { return exists };
            let agent = match outcome {
                None if self.trouble == Some(Trouble::ImagePull) => {
                    Container::Waiting { reason: "ErrImagePull".into(), message: String::new() }
                }
                None => {
                    let inputs: AccessInputs =
                        serde_json::from_slice(&state.secrets[&pod.inputs_secret][INPUTS_KEY]).unwrap();
                    host.look(&inputs.revoked_keys, inputs.removes, outcome.insert(Outcome::default()));
                    Container::Running
                }
                Some(outcome) => {
                    let sent = wire::encode(pod.order.id, Mode::Report, outcome);
                    state.outputs.insert(
                        pod.name.clone(),
                        JobOutput { message: sent.message, log: Some(sent.log), ..Default::default() },
                    );
                    Container::Exited(0)
                }
            };
            let goes_on = agent == Container::Running;
            *next_at = now + STEP;
            state.edit(Kind::AccessPod, &pod.name, |body| {
                if let Body::AccessPod(pod) = body {
                    pod.agent = agent;
                }
            });
            goes_on
        });
        self.access_pods.iter().map(|pod| pod.next_at).filter(|time| *time > now).min()
    }
}
