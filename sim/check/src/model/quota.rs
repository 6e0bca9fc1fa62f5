//! Quotas. The limits of `/p` are the data of `/zookeeper/quota/p/zookeeper_limits`, and the server
//! keeps its usage in the `zookeeper_stats` beside that.
//!
//! A leader tests a write against the usage that it has applied, not against writes in flight. So
//! the model insists on an outcome only when nothing relevant can have been in flight.

use zoosim_wire::{Blob, Container, ErrorCode};

use super::write::remember;
use super::{Asker, Model, Node, PathId, ROOT};

const PREFIX: &[u8] = b"/zookeeper/quota";
const LIMITS: &[u8] = b"zookeeper_limits";
const USAGE: &[u8] = b"zookeeper_stats";

/// The value of `key` in a text such as `count=-1,bytes=-1=;countHardLimit=2`, unless negative.
fn limit(text: &Blob, key: &str) -> Option<i64> {
    let value = text.text()?.split([',', ';']).find_map(|part| part.strip_prefix(key))?;
    value.strip_prefix('=')?.parse().ok().filter(|&limit| limit >= 0)
}

impl<'h> Model<'h> {
    fn is_quota_file(&self, path: PathId, name: &[u8]) -> bool {
        self.paths.name(path) == name && self.paths.lineage(path).any(|id| id == self.quota_root)
    }

    pub(super) fn is_usage_node(&self, path: PathId) -> bool {
        self.is_quota_file(path, USAGE)
    }

    /// The path of the subtree that a limits or usage node is about.
    fn subject(&self, file: PathId) -> Option<Vec<u8>> {
        Some(self.paths.text(self.paths.parent(file)?).split_off(PREFIX.len()))
    }

    pub(super) fn note_quota(&mut self, created: PathId) {
        if self.is_quota_file(created, LIMITS)
            && let Some(subject) = self.subject(created)
        {
            remember(&mut self.quotas, self.paths.id(&subject));
        }
    }

    fn quota_file(&self, subject: PathId, name: &[u8]) -> Option<Node<'h>> {
        let path = [PREFIX, &self.paths.text(subject), b"/", name].concat();
        self.find(&path).ok().map(|(_, node)| node)
    }

    /// Nodes and bytes, if the quota was set up in the usual way: the limits first, the usage node
    /// left alone, and never another quota above or below.
    fn usage(&self, subject: PathId) -> Option<(i64, i64)> {
        let (limits, usage) = (self.quota_file(subject, LIMITS)?, self.quota_file(subject, USAGE)?);
        let below = |low, high| self.paths.lineage(low).skip(1).any(|id| id == high);
        let nested =
            self.quotas.iter().any(|&other| below(other, subject) || below(subject, other));
        let usual = limits.czxid < usage.czxid && usage.version == 0 && !nested && subject != ROOT;
        (usual && self.complete)
            .then(|| self.slot(subject).map_or((0, 0), |slot| (slot.count, slot.bytes)))
    }

    pub(super) fn usage_text(&self, usage_node: PathId) -> Option<Blob> {
        let (count, bytes) = self.usage(self.paths.find(&self.subject(usage_node)?)?)?;
        Some(format!("count={count},bytes={bytes}").into())
    }

    /// Tests a write at `path` that adds so many nodes and bytes.
    pub(super) fn check_quota(
        &self,
        asker: Asker,
        path: PathId,
        nodes: i64,
        bytes: i64,
    ) -> Result<(), ErrorCode> {
        if !self.settings.enforce_quota {
            return Ok(());
        }
        let claimed = asker.refused == Some(ErrorCode::QuotaExceeded);
        let Some(subject) = self.paths.lineage(path).find(|id| self.quotas.contains(id)) else {
            return if claimed && !self.complete { Err(ErrorCode::QuotaExceeded) } else { Ok(()) };
        };
        let at_rest = |id| self.slot(id).is_none_or(|slot| Some(slot.changed) <= asker.applied);
        let exceeded = match (self.usage(subject), self.quota_file(subject, LIMITS)) {
            (Some(used), Some(limits))
                if bytes >= 0 && at_rest(subject) && at_rest(self.quota_root) =>
            {
                let over = |key, used, more| {
                    more > 0 && limit(limits.data, key).is_some_and(|most| used + more > most)
                };
                over("countHardLimit", used.0, nodes) || over("byteHardLimit", used.1, bytes)
            }
            _ => claimed,
        };
        if exceeded { Err(ErrorCode::QuotaExceeded) } else { Ok(()) }
    }
}
