//! Plans every pool, and turns the plans into the writes of one pass.

use std::{collections::BTreeMap, iter::from_fn};

use jiff::Timestamp;

use super::jobs::{self, Launch, Withdrawal};
use super::logins::AccessChange;
use super::{FinishedRun, Operator, configuration::Configuration, job_index::JobIndex, record::UpdatedReport, results};
use crate::model::status::{NodeDetails, NodeStatus, PoolStatus, RunRecord};
use crate::planner::handover::{self, Predecessor};
use crate::planner::{self, Activity, Member, PoolView};
use crate::planner::{ControlPlane, PoolPlan, progress};
use crate::{ports::cluster::ReportWrite, settings::Settings};

/// Beside those with a result. The rest wait for the next pass, so that no pass keeps a new Job waiting for long.
const REPORTS_PER_PASS: usize = 48;

#[derive(Default)]
pub(super) struct PendingWrites {
    pub results: Vec<(ReportWrite, FinishedRun, AccessChange)>,
    pub pools: Vec<(String, PoolStatus)>,
    pub withdrawals: Vec<Withdrawal>,
    /// Most urgent first.
    pub launches: Vec<Launch>,
    /// The nodes that need access-only work.
    pub access_work: Vec<String>,
    pub reports: Vec<ReportWrite>,
    /// The reports of nodes that are gone or not managed.
    pub strays: Vec<String>,
    pub wake_at: Timestamp,
}

/// What a pass has read of a node beside its status, by node.
type Results = BTreeMap<String, (NodeDetails, RunRecord, AccessChange)>;

impl Operator {
    pub(super) fn decide(
        &self,
        configuration: &Configuration,
        updated: Vec<UpdatedReport>,
        now: Timestamp,
    ) -> PendingWrites {
        let (settings, job_index) = (&*configuration.settings, JobIndex::new(&self.cache));
        let (mut fresh, mut results) = (BTreeMap::new(), Results::new());
        for UpdatedReport { node, status, details, run, access_change } in updated {
            results.insert(node.clone(), (details, run, access_change));
            fresh.insert(node, status);
        }
        let no_report = NodeStatus::default();
        let (members, strays) = self.members(settings, &job_index, &fresh, &no_report);
        let mut control_plane = ControlPlane::of(members.values().flatten());
        let emptied = Vec::from_iter(self.cache.emptied_pools(settings));
        let room = jobs::room(&job_index);
        let mut pending = PendingWrites { strays, wake_at: Timestamp::MAX, ..PendingWrites::default() };
        for pool in &settings.pools {
            let Some(stored) = self.cache.pools.get(&pool.name) else { continue };
            let (target, members) =
                (self.targets.of(&pool.name), members.get(pool.name.as_str()).map_or(&[][..], Vec::as_slice));
            let others = control_plane.clone();
            let view = PoolView {
                settings: pool,
                spec: &stored.body.spec,
                status: &stored.body.status,
                target: target.current.as_deref(),
                rolled_out: target.rolled_out.as_deref(),
                is_rehashed: target.is_rehashed,
                obstacle: target.obstacle.as_ref(),
                ref_error: self.refs.of(&pool.reference).error.as_ref(),
                release: &configuration.view,
                restarted_at: self.release.restarted_at,
                watching_since: self.cache.watching_since,
                control_plane: &others,
                members,
            };
            if let Some(status) = handover::status(&view, &emptied, |name| self.predecessor(settings, name)) {
                pending.pools.push((pool.name.clone(), status));
                continue;
            }
            let plan = planner::plan(&view, now);
            pending.wake_at = pending.wake_at.min(plan.wake_at);
            pending.access_work.extend(plan.access_work.iter().map(|member| members[*member].name.to_owned()));
            let is_resting = |member: usize| self.pacing.is_resting(members[member].name, now);
            let withdrawals = plan.withdrawals.iter().filter(|member| !is_resting(**member));
            pending
                .withdrawals
                .extend(withdrawals.filter_map(|member| Withdrawal::of(&members[*member], &job_index, &self.release)));
            self.add_reports(&mut pending, settings, members, &plan, &mut results, now);
            if target.is_unsettled {
                continue;
            }
            for start in plan.starts.iter().filter(|start| !is_resting(start.member)).take(room) {
                let Some(mut launch) =
                    Launch::new(&self.release, configuration, target, &view, &plan.status, start, now)
                else {
                    continue;
                };
                let member = &members[start.member];
                control_plane.note_start(member, start.work.mode());
                let earlier = plan.progress.get(&start.member).or(member.report.progress.as_deref());
                launch.at_risk = progress::begin(&view, &launch.job.assignment, member, earlier).map(|progress| {
                    let mut write = self.report_write(settings, members, &plan, start.member, None, now);
                    (write.status.progress, write.status.running) = (Some(Box::new(progress)), true);
                    write
                });
                pending.launches.push(launch);
            }
            pending.pools.push((pool.name.clone(), plan.status));
        }
        pending.launches.sort_by_key(|launch| launch.trigger);
        pending.launches.truncate(room);
        for write in pending.launches.iter().filter_map(|launch| launch.at_risk.as_ref()) {
            pending.reports.retain(|other| other.node != write.node);
            let pool = pending.pools.iter_mut().find(|(name, _)| *name == write.status.pool);
            if let Some(((_, status), begun)) = pool.zip(write.status.progress.as_deref()) {
                progress::note_begin(status, &write.node, begun);
            }
        }
        pending
    }

    fn add_reports(
        &self,
        pending: &mut PendingWrites,
        settings: &Settings,
        members: &[Member],
        plan: &PoolPlan,
        results: &mut Results,
        now: Timestamp,
    ) {
        for (index, (member, state)) in members.iter().zip(&plan.states).enumerate() {
            if let Activity::Starting(job) = member.activity {
                let given_up_at = Some(results::start_by(job, settings)).filter(|time| *time > now);
                pending.wake_at = pending.wake_at.min(given_up_at.unwrap_or(Timestamp::MAX));
            }
            let is_stored = || {
                state.is_in(member.report)
                    && also_matches(settings, member).eq(&member.report.also_matches)
                    && !plan.progress.contains_key(&index)
            };
            if let Some((details, record, access_change)) = results.remove(member.name) {
                let write = self.report_write(settings, members, plan, index, Some(details), now);
                let run = FinishedRun { node: member.name.to_owned(), pool: write.status.pool.clone(), record };
                pending.results.push((write, run, access_change));
            } else if pending.reports.len() < REPORTS_PER_PASS
                && !is_stored()
                && !self.pacing.is_resting(member.name, now)
            {
                pending.reports.push(self.report_write(settings, members, plan, index, None, now));
            }
        }
    }

    fn predecessor(&self, settings: &Settings, name: &str) -> Predecessor<'_> {
        match self.cache.pools.get(name) {
            Some(pool) if settings.pools.iter().any(|pool| pool.name == name) => Predecessor::Current(&pool.body),
            Some(pool) => Predecessor::Retired(&pool.body),
            None => Predecessor::Lost,
        }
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
        members: &[Member],
        plan: &PoolPlan,
        index: usize,
        details: Option<NodeDetails>,
        now: Timestamp,
    ) -> ReportWrite {
        let member = &members[index];
        let mut status = member.report.clone();
        plan.states[index].put_in(&mut status);
        status.progress = plan.progress.get(&index).cloned().map(Box::new).or(status.progress);
        let details = details.or_else(|| self.cache.report(member.name).is_none().then(NodeDetails::default));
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
