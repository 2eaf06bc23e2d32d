//! The operator's settings: the chart's values, checked and parsed.

mod checks;
#[doc(hidden)]
pub mod duration;
mod explain;
mod overlay;
mod pod;
mod pools;
mod puppet;
pub mod revision;
mod safety;
pub mod selector;
mod size;
#[cfg(test)]
mod tests;
mod url;
#[doc(hidden)]
pub mod values;
pub mod window;

use std::{collections::BTreeMap, str::FromStr, sync::Arc};

pub use explain::Explanation;
use jiff::SignedDuration;
pub use pools::{Limit, PoolSettings, RolloutSettings};
use serde_json::{Map, Value};

use crate::hiera::{self, Layer, Merged, SecretLayer, Source};
pub use crate::model::invalid::{Invalid, Remark};
use crate::model::labels::{self, Labels};
use crate::model::{agent_pod::AgentPod, inputs::Overlay, invalid::child, names::Certname};
use crate::settings::selector::Selector;
use crate::settings::values::{form::Values, schema};

/// Everything that the values tell the operator.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Puppet's name for the nodes.
    pub certname: Certname,
    /// The control repo's URL, which holds no credentials.
    pub repo_url: String,
    /// How often refs are resolved.
    pub poll_interval: SignedDuration,
    /// The nodes to manage.
    pub selector: Selector,
    /// The data for every node.
    pub hiera: Layer,
    /// The names of the Secrets with more data, lowest layer first.
    pub hiera_secrets: Vec<String>,
    /// The pools, in the order in which they match. The last is `default`.
    pub pools: Vec<PoolSettings>,
    /// The data for single nodes.
    pub nodes: BTreeMap<String, Layer>,
    /// Resources that stay as they are when they leave the data.
    pub keep: Vec<String>,
    /// Extra puppet.conf settings.
    pub puppet_settings: BTreeMap<String, String>,
    /// The node classifier, as in [`crate::model::inputs::Program::enc`].
    pub enc: Option<String>,
    /// What applies to every revision.
    pub overlay: Overlay,
    /// The limits of a Job.
    pub job: JobSettings,
    /// The agent's pod.
    pub pod: Arc<AgentPod>,
    /// What is allowed, but may need a look.
    pub warnings: Vec<Remark>,
}

/// The limits of a Job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobSettings {
    /// How long a finished Job stays.
    pub ttl_seconds: u32,
    /// When the agent stops a run.
    pub deadline_seconds: u64,
    /// The Job's own retries.
    pub backoff_limit: u32,
}

impl Settings {
    /// Reads the chart's values from JSON, or says everything that is wrong with them.
    ///
    /// ```
    /// use linuxaid_core::settings::Settings;
    ///
    /// let invalid = Settings::parse(r#"{"certname": "prod.example", "enfroce": true}"#).unwrap_err();
    /// assert_eq!(invalid.to_string(), "enfroce: is not a value of this chart; did you mean enforce?");
    /// ```
    pub fn parse(json: &str) -> Result<Self, Invalid> {
        let (values, mut invalid) = read_values(json)?;
        let mut later = Invalid::default();
        let settings = Self::from_values(values, &mut later);
        // A value of the wrong form was taken out, and must not be reported as missing too.
        let misformed: std::collections::BTreeSet<_> =
            invalid.problems.iter().map(|first| first.path.clone()).collect();
        invalid.problems.extend(later.problems.into_iter().filter(|Remark { path, .. }| {
            let parents = path.match_indices('.').map(|(end, _)| &path[..end]);
            !parents.chain([path.as_str()]).any(|path| misformed.contains(path))
        }));
        settings.filter(|_| invalid.problems.is_empty()).ok_or(invalid)
    }

    /// The settings that `helm install` would give the operator for these `-f` files, each a name and its content.
    ///
    /// ```
    /// let file = "certname: prod.example\nenforce: yes\n";
    /// let settings = linuxaid_core::settings::Settings::from_files([("values.yaml", file)]).unwrap();
    /// assert!(settings.pools[0].enforce);
    /// ```
    pub fn from_files(files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> Result<Self, Invalid> {
        let values::Combined { values, warnings } = values::combine(files)?;
        let mut settings = Self::parse(&format!("{:#}", Value::Object(values)))?;
        settings.warnings.extend(warnings);
        let mut invalid = Invalid::default();
        for pool in &settings.pools {
            invalid.take(&format!("pool {}", pool.name), hiera::check(settings.pool_data(pool, &[]).data()));
        }
        if invalid.problems.is_empty() { Ok(settings) } else { Err(invalid) }
    }

    /// The pools that match a node; the first is its own. There is none if `nodeSelector` leaves the node out, and
    /// `default` is only among them if it is alone.
    pub fn pools_of<'a>(&'a self, labels: &Labels) -> impl Iterator<Item = &'a PoolSettings> {
        let pools = if self.selector.matches(labels) { self.pools.as_slice() } else { &[] };
        let matching = pools.iter().filter(|pool| pool.selector.matches(labels)).enumerate();
        matching.filter(|(rank, pool)| *rank == 0 || !pool.selector.is_empty()).map(|(_, pool)| pool)
    }

    /// The data of a pool's nodes, before their own entries. `secrets` are those of `hiera_secrets`, in that order.
    pub fn pool_data(&self, pool: &PoolSettings, secrets: &[SecretLayer]) -> Merged {
        let mut merged = Merged::default();
        let environment = pool.reference.is_some().then_some(&pool.environment);
        merged.push(Source::Defaults, Arc::new(hiera::defaults(environment)));
        merged.push(Source::Values, Arc::new(self.hiera.clone()));
        for (source, layer) in secrets.iter().flat_map(|secret| &secret.layers) {
            merged.push(source.clone(), Arc::clone(layer));
        }
        merged.push(Source::Pool(pool.name.clone()), Arc::new(pool.hiera.clone()));
        merged
    }

    fn from_values(mut values: Values, invalid: &mut Invalid) -> Option<Self> {
        if values.certname.is_empty() {
            invalid.add("certname", "is required: set it to the CN of the client certificate, such as prod.example");
        }
        let certname = optional("certname", &values.certname, invalid);
        let poll_interval = period("controlRepo.pollInterval", &values.control_repo.poll_interval.0, 1, invalid);
        let selector = invalid.take("nodeSelector", Selector::from_value(&values.node_selector));
        let hiera = layer("", std::mem::take(&mut values.hiera), &[], invalid);
        for (index, name) in values.hiera_secrets.iter().enumerate() {
            check_name(&format!("hieraSecrets[{index}]"), name, invalid);
        }
        let pools = pools::read(&mut values, invalid);
        let mut nodes = BTreeMap::new();
        for (name, entry) in std::mem::take(&mut values.nodes) {
            let path = child("nodes", &name);
            check_name(&path, &name, invalid);
            nodes.insert(name, layer(&path, entry.hiera, &entry.replace, invalid));
        }
        let mut warnings = Vec::new();
        let repo_url = url::control_repo(&values.control_repo, invalid, &mut warnings);
        let puppet_settings = puppet::settings(&values.puppet, invalid);
        let keep = puppet::kept_resources(&values.keep, invalid);
        let enc = puppet::classifier(&values.puppet, invalid);
        let overlay = overlay::read(&values, invalid, &mut warnings);
        let pod = Arc::new(pod::read(&values, invalid));
        let job = JobSettings {
            ttl_seconds: values.agent_job.ttl_seconds_after_finished,
            deadline_seconds: values.agent_job.active_deadline_seconds.into(),
            backoff_limit: values.agent_job.backoff_limit,
        };
        Some(Self {
            certname: certname?,
            repo_url,
            poll_interval,
            selector: selector?,
            hiera,
            hiera_secrets: values.hiera_secrets,
            pools,
            nodes,
            keep,
            puppet_settings,
            enc,
            overlay,
            job,
            pod,
            warnings,
        })
    }
}

/// The values that have the right form, and the problems of the others.
fn read_values(json: &str) -> Result<(Values, Invalid), Invalid> {
    let unreadable = |error| Invalid::one("values", error);
    size::check(json).map_err(|message| Invalid::one("values", message))?;
    let mut values: Map<String, Value> = serde_json::from_str(json).map_err(unreadable)?;
    let mut invalid = Invalid::default();
    schema::conform(&mut values, &mut invalid);
    Ok((serde_json::from_value(values.into()).map_err(unreadable)?, invalid))
}

/// The `hiera` and `replace` of the map at `path`.
fn layer(path: &str, data: Map<String, Value>, replace: &[String], invalid: &mut Invalid) -> Layer {
    hiera::find_mistakes(&child(path, "hiera"), &data, invalid);
    let mut layer = Layer::from(data);
    for (index, text) in replace.iter().enumerate() {
        let path = format!("{path}.replace[{index}]");
        let Some(key) = invalid.take(&path, text.parse::<hiera::DottedKey>()) else { continue };
        if key.get(&layer.data).is_none() {
            invalid.add(&path, format!("the hiera beside it does not set {text:?}; a part with a dot needs quotes"));
        }
        layer.replace.push(key);
    }
    layer
}

/// A name, or none for empty text.
fn optional<T: FromStr<Err: std::fmt::Display>>(path: &str, text: &str, invalid: &mut Invalid) -> Option<T> {
    if text.is_empty() { None } else { invalid.take(path, text.parse()) }
}

/// A duration of up to a year.
fn period(path: &str, text: &str, least_seconds: i64, invalid: &mut Invalid) -> SignedDuration {
    let allowed = SignedDuration::from_secs(least_seconds)..=SignedDuration::from_hours(8760);
    let period = invalid.take(path, duration::parse(text));
    if period.is_some_and(|period| !allowed.contains(&period)) {
        invalid.add(path, format!("{text:?} is not from {least_seconds}s to 8760h: write a time such as 4h or 90m"));
    }
    period.unwrap_or_default()
}

/// Checks the name of a Kubernetes object. The message leaves it out, as it may be a token that was meant for a Secret.
fn check_name(path: &str, name: &str, invalid: &mut Invalid) {
    if !labels::is_object_name(name) {
        invalid.add(path, "is not the name of a Kubernetes object: use lower-case letters, digits, '-' and '.'");
    }
}
