//! What leaves the values leaves the node.

use anyhow::Result;
use linuxaid_core::hash::ShortHash;
use linuxaid_core::status::State;
use serde_json::{Map, Value, json};

use crate::cluster::{WORKER, WORKER2};
use crate::e2e::offboarding::{self, enforce};
use crate::e2e::{Scenario, Test, expect_all, only_on};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("taking_away::a_person_goes_and_comes_back", a_person_goes_and_comes_back),
    Scenario::new("taking_away::reverting_undoes_a_change", reverting_undoes_a_change),
    Scenario::new("taking_away::a_repos_sudo_rules_go_in_any_form", a_repos_sudo_rules_go_in_any_form),
    Scenario::slow("taking_away::history_leaves_no_access", history_leaves_no_access),
];

fn a_person_goes_and_comes_back(test: &Test) -> Result<()> {
    let mut release = test.release();
    release.values["nodeSelector"] = only_on(&[WORKER]).into();
    offboarding::delete_and_put_back(test, &mut release)
}

fn reverting_undoes_a_change(test: &Test) -> Result<()> {
    let key = test.new_key("erin", "ed25519")?;
    test.run_on(
        WORKER,
        "echo original >/srv/old; chmod 640 /srv/old; ln -s old /srv/link
        useradd --create-home --expiredate 2000-01-01 --shell /usr/sbin/nologin erin",
    )?;
    let mut release = test.release();
    release.values["nodeSelector"] = only_on(&[WORKER]).into();
    release.values["keep"] = json!(["File[/srv/kept*]"]);
    let (ours, drop_in) = (json!({ "content": "ours\n", "mode": "0644" }), "/etc/ssh/sshd_config.d/bad.conf");
    let paths = ["/srv/old", "/srv/link", "/srv/new", "/srv/edited", "/srv/kept"];
    let mut files = Map::from_iter(paths.map(|path| (path.to_owned(), ours.clone())));
    files.insert(drop_in.into(), json!({ "content": "DenyUsers legacy\n" }));
    let erin = json!({ "ssh_authorized_keys": [key.public], "groups": ["sudo"], "password": "$6$salt$hash" });

    test.note("someone who was off-boarded with an expiry date gets her entry back");
    let services = json!({ "beat.service": { "service_entry": { "ExecStart": "/bin/sleep 600" } } });
    let users = json!({ "erin": erin });
    enforce(
        &mut release,
        json!({ "common::system::users": users, "common::system::files": files, "common::system::services": services }),
    )?;
    assert!(key.opens("erin", WORKER)? && offboarding::has_sudo(test, "erin")?);
    let script = "useradd --create-home legacy; cp -r ~erin/.ssh ~legacy; chown -R legacy ~legacy
        systemctl is-active beat; systemctl reload ssh; echo mine >/srv/edited";
    test.run_on(WORKER, script)?;
    test.until("sshd to deny legacy", || Ok(!key.opens("legacy", WORKER)?))?;

    test.note("reverting");
    let users = json!({ "erin": { "groups": [], "password": null } });
    let report = enforce(
        &mut release,
        json!({ "common::system::users": users, "common::system::files": null, "common::system::services": null }),
    )?;
    report.details.last_run.changes.iter().for_each(|it| println!("{} {}: {}", it.resource, it.property, it.to));
    assert!(key.opens("erin", WORKER)? && !offboarding::has_sudo(test, "erin")?);
    test.until("sshd to admit legacy", || key.opens("legacy", WORKER))?;
    let script = format!(
        "test ! -e {drop_in} -a ! -e /srv/new -a ! -e /etc/systemd/system/beat.service; systemctl is-active beat || :
        cd /srv; readlink link; stat -c %a old; cat old edited kept; getent shadow erin | cut -d: -f2
        cd /opt/obmondo/openvox/state/copies/srv; cat new.*; stat -c %a new.*"
    );
    assert_eq!(test.run_on(WORKER, &script)?, "inactive\nold\n640\noriginal\nmine\nours\n!\nours\n600");
    assert_eq!(release.run(WORKER)?.changed(), [""; 0]);
    Ok(())
}

fn a_repos_sudo_rules_go_in_any_form(test: &Test) -> Result<()> {
    const NAMES: [&str; 3] = ["ana", "ben", "cleo"];
    test.run_on(
        WORKER,
        "for name in ana ben cleo; do useradd $name; done; mkdir /srv/rules; echo 'ana ALL=(ALL) ALL' >/srv/rules/ana",
    )?;
    let mut release = test.release();
    release.values["nodeSelector"] = only_on(&[WORKER]).into();
    let sudoers = || NAMES.iter().map(|name| offboarding::has_sudo(test, name)).collect::<Result<Vec<_>>>();
    let files = json!({
        "/etc/sudoers.d": { "ensure": "directory", "recurse": "remote", "source": "/srv/rules" },
        "/etc/sudoers.d/ben": { "content": "ben ALL=(ALL) ALL\n" },
    });
    let execs = json!({ "usermod -aG 'sudo' 'cleo'": { "unless": "id -nG cleo | grep -w sudo" } });
    enforce(&mut release, json!({ "fixture::resources": { "file": files }, "fixture::execs": execs }))?;
    assert_eq!(sudoers()?, [true; 3]);
    assert_eq!(release.run(WORKER)?.changed(), [""; 0]);
    enforce(&mut release, json!({ "fixture::resources": null, "fixture::execs": null }))?;
    assert_eq!(sudoers()?, [false; 3]);
    Ok(())
}

fn history_leaves_no_access(test: &Test) -> Result<()> {
    const SEED: u32 = 1;
    const NAMES: [&str; 4] = ["ana", "ben", "cleo", "dev"];
    let keys = [test.new_key("one", "ed25519")?, test.new_key("two", "ed25519")?];
    for node in [WORKER, WORKER2] {
        // So many of the logins fail that sshd would stop answering.
        test.run_on(node, "echo PerSourcePenalties no >/etc/ssh/sshd_config.d/patient.conf; systemctl restart ssh")?;
    }
    let mut release = test.release();
    release.values["enforce"] = true.into();
    for step in 0..5 {
        let roll = |what: &str, name: &str, sides| ShortHash::of(&(SEED, step, what, name)).number() % sides;
        let user = |name: &str| match roll("entry", name, 6) {
            0 | 1 => None,
            2 => Some(json!({ "ensure": "absent" })),
            _ => Some(json!({
                "ssh_authorized_keys": [keys[roll("key", name, 2) as usize].public],
                "groups": if roll("group", name, 2) == 0 { json!(["sudo"]) } else { json!([]) },
                "sudoroot": roll("rule", name, 3) == 0,
            })),
        };
        let users: Value = NAMES.iter().filter_map(|name| Some((*name, user(name)?))).collect();
        test.note(&format!("step {step}: {:?}", NAMES.map(|name| user(name).map(|it| it.get("ensure").is_none()))));
        let nodes = if step < 4 { &[WORKER][..] } else { &[WORKER, WORKER2] };
        release.values["hiera"]["common::system::users"] = users;
        release.upgrade(json!({ "nodeSelector": only_on(nodes) }))?;
        test.eventually("the nodes to enforce it", || expect_all(&release.ready()?, nodes, State::InSync))?;
    }
    let access = |node: &str| -> Result<Vec<_>> {
        let of = |name: &&str| {
            let sudo = test.run_on(node, &format!("sudo -l -U {name} 2>&1 || :"))?.contains("may run");
            Ok([keys[0].opens(name, node)?, keys[1].opens(name, node)?, sudo])
        };
        NAMES.iter().map(of).collect()
    };
    let (old, new) = (access(WORKER)?, access(WORKER2)?);
    assert_eq!(old, new);
    assert!(new.contains(&[false; 3]) && new.iter().any(|access| access[0] || access[1]), "{new:?}");
    Ok(())
}
