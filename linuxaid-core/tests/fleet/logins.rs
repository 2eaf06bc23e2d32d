//! Ways in that the data does not give.

use linuxaid_core::observed::Kind;
use serde_json::json;

use crate::{revocation::fingerprint, world::World};

fn warnings(world: &World) -> Vec<String> {
    let events = &world.cluster.state().events;
    events
        .iter()
        .filter(|it| it.reason == "UnmanagedAccess" && it.warning && it.kind == Kind::Report)
        .map(|it| it.message.clone())
        .collect()
}

#[test]
fn an_unmanaged_key_is_news_if_the_node_did_not_have_it_at_first_and_until_it_goes_or_is_a_week_old() {
    for is_removed in [true, false] {
        let mut world = World::new(1, json!({}));
        world.host("n0").strange_keys.insert(fingerprint(1));
        world.until_ready();
        assert_eq!((world.report("n0").new_access, warnings(&world).len()), (None, 0));

        world.host("n0").strange_keys.insert(fingerprint(2));
        world.wait(24 * 3600);
        let way = format!("root:{}", fingerprint(2));
        assert_eq!(warnings(&world), [format!("Found what the data does not give: {way}.")]);
        assert_eq!(world.cluster.state().details["n0"].new_access, [way]);
        assert_eq!(world.pool("default").counts.with_new_access, 1);

        world.host("n0").strange_keys.retain(|key| !is_removed || *key != fingerprint(2));
        world.wait(if is_removed { 6 * 3600 } else { 7 * 24 * 3600 });
        assert_eq!((world.report("n0").new_access, world.pool("default").counts.with_new_access), (None, 0));
    }
}
