//! The settings of each pool, with what it inherits from the top of the values.

use std::str::FromStr;

use jiff::SignedDuration;

use super::{checks, layer, optional, period};
use crate::hiera::{Layer, environment};
use crate::model::assignment::{Check, Mode};
use crate::model::names::{EnvironmentName, GitRef};
use crate::model::{invalid::Invalid, labels, limits, metadata::DEFAULT_POOL};
use crate::settings::selector::Selector;
use crate::settings::values::form::{PoolValues, RolloutValues, Values};
use crate::settings::window::{Window, Windows};

/// The settings of one pool.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolSettings {
    /// Its name.
    pub name: String,
    /// Its nodes, but for those of earlier pools. Only that of `default` is empty.
    pub selector: Selector,
    /// Whether Puppet may change them.
    pub enforce: bool,
    /// The time between runs on a node.
    pub interval: SignedDuration,
    /// The control repo's ref; none for the newest release.
    pub reference: Option<GitRef>,
    /// The directory that the code is checked out in.
    pub environment: EnvironmentName,
    /// Its own data.
    pub hiera: Layer,
    /// How a change reaches its nodes.
    pub rollout: RolloutSettings,
}

/// How a change reaches the nodes of a pool.
#[derive(Clone, Debug, PartialEq)]
pub struct RolloutSettings {
    /// How many runs may be under way at once.
    pub max_concurrent: Limit,
    /// How many regressions are tolerated.
    pub max_failures: u32,
    /// How long a changed node must stay Ready.
    pub soak: SignedDuration,
    /// Whether each revision waits for approval.
    pub manual_approval: bool,
    /// When enforcing runs may start.
    pub windows: Windows,
    /// What must succeed on a node after a run that changed it.
    pub checks: Vec<Check>,
}

/// A number of runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// This many.
    Count(usize),
    /// This many in a hundred of the pool's nodes.
    Percent(usize),
}

impl Limit {
    /// The limit in a pool of this size. A share is rounded down, but is at least 1 when enforcing and 10 when reporting.
    pub fn runs(self, mode: Mode, nodes: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (nodes * percent / 100).max(if mode == Mode::Enforce { 1 } else { 10 }),
        }
    }
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let limit = match text.strip_suffix('%') {
            Some(share) => share.trim_end().parse().ok().filter(|share| (1..=100).contains(share)).map(Self::Percent),
            None => text.parse().ok().filter(|count| (1..=1_000_000).contains(count)).map(Self::Count),
        };
        limit.ok_or_else(|| format!("{text:?} is neither a count of 1 or more nor a share from 1% to 100%"))
    }
}

/// The pools of the values, then `default`.
pub(super) fn read(values: &mut Values, invalid: &mut Invalid) -> Vec<PoolSettings> {
    let chosen = optional("openvoxEnvironment", &values.openvox_environment, invalid);
    let reference = optional("controlRepo.ref", &values.control_repo.r#ref, invalid);
    let mut default = PoolSettings {
        name: DEFAULT_POOL.to_owned(),
        selector: Selector::default(),
        enforce: values.enforce,
        interval: period("interval", &values.interval.0, 1, invalid),
        environment: environment::name(chosen.as_ref(), reference.as_ref()),
        reference,
        hiera: Layer::default(),
        rollout: RolloutSettings {
            max_concurrent: Limit::Count(1),
            max_failures: 0,
            soak: SignedDuration::ZERO,
            manual_approval: false,
            windows: Windows::default(),
            checks: Vec::new(),
        },
    };
    for rollout in [&RolloutValues::usual(), &values.rollout] {
        default.rollout.set("rollout", rollout, invalid);
    }
    if values.pools.len() > limits::POOLS {
        invalid.add("pools", format!("lists more than {} pools: put data for single nodes under nodes", limits::POOLS));
        values.pools.clear();
    }
    let mut pools: Vec<PoolSettings> = Vec::new();
    for (index, pool) in std::mem::take(&mut values.pools).into_iter().enumerate() {
        let path = format!("pools[{index}]");
        if let Some(mistake) = name_mistake(&pool.name, &pools) {
            invalid.add(&format!("{path}.name"), mistake);
        }
        let mut settings = default.clone();
        settings.set(&path, pool, invalid);
        settings.environment = environment::name(chosen.as_ref(), settings.reference.as_ref());
        pools.push(settings);
    }
    pools.push(default);
    pools
}

fn name_mistake(name: &str, earlier: &[PoolSettings]) -> Option<String> {
    if !labels::is_object_name(name) || !labels::is_value(name) {
        Some(format!(
            "{name:?} is not a pool's name: use up to 63 lower-case letters, digits and '-', as in gpu-workers"
        ))
    } else if name == DEFAULT_POOL {
        Some("default is the pool of the nodes that match no other, and takes the values at the top".to_owned())
    } else {
        earlier.iter().any(|pool| pool.name == name).then(|| format!("an earlier pool is named {name} too"))
    }
}

impl PoolSettings {
    fn set(&mut self, path: &str, pool: PoolValues, invalid: &mut Invalid) {
        self.name = pool.name;
        let selector_path = format!("{path}.nodeSelector");
        if let Some(selector) = invalid.take(&selector_path, Selector::from_value(&pool.node_selector)) {
            if selector.is_empty() {
                invalid
                    .add(&selector_path, "is required, such as \"role=worker\"; one that starts with ! needs quotes");
            }
            self.selector = selector;
        }
        self.enforce = pool.enforce.unwrap_or(self.enforce);
        if let Some(interval) = pool.interval {
            self.interval = period(&format!("{path}.interval"), &interval.0, 1, invalid);
        }
        if let Some(reference) = pool.r#ref {
            self.reference = optional(&format!("{path}.ref"), &reference, invalid);
        }
        self.hiera = layer(path, pool.hiera, &pool.replace, invalid);
        self.rollout.set(&format!("{path}.rollout"), &pool.rollout, invalid);
    }
}

impl RolloutSettings {
    fn set(&mut self, path: &str, rollout: &RolloutValues, invalid: &mut Invalid) {
        if let Some(text) = &rollout.max_concurrent
            && let Some(limit) = invalid.take(&format!("{path}.maxConcurrent"), text.0.parse())
        {
            self.max_concurrent = limit;
        }
        self.max_failures = rollout.max_failures.unwrap_or(self.max_failures);
        if let Some(soak) = &rollout.soak {
            self.soak = period(&format!("{path}.soak"), &soak.0, 0, invalid);
        }
        if let Some(approval) = &rollout.approval {
            self.manual_approval = approval == "manual";
        }
        if let Some(checks) = &rollout.checks {
            self.checks = checks::read(&format!("{path}.checks"), checks, invalid);
        }
        let Some(windows) = &rollout.windows else { return };
        let mut parsed = Vec::new();
        for (index, window) in windows.iter().enumerate() {
            match Window::parse(&window.days, &window.start, &window.end, &window.time_zone) {
                Ok(window) => parsed.push(window),
                Err(problems) => {
                    for problem in problems {
                        invalid.add(&format!("{path}.windows[{index}].{}", problem.field), problem);
                    }
                }
            }
        }
        self.windows = parsed.into_iter().collect();
    }
}
