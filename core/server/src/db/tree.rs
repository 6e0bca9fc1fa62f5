//! The nodes, found by path and linked to their parents.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use bytes::{BufMut, BytesMut};
use hashbrown::HashTable;

use super::acl_table::{AclId, AclTable};
use super::node::{Lifetime, Meta, Node};
use super::slab::{NodeId, Slab};
use super::{ROOT, digest_of};
use crate::access::Acl;
use crate::map::Hasher;

/// From this many children on, their encoded names are kept for the next listing.
const KEEP_LISTING_FROM: usize = 16;

pub struct Tree {
    nodes: Slab,
    index: HashTable<NodeId>,
    hasher: Hasher,
    acls: AclTable,
    /// By owning session.
    ephemerals: BTreeSet<(i64, NodeId)>,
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
            index: HashTable::new(),
            hasher: Hasher::with_seed(seed),
            acls: AclTable::new(seed),
            ephemerals: BTreeSet::new(),
            expiring: BTreeSet::new(),
            bytes: 0,
            digest: keep_digest.then_some(0),
        }
    }

    pub fn node_count(&self) -> usize {
        self.index.len()
    }

    pub fn ephemeral_count(&self) -> usize {
        self.ephemerals.len()
    }

    pub fn approximate_size(&self) -> usize {
        self.bytes
    }

    pub fn find(&self, path: &[u8]) -> Option<NodeId> {
        self.index.find(widen(self.hash(path)), |&id| self.nodes[id].path() == path).copied()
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

    pub fn ephemerals_of(&self, session: i64) -> impl Iterator<Item = &Node> {
        let owned = self.ephemerals.range((session, NodeId::FIRST)..=(session, NodeId::LAST));
        owned.map(|&(_, id)| &self.nodes[id])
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
        let name_start = if node.path() == ROOT { 1 } else { node.path().len() + 1 };
        out.put_u32(node.children().len() as u32);
        for &child in node.children() {
            let name = &self.nodes[child].path()[name_start..];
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

    /// Adds a node that is nobody's child yet. `None` if the path is taken.
    pub(super) fn insert(
        &mut self,
        path: &[u8],
        data: Option<&[u8]>,
        acl: Acl<'_>,
        meta: Meta,
    ) -> Option<NodeId> {
        let hash = self.hash(path);
        let (same, rehash) =
            (|&id: &_| self.nodes[id].path() == path, |&id: &_| widen(self.nodes[id].hash));
        let hashbrown::hash_table::Entry::Vacant(entry) =
            self.index.entry(widen(hash), same, rehash)
        else {
            return None;
        };
        let mut node = Node::new(path, data, self.acls.acquire(acl), meta);
        node.hash = hash;
        let id = self.nodes.insert(node);
        entry.insert(id);
        match meta.lifetime {
            Lifetime::Persistent => false,
            Lifetime::Ephemeral { session } => self.ephemerals.insert((session, id)),
            Lifetime::Container | Lifetime::Ttl { .. } => self.expiring.insert(id),
        };
        self.count_in(id);
        Some(id)
    }

    pub(super) fn link(&mut self, parent: NodeId, child: NodeId) {
        let extra = self.nodes[parent].extra_mut();
        let position = extra.children.len() as u32;
        extra.children.push(child);
        extra.listing.take();
        self.nodes[child].position = position;
    }

    /// Removes a childless node.
    pub(super) fn remove(&mut self, parent: NodeId, id: NodeId) {
        self.count_out(id);
        let node = self.nodes.remove(id);
        assert!(node.children().is_empty(), "a deleted node has no children");
        self.index.find_entry(widen(node.hash), |&other| other == id).expect("indexed").remove();
        self.acls.release(node.acl);
        match node.meta().lifetime {
            Lifetime::Persistent => false,
            Lifetime::Ephemeral { session } => self.ephemerals.remove(&(session, id)),
            Lifetime::Container | Lifetime::Ttl { .. } => self.expiring.remove(&id),
        };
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
        self.bytes += node.path().len() + node.data_len();
        self.digest = self.digest.map(|sum| sum.wrapping_add(self.node_digest(node)));
    }

    fn count_out(&mut self, id: NodeId) {
        let node = &self.nodes[id];
        self.bytes -= node.path().len() + node.data_len();
        self.digest = self.digest.map(|sum| sum.wrapping_sub(self.node_digest(node)));
    }

    fn node_digest(&self, node: &Node) -> u64 {
        digest_of((node.path(), node.replicated_data(), self.acl(node.acl).0, node.meta()))
    }

    fn hash(&self, path: &[u8]) -> u32 {
        self.hasher.hash_one(path) as u32
    }
}

/// The table takes a slot from the low bits of a hash, and a tag from the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
