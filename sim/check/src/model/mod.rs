//! A small ZooKeeper with no network, disk or time: one tree, and the answer to each request.
//!
//! Where the protocol leaves a choice (the order of a listing, a timestamp, the text of the
//! membership), the model is shown the real answer and follows it. Every change can be undone.

mod acl;
mod paths;
mod quota;
mod read;
mod write;

use foldhash::HashMap;
use zoosim_wire::{
    Acl, AclList, Blob, Container, Create, CreateMode, ErrorCode, EventType, Response, Stat, Zxid,
    perms,
};

use crate::Settings;
pub use acl::{Credentials, Login};
pub use paths::{PathId, Paths, ROOT};
pub use write::remember;

/// The node that shows the membership.
pub const CONFIG: &[u8] = b"/zookeeper/config";

pub type Answer = Result<Response, ErrorCode>;

/// Who asks, and what the servers made of it.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub session: i64,
    pub credentials: Credentials<'a>,
    /// The leader had applied this much when it got the request, if that is known.
    pub applied: Option<Zxid>,
    /// The error that the request really ended in.
    pub refused: Option<ErrorCode>,
}

#[derive(Clone, Copy)]
pub struct Node<'h> {
    data: &'h Blob,
    acl: AclId,
    pub kind: Kind,
    pub czxid: Zxid,
    pub mzxid: Zxid,
    pub pzxid: Zxid,
    pub version: i32,
    pub aversion: i32,
    /// How many children were ever created, which is the next sequence number.
    pub created: i32,
    pub children: i32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    Ephemeral { owner: i64 },
    Container,
    Ttl { ms: i64 },
}

impl Kind {
    /// That of the node which a session's create would make.
    pub fn of(create: &Create, session: i64) -> Kind {
        match create.mode() {
            Some(CreateMode::Container) => Kind::Container,
            Some(mode) if mode.is_ttl() => Kind::Ttl { ms: create.ttl },
            Some(mode) if mode.is_ephemeral() => Kind::Ephemeral { owner: session },
            _ => Kind::Plain,
        }
    }
}

/// An index into `Model::acls`.
#[derive(Clone, Copy, PartialEq)]
pub struct AclId(usize);

const OPEN: AclId = AclId(0);

/// A change that watches can see.
#[derive(Clone, Copy)]
pub struct Effect<'h> {
    pub path: PathId,
    pub kind: EventType,
    pub acl: AclId,
    pub data: &'h Blob,
}

/// A path's node, and the totals of the subtree that starts there.
#[derive(Clone, Copy, Default)]
struct Slot<'h> {
    node: Option<Node<'h>>,
    count: i64,
    bytes: i64,
    /// No earlier than the subtree's last change. Undoing leaves it.
    changed: Zxid,
}

enum Undo<'h> {
    Put(PathId, Option<Node<'h>>),
    End(i64),
}

pub struct Model<'h> {
    settings: &'h Settings,
    /// It is shown every transaction, so it can follow quotas and the membership.
    complete: bool,
    pub paths: Paths,
    slots: Vec<Slot<'h>>,
    acls: Vec<AclList>,
    ended: HashMap<i64, Zxid>,
    /// Paths that each session's ephemerals have had, perhaps undone or gone since.
    ephemerals: HashMap<i64, Vec<PathId>>,
    /// Likewise for containers and TTL nodes.
    pub mortals: Vec<PathId>,
    /// Likewise for the roots of subtrees with a quota.
    quotas: Vec<PathId>,
    journal: Vec<Undo<'h>>,
    /// Those of the latest transaction.
    pub effects: Vec<Effect<'h>>,
    /// The latest transaction's.
    zxid: Zxid,
    pub config: PathId,
    quota_root: PathId,
}

static EMPTY: Blob = Blob::EMPTY;
pub static NO_DATA: Blob = Blob::NULL;

impl Node<'_> {
    fn new(data: &Blob, acl: AclId, kind: Kind, zxid: Zxid) -> Node<'_> {
        let (czxid, mzxid, pzxid) = (zxid, zxid, zxid);
        Node {
            data,
            acl,
            kind,
            czxid,
            mzxid,
            pzxid,
            version: 0,
            aversion: 0,
            created: 0,
            children: 0,
        }
    }

    /// A new node without data, open to all.
    pub fn bare(kind: Kind, zxid: Zxid) -> Node<'static> {
        Node::new(&EMPTY, OPEN, kind, zxid)
    }

    pub fn cversion(&self) -> i32 {
        self.created.wrapping_mul(2).wrapping_sub(self.children)
    }

    pub fn is_reapable(&self) -> bool {
        self.children == 0
            && (matches!(self.kind, Kind::Ttl { .. })
                || self.kind == Kind::Container && self.created != 0)
    }
}

impl<'h> Model<'h> {
    pub fn new(settings: &'h Settings, complete: bool) -> Model<'h> {
        let mut paths = Paths::new();
        let [system, config, quota_root] =
            [b"/zookeeper", CONFIG, b"/zookeeper/quota"].map(|path| paths.id(path));
        let mut model = Model {
            settings,
            complete,
            paths,
            slots: Vec::new(),
            acls: vec![AclList::OPEN, AclList::new([Acl::anyone(perms::READ)])],
            ended: HashMap::default(),
            ephemerals: HashMap::default(),
            mortals: Vec::new(),
            quotas: Vec::new(),
            journal: Vec::new(),
            effects: Vec::new(),
            zxid: Zxid::ZERO,
            config,
            quota_root,
        };
        let plain = Node::bare(Kind::Plain, Zxid::ZERO);
        model.put(ROOT, Some(Node { children: 1, ..plain }));
        model.put(system, Some(Node { children: 2, ..plain }));
        model.put(quota_root, Some(plain));
        // Null stands for a text that is not known.
        model.put(config, Some(Node { data: &NO_DATA, acl: AclId(1), aversion: -1, ..plain }));
        model
    }

    fn slot(&self, path: PathId) -> Option<&Slot<'h>> {
        self.slots.get(path)
    }

    pub fn node(&self, path: PathId) -> Option<&Node<'h>> {
        self.slot(path)?.node.as_ref()
    }

    fn find(&self, path: &[u8]) -> Result<(PathId, Node<'h>), ErrorCode> {
        self.paths.find(path).and_then(|id| Some((id, *self.node(id)?))).ok_or(ErrorCode::NoNode)
    }

    pub fn ended(&self, session: i64) -> Option<Zxid> {
        self.ended.get(&session).copied()
    }

    pub fn permits(&self, credentials: Credentials, acl: AclId, wanted: i32) -> bool {
        acl == OPEN || self.settings.skip_acl || credentials.may(&self.acls[acl.0], wanted)
    }

    pub fn is_readable(&self, credentials: Credentials, node: &Node) -> bool {
        self.permits(credentials, node.acl, perms::READ)
    }

    fn authorize(&self, asker: Asker, node: &Node, wanted: i32) -> Result<(), ErrorCode> {
        self.permits(asker.credentials, node.acl, wanted).then_some(()).ok_or(ErrorCode::NoAuth)
    }

    /// The node's `Stat`, with what the model cannot know taken from `seen`.
    fn stat(&self, path: PathId, node: &Node, seen: Option<&Response>) -> Stat {
        let seen = seen.and_then(Response::stat).copied().unwrap_or_default();
        if path == self.config {
            return Stat { mzxid: self.membership().unwrap_or(seen.mzxid), ..seen };
        }
        Stat {
            czxid: node.czxid,
            mzxid: node.mzxid,
            pzxid: node.pzxid,
            ctime: seen.ctime,
            mtime: seen.mtime,
            version: node.version,
            cversion: node.cversion(),
            aversion: node.aversion,
            ephemeral_owner: if let Kind::Ephemeral { owner } = node.kind { owner } else { 0 },
            data_length: match self.is_usage_node(path) {
                true => seen.data_length,
                false => node.data.bytes().len() as i32,
            },
            num_children: node.children,
        }
    }

    /// The version of the membership, once a transaction has set it.
    fn membership(&self) -> Option<Zxid> {
        Some(self.node(self.config)?.mzxid).filter(|&zxid| self.complete && zxid != Zxid::ZERO)
    }

    fn put(&mut self, path: PathId, node: Option<Node<'h>>) {
        let before = self.replace(path, node);
        self.journal.push(Undo::Put(path, before));
    }

    fn replace(&mut self, path: PathId, node: Option<Node<'h>>) -> Option<Node<'h>> {
        if self.slots.len() <= path {
            self.slots.resize(path + 1, Slot::default());
        }
        let before = std::mem::replace(&mut self.slots[path].node, node);
        let size = |node: Option<Node>| node.map_or(0, |node| node.data.bytes().len() as i64);
        let count = i64::from(node.is_some()) - i64::from(before.is_some());
        let bytes = size(node) - size(before);
        for above in self.paths.lineage(path) {
            let slot = &mut self.slots[above];
            (slot.count, slot.bytes) = (slot.count + count, slot.bytes + bytes);
            slot.changed = slot.changed.max(self.zxid);
        }
        before
    }

    /// Names the present state, for `undo`.
    pub fn mark(&self) -> usize {
        self.journal.len()
    }

    pub fn undo(&mut self, mark: usize) {
        while self.journal.len() > mark {
            match self.journal.pop() {
                Some(Undo::Put(path, node)) => drop(self.replace(path, node)),
                Some(Undo::End(session)) => drop(self.ended.remove(&session)),
                None => {}
            }
        }
        self.effects.clear();
    }

    /// Gives up all marks, to save memory.
    pub fn forget(&mut self) {
        self.journal.clear();
    }

    /// The paths whose nodes were replaced since `mark`, perhaps more than once each.
    pub fn changed_since(&self, mark: usize) -> impl Iterator<Item = PathId> {
        self.journal[mark..].iter().filter_map(|undo| match undo {
            Undo::Put(path, _) => Some(*path),
            Undo::End(_) => None,
        })
    }
}
