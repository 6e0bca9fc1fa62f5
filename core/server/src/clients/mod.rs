//! Connections on the client ports: handshakes, requests, replies and watch events.

mod commands;
mod conn;
mod deliver;
mod feed;
mod handshake;
mod login;
mod pipeline;
mod queue;
mod read;
mod sasl;
#[cfg(test)]
mod tests;
mod traffic;
mod watches;
mod words;

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
pub use commands::{Answer, Command, Order, Refusal, identify};
pub use feed::FeedRequest;
use rand::Rng;
pub use words::{Report, Status, VERSION, Word};

use self::conn::{Close, Conns, Entry, Phase};
use self::traffic::Traffic;
use self::watches::Watches;
use crate::config::Limits;
use crate::db::{Database, Route};
use crate::env::Env;
use crate::hooks::{Hooks, Mark};
use crate::io::{ConnId, Remote};
use crate::metrics::Timing;
use crate::net::Net;

/// The most bytes that may pile up for a connection, beyond `client_backlog`, where they cannot
/// be held back: events, one multiRead, or reads between two writes.
const MAX_BURST: usize = 64 << 20;
/// The same while the clients' unsent bytes are past `total_client_backlog`.
const CROWDED_BURST: usize = 4 << 20;
/// How much a stalled connection may read ahead. Until then its pings are still noticed.
const READ_AHEAD: usize = 64 << 10;
/// The [`Read::work`](read::Read::work) after which a connection lets the others have a turn.
const TURN: usize = 1 << 20;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often silent connections are looked for.
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// The top byte of a session that a read-only server opened. Other sessions are named by a zxid.
const LOCAL_SESSIONS: i64 = 0x7f << 56;

/// What may pile up for one connection just now.
#[inline]
fn burst(limits: &Limits, net: &Net) -> usize {
    if net.client_backlog() > limits.total_client_backlog { CROWDED_BURST } else { MAX_BURST }
}

/// Whether so much is unsent that the connection has to go.
#[inline]
fn is_swamped(limits: &Limits, net: &Net, id: ConnId) -> bool {
    net.backlog(id) > limits.client_backlog.saturating_add(burst(limits, net))
}

fn is_local_session(id: i64) -> bool {
    id >= LOCAL_SESSIONS
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    Standalone,
    Leader,
    Follower,
    Observer,
    ReadOnly,
}

/// What connections have in common.
struct Shared {
    /// `None` while not serving.
    mode: Option<Mode>,
    watches: Watches,
    submissions: BytesMut,
    feed_requests: Vec<FeedRequest>,
    touched: Vec<i64>,
    touch_round: u64,
    /// Connections that have had their turn, and go on in the next batch.
    resting: Vec<ConnId>,
    /// Requests in all the queues, and how many queues have any.
    outstanding: usize,
    busy: usize,
    traffic: Traffic,
    reads: Timing,
    updates: Timing,
}

pub struct Clients {
    conns: Conns,
    shared: Shared,
    /// Turns a connection's id into its route, and back.
    route_key: u64,
    by_session: BTreeMap<i64, ConnId>,
    per_address: BTreeMap<IpAddr, usize>,
    /// Connections with work for the end of the batch.
    woken: Vec<ConnId>,
    /// Handshakes that wait for this server to serve, each with its time limit.
    held: VecDeque<(Duration, ConnId)>,
    next_sweep: Duration,
    /// Room for the results of a write.
    results: BytesMut,
    started: Duration,
    serving_since: Duration,
    trace_mask: i64,
}

impl Clients {
    pub fn new<H: Hooks>(env: &mut Env<H>) -> Clients {
        let shared = Shared {
            mode: None,
            watches: Watches::new(env.rng.next_u64(), env.config.limits.watch_bytes),
            submissions: BytesMut::new(),
            feed_requests: Vec::new(),
            touched: Vec::new(),
            touch_round: 1,
            resting: Vec::new(),
            outstanding: 0,
            busy: 0,
            traffic: Traffic::default(),
            reads: Timing::default(),
            updates: Timing::default(),
        };
        Clients {
            conns: Conns::default(),
            shared,
            route_key: env.rng.next_u64(),
            by_session: BTreeMap::new(),
            per_address: BTreeMap::new(),
            woken: Vec::new(),
            held: VecDeque::new(),
            next_sweep: Duration::MAX,
            results: BytesMut::new(),
            started: env.now.steady,
            serving_since: env.now.steady,
            trace_mask: words::DEFAULT_TRACE_MASK,
        }
    }

    pub fn accept<H: Hooks>(&mut self, env: &mut Env<H>, id: ConnId, remote: Remote) {
        let (limits, address) = (&env.config.limits, remote.address.ip().to_canonical());
        let from_there = self.per_address.get(&address).copied().unwrap_or(0);
        let is_full = |count, limit| limit != 0 && count >= limit;
        if is_full(from_there, limits.max_connections_per_address)
            || is_full(self.conns.count(), limits.max_connections)
        {
            tracing::warn!(%address, "refusing a connection: maxClientCnxns or maxCnxns is reached");
            env.counters.connections_rejected += 1;
            return env.net.close(id);
        }
        env.counters.connections_accepted += 1;
        self.per_address.insert(address, from_there + 1);
        self.conns.insert(env, id, Route((id.0 ^ self.route_key) as i64), &remote);
        self.next_sweep = self.next_sweep.min(env.now.steady + SWEEP_INTERVAL);
    }

    /// Takes in what the connection has sent, as far as there is room.
    pub fn receive<H: Hooks>(&mut self, env: &mut Env<H>, db: &Database, id: ConnId, bytes: &[u8]) {
        let Some(entry) = self.conns.entry(id) else { return };
        let was_opening = matches!(entry.conn.phase, Phase::Opening(_));
        if let Err(reason) = entry.advance(env, db, &mut self.shared, bytes) {
            return self.close(env, id, reason);
        }
        match entry.conn.phase {
            Phase::Word(_) => self.wake(id),
            Phase::Held(_) if was_opening => self.greet_or_hold(env, db, id),
            _ => {}
        }
    }

    /// The network has taken some of the connection's bytes.
    pub fn sent(&mut self, id: ConnId) {
        if self.conns.get(id).is_some_and(|conn| conn.stalled) {
            self.wake(id);
        }
    }

    /// The host says that the connection is gone.
    pub fn closed<H: Hooks>(&mut self, env: &mut Env<H>, id: ConnId) {
        self.close(env, id, Close("the client left"));
    }

    pub fn start_serving<H: Hooks>(&mut self, env: &mut Env<H>, mode: Mode) {
        let is_read_only = |mode| mode == Mode::ReadOnly;
        if self.shared.mode.is_some_and(|old| is_read_only(old) != is_read_only(mode)) {
            self.stop_serving(env);
        }
        self.shared.mode = Some(mode);
        self.serving_since = env.now.steady;
        for index in 0..self.held.len() {
            self.wake(self.held[index].1);
        }
    }

    /// Closes each connection that has a session or has asked the leader for one.
    pub fn stop_serving<H: Hooks>(&mut self, env: &mut Env<H>) {
        self.shared.mode = None;
        self.shared.submissions.clear();
        self.take_touched();
        self.close_where(env, Close("the server lost its role"), |conn| {
            matches!(conn.phase, Phase::Asked(_) | Phase::Serving)
        });
    }

    pub fn has_submissions(&self) -> bool {
        !self.shared.submissions.is_empty()
    }

    /// What is to go to the leader, in order: a run of `u32 length, submission`.
    pub fn take_submissions(&mut self) -> Option<Bytes> {
        self.has_submissions().then(|| self.shared.submissions.split().freeze())
    }

    /// The sessions heard from since the last call.
    pub fn take_touched(&mut self) -> Vec<i64> {
        self.shared.touch_round += 1;
        std::mem::take(&mut self.shared.touched)
    }

    /// Ends a batch: serves the reads behind the writes just answered, takes in requests that had
    /// to wait, and answers four-letter words. This may leave new submissions.
    pub fn poll<H: Hooks>(&mut self, env: &mut Env<H>, db: &Database, status: &dyn Fn() -> Status) {
        let mut next = 0;
        while let Some(&id) = self.woken.get(next) {
            next += 1;
            let Some(conn) = self.conns.get_mut(id) else { continue };
            conn.woken = false;
            match conn.phase {
                Phase::Word(word) => self.answer_word(env, db, id, word, &status()),
                Phase::Held(_) => _ = self.greet(env, db, id),
                _ => self.receive(env, db, id, &[]),
            }
        }
        self.woken.clear();
        for id in std::mem::take(&mut self.shared.resting) {
            self.wake(id);
        }

        let now = env.now.steady;
        while let Some((_, id)) = self.held.pop_front_if(|(limit, _)| *limit <= now) {
            if self.conns.get(id).is_some_and(|conn| matches!(conn.phase, Phase::Held(_))) {
                self.close(env, id, Close("the server is not serving"));
            }
        }
        if self.next_sweep <= now {
            self.close_silent(env);
        }
    }

    /// When [`poll`](Self::poll) next has work.
    pub fn deadline(&self) -> Duration {
        if !self.woken.is_empty() || !self.shared.resting.is_empty() {
            return Duration::ZERO;
        }
        self.held.front().map_or(self.next_sweep, |&(limit, _)| limit.min(self.next_sweep))
    }

    /// Expiry closes most silent connections. This finds those that never shook hands, those
    /// that their session has left behind, and those of a read-only server.
    fn close_silent<H: Hooks>(&mut self, env: &mut Env<H>) {
        let (now, grace) = (env.now.steady, 2 * env.config.tick);
        self.close_where(env, Close("it is silent"), |conn| {
            let limit = match conn.phase {
                Phase::Opening(_) => HANDSHAKE_TIMEOUT,
                Phase::Serving => Duration::from_millis(conn.timeout_ms as u64) + grace,
                _ => return false,
            };
            conn.queue.is_empty() && now.saturating_sub(conn.heard_at) >= limit
        });
        self.next_sweep = if self.conns.count() > 0 { now + SWEEP_INTERVAL } else { Duration::MAX };
    }

    fn conn_of(&self, route: Route) -> ConnId {
        ConnId(route.0 as u64 ^ self.route_key)
    }

    fn wake(&mut self, id: ConnId) {
        if let Some(conn) = self.conns.get_mut(id).filter(|conn| !conn.woken) {
            conn.woken = true;
            self.woken.push(id);
        }
    }

    fn close_where<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        reason: Close,
        test: impl Fn(&conn::Conn) -> bool,
    ) {
        let ids: Vec<_> = self.conns.iter().filter(|conn| test(conn)).map(|conn| conn.id).collect();
        ids.into_iter().for_each(|id| self.close(env, id, reason));
    }

    fn close<H: Hooks>(&mut self, env: &mut Env<H>, id: ConnId, reason: Close) {
        let Some(conn) = self.conns.remove(id) else { return };
        tracing::debug!(client = %conn.address, reason = reason.0, "closing a connection");
        env.net.close(id);
        if conn.queue.has_write() {
            env.hooks.mark(Mark::WriteOutlivesConnection);
        }
        self.shared.watches.remove_conn(id);
        self.shared.outstanding -= conn.queue.len();
        self.shared.busy -= usize::from(!conn.queue.is_empty());
        if self.by_session.get(&conn.session) == Some(&id) {
            self.by_session.remove(&conn.session);
        }
        let address = conn.address.ip().to_canonical();
        let from_there = self.per_address.get_mut(&address).expect("counted when it was accepted");
        *from_there -= 1;
        if *from_there == 0 {
            self.per_address.remove(&address);
        }
    }
}

impl Entry {
    /// Does all that the connection's state allows, with `bytes` newly arrived.
    fn advance<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &Database,
        shared: &mut Shared,
        bytes: &[u8],
    ) -> Result<(), Close> {
        let Entry { framer, conn } = self;
        let mut frames = framer.feed(bytes);
        conn.open(&env.config, &mut frames, bytes)?;
        conn.work = 0;
        conn.serve_queue(env, db, shared)?;
        let mut starved = matches!(conn.phase, Phase::Opening(_));
        while !starved && matches!(conn.phase, Phase::Serving) && conn.has_room(env, shared) {
            if let Some(frame) = conn.parked.take() {
                conn.take_request(env, db, shared, &frame)?;
                continue;
            }
            match frames.next_frame().map_err(|error| {
                tracing::warn!(client = %conn.address, "{error}, which jute.maxbuffer sets");
                Close("a frame has a bad length")
            })? {
                Some(frame) => conn.take_request(env, db, shared, frame)?,
                None => starved = true,
            }
        }
        drop(frames);
        shared.resting.extend((conn.work > TURN).then_some(conn.id));
        conn.stalled = !starved;
        // It is not the client's fault if its requests wait for the leader.
        if conn.stalled && !bytes.is_empty() && (conn.queue.has_write() || conn.queue.has_sync()) {
            conn.touch(env, shared);
        }
        let read_ahead = READ_AHEAD.min(env.config.limits.client_backlog);
        env.net.set_reading(conn.id, starved || framer.held() <= read_ahead);
        Ok(())
    }
}
