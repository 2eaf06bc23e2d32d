//! What an HTTP proxy is sent for a git request.

use linuxaid_core::repo::remote::{Remote, Scheme};

/// A proxy that is spoken to without TLS.
#[derive(Clone, Debug)]
pub struct Proxy(Remote);

impl Proxy {
    /// Reads `http://host:port`, of which only the host is required.
    pub fn parse(url: &str) -> Option<Self> {
        let server = Remote::parse(&if url.contains("://") { url.to_owned() } else { format!("http://{url}") }).ok()?;
        (server.scheme() == Scheme::Http).then_some(Self(server))
    }

    /// Its host and port.
    pub fn server(&self) -> (&str, u16) {
        self.0.server()
    }

    /// Turns the lines of a request's head, which names `stand_in` in the place of `remote`, into a head for the proxy.
    pub fn request(&self, lines: &[String], stand_in: &str, remote: &Remote) -> String {
        let is_tunnel = lines.first().is_some_and(|line| line.starts_with("CONNECT "));
        let mut lines: Vec<String> = lines.iter().map(|line| line.replace(stand_in, &remote.authority())).collect();
        if !is_tunnel {
            // Only the first request of a connection passes through here.
            lines.push("Connection: close".to_owned());
        }
        lines.join("\r\n") + "\r\n\r\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_names_the_real_server() {
        let remote = Remote::parse("http://git.example/r").unwrap();
        let request = |url, lines: [&str; 2]| {
            Proxy::parse(url).unwrap().request(&lines.map(str::to_owned), "127.0.0.1:9", &remote)
        };
        assert_eq!(
            request("proxy:3128", ["GET http://127.0.0.1:9/r HTTP/1.1", "Host: 127.0.0.1:9"]),
            "GET http://git.example/r HTTP/1.1\r\nHost: git.example\r\nConnection: close\r\n\r\n"
        );
        assert_eq!(
            request("http://proxy/", ["CONNECT h:443 HTTP/1.1", "Host: h:443"]),
            "CONNECT h:443 HTTP/1.1\r\nHost: h:443\r\n\r\n"
        );
        assert!(Proxy::parse("socks5://proxy").is_none());
    }
}
