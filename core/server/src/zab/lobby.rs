//! Connections from would-be followers, until a leader takes them over.
//!
//! Anyone can claim a member's id. So we call that member at its listed election address and tell
//! it a secret, and only a connection that repeats the secret gets in. A certificate or a
//! [`pass`] spares the call, and is the only way in for a server that is not listed.

use std::time::Duration;

use rand::RngExt;
use zoosim_wire::Framer;

use super::link::{GREETING_LIMIT, WAITING_LIMIT, is_welcome};
use super::message::{Hello, Message, Secret};
use super::pass;
use crate::config::ServerId;
use crate::env::Env;
use crate::io::{ConnId, Port, Remote};
use crate::replica::Replica;

/// A follower may know that we lead before we do, so its connection waits here.
#[derive(Default)]
pub struct Lobby {
    waiting: Vec<Waiting>,
    /// At most one for each listed address, however many claim to be its server.
    calls: Vec<Call>,
}

struct Waiting {
    conn: ConnId,
    framer: Framer,
    hello: Option<Hello>,
    is_trusted: bool,
    until: Duration,
}

struct Call {
    conn: ConnId,
    server: ServerId,
    secret: Secret,
    until: Duration,
}

impl Lobby {
    pub fn accept<H>(&mut self, env: &mut Env<H>, conn: ConnId, remote: &Remote) {
        if self.waiting.len() == WAITING_LIMIT {
            env.net.close(self.waiting.remove(0).conn);
        }
        let is_trusted = remote.certificate.is_some();
        let (framer, until) = (Framer::new(GREETING_LIMIT), patience(env));
        self.waiting.push(Waiting { conn, framer, hello: None, is_trusted, until });
    }

    pub fn holds(&self, conn: ConnId) -> bool {
        self.waiting.iter().any(|waiting| waiting.conn == conn)
    }

    pub fn receive<H>(&mut self, env: &mut Env<H>, replica: &Replica, conn: ConnId, bytes: &[u8]) {
        let Lobby { waiting, calls } = self;
        let Some(waiting) = waiting.iter_mut().find(|w| w.conn == conn) else { return };
        let mut frames = waiting.framer.feed(bytes);
        loop {
            match (waiting.hello, frames.next_frame().map(|frame| frame.map(Message::read))) {
                (_, Ok(None)) => return,
                (None, Ok(Some(Ok(Message::Hello(hello, shown))))) => {
                    if !is_welcome(env, replica, hello.id, hello.ensemble) {
                        break;
                    }
                    waiting.hello = Some(hello);
                    waiting.is_trusted |= pass::is_valid(&env.config, hello.id, shown);
                    if !waiting.is_trusted && !challenge(env, replica, calls, hello.id) {
                        tracing::warn!(
                            "refusing server {}: it is no member, and does not share a superDigest \
                             with us. Add it as an observer first",
                            hello.id
                        );
                        break;
                    }
                }
                (Some(Hello { id, .. }), Ok(Some(Ok(Message::Proof(secret))))) => {
                    if calls.iter().any(|call| (call.server, call.secret) == (id, secret)) {
                        waiting.is_trusted = true;
                        let answered = calls.extract_if(.., |call| call.server == id);
                        answered.for_each(|call| env.net.close(call.conn));
                    }
                }
                _ => {
                    tracing::warn!("a connection on the quorum port is not from a zoosim server");
                    break;
                }
            }
        }
        drop(frames);
        env.net.close(conn);
        self.closed(env, conn);
    }

    pub fn closed<H>(&mut self, env: &mut Env<H>, conn: ConnId) {
        self.waiting.retain(|waiting| waiting.conn != conn);
        let Some(index) = self.calls.iter().position(|call| call.conn == conn) else { return };
        let server = self.calls.remove(index).server;
        if self.calls.iter().all(|call| call.server != server) {
            let claims = |w: &mut Waiting| !w.is_trusted && w.hello.is_some_and(|h| h.id == server);
            for waiting in self.waiting.extract_if(.., claims) {
                tracing::warn!("refusing server {server}: its election port does not vouch for it");
                env.net.close(waiting.conn);
            }
        }
    }

    /// Takes the oldest connection that has shown who it is.
    pub fn admit(&mut self) -> Option<(ConnId, Hello)> {
        let is_ready = |w: &Waiting| w.is_trusted && w.hello.is_some() && w.framer.held() == 0;
        let waiting = self.waiting.remove(self.waiting.iter().position(is_ready)?);
        Some((waiting.conn, waiting.hello?))
    }

    /// Sends away those whose wait ends by `time`.
    pub fn close_until<H>(&mut self, env: &mut Env<H>, time: Duration) {
        for waiting in self.waiting.extract_if(.., |waiting| waiting.until <= time) {
            env.net.close(waiting.conn);
        }
        while let Some(&Call { conn, .. }) = self.calls.first().filter(|call| call.until <= time) {
            env.net.close(conn);
            self.closed(env, conn);
        }
    }

    pub fn deadline(&self) -> Duration {
        let waiting = self.waiting.first().map_or(Duration::MAX, |waiting| waiting.until);
        self.calls.first().map_or(waiting, |call| call.until.min(waiting))
    }
}

/// Calls the server, and says whether it has an address to call.
fn challenge<H>(
    env: &mut Env<H>,
    replica: &Replica,
    calls: &mut Vec<Call>,
    server: ServerId,
) -> bool {
    let quorums = replica.quorums();
    let Some(member) = quorums.member(server) else { return false };
    if calls.iter().all(|call| call.server != server) {
        let (secret, until) = (env.rng.random(), patience(env));
        for address in &member.election {
            let conn = env.net.dial(Port::Election, server, address);
            calls.push(Call { conn, server, secret, until });
        }
    }
    for call in calls.iter().filter(|call| call.server == server) {
        Message::Challenge(call.secret).send(&mut env.net, call.conn);
    }
    true
}

fn patience<H>(env: &Env<H>) -> Duration {
    env.now.steady + env.config.sync_timeout()
}
