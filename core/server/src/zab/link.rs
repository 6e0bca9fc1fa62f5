//! Connections from would-be followers, until a leader takes them over.

use std::time::Duration;

use zoosim_wire::{Framer, Zxid};

use super::ensemble_id;
use super::message::{Hello, Message};
use crate::config::ServerId;
use crate::env::Env;
use crate::hooks::Standing;
use crate::io::ConnId;
use crate::replica::Replica;

/// The most that a connection may send before it has said who it is.
pub const GREETING_LIMIT: usize = 4096;
/// The most connections that may wait on each of the two ports between servers.
pub const WAITING_LIMIT: usize = 512;

/// Between servers that know each other, a frame is as large as its transactions.
pub fn peer_framer() -> Framer {
    Framer::new(i32::MAX as usize)
}

impl Hello {
    pub fn of<H>(env: &Env<H>, replica: &Replica) -> Hello {
        let (epochs, last) = (replica.store.epochs(), replica.history.last());
        Hello {
            id: env.config.id,
            ensemble: ensemble_id::claim(epochs.ensemble, last),
            standing: epochs.standing,
            accepted: epochs.accepted,
            current: epochs.current,
            last,
        }
    }

    pub fn is_intact(&self) -> bool {
        self.standing == Standing::Intact
    }

    /// Orders histories: the higher holds all that the lower could have seen committed.
    pub fn rank(&self) -> (u32, Zxid) {
        (self.current, self.last)
    }
}

/// Whether to talk to this server. One that is to be added by reconfiguration joins first.
pub fn is_welcome<H>(env: &Env<H>, replica: &Replica, id: ServerId, ensemble: u64) -> bool {
    if !ensemble_id::agree(Hello::of(env, replica).ensemble, ensemble) {
        tracing::error!("refusing server {id}: its data is from another ensemble");
        return false;
    }
    let known = env.config.reconfig_enabled || replica.membership().members.contains_key(&id);
    if !known {
        tracing::warn!("refusing server {id}: zoo.cfg does not name it");
    }
    known && id != env.config.id
}

/// A follower may know that we lead before we do, so its connection waits here.
#[derive(Default)]
pub struct Lobby {
    waiting: Vec<Waiting>,
}

struct Waiting {
    conn: ConnId,
    framer: Framer,
    hello: Option<Hello>,
    until: Duration,
}

impl Lobby {
    pub fn accept<H>(&mut self, env: &mut Env<H>, conn: ConnId) {
        if self.waiting.len() == WAITING_LIMIT {
            env.net.close(self.waiting.remove(0).conn);
        }
        let until = env.now.steady + env.config.sync_timeout();
        self.waiting.push(Waiting {
            conn,
            framer: Framer::new(GREETING_LIMIT),
            hello: None,
            until,
        });
    }

    pub fn holds(&self, conn: ConnId) -> bool {
        self.waiting.iter().any(|waiting| waiting.conn == conn)
    }

    pub fn receive<H>(&mut self, env: &mut Env<H>, conn: ConnId, bytes: &[u8]) {
        let Some(waiting) = self.waiting.iter_mut().find(|w| w.conn == conn) else { return };
        let mut frames = waiting.framer.feed(bytes);
        match (waiting.hello, frames.next_frame().map(|frame| frame.map(Message::read))) {
            (None, Ok(None)) => {}
            (None, Ok(Some(Ok(Message::Hello(hello))))) => waiting.hello = Some(hello),
            _ => {
                drop(frames);
                tracing::warn!(
                    "closing a connection on the quorum port that is not from a zoosim server"
                );
                env.net.close(conn);
                self.closed(conn);
            }
        }
    }

    pub fn closed(&mut self, conn: ConnId) {
        self.waiting.retain(|waiting| waiting.conn != conn);
    }

    /// Takes the oldest connection that has said who it is.
    pub fn admit(&mut self) -> Option<(ConnId, Hello)> {
        let index = self.waiting.iter().position(|waiting| waiting.hello.is_some())?;
        let waiting = self.waiting.remove(index);
        Some((waiting.conn, waiting.hello?))
    }

    /// Sends away those whose wait ends by `time`.
    pub fn close_until<H>(&mut self, env: &mut Env<H>, time: Duration) {
        for waiting in self.waiting.extract_if(.., |waiting| waiting.until <= time) {
            env.net.close(waiting.conn);
        }
    }

    pub fn deadline(&self) -> Duration {
        self.waiting.first().map_or(Duration::MAX, |waiting| waiting.until)
    }
}
