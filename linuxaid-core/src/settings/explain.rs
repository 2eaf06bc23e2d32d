//! What the values mean for one node, without a cluster.

use super::{PoolSettings, Settings};
use crate::{hiera::Merged, model::labels::Labels};

/// What one node would get.
pub struct Explanation<'a> {
    /// Its pool.
    pub pool: &'a PoolSettings,
    /// Later pools that match it too, and give it nothing.
    pub also_matches: Vec<&'a str>,
    /// Its data, without revoked keys and without what `hieraSecrets` add.
    pub data: Merged,
}

impl Settings {
    /// What a node with these labels would get; none if `nodeSelector` leaves it out.
    ///
    /// Unless the labels say otherwise, it has the two that the kubelet gives a Linux node: its name and its OS.
    pub fn explain(&self, node: &str, labels: &[(String, String)]) -> Option<Explanation<'_>> {
        let given = labels.iter().rev().map(|(key, value)| (key.as_str(), value.as_str()));
        let labels: Labels = given.chain([("kubernetes.io/hostname", node), ("kubernetes.io/os", "linux")]).collect();
        let mut pools = self.pools_of(&labels);
        let pool = pools.next()?;
        let mut data = self.pool_data(pool, &[]);
        if let Some(layer) = self.nodes.get(node) {
            data = data.with_node(node, layer);
        }
        data.remove_keys(&self.overlay.revoked_keys);
        Some(Explanation { pool, also_matches: pools.map(|pool| pool.name.as_str()).collect(), data })
    }
}
