//! Plans every pool, and turns the plans into the writes of one pass.

use std::{collections::BTreeMap, iter::from_fn};

use jiff::Timestamp;

use super::jobs::{self, Launch, Withdrawal};
use super::{FinishedRun, Operator, configuration::Configuration, job_index::JobIndex, record::UpdatedReport, results};
use crate::model::status::{NodeDetails, NodeStatus, PoolStatus};
use crate::planner::{self, Activity, Member, NodeState, PoolView};
use crate::{ports::cluster::ReportWrite, settings::Settings};

/// Beside those with a result. The rest wait for the next pass, so that no pass keeps a new Job waiting for long.
const REPORTS_PER_PASS: usize = 48;

pub(super) struct PendingWrites {
    pub results: Vec<(ReportWrite, FinishedRun)>,
    pub pools: Vec<(String, PoolStatus)>,
    pub withdrawals: Vec<Withdrawal>,
    /// Most urgent first.
    pub launches: Vec<Launch>,
    pub reports: Vec<ReportWrite>,
    /// The reports of nodes that are gone or not managed.
    pub strays: Vec<String>,
    pub wake_at: Timestamp,
}

impl Operator {
    pub(super) fn decide(
        &self,
        configuration: &Configuration,
        results: Vec<UpdatedReport>,
        now: Timestamp,
    ) -> PendingWrites {
        let (settings, job_index) = (&*configuration.settings, JobIndex::new(&self.cache));
        let (mut fresh, mut details) = (BTreeMap::new(), BTreeMap::new());
        for UpdatedReport { node, status, details: lists, run, .. } in results {
            details.insert(node.clone(), (lists, run));
            fresh.insert(node, status);
        }
        let no_report = NodeStatus::default();
        let (mut members, strays) = self.members(settings, &job_index, &fresh, &no_report);
        let room = jobs::room(&job_index);
        let (results, pools, withdrawals, launches, reports) = Default::default();
        let mut pending =
            PendingWrites { results, pools, withdrawals, launches, reports, strays, wake_at: Timestamp::MAX };

        for pool in &settings.pools {
            let Some(stored) = self.cache.pools.get(&pool.name) else { continue };
            let (target, members) =
                (self.targets.of(&pool.name), members.remove(pool.name.as_str()).unwrap_or_default());
            let view = PoolView {
                settings: pool,
                spec: &stored.body.spec,
                status: &stored.body.status,
                target: target.current.as_deref(),
                rolled_out: target.rolled_out.as_deref(),
                obstacle: target.obstacle.as_ref(),
                ref_error: self.refs.of(&pool.reference).error.as_ref(),
                release: &configuration.view,
                restarted_at: self.release.restarted_at,
                members: &members,
            };
            let plan = planner::plan(&view, now);
            pending.wake_at = pending.wake_at.min(plan.wake_at);
            let is_resting = |member: usize| self.pacing.is_resting(members[member].name, now);
            let withdrawals = plan.withdrawals.iter().filter(|member| !is_resting(**member));
            pending
                .withdrawals
                .extend(withdrawals.filter_map(|member| Withdrawal::of(&members[*member], &job_index, &self.release)));

            for (index, (member, state)) in members.iter().zip(&plan.states).enumerate() {
                if let Activity::Starting(job) = member.activity {
                    let given_up_at = Some(results::start_by(job, settings)).filter(|time| *time > now);
                    pending.wake_at = pending.wake_at.min(given_up_at.unwrap_or(Timestamp::MAX));
                }
                if let Some((lists, record)) = details.remove(member.name) {
                    let run = FinishedRun { node: member.name.to_owned(), pool: pool.name.clone(), record };
                    pending.results.push((self.report_write(settings, member, state, Some(lists), now), run));
                } else if pending.reports.len() < REPORTS_PER_PASS
                    && !(state.is_in(member.report) && also_matches(settings, member).eq(&member.report.also_matches))
                    && !is_resting(index)
                {
                    let lists = self.cache.report(member.name).is_none().then(NodeDetails::default);
                    pending.reports.push(self.report_write(settings, member, state, lists, now));
                }
            }
            if !target.is_unsettled {
                let starts = plan.starts.iter().filter(|start| !is_resting(start.member)).take(room);
                let launch = |start| Launch::new(&self.release, configuration, target, &view, &plan.status, start, now);
                pending.launches.extend(starts.filter_map(launch));
                pending.pools.push((pool.name.clone(), plan.status));
            }
        }
        pending.launches.sort_by_key(|launch| launch.trigger);
        pending.launches.truncate(room);
        pending
    }

    /// The managed nodes by pool, and the names of the reports that are about none of them.
    fn members<'a>(
        &'a self,
        settings: &'a Settings,
        job_index: &JobIndex<'a>,
        fresh: &'a BTreeMap<String, NodeStatus>,
        no_report: &'a NodeStatus,
    ) -> (BTreeMap<&'a str, Vec<Member<'a>>>, Vec<String>) {
        let (mut members, mut strays) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        // Both tables are in the order of their names, and walking them together saves a third of a pass.
        let mut reports = self.cache.reports.iter().peekable();
        for (name, stored) in self.cache.nodes.iter() {
            let (node, identity) = &stored.body;
            let Some(pool) = settings.pools_of(&node.labels).next() else { continue };
            strays.extend(from_fn(|| reports.next_if(|(other, _)| *other < name)));
            let report = reports.next_if(|(other, _)| *other == name).and_then(|(_, report)| report.about(stored));
            let report = fresh.get(name).or(report).unwrap_or(no_report);
            let unsaved = self.unsaved.get(name).filter(|run| Some(run.assignment.id) != report.last_saved);
            let activity =
                unsaved.map_or_else(|| job_index.activity(name, report), |run| Activity::Running(&run.assignment));
            let is_being_saved = fresh.contains_key(name);
            let member = Member { name, node, identity: *identity, report, is_being_saved, activity };
            members.entry(pool.name.as_str()).or_default().push(member);
        }
        (members, strays.into_iter().chain(reports).map(|(name, _)| name.to_owned()).collect())
    }

    fn report_write(
        &self,
        settings: &Settings,
        member: &Member,
        state: &NodeState,
        details: Option<NodeDetails>,
        now: Timestamp,
    ) -> ReportWrite {
        let mut status = member.report.clone();
        state.put_in(&mut status);
        status.node_uid = self.cache.nodes.get(member.name).map(|node| node.uid.clone()).unwrap_or_default();
        status.also_matches = also_matches(settings, member).cloned().collect();
        status.managed_since.get_or_insert(member.activity.assignment().map_or(now, |job| job.started_at));
        let version = self.cache.reports.get(member.name).map(|report| report.version);
        ReportWrite { node: member.name.to_owned(), version, status, details }
    }
}

fn also_matches<'a>(settings: &'a Settings, member: &Member) -> impl Iterator<Item = &'a String> {
    const NAMED: usize = 5;
    settings.pools_of(&member.node.labels).skip(1).take(NAMED).map(|pool| &pool.name)
}
