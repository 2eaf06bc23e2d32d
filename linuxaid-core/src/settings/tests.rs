use serde_json::json;

use super::*;
use crate::model::assignment::Mode;
use crate::model::ssh_key::tests::{ALICE, ALICE_FINGERPRINT, BOB};

fn read(yaml: &str) -> Result<Settings, Invalid> {
    Settings::from_files([("base.yaml", "certname: prod.example"), ("values.yaml", yaml)])
}

fn valid(yaml: &str) -> Settings {
    read(yaml).unwrap_or_else(|invalid| panic!("{yaml}\n{invalid}"))
}

#[test]
fn the_defaults_only_report_on_every_node() {
    let settings = valid("");
    let [pool] = settings.pools.as_slice() else { panic!("{:?}", settings.pools) };
    assert_eq!((pool.name.as_str(), pool.enforce, pool.interval.as_hours()), ("default", false, 4));
    assert_eq!(pool.reference.as_ref().unwrap().as_str(), "v1.8.8");
    assert_eq!((pool.rollout.max_concurrent, pool.rollout.soak.as_secs()), (Limit::Percent(25), 120));
    assert_eq!(settings.repo_url, "https://github.com/Obmondo/linuxaid.git");
    assert_eq!(settings.job, JobSettings { ttl_seconds: 600, deadline_seconds: 1200, backoff_limit: 0 });
    assert_eq!(settings.overlay.secrets.client_certificate.as_deref(), Some("obmondo-clientcert"));
    assert!(settings.selector.is_empty());
    assert_eq!(
        json!(settings.pool_data(pool, &[]).data()),
        json!({"classes": ["role::kubeaid"], "monitor::enable": false, "common::system::openvox::environment": "v1_8_8"})
    );
    assert_eq!(Settings::parse(r#"{"certname": "prod.example"}"#).unwrap(), settings);
}

#[test]
fn an_empty_key_gets_its_default_unless_nothing_is_a_choice() {
    assert_eq!(valid("interval:\nrollout:\ncontrolRepo:\nhiera:\npools:\nagentImage:\n  repository:"), valid(""));
    let settings = valid("controlRepo:\n  ref:\nobmondoClientCert:\n  secretName:");
    assert_eq!((&settings.pools[0].reference, settings.pools[0].environment.as_str()), (&None, "master"));
    assert_eq!(settings.overlay.secrets.client_certificate, None);
    assert!(!settings.pool_data(&settings.pools[0], &[]).data().contains_key(crate::hiera::environment::HIERA_KEY));
}

#[test]
fn a_pool_takes_from_the_top_what_it_does_not_set() {
    let settings = valid(
        "{enforce: true, interval: 1h, rollout: {maxFailures: 2, soak: 5m}, pools: [
          {name: canary, nodeSelector: canary, ref: feature/x, interval: 10m, rollout: {soak: 0, maxConcurrent: 3}},
          {name: gpu, nodeSelector: {gpu: 'true'}, enforce: false, rollout: {approval: manual}}]}",
    );
    let rows = settings.pools.iter().map(|PoolSettings { name, enforce, interval, environment, rollout, .. }| {
        let RolloutSettings { max_concurrent, max_failures, soak, manual_approval, .. } = rollout;
        format!(
            "{name} {enforce} {interval:#} {environment} {max_concurrent:?} {max_failures} {soak:#} {manual_approval}"
        )
    });
    assert_eq!(
        rows.collect::<Vec<_>>(),
        [
            "canary true 10m feature_x Count(3) 2 0s false",
            "gpu false 1h v1_8_8 Percent(25) 2 5m true",
            "default true 1h v1_8_8 Percent(25) 2 5m false",
        ]
    );
}

#[test]
fn the_first_matching_pool_wins_among_the_selected_nodes() {
    let settings = valid("{nodeSelector: '!skip', pools: [{name: a, nodeSelector: a}, {name: b, nodeSelector: b}]}");
    for (labels, expected) in
        [(&["a", "b"][..], &["a", "b"][..]), (&["b"], &["b"]), (&[], &["default"]), (&["a", "skip"], &[])]
    {
        let labels = labels.iter().map(|key| (key, "")).collect();
        assert_eq!(settings.pools_of(&labels).map(|pool| &pool.name).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_share_is_at_least_one_run_or_ten_that_only_report() {
    assert_eq!([3, 7, 5000].map(|nodes| Limit::Percent(25).runs(Mode::Enforce, nodes)), [1, 1, 1250]);
    assert_eq!([3, 100].map(|nodes| Limit::Percent(25).runs(Mode::Report, nodes)), [10, 25]);
    assert_eq!(Limit::Count(2).runs(Mode::Report, 100), 2);
}

#[test]
fn each_mistake_gets_one_message_with_its_path() {
    let user =
        |key: &str| format!("hiera: {{common::system::users: {{alice: {{ssh_authorized_keys: ['{BOB}', '{key}']}}}}}}");
    let second_key = "hiera.common::system::users.alice.ssh_authorized_keys[1]: key 2 of user \"alice\"";
    let pool = |rest: &str| format!("pools: [{{name: a, nodeSelector: a, {rest}}}]");
    for (yaml, start, part) in [
        ("certname: ''", "certname:", "is required"),
        ("certname: Prod.Example", "certname:", "lower-case"),
        ("enfroce: true", "enfroce:", "did you mean enforce?"),
        ("classes: [a]", "classes:", "goes under hiera"),
        ("enforce: 'true'", "enforce:", "without quotes"),
        ("interval: 0s", "interval:", "such as 4h"),
        ("interval: -1h", "interval:", "such as 4h"),
        ("interval: 4", "interval:", "as in 4h"),
        ("interval: 1d", "interval:", "a day is 24h"),
        ("nodeSelector: a b", "nodeSelector:", "looks like"),
        ("nodeSelector: {gpu: true}", "nodeSelector:", "in quotes"),
        ("nodeSelector: !spot", "values.yaml: line 1:", "needs quotes"),
        ("controlRepo: {ref: 1.10}", "controlRepo.ref:", "put it in quotes"),
        ("controlRepo: {ref: --upload-pack=x}", "controlRepo.ref:", "not a git tag"),
        ("controlRepo: {url: /srv/repo}", "controlRepo.url:", "is not a URL"),
        ("controlRepo: {url: 'git@git.example:a.git'}", "controlRepo.knownHosts:", "ssh-keyscan"),
        ("controlRepo: {knownHosts: git.example}", "controlRepo.knownHosts:", "line 1"),
        ("controlRepo: {allowedSigners: [alice]}", "controlRepo.allowedSigners[0]:", "not an SSH public key"),
        ("openvoxEnvironment: ../x", "openvoxEnvironment:", "environment name"),
        ("openvox: {version: '8; reboot'}", "openvox.version:", "not a package version"),
        ("agentJob: {activeDeadlineSeconds: 0}", "agentJob.activeDeadlineSeconds:", "from 1 to"),
        ("agentJob: {podLabels: {app.kubernetes.io/name: x}}", "agentJob.podLabels.", "set by the operator"),
        ("agentImage: {repository: ghcr.io/obmondo/linuxaid-agents}", "agentImage:", "KubeAid"),
        ("operator: {image: {tag: v1.4.0}}", "operator.image:", "KubeAid"),
        ("puppet: {settings: {noop: false}}", "puppet.settings.noop:", "use enforce"),
        ("puppet: {settings: {strict: \"off\\nnoop=false\"}}", "puppet.settings.strict:", "one line"),
        ("puppet: {enc: ../enc.rb}", "puppet.enc:", "inside the control repo"),
        ("proxy: {https: 'proxy.example:3128'}", "proxy.https:", "http://"),
        ("caBundle: MIIB", "caBundle:", "BEGIN CERTIFICATE"),
        ("revokedKeys: ['SHA256:short']", "revokedKeys[0]:", "43 characters"),
        ("rollout: {maxConcurrent: 0}", "rollout.maxConcurrent:", "1 or more"),
        ("rollout: {approval: Manual}", "rollout.approval:", "auto or manual"),
        ("rollout: {windows: [{days: [Mon-Fri]}]}", "rollout.windows[0].days:", "list each one"),
        ("pools: [{name: default, nodeSelector: a}]", "pools[0].name:", "match no other"),
        ("pools: [{name: a, nodeSelector: a}, {name: a, nodeSelector: b}]", "pools[1].name:", "earlier pool"),
        ("pools: [{name: a}]", "pools[0].nodeSelector:", "is required"),
        ("pools: [a]", "pools[0]:", "must be a map"),
        (&pool("replace: [typo], hiera: {key: 1}"), "pools[0].replace[0]:", "does not set"),
        ("nodes: {Worker: {}}", "nodes.Worker:", "lower-case"),
        (
            "hiera: {common::system::files: {/a.conf: {mode: 0644}}}",
            "hiera.common::system::files.\"/a.conf\".mode:",
            "quotes",
        ),
        ("hiera: {id: 9007199254740993}", "hiera.id:", "would be rounded"),
        (&user(ALICE.rsplit_once(' ').unwrap().0), second_key, "has no comment"),
        (&user(&format!("{} alice@laptop", &ALICE[..60])), second_key, "cut short"),
        (&user(&format!("{ALICE} {BOB}")), second_key, "several keys"),
    ] {
        let problems = read(yaml).expect_err(yaml).to_string();
        assert!(
            problems.starts_with(start) && problems.contains(part) && !problems.contains('\n'),
            "{yaml}\n{problems}"
        );
    }
}

#[test]
fn all_problems_come_together() {
    let invalid = read("{enfroce: true, interval: 1d, pools: [{name: A, nodeSelector: a, enforce: 1}]}").unwrap_err();
    let paths: Vec<_> = invalid.problems.iter().map(|problem| &problem.path).collect();
    assert_eq!(paths, ["enfroce", "pools[0].enforce", "interval", "pools[0].name"]);
}

#[test]
fn a_long_ssh_user_is_no_credential() {
    valid("controlRepo: {url: 'ssh://APKAEIBAERJR2EXAMPLE@git.example/v1/repos/a', secretName: key}");
}

#[test]
fn a_credential_is_refused_and_not_repeated() {
    const SECRET: &str = "0123456789abcdefghij";
    for yaml in [
        "controlRepo: {url: 'https://ci:SECRET@git.example/a.git'}",
        "controlRepo: {url: 'https://ci:a/SECRET@git.example/a.git'}",
        "controlRepo: {url: 'https://SECRET@git.example/a.git'}",
        "controlRepo: {url: 'https://git.example/a.git?token=SECRET'}",
        "controlRepo: {secretName: ghp_SECRET}",
        "proxy: {http: 'http://me:SECRET@proxy.example'}",
        "openvox: {repository: 'https://me:SECRET@mirror.example'}",
        "caBundle: '-----BEGIN PRIVATE KEY----- SECRET'",
    ] {
        let problems = read(&yaml.replace("SECRET", SECRET)).expect_err(yaml).to_string();
        assert!(!problems.contains(SECRET), "{problems}");
    }
}

#[test]
fn takes_what_only_looks_like_a_mistake() {
    for yaml in [
        "controlRepo: {url: 'https://gitlab+deploy-token-123456@gitlab.example/a.git'}",
        "controlRepo: {url: 'https://team@bitbucket.org/team/a.git'}",
        "hiera: {redis::sentinel: {mode: 2}}",
        "hiera: {common::system::users: {a: {ssh_authorized_keys: ['ENC[PKCS7,abc]', \"%{lookup('key')}\"]}}}",
        "{x-shared: &shared {a: 1}, global: {b: 2}, hiera: *shared}",
    ] {
        assert_eq!(valid(yaml).warnings, []);
    }
    let in_the_secret = valid("controlRepo: {url: 'git@git.example:a.git', secretName: deploy-key}");
    assert!(in_the_secret.warnings[0].message.contains("unless the Secret deploy-key has the key known_hosts"));
}

#[test]
fn a_signing_key_that_would_come_over_http_is_a_warning() {
    for (openvox, warnings) in [
        ("{repository: 'http://a.example'}", 1),
        ("{signingKey: 'http://a.example/key'}", 1),
        ("{repository: 'http://a.example', signingKey: 'https://a.example/key'}", 0),
        ("{repository: 'http://a.example', install: false}", 0),
        ("{repository: 'https://a.example'}", 0),
    ] {
        assert_eq!(valid(&format!("openvox: {openvox}")).warnings.len(), warnings, "{openvox}");
    }
}

#[test]
fn rejected_settings_can_stop_enforcing_and_revoke_but_never_the_reverse() {
    let pool = |name: &str, enforce: bool| json!({"name": name, "nodeSelector": name, "enforce": enforce});
    for (mut rejected, expected) in [
        (json!({"enforce": false}), [false, false, false]),
        (json!({"enforce": false, "pools": [pool("a", true)]}), [true, false, false]),
        (json!({"enforce": true, "pools": [pool("a", false), pool("b", true)]}), [false, false, true]),
        (json!({"enforce": true, "pools": [pool("a", true), pool("b", true)]}), [true, false, true]),
        (json!({"enforce": true, "pools": [pool("new", false)]}), [false, false, false]),
        (json!({"enforce": true, "pools": [pool("b", false), pool("a", true)]}), [false, false, false]),
        (json!({"enforce": false, "pools": [{"name": "new", "nodeSelector": "c"}, pool("a", true)]}), [false; 3]),
        (json!({"enforce": false, "pools": [{"name": "a", "nodeSelector": "a,c", "enforce": true}]}), [false; 3]),
    ] {
        let mut settings = valid(&format!(
            "{{enforce: true, revokedKeys: ['{BOB}'], pools: [{}, {}]}}",
            pool("a", true),
            pool("b", false)
        ));
        rejected["revokedKeys"] = json!(["nonsense", ALICE_FINGERPRINT]);
        settings.apply_safety(&rejected.to_string());
        assert_eq!(settings.pools.iter().map(|pool| pool.enforce).collect::<Vec<_>>(), expected, "{rejected}");
        assert_eq!(settings.overlay.revoked_keys.len(), 2);
    }
}

#[test]
fn settings_past_a_limit_can_still_stop_enforcing_and_revoke() {
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    for data in [json!(vec![0; 60_000]).to_string(), json!("x".repeat(1_010_000)).to_string(), deep] {
        let rejected =
            format!(r#"{{"enforce": false, "hiera": {{"a": {data}}}, "revokedKeys": ["{ALICE_FINGERPRINT}"]}}"#);
        assert!(Settings::parse(&rejected).unwrap_err().to_string().starts_with("values: "));
        let mut settings = valid("enforce: true");
        settings.apply_safety(&rejected);
        assert!(!settings.pools[0].enforce);
        assert_eq!(settings.overlay.revoked_keys.len(), 1);
    }
}

#[test]
fn explains_where_each_value_comes_from() {
    let settings = valid(&format!(
        "{{nodeSelector: '!skip', revokedKeys: ['{ALICE}'], hiera: {{ports: [22], keys: ['{ALICE}', '{BOB}'], motd: all}},
          pools: [{{name: web, nodeSelector: kubernetes.io/hostname=n1, hiera: {{ports: [80], classes: [web]}}}},
                  {{name: linux, nodeSelector: kubernetes.io/os=linux}}],
          nodes: {{n1: {{hiera: {{motd: mine, common::system::openvox::environment: null}}}}}}}}"
    ));
    let explanation = settings.explain("n1", &[]).unwrap();
    assert_eq!((explanation.pool.name.as_str(), explanation.also_matches), ("web", vec!["linux"]));
    let leaves = explanation.data.leaves();
    assert_eq!(
        leaves.iter().map(|leaf| format!("{} {} {}", leaf.path, leaf.value, leaf.source)).collect::<Vec<_>>(),
        [
            "classes[0] \"web\" pool web",
            &format!("keys[0] \"{BOB}\" hiera"),
            "monitor::enable false defaults",
            "motd \"mine\" node n1",
            "ports[0] 22 hiera",
            "ports[1] 80 pool web",
        ]
    );
    let label = |text| [labels::parse(text).unwrap()];
    assert_eq!(settings.explain("n1", &label("kubernetes.io/hostname=other")).unwrap().pool.name, "linux");
    assert!(settings.explain("n1", &label("skip")).is_none());
}
