//! The manual's recipe for removing a person, which every control repo with LinuxAid's keys must honour.

use anyhow::{Result, ensure};
use linuxaid_core::inventory::Management;
use linuxaid_core::status::State;
use serde_json::{Value, json};

use super::{Release, Test};
use crate::cluster::WORKER;

/// Gives `carol` a login on [`WORKER`], which `release` enforces, deletes her from the data, and then off-boards her.
pub fn follow_the_recipe(test: &Test, release: &mut Release) -> Result<()> {
    let key = test.new_key("carol", "ed25519")?;
    let mut set = |carol: Value| -> Result<(Option<Management>, String)> {
        println!("\ncommon::system::users.carol: {carol}");
        release.upgrade(json!({ "hiera": { "common::system::users": { "carol": carol } } }))?;
        let report = release.ready()?.remove(WORKER).unwrap_or_default();
        report.expect(State::InSync, None)?;
        release.show("linuxaid access --user carol")?;
        let accounts = report.details.access.unwrap_or_default().accounts;
        let management = accounts.iter().find(|account| account.name == "carol").map(|account| account.management);
        Ok((management, release.kubectl(&["linuxaid", "status"])?))
    };

    test.note("a managed key logs in");
    assert_eq!(set(json!({ "ssh_authorized_keys": [key.public] }))?.0, Some(Management::Managed));
    assert!(key.opens("carol", WORKER)?);

    test.note("deleting the entry leaves the login, and says so");
    let (management, status) = set(Value::Null)?;
    assert_eq!(management, Some(Management::Abandoned));
    ensure!(status.contains("left the data"), "{status}");
    assert!(key.opens("carol", WORKER)?);

    test.note("the recipe closes it, with a password and a key of her own too");
    test.run_on(WORKER, "echo carol:her-own-password | chpasswd; cp -p ~carol/.ssh/authorized_keys{,2}")?;
    let recipe = json!({ "ssh_authorized_keys": [], "expiry": "2000-01-01", "shell": "/usr/sbin/nologin" });
    assert_eq!(set(recipe)?.0, None);
    assert!(!key.opens("carol", WORKER)?);
    assert!(!test.run_on(WORKER, "cat ~carol/.ssh/authorized_keys")?.contains(&key.public));

    test.note("the entry can go");
    let (management, status) = set(Value::Null)?;
    ensure!(management.is_none() && !status.contains("left the data"), "{status}");
    assert!(!key.opens("carol", WORKER)?);
    Ok(())
}
