//! One client connection, and the table of them.

use std::net::SocketAddr;
use std::time::Duration;

use smallvec::SmallVec;
use zoosim_wire::{ConnectRequest, Framer, OpCode, Zxid};

use super::queue::Queue;
use super::sasl::Challenge;
use super::traffic::Traffic;
use super::words::Word;
use crate::access::Identity;
use crate::db::Route;
use crate::env::Env;
use crate::io::{ConnId, Remote};

/// Why a connection must close.
#[derive(Clone, Copy, Debug)]
pub struct Close(pub &'static str);

pub enum Phase {
    /// Holds its first few bytes, which may be a four-letter word.
    Opening(SmallVec<[u8; 12]>),
    /// It is answered at the end of the batch.
    Word(Word),
    /// Its handshake waits for this server to serve.
    Held(ConnectRequest),
    /// Its handshake waits for the leader.
    Asked(ConnectRequest),
    Serving,
}

/// The last request answered, for `cons`.
#[derive(Clone, Copy)]
pub struct LastReply {
    pub opcode: OpCode,
    pub xid: i32,
    pub zxid: Zxid,
    pub wall_ms: i64,
}

pub struct Conn {
    pub id: ConnId,
    pub route: Route,
    pub address: SocketAddr,
    pub phase: Phase,
    /// Zero until the handshake is answered.
    pub session: i64,
    pub timeout_ms: i32,
    pub identity: Identity,
    pub challenge: Option<Challenge>,

    pub queue: Queue,
    /// Syncs in the queue that the leader has answered.
    pub synced: usize,
    /// Its unanswered requests for the feed.
    pub feed_requests: usize,
    /// A frame that must wait for the queue to empty. Nothing behind it is read meanwhile.
    pub parked: Option<Vec<u8>>,
    /// Whether work waits for the client to take its replies, or for the server to give some.
    pub stalled: bool,
    /// Whether it is on the list of connections to look at in this batch.
    pub woken: bool,
    /// What its reads have cost in this turn.
    pub work: usize,

    /// When it was accepted, or last showed a sign of life after its handshake.
    pub heard_at: Duration,
    /// The last round of touches that names its session.
    pub touched_in: u64,
    pub opened_wall_ms: i64,
    pub traffic: Traffic,
    pub last_reply: Option<LastReply>,
}

/// The framer stands beside the connection, so that a frame can be borrowed while it is handled.
pub struct Entry {
    pub framer: Framer,
    pub conn: Conn,
}

#[derive(Default)]
pub struct Conns {
    slots: Vec<Option<Box<Entry>>>,
    count: usize,
    feed_departure: bool,
}

impl Conns {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn insert<H>(&mut self, env: &Env<H>, id: ConnId, route: Route, remote: &Remote) {
        let conn = Conn {
            id,
            route,
            address: remote.address,
            phase: Phase::Opening(SmallVec::new()),
            session: 0,
            timeout_ms: 0,
            identity: Identity::new(remote, &env.config),
            challenge: None,
            queue: Queue::default(),
            synced: 0,
            feed_requests: 0,
            parked: None,
            stalled: false,
            woken: false,
            work: 0,
            heard_at: env.now.steady,
            touched_in: 0,
            opened_wall_ms: env.now.wall_ms,
            traffic: Traffic::default(),
            last_reply: None,
        };
        if self.slots.len() <= id.slot() {
            self.slots.resize_with(id.slot() + 1, || None);
        }
        let framer = Framer::new(env.config.limits.max_request);
        let old = self.slots[id.slot()].replace(Box::new(Entry { framer, conn }));
        assert!(old.is_none(), "a slot is free before it is used again");
        self.count += 1;
    }

    pub fn remove(&mut self, id: ConnId) -> Option<Conn> {
        let entry = self.slots.get_mut(id.slot())?.take_if(|entry| entry.conn.id == id)?;
        self.count -= 1;
        self.feed_departure |= entry.conn.feed_requests > 0;
        Some(entry.conn)
    }

    pub fn take_feed_departure(&mut self) -> bool {
        std::mem::take(&mut self.feed_departure)
    }

    #[inline]
    pub fn entry(&mut self, id: ConnId) -> Option<&mut Entry> {
        self.slots.get_mut(id.slot())?.as_deref_mut().filter(|entry| entry.conn.id == id)
    }

    #[inline]
    pub fn get_mut(&mut self, id: ConnId) -> Option<&mut Conn> {
        self.entry(id).map(|entry| &mut entry.conn)
    }

    pub fn get(&self, id: ConnId) -> Option<&Conn> {
        self.slots.get(id.slot())?.as_deref().map(|entry| &entry.conn).filter(|conn| conn.id == id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Conn> {
        self.slots.iter().flatten().map(|entry| &entry.conn)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Conn> {
        self.slots.iter_mut().flatten().map(|entry| &mut entry.conn)
    }
}
