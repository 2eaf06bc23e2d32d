//! What must be signed when `controlRepo.allowedSigners` is set, and which bytes a tag's signature covers.

use super::{refs::tag_name, remote::Remote};
use crate::model::reason::{Problem, Reason};
use crate::model::{code::Pin, ssh_key};

/// The namespace in which git makes SSH signatures.
pub const NAMESPACE: &str = "git";

const ARMOUR: &[u8] = b"\n-----BEGIN SSH SIGNATURE-----";

/// Whether a module needs a signature of its own. The control repo's covers only a commit id in its `Puppetfile`.
pub fn module_needs_one(module: &Pin) -> bool {
    module.reference.is_some()
}

/// Splits a raw tag object into its signature and what that covers, if it is the tag that `pin` names.
///
/// The name counts, so that an old signed release cannot be served under a new name.
pub fn of_tag<'a>(raw: &'a [u8], pin: &Pin) -> Option<(&'a [u8], &'a [u8])> {
    let header = format!("object {}\ntype commit\ntag {}\n", pin.commit, tag_name(pin.reference.as_deref())?);
    let (signed, signature) = raw.split_at(raw.windows(ARMOUR.len()).rposition(|window| window == ARMOUR)? + 1);
    signed.starts_with(header.as_bytes()).then_some((signature, signed))
}

/// Succeeds if one of the keys that made a valid signature, given by their fingerprints, is among the `allowed` lines.
pub fn check(remote: &Remote, pin: &Pin, signers: &[String], allowed: &[String]) -> Result<(), Problem> {
    let mut allowed = allowed.iter().filter_map(|line| ssh_key::parse_line(line).ok());
    if allowed.any(|key| signers.iter().any(|signer| signer == key.fingerprint.as_str())) {
        return Ok(());
    }
    let what = match tag_name(pin.reference.as_deref()) {
        Some(tag) => format!("the tag {tag} or its commit {}", pin.commit),
        None => format!("the commit {}", pin.commit),
    };
    let found = match signers {
        [] => "There is no valid SSH signature".to_owned(),
        _ => format!("It is signed by {}", signers.join(" and ")),
    };
    let message = format!("None of controlRepo.allowedSigners signed {what} of {remote}. {found}.");
    Err(Problem::new(Reason::BadSignature, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_vouches_only_for_its_own_name_and_commit() {
        let pin = |name: &str, digit: &str| Pin {
            url: String::new(),
            reference: Some(name.to_owned()),
            commit: digit.repeat(40).parse().unwrap(),
        };
        let signed = format!("object {}\ntype commit\ntag v1\ntagger a\n\nRelease\n", "1".repeat(40));
        let signature = "-----BEGIN SSH SIGNATURE-----\nAAAA\n-----END SSH SIGNATURE-----\n";
        let raw = format!("{signed}{signature}");
        assert_eq!(of_tag(raw.as_bytes(), &pin("refs/tags/v1", "1")), Some((signature.as_bytes(), signed.as_bytes())));
        assert_eq!(of_tag(raw.as_bytes(), &pin("refs/tags/v2", "1")), None);
        assert_eq!(of_tag(raw.as_bytes(), &pin("refs/tags/v1", "2")), None);
        assert_eq!(of_tag(signed.as_bytes(), &pin("refs/tags/v1", "1")), None);
    }
}
