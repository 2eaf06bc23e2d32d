//! What a rollout's verdicts rest on: a fresh look at a node before it is proven, and what a harmful run did.

use jiff::Timestamp;

use super::{FinishedRun, Operator, configuration::Configuration};
use crate::model::{outcome::Findings, status::PoolStatus, text::clipped};
use crate::{planner::progress::soak_end, ports::cluster::ClusterError};

/// The regressions that a halt's message names.
const REGRESSIONS: usize = 3;
const LINES: usize = 20;
const LINE_BYTES: usize = 300;

impl Operator {
    /// Reads the first nodes of each batch afresh as their soak ends, because a watch that lags brings no bad news.
    pub(super) async fn confirm_soaks(
        &mut self,
        configuration: &Configuration,
        now: Timestamp,
    ) -> Result<(), ClusterError> {
        let (cache, settings) = (&self.cache, &configuration.settings);
        let is_due = |node: &&String| {
            let end =
                || soak_end(cache.report(node)?.progress.as_deref()?, cache.pool_of(node, settings)?.rollout.soak);
            end().is_some_and(|end| end <= now)
        };
        let at_risk = cache.pools.iter().flat_map(|(_, pool)| pool.body.status.at_risk.keys());
        for node in Vec::from_iter(at_risk.filter(is_due).cloned()) {
            // A list of all Nodes serves the others too.
            if self.cache.nodes_listed_at != now {
                self.cache.confirm_node(&*self.cluster, &node, now).await?;
            }
        }
        Ok(())
    }

    /// Copies the errors and changes of a harmful run from its report, where the node's next run replaces them.
    pub(super) async fn keep_evidence(
        &self,
        pool: &str,
        status: &mut PoolStatus,
        finished: &[FinishedRun],
    ) -> Result<(), ClusterError> {
        let stored = self.cache.pools.get(pool).map_or(&[][..], |pool| &pool.body.status.regressions);
        for regression in status.regressions.iter_mut().take(REGRESSIONS) {
            let is_news = stored.iter().all(|it| it.run != regression.run)
                || finished.iter().any(|it| it.record.assignment.id == regression.run);
            let last_run = self.cache.report(&regression.node).and_then(|report| report.last_run.as_ref());
            if is_news && last_run.is_some_and(|run| run.assignment.id == regression.run) {
                regression.evidence =
                    lines(&self.cluster.report_details(&regression.node).await?.unwrap_or_default().last_run);
            }
        }
        Ok(())
    }
}

fn lines(findings: &Findings) -> Vec<String> {
    let errors = findings.errors.iter().map(|error| format!("Error: {error}")).take(LINES / 2);
    let changes =
        findings.changes.iter().map(|it| format!("{} {}: {} -> {}", it.resource, it.property, it.from, it.to));
    let mut lines: Vec<_> =
        errors.chain(changes).take(LINES).map(|line| clipped(&line.replace('\n', " "), LINE_BYTES)).collect();
    let more = findings.errors.len() + findings.changes.len() + findings.omitted as usize - lines.len();
    lines.extend((more > 0).then(|| format!("and {more} more")));
    lines
}
