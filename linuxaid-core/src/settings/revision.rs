//! A revision: everything that decides the results of a pool's runs, under one name.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::hiera::{self, Base, Layer, SecretLayer};
use crate::model::hash::{InputsHash, RevisionId, Salt, ShortHash};
use crate::model::inputs::{Overlay, Program, RunInputs};
use crate::model::reason::{Problem, Reason};
use crate::model::{code::Code, names::GitRef};
use crate::settings::{PoolSettings, Settings};

/// What a Kubernetes Secret holds, less room for its key.
const MAX_STORED_BYTES: usize = 1024 * 1024 - 1024;

/// What gets rolled out and approved. Holds secrets, so it has no `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    id: RevisionId,
    /// The hashes are stored with the content, so that a release which hashes differently still knows them.
    shared_inputs: InputsHash,
    own_inputs: BTreeMap<String, InputsHash>,
    content: Content,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Content {
    pool: String,
    reference: Option<GitRef>,
    program: Program,
    data: Map<String, Value>,
    secret_strings: BTreeSet<String>,
    nodes: BTreeMap<String, Layer>,
}

/// What a revision is made from.
pub struct Ingredients<'a> {
    /// The settings.
    pub settings: &'a Settings,
    /// The pool, which is one of the settings'.
    pub pool: &'a PoolSettings,
    /// The content of the settings' `hiera_secrets`, in their order.
    pub secrets: &'a [SecretLayer],
    /// What the pool's ref points at.
    pub code: &'a Code,
    /// The nodes whose own entries belong to this pool.
    pub nodes: &'a BTreeSet<String>,
    /// As in [`Program::locks_earlier_accounts`].
    pub locks_earlier_accounts: bool,
}

impl Revision {
    /// Merges and checks a pool's data.
    pub fn new(salt: &Salt, ingredients: &Ingredients) -> Result<Self, Problem> {
        let Ingredients { settings, pool, secrets, code, nodes, locks_earlier_accounts } = *ingredients;
        let merged = settings.pool_data(pool, secrets);
        let entries = nodes.iter().filter_map(|name| Some((name.clone(), settings.nodes.get(name)?.clone())));
        let content = Content {
            pool: pool.name.clone(),
            reference: pool.reference.clone(),
            program: Program {
                code: code.clone(),
                certname: settings.certname.clone(),
                environment: pool.environment.clone(),
                settings: settings.puppet_settings.clone(),
                enc: settings.enc.clone(),
                keep: settings.keep.clone(),
                locks_earlier_accounts,
            },
            data: merged.data().clone(),
            secret_strings: merged.secret_strings(),
            nodes: entries.collect(),
        };
        let of_data = |owner: String| move |it: Problem| Problem::new(it.reason, format!("The data of {owner}: {it}"));
        hiera::check(&content.data).map_err(of_data(format!("pool {}", pool.name)))?;
        let shared_inputs = InputsHash(ShortHash::of(&(salt, &content.pool, &content.program, &content.data)));
        let (base, program) = (Base::new(&content.data, salt), ShortHash::of(&(&content.pool, &content.program)));
        let own = |(name, entry): (&String, &Layer)| {
            let digest = base.digest_with(entry).map_err(of_data(format!("node {name}")))?;
            Ok((
                name.clone(),
                digest.map_or(shared_inputs, |digest| InputsHash(ShortHash::of(&(salt, program, digest)))),
            ))
        };
        let own_inputs = content.nodes.iter().map(own).collect::<Result<_, Problem>>()?;
        let revision = Self { id: RevisionId(ShortHash::of(&(salt, &content))), shared_inputs, own_inputs, content };
        if revision.to_bytes().len() > MAX_STORED_BYTES {
            let message = format!("The data of pool {} and its nodes is over 1 MB: move some to the repo.", pool.name);
            return Err(Problem::new(Reason::InvalidData, message));
        }
        Ok(revision)
    }

    /// Reads a stored revision. There is no error message, as it would quote secrets.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }

    /// The stored form.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("revisions have string keys")
    }

    /// The revision's name.
    pub fn id(&self) -> RevisionId {
        self.id
    }

    /// Whether its hashes were made with this salt.
    pub(crate) fn is_salted_with(&self, salt: &Salt) -> bool {
        self.id.0 == ShortHash::of(&(salt, &self.content))
    }

    /// What Puppet runs.
    pub fn program(&self) -> &Program {
        &self.content.program
    }

    /// Its code, if that came from this URL and ref.
    pub(crate) fn code_of(&self, url: &str, reference: Option<&GitRef>) -> Option<&Code> {
        let code = &self.content.program.code;
        (code.repo.url == url && self.content.reference.as_ref() == reference).then_some(code)
    }

    /// A node's own entry.
    pub fn entry(&self, node: &str) -> Option<&Layer> {
        self.content.nodes.get(node)
    }

    /// A hash of what nodes without an entry get.
    pub(crate) fn shared_inputs(&self) -> InputsHash {
        self.shared_inputs
    }

    /// A hash of what one node gets. A node runs for a new revision only if this changes.
    pub fn inputs(&self, node: &str) -> InputsHash {
        self.own_inputs.get(node).copied().unwrap_or(self.shared_inputs)
    }

    /// What one node's Job may read.
    pub(crate) fn run_inputs(&self, node: &str, overlay: Overlay) -> RunInputs {
        let mut data = self.content.data.clone();
        if let Some(entry) = self.entry(node) {
            hiera::overlay(&mut data, entry);
        }
        let present = hiera::strings(data.values().collect());
        let secret_strings = self.content.secret_strings.intersection(&present).cloned().collect();
        hiera::remove_keys(&mut data, &overlay.revoked_keys);
        RunInputs { program: self.content.program.clone(), data, secret_strings, overlay }
    }
}
