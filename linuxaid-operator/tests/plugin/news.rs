//! A halt's evidence, new access and past errors, in the terminal and in the page.

use anyhow::Result;
use insta::assert_snapshot;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use xtask::showcase::{Browser, Sample};

use crate::{halt, plugin, transcript};

#[test]
fn a_halt_shows_its_evidence_and_new_access_its_nodes() -> Result<()> {
    let plane = Sample::small().stage()?;
    let plugin = plugin(plane.kubeconfig());
    let evidence = ["File[/etc/ssh/sshd_config.d/10-groups.conf] ensure: absent to file", "alice can no longer log in"];
    halt(&plane, &evidence)?;
    let key = format!("SHA256:{}", "A".repeat(43));
    let new = json!({
        "status": { "newAccess": { "count": 4, "foundAt": Timestamp::now() - SignedDuration::from_mins(20) } },
        "details": { "newAccess": [format!("root:{key}"), "eve:password", "eve:sudo"] },
    });
    plane.api.patch("nodereports/worker-1", &new)?;
    plane.api.patch("poolrollouts/default/status", &json!({ "status": { "counts": { "withNewAccess": 1 } } }))?;
    assert_snapshot!(transcript(&plugin, &["status", "status worker-1"])?);
    assert!(!plugin.expect(0, "status worker-2")?.contains(evidence[1]));
    let error = "Could not create user carol: useradd: UID 1001 is not unique";
    assert!(plugin.expect(0, "history worker-2")?.contains(&format!("ResourceFailed  {error}\n")));

    let (dashboard, mut browser) = (plugin.dashboard()?, Browser::start()?);
    browser.open(&dashboard.url("/"))?;
    assert_eq!(browser.texts(".evidence pre")?, evidence);
    assert!(browser.texts(".pool")?[0].contains("that the data does not give has appeared on worker-1."));
    browser.open(&dashboard.url("/nodes/worker-1"))?;
    assert_eq!(browser.texts(".evidence pre")?, evidence);
    let new = [&format!("root has the key {key}"), "eve has a password", "eve has sudo", "and 1 more"];
    assert_eq!(browser.texts(".notice li")?, new);
    browser.open(&dashboard.url("/nodes/worker-2"))?;
    assert_eq!(browser.texts("td:last-child")?[0], error);
    Ok(())
}
