//! Finds nodes by the hash of their path. It is in shards, so growing never stops the server for long.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::slab::{NodeId, Slab};
use crate::map::Hasher;

const SHARDS: usize = 128;

#[derive(Clone, Copy)]
pub struct Key {
    shard: usize,
    /// The part that a node keeps.
    pub hash: u32,
}

pub struct Index {
    shards: Box<[HashTable<NodeId>; SHARDS]>,
    hasher: Hasher,
}

impl Index {
    pub fn new(seed: u64) -> Index {
        let shards = Box::new([const { HashTable::new() }; SHARDS]);
        Index { shards, hasher: Hasher::with_seed(seed) }
    }

    pub fn key(&self, path: &[u8]) -> Key {
        let hash = self.hasher.hash_one(path);
        Key { shard: (hash >> 32) as usize % SHARDS, hash: hash as u32 }
    }

    pub fn find(&self, key: Key, mut is_it: impl FnMut(NodeId) -> bool) -> Option<NodeId> {
        self.shards[key.shard].find(widen(key.hash), |&id| is_it(id)).copied()
    }

    pub fn insert(&mut self, key: Key, id: NodeId, nodes: &Slab) {
        self.shards[key.shard].insert_unique(widen(key.hash), id, |&id| widen(nodes[id].hash));
    }

    pub fn remove(&mut self, key: Key, id: NodeId) {
        let entry = self.shards[key.shard].find_entry(widen(key.hash), |&other| other == id);
        entry.expect("an indexed node").remove();
    }
}

/// The table takes a slot from the low bits of a hash, and a tag from the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
