//! The limits, and input that is no YAML. The chart's tests compare what is YAML with Helm's reading of it.

use proptest::prelude::*;

use super::*;
use crate::{settings::Settings, testing::seeded};

fn refusal(content: impl AsRef<[u8]>) -> String {
    Settings::from_files([("f", content)]).unwrap_err().to_string()
}

#[test]
fn an_unreadable_file_gets_its_line_and_cause() {
    for (content, expected) in [
        (&b"a: 1\nname: Andr\xe9\n"[..], "f: line 2: this is not UTF-8"),
        (b"\xff\xfea\0:\0", "f: line 1: this is not UTF-8"),
        (b"a:\n\tb: 1\n", "f: line 2: this is not valid YAML"),
        (b"- a\n", "f: line 1: expected `key: value` lines"),
        (b"a: &x\n  b: *x\n", "f: line 2: an alias stands inside its own anchor"),
        (b"a: {{ template }}\n", "f: line 1: a key must be text"),
        (b"a:\xc2\xa01\n", "f: line 1: expected `key: value` lines (line 1 has a no-break space"),
        (b"a: .inf\n", "f: line 1: infinity and NaN cannot be stored"),
    ] {
        assert!(refusal(content).starts_with(expected), "{}", refusal(content));
    }
}

#[test]
fn a_repeated_key_is_a_warning_with_its_line() {
    let settings = Settings::from_files([("f", "certname: a\nhiera: {a: 1}\nhiera: {b: 2}\n")]).unwrap();
    assert_eq!(
        settings.warnings[0].to_string(),
        "f: line 3: \"hiera\" stands twice in its map, and Helm drops the first"
    );
}

#[test]
fn a_second_document_is_a_warning() {
    let warnings = |yaml| Settings::from_files([("f", yaml)]).unwrap().warnings;
    assert!(warnings("certname: a\n---\nenforce: true\n")[0].message.contains("Helm 3 reads only the first"));
    assert_eq!(warnings("---\ncertname: a\n---\n"), []);
}

#[test]
fn each_limit_is_named() {
    let doubling: String = (1..64).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let text = |bytes| "x".repeat(bytes);
    let pools: String = (0..=limits::POOLS).map(|n| format!("- {{name: p{n}, nodeSelector: a}}\n")).collect();
    for (yaml, expected) in [
        (format!("a: {}", text(1_000_000)), "larger than 1000000 bytes"),
        (format!("a0: &a0 x\n{doubling}"), "more than 50000 entries"),
        (format!("a0: &a0 {}\n{doubling}", text(10_000)), "more than 1000000 bytes, with aliases expanded"),
        (format!("a: {}{}", "[".repeat(40), "]".repeat(40)), "nest deeper than 32"),
        (format!("hiera: {{a: {}}}", text(400_000)), "hiera: is larger than 400000 bytes"),
        (
            format!("hiera: {{a: {0}}}\npools: [{{name: p, nodeSelector: a, hiera: {{b: {0}}}}}]", text(250_000)),
            "pool p: the data: is larger than 400000 bytes",
        ),
        (format!("hiera: {{{}: 1}}", text(1001)), "longer than 1000 bytes"),
        (format!("pools:\n{pools}"), "more than 200 pools"),
    ] {
        let message = refusal(format!("certname: a\n{yaml}"));
        assert!(message.contains(expected), "{expected}: {message:.200}");
    }
}

#[test]
fn a_large_real_fleet_is_within_the_limits() {
    let key = crate::model::ssh_key::tests::ALICE;
    let users: String =
        (0..500).map(|n| format!("    u{n}: {{uid: {n}, ssh_authorized_keys: [{key}, {key}2]}}\n")).collect();
    let nodes: String = (0..5000).map(|n| format!("  worker-{n}: {{hiera: {{rack: r{n}}}}}\n")).collect();
    let settings =
        Settings::from_files([("f", format!("certname: a\nhiera:\n  common::system::users:\n{users}nodes:\n{nodes}"))]);
    assert_eq!(settings.unwrap().nodes.len(), 5000);
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_text_gives_values_or_a_message_that_names_the_file_or_a_key(
        yaml in r#"(hiera|pools|a|é|1|0x|<<|: |:|\n|\n  |- |\? |[\[\]{},"'|>#]|&a |\*a |!!int |!|---|\r|\t){0,24}"#
    ) {
        if let Err(invalid) = Settings::from_files([("f", yaml)]) {
            prop_assert!(invalid.problems.iter().all(|problem| !problem.path.is_empty() && !problem.message.is_empty()));
        }
    }
}
