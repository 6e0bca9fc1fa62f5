//! The nodes, found by path and linked to their parents.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{BufMut, BytesMut};
use smallvec::SmallVec;
use zoosim_wire::path;

use super::acl_table::{AclId, AclTable};
use super::index::Index;
use super::node::{Label, Lifetime, Meta, Node};
use super::slab::{NodeId, Slab};
use super::{ROOT, digest_of};
use crate::access::Acl;

pub type Path = SmallVec<[u8; 64]>;

/// From this many children on, their encoded names are kept for the next listing.
const KEEP_LISTING_FROM: usize = 16;

pub struct Tree {
    nodes: Slab,
    index: Index,
    acls: AclTable,
    /// By owning session.
    ephemerals: BTreeSet<(i64, NodeId)>,
    /// The length of their paths, for each session that has any.
    ephemeral_bytes: BTreeMap<i64, usize>,
    /// Containers and TTL nodes.
    expiring: BTreeSet<NodeId>,
    /// Of all paths and data.
    bytes: usize,
    /// The sum of the nodes' digests, if it is kept up.
    digest: Option<u64>,
}

impl Tree {
    pub(super) fn new(seed: u64, keep_digest: bool) -> Tree {
        Tree {
            nodes: Slab::default(),
            index: Index::new(seed),
            acls: AclTable::new(seed),
            ephemerals: BTreeSet::new(),
            ephemeral_bytes: BTreeMap::new(),
            expiring: BTreeSet::new(),
            bytes: 0,
            digest: keep_digest.then_some(0),
        }
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn ephemeral_count(&self) -> usize {
        self.ephemerals.len()
    }

    pub fn approximate_size(&self) -> usize {
        self.bytes
    }

    pub fn find(&self, path: &[u8]) -> Option<NodeId> {
        self.index.find(self.index.key(path), |id| self.is_at(&self.nodes[id], path))
    }

    fn is_at(&self, node: &Node, path: &[u8]) -> bool {
        match node.label() {
            Label::Path(whole) => whole == path,
            Label::Name { parent, name } => {
                let rest = path.strip_suffix(name).and_then(|rest| rest.strip_suffix(b"/"));
                rest == Some(stem(self.parent_path(parent)))
            }
        }
    }

    fn parent_path(&self, parent: NodeId) -> &[u8] {
        let Label::Path(path) = self.nodes[parent].label() else { unreachable!("it is a parent") };
        path
    }

    /// A node's path before its last slash, and after it.
    fn path_parts<'a>(&'a self, node: &'a Node) -> (&'a [u8], &'a [u8]) {
        let (parent, name) = match node.label() {
            Label::Path(path) => split(path),
            Label::Name { parent, name } => (self.parent_path(parent), name),
        };
        (stem(parent), name)
    }

    pub fn path(&self, node: &Node) -> Path {
        let (stem, name) = self.path_parts(node);
        let mut path = Path::with_capacity(stem.len() + 1 + name.len());
        [stem, b"/", name].into_iter().for_each(|part| path.extend_from_slice(part));
        path
    }

    pub fn get(&self, path: &[u8]) -> Option<&Node> {
        self.find(path).map(|id| &self.nodes[id])
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }

    pub fn acl(&self, id: AclId) -> Acl<'_> {
        self.acls.get(id)
    }

    /// See [`AclTable::if_few`].
    pub fn acls_if_few(&self) -> Option<impl Iterator<Item = Acl<'_>>> {
        self.acls.if_few()
    }

    pub fn ephemerals_of(&self, session: i64) -> impl Iterator<Item = &Node> {
        let owned = self.ephemerals.range((session, NodeId::FIRST)..=(session, NodeId::LAST));
        owned.map(|&(_, id)| &self.nodes[id])
    }

    /// The length of all the paths of a session's ephemerals.
    pub fn ephemeral_bytes(&self, session: i64) -> usize {
        self.ephemeral_bytes.get(&session).copied().unwrap_or(0)
    }

    /// With their owners, in the order of those.
    pub fn ephemerals(&self) -> impl Iterator<Item = (i64, &Node)> {
        self.ephemerals.iter().map(|&(session, id)| (session, &self.nodes[id]))
    }

    /// The containers and TTL nodes at or after `from`.
    pub fn expiring_from(&self, from: NodeId) -> impl Iterator<Item = NodeId> {
        self.expiring.range(from..).copied()
    }

    /// `top` and all its descendants.
    pub fn subtree<'a>(&'a self, top: &'a Node) -> impl Iterator<Item = &'a Node> {
        let mut waiting = vec![top];
        std::iter::from_fn(move || {
            let node = waiting.pop()?;
            waiting.extend(node.children().iter().map(|&id| &self.nodes[id]));
            Some(node)
        })
    }

    /// Appends the names of a node's children, as a list of strings.
    pub fn put_listing(&self, node: &Node, out: &mut BytesMut) {
        match node.extra().filter(|extra| extra.children.len() >= KEEP_LISTING_FROM) {
            None => self.encode_listing(node, out),
            Some(extra) => out.put_slice(extra.listing.get_or_init(|| {
                let mut listing = BytesMut::new();
                self.encode_listing(node, &mut listing);
                listing.freeze()
            })),
        }
    }

    fn encode_listing(&self, node: &Node, out: &mut BytesMut) {
        out.put_u32(node.children().len() as u32);
        for &child in node.children() {
            let (_, name) = self.path_parts(&self.nodes[child]);
            out.put_u32(name.len() as u32);
            out.put_slice(name);
        }
    }

    pub(super) fn slab(&self) -> &Slab {
        &self.nodes
    }

    pub(super) fn digest(&self) -> u64 {
        let sum = || self.nodes.iter().map(|n| self.node_digest(n)).fold(0, u64::wrapping_add);
        self.digest.unwrap_or_else(sum)
    }

    /// `None` if the path is taken. A node with no `parent` is the root, or waits to be adopted.
    pub(super) fn insert(
        &mut self,
        path: &[u8],
        parent: Option<NodeId>,
        data: Option<&[u8]>,
        acl: Acl<'_>,
        meta: Meta,
    ) -> Option<NodeId> {
        let key = self.index.key(path);
        if self.index.find(key, |id| self.is_at(&self.nodes[id], path)).is_some() {
            return None;
        }
        let named = |parent| Label::Name { parent, name: split(path).1 };
        let label = parent.map_or(Label::Path(path), named);
        let mut node = Node::new(label, data, self.acls.acquire(acl), meta);
        node.hash = key.hash;
        let id = self.nodes.insert(node);
        self.index.insert(key, id, &self.nodes);
        if let Some(parent) = parent {
            self.link(parent, id);
        }
        match meta.lifetime {
            Lifetime::Persistent => {}
            Lifetime::Ephemeral { session } => {
                self.ephemerals.insert((session, id));
                *self.ephemeral_bytes.entry(session).or_default() += path.len();
            }
            Lifetime::Container | Lifetime::Ttl { .. } => _ = self.expiring.insert(id),
        }
        self.bytes += path.len();
        self.count_in(id);
        Some(id)
    }

    /// Links a node that was inserted before its parent.
    pub(super) fn adopt(&mut self, parent: NodeId, child: NodeId) {
        self.link(parent, child);
        if self.nodes[child].children().is_empty() {
            let path = self.path(&self.nodes[child]);
            self.nodes[child].relabel(Label::Name { parent, name: split(&path).1 });
        }
    }

    fn link(&mut self, parent: NodeId, child: NodeId) {
        if let Label::Name { .. } = self.nodes[parent].label() {
            let path = self.path(&self.nodes[parent]);
            self.nodes[parent].relabel(Label::Path(&path));
        }
        let extra = self.nodes[parent].extra_mut();
        let position = extra.children.len() as u32;
        extra.children.push(child);
        extra.listing.take();
        self.nodes[child].position = position;
    }

    /// Removes a childless node.
    pub(super) fn remove(&mut self, path: &[u8], parent: NodeId, id: NodeId) {
        self.bytes -= path.len();
        self.count_out(id);
        let node = self.nodes.remove(id);
        assert!(node.children().is_empty(), "a deleted node has no children");
        self.index.remove(self.index.key(path), id);
        self.acls.release(node.acl);
        match node.meta().lifetime {
            Lifetime::Persistent => {}
            Lifetime::Ephemeral { session } => {
                self.ephemerals.remove(&(session, id));
                let bytes = self.ephemeral_bytes.get_mut(&session).expect("counted at its insert");
                *bytes -= path.len();
                if *bytes == 0 {
                    self.ephemeral_bytes.remove(&session);
                }
            }
            Lifetime::Container | Lifetime::Ttl { .. } => _ = self.expiring.remove(&id),
        }
        let extra = self.nodes[parent].extra_mut();
        extra.children.swap_remove(node.position as usize);
        extra.listing.take();
        if let Some(&moved) = extra.children.get(node.position as usize) {
            self.nodes[moved].position = node.position;
        }
    }

    pub(super) fn edit(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        self.count_out(id);
        change(&mut self.nodes[id]);
        self.count_in(id);
    }

    pub(super) fn set_acl(&mut self, id: NodeId, acl: Acl<'_>, aversion: i32) {
        let (old, new) = (self.nodes[id].acl, self.acls.acquire(acl));
        self.edit(id, |node| (node.acl, node.extra_mut().aversion) = (new, aversion));
        self.acls.release(old);
    }

    fn count_in(&mut self, id: NodeId) {
        let node = &self.nodes[id];
        self.bytes += node.data_len();
        self.digest = self.digest.map(|sum| sum.wrapping_add(self.node_digest(node)));
    }

    fn count_out(&mut self, id: NodeId) {
        let node = &self.nodes[id];
        self.bytes -= node.data_len();
        self.digest = self.digest.map(|sum| sum.wrapping_sub(self.node_digest(node)));
    }

    fn node_digest(&self, node: &Node) -> u64 {
        digest_of((
            self.path_parts(node),
            node.replicated_data(),
            self.acl(node.acl).0,
            node.meta(),
        ))
    }
}

/// What the paths of its children have before their last slash.
fn stem(parent: &[u8]) -> &[u8] {
    if parent == ROOT { b"" } else { parent }
}

fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path::split(path).expect("a valid path")
}
