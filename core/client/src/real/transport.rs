//! One task for each session, which carries its bytes.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use futures::future::{BoxFuture, FutureExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::Instant;

use crate::{Driver, Event, Loss};

const READ_SIZE: usize = 64 << 10;

pub type Host = (String, u16);

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub type Opener = Arc<dyn Fn() -> Box<dyn Socket> + Send + Sync>;

pub struct Dialer {
    pub opener: Option<Opener>,
    pub hosts: Vec<Host>,
    /// Why the last connection failed.
    pub trouble: Mutex<Option<String>>,
    #[cfg(feature = "tls")]
    pub tls: Option<tokio_rustls::TlsConnector>,
}

impl Dialer {
    pub fn trouble(&self) -> String {
        let trouble = self.trouble.lock().expect("nothing panics under this lock");
        trouble.clone().unwrap_or_else(|| Loss::Timeout.to_string())
    }

    fn note(&self, trouble: impl ToString) {
        *self.trouble.lock().expect("nothing panics under this lock") = Some(trouble.to_string());
    }

    async fn dial(self: Arc<Self>, host: usize) -> io::Result<Box<dyn Socket>> {
        if let Some(open) = &self.opener {
            return Ok(open());
        }
        let (name, port) = &self.hosts[host];
        // One name may stand for a whole ensemble, whose first server is silent or not serving.
        let mut addresses: Vec<_> = lookup_host((name.as_str(), *port)).await?.collect();
        addresses.sort_by_cached_key(|_| super::random());
        let socket = TcpStream::connect(&addresses[..]).await?;
        socket.set_nodelay(true)?;
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            let name = name.clone().try_into().map_err(io::Error::other)?;
            return Ok(Box::new(tls.connect(name, socket).await?));
        }
        Ok(Box::new(socket))
    }
}

enum Stage {
    Closed,
    Dialling(BoxFuture<'static, io::Result<Box<dyn Socket>>>),
    Open(Box<dyn Socket>),
}

struct Connection {
    dialer: Arc<Dialer>,
    stage: Stage,
    unsent: BytesMut,
}

impl Connection {
    fn obey(&mut self, event: Event<()>) {
        match event {
            Event::Dial { host } => {
                self.stage = Stage::Dialling(self.dialer.clone().dial(host).boxed());
            }
            Event::Send(bytes) => self.unsent.extend_from_slice(&bytes),
            Event::Close(loss) => {
                if !matches!(loss, Loss::Closed | Loss::Left) {
                    self.dialer.note(loss);
                }
                self.stage = Stage::Closed;
                self.unsent.clear();
            }
            _ => {}
        }
    }

    /// Writes what it can, and is ready when it has read something. Reading does not wait for
    /// writing, since a server stops taking requests from a client that takes no replies.
    fn exchange(&mut self, context: &mut Context, read: &mut ReadBuf) -> Poll<io::Result<()>> {
        if let Stage::Dialling(dial) = &mut self.stage {
            self.stage = Stage::Open(ready!(dial.poll_unpin(context))?);
        }
        let Stage::Open(socket) = &mut self.stage else { return Poll::Pending };
        while !self.unsent.is_empty() {
            match Pin::new(&mut *socket).poll_write(context, &self.unsent)? {
                Poll::Ready(0) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                Poll::Ready(count) => self.unsent.advance(count),
                Poll::Pending => break,
            }
        }
        _ = Pin::new(&mut *socket).poll_flush(context)?;
        ready!(Pin::new(socket).poll_read(context, read))?;
        let closed = || io::Error::other("the server closed the connection");
        Poll::Ready(if read.filled().is_empty() { Err(closed()) } else { Ok(()) })
    }
}

pub async fn carry(driver: Driver, dialer: Arc<Dialer>, origin: Instant) {
    let mut connection = Connection { dialer, stage: Stage::Closed, unsent: BytesMut::new() };
    let mut space = vec![0; READ_SIZE];
    let mut timer = pin!(tokio::time::sleep_until(origin));
    poll_fn(|context| {
        loop {
            let obey = &mut |event: Event<()>| connection.obey(event);
            let Some(deadline) = driver.poll(origin.elapsed(), context.waker(), obey) else {
                return Poll::Ready(());
            };
            let mut read = ReadBuf::new(&mut space);
            match connection.exchange(context, &mut read) {
                Poll::Ready(Ok(())) => {
                    let obey = &mut |event: Event<()>| connection.obey(event);
                    driver.handle_bytes(origin.elapsed(), read.filled(), obey);
                }
                Poll::Ready(Err(error)) => {
                    connection.dialer.note(error);
                    driver.handle_closed(origin.elapsed(), &mut |event| connection.obey(event));
                }
                Poll::Pending => {
                    timer.as_mut().reset(origin + deadline);
                    ready!(timer.as_mut().poll(context));
                }
            }
        }
    })
    .await
}
