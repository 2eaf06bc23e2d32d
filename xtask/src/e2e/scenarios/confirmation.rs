//! Control repos built to fool a run that only confirms. In each, a fact comes to exist once `/srv/flip` does.

use anyhow::{Context, Result};
use linuxaid_core::status::State;
use serde_json::{Value, json};

use crate::cluster::control_repo::BRANCH;
use crate::cluster::{NODES, WORKER};
use crate::e2e::{Release, Scenario, Test, expect_all, only_on};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("confirmation::sees_every_fact_that_is_named", sees_every_fact_that_is_named),
    Scenario::new("confirmation::is_not_fooled_by_a_use_of_all_facts", is_not_fooled_by_a_use_of_all_facts),
    Scenario::new("confirmation::hides_nothing_that_only_enforcing_shows", hides_nothing_that_only_enforcing_shows),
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
    ("in_erb", "inline_template('self-signed<%= @in_erb %>') != 'self-signed'"),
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

/// Resources that make `/srv/found` after the flip, unless a report-only run hides that or uses it up.
const HIDDEN_FROM_REPORTS: [&str; 3] = [
    "file { '/srv/watched': audit => content } ~> exec { '/bin/cp /srv/flip /srv/found': refreshonly => true }",
    "exec { '/bin/cp /srv/flip /srv/found': onlyif => '/bin/test -e /srv/flip', schedule => 'often' }
     schedule { 'often': period => hourly, repeat => 300, periodmatch => distance }",
    "moody { 'one': state => good }",
];
const MOODY: &str = "Puppet::Type.newtype(:moody) do
  newparam(:name)
  newproperty(:state) do
    def retrieve = !File.exist?('/srv/flip') || File.exist?('/srv/found') || resource.noop? ? 'good' : 'bad'
    def sync = File.write('/srv/found', '')
  end
end";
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

    test.note("a confirming run leaves out the fact that nothing reads, and compiles Puppet only once");
    log_with(test, &release, "Confirmed the full run")?;
    let look = "cat /srv/unread; stat --format=%y /opt/obmondo/openvox/state/bytecode/*%puppet.rb";
    let before = test.run_on(WORKER, look)?;
    release
        .next_result(WORKER, &release.next_result(WORKER, &release.report(WORKER)?)?)?
        .expect(State::InSync, None)?;
    assert_eq!(test.run_on(WORKER, look)?, before);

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
    let arms = UNNAMED.map(|code| format!("if {code} {{ file {{ '/srv/found': ensure => file }} }}"));
    let mut release = install(test, &by_number(&arms), json!({ "nodeSelector": "none" }))?;
    for first in (0..UNNAMED.len()).step_by(NODES.len()) {
        test.note(&UNNAMED[first..][..NODES.len()].join("; "));
        NODES.iter().try_for_each(|node| test.run_on(node, "rm -f /srv/flip").map(drop))?;
        release.upgrade(json!({ "nodeSelector": "", "nodes": numbers(first) }))?;
        expect_all(&release.ready()?, &NODES, State::InSync)?;
        NODES.iter().try_for_each(|node| test.run_on(node, FLIP).map(drop))?;
        for node in NODES {
            release.wait_for_report(node, "the drift", |report| report.changed() == ["File[/srv/found]"])?;
        }
    }
    Ok(())
}

fn hides_nothing_that_only_enforcing_shows(test: &Test) -> Result<()> {
    test.repo.write("modules/trap/lib/puppet/type/moody.rb", MOODY)?;
    NODES.iter().try_for_each(|node| test.run_on(node, "echo old >/srv/watched").map(drop))?;
    let values = json!({ "enforce": true, "nodes": numbers(0), "rollout": { "maxConcurrent": 3 } });
    let release = install(test, &by_number(&HIDDEN_FROM_REPORTS), values)?;
    expect_all(&release.ready()?, &NODES, State::InSync)?;
    for node in &NODES[..2] {
        test.run_on(node, "test ! -e /run/linuxaid-agents/last-full-run.json").context("it would be confirmed")?;
    }
    NODES.iter().try_for_each(|node| test.run_on(node, "touch /srv/flip; echo new >/srv/watched").map(drop))?;
    release.kubectl(&["linuxaid", "run", "--report-only", NODES[0]])?;
    for node in NODES {
        test.eventually(&format!("{node} to be enforced"), || test.run_on(node, "test -e /srv/found"))?;
    }
    Ok(())
}

/// A manifest that does the one of `arms` that the node's number says.
fn by_number(arms: &[impl std::fmt::Display]) -> String {
    let arms = arms.iter().enumerate().map(|(number, code)| format!("{number}: {{ {code} }}\n"));
    format!("case lookup('trap::number') {{\n{}}}", String::from_iter(arms))
}

/// The value `nodes` that numbers them from `first` on.
fn numbers(first: usize) -> Value {
    NODES.iter().zip(first..).map(|(node, number)| (*node, json!({ "hiera": { "trap::number": number } }))).collect()
}

fn write_fact(test: &Test, name: &str, code: &str) -> Result<()> {
    let text = format!("Facter.add(:{name}) do\n  setcode {{ {code} }}\nend\n");
    test.repo.write(&format!("modules/trap/lib/facter/fact_{name}.rb"), &text)
}

fn install<'a>(test: &'a Test, site: &str, mut values: Value) -> Result<Release<'a>> {
    test.repo.commit(&[("manifests/site.pp", site), ("modules/trap/lib/puppet/functions/trap/ruby.rb", RUBY)])?;
    (values["interval"], values["controlRepo"]) = ("8s".into(), json!({ "ref": BRANCH }));
    values["hiera"] = json!({ "trap::text": "%{facts.interpolated}" });
    test.install(values)
}

fn log_with(test: &Test, release: &Release, words: &str) -> Result<String> {
    test.eventually(words, || Some(release.job_log(WORKER)?).filter(|log| log.contains(words)).context("not yet"))
}
