//! Servers joined in memory, on disks that take no time: what is left is their own work.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use zoosim_server::Server;
use zoosim_server::config::{Config, Membership};
use zoosim_server::hooks::NoHooks;
use zoosim_server::io::{ConnId, DiskOp, DiskOutput, Effect, File, Lane, Now, Port, Remote};
use zoosim_wire::{
    Blob, ConnectRequest, Create, CreateMode, ErrorCode, Framer, Reader, ReplyHeader, Request,
    Zxid, write_frame,
};

/// What the servers asked of their hosts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Costs {
    /// Writes to sockets between servers.
    pub messages: usize,
    pub peer_bytes: usize,
    pub syncs: usize,
    /// Without the zeros that logs are padded with.
    pub disk_bytes: usize,
}

/// Each file's length, and the writes that it has had.
type Disk = BTreeMap<File, (u64, Vec<(u64, Bytes)>)>;

enum Input {
    Bytes(ConnId, Bytes),
    Sent(ConnId, usize),
    Closed(ConnId),
    Disk(Lane, DiskOutput),
}

struct Node {
    server: Server<NoHooks>,
    disk: Disk,
    inbox: VecDeque<Input>,
    deadline: Duration,
    /// The other end of each connection to a server.
    peers: BTreeMap<ConnId, (usize, ConnId)>,
}

pub struct Ensemble {
    nodes: Vec<Node>,
    now: Now,
    effects: Vec<Effect>,
    client: ConnId,
    replies: Vec<Bytes>,
    pub costs: Costs,
}

impl Ensemble {
    /// Starts the servers, and opens a session on the first, which does not lead unless alone.
    pub fn start(size: usize) -> Ensemble {
        Ensemble::on(vec![Disk::new(); size])
    }

    /// Starts new servers on the same files.
    #[allow(dead_code, reason = "not every user of this module restarts")]
    pub fn restarted(&self) -> Ensemble {
        Ensemble::on(self.nodes.iter().map(|node| node.disk.clone()).collect())
    }

    fn on(disks: Vec<Disk>) -> Ensemble {
        let lines: Vec<_> = (1..=disks.len()).map(|id| format!("server.{id}=s{id}:1:2")).collect();
        let membership = (disks.len() > 1).then(|| lines.join("\n").parse::<Membership>().unwrap());
        let node = |(id, disk)| {
            let mut config = Config { id, membership: membership.clone(), ..Config::default() };
            (config.limits.snap_count, config.limits.outstanding_requests) = (1_000_000, 10_000);
            let server = Server::new(config, [id as u8; 32], NoHooks, Now::default());
            Node {
                server,
                disk,
                inbox: VecDeque::new(),
                deadline: Duration::ZERO,
                peers: BTreeMap::new(),
            }
        };
        let mut ensemble = Ensemble {
            nodes: (1..).zip(disks).map(node).collect(),
            now: Now::default(),
            effects: Vec::new(),
            client: ConnId(0),
            replies: Vec::new(),
            costs: Costs::default(),
        };
        for _ in 0..10 {
            ensemble.settle();
            ensemble.now.steady += Duration::from_millis(100);
        }
        ensemble.client =
            ensemble.nodes[0].server.handle_accept(ensemble.now, Port::Client, remote());
        let (password, mut hello) = (Blob::from(vec![0; 16]), Vec::new());
        let (last_zxid_seen, timeout_ms) = (Zxid::ZERO, 30_000);
        let request =
            ConnectRequest { last_zxid_seen, timeout_ms, session_id: 0, password, read_only: None };
        write_frame(&mut hello, |out| request.encode(out));
        assert_eq!(ensemble.send(&hello.into()).len(), 1, "the session opens");
        ensemble
    }

    /// Sends the requests at once, and checks that each succeeded.
    pub fn serve(&mut self, requests: &Requests) {
        let (mut framer, mut count) = (Framer::new(usize::MAX), 0);
        for bytes in self.send(&requests.frames) {
            let mut frames = framer.feed(&bytes);
            while let Some(frame) = frames.next_frame().unwrap() {
                assert_eq!(
                    ReplyHeader::decode(&mut Reader::new(frame)).unwrap().err,
                    ErrorCode::Ok
                );
                count += 1;
            }
        }
        assert_eq!(count, requests.count);
    }

    fn send(&mut self, bytes: &Bytes) -> Vec<Bytes> {
        self.nodes[0].inbox.push_back(Input::Bytes(self.client, bytes.clone()));
        self.settle();
        std::mem::take(&mut self.replies)
    }

    /// Runs until nothing more happens without time passing.
    fn settle(&mut self) {
        let now = self.now;
        let is_due = |node: &Node| !node.inbox.is_empty() || node.deadline <= now.steady;
        while self.nodes.iter().any(is_due) {
            for index in 0..self.nodes.len() {
                let node = &mut self.nodes[index];
                while let Some(input) = node.inbox.pop_front() {
                    match input {
                        Input::Bytes(conn, bytes) => node.server.handle_bytes(now, conn, &bytes),
                        Input::Sent(conn, count) => node.server.handle_sent(now, conn, count),
                        Input::Closed(conn) => node.server.handle_closed(now, conn),
                        Input::Disk(lane, output) => node.server.handle_disk(now, lane, Ok(output)),
                    }
                }
                let mut effects = std::mem::take(&mut self.effects);
                node.deadline = node.server.poll(now, &mut effects);
                effects.drain(..).for_each(|effect| self.carry_out(index, effect));
                self.effects = effects;
            }
        }
    }

    fn carry_out(&mut self, index: usize, effect: Effect) {
        match effect {
            Effect::Connect { conn, port, server, .. } => {
                let other = server as usize - 1;
                let accepted = self.nodes[other].server.handle_accept(self.now, port, remote());
                self.nodes[other].peers.insert(accepted, (index, conn));
                self.nodes[index].peers.insert(conn, (other, accepted));
            }
            Effect::Send { conn, bytes } => {
                self.nodes[index].inbox.push_back(Input::Sent(conn, bytes.len()));
                let Some(&(other, theirs)) = self.nodes[index].peers.get(&conn) else {
                    return self.replies.push(bytes);
                };
                self.costs.messages += 1;
                self.costs.peer_bytes += bytes.len();
                self.nodes[other].inbox.push_back(Input::Bytes(theirs, bytes));
            }
            Effect::Close { conn } => {
                let (other, theirs) = self.nodes[index].peers[&conn];
                self.nodes[other].inbox.push_back(Input::Closed(theirs));
            }
            Effect::Disk { lane, ops } => {
                let node = &mut self.nodes[index];
                let outputs =
                    ops.into_iter().map(|op| perform(&mut node.disk, op, &mut self.costs));
                let output = outputs.fold(DiskOutput::Done, |_, last| last);
                node.inbox.push_back(Input::Disk(lane, output));
            }
            Effect::Exit(result) => panic!("a server exited: {result:?}"),
            Effect::Listen { .. } | Effect::Read { .. } | Effect::Reconfigured(_) => {}
        }
    }
}

fn perform(disk: &mut Disk, op: DiskOp, costs: &mut Costs) -> DiskOutput {
    match op {
        DiskOp::List => {
            return DiskOutput::Listing(disk.iter().map(|(&f, (len, _))| (f, *len)).collect());
        }
        DiskOp::Read { file, offset, len } => {
            let (size, writes) = &disk[&file];
            let mut content = vec![0; *size as usize];
            for (at, bytes) in writes {
                content[*at as usize..][..bytes.len()].copy_from_slice(bytes);
            }
            let end = content.len().min(offset as usize + len);
            return DiskOutput::Data(Bytes::from(content).slice(offset as usize..end));
        }
        DiskOp::Create { file, len } => _ = disk.insert(file, (len, Vec::new())),
        DiskOp::Write { file, offset, bytes } => {
            let (len, writes) = disk.get_mut(&file).unwrap();
            *len = (*len).max(offset + bytes.len() as u64);
            costs.disk_bytes += if bytes.iter().any(|&byte| byte != 0) { bytes.len() } else { 0 };
            writes.push((offset, bytes));
        }
        DiskOp::Rename { from, to } => {
            let content = disk.remove(&from).unwrap();
            disk.insert(to, content);
        }
        DiskOp::Remove(file) => _ = disk.remove(&file),
        DiskOp::Sync(_) | DiskOp::SyncDir(_) => costs.syncs += 1,
    }
    DiskOutput::Done
}

fn remote() -> Remote {
    Remote { address: ([127, 0, 0, 1], 1).into(), certificate: None }
}

/// Requests, encoded ahead of the measurement.
pub struct Requests {
    pub frames: Bytes,
    pub count: usize,
}

impl Requests {
    pub fn new(count: usize, request: impl Fn(usize) -> Request) -> Requests {
        let mut frames = Vec::new();
        (0..count).for_each(|n| request(n).encode_frame(n as i32 + 1, &mut frames));
        Requests { frames: frames.into(), count }
    }

    pub fn creates(count: usize) -> Requests {
        let create = |n| Create::new(format!("/node-{n}"), value(), CreateMode::Persistent);
        Requests::new(count, |n| Request::Create(create(n)))
    }

    pub fn sets(count: usize) -> Requests {
        let path = |n| format!("/node-{n}").into();
        Requests::new(count, |n| Request::SetData { path: path(n), data: value(), version: -1 })
    }
}

fn value() -> Blob {
    vec![b'v'; 100].into()
}
