//! `revoke` and `unrevoke`: what they store and say, and who may use them.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use insta::assert_snapshot;
use linuxaid_core::outcome::{Outcome, Summary};
use linuxaid_core::{hash::RevocationHash, ssh_key, status::RevokedKeySpec};
use linuxaid_operator::resources::RevokedKey;
use serde_json::{Value, json};
use xshell::cmd;
use xtask::e2e::{ALICE_KEY, BOB_KEY};
use xtask::loopback::{ControlPlane, Kubelet, OperatorProcess, PATIENCE, Run, node_name};
use xtask::process::{Capture, retry};
use xtask::showcase::Sample;

use crate::{plugin, transcript};

fn fingerprint(key: &str) -> String {
    ssh_key::fingerprint_of(key).map(|it| it.to_string()).unwrap_or_default()
}

/// The fingerprint of every object, in order.
fn stored(plane: &ControlPlane) -> Result<Vec<String>> {
    let objects = plane.api.items("revokedkeys")?;
    ensure!(objects.iter().all(|object| object["metadata"]["ownerReferences"].is_null()), "one has an owner");
    let mut keys: Vec<String> =
        objects.iter().filter_map(|it| it["spec"]["fingerprint"].as_str()).map(Into::into).collect();
    keys.sort();
    Ok(keys)
}

/// Makes the pool's status say this about these keys, in the operator's place.
fn answer(plane: &ControlPlane, keys: &[&str], mode: &str, mut revocation: Value) -> Result<()> {
    revocation["keys"] =
        json!(RevocationHash::of_keys(&keys.iter().copied().flat_map(ssh_key::fingerprint_of).collect()));
    let mut whole = json!({ "remaining": 0, "remainingOn": null, "unconfirmed": 0, "unconfirmedOn": null, "otherWay": 0, "otherWayOn": null });
    revocation.as_object().into_iter().flatten().for_each(|(field, value)| whole[field] = value.clone());
    plane
        .api
        .patch("poolrollouts/default/status", &json!({ "status": { "mode": mode, "revocation": whole } }))
        .map(drop)
}

#[test]
fn revoke_waits_for_answers_about_its_own_key_and_tells_them() -> Result<()> {
    let plane = Sample::small().stage()?;
    let (plugin, bob) = (plugin(plane.kubeconfig()), fingerprint(BOB_KEY));
    let revoke = format!("revoke {} --timeout 1s", &bob[..19]);

    answer(&plane, &[ALICE_KEY], "Enforce", json!({}))?;
    let mut said = transcript(&plugin, &[&revoke])?;
    assert_eq!(stored(&plane)?, [bob.as_str()]);

    let revoke = format!("revoke {bob} --timeout 3m");
    let way = "sshd runs the AuthorizedKeysCommand /usr/bin/keys.";
    plane.api.patch("nodereports/worker-1", &json!({ "status": { "revocation": "OtherWay", "otherWay": way } }))?;
    plane.api.patch("nodereports/worker-2", &json!({ "status": { "state": "Skipped", "reason": "Paused" } }))?;
    let mixed = json!({
        "remaining": 1, "remainingOn": ["control-plane"],
        "otherWay": 1, "otherWayOn": ["worker-1"],
        "unconfirmed": 1, "unconfirmedOn": ["worker-2"],
    });
    answer(&plane, &[BOB_KEY], "Report", mixed)?;
    said += &transcript(&plugin, &[&revoke, "status --state insync"])?;
    assert!(plugin.expect(0, "status worker-1")?.contains(&format!("in no key file, but: {way}")));
    answer(&plane, &[BOB_KEY], "Enforce", json!({ "remaining": 1, "remainingOn": ["worker-1"] }))?;
    said += &transcript(&plugin, &[&revoke])?;
    assert_snapshot!(said);

    answer(&plane, &[BOB_KEY], "Enforce", json!({ "unconfirmed": 1, "unconfirmedOn": ["worker-1"] }))?;
    let mut following = plugin.start(&revoke)?;
    following.line_with("Already revoked")?;
    answer(&plane, &[BOB_KEY], "Enforce", json!({}))?;
    assert_eq!(following.line_with("confirmed")?, "Gone: confirmed by 3 nodes.");
    plugin.expect(0, &revoke)?;

    let (ended, deleted) = std::thread::scope(|scope| {
        let following = scope.spawn(|| plugin.run("revoke --user alice"));
        let made = retry("the object", PATIENCE, || stored(&plane)?.get(1).map(drop).context("it is missing"));
        let deleted = made.and_then(|()| plane.api.delete("revokedkeys"));
        (following.join().expect("it does not panic"), deleted)
    });
    let ended = deleted.and(ended)?;
    assert!(ended.code == 1 && ended.err.contains("is no longer revoked"), "{ended:?}");
    Ok(())
}

#[test]
fn revoke_reads_files_and_accounts_and_stores_nothing_in_doubt() -> Result<()> {
    let plane = Sample::small().stage()?;
    let (plugin, file) = (plugin(plane.kubeconfig()), plane.path("keys"));
    let revoke_file = format!("revoke {} --no-wait", file.display());

    cmd!(plane.sh, "ssh-keygen -q -t ed25519 -N '' -f {file}").text()?;
    let private = std::fs::read_to_string(&file)?;
    let body = private.lines().nth(3).unwrap_or_default();
    for (line, pasted) in [(&*revoke_file, None), ("revoke", Some(&*private)), ("unrevoke", Some(body))] {
        let output = plugin.command(line).args(pasted).output()?;
        let said = String::from_utf8([output.stdout, output.stderr].concat())?;
        assert!(output.status.code() == Some(1) && said.starts_with("error: ") && !said.contains(body), "{said}");
        assert_eq!(said.contains("this is a private key"), line != "unrevoke", "{said}");
    }
    let refused = [
        "revoke SHA256:AAAAAAAAAAAA",
        &format!("revoke {} none.pub", fingerprint(BOB_KEY)),
        &format!("revoke {BOB_KEY}"),
        "revoke Cargo.toml",
        "revoke --user nobody",
        "revoke --user ubuntu",
    ];
    let mut said = transcript(&plugin, &refused)?;
    assert_eq!(stored(&plane)?, [""; 0]);

    plane.api.patch("nodereports/control-plane", &json!({ "status": { "access": null } }))?;
    said += &transcript(&plugin, &["revoke --user ubuntu --yes --no-wait"])?;
    assert_snapshot!(said);
    assert_eq!(stored(&plane)?, [fingerprint(BOB_KEY)]);

    let saved = format!("\u{feff}# leavers\r\n{ALICE_KEY}\r\n\r\n{BOB_KEY}");
    let mut both = [ALICE_KEY, BOB_KEY].map(fingerprint);
    both.sort();
    for bytes in [saved.encode_utf16().flat_map(u16::to_le_bytes).collect(), saved.into_bytes()] {
        plane.api.delete("revokedkeys")?;
        std::fs::write(&file, bytes)?;
        plugin.expect(0, &revoke_file)?;
        assert_eq!(stored(&plane)?, both);
    }
    Ok(())
}

#[test]
fn only_a_revoker_revokes_and_only_an_unrevoker_lets_back_in() -> Result<()> {
    let plane = Sample::small().stage()?;
    let (plugin, alice, bob) = (plugin(plane.kubeconfig()), fingerprint(ALICE_KEY), fingerprint(BOB_KEY));
    let roles = ["viewer", "approver", "revoker", "unrevoker"];
    for role in roles {
        cmd!(plane.sh, "kubectl create rolebinding {role} --role linuxaid-agents-{role} --user {role}").text()?;
    }
    let spec = |key: &str| key.parse().map(|fingerprint| RevokedKeySpec { fingerprint, comment: String::new() });
    let by_hand = |key: &str, name: &str| {
        let mut object = RevokedKey::manifest(&spec(key)?);
        object["metadata"]["name"] = name.into();
        plane.api.create("revokedkeys", &object)
    };
    let only = |allowed: &str, command: &str| {
        let before = stored(&plane)?;
        for role in roles.into_iter().filter(|role| *role != allowed) {
            let answer = plugin.run(&format!("{command} --as {role}"))?;
            assert!(answer.code == 1 && answer.err.contains("is forbidden"), "{role}: {answer:?}");
        }
        assert_eq!(stored(&plane)?, before);
        plugin.expect(0, &format!("{command} --as {allowed}"))
    };

    by_hand(&alice, &spec(&bob)?.object_name())?;
    only("revoker", &format!("revoke {bob} --no-wait"))?;
    assert!(stored(&plane)?.contains(&bob), "another key's object under its name does not stand in for it");
    assert!(cmd!(plane.sh, "kubectl get revokedkeys --as viewer").text()?.contains(&bob));

    by_hand(&bob, "laptop")?;
    assert!(only("unrevoker", &format!("unrevoke {}", &bob[..19]))?.starts_with(&format!("Unrevoked {bob}")));
    assert_eq!(stored(&plane)?, [alice.as_str()]);
    assert_eq!(plugin.expect(0, &format!("unrevoke {bob}"))?, format!("{bob} is not revoked.\n"));

    for (values, why) in
        [(json!({ "revokedKeys": [ALICE_KEY] }), "still in revokedKeys"), (json!({ "interval": "1h" }), "not accepted")]
    {
        plane.install(&values)?;
        let answer = plugin.run(&format!("unrevoke {alice}"))?;
        assert!(answer.code == 1 && answer.err.contains(why), "{answer:?}");
    }
    assert_eq!(stored(&plane)?, [alice]);
    Ok(())
}

#[test]
fn the_real_operator_answers_and_keeps_the_values_keys_until_unrevoke() -> Result<()> {
    const NODES: usize = 3;
    let mut plane = ControlPlane::start()?;
    let mut values = json!({ "interval": "8000h", "pools": [{ "name": "empty", "nodeSelector": "none" }] });
    values["revokedKeys"] = json!([ALICE_KEY]);
    plane.install(&values)?;
    plane.start_controllers(1000)?;
    let kubelet = Kubelet::start(&plane, |_| {
        let summary = Summary { access: Some(Default::default()), ..Summary::default() };
        let outcome = Outcome { summary, access: Some(Default::default()), ..Outcome::default() };
        Run { duration: Duration::from_millis(300), output: "Applied catalog\n".into(), outcome }
    })?;
    plane.add_nodes(0..NODES, &kubelet)?;
    let (relay, binary) = (plane.connect_operator()?, Command::new(env!("CARGO_BIN_EXE_linuxaid-operator")));
    let _operator = OperatorProcess::start(&plane, &relay, "only", binary)?;
    let (plugin, alice, bob) = (plugin(plane.kubeconfig()), fingerprint(ALICE_KEY), fingerprint(BOB_KEY));
    plugin.expect(0, "plan --wait --timeout 10m")?;

    let said = plugin.expect(0, &format!("revoke {bob} --timeout 10m"))?;
    assert!(said.ends_with(&format!("Gone: confirmed by {NODES} nodes.\n")), "{said}");

    assert!(plugin.run(&format!("unrevoke {alice}"))?.err.contains("still in revokedKeys"));
    values["revokedKeys"] = json!([]);
    plane.install(&values)?;
    plugin.expect(0, "plan --wait --timeout 3m")?;
    assert!(plugin.expect(0, &format!("unrevoke {alice}"))?.starts_with("Unrevoked"));

    let paused = node_name(0);
    plugin.expect(0, &format!("pause --node {paused}"))?;
    let other = format!("SHA256:{}", "A".repeat(43));
    let said = plugin.expect(2, &format!("revoke {other} --timeout 3m"))?;
    assert!(said.contains(&format!("! No answer from {paused}.")) && said.contains("confirmed by 2 of 3"), "{said}");
    assert_eq!(stored(&plane)?, [other, bob]);
    Ok(())
}
