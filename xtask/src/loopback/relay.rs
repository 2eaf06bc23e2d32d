//! A TCP relay to the API server, which counts bytes and can fail as a network does.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::Result;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
};

use super::ControlPlane;
use crate::cluster::api;

/// One client's way to the API server.
pub struct Relay {
    kubeconfig: PathBuf,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    sent: AtomicU64,
    received: AtomicU64,
    link: watch::Sender<Link>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Link {
    #[default]
    Up,
    Silent,
    Down,
}

impl Relay {
    pub(super) fn start(plane: &ControlPlane, token: &str) -> Result<Self> {
        let listener = plane.runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let (port, server) = (listener.local_addr()?.port(), plane.port);
        let kubeconfig = super::write_kubeconfig(&plane.path(&format!("{port}.kubeconfig")), port, token)?;
        let relay = Self { kubeconfig, shared: Arc::default() };
        let shared = relay.shared.clone();
        plane.runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(shared.clone().carry(client, server));
            }
        });
        Ok(relay)
    }

    /// A kubeconfig that leads through this relay.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The same, loaded.
    pub async fn config(&self) -> Result<kube::Config> {
        api::config(&self.kubeconfig).await
    }

    /// The bytes that the client has sent and received, with TLS.
    pub fn bytes(&self) -> (u64, u64) {
        (self.shared.sent.load(Ordering::Relaxed), self.shared.received.load(Ordering::Relaxed))
    }

    /// Leaves the present connections open but dead for good, as are new ones until `restore`.
    pub fn silence(&self) {
        self.shared.link.send_replace(Link::Silent);
    }

    /// Closes the present connections, and new ones until `restore`.
    pub fn cut(&self) {
        self.shared.link.send_replace(Link::Down);
    }

    /// Carries new connections again.
    pub fn restore(&self) {
        self.shared.link.send_replace(Link::Up);
    }
}

impl Shared {
    async fn carry(self: Arc<Self>, mut client: TcpStream, port: u16) -> Result<()> {
        let mut link = self.link.subscribe();
        let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        let fault = tokio::select! {
            biased;
            fault = async { link.wait_for(|link| *link != Link::Up).await.map(|link| *link) } => fault?,
            result = copy(from_client, to_server, &self.sent) => return result,
            result = copy(from_server, to_client, &self.received) => return result,
        };
        if fault == Link::Silent {
            tokio::io::copy(&mut client, &mut tokio::io::sink()).await?;
        }
        Ok(())
    }
}

async fn copy(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, count: &AtomicU64) -> Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    while let length @ 1.. = from.read(&mut buffer).await? {
        count.fetch_add(length as u64, Ordering::Relaxed);
        to.write_all(&buffer[..length]).await?;
    }
    Ok(())
}
