//! One session, across all its connections.

use std::time::Duration;

use bytes::BytesMut;
use zoosim_wire::{
    Blob, ConnectRequest, ConnectResponse, Container, ErrorCode, Framer, OpCode, Reader,
    ReplyHeader, Request, Response, WatchEvent, Zxid, write_frame, xid,
};

use crate::hosts::Hosts;
use crate::pending::Pending;
use crate::sasl::Awaited;
use crate::watches::{Intent, Watches};
use crate::{Answer, Ending, Event, Loss, Settings, State};

/// Many small sends share one allocation of this size.
const OUT_CAPACITY: usize = 2048;
/// The timeouts that a handshake can express.
const MIN_TIMEOUT: Duration = Duration::from_millis(1);
const MAX_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

/// The request was not sent. The state says whether to wait for a [`Event::Welcome`] or give up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the session is not connected")]
pub struct NotConnected(pub State);

#[derive(Clone, Copy, Debug)]
enum Link {
    Down {
        dial_at: Duration,
    },
    Greeting {
        give_up_at: Duration,
    },
    /// A read-only server is left at `leave_at`, in the hope of one that takes writes.
    Up {
        leave_at: Option<Duration>,
    },
    Ended(Ending),
}

/// A ZooKeeper session that does no IO. `T` is the caller's tag for a request.
///
/// Call [`poll`](Self::poll) after `new`, after each batch of other calls, and at the deadline
/// that it returns. `now` is the time since any fixed moment. Every tag given to
/// [`submit`](Self::submit) comes back once, in an [`Event::Reply`] or an [`Event::Lost`].
#[derive(Debug)]
pub struct Session<T = ()> {
    settings: Settings,
    hosts: Hosts,
    link: Link,
    closing: bool,

    id: i64,
    password: Blob,
    /// A read-only server made the session, and no other server knows it.
    local: bool,
    timeout: Duration,
    last_zxid: Zxid,
    /// Up to here every watch is known to have fired. It trails `last_zxid` only while some
    /// watches have been set again and others have not.
    watched_zxid: Zxid,
    logins: Vec<Request>,
    /// While a SASL login is under way.
    sasl: Option<Awaited>,
    pub(crate) watches: Watches,

    pending: Pending<T>,
    framer: Framer,
    out: BytesMut,
    heard_at: Duration,
    sent_at: Duration,
}

impl<T> Session<T> {
    pub fn new(mut settings: Settings) -> Self {
        settings.timeout = settings.timeout.clamp(MIN_TIMEOUT, MAX_TIMEOUT);
        Session {
            hosts: Hosts::new(&settings),
            link: Link::Down { dial_at: Duration::ZERO },
            closing: false,
            id: 0,
            password: Blob::from(vec![0; 16]),
            local: false,
            timeout: settings.timeout,
            last_zxid: settings.last_zxid,
            watched_zxid: Zxid::ZERO,
            logins: Vec::new(),
            sasl: None,
            watches: Watches::default(),
            pending: Pending::new(),
            framer: Framer::new(settings.max_reply),
            out: BytesMut::with_capacity(OUT_CAPACITY),
            heard_at: Duration::ZERO,
            sent_at: Duration::ZERO,
            settings,
        }
    }

    /// Adds a login that is sent on each new connection.
    pub fn with_login(mut self, scheme: Blob, credentials: Blob) -> Self {
        self.remember(scheme, credentials);
        self
    }

    fn remember(&mut self, scheme: Blob, credentials: Blob) {
        let login = Request::Auth { scheme, credentials };
        if !self.logins.contains(&login) {
            self.logins.push(login);
        }
    }

    #[inline]
    pub fn state(&self) -> State {
        match self.link {
            Link::Ended(ending) => State::Ended(ending),
            _ if self.closing => State::Closing,
            Link::Down { .. } | Link::Greeting { .. } => State::Connecting,
            Link::Up { .. } if self.sasl.is_some() => State::Connecting,
            Link::Up { leave_at: None } => State::Connected,
            Link::Up { leave_at: Some(_) } => State::ReadOnly,
        }
    }

    /// Whether a request would reach a server that still serves the session.
    #[inline]
    pub fn is_connected(&self) -> bool {
        matches!(self.state(), State::Connected | State::ReadOnly)
    }

    /// Zero until a server has opened the session.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// As negotiated, or as asked for until then.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// The newest zxid in a reply. Pings and watch events do not count.
    pub fn last_zxid(&self) -> Zxid {
        self.last_zxid
    }

    /// The number of requests that await a reply, pings and logins aside.
    pub fn in_flight(&self) -> usize {
        self.pending.len()
    }

    /// Queues a request for the next `poll`, and returns its xid. The session remembers logins
    /// and watches, and ends after a closeSession. What is sent behind that fails or is lost.
    #[inline]
    pub fn submit<B: Container>(
        &mut self,
        request: &Request<B>,
        tag: T,
    ) -> Result<i32, NotConnected> {
        if !matches!(self.link, Link::Up { .. }) || self.sasl.is_some() {
            return Err(NotConnected(self.state()));
        }
        match request {
            Request::CloseSession => self.closing = true,
            Request::Auth { scheme, credentials } => {
                self.remember(Blob::copy(scheme.raw()), Blob::copy(credentials.raw()));
            }
            _ => {}
        }
        let xid = self.pending.push(request.opcode(), Some(tag), Intent::of(request));
        request.encode_frame(xid, &mut self.out);
        Ok(xid)
    }

    /// Sends what is queued, drops the connection, and goes on at `host` or else the next one.
    pub fn hop(&mut self, now: Duration, host: Option<usize>, emit: &mut impl FnMut(Event<T>)) {
        if let Some(host) = host {
            self.hosts.prefer(host);
        }
        self.flush(now, emit);
        self.disconnect(now, Loss::Left, emit);
    }

    pub fn handle_bytes(&mut self, now: Duration, bytes: &[u8], emit: &mut impl FnMut(Event<T>)) {
        if !matches!(self.link, Link::Greeting { .. } | Link::Up { .. }) {
            return;
        }
        self.heard_at = now;
        let mut framer = std::mem::take(&mut self.framer);
        let outcome = self.read_frames(now, &mut framer, bytes, emit);
        self.framer = framer;
        match outcome {
            Ok(None) => {}
            Ok(Some(ending)) => {
                self.drop_link(Loss::Left, emit);
                self.end(ending, emit);
            }
            Err(loss) => self.disconnect(now, loss, emit),
        }
    }

    /// The connection ended, or could not be made.
    pub fn handle_closed(&mut self, now: Duration, emit: &mut impl FnMut(Event<T>)) {
        self.disconnect(now, Loss::Closed, emit);
    }

    /// Fires due timers and sends what is queued. Returns the next deadline, unless the session
    /// has ended.
    pub fn poll(&mut self, now: Duration, emit: &mut impl FnMut(Event<T>)) -> Option<Duration> {
        loop {
            self.flush(now, emit);
            // As in Apache's client, a third of the timeout is left for finding another server.
            let third = self.timeout / 3;
            let (ping_at, dead_at) = (self.sent_at + third, self.heard_at + 2 * third);
            match self.link {
                Link::Ended(_) => return None,
                Link::Down { dial_at: at } | Link::Greeting { give_up_at: at } if now < at => {
                    return Some(at);
                }
                Link::Down { .. } => self.dial(now, emit),
                Link::Greeting { .. } => self.disconnect(now, Loss::Timeout, emit),
                Link::Up { .. } if now >= dead_at => self.disconnect(now, Loss::Timeout, emit),
                Link::Up { leave_at: Some(at) } if now >= at => {
                    self.disconnect(now, Loss::Left, emit);
                }
                Link::Up { .. } if now >= ping_at => self.send_own(&Request::Ping, emit),
                Link::Up { leave_at } => {
                    return Some(ping_at.min(dead_at).min(leave_at.unwrap_or(Duration::MAX)));
                }
            }
        }
    }

    fn send_own(&mut self, request: &Request, emit: &mut impl FnMut(Event<T>)) {
        let xid = self.pending.push(request.opcode(), None, None);
        request.encode_frame(xid, &mut self.out);
        emit(Event::Sent { xid, request });
    }

    fn flush(&mut self, now: Duration, emit: &mut impl FnMut(Event<T>)) {
        if !self.out.is_empty() {
            self.sent_at = now;
            emit(Event::Send(self.out.split().freeze()));
        }
    }

    fn dial(&mut self, now: Duration, emit: &mut impl FnMut(Event<T>)) {
        if self.local {
            self.id = 0;
        }
        let hello = ConnectRequest {
            last_zxid_seen: self.last_zxid,
            timeout_ms: self.settings.timeout.as_millis() as i32,
            session_id: self.id,
            password: self.password.clone(),
            read_only: Some(self.settings.read_only),
        };
        write_frame(&mut self.out, |out| hello.encode(out));
        self.link = Link::Greeting { give_up_at: now + self.hosts.patience(self.timeout) };
        emit(Event::Dial { host: self.hosts.dial() });
        emit(Event::Hello(&hello));
    }

    fn read_frames(
        &mut self,
        now: Duration,
        framer: &mut Framer,
        bytes: &[u8],
        emit: &mut impl FnMut(Event<T>),
    ) -> Result<Option<Ending>, Loss> {
        let mut frames = framer.feed(bytes);
        while let Some(frame) = frames.next_frame()? {
            let ending = match self.link {
                Link::Greeting { .. } => self.read_welcome(now, frame, emit)?,
                _ => self.read_reply(frame, emit)?,
            };
            if ending.is_some() {
                return Ok(ending);
            }
        }
        Ok(None)
    }

    fn read_welcome(
        &mut self,
        now: Duration,
        frame: &[u8],
        emit: &mut impl FnMut(Event<T>),
    ) -> Result<Option<Ending>, Loss> {
        // Apache in read-only mode refuses a new session with a bare reply header.
        if frame.len() == ReplyHeader::SIZE
            && ReplyHeader::decode(&mut Reader::new(frame))?.err == ErrorCode::NotReadOnly
        {
            return Err(Loss::Closed);
        }
        let welcome = ConnectResponse::decode(frame)?;
        emit(Event::Welcome(welcome.clone()));
        if welcome.is_expired() {
            return Ok(Some(Ending::Expired));
        }
        let read_only = welcome.read_only == Some(true);
        self.local = read_only && self.id == 0;
        self.id = welcome.session_id;
        self.password = Blob::copy(welcome.password);
        self.timeout = Duration::from_millis(welcome.timeout_ms as u64);
        self.link = Link::Up { leave_at: read_only.then_some(now + self.timeout) };
        if self.settings.sasl.is_some() {
            self.sasl = Some(Awaited::Challenge);
            self.send_own(&Request::Sasl { token: Blob::EMPTY }, emit);
        } else {
            self.restore(emit);
        }
        Ok(None)
    }

    /// Takes the next step of a SASL login, if the server's last one was right.
    fn continue_sasl(&mut self, answer: Answer, emit: &mut impl FnMut(Event<T>)) -> Option<()> {
        let Ok(Response::Token(token)) = answer.decode().ok()?.result else { return None };
        match self.sasl.take()? {
            Awaited::Challenge => {
                let random = u128::from(self.settings.seed) << 64 | self.heard_at.as_nanos();
                let (response, proof) = self.settings.sasl.as_ref()?.respond(token, random)?;
                self.sasl = Some(Awaited::Proof(proof));
                self.send_own(&Request::Sasl { token: response.into() }, emit);
                Some(())
            }
            Awaited::Proof(proof) => (token.text()? == proof).then(|| self.restore(emit)),
        }
    }

    /// Gives a new connection what the last one had.
    fn restore(&mut self, emit: &mut impl FnMut(Event<T>)) {
        // Logins go first, since ACLs decide which events the watches may report.
        let watches = self.watches.requests(self.watched_zxid, self.settings.watch_batch);
        for request in self.logins.iter().cloned().chain(watches).collect::<Vec<_>>() {
            self.send_own(&request, emit);
        }
    }

    #[inline]
    fn read_reply(
        &mut self,
        frame: &[u8],
        emit: &mut impl FnMut(Event<T>),
    ) -> Result<Option<Ending>, Loss> {
        let mut reader = Reader::new(frame);
        let header = ReplyHeader::decode(&mut reader)?;
        if header.xid == xid::EVENT {
            let event = WatchEvent::read(header, &mut reader, &|raw| raw)?;
            self.watches.fired(&event);
            emit(Event::Watch(event));
            return Ok(None);
        }
        let answer = |opcode| Answer { header, opcode, body: reader.rest() };
        let Some(call) = self.pending.take(header.xid) else {
            let opcode = self.pending.opcode_of(header.xid).ok_or(Loss::Unasked(header.xid))?;
            emit(Event::Reply { tag: None, answer: answer(opcode) });
            return Err(Loss::OutOfOrder(header.xid));
        };
        if !matches!(call.opcode, OpCode::Ping | OpCode::Auth | OpCode::Sasl) {
            self.last_zxid = self.last_zxid.max(header.zxid);
            if !matches!(self.pending.next_opcode(), Some(OpCode::SetWatches | OpCode::SetWatches2))
            {
                self.watched_zxid = self.last_zxid;
            }
        }
        // A handshake proves too little: a server may drop each connection straight after it.
        if call.tag.is_some() || call.opcode == OpCode::Ping {
            self.hosts.succeeded();
        }
        if let Some(intent) = call.intent {
            self.watches.answered(intent, header.err);
        }
        emit(Event::Reply { tag: call.tag, answer: answer(call.opcode) });
        Ok(match (call.opcode, header.err) {
            (OpCode::CloseSession, _) => Some(Ending::Closed),
            (_, ErrorCode::AuthFailed) => Some(Ending::AuthFailed),
            (OpCode::Sasl, _) if self.sasl.is_some() => self
                .continue_sasl(answer(call.opcode), emit)
                .is_none()
                .then_some(Ending::AuthFailed),
            _ => None,
        })
    }

    fn disconnect(&mut self, now: Duration, loss: Loss, emit: &mut impl FnMut(Event<T>)) {
        if !matches!(self.link, Link::Greeting { .. } | Link::Up { .. }) {
            return;
        }
        // Neither comes again at once, and after a timeout the session has no time to spare.
        if matches!((self.link, loss), (Link::Up { .. }, Loss::Left | Loss::Timeout)) {
            self.hosts.succeeded();
        }
        self.drop_link(loss, emit);
        if self.closing {
            self.end(Ending::Closed, emit);
        } else {
            self.link = Link::Down { dial_at: now + self.hosts.pause(self.timeout) };
        }
    }

    fn drop_link(&mut self, loss: Loss, emit: &mut impl FnMut(Event<T>)) {
        self.out.clear();
        self.framer = Framer::new(self.settings.max_reply);
        emit(Event::Close(loss));
        self.pending.drain_tags().for_each(|tag| emit(Event::Lost(tag)));
    }

    fn end(&mut self, ending: Ending, emit: &mut impl FnMut(Event<T>)) {
        self.link = Link::Ended(ending);
        emit(Event::Ended(ending));
    }
}
