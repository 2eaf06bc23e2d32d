//! Control repos of other shapes than LinuxAid's.

use super::{Bench, secret};
use crate::model::reason::Reason;
use crate::run::paths::{ENVIRONMENTS, Layout, STATE};

fn with_repo(files: &[(&str, &str)]) -> Bench {
    let add = |bench: Bench, (path, text): &(&str, &str)| bench.with_file(&format!("{ENVIRONMENTS}/main/{path}"), text);
    files.iter().fold(Bench::new(), add)
}

#[test]
fn finds_the_site_manifest_or_supplies_one() {
    let (root, ours) = (format!("{ENVIRONMENTS}/main"), format!("{STATE}/site.pp"));
    for (files, expected) in [
        (&[("manifests/site.pp", "")][..], format!("{root}/manifests")),
        (&[("manifests/nodes/a.pp", "")], format!("{root}/manifests")),
        (&[("environment.conf", "\u{feff}manifest = ./s.pp\r\n"), ("./s.pp", "")], format!("{root}/./s.pp")),
        (&[("environment.conf", "# manifest = s.pp"), ("manifests/.gitkeep", "")], ours.clone()),
        (&[("manifests/LICENSE", "")], ours.clone()),
        (&[], ours.clone()),
    ] {
        assert_eq!(with_repo(files).applies().manifest, expected, "{files:?}");
    }
    with_repo(&[("environment.conf", "manifest = gone.pp")]).stops(Reason::InvalidRepo, "gone.pp");
    with_repo(&[("metadata.json", "{}"), ("manifests/init.pp", "")]).stops(Reason::InvalidRepo, "Puppetfile");
}

#[test]
fn runs_the_classifier_that_the_values_choose() {
    let bench = |enc: Option<&str>| {
        let mut bench = with_repo(&[("linuxaid_enc.rb", "#!/opt/elsewhere/ruby"), ("bin/enc", "#!/bin/sh")]);
        bench.task.inputs.program.enc = enc.map(str::to_owned);
        bench
    };
    let command = |bench: Bench| {
        let configuration = bench.applies().configuration;
        configuration.lines().find_map(|line| Some(line.strip_prefix("external_nodes = ")?.to_owned()))
    };
    let with_ruby = format!("/opt/puppetlabs/puppet/bin/ruby {ENVIRONMENTS}/main/linuxaid_enc.rb");
    assert_eq!(command(bench(None)), Some(with_ruby));
    assert_eq!(command(bench(Some(""))), None);
    assert_eq!(command(Bench::new()), None);
    bench(Some("gone.rb")).stops(Reason::InvalidRepo, "gone.rb");

    let (script, path) = (bench(Some("bin/enc")), format!("{ENVIRONMENTS}/main/bin/enc"));
    script.stops(Reason::InvalidRepo, "not executable");
    script.host.state().files.get_mut(&path).unwrap().mode = 0o755;
    assert_eq!(command(script), Some(path));
}

#[test]
fn encrypted_data_needs_keys() {
    let mut bench = Bench::new();
    bench.task.inputs.data.insert("password".into(), "ENC[PKCS7,abc]".into());
    bench.stops(Reason::InvalidData, "puppet.eyamlSecretName");
    bench.task.inputs.overlay.secrets.eyaml = Some("eyaml".into());
    bench.task.secrets.eyaml = secret(&[("private_key.pkcs7.pem", "key")]);
    bench.stops(Reason::SecretMissing, "public_key.pkcs7.pem");
    bench.task.secrets.eyaml.extend(secret(&[("public_key.pkcs7.pem", "certificate")]));
    bench.applies();
    assert!(bench.host.text(&Layout::ON_NODE.hiera_config()).unwrap().contains("eyaml_lookup_key"));
    assert_eq!(bench.host.state().files["/etc/puppetlabs/puppet/eyaml/keys/private_key.pkcs7.pem"].mode, 0o600);
}

#[test]
fn keeps_the_last_two_environments() {
    let mut bench = Bench::new().with_file(&format!("{ENVIRONMENTS}/ancient/file"), "");
    for name in ["a", "b", "a", "c"] {
        bench.task.inputs.program.environment = name.parse().unwrap();
        bench = bench.with_file(&format!("{ENVIRONMENTS}/{name}/file"), "");
        bench.applies();
    }
    let host = bench.host.state();
    let left: Vec<_> = host.files.keys().filter_map(|path| path.strip_prefix(ENVIRONMENTS)).collect();
    assert_eq!(left, ["/a/file", "/c/file"]);
}
