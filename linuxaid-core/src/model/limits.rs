//! How large values and Hiera data may be. The limits keep them within one Kubernetes object and the operator's memory.

/// The most bytes in a values file, and in all values together as indented JSON.
pub const VALUES_BYTES: usize = 1_000_000;
/// The most bytes in one Secret of `hieraSecrets`.
pub const SECRET_BYTES: usize = 250_000;
/// The most bytes of Hiera data for one node, as JSON.
pub const NODE_DATA_BYTES: usize = 400_000;
/// The most maps, lists and plain values in all values together or in one Secret, with aliases expanded.
pub const ENTRIES: usize = 50_000;
/// How deep maps and lists may nest.
pub const DEPTH: usize = 32;
/// The most bytes in a key of Hiera data. Puppet's YAML reader takes 1,024 with quotes and escapes.
pub const KEY_BYTES: usize = 1_000;
/// The most pools. Each holds a copy of the data.
pub const POOLS: usize = 200;
