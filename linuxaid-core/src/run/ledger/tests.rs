//! Whole runs of the ledger, on a node in memory whose Puppet really applies its catalog.

mod node;
mod sequences;

use serde_json::{Value, json};

use self::node::{Node, key};
use super::{Source, managed};
use crate::model::outcome::Effect;
use crate::ports::host::{FileFault, HostFile};
use crate::run::paths::{COPIES, LEDGER, MANAGED_ACCOUNTS};

const RULE: &str = "/etc/sudoers.d/ops";
const STATE: &str = "/opt/obmondo/openvox/state/puppet/state/state.yaml";

/// An account with a key, the group `adm` and a sudoers file.
fn dan() -> Value {
    json!({
        "User[dan]": { "groups": ["adm"] },
        "Ssh_authorized_key[laptop]": { "user": "dan", "key": key(1) },
        "File[/etc/sudoers.d/ops]": { "content": "dan ALL=ALL\n" },
    })
}

#[test]
fn a_deleted_account_is_locked_and_comes_back() {
    let node = Node::new();
    node.enforce(&dan());
    node.put("/home/dan/work", "thesis");
    node.put("/home/dan/.ssh/authorized_keys2", &format!("ssh-ed25519 {}\n", key(2)));
    assert_eq!(node.access("dan"), "key1 key2 %adm rule");

    let planned = node.report(&json!({}));
    let effects = Vec::from_iter(planned.findings.access_changes.iter().map(|change| change.effect));
    assert_eq!(
        (effects, node.access("dan")),
        (vec![Effect::LosesLogin, Effect::LosesSudo], "key1 key2 %adm rule".into())
    );
    let done = node.enforce(&json!({}));
    assert_eq!(done, ["File[/etc/sudoers.d/ops] ensure absent", "User[dan] group absent", "User[dan] login locked"]);
    assert_eq!((node::spell(&planned), node.access("dan")), (done, "locked".into()));
    assert_eq!(node.host.text("/home/dan/work").unwrap(), "thesis");
    assert_eq!(Vec::from_iter(node::wait(managed(&node.host)).unwrap().left), ["dan"]);

    node.host.state().changed.clear();
    assert_eq!((node.enforce(&json!({})), node.host.state().changed.clone()), (vec![], vec![]));
    assert_eq!(node.report(&dan()).findings.access_changes[0].effect, Effect::GainsLogin);
    node.enforce(&dan());
    assert_eq!(node.access("dan"), "key1 %adm rule");
}

#[test]
fn accounts_that_were_there_lose_only_what_we_gave() {
    let node = Node::new();
    let before = ["root", "ubuntu"].map(|name| node.access(name));
    node.enforce(&json!({
        "User[root]": { "password": "$6$ours" },
        "User[ubuntu]": { "groups": ["adm", "sudo"] },
        "Ssh_authorized_key[new]": { "user": "ubuntu", "key": key(1) },
        "Ssh_authorized_key[old]": { "user": "ubuntu", "key": key(9) },
        "File[/root/.ssh/authorized_keys]": { "content": format!("ssh-ed25519 {}\n", key(2)) },
    }));
    assert_eq!([node.access("root"), node.access("ubuntu")], ["key2 password", "key1 key9 %adm %sudo"]);
    node.enforce(&json!({}));
    assert_eq!(["root", "ubuntu"].map(|name| node.access(name)), before);
}

#[test]
fn files_go_or_are_restored_and_nothing_is_lost() {
    let node = Node::new();
    node.put("/etc/old", "original");
    node.put("/var/log/app", "first");
    node.host.state().links.insert("/etc/link".into(), "old".into());
    let ours = json!({ "content": "ours" });
    let data = json!({
        "File[/etc/old]": ours, "File[/etc/new]": ours, "File[/etc/edited]": ours, "File[/etc/link]": ours,
        "File[/etc/sudoers.d/ops]": ours, "File[/repo/file]": ours, "File[/var/log/app]": {}, "Package[vim]": {},
    });
    node.enforce(&data);
    node.put("/var/log/app", "second");
    node.enforce(&data);
    ["/etc/edited", RULE].iter().for_each(|path| node.put(path, "by hand"));
    assert_eq!(
        node.enforce(&json!({})),
        [
            "File[/etc/edited] stays no longer managed, changed by someone else",
            "File[/etc/link] content as before",
            "File[/etc/new] ensure absent",
            "File[/etc/old] content as before",
            "File[/etc/sudoers.d/ops] ensure absent",
            "File[/repo/file] stays no longer managed",
            "File[/var/log/app] stays no longer managed",
            "Package[vim] stays no longer managed",
        ]
    );
    assert_eq!(node.enforce(&json!({})), [""; 0]);
    let texts = ["/etc/old", "/etc/new", RULE, "/var/log/app"].map(|path| node.host.text(path).unwrap_or_default());
    assert_eq!(texts, ["original", "", "", "second"]);
    let state = node.host.state();
    assert_eq!(state.links["/etc/link"], "old");
    let copy = state.files.iter().find(|(path, _)| path.starts_with(&format!("{COPIES}{RULE}.")));
    assert!(*copy.unwrap().1 == HostFile::private("by hand"));
}

#[test]
fn only_a_service_that_we_made_is_stopped() {
    let node = Node::new();
    node.put("/usr/lib/systemd/system/kubelet.service", "vendor");
    node.enforce(&json!({
        "File[/etc/systemd/system/beat.service]": { "content": "ours" }, "Service[beat.service]": {},
        "File[/etc/systemd/system/kubelet.service]": { "content": "ours" }, "Service[kubelet.service]": {},
    }));
    let done = node.enforce(&json!({}));
    assert_eq!(done[2..], ["Service[beat.service] ensure absent", "Service[kubelet.service] stays no longer managed"]);
    let last_words = Vec::from_iter(node.host.state().commands.iter().filter_map(|it| it.words.last().cloned()));
    assert_eq!(last_words, ["beat.service", "daemon-reload"]);
}

#[test]
fn a_new_title_or_another_home_in_the_data_takes_nothing_away() {
    let node = Node::new();
    node.enforce(&dan());
    let renamed = json!({
        "User[Dan]": { "name": "dan" },
        "Group[adm]": { "members": ["dan"] },
        "Ssh_authorized_key[desk]": { "user": "dan", "key": key(1), "target": "/home/dan/.ssh/authorized_keys" },
        "File[10_ops]": { "name": RULE, "content": "dan ALL=ALL\n" },
    });
    assert_eq!((node.enforce(&renamed), node.access("dan")), (vec![], "key1 %adm rule".into()));
    node.enforce(&json!({ "User[dan]": {} }));
    assert_eq!(node.access("dan"), "");
}

#[test]
fn keep_hands_an_account_over_with_its_access() {
    let mut node = Node::new();
    node.inputs.program.keep = vec!["User[d*]".into()];
    node.enforce(&dan());
    assert!(node.enforce(&json!({})).iter().all(|change| change.ends_with("no longer managed")));
    node.inputs.program.keep.clear();
    assert_eq!((node.enforce(&json!({})), node.access("dan")), (vec![], "key1 %adm rule".into()));
}

#[test]
fn a_failed_run_removes_nothing_and_a_killed_one_forgets_nothing() {
    let node = Node::new();
    node.put("/etc/old", "original");
    node.enforce(&json!({ "File[/etc/old]": { "content": "first" } }));
    let mut data = dan();
    data["File[/etc/old]"] = json!({ "content": "second" });
    node.enforce_and_get_killed(&data);
    node.enforce_and_fail(&json!({}));
    assert_eq!(node.access("dan"), "key1 %adm rule");
    node.host
        .state()
        .faults
        .insert(COPIES.to_owned() + RULE.rsplit_once('/').unwrap().0, FileFault::System("full".into()));
    assert!(node.run(&json!({}), super::Mode::Enforce).summary.problem.unwrap().message.contains("full"));
    node.host.state().faults.clear();
    node.enforce(&json!({}));
    assert_eq!((node.access("dan"), node.host.text("/etc/old").unwrap()), ("locked".into(), "original".into()));
}

#[test]
fn an_absent_account_is_locked_and_not_deleted() {
    let node = Node::new();
    node.enforce(&dan());
    let absent = json!({ "ensure": "absent" });
    node.enforce(&json!({ "User[dan]": absent, "User[ubuntu]": absent, "User[root]": absent, "User[nobody]": absent }));
    assert_eq!(["dan", "ubuntu", "root"].map(|name| node.access(name)), ["locked", "locked", "key8"]);
}

#[test]
fn a_node_without_a_ledger_loses_access_and_keeps_the_rest() {
    let mut node = Node::new();
    let mut data = dan();
    data["File[/etc/motd]"] = json!({ "content": "ours" });
    node.apply_without_ledger(&data);
    node.apply_without_ledger(&json!({ "User[eve]": { "groups": ["sudo"] }, "User[old]": { "expiry": "2000-01-01" } }));
    node.put(MANAGED_ACCOUNTS, "dan\neve\nroot\n");
    let checked =
        data.as_object().unwrap().keys().map(|it| format!("{it}:\n  :checked: 2027-01-05 08:00:00.0 +00:00\n"));
    node.put(STATE, &checked.collect::<String>());

    assert_eq!((node::spell(&node.report(&data)), node.host.text(LEDGER)), (vec![], None));
    assert_eq!((node.enforce(&data), node.access("eve")), (vec![], "%sudo".into()));
    assert_eq!(node.host.text(MANAGED_ACCOUNTS), None);
    let done = node.enforce(&json!({ "User[old]": {} }));
    assert!(done.contains(&"File[/etc/motd] stays no longer managed".into()), "{done:?}");
    assert_eq!(["dan", "eve", "old"].map(|name| node.access(name)), ["locked", "%sudo", ""]);
    node.inputs.program.locks_earlier_accounts = true;
    node.enforce(&json!({}));
    assert_eq!(["eve", "old", "root"].map(|name| node.access(name)), ["locked", "locked", "key8"]);
}

#[test]
fn a_restored_file_has_no_revoked_key() {
    let mut node = Node::new();
    node.enforce(&json!({ "File[/root/.ssh/authorized_keys]": { "content": "" } }));
    node.inputs.overlay.revoked_keys.extend(crate::model::ssh_key::find_all(&key(8)));
    node.enforce(&json!({}));
    assert_eq!(node.access("root"), "");
}

#[test]
fn report_only_tells_the_keys_of_the_values_from_the_repos() {
    let node = Node::new();
    let mut data = dan();
    data["User[dan]"]["values"] = key(1).into();
    data["Ssh_authorized_key[old]"] = json!({ "user": "dan", "key": key(2) });
    node.report(&data);
    let keys = &node::wait(managed(&node.host)).unwrap().keys["dan"];
    let source = |number| keys[&crate::model::ssh_key::find_all(&key(number)).next().unwrap()];
    assert_eq!([source(1), source(2)], [Source::Values, Source::Repo]);
}

#[test]
fn the_stored_example_opens_whole_and_a_damaged_ledger_stops_the_run() {
    let (node, example) = (Node::new(), include_str!("tests/ledger.json"));
    node.put(LEDGER, example);
    let (ledger, _) = node::wait(super::Ledger::load(&node.host)).unwrap();
    assert_eq!(json!(ledger), serde_json::from_str::<Value>(example).unwrap());
    node.put(LEDGER, &example[..100]);
    assert!(node::wait(super::Ledger::load(&node.host)).err().unwrap().message.contains("damaged"));
}
