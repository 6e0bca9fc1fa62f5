//! Rebuilds Apache's tree from the newest whole snapshot and the logs after it.
//!
//! Where Apache would log a warning and serve what it has, this refuses.

use zoosim_server::transfer::{CONFIG, SYSTEM_NODES, follows, system_node};
use zoosim_wire::Zxid;

use crate::log::{self, Ending};
use crate::snapshot::{self, Snapshot};
use crate::tree::{Acls, Node, Tree};
use crate::{Name, Refusal, refuse};

/// Gives a file's content, or an error that names the file.
pub type ReadFile<'a> = &'a dyn Fn(Name) -> Result<Vec<u8>, Refusal>;

pub struct Loaded {
    pub tree: Tree,
    pub last: Zxid,
    /// What Apache recorded for the tree at `last`.
    pub digest: Option<i64>,
    acls: Acls,
    /// The transactions after which snapshots are named. A leader's snapshot leaves a hole in the
    /// log, and if that ends an epoch, only these tell of it.
    named: Vec<Zxid>,
}

/// `names` are in order.
pub fn load(names: &[Name], read: ReadFile<'_>) -> Result<Loaded, Refusal> {
    let logs: Vec<Zxid> = names.iter().filter(|n| n.is_log()).filter_map(|n| n.zxid()).collect();
    let mut acls = Acls::default();
    let (start, Snapshot { tree, digest }) = match newest_snapshot(names, read, &mut acls)? {
        Some(found) => found,
        // Before 3.5, a server wrote no snapshot until it had logged much.
        None if logs.first().is_some_and(|first| first.counter() == 1 && first.epoch() <= 1) => {
            (Zxid::ZERO, Snapshot { tree: Tree::default(), digest: None })
        }
        None => refuse!("no snapshot is whole, and no log begins with the first transaction"),
    };
    let snapshots = names.iter().filter(|name| !name.is_log()).filter_map(|name| name.zxid());
    // The start of an epoch is no transaction.
    let named = snapshots.clone().filter(|zxid| zxid.counter() > 0).collect();
    let mut loaded = Loaded { tree, last: start, digest: None, acls, named };
    loaded.add_system_nodes();
    // The newest transaction of which some file shows a trace.
    let shown = (loaded.tree.nodes())
        .flat_map(|(path, Node { meta, .. })| {
            // The config node's mzxid comes from the dynamic file.
            [meta.czxid, meta.pzxid, if path == CONFIG { Zxid::ZERO } else { meta.mzxid }]
        })
        .chain(snapshots)
        .chain(digest.map(|(zxid, _)| zxid))
        .fold(Zxid::ZERO, Zxid::max);

    let needed = logs.iter().rposition(|first| first.0 - 1 <= start.0).unwrap_or(0);
    for &first in &logs[needed..] {
        loaded.replay(first, &read(Name::Log(first))?)?;
    }
    let last = loaded.last;
    if shown > last {
        refuse!("a snapshot reaches {shown}, but the logs end at {last}: a log is missing or cut");
    }
    let from_snapshot = digest.filter(|&(zxid, _)| zxid == last && zxid == start);
    loaded.digest = loaded.digest.or(from_snapshot.map(|(_, digest)| digest));
    Ok(loaded)
}

fn newest_snapshot(
    names: &[Name],
    read: ReadFile<'_>,
    acls: &mut Acls,
) -> Result<Option<(Zxid, Snapshot)>, Refusal> {
    for &name in names.iter().rev() {
        let Name::Snapshot(zxid, compression) = name else { continue };
        match compression.unpack(read(name)?).and_then(|bytes| snapshot::read(&bytes, acls)) {
            Ok(snapshot) => return Ok(Some((zxid, snapshot))),
            Err(_) => tracing::warn!("{name} is unfinished or damaged; trying an older state"),
        }
    }
    Ok(None)
}

impl Loaded {
    /// Snapshots from before 3.5 have no config node.
    fn add_system_nodes(&mut self) {
        for path in SYSTEM_NODES {
            if self.tree.get(path).is_none() {
                let (acl, meta) = system_node(path);
                self.tree.insert(path, self.acls.node(Some(b""), acl, meta));
            }
        }
    }

    fn has_gap_before(&self, next: Zxid) -> bool {
        let is_skipped = |&zxid: &Zxid| self.last < zxid && zxid < next;
        let skips_one = next.epoch() > self.last.epoch() && self.named.iter().any(is_skipped);
        skips_one || (next > self.last && !follows(self.last, next))
    }

    fn replay(&mut self, first: Zxid, bytes: &[u8]) -> Result<(), Refusal> {
        let name = Name::Log(first);
        // Even a log that is still empty tells by its name what came before it.
        let mut after_gap = self.has_gap_before(first).then_some(first);
        let ending = log::read(bytes, |txn| {
            // A log may begin before the snapshot, and a follower may log a transaction twice.
            if txn.zxid <= self.last {
                return true;
            }
            if self.has_gap_before(txn.zxid) {
                after_gap = Some(txn.zxid);
                return false;
            }
            self.tree.replay(&txn, &mut self.acls);
            self.digest = txn.digest.or(self.digest.filter(|_| txn.ops.is_empty()));
            self.last = txn.zxid;
            true
        });
        let last = self.last;
        match (ending, after_gap) {
            (Err(damage), _) => refuse!("{name} {damage}"),
            (_, Some(next)) => {
                refuse!("the transactions between {last} and {next}, in {name}, are missing")
            }
            (Ok(Ending::Torn), None) => {
                tracing::warn!("{name} ends in an unfinished entry after {last}; leaving it out");
            }
            (Ok(Ending::Whole), None) => {}
        }
        Ok(())
    }
}
