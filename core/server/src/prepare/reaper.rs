//! Removes containers that have been emptied, and TTL nodes that have run out.

use std::time::Duration;

use super::pending::{Outline, Pending};
use super::propose;
use super::writer::Writer;
use crate::batch::BatchBuilder;
use crate::db::{Action, Database, Lifetime, NodeId, Source, Steps, Txn};
use crate::env::Env;
use crate::hooks::{Cause, Hooks, Mark};

/// A pass looks at this many nodes, then pauses, so that it holds up no client.
const STRIDE: usize = 1000;
const PAUSE: Duration = Duration::from_millis(1);

pub struct Reaper {
    due: Duration,
    /// Where the pass goes on.
    cursor: NodeId,
}

impl Reaper {
    pub fn new<H>(env: &Env<H>) -> Reaper {
        Reaper { due: env.now.steady + env.config.reap_interval.max(PAUSE), cursor: NodeId::FIRST }
    }

    pub fn deadline(&self) -> Duration {
        self.due
    }

    pub fn tick<H: Hooks>(
        &mut self,
        env: &Env<H>,
        db: &Database,
        pending: &mut Pending,
        batch: &mut BatchBuilder,
    ) {
        if env.now.steady < self.due {
            return;
        }
        let (tree, time) = (db.tree(), env.now.wall_ms);
        for (seen, id) in tree.expiring_from(self.cursor).enumerate() {
            if seen == STRIDE || batch.is_exhausted() {
                *self = Reaper { due: env.now.steady + PAUSE, cursor: id };
                return;
            }
            let path = &tree.path(tree.node(id));
            let Some(kind) = pending.get(tree, path).and_then(|node| spent(&node, time)) else {
                continue;
            };
            env.hooks.mark(kind);
            let zxid = batch.next_zxid();
            let cause = Cause::Reap { path: str::from_utf8(path).expect("a valid path") };
            propose(&env.hooks, batch, cause, |out| {
                let action = Action::Write(Steps::NONE);
                Txn { source: Source::default(), time, action }.encode(out);
                Writer { db, pending, zxid, out }.remove(path);
            });
        }
        *self = Reaper::new(env);
    }
}

/// Why the node should go, if it should.
fn spent(node: &Outline, now_ms: i64) -> Option<Mark> {
    match node.lifetime {
        _ if node.children > 0 => None,
        Lifetime::Container if node.created != 0 => Some(Mark::ContainerReaped),
        Lifetime::Ttl { ms } if now_ms.saturating_sub(node.mtime) > ms => Some(Mark::TtlReaped),
        _ => None,
    }
}
