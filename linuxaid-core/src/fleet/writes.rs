//! Carries the pending writes out, in the order that makes it safe to stop anywhere.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};

use super::{CALLS_AT_ONCE, Operator, Pass, audit, configuration::Configuration, decide::PendingWrites};
use crate::model::{hash::RunId, observed::Kind, status::PoolStatus};
use crate::planner::schedule::later;
use crate::ports::cluster::{ClusterError, ReportWrite};

const REST_AFTER_CONFLICT: SignedDuration = SignedDuration::from_millis(250);
const REST_AFTER_FAILURE: SignedDuration = SignedDuration::from_secs(2);
/// The least time between two writes of a pool that only bring its counts up to date.
const COUNTS_EVERY: SignedDuration = SignedDuration::from_secs(1);

/// What keeps the operator from repeating itself too fast. Losing it does no harm.
#[derive(Default)]
pub(super) struct Pacing {
    /// Since the last pass that told of them.
    pub failed_calls: u32,
    /// By the name of a node or another object.
    resting_until: BTreeMap<String, Timestamp>,
    counts_due_at: BTreeMap<String, Timestamp>,
    /// Runs that the log tells of, but that are not stored yet.
    announced: BTreeMap<String, RunId>,
}

impl Pacing {
    /// Leaves something alone for a moment after a call for it failed.
    pub fn rest(&mut self, name: &str, error: &ClusterError, now: Timestamp) {
        let rest = if let ClusterError::Conflict(_) = error {
            tracing::debug!("{error}");
            REST_AFTER_CONFLICT
        } else {
            tracing::warn!("{error}");
            self.failed_calls += 1;
            REST_AFTER_FAILURE
        };
        self.resting_until.insert(name.to_owned(), later(now, rest));
    }

    pub fn is_resting(&self, name: &str, now: Timestamp) -> bool {
        self.resting_until.get(name).is_some_and(|until| now < *until)
    }

    pub fn is_first_sight(&mut self, node: &str, run: RunId) -> bool {
        self.announced.insert(node.to_owned(), run) != Some(run)
    }

    pub fn wake_at(&mut self, now: Timestamp) -> Option<Timestamp> {
        self.resting_until.retain(|_, until| now < *until);
        self.resting_until.values().min().copied()
    }
}

impl Operator {
    pub(super) async fn carry_out(
        &mut self,
        configuration: &Configuration,
        pending: PendingWrites,
        are_pods_fresh: bool,
        now: Timestamp,
    ) -> Pass {
        let PendingWrites { results, pools, withdrawals, mut launches, access_work, reports, strays, wake_at } =
            pending;
        let mut pass = Pass { wake_at, finished: Vec::new(), git_errors: 0, failed_calls: 0 };
        let mut has_acted = !(results.is_empty() && withdrawals.is_empty() && reports.is_empty());

        if are_pods_fresh {
            self.withdraw(withdrawals, now).await;
        } else if !withdrawals.is_empty() {
            // Deleting a Job whose agent has started would lose its result.
            self.cache.lose(Kind::Pod);
        }

        let (writes, runs): (Vec<_>, Vec<_>) =
            results.into_iter().map(|(write, run, change)| (write, (run, change))).unzip();
        let mut held_up = BTreeSet::new();
        for ((run, access_change), is_stored) in runs.into_iter().zip(self.write_reports(writes, now).await) {
            if is_stored {
                audit::unmanaged(&*self.cluster, &self.cache, &run.node, &access_change);
                self.pacing.announced.remove(&run.node);
                pass.finished.push(run);
            } else {
                held_up.insert(run.pool);
            }
        }
        launches.retain(|launch| {
            !held_up.contains(&launch.job.briefing.pool)
                && !self.pacing.is_resting(&pool_key(&launch.job.briefing.pool), now)
        });
        let at_risk: Vec<_> = launches.iter_mut().filter_map(|launch| launch.at_risk.take()).collect();
        let their_pools: Vec<_> = at_risk.iter().map(|write| write.status.pool.clone()).collect();
        has_acted |= !at_risk.is_empty();
        let stored = their_pools.into_iter().zip(self.write_reports(at_risk, now).await);
        held_up.extend(stored.filter(|(_, is_stored)| !is_stored).map(|(pool, _)| pool));

        let mut settled = BTreeSet::new();
        for (name, status) in pools {
            if !held_up.contains(&name) && self.write_pool(&name, status, &mut pass, now).await {
                settled.insert(name);
            }
        }
        launches.retain(|launch| settled.contains(&launch.job.briefing.pool));
        has_acted |= !launches.is_empty();
        pass.wake_at = pass.wake_at.min(self.start_access_work(configuration, &access_work, now).await);
        self.launch(configuration, launches, now).await;
        self.write_reports(reports, now).await;
        has_acted |= self.clean_up(configuration, &strays, now).await;
        if has_acted || !self.cache.is_whole() {
            pass.wake_at = now;
        }
        pass
    }

    /// Says which were stored.
    async fn write_reports(&mut self, writes: Vec<ReportWrite>, now: Timestamp) -> Vec<bool> {
        let calls: Vec<_> = writes.iter().map(|write| self.cluster.write_report(write)).collect();
        let answers: Vec<_> = stream::iter(calls).buffered(CALLS_AT_ONCE).collect().await;
        let stored = writes.iter().zip(answers).map(|(write, answer)| match answer {
            Ok(object) => {
                let earlier = self.cache.reports.get(&write.node).map(|report| report.body.state);
                audit::state(&*self.cluster, &object, earlier, &write.status);
                self.cache.put(object);
                true
            }
            Err(error) => {
                self.pacing.rest(&write.node, &error, now);
                false
            }
        });
        stored.collect()
    }

    /// Says whether the stored status now holds all that runs depend on.
    async fn write_pool(&mut self, name: &str, mut status: PoolStatus, pass: &mut Pass, now: Timestamp) -> bool {
        let key = pool_key(name);
        if let Err(error) = self.keep_evidence(name, &mut status, &pass.finished).await {
            self.pacing.rest(&key, &error, now);
        }
        let status = &status;
        let Some(stored) = self.cache.pools.get(name) else { return false };
        let earlier = &stored.body.status;
        if earlier == status {
            return true;
        }
        let counts_due_at = self.pacing.counts_due_at.get(name).copied().filter(|time| now < *time);
        if let Some(time) = counts_due_at.filter(|_| without_counts(earlier) == without_counts(status)) {
            pass.wake_at = pass.wake_at.min(time);
            return true;
        }

        if self.pacing.is_resting(&key, now) {
            return false;
        }
        match self.cluster.write_pool(name, stored.version, status).await {
            Ok(object) => {
                audit::pool(&*self.cluster, &object, earlier, status);
                self.cache.put(object);
                self.pacing.counts_due_at.insert(name.to_owned(), later(now, COUNTS_EVERY));
                pass.wake_at = now;
                true
            }
            Err(error) => {
                self.cache.lose(Kind::Pool);
                self.pacing.rest(&key, &error, now);
                false
            }
        }
    }
}

/// No node has a name with a slash.
fn pool_key(name: &str) -> String {
    format!("pool/{name}")
}

fn without_counts(status: &PoolStatus) -> PoolStatus {
    let mut rest = PoolStatus { counts: Default::default(), revocation: None, ..status.clone() };
    rest.conditions.iter_mut().for_each(|condition| condition.message.clear());
    rest.runs.values_mut().for_each(|request| request.remaining = request.remaining.min(1));
    rest
}
