//! `validate` and `explain` as a user runs them: with no cluster, and under caps on memory and CPU time.

use std::{fs, process::Command};

use serde_json::{Value, json};

const VALUES: &str = "certname: prod.example
nodeSelector: '!spot'
hieraSecrets: [passwords]
hiera:
  motd: \"\\e[2J\\u202e, and a text that is much too long for one column of the table\"
  ports: [22]
pools:
  - {name: web, nodeSelector: role=web, enforce: true, interval: 90m, ref: '', hiera: {ports: [443], mode: '0644'}}
  - {name: edge, nodeSelector: edge}
";

/// The exit code, standard output and standard error of a command, where `values.yaml` holds `values`.
fn run(arguments: &str, values: &str) -> (Option<i32>, String, String) {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("values.yaml"), values).unwrap();
    let output = Command::new("prlimit")
        .args(["--data=134217728", "--cpu=20", env!("CARGO_BIN_EXE_kubectl-linuxaid")])
        .args(arguments.split(' '))
        .current_dir(&directory)
        .env("KUBECONFIG", "none")
        .output()
        .unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn validate_lists_the_pools_or_every_problem() {
    let (code, stdout, stderr) = run("validate -f values.yaml", VALUES);
    assert_eq!(code, Some(0));
    insta::assert_snapshot!(stderr + &stdout);

    let (code, stdout, stderr) = run("validate -f values.yaml", "enfroce: true\ninterval: 1d\n\"\\e[2J\": 1");
    assert_eq!((code, stdout.as_str()), (Some(1), ""));
    insta::assert_snapshot!(stderr);

    let (code, _, stderr) = run("validate -f missing.yaml", "");
    assert!(code == Some(1) && stderr.starts_with("error: cannot read missing.yaml"), "{stderr}");
}

#[test]
fn explain_shows_each_source_or_the_exact_data() {
    let command = "explain -f values.yaml --node n1 --label role=web,edge";
    insta::assert_snapshot!(run(command, VALUES).1);

    let data: Value = serde_json::from_str(&run(&format!("{command} -o json"), VALUES).1).unwrap();
    let motd = "\u{1b}[2J\u{202e}, and a text that is much too long for one column of the table";
    let expected = json!({"classes": ["role::kubeaid"], "monitor::enable": false, "motd": motd, "ports": [22, 443], "mode": "0644"});
    assert_eq!(data, expected);

    let (code, stdout, stderr) = run(&format!("{command} --label spot=true -o json"), VALUES);
    assert!(code == Some(1) && stdout.is_empty() && stderr.contains("leaves out the node n1"), "{stderr}");
}

#[test]
fn input_past_a_limit_is_refused_within_the_caps() {
    let tenfold: String = (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10))).collect();
    for (values, expected) in [
        (format!("a0: &a0 x\n{tenfold}"), "more than 50000 entries"),
        (format!("a0: &a0 {}\n{tenfold}", "x".repeat(400_000)), "with aliases expanded"),
        (format!("a: {}", "[".repeat(900_000)), "line 1: "),
        (format!("a:\n{}x", "- ".repeat(400_000)), "nest deeper than 32"),
        (format!("a: [{}]", "0,".repeat(450_000)), "more than 50000 entries"),
        ((0..40_000).map(|n| format!("key{n}: 1\n")).collect(), "and 39901 more"),
    ] {
        let (code, _, stderr) = run("validate -f values.yaml", &values);
        assert!(code == Some(1) && stderr.contains(expected), "{expected}: {code:?} {stderr:.300}");
    }
    assert!(run("validate -f /dev/zero", "").2.contains("larger than 1000000 bytes"));
}
