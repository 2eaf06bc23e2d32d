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

#[cfg(test)]
mod tests {
    use openssl::{
        hash::MessageDigest,
        rsa::Rsa,
        symm::Cipher,
        x509::{X509Builder, X509NameBuilder},
    };

    use super::*;

    #[test]
    fn reads_the_name_the_expiry_and_whose_key_it_is() {
        let [key, other] = [(); 2].map(|()| PKey::from_rsa(Rsa::generate(2048).unwrap()).unwrap());
        let (mut name, mut builder) = (X509NameBuilder::new().unwrap(), X509Builder::new().unwrap());
        name.append_entry_by_text("CN", "prod.example").unwrap();
        builder.set_subject_name(&name.build()).unwrap();
        builder.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
        builder.set_not_after(&Asn1Time::from_str("20310203040506Z").unwrap()).unwrap();
        builder.set_pubkey(&key).unwrap();
        builder.sign(&key, MessageDigest::sha256()).unwrap();
        let pem = builder.build().to_pem().unwrap();
        let own = key.rsa().unwrap().private_key_to_pem().unwrap();
        let expires_at = "2031-02-03T04:05:06Z".parse().unwrap();
        let expected = Ok(Details { common_name: "prod.example".into(), expires_at, matches_key: true });
        assert_eq!(read(&pem, &own), expected);

        let from_windows = |pem: &[u8]| format!("\u{feff}{}", String::from_utf8_lossy(pem).replace('\n', "\r\n"));
        assert_eq!(read(from_windows(&pem).as_bytes(), from_windows(&own).as_bytes()), expected);
        assert!(!read(&pem, &other.private_key_to_pem_pkcs8().unwrap()).unwrap().matches_key);
        let encrypted = key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_128_cbc(), b"passphrase").unwrap();
        assert!(read(&pem, &encrypted).unwrap_err().starts_with("tls.key"));
        assert!(read(&own, &own).unwrap_err().starts_with("tls.crt"));
    }
}
