//! Quotas. One on `/p` is a pair of ordinary nodes under `/zookeeper/quota/p`: clients write
//! the limits, and the server keeps the usage.

use std::collections::BTreeSet;

use zoosim_wire::path;

use super::{Database, QUOTA};

const LIMITS: &[u8] = b"/zookeeper_limits";
const STATS: &[u8] = b"/zookeeper_stats";

/// Nodes and bytes of data, or a change in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub count: i64,
    pub bytes: i64,
}

impl Usage {
    fn parse(text: &[u8]) -> Usage {
        Usage { count: field(text, "count").unwrap_or(0), bytes: field(text, "bytes").unwrap_or(0) }
    }

    fn plus(self, other: Usage) -> Usage {
        Usage {
            count: self.count.saturating_add(other.count),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excess {
    Soft,
    Hard,
}

/// The paths that have a limits node.
#[derive(Default)]
pub(super) struct Quotas(BTreeSet<Box<[u8]>>);

impl Quotas {
    pub fn node_added(&mut self, node: &[u8]) {
        if let Some(limited) = subject(node, LIMITS) {
            self.0.insert(limited.into());
        }
    }

    pub fn node_removed(&mut self, node: &[u8]) {
        if let Some(limited) = subject(node, LIMITS) {
            self.0.remove(limited);
        }
    }

    /// The deepest path with a quota, at or above `node`.
    fn covering<'a>(&self, node: &'a [u8]) -> Option<&'a [u8]> {
        if self.0.is_empty() {
            return None;
        }
        path::ancestors(node).find(|&above| self.0.contains(above))
    }
}

impl Database {
    /// The worst limit that this change at `node` would pass, going by applied usage.
    pub fn quota_excess(&self, node: &[u8], change: Usage) -> Option<Excess> {
        let limited = self.quotas.covering(node)?;
        let read = |name| self.tree.get(&[QUOTA, limited, name].concat())?.data();
        let (limits, total) = (read(LIMITS)?, Usage::parse(read(STATS)?).plus(change));
        let limit = |name| field(limits, name).filter(|&limit| limit >= 0);
        let judge = |change: i64, total: i64, soft, hard| {
            let (limit, excess) = match limit(hard) {
                Some(hard) => (hard, Excess::Hard),
                None => (limit(soft)?, Excess::Soft),
            };
            (change != 0 && total > limit).then_some(excess)
        };
        let count = judge(change.count, total.count, "count", "countHardLimit");
        count.max(judge(change.bytes, total.bytes, "bytes", "byteHardLimit"))
    }

    pub(super) fn charge_quota(&mut self, node: &[u8], change: Usage) {
        if let Some(limited) = self.quotas.covering(node) {
            self.rewrite_usage(limited, |usage| usage.plus(change));
        }
    }

    /// If `node` is a stats node, fills it in by counting the subtree that it is about.
    pub(super) fn start_counting(&mut self, node: &[u8]) {
        let Some(limited) = subject(node, STATS) else { return };
        let nodes = self.tree.get(limited).into_iter().flat_map(|top| self.tree.subtree(top));
        let usage = nodes
            .map(|node| node.replicated_data().unwrap_or_default().len() as i64)
            .fold(Usage::default(), |usage, bytes| usage.plus(Usage { count: 1, bytes }));
        self.rewrite_usage(limited, |_| usage);
    }

    /// In place: no version, zxid or watch tells of it.
    fn rewrite_usage(&mut self, limited: &[u8], update: impl FnOnce(Usage) -> Usage) {
        let Some(id) = self.tree.find(&[QUOTA, limited, STATS].concat()) else { return };
        let Usage { count, bytes } =
            update(Usage::parse(self.tree.node(id).data().unwrap_or_default()));
        self.images.copy_out(&self.tree, id);
        let text = format!("count={count},bytes={bytes}");
        self.tree.edit(id, |node| node.overwrite(text.as_bytes(), node.meta().version));
    }
}

/// The path that a limits or stats node is about. The root can have no quota.
fn subject<'a>(node: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    node.strip_prefix(QUOTA)?.strip_suffix(name).filter(|rest| rest.starts_with(b"/"))
}

/// Reads `name=N` from text like `count=-1,bytes=-1=;byteHardLimit=4;countHardLimit=-1`.
fn field(text: &[u8], name: &str) -> Option<i64> {
    // It is read at every write, and four numbers with their names fit in far less.
    let text = Some(text).filter(|text| text.len() <= 256)?;
    str::from_utf8(text).ok()?.split([',', ';']).find_map(|pair| {
        let mut parts = pair.split('=').map(str::trim);
        (parts.next()? == name).then(|| parts.next()?.parse().ok())?
    })
}
