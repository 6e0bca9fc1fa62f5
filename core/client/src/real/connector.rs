//! From a connect string to a client.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Handle;
use tokio::time::Instant;
use zoosim_wire::Blob;
use zoosim_wire::path::BadPath;

use super::Tokio;
use super::transport::{Dialer, Host, Opener};
use crate::{Chroot, Client, Error, Platform, SaslLogin, Settings};

const USUAL_PORT: u16 = 2181;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    #[error("expected HOST or HOST:PORT in the connect string, found {0:?}")]
    BadHost(String),
    #[error("the chroot in the connect string is wrong: {0}")]
    BadChroot(BadPath),
    #[error("no server of {hosts} opened a session within {limit:?}: {cause}")]
    Unreachable { hosts: String, limit: Duration, cause: String },
    #[error(transparent)]
    Session(Error),
}

/// The choices for a session with real servers.
#[derive(Clone)]
#[must_use]
pub struct Connector {
    hosts: String,
    settings: Settings,
    logins: Vec<(Blob, Blob)>,
    opener: Option<Opener>,
    #[cfg(feature = "tls")]
    tls: Option<tokio_rustls::TlsConnector>,
}

impl Client {
    /// Opens a session with the usual choices, on the current tokio runtime. See [`Connector`].
    pub async fn connect(hosts: &str) -> Result<Client, ConnectError> {
        Connector::new(hosts).connect().await
    }
}

impl Connector {
    /// `hosts` is a connect string, such as `zk1:2181,zk2:2181/app`. The port defaults to 2181, and
    /// the path at the end, if any, is the chroot.
    pub fn new(hosts: &str) -> Connector {
        Connector {
            hosts: hosts.into(),
            settings: Settings::default(),
            logins: Vec::new(),
            opener: None,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// What to ask for; the server has the last word. By default 30 seconds.
    pub fn session_timeout(mut self, timeout: Duration) -> Connector {
        self.settings.timeout = timeout;
        self
    }

    /// Accepts a server that is cut off from its quorum, for reading.
    pub fn allow_read_only(mut self) -> Connector {
        self.settings.read_only = true;
        self
    }

    /// The servers' `jute.maxbuffer`, if it is not the default.
    pub fn max_request(mut self, bytes: usize) -> Connector {
        self.settings.max_request = bytes;
        self
    }

    /// The largest reply to accept: 64 MiB unless set. A listing of millions of children needs more.
    pub fn max_reply(mut self, bytes: usize) -> Connector {
        self.settings.max_reply = bytes;
        self
    }

    /// Logs in on every connection, as [`Client::add_auth`] does.
    pub fn auth(mut self, scheme: &str, credentials: impl AsRef<[u8]>) -> Connector {
        self.logins.push((scheme.into(), credentials.as_ref().into()));
        self
    }

    /// Logs in with SASL DIGEST-MD5 on every connection, before anything else is sent.
    pub fn sasl(mut self, user: &str, password: &str) -> Connector {
        self.settings.sasl = Some(SaslLogin { user: user.into(), password: password.into() });
        self
    }

    /// Speaks TLS. Each server's certificate must hold its name in the connect string.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, config: impl Into<Arc<tokio_rustls::rustls::ClientConfig>>) -> Connector {
        self.tls = Some(config.into().into());
        self
    }

    /// Makes each connection with `open`, in place of dialling a host.
    pub fn over<S>(mut self, open: impl Fn() -> S + Send + Sync + 'static) -> Connector
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        self.opener = Some(Arc::new(move || Box::new(open())));
        self
    }

    /// Waits for a session, for at most the session timeout.
    pub async fn connect(self) -> Result<Client, ConnectError> {
        let (hosts, limit) = (self.hosts.clone(), self.settings.timeout);
        let (client, dialer) = self.launch()?;
        match client.timeout(limit, client.connected()).await {
            Ok(connected) => connected.map(|()| client).map_err(ConnectError::Session),
            Err(_) => Err(ConnectError::Unreachable { hosts, limit, cause: dialer.trouble() }),
        }
    }

    /// Returns at once, with a client that is looking for a server. Needs a tokio runtime.
    pub fn start(self) -> Result<Client, ConnectError> {
        Ok(self.launch()?.0)
    }

    fn launch(self) -> Result<(Client, Arc<Dialer>), ConnectError> {
        let (hosts, chroot) = parse(&self.hosts)?;
        let count = hosts.len();
        let dialer = Arc::new(Dialer {
            hosts,
            opener: self.opener,
            trouble: Default::default(),
            #[cfg(feature = "tls")]
            tls: self.tls,
        });
        let platform =
            Tokio { runtime: Handle::current(), origin: Instant::now(), dialer: dialer.clone() };
        let (seed, first_host) = (platform.random(), platform.random() as usize);
        let settings = Settings { hosts: count, first_host, seed, ..self.settings };
        Ok((Client::start(Arc::new(platform), settings, self.logins, chroot), dialer))
    }
}

fn parse(text: &str) -> Result<(Vec<Host>, Chroot), ConnectError> {
    let (hosts, root) = text.find('/').map_or((text, "/"), |slash| text.split_at(slash));
    let chroot = Chroot::new(root.trim()).map_err(ConnectError::BadChroot)?;
    let host = |text: &str| parse_host(text.trim()).ok_or(ConnectError::BadHost(text.into()));
    Ok((hosts.split(',').map(host).collect::<Result<_, _>>()?, chroot))
}

fn parse_host(text: &str) -> Option<Host> {
    let (name, port) = match text.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => text.split_at(text.find(':').unwrap_or(text.len())),
    };
    let port = if port.is_empty() { USUAL_PORT } else { port.strip_prefix(':')?.parse().ok()? };
    (!name.is_empty() && !name.contains(char::is_whitespace)).then(|| (name.into(), port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connect_string_has_hosts_and_perhaps_a_chroot() {
        let (hosts, chroot) = parse(" a, b:1 ,[::1]:2,[::2]/app/x ").unwrap();
        let expected = [("a", 2181), ("b", 1), ("::1", 2), ("::2", 2181)];
        assert_eq!(hosts, expected.map(|(name, port)| (name.to_owned(), port)));
        assert_eq!(chroot.outer(b"/y"), b"/app/x/y");
        for wrong in ["", "a,", "a:", "a:x", "a:70000", "::1", "[::1", "a b", "/app", "a/app/"] {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }
}
