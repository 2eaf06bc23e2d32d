//! The client certificate: whether it can be used, and where it goes.

use jiff::{SignedDuration, Timestamp};

use super::{Run, missing, paths::SSL};
use crate::model::reason::{Problem, Reason};
use crate::model::{names::Certname, outcome::Outcome};
use crate::ports::host::{HostFile, NodeHost};

/// Reads a certificate and its private key, both in PEM. The error says which of them is unreadable.
pub type Reader = fn(certificate: &[u8], key: &[u8]) -> Result<Details, String>;

/// What a certificate says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Details {
    /// Its subject's CN.
    pub common_name: String,
    /// The end of its validity.
    pub expires_at: Timestamp,
    /// Whether the private key belongs to it.
    pub matches_key: bool,
}

pub(super) const KEY: &str = "tls.key";
const WARN_BEFORE: SignedDuration = SignedDuration::from_hours(30 * 24);

/// A certificate that passed the checks.
pub(super) struct Checked<'a> {
    certificate: &'a [u8],
    key: &'a [u8],
    authority: Option<&'a Vec<u8>>,
}

/// Checks the certificate, if the values name one, and notes its expiry. An expired one stops no masterless run.
pub(super) fn check<'a>(run: &Run<'a>, outcome: &mut Outcome) -> Result<Option<Checked<'a>>, Problem> {
    let (inputs, secret) = (&run.task.inputs, &run.task.secrets.certificate);
    let Some(name) = &inputs.overlay.secrets.client_certificate else { return Ok(None) };
    let part = |key| secret.get(key).ok_or_else(|| missing("obmondoClientCert.secretName", name, key));
    let (certificate, key) = (part("tls.crt")?, part(KEY)?);
    let invalid = |fault: &str| Problem::new(Reason::InvalidCertificate, format!("In the Secret {name}, {fault}."));
    let Details { common_name, expires_at, matches_key } =
        (run.node.read_certificate)(certificate, key).map_err(|fault| invalid(&fault))?;
    if !matches_key {
        return Err(invalid("tls.key is not the key of tls.crt"));
    }
    let certname = &inputs.program.certname;
    if common_name != certname.as_str() {
        return Err(invalid(&format!("tls.crt is for {common_name:?}, but certname is \"{certname}\"")));
    }
    outcome.summary.certificate_expires_at = Some(expires_at);
    let left = expires_at.duration_since(run.node.host.now());
    if left < WARN_BEFORE {
        let (verb, day) = (if left.is_negative() { "expired" } else { "expires" }, expires_at.strftime("%F"));
        outcome.findings.warnings.push(format!("The client certificate {verb} on {day}. Renew the Secret {name}."));
    }
    Ok(Some(Checked { certificate, key, authority: secret.get("ca.crt").filter(|pem| !pem.is_empty()) }))
}

impl Checked<'_> {
    pub async fn install(&self, host: &dyn NodeHost, certname: &Certname) -> Result<(), Problem> {
        host.write(&format!("{SSL}/private_keys/{certname}.pem"), &HostFile::private(self.key)).await?;
        host.write(&format!("{SSL}/certs/{certname}.pem"), &HostFile::public(self.certificate)).await?;
        if let Some(authority) = self.authority {
            host.write(&format!("{SSL}/certs/ca.pem"), &HostFile::public(authority.clone())).await?;
        }
        Ok(())
    }
}
