//! Accepts connections, within a budget of file descriptors.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, Type};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::sync::Semaphore;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep};
use zoosim_server::config::Address;
use zoosim_server::io::{Port, Remote};

use crate::conn::{Permit, Socket, Stream};
use crate::inbox::{Event, Inbox};
use crate::tls::Tls;
use crate::{Context, Settings};

/// Descriptors that no accepted connection may take: for files, listeners and dials.
const RESERVED: usize = 64;

const BIND_RETRY: Duration = Duration::from_secs(1);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
const WARN_EVERY: Duration = Duration::from_secs(10);

pub struct Listeners {
    clients: Door,
    secure_clients: Door,
    peers: Door,
    running: BTreeMap<Port, (Address, JoinHandle<()>)>,
}

/// How connections of one kind get in.
#[derive(Clone)]
struct Door {
    inbox: Inbox,
    backlog: i32,
    tls: Option<Tls>,
    permits: Arc<Semaphore>,
    /// Sockets from one address. The server's own limit sees none that is still shaking hands or
    /// already closing.
    per_address: usize,
}

impl Listeners {
    /// Clients and servers draw on separate budgets, so that a crowd cannot break up the quorum.
    pub fn new(settings: &Settings, inbox: &Inbox) -> io::Result<Listeners> {
        let limit = rlimit::increase_nofile_limit(1 << 20).context("the limit on open files")?;
        let reserved = RESERVED + settings.http.descriptors();
        let spare = (limit.min(1 << 20) as usize).saturating_sub(reserved).max(16);
        let for_peers = (spare / 4).min(2048);
        let door = |tls: &Option<Tls>, permits| Door {
            inbox: inbox.clone(),
            backlog: settings.config.listen_backlog.unwrap_or(4096),
            tls: tls.clone(),
            permits: Arc::new(Semaphore::new(permits)),
            per_address: usize::MAX,
        };
        let per_address = match settings.config.limits.max_connections_per_address {
            0 => usize::MAX,
            limit => limit.saturating_mul(2).saturating_add(8),
        };
        let secure_clients = Door { per_address, ..door(&settings.client_tls, spare - for_peers) };
        Ok(Listeners {
            clients: Door { tls: None, ..secure_clients.clone() },
            secure_clients,
            peers: door(&settings.quorum_tls, for_peers),
            running: BTreeMap::new(),
        })
    }

    pub fn listen(&mut self, port: Port, address: Address) {
        if self.running.get(&port).is_some_and(|(old, _)| *old == address) {
            return;
        }
        let door = match port {
            Port::Client => &self.clients,
            Port::SecureClient => &self.secure_clients,
            Port::Quorum | Port::Election => &self.peers,
        };
        let old = self.running.remove(&port).map(|(_, task)| task);
        old.iter().for_each(JoinHandle::abort);
        let task = spawn_local(door.clone().open(port, address.clone(), old));
        self.running.insert(port, (address, task));
    }
}

impl Door {
    /// A port that cannot be had at the start is a mistake in the set-up, and stops the server.
    /// One that a reconfiguration asks for is tried until it is free.
    async fn open(self, port: Port, address: Address, old: Option<JoinHandle<()>>) {
        let first = old.is_none();
        if let Some(old) = old {
            // Its socket is closed once the task has ended.
            drop(old.await);
        }
        loop {
            match bind(&address, self.backlog).await.context(format!("cannot listen on {address}"))
            {
                Ok(listener) => {
                    tracing::info!("listening on {address} ({port:?})");
                    return self.accept(port, listener).await;
                }
                Err(error) if first => return self.inbox.post(Event::Failed(error)),
                Err(error) => tracing::error!("{error}"),
            }
            sleep(BIND_RETRY).await;
        }
    }

    async fn accept(self, port: Port, listener: TcpListener) {
        let mut quiet_until = Instant::now();
        let mut callers = HashMap::<IpAddr, Arc<()>>::new();
        loop {
            let problem = match listener.accept().await {
                Ok((stream, from)) => {
                    if callers.len() == callers.capacity() {
                        callers.retain(|_, token| Arc::strong_count(token) > 1);
                        callers.reserve(callers.len());
                    }
                    let token = callers.entry(from.ip().to_canonical()).or_default();
                    match self.permits.clone().try_acquire_owned() {
                        Ok(_) if Arc::strong_count(token) > self.per_address => {
                            format!("{} is far beyond maxClientCnxns", from.ip())
                        }
                        Ok(permit) => {
                            spawn_local(self.clone().admit(
                                port,
                                stream,
                                from,
                                (permit, token.clone()),
                            ));
                            continue;
                        }
                        Err(_) => "the limit on open files is reached".into(),
                    }
                }
                Err(error) => {
                    sleep(ACCEPT_RETRY).await;
                    error.to_string()
                }
            };
            if Instant::now() >= quiet_until {
                tracing::warn!("turning connections away ({port:?}): {problem}");
                quiet_until = Instant::now() + WARN_EVERY;
            }
        }
    }

    async fn admit(self, port: Port, tcp: TcpStream, from: SocketAddr, permit: Permit) {
        let address = SocketAddr::new(from.ip().to_canonical(), from.port());
        let secured = async {
            tcp.set_nodelay(true)?;
            match &self.tls {
                Some(tls) => tls.accept(tcp).await,
                None => Ok((Box::pin(tcp) as std::pin::Pin<Box<dyn Stream>>, None)),
            }
        };
        match secured.await {
            Ok((stream, certificate)) => {
                let socket = Socket { stream, _permit: Some(permit) };
                let remote = Remote { address, certificate };
                self.inbox.post(Event::Accepted(port, Box::new((socket, remote))));
            }
            // A health check connects and leaves.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            Err(error) => tracing::warn!("turned {address} away ({port:?}): {error}"),
        }
    }
}

pub async fn bind(address: &Address, backlog: i32) -> io::Result<TcpListener> {
    if address.is_wildcard() {
        // As in Java, either wildcard means both families, where the machine has both.
        return match bind_ip((Ipv6Addr::UNSPECIFIED, address.port).into(), backlog) {
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                bind_ip((Ipv4Addr::UNSPECIFIED, address.port).into(), backlog)
            }
            result => result,
        };
    }
    // Java takes a name's IPv4 address too, and its clients expect to find the server there.
    let found = lookup_host((address.host.as_str(), address.port)).await?;
    bind_ip(found.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::AddrNotAvailable)?, backlog)
}

fn bind_ip(address: SocketAddr, backlog: i32) -> io::Result<TcpListener> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(backlog)?;
    TcpListener::from_std(socket.into())
}
