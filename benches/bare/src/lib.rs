//! Servers joined in memory, on disks that take no time: what is left is their own work.

mod disk;
mod requests;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
pub use disk::Disk;
pub use requests::Requests;
use zoosim_server::Server;
use zoosim_server::config::{Config, Membership};
use zoosim_server::hooks::NoHooks;
use zoosim_server::io::{ConnId, DiskResult, Effect, Lane, Now, Port, Remote};
use zoosim_wire::{
    Blob, ConnectRequest, ErrorCode, Framer, Reader, ReplyHeader, Zxid, write_frame,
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

/// One end of a connection: a server, numbered from 0, and its name for it.
pub type End = (usize, ConnId);

enum Input {
    Bytes(ConnId, Bytes),
    Sent(ConnId, usize),
    Closed(ConnId),
    Disk(Lane, DiskResult),
}

struct Node {
    server: Server<NoHooks>,
    disk: Disk,
    inbox: VecDeque<Input>,
    deadline: Duration,
}

pub struct Ensemble {
    nodes: Vec<Node>,
    now: Now,
    effects: Vec<Effect>,
    /// The other end of each connection between servers, and its port.
    links: BTreeMap<End, (End, Port)>,
    /// What was sent on the other connections.
    output: BTreeMap<End, Vec<Bytes>>,
    /// The session that `serve` uses.
    client: Option<End>,
    /// Why a server stopped.
    pub exit: Option<String>,
    pub costs: Costs,
}

impl Ensemble {
    /// Starts the servers, and opens a session on the first, which does not lead unless alone.
    pub fn start(size: usize) -> Ensemble {
        Ensemble::for_load(vec![Disk::default(); size])
    }

    /// Starts new servers on the same files.
    pub fn restarted(&self) -> Ensemble {
        Ensemble::for_load(self.disks())
    }

    fn for_load(disks: Vec<Disk>) -> Ensemble {
        let mut ensemble = Ensemble::on(disks, |Config { limits, .. }| {
            (limits.snap_count, limits.outstanding_requests) = (1_000_000, 10_000);
        });
        ensemble.pass(Duration::from_secs(1));
        ensemble.client = Some(ensemble.open_session(0).expect("the session opens"));
        ensemble
    }

    /// One server for each disk. None has run yet.
    pub fn on(disks: Vec<Disk>, configure: impl Fn(&mut Config)) -> Ensemble {
        let lines: Vec<_> = (1..=disks.len()).map(|id| format!("server.{id}=s{id}:1:2")).collect();
        let membership = (disks.len() > 1).then(|| lines.join("\n").parse::<Membership>().unwrap());
        let node = |(id, disk)| {
            let mut config = Config { id, membership: membership.clone(), ..Config::default() };
            configure(&mut config);
            let server = Server::new(config, [id as u8; 32], NoHooks, Now::default());
            Node { server, disk, inbox: VecDeque::new(), deadline: Duration::ZERO }
        };
        Ensemble {
            nodes: (1..).zip(disks).map(node).collect(),
            now: Now::default(),
            effects: Vec::new(),
            links: BTreeMap::new(),
            output: BTreeMap::new(),
            client: None,
            exit: None,
            costs: Costs::default(),
        }
    }

    pub fn disks(&self) -> Vec<Disk> {
        self.nodes.iter().map(|node| node.disk.clone()).collect()
    }

    /// Both ends of every connection between servers.
    pub fn links(&self) -> Vec<(End, Port)> {
        self.links.iter().map(|(&end, &(_, port))| (end, port)).collect()
    }

    pub fn connect(&mut self, server: usize, port: Port) -> End {
        let remote = Remote { address: ([127, 0, 0, 1], 1).into(), certificate: None };
        (server, self.nodes[server].server.handle_accept(self.now, port, remote))
    }

    /// `None` if the server does not answer at once.
    pub fn open_session(&mut self, server: usize) -> Option<End> {
        let (password, mut hello) = (Blob::from(vec![0; 16]), Vec::new());
        let (last_zxid_seen, timeout_ms) = (Zxid::ZERO, 30_000);
        let request =
            ConnectRequest { last_zxid_seen, timeout_ms, session_id: 0, password, read_only: None };
        write_frame(&mut hello, |out| request.encode(out));
        let end = self.connect(server, Port::Client);
        (!self.call(end, hello.into()).is_empty()).then_some(end)
    }

    /// The server at this end will receive the bytes.
    pub fn deliver(&mut self, (server, conn): End, bytes: Bytes) {
        self.nodes[server].inbox.push_back(Input::Bytes(conn, bytes));
    }

    pub fn cut(&mut self, end: End) {
        let other = self.links.remove(&end).map(|(other, _)| other);
        for (server, conn) in [end].into_iter().chain(other) {
            self.links.remove(&(server, conn));
            self.nodes[server].inbox.push_back(Input::Closed(conn));
        }
    }

    /// Delivers the bytes, and takes all that has come back.
    pub fn call(&mut self, end: End, bytes: Bytes) -> Vec<Bytes> {
        self.deliver(end, bytes);
        while self.step() {}
        self.output.get_mut(&end).map(std::mem::take).unwrap_or_default()
    }

    /// Sends the requests at once, and checks that each succeeded.
    pub fn serve(&mut self, requests: &Requests) {
        self.serve_on(self.client.expect("it was started with a session"), requests);
    }

    pub fn serve_on(&mut self, session: End, requests: &Requests) {
        let (mut framer, mut count) = (Framer::new(usize::MAX), 0);
        for bytes in self.call(session, requests.frames.clone()) {
            let mut frames = framer.feed(&bytes);
            while let Some(frame) = frames.next_frame().unwrap() {
                let header = ReplyHeader::decode(&mut Reader::new(frame)).unwrap();
                assert_eq!(header.err, ErrorCode::Ok);
                count += 1;
            }
        }
        assert_eq!(count, requests.count);
    }

    pub fn pass(&mut self, time: Duration) {
        let end = self.now.steady + time;
        loop {
            while self.step() {}
            if self.now.steady == end {
                return;
            }
            self.now.steady = self.nodes.iter().map(|node| node.deadline).fold(end, Duration::min);
        }
    }

    /// Gives each server a turn, unless none has anything to do before time passes.
    pub fn step(&mut self) -> bool {
        let now = self.now;
        if self.nodes.iter().all(|node| node.inbox.is_empty() && node.deadline > now.steady) {
            return false;
        }
        for index in 0..self.nodes.len() {
            let node = &mut self.nodes[index];
            while let Some(input) = node.inbox.pop_front() {
                match input {
                    Input::Bytes(conn, bytes) => node.server.handle_bytes(now, conn, &bytes),
                    Input::Sent(conn, count) => node.server.handle_sent(now, conn, count),
                    Input::Closed(conn) => node.server.handle_closed(now, conn),
                    Input::Disk(lane, result) => node.server.handle_disk(now, lane, result),
                }
            }
            let mut effects = std::mem::take(&mut self.effects);
            node.deadline = node.server.poll(now, &mut effects);
            effects.drain(..).for_each(|effect| self.carry_out(index, effect));
            self.effects = effects;
        }
        true
    }

    fn carry_out(&mut self, index: usize, effect: Effect) {
        match effect {
            Effect::Connect { conn, port, server, .. } => {
                let (ours, other) = ((index, conn), (server as usize).wrapping_sub(1));
                if other >= self.nodes.len() {
                    return self.cut(ours);
                }
                let theirs = self.connect(other, port);
                self.links.extend([(ours, (theirs, port)), (theirs, (ours, port))]);
            }
            Effect::Send { conn, bytes } => {
                self.nodes[index].inbox.push_back(Input::Sent(conn, bytes.len()));
                let Some(&(theirs, _)) = self.links.get(&(index, conn)) else {
                    return self.output.entry((index, conn)).or_default().push(bytes);
                };
                self.costs.messages += 1;
                self.costs.peer_bytes += bytes.len();
                self.deliver(theirs, bytes);
            }
            Effect::Close { conn } => self.cut((index, conn)),
            Effect::Disk { lane, ops } => {
                let node = &mut self.nodes[index];
                node.inbox.push_back(Input::Disk(lane, node.disk.run(ops, &mut self.costs)));
            }
            Effect::Exit(result) => self.exit = result.err(),
            Effect::Listen { .. } | Effect::Read { .. } | Effect::Reconfigured(_) => {}
        }
    }
}
