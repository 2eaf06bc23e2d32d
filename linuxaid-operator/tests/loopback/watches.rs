//! The lists and watches of the `Cluster` port.

use anyhow::{Result, bail};
use linuxaid_core::observed::{Body, Change, Kind, Object};
use linuxaid_core::{metadata, ports::cluster::Cluster};
use serde_json::json;
use xtask::loopback::node_name;

use crate::world::{World, drifted};

#[test]
fn a_list_has_every_page_and_its_watch_goes_on_from_it() -> Result<()> {
    let world = World::new(&json!({}), 230, drifted)?;
    let (cluster, api) = (world.adapter()?, &world.plane.api);
    let nodes = world.run(cluster.list(Kind::Node))?;
    let Body::Node(node) = &nodes[0].body else { bail!("not a Node") };
    assert_eq!((nodes.len(), &nodes[0].name), (230, &node_name(0)));
    assert_eq!(node.labels.get("topology.kubernetes.io/zone"), Some("eu-central-1a"));
    assert_eq!((node.ready, node.os_image.as_str(), node.boot_id.len()), (true, "Ubuntu 24.04.3 LTS", 36));

    let path = format!("nodes/{}", node_name(7));
    let cordon = json!({
        "metadata": { "annotations": { metadata::PAUSED_ANNOTATION: "true" } },
        "spec": { "unschedulable": true, "taints": [{ "key": "example.org/draining", "effect": "NoSchedule" }] },
    });
    api.patch(&path, &cordon)?;
    let first = world.change(&cluster, Some)?;
    let Change::Put(Object { name, body: Body::Node(node), version, .. }) = first else { bail!("{first:?}") };
    assert_eq!((name, node.unschedulable, node.paused.as_deref()), (node_name(7), true, Some("true")));
    assert_eq!(node.taints, ["example.org/draining"]);

    api.delete(&path)?;
    let second = world.change(&cluster, Some)?;
    assert!(
        matches!(second, Change::Deleted { kind: Kind::Node, version: later, .. } if later > version),
        "{second:?}"
    );
    Ok(())
}

#[test]
fn a_watch_misses_nothing_over_a_short_outage_and_owns_up_to_a_long_one() -> Result<()> {
    let world = World::new(&json!({}), 1, drifted)?;
    let cluster = world.adapter()?;
    let is_about =
        |number| move |change| matches!(change, Change::Put(node) if node.name == node_name(number)).then_some(());

    world.relay.cut();
    world.plane.add_nodes(1..2, &world.kubelet)?;
    world.relay.restore();
    world.change(&cluster, is_about(1))?;

    world.relay.cut();
    world.change(&cluster, |change| (change == Change::Lost(Kind::Node)).then_some(()))?;
    let error = world.run(cluster.list(Kind::Node)).unwrap_err().to_string();
    assert!(error.starts_with("cannot list Nodes: the connection to the API server failed"), "{error}");

    world.relay.restore();
    assert_eq!(world.run(cluster.list(Kind::Node))?.len(), 2);
    world.plane.add_nodes(2..3, &world.kubelet)?;
    world.change(&cluster, is_about(2))
}
