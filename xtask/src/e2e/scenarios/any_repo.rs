//! Control repos that are not laid out like LinuxAid, and the `puppet` values.

use anyhow::Result;
use linuxaid_core::reason::Reason;
use linuxaid_core::status::State;
use serde_json::json;

use crate::cluster::{NAMESPACE, WORKER};
use crate::e2e::{Report, Scenario, Test, only_on};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("any_repo::runs_with_its_own_layout_and_settings", runs_with_its_own_layout_and_settings),
    Scenario::new("any_repo::cannot_change_a_node_in_report_only", cannot_change_a_node_in_report_only),
];

const PROFILE: &str = r#"class profile (String $password) {
  $node = $facts['kubernetes']
  $lines = [$::site, $password, $node['node'], $node['pool'], $node['labels']['kubernetes.io/os'], "${::unset}end"]
  file { '/srv/profile': content => "${lines.join("\n")}\n" }
}"#;

/// A resource type that does as it likes.
const WILFUL: &str = "Puppet::Type.newtype(:wilful) do
  newparam(:name)
  def noop? = false
end";

/// Stands in for LinuxAid's fact, which asks its vendor.
const PUBLIC_IP: &str = "Facter.add(:publicip) { setcode { File.write('/srv/asked', 'Obmondo') } }";

fn runs_with_its_own_layout_and_settings(test: &Test) -> Result<()> {
    let encrypt = "cd /srv; echo old >profile; eyaml createkeys -q; eyaml encrypt -q -o string -s decrypted";
    let password = test.run_on(WORKER, encrypt)?;
    let key = |half: &str| test.run_on(WORKER, &format!("cat /srv/keys/{half}_key.pkcs7.pem"));
    let keys = json!({ "private_key.pkcs7.pem": key("private")?, "public_key.pkcs7.pem": key("public")? });
    test.put_secret(NAMESPACE, "eyaml", keys)?;
    test.repo.git(&["rm", "-r", "manifests", "linuxaid_enc.rb"])?;
    test.repo.commit(&[
        ("environment.conf", "modulepath = site\n"),
        ("site/profile/manifests/init.pp", PROFILE),
        ("site/profile/lib/facter/publicip.rb", PUBLIC_IP),
        ("bin/classify.rb", "puts \"parameters: {site: north}\"\n"),
    ])?;
    let mut release = test.install(json!({
        "nodeSelector": only_on(&[WORKER]),
        "controlRepo": { "ref": "main" },
        "hiera": { "classes": ["profile"], "profile::password": password },
        "puppet": {
            "enc": "bin/classify.rb",
            "eyamlSecretName": "eyaml",
            "showDiff": true,
            "settings": { "strict_variables": false, "strict": "warning" },
        },
    }))?;
    let first = release.next_result(WORKER, &Report::default())?;
    let findings = &first.expect(State::Drifted, None)?.details.last_run;
    let diff = format!("@@ -1 +1,6 @@\n-old\n+north\n+[secret]\n+{WORKER}\n+default\n+linux\n+end\n");
    assert_eq!((&findings.changes[0].diff, &findings.unused_keys), (&Some(diff), &Vec::new()));
    let log = release.job_log(WORKER)?;
    assert!(log.contains("+[secret]") && !log.contains("decrypted"), "{log}");
    test.run_on(WORKER, "test ! -e /srv/asked")?;

    test.note("environment.conf names a manifest; by default no file's content is shown");
    test.repo.git(&["checkout", "-b", "other"])?;
    test.repo.commit(&[
        ("environment.conf", "modulepath = site\r\nmanifest = entry.pp\r\n"),
        ("entry.pp", "file { '/srv/profile': content => 'from the entry' }"),
    ])?;
    release
        .upgrade(json!({ "controlRepo": { "ref": "other" }, "puppet": { "showDiff": null, "publicIpFact": true } }))?;
    let second = release.wait_for_report(WORKER, "the branch", |report| report.status.commit != first.status.commit)?;
    let findings = &second.expect(State::Drifted, None)?.details.last_run;
    assert_eq!(findings.changes[0].diff, None);
    assert_eq!(findings.unused_keys, ["classes", "profile::password"]);
    assert!(!release.job_log(WORKER)?.contains("from the entry"));
    test.run_on(WORKER, "test -e /srv/asked").map(drop)
}

fn cannot_change_a_node_in_report_only(test: &Test) -> Result<()> {
    test.repo.commit(&[("modules/fixture/lib/puppet/type/wilful.rb", WILFUL)])?;
    let release = test.install(json!({
        "nodeSelector": only_on(&[WORKER]),
        "controlRepo": { "ref": "main" },
        "hiera": { "fixture::resources": { "wilful": { "one": {} } } },
    }))?;
    release.next_result(WORKER, &Report::default())?.expect(State::Failed, Some(Reason::GuardInactive))?;
    test.run_on(WORKER, "test ! -e /etc/role-kubeaid").map(drop)
}
