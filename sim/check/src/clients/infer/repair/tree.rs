//! The tree without data or ACLs. Unlike the model it carries on after a clue that contradicts it:
//! it tells how far off it was, and goes by the clue from there on.

use foldhash::HashMap;
use zoosim_wire::EventType::{self, *};
use zoosim_wire::{ANY_VERSION, Blob, Zxid};

use crate::clients::infer::clues::{Fact, births};
use crate::model::{Kind, Model, NO_DATA, Node, PathId, Paths};

/// One step of a transaction.
#[derive(Clone, Copy)]
pub struct Edit<'h> {
    /// For a sequential create, the path without its number.
    pub path: PathId,
    pub act: Act,
    pub version: i32,
    pub data: &'h Blob,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Act {
    Create { kind: Kind, numbered: bool },
    Delete,
    Set,
    SetAcl,
    Check,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    node: Option<Node<'static>>,
    /// The fingerprints of the children that exist, combined by exclusive or.
    family: u64,
}

enum Undo {
    Put(PathId, Entry),
    End(i64),
}

#[derive(Default)]
struct Session {
    has_ended: bool,
    /// Paths that its ephemerals have had, perhaps undone or gone since.
    paths: Vec<PathId>,
}

pub struct Tree<'a, 'h> {
    pub paths: &'a mut Paths,
    /// What the transactions have changed since this was last cleared.
    pub effects: Vec<(PathId, EventType, &'h Blob)>,
    entries: Vec<Entry>,
    sessions: HashMap<i64, Session>,
    numbered: HashMap<(PathId, i32), PathId>,
    journal: Vec<Undo>,
}

pub fn fingerprint(path: PathId) -> u64 {
    let mixed = (path as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ (mixed >> 32)
}

/// Makes `value` what it was seen to be, and returns how far off it was.
fn correct(value: &mut i32, seen: i32) -> u64 {
    std::mem::replace(value, seen).abs_diff(seen).into()
}

fn restamp<T: PartialEq + Copy>(value: &mut T, seen: T) -> u64 {
    (std::mem::replace(value, seen) != seen).into()
}

impl<'a, 'h> Tree<'a, 'h> {
    /// `model` is as a history begins.
    pub fn new(model: &'a mut Model) -> Self {
        let first = |path| {
            let &Node { children, aversion, .. } = model.node(path)?;
            let mut node = Node::bare(Kind::Plain, Zxid::ZERO);
            (node.children, node.aversion) = (children, aversion);
            Some((path, node))
        };
        let nodes: Vec<_> = model.paths.ids().filter_map(first).collect();
        let entries = vec![Entry::default(); model.paths.ids().len()];
        let (effects, sessions, numbered, journal) = Default::default();
        let paths = &mut model.paths;
        let mut tree = Tree { paths, effects, entries, sessions, numbered, journal };
        nodes.into_iter().for_each(|(path, node)| tree.put(path, Some(node)));
        tree
    }

    /// Names the present state, for `undo`.
    pub fn mark(&self) -> usize {
        self.journal.len()
    }

    pub fn undo(&mut self, mark: usize) {
        for undo in self.journal.drain(mark..).rev() {
            match undo {
                Undo::Put(path, entry) => self.entries[path] = entry,
                Undo::End(id) => self.sessions.entry(id).or_default().has_ended = false,
            }
        }
    }

    fn entry_mut(&mut self, path: PathId) -> &mut Entry {
        self.journal.push(Undo::Put(path, self.entries[path]));
        &mut self.entries[path]
    }

    fn put(&mut self, path: PathId, node: Option<Node<'static>>) {
        let before = std::mem::replace(&mut self.entry_mut(path).node, node);
        if before.is_some() != node.is_some()
            && let Some(parent) = self.paths.parent(path)
        {
            self.entry_mut(parent).family ^= fingerprint(path);
        }
        if let Some(kind @ Kind::Ephemeral { owner }) = node.map(|node| node.kind)
            && before.is_none_or(|before| before.kind != kind)
        {
            crate::model::remember(&mut self.sessions.entry(owner).or_default().paths, path);
        }
    }

    /// Takes in that a known write has created a node. Returns 1 if there was one already.
    pub fn see_born(&mut self, path: PathId, kind: Kind, zxid: Zxid) -> u64 {
        let was_there = self.entries[path].node.is_some();
        self.put(path, Some(Node::bare(kind, zxid)));
        was_there.into()
    }

    /// Takes in a clue. Returns about how many changes were missing for it to be true.
    pub fn see(&mut self, path: PathId, fact: Fact, zxid: Zxid) -> u64 {
        let before = self.entries[path].node;
        let mut node = before.unwrap_or(Node::bare(Kind::Plain, zxid));
        let distance = match fact {
            Fact::Exists(false) => {
                before.inspect(|_| self.put(path, None));
                return before.is_some().into();
            }
            Fact::Deleted => {
                self.put(path, None);
                return before.map_or(1, |node| node.children.unsigned_abs().into());
            }
            Fact::Stat(stat) => {
                let kind = match (stat.ephemeral_owner, node.kind) {
                    (0, Kind::Ephemeral { .. }) => Kind::Plain,
                    (0, kind) => kind,
                    (owner, _) => Kind::Ephemeral { owner },
                };
                restamp(&mut node.kind, kind)
                    + restamp(&mut node.czxid, stat.czxid)
                    + restamp(&mut node.mzxid, stat.mzxid)
                    + restamp(&mut node.pzxid, stat.pzxid)
                    + correct(&mut node.version, stat.version)
                    + correct(&mut node.aversion, stat.aversion)
                    + correct(&mut node.children, stat.num_children)
                    + 2 * correct(&mut node.created, births(stat.cversion, stat.num_children))
            }
            Fact::Version(version) => correct(&mut node.version, version),
            Fact::Children(count) => correct(&mut node.children, count),
            Fact::Sequence(next) => 2 * correct(&mut node.created, next),
            Fact::NotVersion(version) => (node.version == version).into(),
            Fact::HasChildren => (node.children == 0).into(),
            Fact::SetSince(since) => (node.mzxid <= since).into(),
            Fact::Exists(true) | Fact::Created | Fact::Numbered(_) => 0,
            Fact::Set => return self.see_change(path, changed(node, Act::Set, zxid)),
            Fact::AclSet => return self.see_change(path, changed(node, Act::SetAcl, zxid)),
            Fact::Child(more) => return self.see_change(path, with_children(node, more, zxid)),
        } + u64::from(before.is_none());
        if distance > 0 {
            self.put(path, Some(node));
        }
        distance
    }

    fn see_change(&mut self, path: PathId, node: Node<'static>) -> u64 {
        let was_missing = self.entries[path].node.is_none();
        self.put(path, Some(node));
        was_missing.into()
    }

    /// Takes in a sorted listing, and returns the children about which the tree was wrong.
    pub fn see_listing(&mut self, parent: PathId, listed: &[PathId], family: u64) -> Vec<PathId> {
        if self.entries[parent].family == family {
            return Vec::new();
        }
        let is_listed = |child: &PathId| listed.binary_search(child).is_ok();
        let is_wrong = |child: &PathId| self.entries[*child].node.is_some() != is_listed(child);
        let mut wrong: Vec<PathId> = self.paths.children(parent).filter(is_wrong).collect();
        wrong.sort_unstable();
        for child in &wrong {
            self.see(*child, Fact::Exists(is_listed(child)), Zxid::ZERO);
        }
        wrong
    }

    /// The node's `czxid`, if the reaper may take it.
    pub fn reapable(&self, path: PathId) -> Option<Zxid> {
        self.entries[path].node.filter(Node::is_reapable).map(|node| node.czxid)
    }

    pub fn has_ended(&self, session: i64) -> bool {
        self.sessions.get(&session).is_some_and(|session| session.has_ended)
    }

    pub fn end_session(&mut self, owner: i64, zxid: Zxid) {
        let session = self.sessions.entry(owner).or_default();
        if !std::mem::replace(&mut session.has_ended, true) {
            self.journal.push(Undo::End(owner));
        }
        for path in session.paths.clone() {
            if self.entries[path].node.is_some_and(|node| node.kind == Kind::Ephemeral { owner }) {
                self.remove(path, zxid);
            }
        }
    }

    /// `None` if the edit would be refused.
    pub fn edit(&mut self, Edit { path, act, version, data }: Edit<'h>, zxid: Zxid) -> Option<()> {
        if let Act::Create { kind, numbered } = act {
            let parent = self.entries[self.paths.parent(path)?].node?;
            let path = if numbered { self.number(path, parent.created) } else { path };
            let is_barren = matches!(parent.kind, Kind::Ephemeral { .. });
            if is_barren || self.entries[path].node.is_some() {
                return None;
            }
            self.put(path, Some(Node::bare(kind, zxid)));
            self.effects.push((path, NodeCreated, data));
            return self.count_in_parent(path, 1, zxid);
        }
        let node = self.entries[path].node?;
        let actual = if act == Act::SetAcl { node.aversion } else { node.version };
        match act {
            _ if version != ANY_VERSION && version != actual => return None,
            Act::Delete if node.children == 0 => self.remove(path, zxid),
            Act::Set | Act::SetAcl => {
                self.put(path, Some(changed(node, act, zxid)));
                self.effects.extend((act == Act::Set).then_some((path, NodeDataChanged, data)));
            }
            Act::Check => {}
            _ => return None,
        }
        Some(())
    }

    fn number(&mut self, stem: PathId, number: i32) -> PathId {
        *self.numbered.entry((stem, number)).or_insert_with(|| {
            let text = [self.paths.text(stem), format!("{number:010}").into()].concat();
            let path = self.paths.id(&text);
            self.entries.resize(self.paths.ids().len(), Entry::default());
            path
        })
    }

    pub fn remove(&mut self, path: PathId, zxid: Zxid) {
        self.put(path, None);
        self.effects.push((path, NodeDeleted, &NO_DATA));
        self.count_in_parent(path, -1, zxid);
    }

    fn count_in_parent(&mut self, path: PathId, more: i32, zxid: Zxid) -> Option<()> {
        let parent = self.paths.parent(path)?;
        let node = with_children(self.entries[parent].node?, more, zxid);
        self.put(parent, Some(node));
        self.effects.push((parent, NodeChildrenChanged, &NO_DATA));
        Some(())
    }
}

fn changed(mut node: Node<'static>, act: Act, zxid: Zxid) -> Node<'static> {
    match act {
        Act::Set => (node.version, node.mzxid) = (node.version.wrapping_add(1), zxid),
        _ => node.aversion = node.aversion.wrapping_add(1),
    }
    node
}

fn with_children(mut node: Node<'static>, more: i32, zxid: Zxid) -> Node<'static> {
    node.created = node.created.wrapping_add(more.max(0));
    (node.children, node.pzxid) = (node.children.wrapping_add(more), zxid);
    node
}
