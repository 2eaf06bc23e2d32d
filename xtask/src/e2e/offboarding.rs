//! Deleting a person from the values and putting them back, with any control repo that takes LinuxAid's keys.

use anyhow::{Result, ensure};
use linuxaid_core::status::State;
use serde_json::{Value, json};

use super::ssh::{CLIENT, Key};
use super::{Release, Report, Test};
use crate::cluster::WORKER;

/// Lays `hiera` over the data, and waits until [`WORKER`] has enforced it.
pub fn enforce(release: &mut Release, hiera: Value) -> Result<Report> {
    release.upgrade(json!({ "enforce": true, "hiera": hiera }))?;
    let report = release.ready()?.remove(WORKER).unwrap_or_default();
    report.expect(State::InSync, None)?;
    Ok(report)
}

/// Whether sudo would run something for `user` on [`WORKER`].
pub fn has_sudo(test: &Test, user: &str) -> Result<bool> {
    Ok(test.run_on(WORKER, &format!("sudo -l -U {user} || :"))?.contains("may run"))
}

/// Gives `carol` a key, a group and a sudoers file on [`WORKER`], deletes them, puts them back, and marks her absent.
pub fn delete_and_put_back(test: &Test, release: &mut Release) -> Result<()> {
    let key = test.new_key("carol", "ed25519")?;
    let data = |carol: Value, rule: Value| json!({ "common::system::users": { "carol": carol }, "common::system::files": { "/etc/sudoers.d/ops": rule } });
    let rule = json!({ "content": "carol ALL=(ALL) NOPASSWD: ALL\n", "mode": "0440" });
    let given = data(json!({ "ssh_authorized_keys": [key.public], "groups": ["adm"] }), rule);
    let access = || -> Result<_> {
        let is_in_group = test.run_on(WORKER, "id -Gn carol")?.contains("adm");
        Ok([key.opens("carol", WORKER)?, is_in_group, has_sudo(test, "carol")?])
    };

    test.note("she logs in, and leaves a file, a key of her own and an open session");
    enforce(release, given.clone())?;
    assert_eq!(access()?, [true; 3]);
    test.run_on(WORKER, "echo thesis >~carol/work; cp -p ~carol/.ssh/authorized_keys{,2}")?;
    open_session(test, &key)?;

    test.note("deleting her shows in the plan, and report-only changes nothing");
    release.upgrade(json!({ "enforce": false, "hiera": data(Value::Null, Value::Null) }))?;
    release.ready()?[WORKER].expect(State::Drifted, None)?;
    // A plan with changes ends with 2.
    let plan = release.kubectl(&["linuxaid", "plan"]).unwrap_or_else(|error| format!("{error:#}"));
    println!("{plan}");
    ensure!(plan.contains("carol loses the login on 1 node") && plan.contains("carol loses sudo on 1 node"), "{plan}");
    assert_eq!(access()?, [true; 3]);

    test.note("enforcing locks her out and keeps her files");
    enforce(release, json!({}))?;
    assert_eq!(access()?, [false; 3]);
    test.run_on(WORKER, "! pgrep -u carol && grep -q thesis ~carol/work && ! grep -rq ssh- ~carol/.ssh")?;

    test.note("putting the entries back lets her in");
    enforce(release, given)?;
    assert_eq!(access()?, [true; 3]);

    test.note("ensure: absent locks her out, though a service runs under her id");
    open_session(test, &key)?;
    test.run_on(WORKER, "systemd-run --quiet --unit carols --uid carol sleep 600")?;
    enforce(release, data(json!({ "ensure": "absent" }), Value::Null))?;
    assert_eq!(access()?, [false; 3]);
    test.run_on(WORKER, "! pgrep -u carol -f 'sleep 599' && grep -q thesis ~carol/work && systemctl is-active carols")?;
    let converged = release.run(WORKER)?;
    assert_eq!(converged.expect(State::InSync, None)?.changed(), [""; 0]);
    release.job_log(WORKER)?.lines().filter(|line| line.contains("the ledger")).for_each(|line| println!("{line}"));
    Ok(())
}

fn open_session(test: &Test, key: &Key) -> Result<()> {
    let (path, address) = (&key.path, test.address(WORKER)?);
    test.run_on(CLIENT, &format!("ssh -f -o BatchMode=yes -i {path} carol@{address} sleep 599 >/dev/null 2>&1"))?;
    test.eventually("her session", || test.run_on(WORKER, "pgrep -u carol -f 'sleep 599'")).map(drop)
}
