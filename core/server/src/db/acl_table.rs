//! Each distinct ACL, stored once for all the nodes that have it.

use std::sync::Arc;

use crate::access::Acl;
use crate::map::{Map, new_map};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AclId(u32);

impl AclId {
    /// Nearly every node has this ACL, so it needs no entry.
    pub const OPEN: AclId = AclId(u32::MAX);
}

#[derive(Default)]
struct Entry {
    bytes: Arc<[u8]>,
    users: u32,
}

pub struct AclTable {
    entries: Vec<Entry>,
    free: Vec<AclId>,
    ids: Map<Arc<[u8]>, AclId>,
}

impl AclTable {
    pub fn new(seed: u64) -> AclTable {
        AclTable { entries: Vec::new(), free: Vec::new(), ids: new_map(seed) }
    }

    pub fn get(&self, id: AclId) -> Acl<'_> {
        if id == AclId::OPEN { Acl::OPEN } else { Acl(&self.entries[id.0 as usize].bytes) }
    }

    /// Each ACL in use, but for the open one. `None` if there have been more than a few at once.
    pub fn if_few(&self) -> Option<impl Iterator<Item = Acl<'_>>> {
        let used = self.entries.iter().filter(|entry| entry.users > 0);
        (self.entries.len() <= 16).then(|| used.map(|entry| Acl(&entry.bytes)))
    }

    /// Counts one more node with this ACL.
    pub fn acquire(&mut self, acl: Acl<'_>) -> AclId {
        if acl.is_open() {
            return AclId::OPEN;
        }
        let id = self.ids.get(acl.0).copied().unwrap_or_else(|| self.add(acl.0.into()));
        self.entries[id.0 as usize].users += 1;
        id
    }

    pub fn release(&mut self, id: AclId) {
        if id == AclId::OPEN {
            return;
        }
        let entry = &mut self.entries[id.0 as usize];
        entry.users -= 1;
        if entry.users == 0 {
            self.ids.remove(&std::mem::take(entry).bytes);
            self.free.push(id);
        }
    }

    fn add(&mut self, bytes: Arc<[u8]>) -> AclId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.entries.push(Entry::default());
            AclId(self.entries.len() as u32 - 1)
        });
        self.entries[id.0 as usize].bytes = bytes.clone();
        self.ids.insert(bytes, id);
        id
    }
}
