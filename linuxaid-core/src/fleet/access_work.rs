//! Stores revocations, and has them carried out by pods of access-only work, which wait for no revision, limit or run.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};

use super::logins::{self, AccessChange};
use super::secret_store::StoredSecret;
use super::{CALLS_AT_ONCE, Operator, audit, cache::Cache, configuration::Configuration, record, results};
use crate::model::assignment::{AccessOrder, Mode};
use crate::model::hash::{InputsSecretId, RevocationHash, RunId, ShortHash};
use crate::model::observed::{AccessPod, Container, Kind};
use crate::model::{inputs::AccessInputs, outcome::wire, status::RevokedKeySpec};
use crate::planner::schedule::{back_off, later};
use crate::ports::access::{AccessCluster, NewAccessPod};
use crate::ports::cluster::{Cluster, ClusterError, Creation, ReportWrite};

/// Bounds what the API server and an image registry are asked for at once.
const PODS_AT_ONCE: usize = 500;
const PODS_PER_PASS: usize = 48;
const TIME_LIMIT: SignedDuration = SignedDuration::from_mins(5);

/// When to try again on the nodes where the work failed, and how often it has. Losing it does no harm.
#[derive(Default)]
pub(super) struct Retries(BTreeMap<String, (Timestamp, u32)>);

/// What became of a pod that is of no further use.
enum Ending {
    Answered(AccessChange, Box<ReportWrite>),
    Failed(String),
    Overtaken,
}

impl Retries {
    fn note(&mut self, node: &str, why: &str, now: Timestamp) {
        tracing::warn!(node, "cannot check the node for revoked keys: {why}");
        let failures = self.0.get(node).map_or(0, |(_, failures)| *failures);
        self.0.insert(node.to_owned(), (later(now, back_off(failures)), failures + 1));
    }
}

impl Operator {
    /// Stores the keys of the settings, so that they stay revoked when the settings lose them.
    pub(super) async fn store_revocations(&mut self, configuration: &Configuration, now: Timestamp) {
        const KEY: &str = "revoked/keys";
        let Some(access) = self.access.clone().filter(|_| !self.pacing.is_resting(KEY, now)) else { return };
        let stored: HashSet<_> = self.cache.revoked_keys.iter().map(|(_, key)| &key.body).collect();
        let missing = configuration.settings.overlay.revoked_keys.iter().filter(|key| !stored.contains(key));
        let missing: Vec<_> = missing
            .map(|key| RevokedKeySpec { fingerprint: key.clone(), comment: "from revokedKeys".to_owned() })
            .collect();
        let calls: Vec<_> = missing.iter().map(|key| access.store_revoked_key(key)).collect();
        for answer in stream::iter(calls).buffered(CALLS_AT_ONCE).collect::<Vec<_>>().await {
            match answer {
                Ok(object) => _ = self.cache.put(object),
                Err(error) => self.pacing.rest(KEY, &error, now),
            }
        }
    }

    /// Stores the answers of the pods that ended, and deletes those and all that are no longer wanted.
    ///
    /// Says whether there were any.
    pub(super) async fn collect_access_work(&mut self, configuration: &Configuration, now: Timestamp) -> bool {
        let Some(access) = self.access.clone() else { return false };
        let (cluster, cache) = (&*self.cluster, &self.cache);
        let pods = cache
            .access_pods
            .iter()
            .filter(|(name, pod)| !self.pacing.is_resting(name, now) && is_over(cache, configuration, &pod.body, now));
        let pods: Vec<_> = pods.take(PODS_PER_PASS).map(|(name, pod)| (name.to_owned(), (*pod.body).clone())).collect();
        let calls = pods.iter().map(|(name, pod)| async {
            let ending = ending(cluster, &*access, cache, configuration, name, pod, now).await?;
            let stored = match &ending {
                Ending::Answered(_, write) => Some(cluster.write_report(write).await?),
                _ => None,
            };
            Ok((ending, stored, access.delete_access_pod(name).await))
        });
        let answers: Vec<_> = stream::iter(Vec::from_iter(calls)).buffered(CALLS_AT_ONCE).collect().await;
        for ((name, pod), answer) in pods.iter().zip(answers) {
            let deleted = answer.and_then(|(ending, stored, deleted)| {
                stored.into_iter().for_each(|report| _ = self.cache.put(report));
                match ending {
                    Ending::Answered(change, _) => {
                        audit::unmanaged(&*self.cluster, &self.cache, &pod.node, &change);
                        self.retries.0.remove(&pod.node);
                    }
                    Ending::Failed(why) => self.retries.note(&pod.node, &why, now),
                    Ending::Overtaken => {}
                }
                deleted
            });
            match deleted {
                Ok(()) => self.cache.forget(Kind::AccessPod, name),
                Err(error) => self.pacing.rest(name, &error, now),
            }
        }
        !pods.is_empty()
    }

    /// Starts the work on some of the nodes that need it, and says when to look again.
    pub(super) async fn start_access_work(
        &mut self,
        configuration: &Configuration,
        due: &[String],
        now: Timestamp,
    ) -> Timestamp {
        let Some(access) = self.access.clone() else { return Timestamp::MAX };
        if !self.retries.0.is_empty() {
            let due: HashSet<_> = due.iter().collect();
            self.retries.0.retain(|node, _| due.contains(node));
        }
        let busy: HashSet<_> = self.cache.access_pods.iter().map(|(_, pod)| &pod.body.node).collect();
        let may_start = |node: &&String| {
            !busy.contains(node)
                && !self.pacing.is_resting(node, now)
                && self.retries.0.get(*node).is_none_or(|(time, _)| *time <= now)
        };
        let room = PODS_AT_ONCE.saturating_sub(busy.len()).min(PODS_PER_PASS);
        let wanted: Vec<_> = due
            .iter()
            .filter(may_start)
            .filter_map(|node| self.new_access_pod(configuration, node, now))
            .take(room)
            .collect();

        let mut pods = Vec::new();
        for (pod, removes) in wanted {
            let inputs = || AccessInputs { revoked_keys: configuration.revoked_keys.clone(), removes };
            let bytes = || serde_json::to_vec(&inputs()).expect("inputs have string keys");
            match self.store.keep(&mut self.cache, secret(pod.order.revocation), bytes).await {
                Ok(()) => pods.push(pod),
                Err(error) => self.pacing.rest(&pod.node, &error, now),
            }
        }
        let calls: Vec<_> = pods.iter().map(|pod| access.create_access_pod(pod)).collect();
        for (pod, answer) in pods.iter().zip(stream::iter(calls).buffered(CALLS_AT_ONCE).collect::<Vec<_>>().await) {
            match answer {
                Ok(Creation::Created(object)) => _ = self.cache.put(object),
                Ok(Creation::Rejected(problem)) => self.retries.note(&pod.node, &problem.message, now),
                other => {
                    self.cache.lose(Kind::AccessPod);
                    self.pacing.rest(
                        &pod.node,
                        &other.err().unwrap_or_else(|| ClusterError::Conflict(pod.name.clone())),
                        now,
                    );
                }
            }
        }
        let deadlines = self
            .cache
            .access_pods
            .iter()
            .filter_map(|(_, pod)| Some(later(pod.body.order.as_ref()?.started_at, TIME_LIMIT)));
        let times = deadlines.chain(self.retries.0.values().map(|(time, _)| *time)).filter(|time| *time > now);
        if pods.is_empty() { times.min().unwrap_or(Timestamp::MAX) } else { now }
    }

    /// The Secrets that such pods mount now, or may mount next.
    pub(super) fn access_secrets(&self, configuration: &Configuration) -> impl Iterator<Item = StoredSecret> {
        let current = configuration.settings.pools.iter().filter_map(|pool| configuration.view.revocation(pool));
        let mounted = self.cache.access_pods.iter().filter_map(|(_, pod)| Some(pod.body.order.as_ref()?.revocation));
        current.chain(mounted).collect::<BTreeSet<_>>().into_iter().map(secret)
    }

    /// The pod, and whether it removes the keys. Its answer needs a report to go into.
    fn new_access_pod(
        &self,
        configuration: &Configuration,
        node: &str,
        now: Timestamp,
    ) -> Option<(NewAccessPod, bool)> {
        let (pool, uid) = (self.cache.pool_of(node, &configuration.settings)?, self.cache.nodes.get(node)?.body.1.uid);
        let order = AccessOrder {
            id: RunId(ShortHash::of(&(configuration.salt, "access", uid, now))),
            started_at: now,
            node: uid,
            revocation: configuration.view.revocation(pool)?,
            after: self.cache.report(node)?.last_saved,
        };
        let pod = NewAccessPod {
            name: format!("{}-access-{}", self.release.name, order.id),
            node: node.to_owned(),
            inputs_secret: secret(order.revocation).name(&self.release.name),
            order,
            pod: Arc::clone(&configuration.settings.pod),
        };
        Some((pod, pool.enforce))
    }
}

fn secret(revocation: RevocationHash) -> StoredSecret {
    StoredSecret::Inputs(InputsSecretId(revocation.0))
}

/// The pod's order, unless the keys, the node or its last run have changed since.
fn current_order<'p>(cache: &Cache, configuration: &Configuration, pod: &'p AccessPod) -> Option<&'p AccessOrder> {
    let (order, pool) = (pod.order.as_ref()?, cache.pool_of(&pod.node, &configuration.settings)?);
    let is_same_node = cache.nodes.get(&pod.node)?.body.1.uid == order.node;
    let is_current = Some(order.revocation) == configuration.view.revocation(pool)
        && cache.report(&pod.node)?.last_saved == order.after;
    (is_same_node && is_current).then_some(order)
}

fn is_over(cache: &Cache, configuration: &Configuration, pod: &AccessPod, now: Timestamp) -> bool {
    let is_late = pod.order.as_ref().is_none_or(|order| later(order.started_at, TIME_LIMIT) <= now);
    let node = cache.nodes.get(&pod.node).map(|node| &node.body.0).filter(|node| node.ready);
    let is_unwanted = || {
        let keys =
            cache.pool_of(&pod.node, &configuration.settings).and_then(|pool| configuration.view.revocation(pool));
        node.is_some_and(|node| node.is_paused()) || pod.order.as_ref().map(|order| order.revocation) != keys
    };
    match &pod.agent {
        _ if is_late || node.is_none() => true,
        Container::Waiting { .. } => is_unwanted() || results::start_fault(&pod.agent).is_some(),
        agent => !agent.is_unfinished(),
    }
}

async fn ending(
    cluster: &dyn Cluster,
    access: &dyn AccessCluster,
    cache: &Cache,
    configuration: &Configuration,
    name: &str,
    pod: &AccessPod,
    now: Timestamp,
) -> Result<Ending, ClusterError> {
    let (Some(order), Some(stored)) = (current_order(cache, configuration, pod), cache.reports.get(&pod.node)) else {
        return Ok(Ending::Overtaken);
    };
    let output = match &pod.agent {
        Container::Exited(_) => access.access_pod_output(name).await?,
        Container::Rejected(why) | Container::NotStarted(why) => return Ok(Ending::Failed(why.clone())),
        _ if !cache.nodes.get(&pod.node).is_some_and(|node| node.body.0.ready) => return Ok(Ending::Overtaken),
        agent => {
            return Ok(Ending::Failed(
                results::start_fault(agent).map_or_else(|| "Its pod did not finish.".to_owned(), |it| it.message),
            ));
        }
    };
    let outcome = wire::decode(order.id, Mode::Report, &output.unwrap_or_default());
    if outcome.summary.access.is_none() {
        return Ok(Ending::Failed(outcome.summary.problem.map(|problem| problem.message).unwrap_or_default()));
    }
    let (mut status, mut details) =
        ((*stored.body).clone(), cluster.report_details(&pod.node).await?.unwrap_or_default());
    logins::note_revocation(&mut status, Some(order.revocation), &outcome.summary);
    let change = logins::note_inventory(&mut status, &mut details, &outcome.summary, outcome.access, now);
    record::fit(&mut details, &status);
    audit::access(&pod.node, &status.node_uid, order.id, &change);
    let write = ReportWrite { node: pod.node.clone(), version: Some(stored.version), status, details: Some(details) };
    Ok(Ending::Answered(change, Box::new(write)))
}
