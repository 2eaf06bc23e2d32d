//! Moving to this chart from KubeAid's, and between releases of this one.

use std::time::Duration;

use anyhow::{Result, ensure};
use linuxaid_core::metadata::{APP, APP_LABEL, GROUP, NODE_LABEL};
use linuxaid_core::status::State;
use serde_json::json;
use xshell::cmd;

use crate::cluster::{NAMESPACE, WORKER};
use crate::e2e::{ALICE_KEY, RELEASE, Release, Scenario, Test, expect_all, only_on};
use crate::process::Capture;

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("upgrade::from_kubeaids_chart_with_helm", from_kubeaids_chart_with_helm),
    Scenario::slow("upgrade::from_kubeaids_chart_with_kubectl_apply", from_kubeaids_chart_with_kubectl_apply),
    Scenario::new("upgrade::and_rollback_lose_no_report", and_rollback_lose_no_report),
];

const KUBEAID_CHART: &str = "fixtures/kubeaid-chart";

fn from_kubeaids_chart_with_helm(test: &Test) -> Result<()> {
    // Other scenarios leave the CRDs, which a user of that chart does not have. kubectl waits until they are gone.
    let crds = ["nodereports", "poolrollouts", "revokedkeys"].map(|plural| format!("{plural}.{GROUP}"));
    cmd!(test.sh, "kubectl delete crd {crds...} --ignore-not-found --timeout=90s").text()?;
    let deploy = |chart: &str, values: &str| {
        let helm = match chart {
            // Its releases were made by Helm 3, which applies on the client.
            KUBEAID_CHART => cmd!(test.sh, "helm install {RELEASE} {chart} --values - --server-side=false"),
            // As `docs/upgrading.md` says, with no flag that forces anything.
            _ => cmd!(test.sh, "helm upgrade {RELEASE} {chart} --values -"),
        };
        helm.stdin(values).text()
    };
    from_kubeaids_chart(test, &format!("{RELEASE}-{WORKER}"), deploy)?;
    assert!(test.kubectl(&["get", "configmap", &format!("{RELEASE}-hiera")]).is_err());
    Ok(())
}

fn from_kubeaids_chart_with_kubectl_apply(test: &Test) -> Result<()> {
    let render =
        |chart: &str, values: &str| cmd!(test.sh, "helm template {RELEASE} {chart} --values -").stdin(values).text();
    let deploy =
        |chart: &str, values: &str| cmd!(test.sh, "kubectl apply --filename -").stdin(render(chart, values)?).text();
    let result = from_kubeaids_chart(test, "named-in-another-way", deploy);
    // No Helm release records these objects, so a reset would not find them.
    test.kubectl(&[
        "delete",
        "clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts",
        "--selector",
        &format!("{APP_LABEL}={APP}"),
    ])?;
    result
}

fn from_kubeaids_chart(test: &Test, job: &str, deploy: impl Fn(&str, &str) -> Result<String>) -> Result<()> {
    let release = with_alice(test);
    let values = release.values.to_string();
    let operator_is_up =
        || test.kubectl(&["rollout", "status", "--timeout=90s", &format!("deploy/{RELEASE}-operator")]);
    deploy(KUBEAID_CHART, &values)?;
    start_old_job(test, job)?;
    leave_old_files(test)?;
    operator_is_up()?;

    test.note("the new operator waits for the old Job");
    deploy("chart", &values)?;
    operator_is_up()?;
    release.wait_for_pool("default", "a revision", |pool| pool.revision.is_some())?;
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(release.report(WORKER)?.status.state, State::Pending);
    let jobs = release.jobs()?;
    assert!(
        matches!(&jobs[..], [only] if only["metadata"]["name"] == job && only["status"]["active"] == 1),
        "{jobs:?}"
    );

    test.note("its end is no result, and the first run goes over the old files");
    test.api.patch(&job_path(job), &json!({ "spec": { "activeDeadlineSeconds": 1 } }))?;
    let reports = release.ready()?;
    expect_all(&reports, &[WORKER], State::InSync)?;
    assert_eq!(reports[WORKER].details.history.len(), 1);
    let proof = "cat ~alice/.ssh/authorized_keys /etc/role-kubeaid; cd /etc/puppetlabs/puppet
        stat -c %a ssl/private_keys/*; cat puppet.conf; ls /opt/obmondo/openvox/code/environments/v1_8_8/manifests";
    let expected = format!("{ALICE_KEY}\nfrom the control repo\n600\n[main]\nnoop = true\nsite.pp");
    assert_eq!(test.run_on(WORKER, proof)?, expected);
    Ok(())
}

fn with_alice<'a>(test: &'a Test) -> Release<'a> {
    let mut release = test.release();
    release.values["enforce"] = json!(true);
    release.values["nodeSelector"] = json!(only_on(&[WORKER]));
    release.values["hiera"] = json!({ "common::system::users": { "alice": { "ssh_authorized_keys": [ALICE_KEY] } } });
    release
}

fn job_path(name: &str) -> String {
    format!("/apis/batch/v1/namespaces/{NAMESPACE}/jobs/{name}")
}

/// A Job with the labels of KubeAid's operator, which runs until it is ended.
fn start_old_job(test: &Test, name: &str) -> Result<()> {
    let labels = json!({ APP_LABEL: APP, NODE_LABEL: WORKER });
    let containers = json!([{ "name": "agent", "image": "linuxaid-agents.test/pause:3.10.1" }]);
    let pod = json!({ "nodeName": WORKER, "restartPolicy": "Never", "containers": containers });
    let spec = json!({ "ttlSecondsAfterFinished": 600, "template": { "metadata": { "labels": labels }, "spec": pod } });
    let job = json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": name, "labels": labels }, "spec": spec });
    test.api.apply(&job_path(name), &job)
}

/// What a run of KubeAid's chart leaves on a node, with content that would spoil our run if it were used.
fn leave_old_files(test: &Test) -> Result<()> {
    let url = test.repo.url();
    let script = format!(
        r"mkdir -p /opt/obmondo/{{bin,openvox/data}} /etc/obmondo /etc/puppetlabs/puppet/ssl/{{certs,private_keys}}
        touch /opt/obmondo/bin/linuxaid-{{cli,install}} /etc/obmondo/opensource-mode
        cd /etc/puppetlabs/puppet
        printf '[main]\nnoop = true\n' >puppet.conf
        echo old | tee ssl/{{certs,private_keys}}/kind.example.pem
        cd /opt/obmondo/openvox
        git clone --quiet --branch v1.8.8 {url} code/environments/v1_8_8
        echo 'fail(old)' >code/environments/v1_8_8/manifests/old.pp
        echo 'fixture::fail: old' | tee data/{{common,values}}.yaml"
    );
    test.run_on(WORKER, &script).map(drop)
}

fn and_rollback_lose_no_report(test: &Test) -> Result<()> {
    let mut release = with_alice(test);
    release.upgrade(json!({}))?;
    wait_as_the_notes_say(test)?;
    let first = release.report(WORKER)?;
    first.expect(State::InSync, None)?;

    test.note("a newer chart replaces the operator, and rolls out new data");
    let scratch = tempfile::tempdir()?;
    let directory = scratch.path();
    cmd!(test.sh, "helm package chart --version 99.0.0 --destination {directory}").text()?;
    release.chart = directory.join("linuxaid-agents-99.0.0.tgz");
    let pods = release.operator_pods()?;
    release.upgrade(json!({ "hiera": { "fixture::greeting": "newer" } }))?;
    wait_as_the_notes_say(test)?;
    assert_eq!(test.run_on(WORKER, "cat /etc/role-kubeaid")?, "newer");
    test.eventually("the old operator to go", || {
        ensure!(!release.operator_pods()?.contains(&pods[0]), "it is still there");
        Ok(())
    })?;

    test.note("a rollback brings the old data back");
    cmd!(test.sh, "helm rollback {RELEASE}").text()?;
    wait_as_the_notes_say(test)?;
    assert_eq!(test.run_on(WORKER, "cat /etc/role-kubeaid")?, "from the control repo");
    let last = release.report(WORKER)?;
    assert_eq!((&last.metadata["uid"], last.status.revision), (&first.metadata["uid"], first.status.revision));
    assert_eq!(last.details.history[2..], first.details.history);
    Ok(())
}

fn wait_as_the_notes_say(test: &Test) -> Result<()> {
    let notes = cmd!(test.sh, "helm get notes {RELEASE}").text()?;
    let commands: Vec<_> = notes.lines().filter(|line| line.contains(" wait ")).collect();
    ensure!(!commands.is_empty(), "the notes do not say how to wait:\n{notes}");
    cmd!(test.sh, "timeout 180 bash -e").stdin(commands.join("\n")).text().map(drop)
}
