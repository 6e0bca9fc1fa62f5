//! What each node's ACL was in the past, which the log does not say.
//!
//! A missing node counts as open, and each step that changes the ACL at a path leaves the old one
//! here. So the ACL before any step is that left by the next change, or else the tree's.

use std::collections::BTreeMap;

use zoosim_wire::Zxid;

use crate::access::Acl;
use crate::batch::Record;
use crate::db::{Path, Step, Tree, Txn};

/// Past this the oldest changes are dropped, and the positions before them count as purged.
const MAX_BYTES: usize = 256 << 20;
/// What a change takes up in the two maps, beside its path and ACL.
const CHANGE_BYTES: usize = 320;
/// How many changes are let go at a time.
const FORGET_AT_ONCE: usize = 256;

/// Just before a step: its transaction, and its place in that.
pub type Moment = (Zxid, usize);

pub struct AclHistory {
    from: Zxid,
    floor: Zxid,
    replaced: BTreeMap<(Path, Moment), Box<[u8]>>,
    by_age: BTreeMap<Moment, Path>,
    bytes: usize,
    max_bytes: usize,
}

pub fn in_tree<'a>(tree: &'a Tree, path: &[u8]) -> Acl<'a> {
    tree.get(path).map_or(Acl::OPEN, |node| tree.acl(node.acl()))
}

impl AclHistory {
    pub fn new(from: Zxid) -> AclHistory {
        let (replaced, by_age) = Default::default();
        AclHistory { from, floor: Zxid::ZERO, replaced, by_age, bytes: 0, max_bytes: MAX_BYTES }
    }

    /// It holds every change after this zxid.
    pub fn from(&self) -> Zxid {
        self.from
    }

    /// It has no room to reach back further than this.
    pub fn floor(&self) -> Zxid {
        self.floor
    }

    /// Every transaction after `zxid` has been noted.
    pub fn completed_from(&mut self, zxid: Zxid) {
        self.from = zxid.max(self.floor);
    }

    pub fn at<'a>(&'a self, tree: &'a Tree, path: &[u8], moment: Moment) -> Acl<'a> {
        self.since_replaced(path, moment).unwrap_or_else(|| in_tree(tree, path))
    }

    /// The ACL at that moment, unless it is still the tree's.
    #[inline]
    pub fn since_replaced(&self, path: &[u8], moment: Moment) -> Option<Acl<'_>> {
        self.by_age.last_key_value().filter(|(last, _)| **last >= moment)?;
        let (key, acl) = self.replaced.range((Path::from_slice(path), moment)..).next()?;
        (key.0[..] == *path).then_some(Acl(acl))
    }

    /// Keeps the ACLs that a transaction replaces, and returns those that it puts in their place.
    /// `before` gives an ACL as it was before the transaction.
    pub fn note<'a, 'b>(
        &mut self,
        record: Record<'a>,
        before: impl Fn(&[u8]) -> Acl<'b>,
    ) -> BTreeMap<&'a [u8], Acl<'a>> {
        let mut changed = BTreeMap::new();
        let txn = Txn::decode(record.body).expect("a transaction is checked before it is logged");
        for (index, step) in txn.steps().flatten().enumerate() {
            let path = step.path();
            let current = || changed.get(path).copied().unwrap_or_else(|| before(path));
            let (old, new) = match step {
                Step::Create { acl, .. } => (Acl::OPEN, acl),
                Step::Delete { .. } => (current(), Acl::OPEN),
                Step::SetAcl { acl, .. } => (current(), acl),
                Step::SetData { .. } | Step::Check { .. } => continue,
            };
            if old != new {
                self.insert(path, (record.zxid, index), old);
                changed.insert(path, new);
            }
        }
        changed
    }

    /// Lets go of some of the changes that no reader after `zxid` needs.
    pub fn forget_up_to(&mut self, zxid: Zxid) {
        for _ in 0..FORGET_AT_ONCE {
            if self.by_age.first_key_value().is_none_or(|(moment, _)| moment.0 > zxid) {
                return;
            }
            self.drop_oldest();
        }
    }

    fn insert(&mut self, path: &[u8], moment: Moment, old: Acl<'_>) {
        if self.by_age.insert(moment, Path::from_slice(path)).is_none() {
            self.replaced.insert((Path::from_slice(path), moment), old.0.into());
            self.bytes += size(path, old.0);
        }
        while self.bytes > self.max_bytes {
            self.floor = self.floor.max(self.drop_oldest());
        }
    }

    fn drop_oldest(&mut self) -> Zxid {
        let (moment, path) = self.by_age.pop_first().expect("a change to drop");
        let key = (path, moment);
        let acl = self.replaced.remove(&key).expect("the maps agree");
        self.bytes -= size(&key.0, &acl);
        self.from = self.from.max(moment.0);
        moment.0
    }
}

fn size(path: &[u8], acl: &[u8]) -> usize {
    CHANGE_BYTES + 2 * path.len() + acl.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use zoosim_wire::Request;

    use super::*;
    use crate::db::Database;
    use crate::rig::{Rig, any_write, seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn it_recalls_each_acl_for_as_long_as_it_says(
            writes in prop::collection::vec(any_write(), 0..60),
            room in 0..12usize,
        ) {
            let mut rig = Rig::new();
            let (conn, _) = rig.connect();
            for write in writes.into_iter().filter(|write| *write != Request::CloseSession) {
                let _ = rig.call(conn, write);
            }
            let mut acls = AclHistory { max_bytes: room * CHANGE_BYTES, ..AclHistory::new(Zxid::ZERO) };
            let (mut db, mut seen) = (Database::new(&mut rig.env), Vec::new());
            for (zxid, body) in &rig.log {
                for path in [&b"/a"[..], b"/b", b"/a/a", b"/a/b"] {
                    seen.push((*zxid, path, in_tree(db.tree(), path).0.to_vec()));
                }
                acls.note(Record { zxid: *zxid, body }, |path| in_tree(db.tree(), path));
                db.apply(&rig.env.hooks, *zxid, &Txn::decode(body).unwrap(), |_| {});
                prop_assert!(acls.bytes <= acls.max_bytes);
            }
            for (zxid, path, acl) in seen.into_iter().filter(|seen| seen.0 > acls.from()) {
                prop_assert_eq!(acls.at(db.tree(), path, (zxid, 0)).0, acl);
            }
        }
    }
}
