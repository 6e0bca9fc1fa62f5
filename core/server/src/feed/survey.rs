//! Finds the ACLs of a time before the feed came into use, by following them from a snapshot
//! through the log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use zoosim_wire::{Reader, Zxid};

use super::acls::AclHistory;
use super::changes::run_after;
use super::{Context, page_work};
use crate::access::Acl;
use crate::db::{CONFIG, Item};
use crate::hooks::Hooks;
use crate::store::{Archive, Lack, SnapshotCursor, SnapshotFile};

pub struct Survey {
    start: Zxid,
    snapshot: Option<SnapshotCursor>,
    position: Zxid,
    /// As of `position`.
    guarded: Guarded,
}

/// The ACLs that are not open, by path. As in the tree, nodes with the same one share its memory.
#[derive(Default)]
struct Guarded {
    by_path: BTreeMap<Box<[u8]>, Arc<[u8]>>,
    distinct: BTreeSet<Arc<[u8]>>,
}

impl Guarded {
    fn get(&self, path: &[u8]) -> Acl<'_> {
        self.by_path.get(path).map_or(Acl::OPEN, |acl| Acl(acl))
    }

    fn set(&mut self, path: &[u8], acl: Acl<'_>) {
        let old = if acl.is_open() {
            self.by_path.remove(path)
        } else {
            let shared = self.distinct.get(acl.0).cloned().unwrap_or_else(|| acl.0.into());
            self.distinct.insert(shared.clone());
            self.by_path.insert(path.into(), shared)
        };
        // Its holders are then this variable and the set.
        if let Some(unused) = old.filter(|old| Arc::strong_count(old) == 2) {
            self.distinct.remove(&unused);
        }
    }
}

impl Survey {
    pub fn new((start, file): (Zxid, Option<SnapshotFile>)) -> Survey {
        let mut guarded = Guarded::default();
        if file.is_none() {
            guarded.set(CONFIG, Acl::READ_ONLY);
        }
        Survey { start, snapshot: file.map(SnapshotCursor::new), position: start, guarded }
    }

    pub fn start(&self) -> Zxid {
        self.start
    }

    pub fn position(&self) -> Zxid {
        self.position
    }

    /// Does about a page of work, and tells whether `acls` now reaches back to the start.
    pub(super) fn step<H: Hooks>(
        &mut self,
        context: &mut Context<'_, H>,
        archive: &mut Archive,
        acls: &mut AclHistory,
    ) -> Result<bool, Lack> {
        let Survey { snapshot, position, guarded, .. } = self;
        if let Some(cursor) = snapshot.as_mut().filter(|cursor| !cursor.is_done()) {
            context.spent += archive.snapshot(context.env, cursor, |slice| {
                let mut reader = Reader::new(slice);
                while !reader.is_empty() {
                    match Item::decode(&mut reader) {
                        Ok(Item::Node { path, acl, .. }) => guarded.set(path, acl),
                        Ok(_) => {}
                        Err(_) => return false,
                    }
                }
                true
            })?;
            return Ok(false);
        }
        let (began, limit) = (*position, page_work(context.env));
        let run = run_after(context.env, archive, context.history, context.store, began)?;
        for record in run.after(began).1 {
            for (path, acl) in acls.note(record, |path| guarded.get(path)) {
                guarded.set(path, acl);
            }
            *position = record.zxid;
            context.spent += record.body.len();
            if record.zxid >= acls.from() {
                acls.completed_from(self.start);
                return Ok(true);
            }
            if context.spent >= limit {
                break;
            }
        }
        if *position == began { Err(Lack::Damaged) } else { Ok(false) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_acl_is_held_once_and_only_while_a_node_has_it() {
        let mut guarded = Guarded::default();
        for path in [b"/a", b"/b", b"/a"] {
            guarded.set(path, Acl::READ_ONLY);
        }
        assert!(std::ptr::eq(guarded.get(b"/a").0, guarded.get(b"/b").0));
        guarded.set(b"/a", Acl::OPEN);
        assert_eq!((guarded.get(b"/a"), guarded.distinct.len()), (Acl::OPEN, 1));
        guarded.set(b"/b", Acl::OPEN);
        assert!(guarded.distinct.is_empty());
    }
}
