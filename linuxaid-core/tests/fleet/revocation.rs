//! Revoked keys, which wait for nothing.

use base64::{Engine, prelude::BASE64_STANDARD};
use linuxaid_core::status::{Revocation, RevocationStatus};
use linuxaid_core::{observed::Kind, reason::Reason, ssh_key};
use serde_json::json;

use crate::{controllers::Trouble, world::World};

/// A well-formed public key.
pub fn key(number: u8) -> String {
    let blob = [&b"\0\0\0\x0bssh-ed25519\0\0\0\x20"[..], &[number; 32]].concat();
    format!("ssh-ed25519 {} key{number}", BASE64_STANDARD.encode(blob))
}

fn holders(world: &World, number: u8) -> usize {
    let fingerprint = ssh_key::fingerprint_of(&key(number)).unwrap();
    world.hosts.values().filter(|host| host.keys.contains(&fingerprint)).count()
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
    let waiting = RevocationStatus { unconfirmed: 1, unconfirmed_on: vec!["n3".into()], ..Default::default() };
    assert_eq!((world.pool("default").revision, world.pool("default").revocation), (revision, Some(waiting)));
    world.set_ready("n3", true);
    world.wait(13);
    assert_eq!((holders(&world, 1), world.pool("default").revocation), (0, Some(RevocationStatus::default())));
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
fn a_run_that_hangs_on_one_node_does_not_keep_the_key_on_the_others() {
    let mut world = World::enforced(4, json!({ "hiera": { "keys": [key(1)] } }));
    world.host("n0").run_time *= 100;
    world.reboot("n0");
    world.wait(5);
    world.upgrade(json!({ "revokedKeys": [key(1)] }));
    world.wait(2);
    assert_eq!(holders(&world, 1), 1);
}
