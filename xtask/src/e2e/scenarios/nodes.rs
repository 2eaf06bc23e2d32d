//! The test nodes themselves, on which the other scenarios rely.

use anyhow::Result;

use crate::cluster::{NODES, WORKER, git_server};
use crate::e2e::{Scenario, Test};

pub const SCENARIOS: &[Scenario] =
    &[Scenario::new("nodes::reach_only_git_and_are_reset", reach_only_git_and_are_reset)];

fn reach_only_git_and_are_reset(test: &Test) -> Result<()> {
    for node in NODES {
        // Asks the routing table, and sends nothing.
        test.run_on(node, "for address in 192.0.2.1 169.254.0.1; do if ip route get $address; then exit 1; fi; done")?;
        assert!(test.run_on(node, &format!("git ls-remote {}", test.repo.url()))?.contains("refs/tags/v1.8.8"));
    }
    let list = |url: &str| test.run_on(WORKER, &format!("GIT_TERMINAL_PROMPT=0 git ls-remote {url}"));
    let private = test.repo.private_url();
    assert!(list(&private).is_err());
    list(&private.replace("://", &format!("://git:{}@", git_server::TOKEN)))?;

    test.run_on(WORKER, "useradd --create-home leftover; mkdir /opt/obmondo; systemd-run --unit leftover sleep 600")?;
    test.kubectl(&["label", "node", WORKER, "leftover=yes"])?;
    test.kubectl(&["cordon", WORKER])?;
    test.reset()?;
    let leftovers = "id leftover || ls -d /home/leftover || ls -d /opt/obmondo || systemctl -q is-active leftover";
    assert!(test.run_on(WORKER, leftovers).is_err());
    let node = test.kubectl(&["get", "node", WORKER, "--output=yaml"])?;
    assert!(!node.contains("leftover") && !node.contains("unschedulable"), "{node}");
    Ok(())
}
