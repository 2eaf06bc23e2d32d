//! Git URLs, and which of them get the token or go through a proxy.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
};

use ipnet::IpNet;

use super::invalid_repo;
use crate::model::{inputs::Network, reason::Problem};

/// How a repository is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// `https://`
    Https,
    /// `http://`
    Http,
    /// `ssh://`, or `user@host:path`
    Ssh,
    /// `git://`
    Git,
}

/// A repository on a server. It is displayed without credentials.
#[derive(Clone, PartialEq, Eq)]
pub struct Remote {
    scheme: Scheme,
    pub(super) user: Option<String>,
    pub(super) password: Option<String>,
    host: String,
    port: u16,
    /// Without a leading `/` only in the form `host:path`, where it is relative to the user's home.
    path: String,
}

impl Remote {
    /// Reads a URL. Local paths are refused, because they would name files of the operator or the node.
    pub fn parse(url: &str) -> Result<Self, Problem> {
        Self::read(url.trim()).ok_or_else(|| {
            let shown = url.rsplit_once('@').map_or(url.to_owned(), |(_, rest)| format!("…@{rest}"));
            invalid_repo(format!(
                "{shown:?} is not a git URL. Use https://host/path, ssh://git@host:port/path or git@host:path."
            ))
        })
    }

    /// Reads a submodule's URL, which may be relative to this one.
    pub fn join(&self, url: &str) -> Result<Self, Problem> {
        if !url.starts_with("./") && !url.starts_with("../") {
            return Self::parse(url);
        }
        let mut parts: Vec<&str> = self.path.split('/').filter(|part| !part.is_empty()).collect();
        for part in url.split('/') {
            match part {
                "" | "." => {}
                ".." if parts.pop().is_some() => {}
                ".." => return Err(invalid_repo(format!("The submodule URL {url:?} leads out of {self}."))),
                name => parts.push(name),
            }
        }
        let root = if self.path.starts_with('/') { "/" } else { "" };
        Ok(Self { path: format!("{root}{}", parts.join("/")), ..self.clone() })
    }

    /// How it is reached.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// Its host and port.
    pub fn server(&self) -> (&str, u16) {
        (&self.host, self.port)
    }

    /// The URL to connect to. A lone HTTP user is left out, or it would first be tried with an empty password.
    pub fn address(&self) -> String {
        match (&self.user, &self.password) {
            (Some(user), Some(password)) => self.with_user(&format!("{user}:{password}@")),
            _ => self.to_string(),
        }
    }

    /// The same repository under another host and port.
    pub fn at(&self, server: SocketAddr) -> Self {
        Self { host: server.ip().to_string(), port: server.port(), ..self.clone() }
    }

    /// The user to log in as over SSH.
    pub fn ssh_user(&self) -> &str {
        self.user.as_deref().unwrap_or("git")
    }

    /// The user that goes with this control repo's token, which is sent as the password.
    ///
    /// Gitea and GitLab ignore the name beside an access token and GitHub's apps need this one. A GitLab deploy
    /// token has a name of its own, which goes in the URL.
    pub fn token_user(&self) -> &str {
        self.user.as_deref().filter(|_| self.scheme != Scheme::Ssh).unwrap_or("x-access-token")
    }

    /// The server as `known_hosts` names it.
    pub(crate) fn known_host(&self) -> String {
        if self.port == 22 { self.host.clone() } else { format!("[{}]:{}", self.host, self.port) }
    }

    /// Whether the token of this control repo may be sent to `other`: only to the same server.
    pub fn shares_token_with(&self, other: &Self) -> bool {
        let same_service = (self.scheme, self.port) == (other.scheme, other.port);
        self.host == other.host
            && match other.scheme {
                Scheme::Https => same_service || (self.scheme != Scheme::Https && other.port == 443),
                Scheme::Http => same_service,
                Scheme::Ssh | Scheme::Git => false,
            }
    }

    /// The proxy to go through, if any.
    pub fn proxy<'a>(&self, network: &'a Network) -> Option<&'a str> {
        let proxy = match self.scheme {
            Scheme::Https => network.https_proxy.as_deref(),
            Scheme::Http => network.http_proxy.as_deref(),
            Scheme::Ssh | Scheme::Git => None,
        };
        let mut exceptions = network.no_proxy.iter().flat_map(|list| list.split([',', ' ', '\n']));
        proxy.filter(|proxy| !proxy.is_empty() && !exceptions.any(|entry| self.is_named_by(entry)))
    }

    fn is_named_by(&self, entry: &str) -> bool {
        let entry = entry.trim().to_ascii_lowercase();
        if entry.contains('/') {
            return entry
                .parse::<IpNet>()
                .is_ok_and(|network| self.host.parse::<IpAddr>().is_ok_and(|host| network.contains(&host)));
        }
        if entry == "*" || entry == self.host {
            return true;
        }
        split_port(&entry).is_some_and(|(name, port)| {
            let domain = name.trim_start_matches(['*', '.']);
            let is_below = self.host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
            !domain.is_empty() && is_below && port.is_none_or(|port| port == self.port)
        })
    }

    fn read(url: &str) -> Option<Self> {
        if url.contains(char::is_control) {
            return None;
        }
        let (scheme, authority, path) = match url.split_once("://") {
            Some((scheme, rest)) => {
                let scheme = match scheme.to_ascii_lowercase().as_str() {
                    "https" => Scheme::Https,
                    "http" => Scheme::Http,
                    "ssh" | "git+ssh" | "ssh+git" => Scheme::Ssh,
                    "git" => Scheme::Git,
                    _ => return None,
                };
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                (scheme, authority, if path.is_empty() { "/" } else { path })
            }
            None => {
                let colon = url.find("]:").map(|bracket| bracket + 1).or_else(|| url.find(':'))?;
                (Scheme::Ssh, &url[..colon], &url[colon + 1..])
            }
        };
        let (login, server) = authority.rsplit_once('@').map_or((None, authority), |(login, rest)| (Some(login), rest));
        let (host, port) = split_port(server)?;
        let is_host = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:".contains(&byte));
        let is_plain_login = login.is_none_or(|login| !login.contains(['/', '?', '#', '\\']));
        if host.is_empty() || !is_host || !is_plain_login || path.is_empty() || path.starts_with(['-', ':']) {
            return None;
        }
        Some(Self {
            scheme,
            user: login.and_then(|login| login.split(':').next()).map(str::to_owned),
            password: login.and_then(|login| login.split_once(':')).map(|(_, password)| password.to_owned()),
            host: host.to_ascii_lowercase(),
            port: port.unwrap_or(scheme.name_and_port().1),
            path: path.to_owned(),
        })
    }

    /// The host, and the port unless it is the usual one.
    pub fn authority(&self) -> String {
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        if self.port == self.scheme.name_and_port().1 { host } else { format!("{host}:{}", self.port) }
    }

    fn with_user(&self, login: &str) -> String {
        let (scheme, authority, path) = (self.scheme.name_and_port().0, self.authority(), &self.path);
        if path.starts_with('/') {
            format!("{scheme}://{login}{authority}{path}")
        } else {
            format!("{login}{authority}:{path}")
        }
    }
}

impl Scheme {
    fn name_and_port(self) -> (&'static str, u16) {
        match self {
            Self::Https => ("https", 443),
            Self::Http => ("http", 80),
            Self::Ssh => ("ssh", 22),
            Self::Git => ("git", 9418),
        }
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let login = if self.scheme == Scheme::Ssh { format!("{}@", self.ssh_user()) } else { String::new() };
        formatter.write_str(&self.with_user(&login))
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

fn split_port(server: &str) -> Option<(&str, Option<u16>)> {
    let (host, rest) = match server.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => server.split_at(server.find(':').unwrap_or(server.len())),
    };
    Some((host, if rest.is_empty() { None } else { Some(rest.strip_prefix(':')?.parse().ok()?) }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remote(url: &str) -> Remote {
        Remote::parse(url).unwrap()
    }

    #[test]
    fn urls_are_shown_without_credentials() {
        for (url, shown) in [
            ("https://GitHub.com:443/a/b.git", "https://github.com/a/b.git"),
            ("https://me:hunter2@git.example:8443/a", "https://git.example:8443/a"),
            ("https://glpat-secret@git.example/a", "https://git.example/a"),
            ("git@git.example:a/b.git", "git@git.example:a/b.git"),
            ("git.example:/srv/b.git", "ssh://git@git.example/srv/b.git"),
            ("ssh://gitea@[::1]:2222/a", "ssh://gitea@[::1]:2222/a"),
            ("git@[::1]:a", "git@[::1]:a"),
        ] {
            assert_eq!(remote(url).to_string(), shown);
        }
        assert_eq!(remote("https://me:pw@git.example/a").address(), "https://me:pw@git.example/a");
        assert_eq!(remote("https://deploy@git.example/a").address(), "https://git.example/a");
        assert_eq!(remote("https://deploy@git.example/a").token_user(), "deploy");
    }

    #[test]
    fn local_paths_and_junk_are_refused() {
        for url in ["", "/etc", "../x", "file:///etc", "ext::sh -c id", "h:-x", "a/b:c", "https://me:hunter2@h:x/a"] {
            assert!(!Remote::parse(url).unwrap_err().message.contains("hunter2"), "{url}");
        }
    }

    #[test]
    fn submodule_urls_are_relative_to_their_parent() {
        let join = |base: &str, url: &str| remote(base).join(url).map(|joined| joined.to_string()).ok();
        assert_eq!(join("https://h/a/b.git/", "../c.git").as_deref(), Some("https://h/a/c.git"));
        assert_eq!(join("git@h:a/b.git", "../../x/c.git").as_deref(), Some("git@h:x/c.git"));
        assert_eq!(join("https://h/a", "https://other/c").as_deref(), Some("https://other/c"));
        assert_eq!(join("https://h/a", "../../evil/c"), None);
    }

    #[test]
    fn the_token_stays_with_its_server() {
        for (control, other, shared) in [
            ("https://h/a", "https://H:443/b", true),
            ("http://h:3000/a", "http://h:3000/b", true),
            ("http://h/a", "https://h/a", true),
            ("git@h:a", "https://h/b", true),
            ("https://h/a", "http://h/a", false),
            ("https://h/a", "https://h:8443/a", false),
            ("https://h:8443/a", "https://h/a", false),
            ("https://h/a", "https://h.evil/a", false),
            ("https://h/a", "https://h@evil/a", false),
        ] {
            assert_eq!(remote(control).shares_token_with(&remote(other)), shared, "{control} {other}");
        }
    }

    #[test]
    fn no_proxy_names_domains_ports_and_networks() {
        let network = Network {
            http_proxy: Some("plain".into()),
            https_proxy: Some("secure".into()),
            no_proxy: Some(".corp, Git.Example:8443,10.0.0.0/8,::1,fd00::/8,".into()),
            ca_bundle: None,
        };
        for (url, proxy) in [
            ("https://github.com/a", Some("secure")),
            ("http://github.com/a", Some("plain")),
            ("git@github.com:a", None),
            ("https://git.corp/a", None),
            ("https://megacorp/a", Some("secure")),
            ("https://git.example:8443/a", None),
            ("https://git.example/a", Some("secure")),
            ("https://10.1.2.3/a", None),
            ("https://11.1.2.3/a", Some("secure")),
            ("https://[::1]/a", None),
            ("https://[fd12::1]/a", None),
        ] {
            assert_eq!(remote(url).proxy(&network), proxy, "{url}");
        }
        assert_eq!(remote("https://h/a").proxy(&Network { no_proxy: Some("*".into()), ..network }), None);
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn no_url_shows_its_password(scheme in "https?|ssh", rest in r"(h|é|\[::1\]|[:/@.\[\]]|22){0,8}") {
            let shown = Remote::parse(&format!("{scheme}://me:hunter2@{rest}"));
            let shown = shown.map_or_else(|problem| problem.message, |remote| remote.to_string());
            assert!(!shown.contains("hunter2"), "{shown}");
        }
    }
}
