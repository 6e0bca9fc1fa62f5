//! What a client's handles share, and the platform's side of it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Duration;

use futures::channel::mpsc;
use zoosim_wire::{Blob, ErrorCode, OpCode, Reply, Request};

use super::call::Replier;
use super::listeners::{Key, Listeners};
use super::{Error, Result};
use crate::{Answer, Ending, Event, Session, Settings, State};

/// Who waits for a request's reply.
#[derive(Default)]
pub(super) struct Ticket {
    pub replier: Option<Replier>,
    pub listener: Option<Key>,
    /// What the request logs in with.
    pub login: Option<Box<(Blob, Blob)>>,
}

pub(super) struct Shared(Mutex<Core>);

pub(super) struct Core {
    pub session: Session<Ticket>,
    /// As the application has been told.
    pub state: State,
    /// For further sessions: those that this began with, and those that a server has accepted.
    pub logins: Vec<(Blob, Blob)>,
    pub listeners: Listeners,
    /// Requests that have not been sent.
    queue: VecDeque<(Request, Ticket)>,
    /// Since when the queue has waited for a server.
    stalled_at: Option<Duration>,
    /// The application has asked for another server, and the driver has yet to leave this one.
    must_hop: bool,
    subscribers: Vec<mpsc::UnboundedSender<State>>,
    driver: Option<Waker>,
}

impl Shared {
    pub fn new(settings: Settings, logins: Vec<(Blob, Blob)>) -> Shared {
        let session = logins
            .iter()
            .cloned()
            .fold(Session::new(settings), |session, login| session.with_login(login.0, login.1));
        Shared(Mutex::new(Core {
            session,
            state: State::Connecting,
            logins,
            listeners: Listeners::default(),
            queue: VecDeque::new(),
            stalled_at: None,
            must_hop: false,
            subscribers: Vec::new(),
            driver: None,
        }))
    }

    /// Handles are dropped while a panic unwinds, and must not panic in their turn.
    pub fn lock(&self) -> MutexGuard<'_, Core> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Core {
    pub fn enqueue(&mut self, request: Request, ticket: Ticket) -> Result<()> {
        match self.state {
            State::Ended(ending) => return Err(ending.into()),
            State::Closing => return Err(Error::Closed),
            _ => self.queue.push_back((request, ticket)),
        }
        self.driver.take().into_iter().for_each(Waker::wake);
        Ok(())
    }

    pub fn close(&mut self) {
        if self.enqueue(Request::CloseSession, Ticket::default()).is_ok() {
            self.announce(State::Closing);
        }
    }

    pub fn hop(&mut self) {
        if matches!(self.state, State::Connected | State::ReadOnly) {
            self.must_hop = true;
            self.announce(State::Connecting);
            self.fail_queue(Error::ConnectionLoss);
            self.driver.take().into_iter().for_each(Waker::wake);
        }
    }

    pub fn subscribe(&mut self) -> mpsc::UnboundedReceiver<State> {
        let (sender, receiver) = mpsc::unbounded();
        _ = sender.unbounded_send(self.state);
        if !matches!(self.state, State::Ended(_)) {
            self.subscribers.retain(|subscriber| !subscriber.is_closed());
            self.subscribers.push(sender);
        }
        receiver
    }

    fn announce(&mut self, state: State) {
        self.state = state;
        self.subscribers.retain(|subscriber| subscriber.unbounded_send(state).is_ok());
    }

    fn fail_queue(&mut self, error: Error) {
        self.stalled_at = None;
        for (_, ticket) in self.queue.drain(..) {
            ticket.fail(error, &mut self.listeners);
        }
    }

    fn end(&mut self, ending: Ending) {
        self.announce(State::Ended(ending));
        self.subscribers.clear();
        self.fail_queue(ending.into());
        self.listeners.end(ending.into());
    }

    /// Makes a call on the session, and tells the application what came of it.
    fn drive<T>(
        &mut self,
        tap: &mut impl FnMut(Event<()>),
        call: impl FnOnce(&mut Session<Ticket>, &mut dyn FnMut(Event<Ticket>)) -> T,
    ) -> T {
        let was_connected = self.session.is_connected() && !self.must_hop;
        let (listeners, logins) = (&mut self.listeners, &mut self.logins);
        let (mut lost, mut dropped) = (Vec::new(), false);
        let result = call(&mut self.session, &mut |event| {
            let (ticket, event) = event.untag();
            match (ticket, &event) {
                (Some(ticket), Event::Reply { answer, .. }) => {
                    ticket.answer(answer, listeners, logins)
                }
                (Some(ticket), _) => lost.push(ticket),
                (None, Event::Watch(event)) => listeners.fire(event),
                (None, Event::Close(_)) => dropped = true,
                (None, Event::Welcome(welcome)) if !welcome.is_expired() => listeners.report_gap(),
                _ => {}
            }
            tap(event);
        });
        self.must_hop &= !dropped;
        // The state first, so that whoever sees a call fail finds it up to date.
        let state = self.session.state();
        match (self.state, state) {
            (State::Ended(_), _) => {}
            (_, State::Ended(ending)) => self.end(ending),
            (told, _) if told == State::Closing || told == state || self.must_hop => {}
            _ => self.announce(state),
        }
        lost.into_iter().for_each(|it| it.fail(Error::ConnectionLoss, &mut self.listeners));
        // Sent on the next connection, these could take effect though an earlier call did not.
        if dropped && was_connected {
            self.fail_queue(Error::ConnectionLoss);
        }
        result
    }

    fn send_queue(&mut self, tap: &mut impl FnMut(Event<()>)) {
        self.stalled_at = None;
        for (request, ticket) in self.queue.drain(..) {
            let xid = self.session.submit(&request, ticket).expect("the session is connected");
            tap(Event::Sent { xid, request: &request });
        }
    }
}

impl Ticket {
    fn answer(
        self,
        answer: &Answer<'_>,
        listeners: &mut Listeners,
        logins: &mut Vec<(Blob, Blob)>,
    ) {
        if let Some(login) = self.login.as_deref()
            && answer.header.err == ErrorCode::Ok
            && !logins.contains(login)
        {
            logins.push(login.clone());
        }
        if let Some(key) = &self.listener {
            match (answer.opcode, answer.header.err) {
                (_, ErrorCode::Ok) | (OpCode::Exists, ErrorCode::NoNode) => listeners.activate(key),
                _ => listeners.forget(key),
            }
        }
        // What cannot be read says nothing of the outcome.
        self.finish(answer.copied().map_err(|_| Error::ConnectionLoss));
    }

    fn fail(self, error: Error, listeners: &mut Listeners) {
        self.listener.iter().for_each(|key| listeners.forget(key));
        self.finish(Err(error));
    }

    fn finish(self, result: Result<Reply>) {
        if let Some(replier) = self.replier {
            _ = replier.send(result);
        }
    }
}

/// A [`Platform`](super::Platform)'s side of a session. It is called like a [`Session`], and `tap`
/// gets the same events, with an [`Event::Sent`] for every request. `tap` must not use the client.
pub struct Driver(Arc<Shared>);

impl Driver {
    pub(super) fn new(shared: Arc<Shared>) -> Driver {
        Driver(shared)
    }

    /// Zero until a server has opened the session.
    pub fn session_id(&self) -> i64 {
        self.0.lock().session.id()
    }

    pub fn handle_bytes(&self, now: Duration, bytes: &[u8], tap: &mut impl FnMut(Event<()>)) {
        let core = &mut *self.0.lock();
        // A dropped watch must not be set again, though its removal was lost with a connection.
        if core.session.state() == State::Connecting {
            core.session.watches.retain(|path| core.listeners.kinds(path));
        }
        core.drive(tap, |session, mut emit| session.handle_bytes(now, bytes, &mut emit));
    }

    pub fn handle_closed(&self, now: Duration, tap: &mut impl FnMut(Event<()>)) {
        self.0.lock().drive(tap, |session, mut emit| session.handle_closed(now, &mut emit));
    }

    /// Sends what the application has queued, and wakes `waker` when it queues more. Returns the
    /// next deadline, unless the session has ended.
    pub fn poll(
        &self,
        now: Duration,
        waker: &Waker,
        tap: &mut impl FnMut(Event<()>),
    ) -> Option<Duration> {
        let core = &mut *self.0.lock();
        if let State::Ended(_) = core.state {
            return None;
        }
        core.driver = Some(waker.clone());
        if core.must_hop {
            core.drive(tap, |session, mut emit| session.hop(now, None, &mut emit));
        }
        if core.session.is_connected() {
            core.send_queue(tap);
        }
        let mut deadline = core.drive(tap, |session, mut emit| session.poll(now, &mut emit))?;
        if !core.queue.is_empty() {
            let give_up_at = *core.stalled_at.get_or_insert(now) + core.session.timeout();
            if now < give_up_at {
                deadline = deadline.min(give_up_at);
            } else {
                core.fail_queue(Error::ConnectionLoss);
            }
        }
        // The close was given up with the rest of the queue. The servers will expire the session.
        if core.state == State::Closing
            && core.session.state() != State::Closing
            && core.queue.is_empty()
        {
            core.drive(tap, |session, mut emit| session.hop(now, None, &mut emit));
            core.end(Ending::Closed);
            return None;
        }
        Some(deadline)
    }

    /// Drops the connection without a word, as a process that dies does.
    pub fn abandon(self, now: Duration, tap: &mut impl FnMut(Event<()>)) {
        self.0.lock().drive(tap, |session, mut emit| session.hop(now, None, &mut emit));
    }
}

/// With nobody to carry them, calls would wait for ever.
impl Drop for Driver {
    fn drop(&mut self) {
        let core = &mut *self.0.lock();
        if !matches!(core.state, State::Ended(_)) {
            core.drive(&mut |_| {}, |session, mut emit| {
                session.handle_closed(Duration::ZERO, &mut emit);
            });
            core.end(Ending::Closed);
        }
    }
}
