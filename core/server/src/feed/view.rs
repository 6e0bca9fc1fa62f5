//! Turns steps and nodes into what one reader may see of them.
//!
//! It is shown what it could have learnt at that moment by other means. A path takes READ on the
//! node, as for a recursive watch, or on its parent, as for getChildren. Data takes READ on the
//! node. The ACL and the other metadata take READ or ADMIN, as for getACL.

use bytes::Bytes;
use zoosim_wire::feed::{self, AclChanged, Change, DataChanged, Deleted, Node, Transaction};
use zoosim_wire::{AclList, Raw, Reader, Zxid, path, perms};

use super::acls::{AclHistory, Moment, in_tree};
use crate::access::{Acl, Who};
use crate::batch::Record;
use crate::db::{Action, CONFIG, Item, Lifetime, Meta, Step, Tree, Txn};

/// What a transaction or a step costs, beside its path and data.
const STEP_WORK: usize = 32;
/// Each part of a transaction has to pass over the steps before it, so a huge one has larger parts.
const PARTS: usize = 16;
const MAX_PART: usize = 4 << 20;

pub struct View<'a> {
    tree: &'a Tree,
    acls: &'a AclHistory,
    who: Who<'a>,
    /// The subtree's path, which is empty for the root.
    top: &'a [u8],
    /// The reader is known to have READ on all that is in the tree now, which saves finding nodes.
    reads_all: bool,
    /// The bytes looked at.
    pub spent: usize,
    scratch: Vec<u8>,
}

impl<'a> View<'a> {
    pub fn new(tree: &'a Tree, acls: &'a AclHistory, who: Who<'a>, top: &'a str) -> View<'a> {
        let top = top.trim_end_matches('/').as_bytes();
        let is_plainly_readable =
            |acl: Acl<'_>| acl.0.len() <= 1024 && acl.allows(who, perms::READ);
        let reads_all = tree.acls_if_few().is_some_and(|mut all| all.all(is_plainly_readable));
        View { tree, acls, who, top, reads_all, spent: 0, scratch: Vec::new() }
    }

    /// The events of a transaction from step `first` on, if it has any to show. If the work passes
    /// `limit`, also the step at which to go on, and else 0.
    pub fn transaction(
        &mut self,
        record: Record<'_>,
        first: usize,
        limit: usize,
    ) -> (Option<Transaction>, usize) {
        self.spent += STEP_WORK;
        let limit = limit.max(MAX_PART.min(record.body.len() / PARTS));
        let txn = Txn::decode(record.body).expect("a transaction is checked before it is logged");
        let membership = match txn.action {
            Action::Membership(text) => {
                Some(Step::SetData { path: CONFIG, data: Some(text.as_bytes()), version: -1 })
            }
            _ => None,
        };
        let (mut events, mut next) = (Vec::new(), 0);
        for (index, step) in txn.steps().flatten().chain(membership).enumerate().skip(first) {
            if self.spent >= limit && index > first {
                next = index;
                break;
            }
            if let Some(change) = self.change(step, (record.zxid, index), txn.time) {
                events.reserve_exact(usize::from(events.is_empty()));
                events.push(change.into());
            }
        }
        let (zxid, time_ms) = (record.zxid.0, txn.time);
        ((!events.is_empty()).then_some(Transaction { zxid, time_ms, events }), next)
    }

    /// A node of an image that is exact at `zxid`.
    pub fn item(&mut self, item: Item<'_>, zxid: Zxid) -> Option<Node> {
        let Item::Node { path, data, acl, meta } = item else { return None };
        self.holds(path).then(|| self.node(path, data, acl, meta, (zxid, usize::MAX)))?
    }

    fn change(&mut self, step: Step<'_>, moment: Moment, time: i64) -> Option<Change> {
        self.spent += STEP_WORK + step.path().len();
        if let Step::Create { data, .. } | Step::SetData { data, .. } = step {
            self.spent += data.map_or(0, <[u8]>::len);
        }
        if !self.holds(step.path()) {
            return None;
        }
        match step {
            Step::Create { path, data, acl, lifetime, .. } => {
                let meta = Meta::new(moment.0, time, lifetime);
                self.node(path, data, acl, meta, moment).map(Change::Created)
            }
            Step::Delete { path } => (self.could_read(path, moment)
                || self.could_list(path, moment))
            .then(|| Change::Deleted(Deleted { path: text(path) })),
            Step::SetData { path, data, version } => self.could_read(path, moment).then(|| {
                Change::DataChanged(DataChanged { path: text(path), data: copy(data), version })
            }),
            Step::SetAcl { path, acl, aversion } => {
                self.acl_change(path, acl, aversion, moment).map(Change::AclChanged)
            }
            Step::Check { .. } => None,
        }
    }

    fn node(
        &mut self,
        path: &[u8],
        data: Raw<'_>,
        acl: Acl<'_>,
        meta: Meta,
        moment: Moment,
    ) -> Option<Node> {
        let readable = self.allows(acl, perms::READ);
        if !readable && !self.could_list(path, moment) {
            return None;
        }
        if !readable && !self.allows(acl, perms::ADMIN) {
            return Some(Node { path: text(path), ..Node::default() });
        }
        let (ephemeral_owner, ttl_ms) = match meta.lifetime {
            Lifetime::Ephemeral { session } => (session, 0),
            Lifetime::Ttl { ms } => (0, ms),
            Lifetime::Persistent | Lifetime::Container => (0, 0),
        };
        Some(Node {
            path: text(path),
            readable,
            data: copy(data.filter(|_| readable)),
            acl: self.show(acl),
            version: meta.version,
            acl_version: meta.aversion,
            czxid: meta.czxid.0,
            mzxid: meta.mzxid.0,
            ctime: meta.ctime,
            mtime: meta.mtime,
            ephemeral_owner,
            container: meta.lifetime == Lifetime::Container,
            ttl_ms,
        })
    }

    /// A reader that loses its access is told so, as its next getACL would have told it.
    fn acl_change(
        &mut self,
        path: &[u8],
        new: Acl<'_>,
        acl_version: i32,
        moment: Moment,
    ) -> Option<AclChanged> {
        let old = self.acls.at(self.tree, path, moment);
        let [was_readable, readable] = [old, new].map(|acl| self.allows(acl, perms::READ));
        let [was_shown, shown] = [old, new].map(|acl| self.allows(acl, perms::READ | perms::ADMIN));
        let is_told =
            was_readable || readable || (was_shown || shown) && self.could_list(path, moment);
        is_told.then(|| {
            let (acl, acl_version) =
                if shown { (self.show(new), acl_version) } else { (vec![], 0) };
            AclChanged { path: text(path), acl, acl_version, was_readable, readable }
        })
    }

    fn holds(&self, path: &[u8]) -> bool {
        matches!(path.strip_prefix(self.top), Some([] | [b'/', ..]))
    }

    fn could_read(&mut self, path: &[u8], moment: Moment) -> bool {
        match self.acls.since_replaced(path, moment) {
            Some(acl) => self.allows(acl, perms::READ),
            None => self.reads_all || self.allows(in_tree(self.tree, path), perms::READ),
        }
    }

    /// Whether the reader could list the node among its parent's children.
    fn could_list(&mut self, path: &[u8], moment: Moment) -> bool {
        path::ancestors(path).nth(1).is_none_or(|parent| self.could_read(parent, moment))
    }

    fn allows(&mut self, acl: Acl<'_>, wanted: i32) -> bool {
        self.spent += acl.0.len();
        acl.allows(self.who, wanted)
    }

    fn show(&mut self, acl: Acl<'_>) -> Vec<feed::Acl> {
        self.scratch.clear();
        acl.show(self.who, &mut self.scratch);
        let list = AclList::read(&mut Reader::new(&self.scratch), &|raw| raw);
        list.expect("just written").iter().map(Into::into).collect()
    }
}

fn text(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into()
}

fn copy(data: Raw<'_>) -> Option<Bytes> {
    data.map(Bytes::copy_from_slice)
}
