//! A hop on loopback between libgit2 and an HTTP proxy, for the length of one exchange.
//!
//! Left to itself, libgit2 goes around the proxy for `http://` URLs, and cannot read a refusal that has no
//! `Content-Length`.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs},
    sync::{Arc, OnceLock},
    thread,
    time::Duration,
};

use super::proxy::Proxy;
use linuxaid_core::repo::remote::Remote;

/// Passes connections on until it is dropped.
pub(super) struct Relay {
    pub address: SocketAddr,
    /// Why the proxy could not be reached.
    pub failure: Arc<OnceLock<String>>,
}

impl Relay {
    pub fn start(proxy: Proxy, remote: Remote, silence: Duration) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let relay = Self { address: listener.local_addr()?, failure: Arc::default() };
        let (stand_in, owner) = (relay.address.to_string(), Arc::downgrade(&relay.failure));
        thread::Builder::new().name("git-relay".into()).spawn(move || {
            // libgit2 closes one connection before it opens the next.
            while let Ok((client, _)) = listener.accept()
                && owner.strong_count() > 0
            {
                match connect(&proxy, silence) {
                    // libgit2 notices and reports a connection that breaks.
                    Ok(server) => drop(pass_on(&client, &server, |head| proxy.request(head, &stand_in, &remote))),
                    Err(error) => {
                        let (host, port) = proxy.server();
                        let message = format!("the proxy {host}:{port} cannot be reached: {error}");
                        drop(owner.upgrade().map(|failure| failure.set(message)));
                    }
                }
            }
        })?;
        Ok(relay)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // Wakes the thread, which then finds that it has no owner.
        self.failure = Arc::default();
        drop(TcpStream::connect(self.address));
    }
}

fn connect(proxy: &Proxy, silence: Duration) -> io::Result<TcpStream> {
    let mut attempts = proxy.server().to_socket_addrs()?.map(|address| TcpStream::connect_timeout(&address, silence));
    let first = attempts.next().ok_or(io::ErrorKind::NotFound)?;
    let server = first.or_else(|error| attempts.find_map(Result::ok).ok_or(error))?;
    server.set_write_timeout(Some(silence))?;
    Ok(server)
}

fn pass_on(client: &TcpStream, mut server: &TcpStream, rewrite: impl Fn(&[String]) -> String) -> io::Result<()> {
    let mut request = BufReader::new(client);
    let head: Vec<String> = (&mut request).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    server.write_all(rewrite(&head).as_bytes())?;
    thread::scope(|scope| {
        scope.spawn(move || (pass_back(server, client), client.shutdown(Shutdown::Write)));
        io::copy(&mut request, &mut server).and(server.shutdown(Shutdown::Both))
    })
}

/// Some proxies close the connection without saying so, and libgit2 would send its next request there.
fn pass_back(server: &TcpStream, mut client: &TcpStream) -> io::Result<u64> {
    let (mut response, mut status) = (BufReader::new(server), String::new());
    if response.read_line(&mut status)? > 0 {
        client.write_all(format!("{status}Connection: close\r\n").as_bytes())?;
    }
    io::copy(&mut response, &mut client)
}
