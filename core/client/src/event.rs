//! What a session tells its driver.

use bytes::Bytes;
use zoosim_wire::{
    BadLength, Blob, ConnectRequest, ConnectResponse, Malformed, OpCode, Raw, Reader, Reply,
    ReplyHeader, Request, WatchEvent,
};

/// The driver must carry out `Dial`, `Send` and `Close`; the rest is news.
///
/// With the driver's own calls to `submit`, the events are a tap on all that a connection
/// carries, in order.
#[derive(Debug)]
pub enum Event<'a, T> {
    /// Open a connection. Bytes sent meanwhile wait, and a failure is reported as a close.
    Dial {
        host: usize,
    },
    Send(Bytes),
    /// The connection is over. Close it if it is still open, and report nothing more of it.
    Close(Loss),
    /// The session has sent a handshake.
    Hello(&'a ConnectRequest),
    /// The answer to the handshake. Unless it says that the session expired, `submit` now works.
    Welcome(ConnectResponse<Raw<'a>>),
    /// The session has sent a request of its own: a ping, or a login or watches once more.
    Sent {
        xid: i32,
        request: &'a Request,
    },
    /// `tag` is `None` for the session's own requests, and for a reply that came out of order.
    Reply {
        tag: Option<T>,
        answer: Answer<'a>,
    },
    Watch(WatchEvent<Raw<'a>>),
    /// This request will get no reply. If it is a write, it may or may not take effect.
    Lost(T),
    /// The session is over for good.
    Ended(Ending),
}

impl<'a, T> Event<'a, T> {
    /// Takes the caller's tag out.
    pub(crate) fn untag(self) -> (Option<T>, Event<'a, ()>) {
        let event = match self {
            Event::Reply { tag, answer } => {
                let event = Event::Reply { tag: tag.as_ref().map(drop), answer };
                return (tag, event);
            }
            Event::Lost(tag) => return (Some(tag), Event::Lost(())),
            Event::Dial { host } => Event::Dial { host },
            Event::Send(bytes) => Event::Send(bytes),
            Event::Close(loss) => Event::Close(loss),
            Event::Hello(hello) => Event::Hello(hello),
            Event::Welcome(welcome) => Event::Welcome(welcome),
            Event::Sent { xid, request } => Event::Sent { xid, request },
            Event::Watch(event) => Event::Watch(event),
            Event::Ended(ending) => Event::Ended(ending),
        };
        (None, event)
    }
}

/// A reply whose body has not been decoded.
#[derive(Clone, Copy, Debug)]
pub struct Answer<'a> {
    pub header: ReplyHeader,
    /// That of the request.
    pub opcode: OpCode,
    pub body: &'a [u8],
}

impl<'a> Answer<'a> {
    pub fn decode(&self) -> Result<Reply<Raw<'a>>, Malformed> {
        Reply::read(self.header, self.opcode, &mut Reader::new(self.body), &|raw| raw)
    }

    pub fn copied(&self) -> Result<Reply, Malformed> {
        Reply::read(self.header, self.opcode, &mut Reader::new(self.body), &Blob::copy)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Connecting,
    Connected,
    /// Connected to a server that refuses writes.
    ReadOnly,
    /// closeSession has been sent.
    Closing,
    Ended(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Ending {
    /// If the reply to closeSession was lost, the servers may still have to expire the session.
    #[error("the session was closed")]
    Closed,
    #[error("the session expired")]
    Expired,
    #[error("the server refused a login")]
    AuthFailed,
}

/// Why a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Loss {
    #[error("the connection was closed or refused")]
    Closed,
    #[error("the server was silent for too long")]
    Timeout,
    /// By `hop`, because the session ended, or to look for a server that takes writes.
    #[error("the client left")]
    Left,
    #[error("the server sent a reply with xid {0} out of turn")]
    OutOfOrder(i32),
    #[error("the server sent a reply with xid {0}, which no request awaits")]
    Unasked(i32),
    #[error("the server sent a {0}")]
    Malformed(#[from] Malformed),
    #[error("the server's {0}")]
    BadLength(#[from] BadLength),
}
