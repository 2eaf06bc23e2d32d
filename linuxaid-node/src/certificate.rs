//! Reads a client certificate with OpenSSL.

use jiff::Timestamp;
use linuxaid_core::run::certificate::Details;
use openssl::{asn1::Asn1Time, nid::Nid, pkey::PKey, x509::X509};

/// A [`linuxaid_core::run::certificate::Reader`].
pub fn read(certificate: &[u8], key: &[u8]) -> Result<Details, String> {
    const UNREADABLE: &str = "tls.crt is not a certificate in PEM";
    let certificate = X509::from_pem(certificate).map_err(|_| UNREADABLE)?;
    // Without a passphrase to try, OpenSSL would ask for one.
    let key = PKey::private_key_from_pem_passphrase(key, b"")
        .map_err(|_| "tls.key is not an unencrypted private key in PEM")?;
    let name = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).last().ok_or("tls.crt has no CN")?;
    let age = Asn1Time::from_unix(0).and_then(|epoch| epoch.diff(certificate.not_after())).map_err(|_| UNREADABLE)?;
    let seconds = i64::from(age.days) * 86_400 + i64::from(age.secs);
    Ok(Details {
        common_name: name.data().to_string().map_err(|_| UNREADABLE)?,
        // The usual date for "never", the last second of 9999, is just beyond a timestamp's range.
        expires_at: Timestamp::from_second(seconds.min(Timestamp::MAX.as_second())).map_err(|_| UNREADABLE)?,
        matches_key: certificate.public_key().is_ok_and(|public| public.public_eq(&key)),
    })
}
