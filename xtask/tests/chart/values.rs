//! The chart, the operator and `validate` agree on values files. Helm is the oracle.

use anyhow::Result;
use linuxaid_core::settings::values;
use linuxaid_core::settings::{Invalid, Settings};
use serde_json::{Value, json};

use crate::helm::{BASE, render};

const CLEAN: &str = "certname: prod.example
enforce: true
hiera:
  motd: |
    Vær så god
  users:
    alice: {shell: /bin/zsh, uid: 1000000}
    bob: {shell: /bin/zsh, uid: 1000001}
";

fn validate(files: &[&str]) -> Result<Settings, Invalid> {
    Settings::from_files(files.iter().map(|content| ("file", content)))
}

/// The settings that the operator gets through Helm, once `validate` has come to the same.
pub fn agreed(files: &[&str]) -> Result<Settings> {
    let operator = Settings::parse(render(files)?.settings()?)?;
    let offline = validate(files)?;
    assert_eq!(Settings { warnings: operator.warnings.clone(), ..offline }, operator, "{files:?}");
    Ok(operator)
}

/// The Hiera data that the operator gets for these lines under `hiera`.
fn data(lines: &[&str]) -> Result<Value> {
    let file: String = lines.iter().map(|line| format!("  {line}\n")).collect();
    Ok(agreed(&[BASE, &format!("hiera:\n{file}")])?.hiera.data.into())
}

#[test]
fn an_ordinary_file_gives_what_a_clean_one_does() -> Result<()> {
    let clean = agreed(&[CLEAN])?;
    let anchored = CLEAN
        .replace("{shell: /bin/zsh", "{<<: *admin")
        .replace("hiera:", "x-admin: &admin {shell: /bin/zsh, uid: 1}\nhiera:");
    for files in [
        vec![CLEAN.replace('\n', "\r\n")],
        vec![format!("\u{feff}{CLEAN}")],
        vec![format!("\u{feff}# Production\n{CLEAN}").replace('\n', "\r\n")],
        vec![CLEAN.trim_end().to_owned()],
        vec![format!("---\n# Production\n{}...\n", CLEAN.replace("true", "true  # since May"))],
        vec![CLEAN.replace("hiera:", "---\nhiera:") + "---\n"],
        vec![CLEAN.replace("  ", "    ").replace(": true", ":\ttrue ")],
        vec![CLEAN.replace("true", "yes")],
        vec![CLEAN.replace("true", "On")],
        vec![CLEAN.replace("1000000", "1_000_000")],
        vec![anchored],
        vec![format!("enforce: false\n{CLEAN}")],
        vec![format!("{CLEAN}pools:\nnodes:\nrollout:\n  # soak: 1m\ncontrolRepo:\nagentJob:\n  backoffLimit:\n")],
        vec![format!("{CLEAN}global: {{imageRegistry: mirror.example}}\n")],
        vec![
            CLEAN.replace("1000001", "7"),
            String::new(),
            "# nothing\n".into(),
            "hiera: {users: {bob: {uid: 1000001}}}".into(),
        ],
        vec!["pools: [{name: a, nodeSelector: a}]".into(), CLEAN.into(), "pools: []".into()],
    ] {
        assert_eq!(agreed(&Vec::from_iter(files.iter().map(String::as_str)))?, clean, "{files:?}");
    }
    Ok(())
}

#[test]
fn the_defaults_of_the_chart_are_those_of_the_core() -> Result<()> {
    let mut defaults = values::defaults();
    defaults["certname"] = json!("prod.example");
    assert_eq!(serde_json::from_str::<Value>(render(&[BASE])?.settings()?)?, json!(defaults));
    Ok(())
}

#[test]
fn kept_resources_checks_and_the_public_ip_fact_reach_the_operator() -> Result<()> {
    let file = r#"
keep: ["user['bob']", "File[/etc/motd.d/*]"]
puppet: {publicIpFact: yes}
rollout:
  checks:
    - {name: runtime, command: "test \"$(docker info -f '{{ .Driver }}')\" != vfs && true"}
pools:
  - {name: own, nodeSelector: a, rollout: {checks: [{name: dns, command: getent hosts a, timeout: 2m}]}}
  - {name: none, nodeSelector: b, rollout: {checks: []}}
"#;
    let settings = agreed(&[BASE, file])?;
    assert_eq!(settings.keep, ["File[/etc/motd.d/*]", "User[bob]"]);
    assert!(settings.overlay.public_ip_fact && !agreed(&[BASE])?.overlay.public_ip_fact);
    let command = r#"test "$(docker info -f '{{ .Driver }}')" != vfs && true"#;
    assert_eq!(
        json!(Vec::from_iter(settings.pools.iter().map(|pool| &pool.rollout.checks))),
        json!([
            [{ "name": "dns", "command": "getent hosts a", "timeoutSeconds": 120 }],
            [],
            [{ "name": "runtime", "command": command, "timeoutSeconds": 30 }],
        ])
    );
    Ok(())
}

#[test]
fn whole_numbers_stay_whole() -> Result<()> {
    let file =
        "agentJob: {ttlSecondsAfterFinished: 1209600}\nhiera: {a: [1000000, 9007199254740991, -4294967296, 1e6, 0.5]}";
    let settings = agreed(&[BASE, file])?;
    assert_eq!(settings.job.ttl_seconds, 1_209_600);
    assert_eq!(settings.hiera.data["a"].to_string(), "[1000000,9007199254740991,-4294967296,1000000,0.5]");
    Ok(())
}

#[test]
fn quoted_text_stays_text() -> Result<()> {
    let text = [
        "no",
        "0644",
        "22:00:00",
        "::1",
        "2027-01-02",
        "🎉 é e\u{301}",
        "{{ .Release.Name }}",
        "<no value>",
        "a\n---\nb: c\n",
        "\0\t\u{1b}\u{7f}\u{85}\u{9f}\u{a0}\u{2028}\u{feff}\u{ffff}",
        " \\u0041 ",
        "",
    ];
    let data = json!({ "hiera": { "a": text } });
    let file = linuxaid_core::hiera::to_file(data.as_object().unwrap());
    assert_eq!(agreed(&[BASE, &file])?.hiera.data["a"], json!(text));
    Ok(())
}

#[test]
fn unquoted_text_is_read_as_helm_reads_it() -> Result<()> {
    let words = "y N yes No OFF tRue ~ Null nULL 0 -0 +1 007 0644 089 0o17 0x1F -0x1f 0b11 1_000 _1 1_ 1__0 1. .5 -.5 1.10 1e3 1E-3 \
        1e 1.2.3 0x 0_8 1_0.5 ._5 +.5 1,000 22:00 22:00:00 190:20:30.15 2027-01-02 2027-01-02T03:04:05Z 10.0.0.1 ::1 fe80::1 \
        inf -inf +infinity nan .infinity 1e400 0x1p3 = a#b 50% 1d 12e03 0.1e+2 0.000001 1e-7 + . --1 +-1 .5_0 .5_";
    let lines: Vec<_> = words.split(' ').enumerate().map(|(index, word)| format!("k{index}: {word}")).collect();
    let read = data(&Vec::from_iter(lines.iter().map(String::as_str)))?;
    assert_eq!([&read["k0"], &read["k13"], &read["k37"]], [&json!(true), &json!(420), &json!("22:00")]);

    let keys = data(&["on: a", "n: b", "80: c", "0644: d", "1.50: e", "2027-01-02: f", "'yes': g"])?;
    assert_eq!(
        keys,
        json!({"true": "a", "false": "b", "80": "c", "420": "d", "1.5": "e", "2027-01-02": "f", "yes": "g"})
    );
    let tagged = data(&["a: !!str 0644", "b: !!int '7'", "c: !!binary aGk=", "d: !custom 5", "e: >-\n    a\n    b"])?;
    assert_eq!(tagged, json!({"a": "0644", "b": 7, "c": "hi", "d": "5", "e": "a b"}));
    Ok(())
}

#[test]
fn a_merge_key_works_as_in_helm() -> Result<()> {
    let read =
        data(&["a: &a {k: 1}", "b: &b {k: 2, l: 2}", "c: {<<: [*a, *b]}", "d: {<<: *a, k: 3}", "e: {k: 3, <<: *a}"])?;
    assert_eq!([&read["c"], &read["d"], &read["e"]], [&json!({"k": 1, "l": 2}), &json!({"k": 3}), &json!({"k": 1})]);
    Ok(())
}

#[test]
fn null_reaches_the_merge() -> Result<()> {
    let file = "hiera: {monitor::enable: null, a: {b: null, c: 1}}\nnodes: {n1: {hiera: {a: null}}, n2: null}\n\
        pools: [{name: p, nodeSelector: p, enforce: null, hiera: {a: {c: null}}}]\n\
        controlRepo: {ref: null}\nobmondoClientCert: {secretName: null}";
    let settings = agreed(&[BASE, file])?;
    assert_eq!(
        json!(settings.pool_data(&settings.pools[0], &[]).data()),
        json!({"classes": ["role::kubeaid"], "a": {}})
    );
    assert_eq!(json!(settings.nodes["n1"].data), json!({"a": null}));
    assert_eq!((&settings.pools[0].reference, settings.overlay.secrets.client_certificate), (&None, None));
    Ok(())
}

#[test]
fn the_chart_refuses_what_must_not_be_installed_and_so_does_validate() {
    for (file, part) in [
        ("certname: ''", "certname: is required"),
        ("certname:", "certname: is required"),
        ("enfroce: true", "enfroce"),
        ("pools: [{name: a, nodeSelector: a, enfroce: true}]", "enfroce"),
        ("enforce: 'false'", "enforce"),
        ("controlRepo: {ref: 1.10}", "ref"),
        ("interval: 0s", "such as 4h"),
        ("interval: 4", "4h"),
        ("pools: [{name: a, nodeSelector: a, interval: 1d}]", "pools[0].interval: \"1d\""),
        (
            "nodes: {a.b: {hiera: {common::system::files: {/a.conf: {mode: 0644}}}}}",
            "nodes.\"a.b\".hiera.common::system::files.\"/a.conf\".mode: is a number, and YAML reads 0644 as 420",
        ),
        ("agentImage: {repository: ghcr.io/obmondo/agent}", "agentImage: pins an image of KubeAid's"),
        ("operator: {image: {tag: v1.4.0}}", "operator.image: pins an image of KubeAid's"),
        ("controlRepo: {url: 'git@git.example:a.git'}", "controlRepo.knownHosts: SSH needs the server's host keys"),
        ("controlRepo: {url: 'ssh://git@git.example:2222/a.git'}", "controlRepo.knownHosts: SSH needs"),
        ("controlRepo: {url: 'https://ci:pw@git.example/a.git'}", "controlRepo.url: must hold no password"),
        ("controlRepo: {url: 'https://0123456789abcdefghij@git.example/a.git'}", "controlRepo.url: must hold no"),
        ("proxy: {https: 'http://me:pw@proxy.example'}", "proxy.https: must hold no password"),
        ("openvox: {signingKey: 'https://a.example/key?token=1'}", "openvox.signingKey: must hold no password"),
        ("caBundle: '-----BEGIN EC PRIVATE KEY-----'", "caBundle: holds a private key"),
    ] {
        let messages =
            [render(&[BASE, file]).expect_err(file).to_string(), validate(&[BASE, file]).expect_err(file).to_string()];
        assert!(messages.iter().all(|message| message.contains(part)), "{file}\n{messages:#?}");
    }
}

#[test]
fn the_chart_takes_what_only_looks_like_a_mistake() -> Result<()> {
    for file in [
        "controlRepo: {url: 'https://gitlab+deploy-token-123456@gitlab.example:8443/a.git', pollInterval: 1h0.5m}",
        "controlRepo: {url: 'ssh://git@git.example:2222/a.git', secretName: key}",
        "controlRepo: {url: 'git@git.example:a.git', secretName: key}",
        "controlRepo: {url: 'ssh://APKAEIBAERJR2EXAMPLE@git.example/a', secretName: key}",
        "nodeSelector: {role: worker}\nrollout: {maxConcurrent: 2, soak: 0}\npuppet: {settings: {strict: warning, maxwaitforcert: 5}}",
        "hiera: {common::system::files: {/a: {mode: '0644'}, /b: null, /c: text}, other: {mode: 2}}",
        "hiera: {common::system::files: \"%{alias('files')}\"}",
        "agentImage: {repository: registry.example/agent, tag: v1.0.0}",
    ] {
        agreed(&[BASE, file])?;
    }
    Ok(())
}

#[test]
fn the_operator_and_validate_give_the_same_message_for_what_helm_lets_through() -> Result<()> {
    let file = "nodeSelector: a b\nhiera: {id: 12345678901234567890, common::system::users: {a: {ssh_authorized_keys: [ssh-rsa AAAAB3 a]}}}";
    let operator = Settings::parse(render(&[BASE, file])?.settings()?).unwrap_err();
    assert_eq!((operator.problems.len(), Err(operator)), (3, validate(&[BASE, file])));
    Ok(())
}
