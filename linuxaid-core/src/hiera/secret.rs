//! The Hiera files in one of `hieraSecrets`.

use std::sync::Arc;

use super::{Layer, Source, find_mistakes};
use crate::model::reason::{Problem, Reason};
use crate::model::{invalid::Invalid, limits};
use crate::{hiera::yaml, ports::cluster::SecretData};

/// The layers that one Secret holds, in the order of its keys. It has no `Debug`.
#[derive(Clone, PartialEq)]
pub struct SecretLayer {
    pub(crate) layers: Vec<(Source, Arc<Layer>)>,
}

impl SecretLayer {
    /// Reads each key of a Secret as a YAML file, in the dialect of values files. Errors quote none of its values.
    pub fn parse(name: &str, data: &SecretData) -> Result<Self, Problem> {
        let refuse = |reason, cause: &str| Problem::new(reason, format!("the Secret {name} of hieraSecrets {cause}"));
        if data.is_empty() {
            return Err(refuse(Reason::SecretMissing, "is empty: add a key that holds a Hiera YAML file"));
        }
        if data.values().map(Vec::len).sum::<usize>() > limits::SECRET_BYTES {
            return Err(refuse(Reason::InvalidData, &format!("is larger than {} bytes", limits::SECRET_BYTES)));
        }
        let mut budget = yaml::Budget::new(limits::SECRET_BYTES);
        let mut layers = Vec::new();
        for (key, bytes) in data {
            let unusable =
                |cause: &str| refuse(Reason::InvalidData, &format!("has no usable Hiera file in {key}: {cause}"));
            let file = yaml::read(bytes, &mut budget).map_err(|error| unusable(&error.message))?;
            if let Some((line, _)) = file.duplicates.first() {
                return Err(unusable(&format!("line {line}: this key stands twice in its map")));
            }
            for document in file.documents {
                let mut mistakes = Invalid::default();
                find_mistakes("", &document, &mut mistakes);
                if !mistakes.problems.is_empty() {
                    return Err(unusable(&mistakes.to_string()));
                }
                layers.push((Source::Secret { name: name.to_owned(), key: key.clone() }, Arc::new(document.into())));
            }
        }
        Ok(Self { layers })
    }
}
