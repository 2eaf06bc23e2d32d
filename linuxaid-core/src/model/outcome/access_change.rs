//! What pending changes mean for one person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One thing that an account would gain or lose.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessChange {
    /// What happens.
    pub effect: Effect,
    /// The account's name.
    pub account: String,
}

/// What an account gains or loses, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Effect {
    /// Nobody can log in to it any more.
    LosesLogin,
    /// Someone can log in to it, and nobody could.
    GainsLogin,
    /// No sudo rule names it any more.
    LosesSudo,
    /// A sudo rule names it, and none did.
    GainsSudo,
    /// It accepts a key no more, and still has a way in.
    LosesKey,
    /// It accepts a further key.
    GainsKey,
}
