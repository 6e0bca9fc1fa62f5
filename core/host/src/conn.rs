//! One connection: reads and writes that never wait.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use zoosim_server::io::Port;

/// How long a closed connection has to take its last bytes.
const LINGER: Duration = Duration::from_secs(5);

/// What all closed connections together may still hold, in units that a usual last reply is under.
static LINGERING: Semaphore = Semaphore::const_new((256 << 20) / LINGER_UNIT);
const LINGER_UNIT: usize = 64 << 10;

/// Buffers in one system call.
const SLICES: usize = 64;

pub trait Stream: AsyncRead + AsyncWrite + Send {}

impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

pub struct Socket {
    pub stream: Pin<Box<dyn Stream>>,
    /// An accepted socket holds its share of the file descriptors.
    pub _permit: Option<Permit>,
}

/// One of a door's descriptors, and a token that counts it against the caller's address.
pub type Permit = (OwnedSemaphorePermit, Arc<()>);

pub enum Link {
    Dialing(Pin<Box<dyn Future<Output = io::Result<Socket>>>>),
    Open(Socket),
}

impl Link {
    fn poll_open(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Pin<&mut dyn Stream>>> {
        if let Link::Dialing(dial) = self {
            *self = Link::Open(ready!(dial.as_mut().poll(cx))?);
        }
        let Link::Open(socket) = self else { unreachable!("the dial has ended") };
        Poll::Ready(Ok(socket.stream.as_mut()))
    }
}

/// After an error, a connection must be dropped.
pub struct Conn {
    port: Port,
    pub reading: bool,
    /// Whether it is in the driver's list of connections to read, and to write.
    pub to_read: bool,
    pub to_write: bool,
    link: Link,
    queue: VecDeque<Bytes>,
    /// TLS may hold bytes back after the queue has emptied.
    unflushed: bool,
    waker: Waker,
}

impl Conn {
    pub fn new(port: Port, link: Link, waker: Waker) -> Conn {
        let (to_read, to_write, unflushed) = (false, false, false);
        let queue = VecDeque::new();
        Conn { port, reading: true, to_read, to_write, link, queue, unflushed, waker }
    }

    pub fn is_peer(&self) -> bool {
        matches!(self.port, Port::Quorum | Port::Election)
    }

    pub fn push(&mut self, bytes: Bytes) {
        self.queue.push_back(bytes);
        self.unflushed = true;
    }

    pub fn has_output(&self) -> bool {
        self.unflushed
    }

    /// Reads what has arrived. `Ready(Ok)` means that the buffer filled up first.
    pub fn read(&mut self, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let cx = &mut Context::from_waker(&self.waker);
        let mut stream = ready!(self.link.poll_open(cx))?;
        while buffer.remaining() > 0 {
            let before = buffer.remaining();
            // After a short read tokio knows that the socket is empty, and makes no second call.
            ready!(stream.as_mut().poll_read(cx, buffer))?;
            if buffer.remaining() == before {
                return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Writes what the network will take, and gives the count.
    pub fn write(&mut self) -> io::Result<usize> {
        let (cx, mut sent) = (&mut Context::from_waker(&self.waker), 0);
        let flushed = poll_flush(&mut self.link, &mut self.queue, &mut sent, cx)?;
        self.unflushed = flushed.is_pending();
        Ok(sent)
    }

    /// Sends the rest, then closes.
    pub async fn linger(mut self) {
        if !self.unflushed && matches!(self.link, Link::Dialing(_)) {
            return;
        }
        let units = self.queue.iter().map(Bytes::len).sum::<usize>() / LINGER_UNIT;
        let Ok(_room) = LINGERING.try_acquire_many(units.try_into().unwrap_or(u32::MAX)) else {
            return;
        };
        let farewell = async {
            poll_fn(|cx| poll_flush(&mut self.link, &mut self.queue, &mut 0, cx)).await?;
            let Link::Open(socket) = &mut self.link else { unreachable!("it was flushed") };
            socket.stream.shutdown().await?;
            // To close with input unread would reset the connection, and lose what was just sent.
            tokio::io::copy(&mut socket.stream, &mut tokio::io::sink()).await
        };
        if let Ok(Err(error)) = tokio::time::timeout(LINGER, farewell).await {
            tracing::debug!("a closing connection broke: {error}");
        }
    }
}

fn poll_flush(
    link: &mut Link,
    queue: &mut VecDeque<Bytes>,
    sent: &mut usize,
    cx: &mut Context<'_>,
) -> Poll<io::Result<()>> {
    let mut stream = ready!(link.poll_open(cx))?;
    while let Some(first) = queue.front() {
        let mut count = if queue.len() == 1 {
            ready!(stream.as_mut().poll_write(cx, first))?
        } else {
            let mut slices = [IoSlice::new(&[]); SLICES];
            slices.iter_mut().zip(&*queue).for_each(|(slice, bytes)| *slice = IoSlice::new(bytes));
            ready!(stream.as_mut().poll_write_vectored(cx, &slices[..queue.len().min(SLICES)]))?
        };
        if count == 0 && !first.is_empty() {
            return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
        }
        *sent += count;
        while let Some(done) = queue.pop_front_if(|bytes| bytes.len() <= count) {
            count -= done.len();
        }
        if let Some(partial) = queue.front_mut() {
            partial.advance(count);
        }
    }
    stream.poll_flush(cx)
}
