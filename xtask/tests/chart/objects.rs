//! The objects of a release.

use anyhow::Result;
use linuxaid_core::hash::ShortHash;
use serde_json::{Value, json};

use crate::helm::{BASE, Rendered, helm, name, render};

#[test]
fn the_names_and_the_selector_are_those_of_kubeaids_chart() -> Result<()> {
    let release = render(&[BASE, "commonLabels: {team: a}\noperator: {podLabels: {app.kubernetes.io/name: b}}"])?;
    for (kind, suffix) in [
        ("Deployment", "operator"),
        ("ServiceAccount", "operator"),
        ("ClusterRole", "operator-nodes"),
        ("ClusterRoleBinding", "operator-nodes"),
        ("Role", "operator-jobs"),
        ("RoleBinding", "operator-jobs"),
    ] {
        assert_eq!(name(release.get(kind, suffix)?), format!("la-linuxaid-agents-{suffix}"));
    }
    let spec = &release.get("Deployment", "")?["spec"];
    let selector = json!({
        "app.kubernetes.io/name": "linuxaid-agents",
        "app.kubernetes.io/instance": "la",
        "linuxaid-agents.obmondo.com/component": "operator",
    });
    assert_eq!(spec["selector"], json!({ "matchLabels": selector }));
    assert_eq!(spec["template"]["metadata"]["labels"]["app.kubernetes.io/name"], "linuxaid-agents");
    assert!(release.0.iter().all(|object| object["metadata"]["labels"]["team"] == "a"));
    Ok(())
}

#[test]
fn the_version_is_that_of_the_images() -> Result<()> {
    let release = render(&[BASE])?;
    let container = &release.get("Deployment", "")?["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], concat!("linuxaid-agents.invalid/operator:", env!("CARGO_PKG_VERSION")));
    Ok(())
}

#[test]
fn empty_sections_and_new_data_change_only_the_settings() -> Result<()> {
    let objects = |file| {
        render(&[BASE, file]).map(|all| Vec::from_iter(all.0.into_iter().filter(|it| it["kind"] != "ConfigMap")))
    };
    let keys = linuxaid_core::settings::values::defaults().into_iter().filter(|(key, _)| key != "certname");
    let all_empty: String = keys.map(|(key, _)| format!("{key}:\n")).collect();
    let usual = objects("")?;
    for file in
        [&all_empty, "operator: {image: null, replicas: null, logLevel: null}\ncrds: {install: null}", "hiera: {a: 1}"]
    {
        assert_eq!(objects(file)?, usual, "{file}");
    }
    assert_eq!(render(&[BASE])?, render(&[BASE])?);
    Ok(())
}

#[test]
fn the_values_for_the_pod_reach_it() -> Result<()> {
    let file = "imagePullSecrets: [{name: pull}]\noperator: {replicas: 0, resources: null, priorityClassName: high, \
        tolerations: [{operator: Exists}], nodeSelector: {a: b}, podAnnotations: {c: 'true'}, image: {tag: '1.10'}}";
    let release = render(&[BASE, file])?;
    let spec = &release.get("Deployment", "")?["spec"];
    for (pointer, expected) in [
        ("/replicas", Some(json!(0))),
        ("/template/metadata/annotations/c", Some(json!("true"))),
        ("/template/spec/imagePullSecrets/0/name", Some(json!("pull"))),
        ("/template/spec/priorityClassName", Some(json!("high"))),
        ("/template/spec/tolerations/0/operator", Some(json!("Exists"))),
        ("/template/spec/nodeSelector", Some(json!({"a": "b", "kubernetes.io/os": "linux"}))),
        ("/template/spec/containers/0/image", Some(json!("linuxaid-agents.invalid/operator:1.10"))),
        ("/template/spec/containers/0/resources", None),
    ] {
        assert_eq!(spec.pointer(pointer), expected.as_ref(), "{pointer}");
    }
    Ok(())
}

#[test]
fn the_crds_outlive_the_release_and_a_further_one_shares_nothing_with_it() -> Result<()> {
    let first = render(&[BASE])?;
    let kept = first.all("CustomResourceDefinition").map(|crd| &crd["metadata"]["annotations"]);
    let marks =
        json!({"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Delete=false,Prune=false"});
    assert_eq!(Vec::from_iter(kept), [&marks; 3]);

    let further = Rendered::parse(&helm(&["template", "--namespace=other", "la"], &[BASE, "crds: {install: false}"])?)?;
    let identity = |object: &Value| json!([object["kind"], object["metadata"]["namespace"], name(object)]);
    assert!(further.0.iter().all(|object| first.0.iter().all(|other| identity(object) != identity(other))));
    Ok(())
}

#[test]
fn only_the_operator_reads_secrets_and_only_nodes_are_read_outside_the_namespace() -> Result<()> {
    let release = render(&[BASE])?;
    let cluster_wide = Vec::from_iter(release.all("ClusterRole").map(|role| &role["rules"]));
    let read_nodes = json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "watch"]});
    assert_eq!(json!(cluster_wide), json!([[read_nodes]]));
    for (role, writes) in [
        ("-viewer", json!([])),
        ("-approver", json!([[["poolrollouts"], ["patch"]]])),
        ("-revoker", json!([[["revokedkeys"], ["create"]]])),
        ("-unrevoker", json!([[["revokedkeys"], ["delete"]]])),
    ] {
        let rules = release.get("Role", role)?["rules"].as_array().unwrap();
        let only_reads = |rule: &Value| {
            rule["verbs"].as_array().unwrap().iter().all(|verb| matches!(verb.as_str(), Some("get" | "list" | "watch")))
        };
        let others =
            rules.iter().filter(|rule| !only_reads(rule)).map(|rule| json!([rule["resources"], rule["verbs"]]));
        assert_eq!(others.collect::<Value>(), writes);
        assert!(!json!(rules).to_string().contains("secrets"));
    }
    Ok(())
}

#[test]
fn the_notes_wait_for_the_hash_that_the_operator_computes() -> Result<()> {
    let files = [BASE, "hiera: {a: \"<é>\\x85\"}\npools: [{name: web, nodeSelector: web, enforce: true}]"];
    let sh = xtask::workspace::shell()?;
    let version = xshell::cmd!(sh, "helm version --short").read()?;
    assert!(!version.starts_with("v3."), "this needs Helm 4, as Helm 3's dry run asks a cluster");
    let notes = helm(&["install", "--dry-run=client", "la"], &files)?;
    let hash = ShortHash::of_bytes(render(&files)?.settings()?);
    for pool in ["web", "default"] {
        assert!(
            notes.contains(&format!(
                "poolrollout/{pool} --timeout=5m --for=jsonpath='{{.status.settingsHash}}'={hash}\n"
            ))
        );
    }
    assert!(notes.contains("Puppet changes the nodes of these pools: web."));
    Ok(())
}
