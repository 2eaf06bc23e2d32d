//! Made-up fleets, stored as an operator would store them, so that the plugin has every state to show.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use jiff::{SignedDuration, Timestamp};
use linuxaid_core::metadata::{GROUP, VERSION};
use linuxaid_core::status::{Counts, PlanEntry, State};
use linuxaid_core::{assignment::Mode, hash::ShortHash, view::overview::FullReport};
use serde_json::{Value, json};

use super::report::{Case, revision};
use crate::loopback::{ControlPlane, NAMESPACE, RELEASE};

/// A fleet.
pub struct Sample {
    /// The reports, by node.
    pub reports: BTreeMap<String, FullReport>,
    pools: Vec<(&'static str, Mode, &'static str)>,
}

impl Sample {
    /// Three nodes that only report: one in sync, one drifted and one failed.
    pub fn small() -> Self {
        let mut sample = Self { reports: BTreeMap::new(), pools: vec![("default", Mode::Report, "Complete")] };
        for (name, case) in [("control-plane", Case::InSync), ("worker-1", Case::Drifted), ("worker-2", Case::Failed)] {
            sample.reports.insert(name.to_owned(), case.report("default", Mode::Report, "", sample.reports.len()));
        }
        sample
    }

    /// Three pools in three zones: one awaits approval, one is rolling out, and one only reports.
    pub fn large(nodes: usize) -> Self {
        let pools = vec![
            ("database", Mode::Enforce, "AwaitingApproval"),
            ("default", Mode::Enforce, "RollingOut"),
            ("edge", Mode::Report, "Complete"),
        ];
        let report = |number: usize| {
            let (zone, luck) = (number % 3, ShortHash::of(&number).number() % 1000);
            let (pool, prefix, case) = match (number % 10, luck) {
                (0, ..15) => (0, "db", Case::PreviewedOutlier),
                (0, _) => (0, "db", Case::Previewed),
                (1 | 2, ..12) => (2, "edge", Case::Failed),
                (1 | 2, 12..20) => (2, "edge", Case::Stale),
                (1 | 2, 20..35) => (2, "edge", Case::Skipped),
                (1 | 2, 35..260) => (2, "edge", Case::Drifted),
                (1 | 2, _) => (2, "edge", Case::InSync),
                (_, ..5) => (1, "worker", Case::Pending),
                (_, 5..140) if zone == 2 => (1, "worker", Case::Running),
                (_, 300..) if zone == 2 => (1, "worker", Case::Behind),
                _ => (1, "worker", Case::InSync),
            };
            let (pool, mode, _) = pools[pool];
            let zone = ["eu-central-1a", "eu-central-1b", "eu-central-1c"][zone];
            (format!("{prefix}-{number:04}"), case.report(pool, mode, zone, number))
        };
        Self { reports: (0..nodes).map(report).collect(), pools }
    }

    /// Starts a control plane that holds the chart, this fleet, and the Lease of an operator that seems to run.
    pub fn stage(&self) -> Result<ControlPlane> {
        let plane = ControlPlane::start()?;
        plane.install(&json!({}))?;
        let api = &plane.api;
        let create = |(name, report): (&String, &FullReport)| {
            let mut object = object("NodeReport", name, json!({ "status": report.status, "details": report.details }));
            object["metadata"]["labels"] = json!(report.status.labels());
            async move { api.call(Method::POST, "nodereports", &object).await.map(drop) }
        };
        plane.runtime.block_on(stream::iter(&self.reports).map(create).buffer_unordered(8).try_collect::<()>())?;

        let settings = ShortHash::of_bytes(api.settings(NAMESPACE)?);
        for &(name, mode, phase) in &self.pools {
            api.create("poolrollouts", &object("PoolRollout", name, json!({ "spec": {} })))?;
            let status = self.pool_status(name, mode, phase, settings);
            api.patch(&format!("poolrollouts/{name}/status"), &json!({ "status": status }))?;
        }
        let renewed = format!("{:.6}", Timestamp::now());
        let seconds = SignedDuration::from_hours(24).as_secs();
        let lease = json!({ "holderIdentity": "sample", "renewTime": renewed, "leaseDurationSeconds": seconds });
        api.create("leases", &json!({ "metadata": { "name": format!("{RELEASE}-operator") }, "spec": lease }))?;
        Ok(plane)
    }

    fn pool_status(&self, name: &str, mode: Mode, phase: &str, settings: ShortHash) -> Value {
        let revision = revision(name, "current");
        let members = self.reports.values().map(|report| &report.status).filter(|status| status.pool == name);
        let count = |is_counted: &dyn Fn(&linuxaid_core::status::NodeStatus) -> bool| {
            members.clone().filter(|status| is_counted(status)).count() as u32
        };
        let [failed, stale, drifted, pending, skipped, in_sync] =
            State::ALL.map(|state| count(&|node| node.state == state));
        let counts = Counts {
            nodes: count(&|_| true),
            updated: count(&|node| node.revision == Some(revision)),
            unplanned: count(&|node| node.plan == PlanEntry::Unknown && node.state != State::Stale),
            running: count(&|node| node.running),
            with_abandoned_accounts: count(&|node| node.access.is_some_and(|access| access.abandoned_accounts > 0)),
            with_new_access: count(&|node| node.new_access.is_some()),
            failed,
            stale,
            drifted,
            pending,
            skipped,
            in_sync,
        };
        let message = match phase {
            "AwaitingApproval" => format!("Revision {revision} waits for approval."),
            _ => format!("{} of {} nodes have finished {revision}.", counts.updated, counts.nodes),
        };
        let progressing = json!({
            "type": "Progressing",
            "status": if phase == "RollingOut" { "True" } else { "False" },
            "reason": phase,
            "message": message,
            "lastTransitionTime": Timestamp::now(),
        });
        let mut valid = progressing.clone();
        (valid["type"], valid["status"], valid["reason"]) = ("SettingsValid".into(), "True".into(), "Valid".into());
        json!({ "settingsHash": settings, "mode": mode, "revision": revision, "counts": counts, "conditions": [progressing, valid] })
    }
}

fn object(kind: &str, name: &str, mut body: Value) -> Value {
    body["apiVersion"] = json!(format!("{GROUP}/{VERSION}"));
    body["kind"] = json!(kind);
    body["metadata"] = json!({ "name": name });
    body
}
