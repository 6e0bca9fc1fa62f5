//! For tests: the connections, the sequencer and the database with no replication between them.
//! The test says when proposals commit and when a client takes its replies.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use proptest::prelude::*;
use rand::SeedableRng;
use rand::rngs::StdRng;
use zoosim_wire::{
    Acl, AclList, Blob, ConnectRequest, ConnectResponse, Create, CreateMode, ErrorCode, OpCode,
    Reader, Reply, ReplyHeader, Request, Response, WatchEvent, Zxid, write_frame, xid,
};

use crate::batch::{BatchBuilder, Record};
use crate::clients::{Clients, Mode, Status};
use crate::config::Config;
use crate::db::Database;
use crate::env::Env;
use crate::hooks::{Bug, Buggify, Event, Hooks, Mark};
use crate::io::{ConnId, Effect, Now, Port, Remote};
use crate::net::Net;
use crate::prepare::Sequencer;

pub const TIMEOUT_MS: i32 = 10_000;

/// Keeps digests, and makes the given mistake.
pub struct WithBug(pub Option<Bug>);

impl Hooks for WithBug {
    const OBSERVED: bool = true;

    fn mark(&self, _: Mark) {}

    fn buggify(&self, _: Buggify) -> bool {
        false
    }

    fn bug(&self, bug: Bug) -> bool {
        self.0 == Some(bug)
    }

    fn observe<'a>(&self, _: impl FnOnce() -> Event<'a>) {}
}

/// What the leader has yet to deliver.
enum Delivery {
    Txn(Zxid, Vec<u8>),
    Answer(Bytes),
}

/// The client's end of a connection.
#[derive(Default)]
struct ClientEnd {
    received: Vec<u8>,
    /// Sent by the server and not yet acknowledged to it.
    unacked: usize,
    awaited: VecDeque<OpCode>,
}

#[derive(Debug, PartialEq)]
pub enum Frame {
    Reply(Result<Response, ErrorCode>),
    Event(WatchEvent),
}

pub struct Rig {
    pub env: Env<WithBug>,
    pub db: Database,
    pub clients: Clients,
    /// Every transaction proposed.
    pub log: Vec<(Zxid, Vec<u8>)>,
    pub closed: BTreeSet<ConnId>,
    /// Connections that the server has stopped reading.
    pub unread: BTreeSet<ConnId>,
    sequencer: Sequencer,
    batch: BatchBuilder,
    deliveries: VecDeque<Delivery>,
    ends: BTreeMap<ConnId, ClientEnd>,
}

impl Rig {
    pub fn new() -> Rig {
        Rig::with(|_| {})
    }

    pub fn with(configure: impl FnOnce(&mut Config)) -> Rig {
        let mut config = Config { extended_types: true, enforce_quota: true, ..Config::default() };
        configure(&mut config);
        let (rng, hooks) = (StdRng::seed_from_u64(1), WithBug(None));
        let mut env = Env {
            config,
            now: Now::default(),
            net: Net::default(),
            counters: Default::default(),
            hooks,
            rng,
        };
        let (db, mut clients) = (Database::new(&mut env), Clients::new(&mut env));
        clients.start_serving(&mut env, Mode::Standalone);
        Rig {
            sequencer: Sequencer::new(&mut env, &db),
            batch: BatchBuilder::new(1, u32::MAX),
            env,
            db,
            clients,
            log: Vec::new(),
            closed: BTreeSet::new(),
            unread: BTreeSet::new(),
            deliveries: VecDeque::new(),
            ends: BTreeMap::new(),
        }
    }

    pub fn accept_from(&mut self, address: &str, certificate: Option<&str>) -> ConnId {
        let id = self.env.net.open(Port::Client);
        let remote =
            Remote { address: address.parse().unwrap(), certificate: certificate.map(Into::into) };
        self.clients.accept(&mut self.env, id, remote);
        self.poll();
        id
    }

    pub fn accept(&mut self) -> ConnId {
        self.accept_from("127.0.0.1:50000", None)
    }

    pub fn send_bytes(&mut self, id: ConnId, bytes: &[u8]) {
        self.clients.receive(&mut self.env, &self.db, id, bytes);
        self.poll();
    }

    /// Sends a handshake: for a new session, or to resume the one given.
    pub fn greet(&mut self, id: ConnId, resumed: Option<&ConnectResponse>, read_only: bool) {
        let request = ConnectRequest {
            last_zxid_seen: Zxid::ZERO,
            timeout_ms: resumed.map_or(TIMEOUT_MS, |old| old.timeout_ms),
            session_id: resumed.map_or(0, |old| old.session_id),
            password: resumed.map_or(Blob::EMPTY, |old| old.password.clone()),
            read_only: Some(read_only),
        };
        let mut bytes = Vec::new();
        write_frame(&mut bytes, |out| request.encode(out));
        self.send_bytes(id, &bytes);
    }

    /// The answer to the handshake, if it has come.
    pub fn greeting(&mut self, id: ConnId) -> Option<ConnectResponse> {
        let bytes = self.take_bytes(id);
        bytes.get(4..).map(|payload| ConnectResponse::decode(payload).unwrap().copied())
    }

    pub fn connect(&mut self) -> (ConnId, ConnectResponse) {
        let id = self.accept();
        self.greet(id, None, false);
        self.commit_all();
        (id, self.greeting(id).expect("a session"))
    }

    /// Sends the requests in one piece.
    pub fn send(&mut self, id: ConnId, requests: &[Request]) {
        let (mut bytes, end) = (Vec::new(), self.ends.entry(id).or_default());
        for request in requests {
            end.awaited.push_back(request.opcode());
            request.encode_frame(1, &mut bytes);
        }
        self.send_bytes(id, &bytes);
    }

    pub fn call(&mut self, id: ConnId, request: Request) -> Result<Response, ErrorCode> {
        self.send(id, &[request]);
        self.commit_all();
        match self.take_frames(id).pop() {
            Some(Frame::Reply(result)) => result,
            other => panic!("expected a reply, got {other:?}"),
        }
    }

    /// The client reads all that has been sent to it.
    pub fn take_bytes(&mut self, id: ConnId) -> Vec<u8> {
        let end = self.ends.entry(id).or_default();
        let bytes = std::mem::take(&mut end.received);
        self.env.net.sent(id, std::mem::take(&mut end.unacked));
        self.clients.sent(id);
        self.poll();
        bytes
    }

    pub fn take_frames(&mut self, id: ConnId) -> Vec<Frame> {
        let bytes = self.take_bytes(id);
        let (mut frames, end) = (Reader::new(&bytes), self.ends.entry(id).or_default());
        let decode = |payload| {
            let reader = &mut Reader::new(payload);
            let header = ReplyHeader::decode(reader).unwrap();
            if header.xid == xid::EVENT {
                return Frame::Event(WatchEvent::read(header, reader, &Blob::copy).unwrap());
            }
            let opcode = end.awaited.pop_front().expect("a request for each reply");
            Frame::Reply(Reply::read(header, opcode, reader, &Blob::copy).unwrap().result)
        };
        std::iter::from_fn(|| frames.buf().ok()?).map(decode).collect()
    }

    /// Delivers this many transactions and answers as one batch, or all there are.
    pub fn commit(&mut self, count: usize) {
        for delivery in self.deliveries.drain(..count.min(self.deliveries.len())) {
            match delivery {
                Delivery::Txn(zxid, body) => {
                    self.clients.apply(&mut self.env, &mut self.db, Record { zxid, body: &body });
                }
                Delivery::Answer(bytes) => self.clients.answer(&mut self.env, &self.db, &bytes),
            }
        }
        self.sequencer.applied(&self.db);
        self.poll();
    }

    pub fn commit_all(&mut self) {
        while !self.deliveries.is_empty() {
            self.commit(usize::MAX);
        }
    }

    pub fn wait(&mut self, time: Duration) {
        let touched = self.clients.take_touched();
        self.sequencer.touch(&mut self.env, &touched);
        self.env.now.steady += time;
        self.env.now.wall_ms += time.as_millis() as i64;
        self.sequencer.tick(&mut self.env, &self.db, &mut self.batch);
        self.poll();
    }

    /// Hands the sequencer a submission, as if from this server.
    pub fn submit(&mut self, submission: &[u8]) {
        let Rig { env, db, batch, .. } = self;
        let answer = self.sequencer.submit(env, db, env.config.id, submission, &|_| true, batch);
        self.take_proposals();
        match answer {
            Some(answer) if answer.confirm => {
                self.deliveries.push_back(Delivery::Answer(answer.bytes))
            }
            Some(answer) => self.clients.answer(&mut self.env, &self.db, &answer.bytes),
            None => {}
        }
    }

    fn take_proposals(&mut self) {
        for record in self.batch.take().iter().flat_map(|batch| batch.records()) {
            self.log.push((record.zxid, record.body.into()));
            self.deliveries.push_back(Delivery::Txn(record.zxid, record.body.into()));
        }
    }

    pub fn poll(&mut self) {
        self.take_proposals();
        self.clients.poll(&mut self.env, &self.db, &Status::default);
        while let Some(submissions) = self.clients.take_submissions() {
            let mut reader = Reader::new(&submissions);
            while let Ok(Some(submission)) = reader.buf() {
                self.submit(submission);
            }
            self.clients.poll(&mut self.env, &self.db, &Status::default);
        }
        let mut effects = Vec::new();
        self.env.net.drain(&mut effects);
        for effect in effects {
            match effect {
                Effect::Send { conn, bytes } => {
                    let end = self.ends.entry(conn).or_default();
                    end.received.extend_from_slice(&bytes);
                    end.unacked += bytes.len();
                }
                Effect::Close { conn } => _ = self.closed.insert(conn),
                Effect::Read { conn, enabled: false } => _ = self.unread.insert(conn),
                Effect::Read { conn, enabled: true } => _ = self.unread.remove(&conn),
                other => panic!("unexpected {other:?}"),
            }
        }
    }
}

pub fn create(path: &str, mode: CreateMode) -> Request {
    let ttl = if mode.is_ttl() { 1000 } else { -1 };
    Request::Create(Create { ttl, ..Create::new(path, "", mode) })
}

pub fn set(path: &str, data: impl Into<Blob>) -> Request {
    Request::SetData { path: path.into(), data: data.into(), version: -1 }
}

pub fn get(path: &str, watch: bool) -> Request {
    Request::GetData { path: path.into(), watch }
}

pub fn delete(path: &str) -> Request {
    Request::Delete { path: path.into(), version: -1 }
}

/// Writes on so few paths that they often meet. `/a` may come under a soft quota.
pub fn any_write() -> impl Strategy<Value = Request> {
    const PATHS: &[&str] = &["/a", "/a", "/b", "/a/a", "/a/b", "/a/a/a", "/a/a0000000001", "/b/a"];
    let (path, version) = (prop::sample::select(PATHS), prop_oneof![4 => Just(-1), 1 => 0..3]);
    let mode = prop_oneof![2 => Just(0), 1 => 0..7].prop_map(|n| CreateMode::from_repr(n).unwrap());
    let step = prop_oneof![
        4 => (path.clone(), mode).prop_map(|(path, mode)| create(path, mode)),
        2 => path.clone().prop_map(delete),
        2 => (path.clone(), "x{0,9}", version.clone()).prop_map(|(path, data, version)| {
            Request::SetData { path: path.into(), data: data.into(), version }
        }),
    ];
    let quota = ["", "/zookeeper_limits", "/zookeeper_stats"]
        .map(|name| create(&format!("/zookeeper/quota/a{name}"), CreateMode::Persistent));
    prop_oneof![
        12 => step.clone(),
        6 => prop::collection::vec(step, 0..4).prop_map(|ops| Request::Multi { ops }),
        2 => (path, 16..32, version).prop_map(|(path, perms, version)| {
            Request::SetAcl { path: path.into(), acl: AclList::new([Acl::anyone(perms)]), version }
        }),
        1 => Just(Request::Multi { ops: quota.into() }),
        1 => Just(Request::CloseSession),
    ]
}

/// Runs a property on the same cases each time.
pub fn seeded() -> ProptestConfig {
    let rng_seed = prop::test_runner::RngSeed::Fixed(1);
    ProptestConfig { rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}
