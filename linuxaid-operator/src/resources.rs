//! Our custom resources as kube types. Their CRDs are generated from the core's types.

use std::borrow::Cow;

use kube::{
    Resource,
    core::{NamespaceResourceScope, ObjectMeta},
};
use linuxaid_core::metadata;
use linuxaid_core::status::{NodeDetails, NodeStatus, PoolSpec, PoolStatus, RevokedKeySpec};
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

/// A key that no node may accept.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct RevokedKey {
    /// Its name is usually [`RevokedKeySpec::object_name`].
    pub metadata: ObjectMeta,
    /// The key.
    pub spec: RevokedKeySpec,
}

impl RevokedKey {
    /// The object to create for a key.
    pub fn manifest(spec: &RevokedKeySpec) -> serde_json::Value {
        let metadata = serde_json::json!({ "name": spec.object_name() });
        serde_json::json!({ "apiVersion": Self::api_version(&()), "kind": Self::kind(&()), "metadata": metadata, "spec": spec })
    }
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
custom_resource!(RevokedKey, "revokedkeys");
