//! Exchanges with git servers: proving who we are, checking who they are, and telling why one failed.

use std::{
    cell::{Cell, RefCell},
    time::Instant,
};

use git2::{
    AutotagOption, CertificateCheckStatus, Cred, CredentialType, ErrorClass, ErrorCode, FetchOptions, Odb,
    ProxyOptions, RemoteCallbacks, RemoteRedirect, Repository, cert::Cert,
};
use linuxaid_core::repo::refs::{Fetch, Refs};
use linuxaid_core::repo::remote::{Remote, Scheme};
use linuxaid_core::repo::{failure::Failure, known_hosts::HostKeys, limits::Limits};
use linuxaid_core::{ports::git::GitAccess, reason::Problem};
use secrecy::ExposeSecret;

use super::{Caller, library::Library, proxy::Proxy, relay::Relay};

/// The servers of a control repo and of its modules.
pub(super) struct Servers<'a> {
    pub library: &'a Library,
    /// The repository that the credentials are for.
    pub control: Remote,
    pub access: GitAccess,
    pub limits: Limits,
    pub caller: Caller,
}

impl Servers<'_> {
    /// The refs that a repository offers.
    pub fn list(&self, remote: &Remote) -> Result<Refs, Problem> {
        // Only a fetch takes a redirect policy, so this is a fetch of nothing into nowhere.
        let nothing = Fetch { sources: vec!["refs/linuxaid/nothing".into()], depth: 1, optional: false };
        self.exchange(remote, |address, options| {
            let nowhere = Repository::from_odb(Odb::new()?)?;
            let connection = download(&nowhere, address, &nothing, options)?;
            let mut refs = Refs::default();
            for head in connection.list()? {
                let id = head.oid().to_string().parse().map_err(|_| git2::Error::from_str("it does not use SHA-1"))?;
                refs.add(head.name(), id, head.symref_target());
            }
            Ok(refs)
        })
    }

    /// Downloads objects, and changes no ref.
    pub fn fetch(&self, remote: &Remote, fetch: &Fetch, into: &Repository) -> Result<(), Problem> {
        self.exchange(remote, |address, options| {
            let bytes = download(into, address, fetch, options)?.stats().received_bytes();
            tracing::info!("Fetched {bytes} bytes of {} from {remote}", fetch.sources.join(" and "));
            Ok(())
        })
    }

    fn exchange<T>(
        &self,
        remote: &Remote,
        talk: impl FnOnce(&str, &mut FetchOptions<'_>) -> Result<T, git2::Error>,
    ) -> Result<T, Problem> {
        self.caller.check()?;
        let host_keys = HostKeys::of(remote, &self.access.known_hosts);
        match remote.scheme() {
            Scheme::Ssh => self.library.prefer_host_keys(&host_keys.lines())?,
            _ => self.library.trust_ca_bundle()?,
        }
        let relay = self.relay(remote).map_err(|detail| Failure::Broken(detail).problem(remote))?;
        let stand_in = relay.as_ref().filter(|_| remote.scheme() == Scheme::Http).map(|relay| remote.at(relay.address));
        let exchange = Exchange {
            first_hop: stand_in.unwrap_or_else(|| remote.clone()),
            relay,
            servers: self,
            remote,
            host_keys,
            started: Instant::now(),
            offered_to: RefCell::default(),
            verified: Cell::new(false),
            stopped_by: RefCell::default(),
        };
        let result = exchange.options().and_then(|mut options| talk(&exchange.first_hop.address(), &mut options));
        result.map_err(|error| exchange.stopped_by.take().unwrap_or_else(|| exchange.failure(&error).problem(remote)))
    }

    fn relay(&self, remote: &Remote) -> Result<Option<Relay>, String> {
        let Some(url) = remote.proxy(&self.access.network) else { return Ok(None) };
        match Proxy::parse(url) {
            Some(proxy) => {
                Relay::start(proxy, remote.clone(), self.limits.silence).map(Some).map_err(|error| error.to_string())
            }
            None if remote.scheme() == Scheme::Https && url.starts_with("https://") => Ok(None),
            None => Err("its proxy must have the form http://host:port".into()),
        }
    }
}

fn download<'a>(
    repository: &'a Repository,
    address: &str,
    fetch: &Fetch,
    options: &mut FetchOptions<'_>,
) -> Result<git2::Remote<'a>, git2::Error> {
    // A pattern is valid only with a destination, although nothing is written there.
    let refspec = |source: &String| if source.ends_with('*') { format!("{source}:{source}") } else { source.clone() };
    let mut connection = repository.remote_anonymous(address)?;
    connection.download(&fetch.sources.iter().map(refspec).collect::<Vec<_>>(), Some(options.depth(fetch.depth)))?;
    Ok(connection)
}

struct Exchange<'a> {
    servers: &'a Servers<'a>,
    remote: &'a Remote,
    /// What libgit2 takes the repository's URL to be.
    first_hop: Remote,
    relay: Option<Relay>,
    host_keys: HostKeys,
    started: Instant,
    /// The URLs that got our credential. libgit2 would ask again without end for one that was refused.
    offered_to: RefCell<Vec<String>>,
    /// The SSH host key was accepted.
    verified: Cell<bool>,
    /// Why one of our callbacks ended the exchange; libgit2 does not pass that on.
    stopped_by: RefCell<Option<Problem>>,
}

impl Exchange<'_> {
    fn options(&self) -> Result<FetchOptions<'_>, git2::Error> {
        let Servers { access, control, .. } = self.servers;
        let mut callbacks = RemoteCallbacks::new();
        callbacks
            .credentials(|url, _, kinds| self.credential(url, kinds))
            .transfer_progress(|progress| self.check_progress(progress.received_bytes()).is_ok())
            .sideband_progress(|_| self.check_progress(0).is_ok());
        if self.remote.scheme() == Scheme::Ssh {
            callbacks.certificate_check(|certificate, _| self.check_host(certificate));
        }
        let mut proxy = ProxyOptions::new();
        if let Some(relay) = &self.relay {
            proxy.url(&format!("http://{}", relay.address))?;
        } else if let Some(url) = self.remote.proxy(&access.network) {
            proxy.url(url)?;
        }
        let holds_token = access.token.is_some() && control.shares_token_with(self.remote);
        let mut options = FetchOptions::new();
        options
            .remote_callbacks(callbacks)
            .proxy_options(proxy)
            .download_tags(AutotagOption::None)
            .follow_redirects(if holds_token { RemoteRedirect::None } else { RemoteRedirect::Initial });
        Ok(options)
    }

    fn credential(&self, url: &str, kinds: CredentialType) -> Result<Cred, git2::Error> {
        let Servers { access, control, .. } = self.servers;
        let is_ssh = self.remote.scheme() == Scheme::Ssh;
        let Some(secret) = (if is_ssh { &access.ssh_key } else { &access.token }) else {
            return Err(self.fail(Failure::NoCredentials));
        };
        let may_have_token = control.shares_token_with(self.remote)
            && Remote::parse(url).is_ok_and(|asking| self.first_hop.shares_token_with(&asking));
        if !is_ssh && !may_have_token {
            return Err(self.fail(Failure::ForeignServer));
        }
        let mut offered_to = self.offered_to.borrow_mut();
        let kind = if is_ssh { CredentialType::SSH_MEMORY } else { CredentialType::USER_PASS_PLAINTEXT };
        if offered_to.iter().any(|earlier| earlier == url) || !kinds.contains(kind) {
            return Err(self.fail(Failure::Refused));
        }
        offered_to.push(url.to_owned());
        if is_ssh {
            Cred::ssh_key_from_memory(self.remote.ssh_user(), None, secret.expose_secret(), None)
        } else {
            Cred::userpass_plaintext(control.token_user(), secret.expose_secret())
        }
    }

    fn check_host(&self, certificate: &Cert<'_>) -> Result<CertificateCheckStatus, git2::Error> {
        let key = certificate.as_hostkey().and_then(|key| key.hostkey());
        self.host_keys.verify(key.unwrap_or_default()).map_err(|problem| self.stop(problem))?;
        self.verified.set(true);
        Ok(CertificateCheckStatus::CertificateOk)
    }

    fn check_progress(&self, received_bytes: usize) -> Result<(), git2::Error> {
        let Servers { limits, caller, .. } = self.servers;
        if received_bytes as u64 > limits.download_bytes {
            return Err(self.fail(Failure::TooLarge(limits.download_bytes)));
        }
        if self.started.elapsed() > limits.download_time {
            return Err(self.fail(Failure::TooSlow(limits.download_time)));
        }
        caller.check().map_err(|problem| self.stop(problem))
    }

    fn fail(&self, failure: Failure) -> git2::Error {
        self.stop(failure.problem(self.remote))
    }

    fn stop(&self, problem: Problem) -> git2::Error {
        self.stopped_by.replace(Some(problem));
        git2::Error::from_str("stopped")
    }

    /// libgit2 tells most causes apart only in its messages.
    fn failure(&self, error: &git2::Error) -> Failure {
        if let Some(detail) = self.relay.as_ref().and_then(|relay| relay.failure.get()) {
            return Failure::Broken(detail.clone());
        }
        let detail = self.without_secrets(error.message());
        let says = |words: &[&str]| words.iter().any(|word| detail.contains(word));
        if let Some(status) = detail.strip_prefix("unexpected http status code: ").and_then(|code| code.parse().ok()) {
            return Failure::Status(status);
        }
        match (error.class(), error.code()) {
            _ if says(&["No space left", "quota exceeded", "Read-only file system", "File too large"]) => {
                Failure::Storage(detail)
            }
            _ if says(&["proxy authentication", "proxy requires", "proxy returned unexpected status: 40"]) => {
                Failure::ProxyRefused
            }
            _ if says(&["cannot redirect"]) => Failure::Redirected(detail),
            (_, ErrorCode::Certificate) => Failure::Certificate,
            (ErrorClass::Ssh, _) if says(&["private key", "public key", "Private key"]) => Failure::UnusableKey(detail),
            (ErrorClass::Ssh, ErrorCode::Eof) if self.verified.get() => Failure::NoRepository(detail),
            (_, ErrorCode::Auth) => Failure::Refused,
            _ => Failure::Broken(detail),
        }
    }

    /// A server may quote what it was sent, and libgit2 quotes URLs.
    fn without_secrets(&self, message: &str) -> String {
        let mut message = message.replace(&self.first_hop.address(), &self.remote.to_string());
        let token = self.servers.access.token.as_ref().map(ExposeSecret::expose_secret);
        if let Some(token) = token.filter(|token| !token.is_empty()) {
            message = message.replace(token, "…");
        }
        let words: Vec<&str> = message.split(|c: char| c.is_control() || c == ' ').filter(|w| !w.is_empty()).collect();
        words.join(" ").trim_end_matches('.').chars().take(300).collect()
    }
}
