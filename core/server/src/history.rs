//! The end of the log, in memory: recent commits to serve a DIFF from, and the tail that is
//! logged but not known to be committed.

use std::collections::VecDeque;
use std::sync::Arc;

use zoosim_wire::Zxid;

use crate::batch::{Batch, Record};
use crate::config::Membership;
use crate::db::membership_in;

#[derive(Default)]
pub struct History {
    /// What comes just before `recent`.
    base: Zxid,
    recent: VecDeque<Batch>,
    recent_bytes: usize,
    committed: Zxid,
    tail: VecDeque<Batch>,
    tail_bytes: usize,
    appended_bytes: usize,
    /// The memberships that the tail sets, oldest first.
    memberships: Vec<Arc<Membership>>,
}

/// Committed transactions with no gap between them.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// What comes just before the first batch.
    pub base: Zxid,
    pub batches: &'a VecDeque<Batch>,
    /// Records beyond this are no part of it.
    pub last: Zxid,
}

impl<'a> Run<'a> {
    /// The last zxid that is not beyond `zxid`, and the records after that.
    pub fn after(self, zxid: Zxid) -> (Zxid, impl Iterator<Item = Record<'a>>) {
        let first = self.batches.partition_point(|batch| batch.last() <= zxid);
        let mut previous = first.checked_sub(1).map_or(self.base, |n| self.batches[n].last());
        let records = self.batches.range(first..).flat_map(Batch::records);
        let mut records = records.take_while(move |record| record.zxid <= self.last).peekable();
        while let Some(record) = records.next_if(|record| record.zxid <= zxid) {
            previous = record.zxid;
        }
        (previous, records)
    }
}

impl History {
    /// The history of a server whose tree is at `zxid` and which holds nothing else.
    pub fn starting_at(zxid: Zxid) -> History {
        History { base: zxid, committed: zxid, ..History::default() }
    }

    /// What comes just before all that memory holds.
    pub fn base(&self) -> Zxid {
        self.base
    }

    pub fn committed(&self) -> Zxid {
        self.committed
    }

    pub fn last(&self) -> Zxid {
        self.tail.back().map_or(self.committed, Batch::last)
    }

    /// The commits that memory holds.
    pub fn recent(&self) -> Run<'_> {
        Run { base: self.base, batches: &self.recent, last: self.committed }
    }

    pub fn tail_bytes(&self) -> usize {
        self.tail_bytes
    }

    /// A running total, to measure traffic by.
    pub fn appended_bytes(&self) -> usize {
        self.appended_bytes
    }

    pub fn memberships(&self) -> &[Arc<Membership>] {
        &self.memberships
    }

    pub fn append(&mut self, batch: Batch) {
        assert!(batch.first() > self.last(), "{} was logged after {}", batch.first(), self.last());
        self.memberships.extend(batch.records().filter_map(membership_in).map(Arc::new));
        self.tail_bytes += batch.bytes().len();
        self.appended_bytes += batch.bytes().len();
        self.tail.push_back(batch);
    }

    /// Drops the uncommitted entries after `zxid`.
    pub fn truncate(&mut self, zxid: Zxid) {
        while let Some(batch) = self.tail.pop_back_if(|batch| batch.last() > zxid) {
            let (kept, dropped) = batch.split(zxid);
            self.tail_bytes -= dropped.map_or(0, |batch| batch.bytes().len());
            self.tail.extend(kept);
        }
        self.memberships.retain(|membership| membership.version <= zxid);
    }

    /// Takes the next uncommitted entries, none of them beyond `zxid`, as committed.
    pub fn commit_next(&mut self, zxid: Zxid) -> Option<Batch> {
        let (batch, rest) = self.tail.pop_front()?.split(zxid);
        if let Some(rest) = rest {
            self.tail.push_front(rest);
        }
        let batch = batch?;
        self.tail_bytes -= batch.bytes().len();
        self.committed = batch.last();
        self.memberships.retain(|membership| membership.version > batch.last());
        Some(batch)
    }

    /// Keeps committed entries for a DIFF, and forgets the oldest beyond `limit` bytes.
    pub fn remember(&mut self, batch: Batch, limit: usize) {
        self.recent_bytes += batch.bytes().len();
        self.recent.push_back(batch);
        while let Some(old) = self.recent.pop_front_if(|_| self.recent_bytes > limit) {
            self.recent_bytes -= old.bytes().len();
            self.base = old.last();
        }
    }

    /// The last zxid of this history that is not beyond `zxid`, if memory reaches back so far.
    pub fn floor(&self, zxid: Zxid) -> Option<Zxid> {
        let mut floor = (self.base <= zxid).then_some(self.base)?;
        for batch in self.recent.iter().chain(&self.tail) {
            if batch.last() > zxid {
                let earlier = batch.records().take_while(|record| record.zxid <= zxid);
                return Some(earlier.last().map_or(floor, |record| record.zxid));
            }
            floor = batch.last();
        }
        Some(floor)
    }

    /// All that memory holds after `zxid`.
    pub fn after(&self, zxid: Zxid) -> impl Iterator<Item = Batch> {
        let later = self.recent.iter().chain(&self.tail).skip_while(move |b| b.last() <= zxid);
        later.filter_map(move |batch| batch.clone().split(zxid).1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::tests::batch;

    /// Epoch 1 has three entries, the first two committed, and epoch 3 has two.
    fn history(limit: usize) -> History {
        let mut history = History::default();
        history.append(batch(1, 3));
        history.append(batch(3, 2));
        let committed = history.commit_next(Zxid::new(1, 2)).unwrap();
        history.remember(committed, limit);
        history
    }

    #[test]
    fn floor_finds_where_a_follower_left_the_history() {
        let history = history(1000);
        assert_eq!(history.floor(Zxid::ZERO), Some(Zxid::ZERO));
        assert_eq!(history.floor(Zxid::new(1, 1)), Some(Zxid::new(1, 1)));
        assert_eq!(history.floor(Zxid::new(1, 9)), Some(Zxid::new(1, 3)));
        assert_eq!(history.floor(Zxid::new(3, 7)), Some(Zxid::new(3, 2)));
    }

    #[test]
    fn floor_gives_up_behind_what_is_remembered() {
        let history = history(0);
        assert_eq!(history.floor(Zxid::new(1, 1)), None);
        assert_eq!(history.floor(Zxid::new(1, 2)), Some(Zxid::new(1, 2)));
    }

    #[test]
    fn truncation_spares_what_is_committed() {
        let mut history = history(1000);
        history.truncate(Zxid::new(3, 1));
        assert_eq!(history.last(), Zxid::new(3, 1));
        history.truncate(Zxid::new(1, 1));
        assert_eq!((history.last(), history.tail_bytes()), (Zxid::new(1, 2), 0));
    }

    #[test]
    fn a_diff_starts_inside_a_batch() {
        let diff: Vec<_> = history(1000).after(Zxid::new(1, 1)).map(|b| b.first()).collect();
        assert_eq!(diff, [Zxid::new(1, 2), Zxid::new(1, 3), Zxid::new(3, 1)]);
    }
}
