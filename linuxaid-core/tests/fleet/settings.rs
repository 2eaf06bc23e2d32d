//! Settings that cannot be used, and what the operator stores of those that can.

use linuxaid_core::status::{ConditionKind, State};
use linuxaid_core::{fleet::ReconcileError, hash::ShortHash, observed::Kind, reason::Reason};
use serde_json::json;

use crate::world::World;

#[test]
fn there_is_no_start_without_a_certname() {
    let mut world = World::new(1, json!({ "certname": "" }));
    world.wait(1);
    assert!(matches!(&world.error, Some(ReconcileError::NoSettings(why)) if why.contains("certname: is required")));
    assert!(world.log().is_empty());
}

#[test]
fn ready_refers_to_the_settings_that_its_hash_names() {
    let mut world = World::enforced(3, json!({}));
    world.upgrade(json!({ "hiera": { "motd": "v2" } }));
    world.check = Box::new(|world, _| {
        let pool = world.pool("default");
        let is_current = pool.settings_hash == Some(ShortHash::of_bytes(world.values.to_string()));
        assert!(!(is_current && pool.is(ConditionKind::Ready)) || world.motds() == ["v2"; 3]);
    });
    world.until_ready();
    assert_eq!(world.pool("default").settings_hash, Some(ShortHash::of_bytes(world.values.to_string())));
}

#[test]
fn the_last_valid_settings_outlive_a_restart_but_enforce_false_takes_effect() {
    let mut world = World::enforced(1, json!({}));
    world.upgrade(json!({ "interval": "1d", "hiera": { "motd": "v2" } }));
    world.wait(5);
    world.restart_operator();
    world.join("new", &[]);
    world.wait(60);
    assert_eq!(
        [ConditionKind::SettingsValid, ConditionKind::Ready].map(|it| world.reason(it)),
        ["SettingsRejected"; 2]
    );
    assert!(world.message(ConditionKind::SettingsValid).contains("interval"));
    world.upgrade(json!({ "enforce": false }));
    world.wait(60);
    assert_eq!(world.log(), ["new:v1", "n0:v1?", "new:v1?"]);
}

#[test]
fn a_missing_ref_is_named_and_never_pairs_new_data_with_old_code() {
    let mut world = World::new(1, json!({ "controlRepo": { "ref": "v9" } }));
    world.wait(1);
    assert_eq!(world.state("n0"), (State::Failed, Some(Reason::RefNotFound)));
    assert!(world.message(ConditionKind::Ready).contains("v9"));
    world.git.push("v9");
    world.until_ready();
    world.upgrade(json!({ "controlRepo": { "ref": "v10" }, "hiera": { "motd": "v2" } }));
    world.wait(5);
    world.restart_operator();
    world.join("new", &[]);
    world.wait(60);
    assert_eq!(
        (world.log(), world.reason(ConditionKind::Ready)),
        (vec!["n0:v1?".into(), "new:v1?".into()], "RefNotFound".into())
    );
}

#[test]
fn a_broken_hiera_secret_leaves_the_nodes_on_their_revision() {
    let mut world = World::enforced(1, json!({}));
    world.cluster.state().put_secret("data", [("a.yaml".into(), "motd: [hunter2".into())].into());
    world.upgrade(json!({ "hieraSecrets": ["data"] }));
    world.reboot("n0");
    world.wait(60);
    assert_eq!((world.log(), world.reason(ConditionKind::SettingsValid)), (vec!["n0:v1".into()], "InvalidData".into()));
    assert!(!json!(world.pool("default")).to_string().contains("hunter2"));
}

#[test]
fn a_job_gets_only_its_own_data_and_secrets_that_nothing_names_are_deleted() {
    let nodes = json!({ "n1": { "hiera": { "motd": "own", "password": null } } });
    let mut world = World::new(3, json!({ "hieraSecrets": ["data"], "nodes": nodes }));
    world.cluster.state().put_secret("data", [("a.yaml".into(), "password: hunter2hunter2".into())].into());
    world.until_ready();
    let holds = |run: usize, text| json!(world.runs[run].inputs).to_string().contains(text);
    assert_eq!([0, 1].map(|run| (holds(run, "hunter2"), holds(run, "\"own\""))), [(true, false), (false, true)]);
    assert_eq!(world.runs[0].job.inputs_secret, world.runs[2].job.inputs_secret);
    world.upgrade(json!({ "hiera": { "motd": "v2" } }));
    world.wait(60);
    let purposes: Vec<_> = world.names(Kind::Secret).iter().map(|name| name[..name.len().min(11)].to_owned()).collect();
    assert_eq!(purposes[..], ["data", &purposes[1], "la-operator", "la-revision", "la-settings"]);
    assert!(purposes[1].starts_with("la-inputs"));
}

#[test]
fn credentials_are_not_sent_to_the_server_of_an_earlier_revision() {
    let mut world = World::enforced(1, json!({}));
    world.cluster.state().put_secret("token", Default::default());
    let repo = json!({ "url": "https://git.example/private.git", "secretName": "token" });
    world.upgrade(json!({ "controlRepo": repo, "rollout": { "approval": "manual" } }));
    world.wait(60);
    let runs = &world.runs[world.runs.len() - 2..];
    let mounts: Vec<_> = runs
        .iter()
        .map(|run| (run.inputs.program.code.repo.url.contains("private"), run.job.secrets.git.is_some()))
        .collect();
    assert_eq!(mounts, [(false, false), (true, true)]);
}

#[test]
fn a_node_with_an_entry_can_come_and_go_without_a_new_revision() {
    let mut world = World::enforced(2, json!({ "nodes": { "n1": { "hiera": { "motd": "own" } } } }));
    let revision = world.pool("default").revision;
    world.delete_node("n1");
    world.wait(10);
    assert_eq!((world.pool("default").revision, world.names(Kind::Report)), (revision, vec!["n0".to_owned()]));
    world.join("n1", &[]);
    world.wait(60);
    assert_eq!((world.pool("default").revision, world.log()), (revision, vec!["n1:own".to_owned()]));
}

#[test]
fn a_value_that_moves_into_a_secret_is_masked_from_then_on() {
    let mut world = World::enforced(1, json!({ "hiera": { "password": "hunter2hunter2" } }));
    world.cluster.state().put_secret("data", [("a.yaml".into(), "password: hunter2hunter2".into())].into());
    world.upgrade(json!({ "hiera": { "password": null }, "hieraSecrets": ["data"] }));
    world.reboot("n0");
    world.wait(60);
    assert!(world.runs.last().unwrap().inputs.secret_strings.contains("hunter2hunter2"));
}
