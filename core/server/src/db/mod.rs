//! The replicated state: the tree, the sessions and the membership. It holds only what is
//! committed, and changes only by transactions.

mod acl_table;
mod apply;
mod image;
mod index;
mod loader;
mod node;
mod quota;
mod slab;
#[cfg(test)]
mod tests;
mod tree;
mod txn;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

pub use acl_table::AclId;
pub use apply::Change;
pub use image::{ImageId, Item};
pub use loader::Loader;
pub use node::{Lifetime, Meta, Node};
pub use quota::{Excess, Usage};
use rand::Rng;
pub use slab::NodeId;
pub use tree::{Path, Tree};
pub use txn::{Action, Password, Route, Source, Step, Steps, Txn};

use zoosim_wire::{Zxid, path};

use self::image::Images;
use self::quota::Quotas;
use crate::access::Acl;
use crate::batch::Record;
use crate::config::{Config, Membership};
use crate::env::Env;
use crate::hooks::Hooks;

pub const ROOT: &[u8] = b"/";
pub const CONFIG: &[u8] = b"/zookeeper/config";
pub const QUOTA: &[u8] = b"/zookeeper/quota";
/// They always exist. Parents come first.
pub const SYSTEM_NODES: [&[u8]; 4] = [ROOT, b"/zookeeper", QUOTA, CONFIG];

/// How one of the [`SYSTEM_NODES`] starts out.
pub fn system_node(path: &[u8]) -> (Acl<'static>, Meta) {
    let (acl, aversion) = if path == CONFIG { (Acl::READ_ONLY, -1) } else { (Acl::OPEN, 0) };
    (acl, Meta { aversion, ..Meta::default() })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Session {
    pub timeout_ms: i32,
    pub password: Password,
}

pub struct Database {
    zxid: Zxid,
    tree: Tree,
    sessions: BTreeMap<i64, Session>,
    /// The sum of the sessions' digests.
    sessions_digest: u64,
    membership: Option<Arc<Membership>>,
    quotas: Quotas,
    images: Images,
}

impl Database {
    /// The state before any transaction.
    pub fn new<H: Hooks>(env: &mut Env<H>) -> Database {
        let mut db = Database::without_nodes(env);
        for path in SYSTEM_NODES {
            let (acl, meta) = system_node(path);
            db.tree.insert(path, db.parent_of(path), Some(b""), acl, meta).expect("distinct paths");
        }
        db.show_own_membership(&env.config);
        db
    }

    fn without_nodes<H: Hooks>(env: &mut Env<H>) -> Database {
        Database {
            zxid: Zxid::ZERO,
            tree: Tree::new(env.rng.next_u64(), H::OBSERVED),
            sessions: BTreeMap::new(),
            sessions_digest: 0,
            membership: None,
            quotas: Quotas::default(),
            images: Images::default(),
        }
    }

    /// That of the last transaction applied.
    pub fn zxid(&self) -> Zxid {
        self.zxid
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn sessions(&self) -> &BTreeMap<i64, Session> {
        &self.sessions
    }

    /// The last one that a transaction set.
    pub fn membership(&self) -> Option<&Arc<Membership>> {
        self.membership.as_ref()
    }

    /// Equal on servers whose replicated state is equal. Unless the hooks are observed, this
    /// reads the whole tree.
    pub fn state_digest(&self) -> u64 {
        // A membership's text is the data of a node.
        let version = self.membership.as_ref().map(|membership| membership.version);
        digest_of((self.tree.digest(), self.sessions_digest, version))
    }

    fn parent_of(&self, path: &[u8]) -> Option<NodeId> {
        self.tree.find(path::split(path).filter(|_| path != ROOT)?.0)
    }

    fn set_session(&mut self, id: i64, session: Option<Session>) {
        let old = match session {
            Some(session) => self.sessions.insert(id, session),
            None => self.sessions.remove(&id),
        };
        let digest = |session: Option<Session>| session.map_or(0, |s| digest_of((id, s)));
        self.sessions_digest =
            self.sessions_digest.wrapping_add(digest(session)).wrapping_sub(digest(old));
    }

    /// Until a transaction sets it, the config node shows the membership in this server's file.
    fn show_own_membership(&mut self, config: &Config) {
        let id = self.tree.find(CONFIG).expect("a system node");
        if !self.tree.node(id).is_replicated() {
            let text = config.membership.as_ref().map(Membership::to_string).unwrap_or_default();
            let version = if config.membership.is_some() { -1 } else { 0 };
            self.tree.edit(id, |node| node.overwrite(text.as_bytes(), version));
        }
    }
}

/// The membership that this transaction sets, if it sets one.
pub fn membership_in(record: Record<'_>) -> Option<Membership> {
    if !Txn::sets_membership(record.body) {
        return None;
    }
    let Action::Membership(text) = Txn::decode(record.body).ok()?.action else { return None };
    text.parse().ok()
}

/// Whether these bytes have the layout of a transaction.
pub fn is_well_formed(body: &[u8]) -> bool {
    Txn::decode(body).is_ok_and(|txn| match txn.action {
        Action::Membership(text) => text.parse::<Membership>().is_ok(),
        _ => txn.steps().all(|step| step.is_ok()),
    })
}

fn digest_of(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
