//! A node that went through any sequence of data gives the same access as a new node with only the last.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::node::{Node, key};

const NAMES: [&str; 3] = ["ana", "ben", "ubuntu"];

/// What the data says of one account: each bit of `bits` is one choice.
fn declare(name: &str, bits: u16, data: &mut Value) {
    let has = |bit: u8| bits >> bit & 1 == 1;
    if has(0) && has(1) {
        // An account that was there before stays locked once it was absent.
        if has(2) && name != "ubuntu" {
            data[format!("User[{name}]")] = json!({ "ensure": "absent" });
        }
        return;
    }
    let groups = [(2, "adm"), (3, "sudo")].into_iter().filter(|(bit, _)| has(*bit)).map(|(_, group)| group);
    let mut user = json!({ "groups": Vec::from_iter(groups) });
    if has(4) {
        user["password"] = format!("$6${}", has(5)).into();
    }
    if has(5) && has(6) && name != "ubuntu" {
        user["expiry"] = "2000-01-01".into();
    }
    data[format!("User[{name}]")] = user;
    let keys = [(7, 1), (8, 2), (9, 9)].into_iter().filter(|(bit, _)| has(*bit)).map(|(_, number)| key(number));
    if has(10) {
        let content: String = keys.map(|key| format!("ssh-ed25519 {key}\n")).collect();
        data[format!("File[/home/{name}/.ssh/authorized_keys]")] = json!({ "content": content });
    } else {
        for key in keys {
            data[format!("Ssh_authorized_key[{name} {} {key}]", has(11))] = json!({ "user": name, "key": key });
        }
    }
    if has(12) {
        let path = format!("/etc/sudoers.d/{name}-{}", has(13));
        let title = if has(11) { &path } else { name };
        data[format!("File[{title}]")] = json!({ "name": path, "content": format!("{name} ALL=ALL\n") });
    }
}

fn data(choices: [u16; 3]) -> Value {
    let mut data = json!({});
    NAMES.into_iter().zip(choices).for_each(|(name, bits)| declare(name, bits, &mut data));
    data
}

fn access(node: &Node) -> [String; 3] {
    let access = NAMES.map(|name| node.access(name));
    access.map(|words| if words.ends_with("locked") || words == "missing" { "none".to_owned() } else { words })
}

proptest! {
    #![proptest_config(crate::testing::seeded(300))]

    #[test]
    fn history_leaves_no_access(history in prop::collection::vec((any::<[u16; 3]>(), 0..6), 1..6), last: [u16; 3]) {
        let (old, new) = (Node::new(), Node::new());
        for (choices, fate) in history {
            match fate {
                0 => old.enforce_and_get_killed(&data(choices)),
                1 => old.enforce_and_fail(&data(choices)),
                2 => drop(old.report(&data(choices))),
                _ => drop(old.enforce(&data(choices))),
            }
        }
        for node in [&old, &new] {
            node.enforce(&data(last));
        }
        prop_assert_eq!(access(&old), access(&new));
        prop_assert_eq!(old.enforce(&data(last)), [""; 0]);
    }
}
