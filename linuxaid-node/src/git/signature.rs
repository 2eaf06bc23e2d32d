//! Checking the SSH signatures of tags and commits.

use linuxaid_core::repo::{remote::Remote, signature};
use linuxaid_core::{code::Pin, reason::Problem};
use ssh_key::{HashAlg, PublicKey, SshSig};

use super::store::{Store, oid};

/// Succeeds if one of `signers` signed the pin's tag or commit.
pub(super) fn verify(store: &Store, remote: &Remote, pin: &Pin, signers: &[String]) -> Result<(), Problem> {
    let mut keys = Vec::new();
    if let Ok((armoured, signed)) = store.repository.extract_signature(&oid(&pin.commit), None) {
        keys.extend(signer(&armoured, &signed));
    }
    if let Some(tag) = store.holdings.tag_object(&pin.commit) {
        let raw = store.read(|repository| Ok(repository.odb()?.read(oid(tag))?.data().to_vec()))?;
        keys.extend(signature::of_tag(&raw, pin).and_then(|(armoured, signed)| signer(armoured, signed)));
    }
    let found: Vec<String> = keys.iter().map(|key| key.fingerprint(HashAlg::Sha256).to_string()).collect();
    signature::check(remote, pin, &found, signers)
}

/// The key that made a valid signature.
fn signer(armoured: &[u8], signed: &[u8]) -> Option<PublicKey> {
    let parsed = SshSig::from_pem(armoured.trim_ascii()).ok()?;
    let key = PublicKey::from(parsed.public_key().clone());
    key.verify(signature::NAMESPACE, signed, &parsed).is_ok().then_some(key)
}
