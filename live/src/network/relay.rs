//! One connection, carried over its link.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::spawn_local;
use tokio::time::sleep;
use zoosim_world::Party;

use super::{Hindrance, Network};

const CHUNK: usize = 16 << 10;
const PAUSE: Duration = Duration::from_millis(50);

/// Sees the bytes of one connection.
pub trait Tap: 'static {
    fn outbound(&self, _: &mut [u8]) {}
    fn inbound(&self, _: &[u8]) {}
}

pub struct Untapped;

impl Tap for Untapped {}

#[derive(Clone, Copy)]
pub struct Dial {
    pub from: Party,
    pub to: Party,
    pub address: SocketAddr,
    /// A dialler that would try again after a refusal cannot, once the relay has accepted it.
    pub retries: u32,
}

/// Relays each connection to the address that it returns.
pub async fn listen<T: Tap>(
    network: &Rc<Network>,
    dial: Dial,
    tap: impl Fn() -> T + 'static,
) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (address, network) = (listener.local_addr()?, Rc::clone(network));
    spawn_local(async move {
        loop {
            match listener.accept().await {
                Ok((near, _)) => {
                    _ = near.set_nodelay(true);
                    dial.relay(&network, near, tap());
                }
                Err(_) => sleep(PAUSE).await,
            }
        }
    });
    Ok(address)
}

impl Dial {
    pub fn relay(
        self,
        network: &Rc<Network>,
        near: impl AsyncRead + AsyncWrite + 'static,
        tap: impl Tap,
    ) {
        let (Dial { from, to, .. }, links) = (self, Rc::clone(network));
        network.carry([from, to], async move {
            let Some(far) = self.connect(&links).await else { return };
            let ((near_in, near_out), (far_in, far_out)) =
                (tokio::io::split(near), far.into_split());
            tokio::join!(
                pump(&links, [from, to], near_in, far_out, |bytes| tap.outbound(bytes)),
                pump(&links, [to, from], far_in, near_out, |bytes| tap.inbound(bytes)),
            );
        });
    }

    async fn connect(self, network: &Network) -> Option<TcpStream> {
        network.pass(self.from, self.to).await;
        network.pass(self.to, self.from).await;
        if network.hindrances(self.from, self.to).contains(&Hindrance::RefusesDials) {
            return None;
        }
        for _ in 0..self.retries {
            match dial(self.address).await {
                Ok(far) => return Some(far),
                Err(_) => sleep(PAUSE).await,
            }
        }
        dial(self.address).await.ok()
    }
}

async fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true).map(|()| stream)
}

async fn pump(
    network: &Network,
    [from, to]: [Party; 2],
    mut source: impl AsyncRead + Unpin,
    mut sink: impl AsyncWrite + Unpin,
    tap: impl Fn(&mut [u8]),
) {
    let mut buffer = vec![0; CHUNK];
    loop {
        let length = source.read(&mut buffer).await.unwrap_or(0);
        network.pass(from, to).await;
        tap(&mut buffer[..length]);
        if length == 0 || sink.write_all(&buffer[..length]).await.is_err() {
            _ = sink.shutdown().await;
            return;
        }
    }
}
