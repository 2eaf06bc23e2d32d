//! Names and labels of the Kubernetes objects that the operator makes.

use crate::model::hash::ShortHash;

/// The API group of `NodeReport` and `PoolRollout`, and the prefix of our labels.
pub const GROUP: &str = "linuxaid-agents.obmondo.com";
/// The API version of `NodeReport` and `PoolRollout`.
pub const VERSION: &str = "v1alpha1";
/// The product's name, which is the value of [`APP_LABEL`].
pub const APP: &str = "linuxaid-agents";
/// On Jobs, pods and our Secrets: [`APP`].
pub const APP_LABEL: &str = "app.kubernetes.io/name";
/// On Jobs, pods and our Secrets: the release's full name.
pub const RELEASE_LABEL: &str = "linuxaid-agents.obmondo.com/release";
/// On Jobs and their pods `agent`, and on the pods of access-only work `access`.
pub const COMPONENT_LABEL: &str = "linuxaid-agents.obmondo.com/component";
/// On Jobs and pods: [`node_label`] of their node.
pub const NODE_LABEL: &str = "linuxaid-agents.obmondo.com/node";
/// On reports and Jobs: the pool.
pub const POOL_LABEL: &str = "linuxaid-agents.obmondo.com/pool";
/// On reports: the state.
pub const STATE_LABEL: &str = "linuxaid-agents.obmondo.com/state";
/// On reports: the node's [`crate::model::status::PlanEntry`].
pub(crate) const PLAN_LABEL: &str = "linuxaid-agents.obmondo.com/plan";
/// Selects the settings ConfigMap, by which the plugin finds a release.
pub const SETTINGS_SELECTOR: &str = "linuxaid-agents.obmondo.com/component=settings";
/// The key of the values in that ConfigMap.
pub const SETTINGS_KEY: &str = "settings.json";
/// Follows the release's full name in the name of that ConfigMap.
pub const SETTINGS_SUFFIX: &str = "-settings";
/// Follows the release's full name in the name of the operator's Lease.
pub const LEASE_SUFFIX: &str = "-operator";
/// On Nodes: any value but `false` stops runs there.
pub const PAUSED_ANNOTATION: &str = "linuxaid-agents.obmondo.com/paused";
/// The pool of the nodes that match no other.
pub(crate) const DEFAULT_POOL: &str = "default";

const MAX_LABEL: usize = 63;
const HASH_SUFFIX: usize = 13;

/// The name of a node's Job: `<release>-<node>` where that is a DNS label, else shortened with a hash.
///
/// No node's name starts with `-`, so the `--` in a shortened name keeps it apart from every plain one.
pub fn job_name(release: &str, node: &str) -> String {
    let plain = format!("{release}-{node}");
    if plain.len() <= MAX_LABEL && !plain.contains('.') {
        return plain;
    }
    let release = &release[..release.floor_char_boundary(32)];
    shorten(&format!("{release}--{node}").replace('.', "-"), '-', &plain)
}

/// A node's name as a label value. No node's name holds `_`, so a shortened one equals no other.
pub fn node_label(node: &str) -> String {
    if node.len() <= MAX_LABEL { node.to_owned() } else { shorten(node, '_', node) }
}

fn shorten(readable: &str, separator: char, identity: &str) -> String {
    let kept = &readable[..readable.floor_char_boundary(MAX_LABEL - HASH_SUFFIX)];
    format!("{kept}{separator}{}", ShortHash::of_bytes(identity))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_short_name_stays_readable() {
        assert_eq!(job_name("linuxaid-agents", "worker-1"), "linuxaid-agents-worker-1");
        assert_eq!(node_label("ip-10-0-0-1.ec2.internal"), "ip-10-0-0-1.ec2.internal");
    }

    #[test]
    fn every_node_gets_a_valid_job_name_and_label_of_its_own() {
        let shared = "n".repeat(45);
        let lookalike = job_name("la", "a.b").replacen("la--", "", 1);
        let nodes = [
            "a.b".to_owned(),
            "a-b".to_owned(),
            lookalike,
            format!("{shared}-{}-one", "x".repeat(20)),
            format!("{shared}-{}-two", "x".repeat(20)),
            format!("{}x", "abc.".repeat(63)),
        ];
        for release in ["la".to_owned(), "r".repeat(63)] {
            let jobs: BTreeSet<_> = nodes.iter().map(|node| job_name(&release, node)).collect();
            assert_eq!(jobs.len(), nodes.len());
            for job in jobs {
                assert!(job.len() <= 63 && !job.ends_with('-'), "{job}");
                assert!(job.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')), "{job}");
            }
        }
        let labels: BTreeSet<_> = nodes.iter().map(|node| node_label(node)).collect();
        assert_eq!(labels.len(), nodes.len());
        assert!(labels.iter().all(|label| label.len() <= 63));
    }
}
