//! What in the cluster can keep a run from starting, or its result from being saved.

use std::time::Duration;

use anyhow::Result;
use linuxaid_core::reason::Reason;
use linuxaid_core::status::State;
use serde_json::json;

use crate::cluster::{NAMESPACE, WORKER};
use crate::e2e::{Release, Report, Scenario, Test, only_on};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("obstacles::are_named_and_pass_by_themselves", are_named_and_pass_by_themselves),
    Scenario::new("obstacles::a_result_waits_for_the_operator", a_result_waits_for_the_operator),
];

/// The harness gives up long before a Job's deadline, so no cause here is found by a time-out.
fn are_named_and_pass_by_themselves(test: &Test) -> Result<()> {
    let fails_with = |release: &Release, reason: Reason, named: &str| -> Result<()> {
        let report =
            release.wait_for_report(WORKER, &reason.to_string(), |report| report.status.reason == Some(reason))?;
        let message = &report.expect(State::Failed, Some(reason))?.status.message;
        assert!(message.contains(named), "{message}");
        Ok(())
    };

    test.note("Pod Security admits the operator, and refuses the agent");
    test.kubectl(&["label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted"])?;
    let mut release =
        test.install(json!({ "nodeSelector": only_on(&[WORKER]), "agentImage": { "tag": "missing" } }))?;
    fails_with(&release, Reason::PodRejected, "PodSecurity")?;

    test.note("the image cannot be pulled");
    test.kubectl(&["label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce-"])?;
    fails_with(&release, Reason::ImagePull, ":missing")?;

    test.note("the client certificate's Secret is missing");
    test.kubectl(&["delete", "secret", "obmondo-clientcert"])?;
    release.upgrade(json!({ "agentImage": { "tag": test.images.agent.tag } }))?;
    fails_with(&release, Reason::SecretMissing, "obmondo-clientcert")?;

    test.note("it is created");
    test.prepare_namespace(NAMESPACE)?;
    release.wait_for_report(WORKER, "Drifted", |report| report.status.state == State::Drifted)?;

    test.note("an agent whose pod lost hostPID says so in its result");
    let mut spec = release.job(WORKER)?["spec"]["template"]["spec"].take();
    spec["hostPID"] = false.into();
    let pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "confined" }, "spec": spec });
    test.api.create(&format!("/api/v1/namespaces/{NAMESPACE}/pods"), &pod)?;
    release.kubectl(&["wait", "--timeout=60s", "--for=jsonpath={.status.phase}=Failed", "pod/confined"])?;
    let result = release.kubectl(&["get", "pod/confined", "--output=jsonpath={..terminated.message}"])?;
    assert!(result.contains("HostError") && result.contains("must be privileged and have hostPID"), "{result}");
    Ok(())
}

fn a_result_waits_for_the_operator(test: &Test) -> Result<()> {
    let release = test.install(json!({
        "enforce": true,
        "nodeSelector": only_on(&[WORKER]),
        "agentJob": { "ttlSecondsAfterFinished": 0 },
        "hiera": { "fixture::execs": { "wait": { "command": "echo >>/srv/runs; until [ -e /srv/go-on ]; do sleep 0.2; done" } } },
    }))?;
    test.eventually("Puppet to start", || test.run_on(WORKER, "test -e /srv/runs"))?;

    test.note("the run ends while the operator is down");
    release.kubectl(&["scale", "deployment", "--all", "--replicas=0"])?;
    test.until("the operator to stop", || Ok(release.operator_pods()?.is_empty()))?;
    test.run_on(WORKER, "touch /srv/go-on")?;
    test.until("the Job to succeed", || Ok(release.job(WORKER)?["status"]["succeeded"] == 1))?;
    assert!(release.job(WORKER)?["spec"]["ttlSecondsAfterFinished"].is_null());

    test.note("the operator returns, saves the result, and lets the Job go without starting another");
    release.kubectl(&["scale", "deployment", "--all", "--replicas=1"])?;
    let report = release.next_result(WORKER, &Report::default())?;
    assert_eq!(report.expect(State::InSync, None)?.changed(), ["Exec[wait]", "File[/etc/role-kubeaid]"]);
    test.until("the Job to go", || Ok(release.jobs()?.is_empty()))?;
    std::thread::sleep(Duration::from_secs(3));
    assert!(release.jobs()?.is_empty());
    assert_eq!(test.run_on(WORKER, "wc -l </srv/runs")?, "1");
    Ok(())
}
