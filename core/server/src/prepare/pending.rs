//! The tree as it will be once all proposals are applied: a thin layer over the committed one.

use std::sync::Arc;

use zoosim_wire::Zxid;

use crate::access::Acl;
use crate::db::{AclId, Lifetime, Meta, Node, Path, Tree};
use crate::hooks::{Bug, Hooks};
use crate::map::{Map, new_map};

/// Entries that may gather before applied ones are swept out.
const SLACK: usize = 1024;

/// As much of a node as later writes are checked against.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outline {
    pub version: i32,
    pub aversion: i32,
    pub created: i32,
    pub children: u32,
    pub data_len: u32,
    pub mtime: i64,
    pub lifetime: Lifetime,
    pub acl: OutlineAcl,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutlineAcl {
    /// It stays in the table as long as the node keeps it, and a change replaces this outline.
    Committed(AclId),
    Proposed(Arc<[u8]>),
}

impl From<Acl<'_>> for OutlineAcl {
    fn from(acl: Acl<'_>) -> OutlineAcl {
        if acl.is_open() { Self::Committed(AclId::OPEN) } else { Self::Proposed(acl.0.into()) }
    }
}

impl Outline {
    pub fn of(node: &Node) -> Outline {
        let Meta { version, aversion, created, mtime, lifetime, .. } = node.meta();
        let (children, data_len) = (node.children().len() as u32, node.data_len() as u32);
        let acl = OutlineAcl::Committed(node.acl());
        Outline { version, aversion, created, children, data_len, mtime, lifetime, acl }
    }

    pub fn acl<'a>(&'a self, tree: &'a Tree) -> Acl<'a> {
        match &self.acl {
            OutlineAcl::Committed(id) => tree.acl(*id),
            OutlineAcl::Proposed(bytes) => Acl(bytes),
        }
    }
}

struct Entry {
    zxid: Zxid,
    /// `None` for a deleted node.
    outline: Option<Outline>,
}

/// Why a step changes a node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Named,
    Parent,
}

/// An entry whose transaction is applied agrees with the tree, so it may linger.
pub struct Pending {
    entries: Map<Path, Entry>,
    newest: Zxid,
    sweep_at: usize,
    /// During a multi: what each change replaced.
    undo: Vec<(Path, Part, Option<Entry>)>,
    in_multi: bool,
}

impl Pending {
    pub fn new(seed: u64) -> Pending {
        let entries = new_map(seed);
        Pending { entries, newest: Zxid::ZERO, sweep_at: SLACK, undo: Vec::new(), in_multi: false }
    }

    pub fn get(&self, tree: &Tree, path: &[u8]) -> Option<Outline> {
        match self.entries.get(path) {
            Some(entry) => entry.outline.clone(),
            None => tree.get(path).map(Outline::of),
        }
    }

    pub fn set(&mut self, zxid: Zxid, path: &[u8], part: Part, outline: Option<Outline>) {
        let entry = Entry { zxid, outline };
        let old = self.entries.insert(Path::from_slice(path), entry);
        self.newest = zxid;
        if self.in_multi {
            self.undo.push((Path::from_slice(path), part, old));
        }
    }

    pub fn begin_multi(&mut self) {
        self.in_multi = true;
    }

    pub fn keep_multi(&mut self) {
        self.in_multi = false;
        self.undo.clear();
    }

    pub fn undo_multi(&mut self, hooks: &impl Hooks) {
        self.in_multi = false;
        for (path, part, old) in self.undo.drain(..).rev() {
            match old.filter(|_| !(part == Part::Parent && hooks.bug(Bug::Zk1624))) {
                Some(old) => self.entries.insert(path, old),
                None => self.entries.remove(&path),
            };
        }
    }

    /// Sweeps when that is cheap or overdue, so the cost for each write is constant.
    pub fn applied(&mut self, zxid: Zxid) {
        if zxid >= self.newest || self.entries.len() >= self.sweep_at {
            self.sweep(zxid);
        }
    }

    pub fn sweep(&mut self, applied: Zxid) {
        if !self.entries.is_empty() {
            let before = self.entries.len();
            self.entries.retain(|_, entry| entry.zxid > applied);
            self.sweep_at = 2 * self.entries.len() + SLACK;
            // A sweep reads the whole table, so one that a burst has blown up is cut back.
            if self.entries.capacity() > 16 * before + SLACK {
                self.entries.shrink_to(before);
            }
        }
    }
}
