//! Leader election on a Lease.
//!
//! Every write names the version that it read, and time is only ever measured on this process's own clock: the
//! leader gives up well before a standby, which starts counting later, takes over.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::api::{GetParams, ObjectMeta, PostParams};
use linuxaid_core::observed::Kind;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::cluster::api::{Api, CallError, within};

/// A standby takes over a lease that has not changed for this long.
const DURATION: Duration = Duration::from_secs(15);
/// A leader stops this long after it sent its last renewal that succeeded.
const GIVE_UP: Duration = Duration::from_secs(11);
const RENEW_EVERY: Duration = Duration::from_secs(4);
const CALL_DEADLINE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(500);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(2);

pub struct Election {
    api: Api,
    name: String,
    identity: String,
}

impl Election {
    /// The identity is the pod's name, so a container that restarts after a crash takes its own lease back at once.
    pub fn new(api: Api, identity: String) -> Self {
        Self { name: api.installation().fullname.clone() + linuxaid_core::metadata::LEASE_SUFFIX, api, identity }
    }

    /// Waits until the lease is ours, and returns since when. Calls `standing_by` whenever another operator has it.
    pub async fn acquire(&self, standing_by: impl Fn()) -> Instant {
        let mut seen: Option<(Lease, Instant)> = None;
        loop {
            let started = Instant::now();
            let attempt = async {
                let lease = self.read().await?;
                if let Some(other) = self.rival(&lease) {
                    if seen.as_ref().is_none_or(|(seen, _)| holder(seen) != Some(other)) {
                        tracing::info!("standing by while {other} leads");
                    }
                    seen.take_if(|(seen, _)| seen.spec != lease.spec);
                    if seen.get_or_insert_with(|| (lease.clone(), Instant::now())).1.elapsed() < DURATION {
                        return Ok(false);
                    }
                } else if lease.metadata.uid.is_none() && seen.as_ref().is_some_and(|(_, at)| at.elapsed() < DURATION) {
                    // Someone deleted the lease, and its holder may not know yet.
                    return Ok(false);
                }
                self.claim(lease).await.map(|()| true)
            };
            match within(CALL_DEADLINE, attempt).await {
                Ok(true) => return started,
                Ok(false) => standing_by(),
                Err(error) if error.code() == Some(409) => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot take the Lease {}", self.name);
                    sleep(RETRY_AFTER_ERROR).await;
                }
            }
            sleep(RETRY).await;
        }
    }

    /// Renews the lease, and returns as soon as it may no longer be ours.
    pub async fn hold(&self, mut renewed: Instant) {
        loop {
            sleep_until(renewed + RENEW_EVERY).await;
            match timeout_at(renewed + GIVE_UP, self.renew()).await {
                Ok(Some(at)) => renewed = at,
                Ok(None) | Err(_) => return,
            }
        }
    }

    /// Lets a standby take over at once.
    pub async fn release(&self) {
        let attempt = async {
            loop {
                let mut lease = self.read().await?;
                if holder(&lease) != Some(&self.identity) {
                    return Ok(());
                }
                lease.spec.get_or_insert_default().holder_identity = None;
                match self.write(&lease).await {
                    // Our own last renewal was still on its way.
                    Err(error) if error.code() == Some(409) => {}
                    result => return result,
                }
            }
        };
        if let Err(error) = within(CALL_DEADLINE, attempt).await {
            tracing::warn!(%error, "cannot release the Lease {}; it will expire", self.name);
        }
    }

    /// Tries until it succeeds, or finds that the lease is no longer ours.
    async fn renew(&self) -> Option<Instant> {
        loop {
            let started = Instant::now();
            let attempt = async {
                let lease = self.read().await?;
                if holder(&lease) != Some(&self.identity) {
                    return Ok(None);
                }
                self.claim(lease).await.map(|()| Some(started))
            };
            match within(CALL_DEADLINE, attempt).await {
                Ok(renewed) => return renewed,
                Err(error) => tracing::warn!(%error, "cannot renew the Lease {}", self.name),
            }
            sleep(RETRY).await;
        }
    }

    fn rival<'a>(&self, lease: &'a Lease) -> Option<&'a str> {
        holder(lease).filter(|holder| *holder != self.identity)
    }

    /// The stored lease, or a blank one without a UID.
    async fn read(&self) -> Result<Lease, CallError> {
        match self.api.json(self.api.namespaced::<Lease>().get(&self.name, &GetParams::default())?).await {
            Err(error) if error.code() == Some(404) => {
                Ok(Lease { metadata: ObjectMeta { name: Some(self.name.clone()), ..Default::default() }, spec: None })
            }
            result => result,
        }
    }

    async fn claim(&self, mut lease: Lease) -> Result<(), CallError> {
        let now = Some(MicroTime(Timestamp::now()));
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(DURATION.as_secs() as i32);
        if lease.metadata.uid.is_none() {
            let installation = self.api.installation();
            let request = self.api.of(Kind::Settings).get_metadata(&installation.settings(), &GetParams::default())?;
            let settings: kube::core::PartialObjectMeta = self.api.json(request).await?;
            let owner = installation.owner(&settings.metadata.uid.unwrap_or_default());
            lease.metadata.owner_references = Some(vec![serde_json::from_value(owner)?]);
        }
        self.write(&lease).await
    }

    async fn write(&self, lease: &Lease) -> Result<(), CallError> {
        let (leases, body) = (self.api.namespaced::<Lease>(), serde_json::to_vec(lease)?);
        let request = match lease.metadata.uid {
            Some(_) => leases.replace(&self.name, &PostParams::default(), body)?,
            None => leases.create(&PostParams::default(), body)?,
        };
        self.api.call(request).await.map(drop)
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}
