//! Made-up reports, one for each thing that can be the case on a node.

use jiff::{SignedDuration, Timestamp};
use linuxaid_core::hash::{RevisionId, ShortHash};
use linuxaid_core::inventory::{Account, AuthorizedKey, Inventory, Management, Origin};
use linuxaid_core::outcome::{AccessSummary, Change, Findings, PuppetError, Summary};
use linuxaid_core::reason::{Problem, Reason};
use linuxaid_core::status::{HistoryEntry, NodeDetails, NodeStatus, PlanEntry, RunRecord, State};
use linuxaid_core::{assignment::Mode, ssh_key, view::overview::FullReport};
use serde_json::json;

use crate::e2e::{ALICE_KEY, BOB_KEY};

const INTERVAL: SignedDuration = SignedDuration::from_hours(4);

/// What is the case on a node.
#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    InSync,
    Drifted,
    Failed,
    Stale,
    Pending,
    Skipped,
    /// The rollout has not reached it.
    Behind,
    /// The rollout is reaching it.
    Running,
    /// It has previewed a revision that awaits approval.
    Previewed,
    /// The same, with one more change than the others.
    PreviewedOutlier,
}

/// A pool's `current` or `earlier` revision.
pub fn revision(pool: &str, which: &str) -> RevisionId {
    RevisionId(ShortHash::of(&(pool, which)))
}

impl Case {
    /// The report of the node with this number.
    pub fn report(self, pool: &str, mode: Mode, zone: &str, number: usize) -> FullReport {
        let status = NodeStatus { pool: pool.to_owned(), zone: zone.to_owned(), ..NodeStatus::default() };
        let mut report = FullReport { status, details: NodeDetails::default() };
        if !matches!(self, Self::Pending | Self::Skipped) {
            let minutes = if self == Self::Stale { 570 } else { 10 + number * 7 % 30 };
            self.add_runs(&mut report, mode, Timestamp::now() - SignedDuration::from_mins(minutes as i64), number);
            self.add_access(&mut report, number);
        }
        let status = &mut report.status;
        let (state, reason) = match self {
            Self::Stale => (State::Stale, Reason::NodeNotReady),
            Self::Pending => (State::Pending, Reason::Queued),
            Self::Skipped => (State::Skipped, Reason::UnsupportedOs),
            _ => return report,
        };
        (status.state, status.reason, status.message) = (state, Some(reason), reason.advice().to_owned());
        status.plan = if self == Self::Skipped { PlanEntry::Skipped } else { PlanEntry::Unknown };
        status.next_run = None;
        report
    }

    fn add_runs(
        self,
        FullReport { status, details }: &mut FullReport,
        mode: Mode,
        finished_at: Timestamp,
        number: usize,
    ) {
        let is_previewed = matches!(self, Self::Previewed | Self::PreviewedOutlier);
        let is_behind = is_previewed || matches!(self, Self::Behind | Self::Running);
        let findings = if is_previewed { Findings::default() } else { self.findings() };
        let last_revision = revision(&status.pool, if is_behind { "earlier" } else { "current" });
        let run = record(last_revision, mode, &findings, finished_at);
        let entry = |age: i32| HistoryEntry {
            finished_at: finished_at - INTERVAL * age,
            state: if age == 0 { run.state() } else { State::InSync },
            reason: run.result.problem.as_ref().filter(|_| age == 0).map(|problem| problem.reason),
            message: run.result.problem.iter().filter(|_| age == 0).map(|problem| problem.message.as_str()).collect(),
            mode,
            preview: false,
            revision: if age == 0 { last_revision } else { revision(&status.pool, "earlier") },
            changes: if age == 0 { run.result.changes } else { 0 },
            duration_ms: run.result.duration_ms + (number as u64 + 13) * age as u64 % 17 * 100,
        };
        details.history = (0..10).map(entry).collect();
        details.last_run = findings;
        status.state = run.state();
        if let Some(problem) = &run.result.problem {
            (status.reason, status.message) = (Some(problem.reason), problem.message.clone());
        }
        (status.mode, status.revision, status.changes) = (Some(mode), Some(last_revision), Some(run.result.changes));
        (status.commit, status.next_run) = (Some(run.assignment.commit.clone()), Some(finished_at + INTERVAL));
        (status.running, status.access_checked_at) = (self == Self::Running, Some(finished_at));
        status.last_run = Some(run);
        if is_previewed {
            let mut preview = record(revision(&status.pool, "current"), Mode::Report, &self.findings(), finished_at);
            preview.assignment.preview = true;
            (status.preview, details.preview) = (Some(preview), Some(self.findings()));
        }
        status.plan = match status.planned().and_then(|run| run.result.change_set) {
            Some(changes) => PlanEntry::Changes(changes),
            None if self == Self::Failed => PlanEntry::Failed,
            None if is_behind => PlanEntry::Unknown,
            None => PlanEntry::Unchanged,
        };
    }

    fn findings(self) -> Findings {
        let new_user = [
            ["User[carol]", "ensure", "absent", "present"],
            ["File[/home/carol/.ssh/authorized_keys]", "ensure", "absent", "file"],
            ["File[/etc/sudoers.d/carol]", "ensure", "absent", "file"],
            ["User[dave]", "ensure", "present", "absent"],
        ];
        let drift = [
            ["File[/etc/ssh/sshd_config]", "mode", "0666", "0644"],
            ["Service[chrony]", "ensure", "stopped", "running"],
        ];
        let changes = match self {
            Self::Previewed => new_user.to_vec(),
            Self::PreviewedOutlier => [&new_user[..], &drift[1..]].concat(),
            Self::Drifted => drift.to_vec(),
            _ => Vec::new(),
        };
        let change = |parts: [&str; 4]| {
            let [resource, property, from, to] = parts.map(str::to_owned);
            Change { resource, property, from, to, diff: None }
        };
        let error = PuppetError {
            message: "Could not create user carol: useradd: UID 1001 is not unique".to_owned(),
            resource: Some("User[carol]".to_owned()),
            file: Some("modules/common/manifests/system/user.pp".to_owned()),
            line: Some(14),
        };
        let errors = Vec::from_iter((self == Self::Failed).then_some(error));
        Findings { changes: changes.into_iter().map(change).collect(), errors, ..Findings::default() }
    }

    fn add_access(self, FullReport { status, details }: &mut FullReport, number: usize) {
        let account = |name: &str, management, sudo, keys: &[&str]| {
            let keys = keys.iter().flat_map(|line| ssh_key::parse_line(line));
            let origin = Some(if management == Management::Unmanaged { Origin::Unmanaged } else { Origin::Values });
            let keys = keys.map(|key| AuthorizedKey { origin, ..AuthorizedKey::new(key.fingerprint, key.comment) });
            let keys: Vec<_> = keys.collect();
            Account { name: name.to_owned(), password: keys.is_empty(), sudo, management, keys, ..Account::default() }
        };
        let mut accounts = vec![account("alice", Management::Managed, true, &[ALICE_KEY])];
        let is_abandoned = self == Self::Failed;
        accounts.extend(is_abandoned.then(|| account("bob", Management::Abandoned, false, &[BOB_KEY])));
        accounts.extend(number.is_multiple_of(40).then(|| account("root", Management::Unmanaged, true, &[])));
        accounts.extend((number % 50 == 1).then(|| account("ubuntu", Management::Unmanaged, true, &[BOB_KEY])));
        let inventory = Inventory { accounts, ..Inventory::default() };
        let hash = ShortHash::of(&inventory);
        status.access =
            Some(AccessSummary { hash, abandoned_accounts: is_abandoned.into(), ..AccessSummary::default() });
        details.access = Some(inventory);
    }
}

fn record(revision: RevisionId, mode: Mode, findings: &Findings, finished_at: Timestamp) -> Box<RunRecord> {
    let result = Summary {
        problem: findings.errors.first().map(|error| Problem::new(Reason::ResourceFailed, &error.message)),
        changes: findings.changes.len() as u32,
        change_set: (!findings.changes.is_empty()).then(|| ShortHash::of(&findings.changes)),
        duration_ms: 11_400,
        ..Summary::default()
    };
    let assignment = json!({
        "id": revision, "startedAt": finished_at, "node": revision, "boot": revision, "mode": mode, "revision": revision,
        "commit": "9f2c41d07be35a6e8c1f04b7d2a95e3c60718b4d", "inputs": revision, "overlay": revision, "secret": revision,
    });
    let assignment = serde_json::from_value(assignment).expect("the assignment is whole");
    Box::new(RunRecord { failures: Vec::new(), assignment, result, finished_at, transient_failures: 0 })
}
