//! What a run costs its node, beside a baseline that clones afresh and runs stock `puppet apply`.

mod meter;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use linuxaid_core::metadata::{NODE_LABEL, PAUSED_ANNOTATION};
use linuxaid_core::status::State;
use serde_json::{Value, json};

use self::meter::{Cost, Meter};
use crate::cluster::control_repo::BRANCH;
use crate::cluster::{CERTNAME, Cluster, NAMESPACE, Source, WORKER, WORKER2};
use crate::e2e::{ALICE_KEY, Release, Test, only_on};
use crate::{image, workspace};

/// In this order, each leaves the node as the next one needs it.
const CASES: [Case; 5] = [Case::First, Case::Daily, Case::ColdCache, Case::Converged, Case::Changed];
/// Runs before the first measurement, in which the repo's own resources and facts settle.
const WARM_UP_RUNS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Case {
    /// The node has no code, and lacks the user.
    First,
    /// Nothing has changed, and a full run is due.
    Daily,
    /// Nothing has changed, and this is the first run since the boot that confirms a full one.
    ColdCache,
    /// The interval has passed, and nothing has changed.
    Converged,
    /// There is a new commit, and the user's key is gone.
    Changed,
}

/// Prints the medians of `rounds` interleaved rounds, with the fixture or the files of a checkout at a ref.
pub fn run(control_repo: Option<(&Path, &str)>, rounds: usize) -> Result<()> {
    let cluster = Cluster::up_with(Source::Packages, &image::compile(&workspace::shell()?, true)?)?;
    let test = Test::new(&cluster)?;
    if let Some((directory, reference)) = control_repo {
        test.repo.git(&["fetch", "--", &directory.canonicalize()?.to_string_lossy(), reference])?;
        test.repo.git(&["read-tree", "-u", "--reset", "FETCH_HEAD"])?;
        test.repo.commit(&[])?;
    }
    // A node's root is an overlay, perhaps in user space, whose work would go uncounted. Its /var is a real disk.
    test.run_on(WORKER, "mkdir /var/tmp/opt; mount --bind /var/tmp/opt /opt")?;
    let release = test.install(json!({
        "enforce": true,
        "interval": "8s",
        "nodeSelector": only_on(&[WORKER]),
        "controlRepo": { "ref": BRANCH },
        "operator": { "nodeSelector": { "kubernetes.io/hostname": WORKER2 } },
        "hiera": { "common::system::users": { "alice": { "ssh_authorized_keys": [ALICE_KEY] } } },
    }))?;
    let bench = Bench { test: &test, release: &release };
    for _ in 0..=WARM_UP_RUNS {
        bench.ours()?;
    }
    let meter = Meter::attach(&test)?;
    let mut costs: BTreeMap<(Case, bool), Vec<Cost>> = BTreeMap::new();
    for round in 1..=rounds {
        for case in CASES {
            // To the baseline, all runs without a change are alike.
            let has_baseline = !matches!(case, Case::Daily | Case::ColdCache);
            for is_ours in [true].into_iter().chain(has_baseline.then_some(false)) {
                bench.prepare(case, is_ours, round)?;
                let cost = meter.measure(|| {
                    let (wall, changed) = if is_ours { bench.ours()? } else { bench.baseline()? };
                    let expected = matches!(case, Case::First | Case::Changed);
                    ensure!(changed == expected, "a {case:?} run had changes: {changed}");
                    Ok(wall)
                })?;
                if is_ours {
                    let confirmed = release.job_log(WORKER)?.contains("Confirmed the full run");
                    let expected = matches!(case, Case::ColdCache | Case::Converged);
                    ensure!(confirmed == expected, "a {case:?} run only confirmed: {confirmed}");
                }
                test.note(&format!("{case:?}, {}: {cost}", name(is_ours)));
                costs.entry((case, is_ours)).or_default().push(cost);
            }
        }
    }
    println!("\n| Run | Program | CPU | Wall | Written | Fetched |\n| --- | --- | --- | --- | --- | --- |");
    for ((case, is_ours), costs) in &costs {
        println!("| {case:?} | {} | {} |", name(*is_ours), Cost::median(costs));
    }
    drop(meter);
    cluster.remove_workloads()
}

fn name(is_ours: bool) -> &'static str {
    if is_ours { "linuxaid-agents" } else { "baseline" }
}

/// The node stays paused between our runs, so that nothing else runs while one is measured.
struct Bench<'a> {
    test: &'a Test<'a>,
    release: &'a Release<'a>,
}

impl Bench<'_> {
    fn prepare(&self, case: Case, is_ours: bool, round: usize) -> Result<()> {
        let script = match (case, is_ours) {
            (Case::First, true) => "userdel --remove alice; rm -rf /opt/obmondo/openvox /run/linuxaid-agents/*.json",
            (Case::First, false) => "userdel --remove alice; rm -rf /opt/baseline",
            (Case::Daily | Case::ColdCache | Case::Converged, _) => ":",
            (Case::Changed, _) => ": >~alice/.ssh/authorized_keys",
        };
        if case == Case::Changed && is_ours {
            let commit = self.test.repo.commit(&[("round", &round.to_string())])?;
            self.release.wait_for_pool("default", "the new commit", |pool| {
                pool.commit.as_ref().is_some_and(|seen| seen.as_str() == commit)
            })?;
        }
        // Writing to a page that is still dirty would not be counted.
        self.test.run_on(WORKER, &format!("{script}; sync --file-system /opt")).map(drop)
    }

    /// Lets the operator start one run. Returns its time, and whether it changed something.
    fn ours(&self) -> Result<(Duration, bool)> {
        let pause = |value: Value| {
            let patch = json!({ "metadata": { "annotations": { PAUSED_ANNOTATION: value } } });
            self.test.api.patch(&format!("/api/v1/nodes/{WORKER}"), &patch).map(drop)
        };
        let earlier = self.release.report(WORKER).unwrap_or_default();
        pause(Value::Null)?;
        self.release.wait_for_report(WORKER, "a Job", |report| report.status.running)?;
        // Until its agent is known to run, a pause would delete the Job.
        let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods?labelSelector={NODE_LABEL}");
        let runs = |pod: &Value| pod.pointer("/status/containerStatuses/0/state/running").is_some();
        self.test.until("the agent to start", || Ok(self.test.list(&pods)?.iter().any(runs)))?;
        pause(json!("true"))?;
        let run = self.release.next_result(WORKER, &earlier)?.status.last_run.context("there is no run")?;
        ensure!(run.state() == State::InSync, "the run was not clean: {:?}", run.result.problem);
        Ok((Duration::from_millis(run.result.duration_ms), run.result.changes > 0))
    }

    /// Runs the baseline as a Job, on the same commit and data. Returns the same.
    fn baseline(&self) -> Result<(Duration, bool)> {
        let url = self.test.repo.url();
        let script = format!(
            r#"export PATH=/usr/sbin:/usr/bin HOME=/root
            started=$(date +%s%3N); code=/opt/baseline/code/environments
            rm -rf $code/{BRANCH} && git clone --quiet --depth 1 --branch {BRANCH} {url} $code/{BRANCH} || exit
            enc=$code/{BRANCH}/linuxaid_enc.rb
            if [ -e $enc ]; then set -- --node_terminus exec --external_nodes "/usr/bin/ruby $enc"; fi
            puppet apply --detailed-exitcodes --confdir /etc/puppetlabs/puppet --certname {CERTNAME} \
              --vardir /opt/baseline/var --ssldir /opt/baseline/ssl --environmentpath $code --environment {BRANCH} \
              --hiera_config /opt/obmondo/openvox/data/hiera.yaml "$@" $code/{BRANCH}/manifests
            echo "$? $(($(date +%s%3N) - started))""#
        );
        let container = json!({
            "name": "baseline", "image": self.test.images.agent.to_string(), "securityContext": { "privileged": true },
            "command": ["nsenter", "--target", "1", "--mount", "--", "/bin/sh", "-c", script],
        });
        let pod = json!({ "nodeName": WORKER, "hostPID": true, "restartPolicy": "Never", "containers": [container] });
        let path = format!("/apis/batch/v1/namespaces/{NAMESPACE}/jobs/baseline");
        let spec = json!({ "backoffLimit": 0, "template": { "spec": pod } });
        self.test.api.apply(
            &path,
            &json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": "baseline" }, "spec": spec }),
        )?;
        self.test.eventually("the baseline to end", || {
            self.test.api.get(&path)?["status"].get("conditions").map(drop).context("it still runs")
        })?;
        let log = self.release.kubectl(&["logs", "job/baseline"])?;
        self.release.kubectl(&["delete", "job/baseline", "--cascade=foreground"])?;
        match log.lines().last().and_then(|line| line.split_once(' ')) {
            Some((code @ ("0" | "2"), time)) => Ok((Duration::from_millis(time.parse()?), code == "2")),
            _ => anyhow::bail!("the baseline failed:\n{log}"),
        }
    }
}
