//! What takes effect even from settings that are rejected.

use serde::Deserialize;
use serde_json::Value;

use super::Settings;
use crate::{selector::Selector, ssh_key};

/// Skips all other values unread, so that it is found in settings of any size, depth and form.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Switches {
    name: Value,
    node_selector: Value,
    enforce: Value,
    revoked_keys: Value,
}

#[derive(Default, Deserialize)]
struct Pools {
    pools: Vec<Switches>,
}

impl Settings {
    /// Takes over `enforce: false` and the valid `revokedKeys` from settings that [`Settings::parse`] rejected.
    ///
    /// Nothing is switched on, and no key is let back in. Where the rejected settings stop enforcing on nodes that
    /// these pools cannot tell apart, as with a new pool that only reports, every pool stops.
    pub fn apply_safety(&mut self, rejected_json: &str) {
        let Ok(top) = serde_json::from_str::<Switches>(rejected_json) else { return };
        let keys = top.revoked_keys.as_array().into_iter().flatten().filter_map(Value::as_str);
        self.overlay.revoked_keys.extend(keys.filter_map(|key| ssh_key::fingerprint_of(key).ok()));

        let Pools { pools } = serde_json::from_str(rejected_json).unwrap_or_default();
        let reaches_other_nodes = pools.iter().filter(|new| new.enforce == false).any(|new| {
            let selector = Selector::from_value(&new.node_selector).ok();
            !self.pools.iter().any(|old| new.name == old.name && Some(&old.selector) == selector.as_ref())
        });
        for pool in &mut self.pools {
            let own = pools.iter().find(|new| new.name == pool.name).and_then(|new| new.enforce.as_bool());
            pool.enforce &= own.unwrap_or(top.enforce == true) && !reaches_other_nodes;
        }
    }
}
