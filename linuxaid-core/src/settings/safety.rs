//! What takes effect even from settings that are rejected.

use super::{Settings, overlay, read_values};
use crate::{invalid::Invalid, selector::Selector};

impl Settings {
    /// Takes over `enforce: false` and the valid `revokedKeys` from settings that [`Settings::parse`] rejected.
    ///
    /// Nothing is switched on, and no key is let back in. Where the rejected settings stop enforcing on nodes that
    /// these pools cannot tell apart, as with a new pool that only reports, every pool stops.
    pub fn apply_safety(&mut self, rejected_json: &str) {
        let Ok((rejected, _)) = read_values(rejected_json) else { return };
        self.overlay.revoked_keys.extend(overlay::revoked_keys(&rejected.revoked_keys, &mut Invalid::default()));

        let mut reporting = rejected.pools.iter().filter(|pool| pool.enforce == Some(false));
        let reaches_other_nodes = reporting.any(|new| {
            let selector = Selector::from_value(&new.node_selector).ok();
            !self.pools.iter().any(|old| old.name == new.name && Some(&old.selector) == selector.as_ref())
        });
        for pool in &mut self.pools {
            let own = rejected.pools.iter().find(|new| new.name == pool.name).and_then(|new| new.enforce);
            pool.enforce &= own.unwrap_or(rejected.enforce) && !reaches_other_nodes;
        }
    }
}
