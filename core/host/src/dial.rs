//! Connects to another server.

use std::io;
use std::time::Duration;

use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use zoosim_server::config::Address;

use crate::conn::Socket;
use crate::tls::Tls;

/// For each IP address that a name has.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Looks the name up afresh, since a server that was replaced may have a new address.
pub async fn dial(address: Address, tls: Option<Tls>) -> io::Result<Socket> {
    let stream = connect(&address).await;
    let stream = stream.inspect_err(|error| tracing::debug!("cannot reach {address}: {error}"))?;
    stream.set_nodelay(true)?;
    let stream = match tls {
        None => Box::pin(stream),
        Some(tls) => {
            let secured = tls.connect(stream, &address.host).await;
            secured.inspect_err(|error| tracing::warn!("TLS to {address} failed: {error}"))?
        }
    };
    Ok(Socket { stream, _permit: None })
}

async fn connect(address: &Address) -> io::Result<TcpStream> {
    let found = lookup_host((address.host.as_str(), address.port)).await;
    let mut failure = io::ErrorKind::AddrNotAvailable.into();
    for ip in found.inspect_err(|error| tracing::warn!("cannot resolve {address}: {error}"))? {
        match timeout(CONNECT_TIMEOUT, TcpStream::connect(ip)).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => failure = error,
            Err(elapsed) => failure = elapsed.into(),
        }
    }
    Err(failure)
}
