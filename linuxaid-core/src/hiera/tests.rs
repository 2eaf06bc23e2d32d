use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use proptest::prelude::*;
use serde_json::{from_value, json};

use super::*;
use crate::model::reason::Reason;
use crate::model::ssh_key::tests::{ALICE, ALICE_FINGERPRINT, BOB};
use crate::{hiera::yaml, settings::Settings, testing::seeded};

fn laid_over(lower: Value, higher: Value, replace: &[&str]) -> Value {
    let mut data = from_value(lower).unwrap();
    let replace = replace.iter().map(|key| key.parse().unwrap()).collect();
    overlay(&mut data, &Layer { data: from_value(higher).unwrap(), replace });
    data.into()
}

fn secret(files: &[(&str, &str)]) -> Result<SecretLayer, crate::model::reason::Problem> {
    SecretLayer::parse("s", &files.iter().map(|(key, text)| (key.to_string(), text.as_bytes().to_vec())).collect())
}

#[test]
fn a_higher_layer_merges_deeply() {
    for (lower, higher, expected) in [
        (json!({"x": {"y": 1, "z": 2}}), json!({"x": {"y": 3}}), json!({"x": {"y": 3, "z": 2}})),
        (json!([1, 2]), json!([3, 2]), json!([1, 2, 3])),
        (json!([1, 2]), json!([]), json!([])),
        (json!({"x": 1}), json!({}), json!({"x": 1})),
        (json!({"x": 1, "y": 2}), json!({"x": null, "z": null}), json!({"y": 2})),
        (json!([1]), json!({"x": 1, "y": null}), json!({"x": 1})),
        (json!({"x": 1}), json!(false), json!(false)),
        (json!({"classes": [1]}), json!({"classes": [2]}), json!({"classes": [1, 2]})),
    ] {
        assert_eq!(laid_over(json!({"a": lower}), json!({"a": higher}), &[]), json!({"a": expected}));
    }
}

#[test]
fn classes_and_the_listed_keys_are_replaced() {
    let lower = json!({"classes": ["a"], "files": {"/a.conf": {"x": [1]}, "/b": {"x": [1]}}});
    let higher = json!({"classes": ["b"], "files": {"/a.conf": {"y": 2}, "/b": {"x": [2]}}});
    assert_eq!(
        laid_over(lower, higher, &["files.\"/a.conf\""]),
        json!({"classes": ["b"], "files": {"/a.conf": {"y": 2}, "/b": {"x": [1, 2]}}})
    );
    for text in ["", "a..b", "a.", "a.\"b", "a\"b\""] {
        assert!(text.parse::<DottedKey>().is_err(), "{text}");
    }
}

#[test]
fn secrets_lie_between_the_values_and_the_pool() {
    let values = json!({"certname": "a", "hiera": {"list": ["values"]},
        "pools": [{"name": "p", "nodeSelector": "a", "hiera": {"list": ["pool"], "gone": "public"}}]});
    let settings = Settings::parse(&values.to_string()).unwrap();
    let secrets = [
        secret(&[("b.yaml", "list: [second]"), ("a.yaml", "list: [first]\ngone: overridden")]).unwrap(),
        secret(&[("a.yaml", "\u{feff}list: [third]\r\npin: 12345678\r\n")]).unwrap(),
    ];
    let node = from_value::<Map<_, _>>(json!({"list": ["node"]})).unwrap().into();
    let merged = settings.pool_data(&settings.pools[0], &secrets).with_node("n", &node);
    assert_eq!(merged.data()["list"], json!(["values", "first", "second", "third", "pool", "node"]));
    assert_eq!(Vec::from_iter(merged.secret_strings()), ["12345678", "first", "second", "third"]);
}

#[test]
fn an_unusable_secret_is_refused_without_quoting_it() {
    assert_eq!(secret(&[]).err().unwrap().reason, Reason::SecretMissing);
    let too_large = format!("a: hunter2{}", "x".repeat(250_000));
    for text in ["hunter2", "a: *hunter2", "a: \"hunter2", "a: hunter2\na: b", "a: !hunter2", &too_large] {
        let problem = secret(&[("data.yaml", text)]).err().unwrap();
        assert_eq!(problem.reason, Reason::InvalidData);
        assert!(!problem.message.contains("hunter2"), "{problem}");
    }
}

#[test]
fn a_revoked_key_leaves_the_data_in_every_form() {
    let both = format!("{ALICE}\n{BOB}\n");
    let mut data = from_value(json!({
        "list": [ALICE, BOB, format!("no-pty {ALICE} renamed")],
        "named": {"alice": {"user": "root", "key": ALICE}, "bob": {"key": BOB}},
        "files": {"both": {"content": both}, "only": {"content": ALICE}, "encoded": {"content": STANDARD.encode(&both)}},
    }))
    .unwrap();
    remove_keys(&mut data, &BTreeSet::from([ALICE_FINGERPRINT.parse().unwrap()]));
    let bob = format!("{BOB}\n");
    assert_eq!(
        json!(data),
        json!({
            "list": [BOB],
            "named": {"bob": {"key": BOB}},
            "files": {"both": {"content": bob}, "only": {"content": ""}, "encoded": {"content": STANDARD.encode(&bob)}},
        })
    );
}

#[test]
fn revoking_shortens_no_deny_list() {
    let (key, nothing) = (json!({ "content": format!("{ALICE}\n") }), json!({ "content": "" }));
    let settings =
        "TrustedUserCAKeys /etc/ssh/ca.pub\nrevokedkeys = \"/etc/ssh/keys/gone\"\nAuthorizedKeysFile /srv/%u/in";
    let data = |allowed: &Value, own_keys: Value| {
        json!({
            "common::system::files": {
                "/etc/ssh/sshd_config.d/10.conf": { "content": settings },
                "/etc/ssh/keys/gone": key, "/etc/ssh/revoked_keys": key, "/etc/ssh/named-elsewhere": key,
                "/etc/ssh/authorized_keys.deny": key, "by title": { "path": "/etc/ssh/lost", "content": ALICE },
                "/etc/ssh/ca.pub": allowed, "/srv/bob/in": allowed, "/etc/ssh/keys/bob": allowed,
                "/home/blocked/.ssh/authorized_keys": allowed,
            },
            "common::system::users": { "blocked": { "ssh_authorized_keys": own_keys } },
            "ssh::revoked_keys": [ALICE], "ssh::server": { "DenyList": { "a": { "key": ALICE } } },
            "known_hosts": format!("@revoked * {ALICE}"), "command": format!("echo {ALICE} >>/etc/ssh/keys/gone"),
        })
    };
    let mut cleaned = from_value(data(&key, json!([format!("{ALICE} revoked /etc/ssh/keys/gone")]))).unwrap();
    remove_keys(&mut cleaned, &BTreeSet::from([ALICE_FINGERPRINT.parse().unwrap()]));
    assert_eq!(json!(cleaned), data(&nothing, json!([])));
}

#[test]
fn the_file_keeps_strings_and_whole_numbers() {
    let data = json!({"a": ["no", "0644", "🎉\u{85}\u{7f}\u{2028}\n"], "b": [1000000, 1e21, 1.5e-7], "c": {}});
    let expected = r#"{"a":["no","0644","🎉\u0085\u007f\u2028\n"],"b":[1000000,1.0e+21,1.5e-7],"c":{}}"#;
    assert_eq!(to_file(&from_value(data).unwrap()).replace([' ', '\n'], ""), expected);
}

fn data(text: &'static str) -> impl Strategy<Value = Map<String, Value>> {
    let map = move |value| prop::collection::btree_map(text, value, 0..4).prop_map(Map::from_iter);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    let nest = move |inner: BoxedStrategy<Value>| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from), map(inner).prop_map(Value::from)]
    };
    map(leaf.prop_recursive(3, 24, 4, nest).boxed())
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_file_reads_back_as_json_and_as_yaml(data in data("(?s)([\\x00-\\xa0]|.){0,8}")) {
        let file = to_file(&data);
        prop_assert_eq!(&serde_json::from_str::<Map<_, _>>(&file).unwrap(), &data);
        let read = yaml::read(file.as_bytes(), &mut yaml::Budget::new(1 << 20)).unwrap();
        prop_assert_eq!(read.documents, [data]);
    }

    #[test]
    fn laying_a_layer_again_settles_and_every_value_has_a_source(lower in data("[abc]"), higher in data("[abc]")) {
        let mut merged = Merged::default().with_node("lower", &lower.into());
        let higher = higher.into();
        for _ in 0..2 {
            merged = merged.with_node("higher", &higher);
        }
        let again = merged.with_node("higher", &higher);
        prop_assert_eq!(again.data(), merged.data());
        let leaves = merged.leaves();
        for key in merged.data().keys() {
            prop_assert!(leaves.iter().any(|leaf| leaf.path.starts_with(key)));
        }
    }
}
