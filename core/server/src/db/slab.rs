//! Where nodes live. It grows a chunk at a time, so growing never copies the whole tree.

use std::ops::{Index, IndexMut};

use super::node::Node;

const CHUNK: usize = 4096;

/// A node's slot. It means nothing to another server, and is reused after a delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeId(pub(super) u32);

impl NodeId {
    pub const FIRST: NodeId = NodeId(0);
    pub const LAST: NodeId = NodeId(u32::MAX);

    pub(super) fn slot(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default)]
pub struct Slab {
    chunks: Vec<Vec<Option<Node>>>,
    slots: u32,
    free: Vec<NodeId>,
}

impl Slab {
    /// How many slots there are, used or not.
    pub fn slots(&self) -> u32 {
        self.slots
    }

    pub fn len(&self) -> usize {
        self.slots as usize - self.free.len()
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.chunks[id.slot() / CHUNK][id.slot() % CHUNK].as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Node> {
        self.chunks.iter().flatten().flatten()
    }

    pub fn insert(&mut self, node: Node) -> NodeId {
        let id = self.free.pop().unwrap_or_else(|| self.add_slot());
        *self.slot_mut(id) = Some(node);
        id
    }

    pub fn remove(&mut self, id: NodeId) -> Node {
        self.free.push(id);
        self.slot_mut(id).take().expect("a live node")
    }

    fn add_slot(&mut self) -> NodeId {
        let id = NodeId(self.slots);
        self.slots = self.slots.checked_add(1).expect("fewer than 2^32 nodes");
        if id.slot().is_multiple_of(CHUNK) {
            // The first chunk grows by itself, which keeps a small tree cheap.
            self.chunks.push(Vec::with_capacity(id.slot().clamp(16, CHUNK)));
        }
        self.chunks[id.slot() / CHUNK].push(None);
        id
    }

    fn slot_mut(&mut self, id: NodeId) -> &mut Option<Node> {
        &mut self.chunks[id.slot() / CHUNK][id.slot() % CHUNK]
    }
}

impl Index<NodeId> for Slab {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        self.get(id).expect("a live node")
    }
}

impl IndexMut<NodeId> for Slab {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        self.slot_mut(id).as_mut().expect("a live node")
    }
}
