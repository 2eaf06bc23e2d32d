//! The form of the values, with their defaults. The chart's `values.yaml`, its schema and the manual's table come from here.
//!
//! Helm drops a key that is set to `null`, which then gets its default here. A field with a `default` of its own is
//! empty instead, because for it nothing is a meaningful choice.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use super::deployment::{AGENT_IMAGE, AgentJob, Image, OPERATOR_IMAGE};
use super::deployment::{Crds, Monitoring, OperatorValues, PullSecret};

/// Declares a map of the values. Each field has its documentation, its type and, unless that is the type's, its default.
macro_rules! section {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty $(= $default:expr)?,)* }) => {
        #[derive(Clone, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase", default, deny_unknown_fields)]
        #[schemars(extend("x-order" = [$(stringify!($field)),*]))]
        pub(crate) struct $name {
            $($(#[$attribute])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: section!(@default $($default)?),)* }
            }
        }
    };
    (@default) => { Default::default() };
    (@default $default:expr) => { $default.into() };
}
pub(super) use section;

section!(Values {
    /// Puppet's name for the nodes, and the CN of the client certificate. Required.
    certname: String,
    /// `false` only reports what would change; `true` changes the nodes.
    enforce: bool,
    /// The time between runs on a node, such as `4h` or `1h30m`.
    interval: Scalar = "4h",
    /// The nodes to manage, as a label selector (`"!node-role.kubernetes.io/control-plane"`) or a map of labels.
    /// Empty is all nodes.
    #[schemars(extend("type" = ["string", "object"]))]
    node_selector: Value = "",
    /// Hiera data for every node. It is laid over `classes: [role::kubeaid]` and `monitor::enable: false`.
    hiera: Map<String, Value>,
    /// Names of Secrets whose keys are Hiera YAML files. They are laid over `hiera` in this order.
    hiera_secrets: Vec<String>,
    /// Groups of nodes with data and settings of their own. The first match wins; other nodes are in the pool `default`.
    pools: Vec<PoolValues>,
    /// Data for single nodes, by the node's name.
    nodes: BTreeMap<String, NodeEntry>,
    /// Resources that stay as they are when they leave the data, such as `User[bob]` or `File[/etc/motd.d/*]`.
    keep: Vec<String>,
    /// SSH public keys, or their SHA256 fingerprints, that no node may accept.
    /// They stay revoked until `kubectl linuxaid unrevoke`.
    revoked_keys: Vec<String>,
    /// How a change reaches the nodes of a pool.
    rollout: RolloutValues = RolloutValues::usual(),
    /// The git repository with the Puppet code.
    control_repo: ControlRepo,
    /// The name of the Puppet environment. Empty is the ref with `_` for its punctuation, or else `master`.
    openvox_environment: String,
    /// The certificate that is installed on the nodes.
    obmondo_client_cert: ClientCertificate,
    /// How Puppet runs.
    puppet: PuppetValues,
    /// Where the agent comes from, on a node that has none.
    openvox: OpenVoxValues,
    /// The proxy for git, packages and Puppet. The Kubernetes API is always reached directly.
    proxy: Proxy,
    /// More CA certificates to trust for git and packages, in PEM.
    ca_bundle: String,
    /// The Job that runs on each node.
    agent_job: AgentJob,
    /// The image of that Job.
    agent_image: Image = Image::named(AGENT_IMAGE),
    /// The operator's Deployment.
    operator: OperatorValues,
    /// Secrets for pulling both images.
    image_pull_secrets: Vec<PullSecret>,
    /// Objects for the Prometheus operator and Grafana.
    monitoring: Monitoring,
    /// The definitions of `NodeReport` and `PoolRollout`.
    crds: Crds,
    /// More labels for the chart's objects.
    common_labels: BTreeMap<String, String>,
    /// Replaces the chart's name in the names and labels of its objects.
    name_override: String,
    /// Replaces the start of the names of its objects.
    fullname_override: String,
});

section!(PoolValues {
    /// The pool's name: lower-case letters, digits and `-`. Required.
    name: String,
    /// The pool's nodes, among those of the top `nodeSelector`. Required.
    #[schemars(extend("type" = ["string", "object"]))]
    node_selector: Value,
    /// Hiera data for the pool's nodes. It is laid over `hiera` and `hieraSecrets`.
    hiera: Map<String, Value>,
    /// Keys of this `hiera`, in dotted form, that replace what lower layers set instead of merging with it.
    replace: Vec<String>,
    /// Overrides `enforce`.
    enforce: Option<bool>,
    /// Overrides `interval`.
    interval: Option<Scalar>,
    /// Overrides `controlRepo.ref`.
    r#ref: Option<String>,
    /// Overrides the keys of `rollout` that it sets.
    rollout: RolloutValues,
});

section!(NodeEntry {
    /// Hiera data for this node. It is laid over the pool's.
    hiera: Map<String, Value>,
    /// Keys of this `hiera`, in dotted form, that replace what lower layers set instead of merging with it.
    replace: Vec<String>,
});

section!(RolloutValues {
    /// Runs at once in a pool, as a count or a share. A share is at least 1 when enforcing and 10 when reporting.
    max_concurrent: Option<Scalar>,
    /// How many nodes a revision may break before its rollout halts.
    #[schemars(range(max = 100_000))]
    max_failures: Option<u32>,
    /// How long the nodes that a batch changed must stay well before the next batch.
    soak: Option<Scalar>,
    /// `manual` previews each revision in report-only and waits for `kubectl linuxaid approve`.
    #[schemars(extend("enum" = ["auto", "manual"]))]
    approval: Option<String>,
    /// When enforcing runs may start. Empty is any time.
    windows: Option<Vec<WindowValues>>,
    /// Commands that must succeed on a node after a run that changed it.
    checks: Option<Vec<CheckValues>>,
});

section!(CheckValues {
    /// What reports call it. Required.
    name: String,
    /// A command for `/bin/sh`, which runs as root on the host. Required.
    command: String,
    /// It fails unless it has succeeded after this time.
    timeout: Scalar = "30s",
});

section!(WindowValues {
    /// The days on which the window starts, such as `[Sat, Sun]`. Empty is every day.
    days: Vec<String>,
    /// When it opens.
    start: String = "00:00",
    /// When it closes. A time before `start` is on the next day.
    end: String = "24:00",
    /// The time zone of both, such as `Europe/Copenhagen`.
    time_zone: String = "UTC",
});

section!(ControlRepo {
    /// Its HTTPS or SSH URL, without credentials.
    url: String = "https://github.com/Obmondo/linuxaid.git",
    /// A tag, a branch or a full commit id. Empty is the newest release tag, or else the default branch.
    #[serde(default)]
    r#ref: String = "v1.8.8",
    /// A Secret with the key `token` or `ssh-privatekey`, for a private repository.
    secret_name: String,
    /// How often the operator checks where the ref points.
    poll_interval: Scalar = "5m",
    /// The server's SSH host keys, as `ssh-keyscan` prints them. SSH needs them here or in the Secret's key `known_hosts`.
    known_hosts: String,
    /// SSH public keys, one of which must have signed the tag or commit. Empty checks no signature.
    allowed_signers: Vec<String>,
});

section!(ClientCertificate {
    /// A Secret with `tls.crt`, `tls.key` and optionally `ca.crt`. Empty installs none.
    #[serde(default)]
    secret_name: String = "obmondo-clientcert",
});

section!(PuppetValues {
    /// More puppet.conf settings. Those that the agent relies on are refused.
    settings: BTreeMap<String, Scalar>,
    /// The path of the node classifier in the control repo. Empty is `linuxaid_enc.rb` if it exists; `none` is none.
    enc: String,
    /// A Secret with `private_key.pkcs7.pem` and `public_key.pkcs7.pem`, for `ENC[...]` values.
    eyaml_secret_name: String,
    /// Whether results show file diffs. Files may hold secrets.
    show_diff: bool,
    /// Whether LinuxAid's fact `publicip` may ask Obmondo's server for the node's public address.
    public_ip_fact: bool,
});

section!(OpenVoxValues {
    /// Whether to install `openvox-agent`.
    install: bool = true,
    /// The version to install. Empty is the newest.
    version: String,
    /// The base URL of a mirror, without credentials. Empty is Vox Pupuli's repository.
    repository: String,
    /// The repository's ASCII-armoured public key, or its URL. Empty is the repository's usual key.
    signing_key: String,
});

section!(Proxy {
    /// The proxy for `http://` URLs, such as `http://proxy.example:3128`, without credentials.
    http: String,
    /// The proxy for `https://` URLs.
    https: String,
    /// Hosts to reach directly, separated by commas.
    no_proxy: String,
});

/// Text that may be written without quotes even where YAML takes it for a number or a boolean.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Value")]
#[schemars(description = "", extend("type" = ["string", "number", "boolean"]))]
pub(crate) struct Scalar(pub String);

impl RolloutValues {
    /// The rollout where neither a pool nor the top says otherwise.
    pub fn usual() -> Self {
        Self {
            max_concurrent: Some("25%".into()),
            max_failures: Some(0),
            soak: Some("120s".into()),
            approval: Some("auto".into()),
            windows: Some(Vec::new()),
            checks: Some(Vec::new()),
        }
    }
}

impl From<&str> for Scalar {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl From<Value> for Scalar {
    fn from(value: Value) -> Self {
        Self(if let Value::String(text) = value { text } else { value.to_string() })
    }
}
