//! A client's connections. Turns a session's events into effects, and into the history.

use std::time::Duration;

use zoosim_check::{ClosedBy, ConnectionId, Entry, Open, Sent, ServerId};
use zoosim_client::{Event, Loss};
use zoosim_scenarios::client_ip;
use zoosim_wire::{Blob, Request, WatchEvent};

use super::{Conn, Effect, Recorder};

pub struct Line {
    client: u32,
    servers: Vec<ServerId>,
    /// The index of the server that was dialled last, or is to be dialled first.
    host: usize,
    /// The newest connection.
    conn: Conn,
    open: bool,
    effects: Vec<Effect>,
    /// The rest of this connection's effects happen only then, as if its packets were delayed.
    delay: Option<Duration>,
    delayed: Vec<(Duration, Effect)>,
}

impl Line {
    pub fn new(client: u32, servers: &[ServerId], first: ServerId) -> Line {
        Line {
            client,
            servers: servers.to_vec(),
            host: servers.iter().position(|&id| id == first).unwrap_or(0),
            conn: 0,
            open: false,
            effects: Vec::new(),
            delay: None,
            delayed: Vec::new(),
        }
    }

    pub fn host(&self) -> usize {
        self.host
    }

    pub fn host_of(&self, server: ServerId) -> Option<usize> {
        self.servers.iter().position(|&id| id == server)
    }

    pub fn is_current(&self, conn: Conn) -> bool {
        self.open && conn == self.conn
    }

    /// Names the next connection, where the client has other lines too.
    pub fn number_after(&mut self, last: Conn) {
        self.conn = last;
    }

    /// The newest connection's name in the history.
    pub fn connection(&self) -> ConnectionId {
        u64::from(self.client) << 32 | u64::from(self.conn)
    }

    pub fn delay_until(&mut self, time: Duration) {
        self.delay = Some(time);
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.delayed.iter().map(|&(time, _)| time).min()
    }

    pub fn take_effects(&mut self, now: Duration, effects: &mut Vec<Effect>) {
        effects.append(&mut self.effects);
        let due = self.delayed.extract_if(.., |(time, _)| *time <= now);
        effects.extend(due.map(|(_, effect)| effect));
    }

    pub fn record_request(&self, now: Duration, xid: i32, body: Request, log: &mut impl Recorder) {
        self.record(now, Entry::Request(Sent { xid, body }), log);
    }

    pub fn carry<T>(&mut self, now: Duration, event: Event<T>, log: &mut impl Recorder) {
        let entry = match event {
            Event::Dial { host } => {
                (self.host, self.conn, self.open) = (host, self.conn + 1, true);
                return self.cause(Effect::Connect { conn: self.conn, server: self.servers[host] });
            }
            Event::Send(bytes) => return self.cause(Effect::Send { conn: self.conn, bytes }),
            Event::Close(loss) => {
                self.cause(Effect::Close { conn: self.conn });
                (self.open, self.delay) = (false, None);
                Entry::Closed(match loss {
                    Loss::Closed => ClosedBy::Server,
                    Loss::Timeout | Loss::Left | Loss::OutOfOrder(_) => ClosedBy::Client,
                    Loss::Unasked(_) | Loss::Malformed(_) | Loss::BadLength(_) => {
                        self.complain(now, loss, log);
                        ClosedBy::Client
                    }
                })
            }
            Event::Hello(handshake) => Entry::Open(Open {
                client: self.client,
                server: self.servers[self.host],
                address: client_ip(self.client).into(),
                handshake: handshake.clone(),
            }),
            Event::Welcome(welcome) => Entry::Connected(welcome.copied()),
            Event::Sent { xid, request } => Entry::Request(Sent { xid, body: request.clone() }),
            Event::Reply { answer, .. } => match answer.copied() {
                Ok(reply) => Entry::Reply(reply),
                Err(error) => return self.complain(now, error.into(), log),
            },
            Event::Watch(WatchEvent { zxid, kind, path }) => {
                Entry::Event(WatchEvent { zxid, kind, path: Blob::copy(path) })
            }
            Event::Lost(_) | Event::Ended(_) => return,
        };
        self.record(now, entry, log);
    }

    fn cause(&mut self, effect: Effect) {
        match self.delay {
            Some(time) => self.delayed.push((time, effect)),
            None => self.effects.push(effect),
        }
    }

    fn record(&self, now: Duration, entry: Entry, log: &mut impl Recorder) {
        log.record(now, self.connection(), entry);
    }

    #[cold]
    fn complain(&self, now: Duration, loss: Loss, log: &mut impl Recorder) {
        let server = self.servers[self.host];
        log.garbled(now, format!("client {} at server {server}: {loss}", self.client));
    }
}
