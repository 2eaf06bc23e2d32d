//! The name of the Puppet environment that a ref is checked out in.

use crate::model::names::{EnvironmentName, GitRef};

/// The Hiera key that repeats the name where there is a ref. Puppet need not look it up.
pub(crate) const HIERA_KEY: &str = "common::system::openvox::environment";

/// The chosen name; else the ref with `_` for each character that a name cannot hold; else `master`.
pub fn name(chosen: Option<&EnvironmentName>, reference: Option<&GitRef>) -> EnvironmentName {
    chosen.cloned().unwrap_or_else(|| {
        let text = reference.map_or("master", GitRef::as_str).replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        text.try_into().expect("a ref is never empty, nor longer than a name may be")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefers_the_chosen_name_then_the_ref_then_master() {
        let longest = "é".repeat(100);
        for (chosen, reference, expected) in [
            (Some("production"), Some("v1.8.8"), "production"),
            (None, Some("v1.8.8"), "v1_8_8"),
            (None, Some("feature/Add-é"), "feature_Add__"),
            (None, Some(longest.as_str()), &"_".repeat(100)),
            (None, None, "master"),
        ] {
            let chosen = chosen.map(|text| text.parse().unwrap());
            let reference = reference.map(|text| text.parse().unwrap());
            assert_eq!(name(chosen.as_ref(), reference.as_ref()).as_str(), expected);
        }
    }
}
