//! What takes effect even from settings that are rejected.

use serde::Deserialize;
use serde_json::Value;

use super::Settings;
use crate::model::{metadata::DEFAULT_POOL, ssh_key};
use crate::settings::selector::Selector;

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
    /// Nothing is switched on, and no key is let back in. Where the rejected settings have nodes that only report, a
    /// pool goes on enforcing only if it and the pools before it select as they did: any other might hold such a node.
    pub(crate) fn apply_safety(&mut self, rejected_json: &str) {
        let Ok(top) = serde_json::from_str::<Switches>(rejected_json) else { return };
        let keys = top.revoked_keys.as_array().into_iter().flatten().filter_map(Value::as_str);
        self.overlay.revoked_keys.extend(keys.filter_map(|key| ssh_key::fingerprint_of(key).ok()));

        let Pools { pools } = serde_json::from_str(rejected_json).unwrap_or_default();
        let enforces = |own: Option<&Switches>| own.and_then(|it| it.enforce.as_bool()).unwrap_or(top.enforce == true);
        let all_enforce = enforces(None) && pools.iter().all(|new| enforces(Some(new)));
        let mut selects_alike = true;
        for (index, pool) in self.pools.iter_mut().enumerate() {
            selects_alike &= pools.get(index).map_or(pool.name == DEFAULT_POOL, |new| {
                new.name == pool.name && Selector::from_value(&new.node_selector).is_ok_and(|it| it == pool.selector)
            });
            pool.enforce &= all_enforce || (selects_alike && enforces(pools.get(index)));
        }
    }
}
