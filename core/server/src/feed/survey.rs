//! Finds the ACLs of a time before the feed came into use, by following them from a snapshot
//! through the log.

use std::collections::BTreeMap;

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
    /// By path, the ACLs at `position` that are not open.
    guarded: BTreeMap<Box<[u8]>, Box<[u8]>>,
}

impl Survey {
    pub fn new((start, file): (Zxid, Option<SnapshotFile>)) -> Survey {
        let of_the_empty_tree = file.is_none().then(|| (CONFIG.into(), Acl::READ_ONLY.0.into()));
        let guarded = of_the_empty_tree.into_iter().collect();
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
                        Ok(Item::Node { path, acl, .. }) if !acl.is_open() => {
                            guarded.insert(path.into(), acl.0.into());
                        }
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
            let before = |path: &[u8]| guarded.get(path).map_or(Acl::OPEN, |acl| Acl(acl));
            for (path, acl) in acls.note(record, before) {
                match acl.is_open() {
                    true => guarded.remove(path),
                    false => guarded.insert(path.into(), acl.0.into()),
                };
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
