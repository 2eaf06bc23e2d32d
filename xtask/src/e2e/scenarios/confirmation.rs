//! Control repos built to fool a run that only confirms. In each, a fact comes to exist once `/srv/flip` does.

use anyhow::{Context, Result};
use linuxaid_core::status::State;
use serde_json::{Map, json};

use crate::cluster::control_repo::BRANCH;
use crate::cluster::{NODES, WORKER};
use crate::e2e::{Release, Scenario, Test, expect_all, only_on};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("confirmation::sees_every_fact_that_is_named", sees_every_fact_that_is_named),
    Scenario::new("confirmation::is_not_fooled_by_a_use_of_all_facts", is_not_fooled_by_a_use_of_all_facts),
];

/// Each fact, and Puppet code that is true when it exists.
const NAMED: [(&str, &str); 16] = [
    ("direct", "$facts['direct']"),
    ("computed", "$facts[['comp', 'uted'].join]"),
    ("dug", "$facts.dig('dug')"),
    ("got", "$facts.get('got')"),
    ("aliased", "$facts.then |$all| { $all['aliased'] }"),
    ("variable", "getvar(['vari', 'able'].join)"),
    ("qualified", "getvar('::qualified')"),
    ("tested", "defined('$tested')"),
    ("interpolated", "lookup('trap::text') != ''"),
    ("in_erb", "inline_template('<%= @in_erb %>') != ''"),
    ("in_epp", "inline_epp('<%= $facts[in_epp] %>') != ''"),
    ("asked", r#"trap::ruby("Facter.value(:asked)")"#),
    ("parameter", r#"trap::ruby("closure_scope.compiler.node.parameters['parameter']")"#),
    ("behind", "$facts['in_front']"),
    ("sudden", "$facts['sudden']"),
    ("external", "$facts['external']"),
];

/// Puppet code that is true when the fact `hidden` exists, without asking for it by name.
const UNNAMED: [&str; 6] = [
    "$facts.any |$name, $_value| { $name == 'hidden' }",
    "({} + $facts)['hidden']",
    "'hidden' in $facts",
    r#"inline_template('<%= instance_variable_get("@hid" + "den") %>') != ''"#,
    r#"trap::ruby("closure_scope.to_hash['hidden']")"#,
    r#"trap::ruby("Facter.to_hash['hidden']")"#,
];

const RUBY: &str = "Puppet::Functions.create_function(:'trap::ruby') { def ruby(code) = instance_eval(code) }";
const FLIP: &str = "echo external=yes >/opt/obmondo/openvox/state/puppet/facts.d/external.txt; touch /srv/flip";

fn sees_every_fact_that_is_named(test: &Test) -> Result<()> {
    for (name, _) in NAMED.iter().filter(|(name, _)| !["sudden", "external"].contains(name)) {
        write_fact(test, name, "'yes' if File.exist?('/srv/flip')")?;
    }
    write_fact(test, "in_front", "Facter.value(:behind)")?;
    write_fact(test, "unread", "File.write('/srv/unread', 'x', mode: 'a')")?;
    let sudden = "Facter.add(:other) do\nend\nFacter.add(:sudden) { setcode { 1 } } if File.exist?('/srv/flip')\n";
    test.repo.write("modules/trap/lib/facter/sudden.rb", sudden)?;
    let site = NAMED.map(|(name, code)| format!("if {code} {{ file {{ '/srv/{name}': ensure => file }} }}\n"));
    let release = install(test, &site.concat(), json!({ "enforce": true, "nodeSelector": only_on(&[WORKER]) }))?;

    test.note("a confirming run leaves out the fact that nothing reads");
    log_with(test, &release, "Confirmed the full run")?;
    let resolved = test.run_on(WORKER, "cat /srv/unread")?;
    release
        .next_result(WORKER, &release.next_result(WORKER, &release.report(WORKER)?)?)?
        .expect(State::InSync, None)?;
    assert_eq!(test.run_on(WORKER, "cat /srv/unread")?, resolved);

    test.note("it sees each of the others change, and a full run makes the changes");
    // The lock keeps the flip out of the middle of a run.
    test.run_on(WORKER, &format!("flock /run/linuxaid-agents/service.lock sh -c '{FLIP}'"))?;
    let log = log_with(test, &release, "A full run follows")?;
    for (name, _) in NAMED {
        let pending = format!("File[/srv/{name}]/ensure (notice): created (noop)");
        assert!(log.contains(&pending), "the confirming run missed {name}:\n{log}");
    }
    release.wait_for_report(WORKER, "the changes", |report| {
        report.details.history.iter().any(|run| run.changes as usize == NAMED.len())
    })?;
    test.run_on(WORKER, &format!("cd /srv; ls {}", NAMED.map(|(name, _)| name).join(" "))).map(drop)
}

fn is_not_fooled_by_a_use_of_all_facts(test: &Test) -> Result<()> {
    write_fact(test, "hidden", "'yes' if File.exist?('/srv/flip')")?;
    let arms = UNNAMED.iter().enumerate().map(|(number, code)| format!("{number} => {code},\n"));
    let site = format!("$found = lookup('trap::number') ? {{\n{}}}\n", String::from_iter(arms))
        + "if $found { file { '/srv/found': ensure => file } }";
    let mut release = install(test, &site, json!({ "nodeSelector": "none" }))?;
    for first in (0..UNNAMED.len()).step_by(NODES.len()) {
        test.note(&UNNAMED[first..][..NODES.len()].join("; "));
        NODES.iter().try_for_each(|node| test.run_on(node, "rm -f /srv/flip").map(drop))?;
        let entry = |(node, number): (&&str, usize)| (node.to_string(), json!({ "hiera": { "trap::number": number } }));
        release
            .upgrade(json!({ "nodeSelector": "", "nodes": Map::from_iter(NODES.iter().zip(first..).map(entry)) }))?;
        expect_all(&release.ready()?, &NODES, State::InSync)?;
        NODES.iter().try_for_each(|node| test.run_on(node, FLIP).map(drop))?;
        for node in NODES {
            release.wait_for_report(node, "the drift", |report| report.changed() == ["File[/srv/found]"])?;
        }
    }
    Ok(())
}

fn write_fact(test: &Test, name: &str, code: &str) -> Result<()> {
    let text = format!("Facter.add(:{name}) do\n  setcode {{ {code} }}\nend\n");
    test.repo.write(&format!("modules/trap/lib/facter/fact_{name}.rb"), &text)
}

fn install<'a>(test: &'a Test, site: &str, mut values: serde_json::Value) -> Result<Release<'a>> {
    test.repo.commit(&[("manifests/site.pp", site), ("modules/trap/lib/puppet/functions/trap/ruby.rb", RUBY)])?;
    (values["interval"], values["controlRepo"]) = ("8s".into(), json!({ "ref": BRANCH }));
    values["hiera"] = json!({ "trap::text": "%{facts.interpolated}" });
    test.install(values)
}

fn log_with(test: &Test, release: &Release, words: &str) -> Result<String> {
    test.eventually(words, || Some(release.job_log(WORKER)?).filter(|log| log.contains(words)).context("not yet"))
}
