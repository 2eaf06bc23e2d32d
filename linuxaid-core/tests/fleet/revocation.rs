//! Revoked keys, which wait for nothing.

use base64::{Engine, prelude::BASE64_STANDARD};
use linuxaid_core::status::{Revocation, RevocationStatus};
use linuxaid_core::{hash::RevocationHash, names::Fingerprint, observed::Body};
use linuxaid_core::{observed::Kind, reason::Reason, ssh_key};
use serde_json::json;
use std::collections::BTreeSet;

use crate::{controllers::Trouble, world::World};

/// A well-formed public key.
pub fn key(number: u8) -> String {
    let blob = [&b"\0\0\0\x0bssh-ed25519\0\0\0\x20"[..], &[number; 32]].concat();
    format!("ssh-ed25519 {} key{number}", BASE64_STANDARD.encode(blob))
}

pub fn fingerprint(number: u8) -> Fingerprint {
    ssh_key::fingerprint_of(&key(number)).unwrap()
}

/// Those of the values and those that are stored.
pub fn revoked_keys(world: &World) -> BTreeSet<Fingerprint> {
    let state = world.cluster.state();
    let stored = state
        .all(Kind::RevokedKey)
        .filter_map(|key| if let Body::RevokedKey(key) = &key.body { Some(key.clone()) } else { None });
    stored.chain(ssh_key::find_all(&world.values["revokedKeys"].to_string())).collect()
}

fn holders(world: &World, number: u8) -> usize {
    world.hosts.values().filter(|host| host.keys.contains(&fingerprint(number))).count()
}

fn revoke(world: &mut World, number: u8) {
    world.cluster.state().put("by-hand", Body::RevokedKey(fingerprint(number)));
}

/// The status of a pool whose nodes have all confirmed that the first key is gone.
fn gone() -> RevocationStatus {
    RevocationStatus { keys: RevocationHash::of_keys(&[fingerprint(1)].into()), ..RevocationStatus::default() }
}

#[test]
fn a_key_goes_at_once_whatever_holds_the_pool_and_nothing_else_changes() {
    let mut world = World::enforced(4, json!({ "hiera": { "keys": [key(1), key(2)] } }));
    let rollout = json!({ "approval": "manual", "windows": [{ "days": ["Sun"], "start": "01:00", "end": "02:00" }] });
    world.upgrade(json!({ "hiera": { "motd": "v2" }, "rollout": rollout }));
    world.host("n0").fault = Some(Reason::ResourceFailed);
    world.set_ready("n3", false);
    world.wait(60);
    let revision = world.pool("default").revision;
    world.upgrade(json!({ "revokedKeys": [key(1)] }));
    world.wait(13);
    assert_eq!((holders(&world, 1), holders(&world, 2), world.motds()), (1, 4, vec!["v1"; 4]));
    let waiting = RevocationStatus { unconfirmed: 1, unconfirmed_on: vec!["n3".into()], ..gone() };
    assert_eq!((world.pool("default").revision, world.pool("default").revocation), (revision, Some(waiting)));
    world.set_ready("n3", true);
    world.wait(13);
    assert_eq!((holders(&world, 1), world.pool("default").revocation), (0, Some(gone())));
}

#[test]
fn a_pool_that_only_reports_names_the_nodes_that_keep_the_key() {
    let mut world = World::enforced(1, json!({ "hiera": { "keys": [key(1)] } }));
    world.upgrade(json!({ "enforce": false, "revokedKeys": [key(1)] }));
    world.wait(60);
    assert_eq!((holders(&world, 1), world.report("n0").revocation), (1, Some(Revocation::Remains)));
    assert_eq!(world.pool("default").revocation.unwrap().remaining_on, ["n0"]);
    world.upgrade(json!({ "enforce": true, "rollout": { "approval": "manual" } }));
    world.wait(60);
    assert_eq!((holders(&world, 1), world.report("n0").revocation), (0, Some(Revocation::Gone)));
}

#[test]
fn neither_invalid_values_nor_a_missing_secret_hold_a_revocation_up() {
    let mut world = World::new(
        1,
        json!({ "enforce": true, "hiera": { "keys": [key(1)] }, "obmondoClientCert": { "secretName": "cert" } }),
    );
    world.cluster.state().put_secret("cert", Default::default());
    world.until_ready();
    world.cluster.state().delete(Kind::Secret, "cert");
    world.upgrade(json!({ "interval": "soon", "revokedKeys": [key(1)] }));
    world.trouble = Some(Trouble::ImagePull);
    world.wait(5);
    world.trouble = None;
    world.wait(13);
    assert_eq!(holders(&world, 1), 0);
}

#[test]
fn a_run_under_way_holds_nothing_up_and_the_work_is_done_again_when_it_ends() {
    let mut world = World::enforced(4, json!({ "hiera": { "keys": [key(1)] }, "rollout": { "maxConcurrent": 1 } }));
    world.host("n0").run_time *= 100;
    world.reboot("n0");
    world.wait(5);
    revoke(&mut world, 1);
    world.wait(3);
    assert_eq!((holders(&world, 1), world.log()), (0, vec!["n0:v1".to_owned()]));
    assert_eq!(world.pool("default").revocation.unwrap().unconfirmed_on, ["n0"], "its Puppet may put the key back");
    world.trouble = Some(Trouble::SlowController);
    world.wait(985);
    world.until("the key come back", |world| holders(world, 1) == 1);
    world.wait(3);
    assert_eq!((holders(&world, 1), world.pool("default").revocation), (0, Some(gone())));
    assert_eq!(world.access_log, ["n0", "n1", "n2", "n3", "n0"]);
}

#[test]
fn a_key_stays_revoked_through_a_rollback_and_a_reinstall_until_its_object_is_deleted() {
    let mut world = World::enforced(2, json!({ "hiera": { "keys": [key(1)] } }));
    world.upgrade(json!({ "revokedKeys": [key(1)] }));
    world.wait(60);
    world.upgrade(json!({ "revokedKeys": null }));
    world.wait(5 * 3600);
    assert_eq!(holders(&world, 1), 0);
    world.names(Kind::Secret).iter().for_each(|name| world.cluster.state().delete(Kind::Secret, name));
    world.restart_operator();
    world.join("new", &[]);
    world.wait(5 * 3600);
    assert_eq!((holders(&world, 1), world.motds(), world.pool("default").revocation), (0, vec!["v1"; 3], Some(gone())));

    let name = world.names(Kind::RevokedKey).remove(0);
    world.cluster.state().delete(Kind::RevokedKey, &name);
    world.wait(60);
    assert_eq!((holders(&world, 1), world.pool("default").revocation), (3, None));
}

#[test]
fn a_key_goes_where_there_is_no_revision_and_where_puppet_is_turned_away() {
    let mut world = World::new(3, json!({ "enforce": true, "controlRepo": { "ref": "mistyped" } }));
    world.host("n1").fault = Some(Reason::ManagedByServer);
    world.edit_node("n2", |node| node.paused = Some("true".into()));
    world.hosts.values_mut().for_each(|host| host.keys = [fingerprint(1)].into());
    revoke(&mut world, 1);
    world.wait(5);
    assert_eq!((holders(&world, 1), world.log().len()), (1, 0));
    assert_eq!(world.pool("default").revocation.unwrap().unconfirmed_on, ["n2"]);
    world.wait(5 * 3600);
    assert_eq!((world.access_log.len(), world.names(Kind::AccessPod).len()), (2, 0));
}

#[test]
fn a_node_with_another_way_in_is_not_said_to_have_lost_the_key() {
    let mut world = World::enforced(1, json!({}));
    world.host("n0").other_way = Some("sshd also asks /usr/bin/keys for keys.".into());
    revoke(&mut world, 1);
    world.wait(60);
    let report = world.report("n0");
    assert_eq!((report.revocation, report.other_way), (Some(Revocation::OtherWay), world.host("n0").other_way.clone()));
    assert_eq!(world.pool("default").revocation.unwrap().other_way_on, ["n0"]);
}

#[test]
fn work_that_cannot_start_is_tried_again_with_back_off() {
    let mut world = World::new(1, json!({ "enforce": true, "controlRepo": { "ref": "mistyped" } }));
    world.trouble = Some(Trouble::ImagePull);
    revoke(&mut world, 1);
    world.wait(100);
    assert_eq!((world.access_log.len(), world.report("n0").revocation), (4, Some(Revocation::Unconfirmed)));
    world.trouble = None;
    world.wait(100);
    assert_eq!(world.report("n0").revocation, Some(Revocation::Gone));
}
