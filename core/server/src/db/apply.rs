//! Applying a committed transaction. Images are exact, so replay is strict: a step that does not
//! fit the tree means a broken history, and stops the server.

use std::sync::Arc;

use zoosim_wire::{Zxid, path};

use super::{Action, CONFIG, Database, Meta, Node, NodeId, Session, Step, Tree, Txn, Usage};
use crate::access::Acl;
use crate::hooks::{Bug, Hooks, Mark};

/// A step as it happens: after a create or a set, but before a delete.
pub struct Change<'a> {
    pub step: Step<'a>,
    pub node: &'a Node,
    pub acl: Acl<'a>,
    /// The parent's path and ACL, if its children change.
    pub parent: Option<(&'a [u8], Acl<'a>)>,
}

impl<'a> Change<'a> {
    pub fn new(tree: &'a Tree, step: Step<'a>, node: &'a Node, parent: Option<NodeId>) -> Self {
        let parent =
            parent.and_then(|id| Some((path::split(step.path())?.0, tree.acl(tree.node(id).acl))));
        Change { step, node, acl: tree.acl(node.acl), parent }
    }
}

impl Database {
    /// Applies all but the effect on the session table, and tells of each step.
    pub fn apply(
        &mut self,
        hooks: &impl Hooks,
        zxid: Zxid,
        txn: &Txn<'_>,
        mut tell: impl FnMut(Change<'_>),
    ) {
        self.zxid = zxid;
        for (index, step) in txn.steps().enumerate() {
            let step = step.expect("a transaction is checked before it is logged");
            let later_in_multi = index > 0 && matches!(txn.action, Action::Multi(_));
            if self.images.any() && !(later_in_multi && hooks.bug(Bug::Zk3127)) {
                self.copy_out(hooks, txn, step);
            }
            self.apply_step(step, txn.time, &mut tell);
        }
        if let Action::Membership(text) = txn.action {
            let step = Step::SetData { path: CONFIG, data: Some(text.as_bytes()), version: -1 };
            self.copy_out(hooks, txn, step);
            self.apply_step(step, txn.time, &mut tell);
            let membership = text.parse().expect("a transaction is checked before it is logged");
            self.membership = Some(Arc::new(membership));
        }
    }

    /// Applies the effect on the session table.
    pub fn apply_to_sessions(&mut self, txn: &Txn<'_>) {
        let id = txn.source.session;
        let session = match txn.action {
            Action::OpenSession { timeout_ms, password } => Some(Session { timeout_ms, password }),
            Action::RenewSession { timeout_ms } => {
                self.sessions.get(&id).map(|&session| Session { timeout_ms, ..session })
            }
            Action::CloseSession(_) => None,
            _ => return,
        };
        self.set_session(id, session);
    }

    /// Gives the images under way the nodes that this step is about to change.
    fn copy_out(&mut self, hooks: &impl Hooks, txn: &Txn<'_>, step: Step<'_>) {
        let closing = matches!(txn.action, Action::CloseSession(_));
        let parent_too = match step {
            Step::Create { .. } => !hooks.bug(Bug::Zk1046),
            Step::Delete { .. } => !(closing && hooks.bug(Bug::Zk3145)),
            Step::SetData { .. } | Step::SetAcl { .. } => false,
            Step::Check { .. } => return,
        };
        let parent = parent_too.then(|| self.parent_of(step.path())).flatten();
        let exists = !matches!(step, Step::Create { .. });
        for id in exists.then(|| self.tree.find(step.path())).flatten().into_iter().chain(parent) {
            if self.images.copy_out(&self.tree, id) {
                hooks.mark(Mark::NodeCopiedOut);
            }
        }
    }

    fn apply_step(&mut self, step: Step<'_>, time: i64, tell: &mut impl FnMut(Change<'_>)) {
        let (zxid, path) = (self.zxid, step.path());
        let size = |data: Option<&[u8]>| data.map_or(0, |data| data.len() as i64);
        let existing = |db: &Database| db.tree.find(path).expect("a changed node exists");
        let mut tell =
            |tree: &Tree, id, parent| tell(Change::new(tree, step, tree.node(id), parent));
        match step {
            Step::Create { data, acl, lifetime, .. } => {
                let parent = self.parent_of(path).expect("a created node has a parent");
                let meta = Meta::new(zxid, time, lifetime);
                let id = self.tree.insert(path, Some(parent), data, acl, meta);
                let id = id.expect("a created node is new");
                self.tree.edit(parent, |node| {
                    let extra = node.extra_mut();
                    (extra.created, extra.pzxid) = (extra.created.wrapping_add(1), zxid);
                });
                self.quotas.node_added(path);
                self.start_counting(path);
                self.charge_quota(path, Usage { count: 1, bytes: size(data) });
                tell(&self.tree, id, Some(parent));
            }
            Step::Delete { .. } => {
                let (id, parent) = (existing(self), self.parent_of(path).expect("a linked node"));
                let bytes = -size(self.tree.node(id).data());
                tell(&self.tree, id, Some(parent));
                self.tree.remove(path, parent, id);
                self.tree.edit(parent, |node| node.extra_mut().pzxid = zxid);
                self.quotas.node_removed(path);
                self.charge_quota(path, Usage { count: -1, bytes });
            }
            Step::SetData { data, version, .. } => {
                let id = existing(self);
                let bytes = size(data) - size(self.tree.node(id).replicated_data());
                self.tree.edit(id, |node| node.set_data(data, version, zxid, time));
                self.charge_quota(path, Usage { count: 0, bytes });
                tell(&self.tree, id, None);
            }
            Step::SetAcl { acl, aversion, .. } => {
                let id = existing(self);
                self.tree.set_acl(id, acl, aversion);
                tell(&self.tree, id, None);
            }
            Step::Check { .. } => tell(&self.tree, existing(self), None),
        }
    }
}
