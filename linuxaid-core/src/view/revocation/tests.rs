use serde_json::json;

use super::*;
use crate::model::ssh_key::InvalidKey;
use crate::model::ssh_key::tests::{ALICE, ALICE_FINGERPRINT, BOB};
use crate::model::status::{RevocationStatus, Truth};
use crate::model::{
    assignment::Mode, hash::RevocationHash, inventory::Inventory, outcome::AccessSummary, reason::Reason,
};
use crate::view::access::{Gap, Query};
use crate::view::overview::FullReport;
use crate::view::overview::tests::{NOW, overview, release, row, set};

fn fingerprint(key: &str) -> Fingerprint {
    ssh_key::fingerprint_of(key).unwrap()
}

fn keys(text: &str) -> Keys {
    Keys::default().choose(&KeyName::parse_all(text).unwrap(), "key").unwrap()
}

/// One node with these accounts, each with its management and its keys.
fn fleet(accounts: &[(&str, &str, &[&str])]) -> FleetAccess {
    let accounts = accounts.iter().map(|(name, management, keys)| {
        let keys = keys.iter().map(|key| json!({ "fingerprint": fingerprint(key), "comment": "from\n\x1b[2Ja node" }));
        json!({ "name": name, "management": management, "keys": Vec::from_iter(keys) })
    });
    let inventory: Inventory = serde_json::from_value(json!({ "accounts": Vec::from_iter(accounts) })).unwrap();
    let (hash, mut report) = (ShortHash::of(&inventory), FullReport::default());
    report.status.access = Some(AccessSummary { hash, ..AccessSummary::default() });
    report.details.access = Some(inventory);
    let overview = overview(vec![NodeRow { access: Some(hash), ..row("a") }]);
    FleetAccess::new(&overview, &[("a".to_owned(), report)].into(), &Query::default())
}

#[test]
fn a_key_is_read_however_it_was_saved_or_printed() {
    let base64 = ALICE.split(' ').nth(1).unwrap();
    let (first, second) = base64.split_at(64);
    for text in [
        format!("\u{feff}# laptop\r\n\r\n  {ALICE}\r\n"),
        format!("from=\"10.0.0.0/8\",no-pty {ALICE}\r{ALICE}"),
        format!("- \"{ALICE}\""),
        ALICE.replace(' ', "\u{a0}"),
        base64.to_owned(),
        format!(
            "---- BEGIN SSH2 PUBLIC KEY ----\nComment: \"a \\\nlong one\"\n{first}\n{second}\n---- END SSH2 PUBLIC KEY ----"
        ),
        format!("{ALICE_FINGERPRINT}="),
        format!("256 {ALICE_FINGERPRINT} alice (ED25519)"),
        format!("root:{ALICE_FINGERPRINT}"),
        format!("alice  managed  yes  {ALICE_FINGERPRINT} REVOKED  alice@example.com  all 3 nodes"),
    ] {
        assert_eq!(keys(&text).fingerprints(), [fingerprint(ALICE)].into(), "{text}");
    }
    assert_eq!(keys(&format!("{ALICE}\n{BOB}")).fingerprints(), [ALICE, BOB].map(fingerprint).into());
}

#[test]
fn text_that_leaves_a_key_in_doubt_is_refused() {
    for (text, expected) in [
        (format!("{ALICE}\n-----BEGIN OPENSSH PRIVATE KEY-----\nb3Blbg==\n"), InvalidKeys::Private),
        ("PuTTY-User-Key-File-3: ssh-ed25519\n".to_owned(), InvalidKeys::Private),
        (format!("# {ALICE}\n"), InvalidKeys::Empty),
        (format!("{ALICE}\r\n\r\n{}", &BOB[..60]), InvalidKeys::Line(3, InvalidKey::Damaged)),
        (format!("{ALICE}\nbob"), InvalidKeys::Line(2, InvalidKey::NotAKey)),
        (format!("{ALICE}{BOB}"), InvalidKeys::Several(1)),
        (format!("{ALICE_FINGERPRINT},{}", fingerprint(BOB)), InvalidKeys::Several(1)),
        ("SHA256:WpGk".to_owned(), InvalidKeys::Line(1, InvalidKey::NotAFingerprint)),
        (format!("{ALICE_FINGERPRINT}x"), InvalidKeys::Line(1, InvalidKey::NotAFingerprint)),
        ("MD5:0a:1b".to_owned(), InvalidKeys::Line(1, InvalidKey::NotAFingerprint)),
    ] {
        assert_eq!(KeyName::parse_all(&text), Err(expected), "{text}");
    }
}

#[test]
fn a_fingerprint_that_is_cut_short_must_fit_one_known_key() {
    let (start, twin) = (&ALICE_FINGERPRINT[..19], format!("{}{}", &ALICE_FINGERPRINT[..19], "A".repeat(31)));
    let named = |accounts: &[&str], revoked: &Keys| {
        Keys::named(&KeyName::parse_all(start).unwrap(), &fleet(&[("a", "Managed", accounts)]), revoked)
    };
    let found = named(&[ALICE, BOB], &Keys::default()).unwrap();
    let spec = RevokedKeySpec { fingerprint: fingerprint(ALICE), comment: "from ?[2Ja node".into() };
    assert_eq!(Vec::from_iter(found.specs()), [spec]);
    assert_eq!(named(&[BOB], &keys(ALICE)), Ok(keys(ALICE)));
    assert!(matches!(named(&[BOB], &Keys::default()), Err(Refusal::UnknownStart(..))));
    let both = format!("{ALICE_FINGERPRINT}, {twin}");
    assert_eq!(named(&[ALICE, &twin], &Keys::default()), Err(Refusal::AmbiguousStart(start.into(), both)));
}

#[test]
fn only_an_account_that_is_plainly_one_persons_needs_no_confirmation() {
    let both: &[&str] = &[ALICE, BOB];
    for (accounts, objection) in [
        (&[("alice", "Managed", both)][..], None),
        (&[("alice", "Abandoned", both)], None),
        (&[("alice", "Unmanaged", &[ALICE]), ("bob", "Managed", &[BOB])], None),
        (&[("ubuntu", "Unmanaged", both)], Some("ubuntu has several keys, and is not an account of the data")),
        (&[("root", "Managed", &[ALICE])], Some("root is a shared account")),
        (&[("bob", "Managed", both), ("alice", "Managed", &[ALICE])], Some("a key of bob also opens alice")),
    ] {
        let ((user, _, own), access) = (accounts[0], fleet(accounts));
        let keys = Keys::of_user(user, &access);
        assert_eq!(keys.fingerprints(), own.iter().copied().map(fingerprint).collect());
        let expected = objection.map(|why| Refusal::MayBeShared(user.into(), why.into()));
        assert_eq!(keys.check_personal(user, &access).err(), expected);
    }
}

#[test]
fn an_accounts_other_keys_password_and_missing_answers_are_left_over() {
    let mut access = fleet(&[("alice", "Managed", &[ALICE]), ("bob", "Managed", &[ALICE, BOB])]);
    assert_eq!(Leftovers::of("alice", &keys(ALICE), &access, &[]), Leftovers::default());
    access.gaps.insert(Gap::Partial, ["b", "w"].map(String::from).into());
    let windows = NodeRow { reason: Some(Reason::UnsupportedOs), ..row("w") };
    let expected = Leftovers { other_keys: ["a"].into(), unknown: ["b"].into(), ..Leftovers::default() };
    assert_eq!(Leftovers::of("bob", &keys(ALICE), &access, &[windows]), expected);

    let mut access = fleet(&[("carol", "Managed", &[])]);
    for (has_password, nodes) in [(false, 0), (true, 1)] {
        access.logins[0].password = has_password;
        assert_eq!(Leftovers::of("carol", &Keys::default(), &access, &[]).password.len(), nodes);
    }
}

#[test]
fn a_key_is_let_back_in_only_if_no_values_in_force_can_list_it() {
    let unrevoke = |settings: Value, is_seen: bool, is_valid| {
        let (mut release, settings) = (release(&["a"]), settings.to_string());
        set(&mut release, "a", ConditionKind::SettingsValid, is_valid);
        release.pools.get_mut("a").unwrap().status.settings_hash = is_seen.then(|| ShortHash::of_bytes(&settings));
        Keys::to_unrevoke(&KeyName::parse_all(&ALICE_FINGERPRINT[..19]).unwrap(), &keys(ALICE), &settings, &release)
    };
    assert_eq!(unrevoke(json!({ "revokedKeys": [BOB] }), true, Truth::True), Ok(keys(ALICE)));
    let listed = json!({ "revokedKeys": [7, ALICE] });
    assert_eq!(unrevoke(listed, true, Truth::False), Err(Refusal::InValues(fingerprint(ALICE))));
    assert_eq!(unrevoke(json!({}), false, Truth::True), Err(Refusal::ValuesNotInForce));
    assert_eq!(unrevoke(json!({}), true, Truth::False), Err(Refusal::ValuesNotInForce));
}

/// The standing of Alice's key, in one pool of a hundred nodes whose status is about `about`.
fn standing(mode: Mode, about: &str, status: RevocationStatus, rows: &[NodeRow]) -> Standing {
    let mut release = release(&["default"]);
    let pool = &mut release.pools.get_mut("default").unwrap().status;
    (pool.mode, pool.counts.nodes) = (Some(mode), 100);
    pool.revocation = Some(RevocationStatus { keys: RevocationHash::of_keys(&keys(about).fingerprints()), ..status });
    Standing::new(&release, &keys(ALICE).fingerprints(), rows)
}

#[test]
fn keys_are_gone_only_on_answers_about_those_very_keys() {
    let none = RevocationStatus::default;
    let verdict = |standing: Standing| (standing.is_final(), standing.is_gone(), standing.gone());
    assert_eq!(verdict(standing(Mode::Enforce, ALICE, none(), &[])), (true, true, 100));
    assert_eq!(verdict(standing(Mode::Enforce, BOB, none(), &[])), (false, false, 0));
    assert_eq!(verdict(Standing::new(&release(&[]), &keys(ALICE).fingerprints(), &[])), (false, false, 0));
    let other_way = RevocationStatus { other_way: 2, ..none() };
    assert_eq!(verdict(standing(Mode::Enforce, ALICE, other_way, &[])), (true, false, 98));
    for (mode, expected) in [(Mode::Report, (3, 0)), (Mode::Enforce, (0, 3))] {
        let kept = standing(mode, ALICE, RevocationStatus { remaining: 3, ..none() }, &[]);
        assert_eq!((kept.only_reporting.count, kept.not_removed.count), expected);
        assert_eq!(verdict(kept), (true, false, 97));
    }
}

#[test]
fn nodes_that_cannot_answer_are_not_waited_for() {
    let stopped = |(name, reason)| NodeRow { reason: Some(reason), ..row(name) };
    let rows = [("a", Reason::Paused), ("b", Reason::NodeNotReady), ("c", Reason::CompileError)].map(stopped);
    for (unconfirmed, named, expected) in
        [(2, "ab", (2, 0)), (3, "abc", (2, 1)), (1, "c", (0, 1)), (2, "a", (2, 0)), (60, "a", (2, 58))]
    {
        let unconfirmed_on = named.chars().map(String::from).collect();
        let status = RevocationStatus { unconfirmed, unconfirmed_on, ..RevocationStatus::default() };
        let standing = standing(Mode::Enforce, ALICE, status, &rows);
        assert_eq!((standing.out_of_reach.count, standing.awaited.count), expected, "{unconfirmed} {named}");
        assert_eq!((standing.is_final(), standing.is_gone()), (expected.1 == 0, false));
    }
}

#[test]
fn a_node_that_is_never_asked_has_not_confirmed() {
    let unsupported = |name, last_run| NodeRow { reason: Some(Reason::UnsupportedOs), last_run, ..row(name) };
    let rows = [unsupported("windows", None), unsupported("alpine", Some(NOW))];
    let standing = standing(Mode::Enforce, ALICE, RevocationStatus::default(), &rows);
    assert_eq!((standing.is_gone(), standing.gone()), (true, 99));
    assert_eq!(standing.not_asked, ["windows".to_owned()].into());
}
