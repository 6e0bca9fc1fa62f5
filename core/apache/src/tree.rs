//! The nodes and sessions as Apache holds them, and the replay of its log.
//!
//! Apache's snapshots are fuzzy: each node is as it was at some moment after the zxid in the
//! name. So a transaction may find its work done, or its node gone. Every transaction states its
//! result outright, which makes the tree exact again once replay has passed the last such moment.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::rc::Rc;

use zoosim_server::transfer::{Acl, Lifetime, Meta};
use zoosim_wire::{Raw, Zxid, path};

use crate::txn::{Op, Txn};

/// Apache keeps a node's lifetime in its `ephemeralOwner`.
const CONTAINER: i64 = i64::MIN;
const TTL: i64 = 0xff << 56;
const TTL_MS: i64 = (1 << 40) - 1;

pub fn owner(lifetime: Lifetime) -> i64 {
    match lifetime {
        Lifetime::Persistent => 0,
        Lifetime::Ephemeral { session } => session,
        Lifetime::Container => CONTAINER,
        Lifetime::Ttl { ms } => TTL | ms,
    }
}

pub fn lifetime(owner: i64) -> Lifetime {
    match (owner & !TTL_MS, owner & TTL_MS) {
        (0, 0) => Lifetime::Persistent,
        (CONTAINER, 0) => Lifetime::Container,
        // 3.5.3 marked TTL nodes with the container's bit.
        (TTL | CONTAINER, ms) => Lifetime::Ttl { ms },
        _ => Lifetime::Ephemeral { session: owner },
    }
}

/// Apache calls the root by the empty path.
pub fn apache_path(path: &[u8]) -> &[u8] {
    if path == b"/" { b"" } else { path }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub data: Option<Box<[u8]>>,
    /// As in [`Acl`]. `None` if it is younger than the snapshot's table, until replay brings it.
    pub acl: Option<Rc<[u8]>>,
    pub meta: Meta,
}

#[derive(Debug, Default, PartialEq)]
pub struct Tree {
    /// In this order, parents come before their children.
    nodes: BTreeMap<Box<[u8]>, Node>,
    ephemerals: BTreeSet<(i64, Box<[u8]>)>,
    /// With their timeouts.
    pub sessions: BTreeMap<i64, i32>,
}

/// Lets the nodes that have an ACL share it.
#[derive(Default)]
pub struct Acls(BTreeSet<Rc<[u8]>>);

impl Acls {
    pub fn share(&mut self, acl: Acl<'_>) -> Rc<[u8]> {
        self.0.get(acl.0).cloned().unwrap_or_else(|| {
            let shared = Rc::<[u8]>::from(acl.0);
            self.0.insert(shared.clone());
            shared
        })
    }

    pub fn node(&mut self, data: Raw<'_>, acl: Acl<'_>, meta: Meta) -> Node {
        Node { data: data.map(Box::from), acl: Some(self.share(acl)), meta }
    }
}

impl Tree {
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (&[u8], &Node)> {
        self.nodes.iter().map(|(path, node)| (&path[..], node))
    }

    /// The descendants of a node other than the root.
    pub fn below(&self, top: &[u8]) -> impl Iterator<Item = (&[u8], &Node)> {
        let (first, end) = ([top, b"/"].concat(), [top, &[b'/' + 1]].concat());
        let range = (Bound::Included(&first[..]), Bound::Excluded(&end[..]));
        self.nodes.range::<[u8], _>(range).map(|(path, node)| (&path[..], node))
    }

    pub fn get(&self, path: &[u8]) -> Option<&Node> {
        self.nodes.get(path)
    }

    /// The node's lifetime must stay as it is.
    pub fn get_mut(&mut self, path: &[u8]) -> Option<&mut Node> {
        self.nodes.get_mut(path)
    }

    /// Takes the place of any node at this path.
    pub fn insert(&mut self, path: &[u8], node: Node) {
        let lifetime = node.meta.lifetime;
        let old = self.nodes.insert(path.into(), node);
        self.disown(path, old);
        if let Lifetime::Ephemeral { session } = lifetime {
            self.ephemerals.insert((session, path.into()));
        }
    }

    fn disown(&mut self, path: &[u8], gone: Option<Node>) {
        if let Some(Lifetime::Ephemeral { session }) = gone.map(|node| node.meta.lifetime) {
            self.ephemerals.remove(&(session, path.into()));
        }
    }

    fn parent_mut(&mut self, path: &[u8]) -> Option<&mut Meta> {
        self.get_mut(path::split(path)?.0).map(|parent| &mut parent.meta)
    }

    pub fn replay(&mut self, txn: &Txn<'_>, acls: &mut Acls) {
        let Txn { session, zxid, time, .. } = *txn;
        for op in &txn.ops {
            match *op {
                Op::OpenSession { timeout_ms } => drop(self.sessions.insert(session, timeout_ms)),
                Op::CloseSession => self.close_session(session, zxid),
                Op::Create { path, data, acl, lifetime, parent_created } => {
                    let Some(parent) = self.parent_mut(path) else { continue };
                    let created = parent_created.unwrap_or(parent.created.wrapping_add(1));
                    if created > parent.created {
                        (parent.created, parent.pzxid) = (created, zxid);
                    }
                    self.insert(path, acls.node(data, acl, Meta::new(zxid, time, lifetime)));
                }
                Op::Delete { path } => self.delete(path, zxid),
                Op::SetData { path, data, version } => {
                    let Some(node) = self.get_mut(path) else { continue };
                    node.data = data.map(Box::from);
                    (node.meta.version, node.meta.mzxid, node.meta.mtime) = (version, zxid, time);
                }
                Op::SetAcl { path, acl, aversion } => {
                    let Some(node) = self.get_mut(path) else { continue };
                    (node.acl, node.meta.aversion) = (Some(acls.share(acl)), aversion);
                }
            }
        }
    }

    /// Any children are from later on, and replay will make them again.
    fn delete(&mut self, path: &[u8], zxid: Zxid) {
        if let Some(parent) = self.parent_mut(path) {
            parent.pzxid = parent.pzxid.max(zxid);
        }
        let old = self.nodes.remove(path);
        self.disown(path, old);
    }

    fn close_session(&mut self, session: i64, zxid: Zxid) {
        self.sessions.remove(&session);
        while let Some((_, path)) = (self.ephemerals.range((session, Box::default())..).next())
            .filter(|(owner, _)| *owner == session)
            .cloned()
        {
            self.delete(&path, zxid);
        }
    }

    /// Removes the ephemerals whose session is gone, as Apache does when it starts.
    pub fn remove_ownerless(&mut self, zxid: Zxid) {
        let owners: BTreeSet<i64> = self.ephemerals.iter().map(|&(owner, _)| owner).collect();
        for owner in owners {
            if !self.sessions.contains_key(&owner) {
                tracing::warn!("leaving out the ephemerals of session {owner:#x}, which has ended");
                self.close_session(owner, zxid);
            }
        }
    }
}
