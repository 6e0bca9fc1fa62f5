//! TLS for clients and between servers, from Apache's `ssl.*` and `ssl.quorum.*` keys.

mod keys;
mod names;
mod stores;
#[cfg(test)]
mod tests;
mod trust;

use std::io;
use std::pin::Pin;
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::conn::Stream;
pub use keys::TlsKeys;
use names::NameCheck;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The handshake checks who vouches for a certificate. Its names are checked after that, as this
/// may need DNS, and before any byte of the server's passes.
#[derive(Clone)]
pub struct Tls {
    acceptor: TlsAcceptor,
    connector: TlsConnector,
    check_acceptors: Option<NameCheck>,
    check_dialers: Option<NameCheck>,
}

impl Tls {
    /// Also gives the subject of the other side's certificate, if it showed one.
    pub async fn accept(
        &self,
        tcp: TcpStream,
    ) -> io::Result<(Pin<Box<dyn Stream>>, Option<String>)> {
        let ip = tcp.peer_addr()?.ip().to_canonical();
        let handshake = async {
            let stream = self.acceptor.accept(tcp).await?;
            let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
            if let (Some(certificate), Some(check)) = (certificate, self.check_dialers) {
                check.verify(certificate, ip, None).await?;
            }
            let subject = certificate.map(|certificate| names::subject(certificate)).transpose()?;
            Ok((Box::pin(stream) as _, subject))
        };
        timeout(HANDSHAKE_TIMEOUT, handshake).await?
    }

    pub async fn connect(&self, tcp: TcpStream, host: &str) -> io::Result<Pin<Box<dyn Stream>>> {
        let ip = tcp.peer_addr()?.ip().to_canonical();
        let name = ServerName::try_from(host.to_owned()).unwrap_or(ip.into());
        let dialled_name = matches!(name, ServerName::DnsName(_)).then_some(host);
        let handshake = async {
            let stream = self.connector.connect(name, tcp).await?;
            if let Some(check) = self.check_acceptors {
                let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
                let certificate = certificate.ok_or(io::Error::other("it has no certificate"))?;
                check.verify(certificate, ip, dialled_name).await?;
            }
            Ok(Box::pin(stream) as _)
        };
        timeout(HANDSHAKE_TIMEOUT, handshake).await?
    }
}
