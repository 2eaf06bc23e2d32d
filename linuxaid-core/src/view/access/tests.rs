use jiff::SignedDuration;

use super::*;
use crate::model::outcome::AccessSummary;
use crate::view::overview::FullReport;
use crate::view::overview::tests::{NOW, overview, row};

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJN6NJ9kL1Sw5NNavkM6wqqXWb4YXG3wjHlEkCMnIQh+";
const FINGERPRINT: &str = "SHA256:fFkM4CmQBQOHHMaevpoq0RnCCCfIDiPJGmfjJjlegOg";

fn account(name: &str, management: Management, password: bool) -> Account {
    let key = AuthorizedKey::new(FINGERPRINT.parse().unwrap(), "Alice@work");
    Account { name: name.into(), password, management, keys: vec![key], ..Account::default() }
}

/// Asks nodes that hold these inventories, reading only the reports that are needed.
fn ask(nodes: Vec<(NodeRow, Inventory)>, query: &Query) -> FleetAccess {
    let rows = nodes.iter().map(|(row, inventory)| NodeRow { access: Some(ShortHash::of(inventory)), ..row.clone() });
    let overview = overview(rows.chain([row("new")]).collect());
    let needed = FleetAccess::reports_needed(&overview.nodes, &Reports::new());
    let reports = nodes.into_iter().filter(|(row, _)| needed.contains(row.name.as_str())).map(|(row, inventory)| {
        let mut report = FullReport::default();
        report.status.access = Some(AccessSummary { hash: ShortHash::of(&inventory), ..AccessSummary::default() });
        report.details.access = Some(inventory);
        (row.name, report)
    });
    FleetAccess::new(&overview, &reports.collect(), query)
}

fn fleet(query: &Query) -> FleetAccess {
    let usual = Inventory { accounts: vec![account("alice", Management::Managed, false)], ..Inventory::default() };
    let mut odd = usual.clone();
    odd.accounts.push(account("bob", Management::Abandoned, true));
    odd.unknowns.push("sshd trusts a CA".into());
    ask(vec![(row("a"), usual.clone()), (row("b"), usual.clone()), (row("c"), usual), (row("d"), odd)], query)
}

fn logins(access: &FleetAccess) -> Vec<String> {
    let way = |login: &Login| if login.key.is_some() { "key" } else { "password" };
    let nodes = |login: &Login| login.nodes.iter().cloned().collect::<String>();
    access.logins.iter().map(|login| format!("{} {} {}", login.account, way(login), nodes(login))).collect()
}

#[test]
fn a_login_is_listed_once_with_all_its_nodes() {
    let access = fleet(&Query::default());
    assert_eq!(logins(&access), ["alice key abcd", "bob password d", "bob key d"]);
    assert_eq!(access.abandoned(), [("bob".into(), ["d".into()].into())].into());
    assert_eq!(access.unknowns, [("sshd trusts a CA".into(), ["d".into()].into())].into());
}

#[test]
fn a_key_is_found_however_a_person_names_it() {
    let printed = format!("256 {FINGERPRINT} other (ED25519)");
    let file = format!("\u{feff}# keys\r\n{KEY} other\r\n\r\n");
    for text in [
        KEY,
        &file,
        &format!("{FINGERPRINT}="),
        &format!("{KEY} other\r\n"),
        FINGERPRINT,
        &printed,
        &FINGERPRINT[..15],
        "alice@",
    ] {
        let query = Query { user: None, key: Some(text.parse().unwrap()) };
        assert_eq!(logins(&fleet(&query)), ["alice key abcd", "bob key d"], "{text}");
    }
    for text in [&KEY[..40], "MD5:0a:1b", " "] {
        assert_eq!(text.parse::<KeyQuery>(), Err(InvalidKeyQuery));
    }
    assert_eq!(logins(&fleet(&Query { user: Some("bob".into()), key: None })), ["bob password d", "bob key d"]);
}

#[test]
fn an_empty_answer_still_says_what_is_not_known() {
    let access = fleet(&Query { user: None, key: Some("carol".parse().unwrap()) });
    assert_eq!((access.logins.len(), access.unknowns.len()), (0, 1));
    assert_eq!(access.gaps, [(Gap::Missing, ["new".into()].into())].into());
}

#[test]
fn old_and_partial_answers_are_gaps() {
    let fresh = NodeRow { last_run: Some(NOW), access_checked_at: Some(NOW), ..row("a") };
    for (node, omitted, expected) in [
        (fresh.clone(), 0, None),
        (fresh.clone(), 1, Some(Gap::Partial)),
        (NodeRow { state: State::Stale, ..fresh.clone() }, 0, Some(Gap::Old)),
        (NodeRow { reason: Some(Reason::Paused), ..fresh.clone() }, 0, Some(Gap::Old)),
        (NodeRow { last_run: Some(NOW + SignedDuration::from_hours(4)), ..fresh.clone() }, 0, Some(Gap::Old)),
    ] {
        let access = ask(vec![(node.clone(), Inventory { omitted, ..Inventory::default() })], &Query::default());
        assert_eq!(
            access.gaps.iter().find(|(_, nodes)| nodes.contains("a")).map(|(gap, _)| *gap),
            expected,
            "{node:?}"
        );
    }
}

#[test]
fn an_inventory_is_read_again_only_once_it_has_changed() {
    let (old, new) = (ShortHash::of_bytes("old"), ShortHash::of_bytes("new"));
    let mut report = FullReport::default();
    report.status.access = Some(AccessSummary { hash: old, ..AccessSummary::default() });
    report.details.access = Some(Inventory::default());
    let nodes = [NodeRow { access: Some(old), ..row("a") }, NodeRow { access: Some(new), ..row("b") }];
    let earlier = [("a".into(), report.clone()), ("b".into(), report)].into();
    assert_eq!(FleetAccess::reports_needed(&nodes, &earlier), ["b"].into());
}

#[test]
fn barred_keys_and_sudo_alone_are_listed_but_let_nobody_in() {
    let mut locked = account("bob", Management::Abandoned, false);
    locked.keys[0].barred = Some("account expired".into());
    let accounts = vec![locked, Account { name: "carol".into(), sudo: true, ..Account::default() }];
    let access = ask(vec![(row("a"), Inventory { accounts, ..Inventory::default() })], &Query::default());
    let shown = access.logins.iter().map(|login| (login.key.is_some(), login.password, login.sudo, login.note()));
    assert_eq!(
        Vec::from_iter(shown),
        [(true, false, false, "barred: account expired".into()), (false, false, true, String::new())]
    );
    assert_eq!(access.abandoned(), [].into());
}
