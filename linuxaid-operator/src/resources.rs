//! Our two custom resources as kube types. Their CRDs are generated from the core's types.

use std::borrow::Cow;

use kube::{
    Resource,
    core::{NamespaceResourceScope, ObjectMeta},
};
use linuxaid_core::metadata;
use linuxaid_core::status::{NodeDetails, NodeStatus, PoolSpec, PoolStatus};
use serde::Deserialize;

/// The results of one node. It has no status subresource, so labels, status and details change in one write.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeReport {
    /// Its name is the node's.
    pub metadata: ObjectMeta,
    /// The state and the counts.
    pub status: NodeStatus,
    /// The long lists.
    pub details: NodeDetails,
}

/// The rollout of one pool.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PoolRollout {
    /// Its name is the pool's.
    pub metadata: ObjectMeta,
    /// What people decide.
    pub spec: PoolSpec,
    /// What the operator writes, through the status subresource.
    pub status: PoolStatus,
}

macro_rules! custom_resource {
    ($kind:ident, $plural:literal) => {
        impl Resource for $kind {
            type DynamicType = ();
            type Scope = NamespaceResourceScope;

            fn kind((): &()) -> Cow<'_, str> {
                stringify!($kind).into()
            }

            fn group((): &()) -> Cow<'_, str> {
                metadata::GROUP.into()
            }

            fn version((): &()) -> Cow<'_, str> {
                metadata::VERSION.into()
            }

            fn plural((): &()) -> Cow<'_, str> {
                $plural.into()
            }

            fn meta(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

custom_resource!(NodeReport, "nodereports");
custom_resource!(PoolRollout, "poolrollouts");
