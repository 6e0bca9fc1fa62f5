//! Builds a database from the slices of an image.

use std::sync::Arc;

use zoosim_wire::{Container, Malformed, Reader, path};

use super::image::Item;
use super::{Database, NodeId, ROOT, SYSTEM_NODES};
use crate::env::Env;
use crate::hooks::Hooks;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Fresh,
    Started,
    Ended,
}

pub struct Loader {
    db: Database,
    progress: Progress,
    /// Nodes that came before their parents.
    orphans: Vec<NodeId>,
}

impl Loader {
    pub fn new<H: Hooks>(env: &mut Env<H>) -> Loader {
        Loader { db: Database::without_nodes(env), progress: Progress::Fresh, orphans: Vec::new() }
    }

    pub fn feed(&mut self, slice: &[u8]) -> Result<(), Malformed> {
        let mut reader = Reader::new(slice);
        while !reader.is_empty() {
            self.add(Item::decode(&mut reader)?)?;
        }
        Ok(())
    }

    pub fn finish<H: Hooks>(self, env: &mut Env<H>) -> Result<Database, Malformed> {
        let Loader { mut db, progress, orphans } = self;
        if progress != Progress::Ended || SYSTEM_NODES.iter().any(|p| db.tree.find(p).is_none()) {
            return Err(Malformed);
        }
        for id in orphans {
            db.tree.adopt(db.parent_of(&db.tree.path(db.tree.node(id))).ok_or(Malformed)?, id);
        }
        db.show_own_membership(&env.config);
        Ok(db)
    }

    fn add(&mut self, item: Item<'_>) -> Result<(), Malformed> {
        let db = &mut self.db;
        match (self.progress, item) {
            (Progress::Fresh, Item::Start { zxid, membership }) => {
                db.zxid = zxid;
                if membership.is_some() {
                    let parsed = membership.text().and_then(|text| text.parse().ok());
                    db.membership = Some(Arc::new(parsed.ok_or(Malformed)?));
                }
                self.progress = Progress::Started;
            }
            (Progress::Started, Item::Session { id, session }) => db.set_session(id, Some(session)),
            (Progress::Started, Item::Node { path, data, acl, meta }) => {
                path::validate(path).map_err(|_| Malformed)?;
                let parent = db.parent_of(path);
                let id = db.tree.insert(path, parent, data, acl, meta).ok_or(Malformed)?;
                db.quotas.node_added(path);
                self.orphans.extend((parent.is_none() && path != ROOT).then_some(id));
            }
            (Progress::Started, Item::End { nodes }) if nodes == db.tree.node_count() as i64 => {
                self.progress = Progress::Ended;
            }
            _ => return Err(Malformed),
        }
        Ok(())
    }
}
