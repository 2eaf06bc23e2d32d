//! A Helm release of our chart on the test cluster: its values, its Jobs and its logs.

use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use linuxaid_core::metadata::{NODE_LABEL, node_label};
use serde_json::{Value, json};
use xshell::cmd;

use super::Test;
use crate::cluster::{NAMESPACE, RELEASE};
use crate::process::Capture;

const OPERATOR: &str = "linuxaid-agents.obmondo.com/component=operator";

/// The values that select only `nodes`. Every node less is a Puppet run less.
pub fn only_on(nodes: &[&str]) -> String {
    format!("kubernetes.io/hostname in ({})", nodes.join(","))
}

/// A daily window of an hour that opens this long from now.
pub fn window_in(wait: SignedDuration) -> Value {
    let clock = |wait: SignedDuration| (Timestamp::now() + wait).strftime("%H:%M").to_string();
    json!({ "start": clock(wait), "end": clock(wait + SignedDuration::from_hours(1)) })
}

/// A release, installed or about to be.
pub struct Release<'a> {
    /// Its namespace.
    pub namespace: String,
    /// The chart's directory or archive.
    pub chart: PathBuf,
    /// The values that the next [`Release::upgrade`] starts from.
    pub values: Value,
    pub(super) test: &'a Test<'a>,
}

impl Test<'_> {
    /// Installs the chart with `values` laid over the cluster's. Does not wait for anything.
    pub fn install(&self, values: Value) -> Result<Release<'_>> {
        let mut release = self.release();
        release.upgrade(values)?;
        Ok(release)
    }

    /// Installs a further release, in a new namespace.
    pub fn install_in(&self, namespace: &str, values: Value) -> Result<Release<'_>> {
        self.prepare_namespace(namespace)?;
        let mut release = Release { namespace: namespace.to_owned(), ..self.release() };
        release.values["crds"] = json!({ "install": false });
        release.upgrade(values)?;
        Ok(release)
    }

    /// The release in the usual namespace, with short timers, without installing it.
    pub fn release(&self) -> Release<'_> {
        let mut values = self.values();
        patch(&mut values, json!({ "controlRepo": { "pollInterval": "5s" }, "rollout": { "soak": "1s" } }));
        Release { namespace: NAMESPACE.to_owned(), chart: "chart".into(), values, test: self }
    }
}

impl Release<'_> {
    /// Lays `changes` over the values, where `null` removes a key, and runs `helm upgrade --install`.
    pub fn upgrade(&mut self, changes: Value) -> Result<()> {
        let mut values = self.values.clone();
        patch(&mut values, changes);
        let Self { namespace, chart, .. } = &*self;
        cmd!(self.test.sh, "helm upgrade --install {RELEASE} {chart} --namespace {namespace} --values -")
            .args(["--take-ownership", "--force-conflicts"])
            .stdin(values.to_string())
            .text()?;
        self.values = values;
        Ok(())
    }

    /// Runs `helm uninstall`.
    pub fn uninstall(&self) -> Result<()> {
        let namespace = &self.namespace;
        cmd!(self.test.sh, "helm uninstall {RELEASE} --namespace {namespace}").text().map(drop)
    }

    /// Prints a kubectl command and its output, as a terminal would show them.
    pub fn show(&self, command: &str) -> Result<()> {
        let arguments: Vec<&str> = command.split(' ').collect();
        println!("\n$ kubectl {command}\n{}\n", self.kubectl(&arguments)?);
        Ok(())
    }

    /// Runs kubectl in the release's namespace.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        // kubectl takes no flag before a plugin's name.
        let (command, rest) = arguments.split_at(1);
        self.test.kubectl(&[command, &["--namespace", &self.namespace], rest].concat())
    }

    /// All Jobs in the namespace.
    pub fn jobs(&self) -> Result<Vec<Value>> {
        self.test.list(&format!("/apis/batch/v1/namespaces/{}/jobs", self.namespace))
    }

    /// The Job of `node`; an error if it has none.
    pub fn job(&self, node: &str) -> Result<Value> {
        let job = self.jobs()?.into_iter().find(|job| job["metadata"]["labels"][NODE_LABEL] == node_label(node));
        job.with_context(|| format!("{node} has no Job"))
    }

    /// The log of the agent's pod on `node`.
    pub fn job_log(&self, node: &str) -> Result<String> {
        self.kubectl(&["logs", "--tail=-1", "--selector", &format!("{NODE_LABEL}={}", node_label(node))])
    }

    /// The logs of the operator's pods.
    pub fn operator_log(&self) -> Result<String> {
        self.kubectl(&["logs", "--tail=-1", "--selector", OPERATOR])
    }

    /// The names of the operator's pods.
    pub fn operator_pods(&self) -> Result<Vec<Value>> {
        let path = format!("/api/v1/namespaces/{}/pods?labelSelector={OPERATOR}", self.namespace);
        Ok(self.test.list::<Value>(&path)?.iter().map(|pod| pod["metadata"]["name"].clone()).collect())
    }

    /// Deletes the operator's pod, with a second's grace. Its Deployment starts another.
    pub fn kill_operator(&self) -> Result<()> {
        self.kubectl(&["delete", "pods", "--now", "--selector", OPERATOR]).map(drop)
    }
}

/// Applies a JSON merge patch.
fn patch(target: &mut Value, changes: Value) {
    let Value::Object(changes) = changes else {
        *target = changes;
        return;
    };
    let mut map = target.as_object_mut().map(std::mem::take).unwrap_or_default();
    for (key, change) in changes {
        match change {
            Value::Null => drop(map.remove(&key)),
            change => patch(map.entry(key).or_insert(Value::Null), change),
        }
    }
    *target = map.into();
}
