//! The data and the results of a fleet in which every node has drifted.

use std::time::Duration;

use linuxaid_core::assignment::{Briefing, Mode};
use linuxaid_core::hash::ShortHash;
use linuxaid_core::inventory::{Account, AuthorizedKey, Inventory, Management, Origin};
use linuxaid_core::outcome::{AccessSummary, Change, Findings, Outcome, Summary};
use serde_json::{Map, Value, json};

use crate::loopback::Run;

const CHANGES: usize = 50;
const ACCOUNTS: usize = 10;
/// One node in this many has a change and an account that no other has.
const OUTLIERS: u64 = 50;

/// Hiera data with a file for each change.
pub fn data(edition: usize) -> Value {
    let file = |number| (path(number), json!({ "content": format!("edition {edition}\n"), "mode": "0644" }));
    json!({ "common::system::files": (0..CHANGES).map(file).collect::<Map<_, _>>() })
}

/// A run that finds or makes those changes.
pub fn run(briefing: &Briefing) -> Run {
    let node = ShortHash::of_bytes(&briefing.node);
    let own = node.number().is_multiple_of(OUTLIERS).then(|| node.number() as usize);
    let change = |number| Change {
        resource: format!("File[{}]", path(number)),
        property: "content".into(),
        from: format!("{{sha256}}{number:064x}"),
        to: format!("{{sha256}}{:064x}", briefing.revision.0.number()),
        diff: None,
    };
    let account = |number: usize| Account {
        name: format!("admin{number}"),
        sudo: true,
        management: Management::Managed,
        keys: vec![AuthorizedKey {
            origin: Some(Origin::Values),
            ..AuthorizedKey::new(
                format!("SHA256:{number:043}").parse().expect("it has the form"),
                format!("admin{number}@example.org"),
            )
        }],
        ..Account::default()
    };
    let changes: Vec<_> = (0..CHANGES).chain(own).map(change).collect();
    let access = Inventory { accounts: (0..ACCOUNTS).chain(own).map(account).collect(), ..Inventory::default() };
    let summary = Summary {
        changes: changes.len() as u32,
        change_set: Some(ShortHash::of(&changes)),
        touched: briefing.mode == Mode::Enforce,
        duration_ms: 4000,
        access: Some(AccessSummary { hash: ShortHash::of(&access), ..AccessSummary::default() }),
        ..Summary::default()
    };
    Run {
        duration: Duration::from_secs(1),
        output: changes
            .iter()
            .map(|it| format!("Notice: {}: {} should be {}\n", it.resource, it.from, it.to))
            .collect(),
        outcome: Outcome { summary, findings: Findings { changes, ..Findings::default() }, access: Some(access) },
    }
}

fn path(number: usize) -> String {
    format!("/etc/example/{number}.conf")
}
