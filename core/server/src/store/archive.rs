//! Reads committed transactions and snapshots back from the files, on a lane of its own.
//!
//! A frame may hold entries that a later one drops, so logs are first scanned into an index. An
//! entry is given out only once a commit mark covers it, as in recovery.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use zoosim_wire::Zxid;

use super::frame::{self, Part};
use super::manifest::{LogFile, SnapshotFile};
use super::recovery::each_block;
use super::{Damage, Store};
use crate::batch::Batch;
use crate::db::is_well_formed;
use crate::env::Env;
use crate::history::Run;
use crate::hooks::{Hooks, Mark};
use crate::io::{DiskOp, DiskOutput, DiskResult, Effect, File, Lane};

/// What all readers together keep of what was read.
const CACHE_BYTES: usize = 16 << 20;
/// How often one place may fail to be read.
const ATTEMPTS: usize = 4;

/// Why the archive has no answer.
pub enum Lack {
    /// Ask again after the next disk job of any lane, or at the archive's deadline.
    Later,
    Damaged,
}

#[derive(Clone, Copy, PartialEq)]
struct Place {
    file: File,
    offset: u64,
}

/// Frames that lie side by side, each following the one before.
struct Span {
    log: LogFile,
    offset: u64,
    len: usize,
    after: Zxid,
    /// Lowered if a later frame drops some of its entries.
    last: Zxid,
}

impl Span {
    fn place(&self) -> Place {
        Place { file: File::Log(self.log.number), offset: self.offset }
    }
}

struct Index {
    first_log: u64,
    /// Where the scan goes on, and how much it has to read there at least.
    log: u64,
    offset: u64,
    wanted: usize,
    spans: VecDeque<Span>,
    /// Entries up to here will never be dropped.
    settled: Zxid,
}

struct Cached {
    place: Place,
    batches: VecDeque<Batch>,
    /// Of the read whose memory the batches share.
    bytes: usize,
}

#[derive(Clone, Copy)]
enum Purpose {
    Scan(LogFile),
    Reload(LogFile),
    Snapshot,
    Abandoned,
}

#[derive(Default)]
pub struct Archive {
    index: Option<Index>,
    cache: VecDeque<Cached>,
    /// The last piece of a snapshot that was read.
    piece: Option<(Place, Bytes)>,
    job: Option<(Purpose, Place, usize)>,
    /// One item for each recent failure.
    failures: VecDeque<Place>,
    retry_at: Option<Duration>,
}

/// How far a snapshot has been read.
pub struct SnapshotCursor {
    file: SnapshotFile,
    offset: u64,
    /// The start of a block that the last read cut.
    carried: Vec<u8>,
}

impl SnapshotCursor {
    pub fn new(file: SnapshotFile) -> SnapshotCursor {
        SnapshotCursor { file, offset: 0, carried: Vec::new() }
    }

    pub fn is_done(&self) -> bool {
        self.offset >= self.file.len
    }
}

impl Store {
    /// The states on disk that the logs go on from, oldest first. `None` is the empty tree.
    pub fn starts(&self) -> impl Iterator<Item = (Zxid, Option<SnapshotFile>)> {
        self.stored.starts.iter().map(|&start| (start.map_or(Zxid::ZERO, |file| file.zxid), start))
    }
}

impl Archive {
    /// Forgets all that it has read.
    pub fn clear(&mut self) {
        let job = self.job.map(|(_, place, len)| (Purpose::Abandoned, place, len));
        *self = Archive { job, ..Archive::default() };
    }

    pub fn deadline(&self) -> Duration {
        self.retry_at.unwrap_or(Duration::MAX)
    }

    /// Whether the pause after a failure has just ended.
    pub fn resume(&mut self, now: Duration) -> bool {
        self.retry_at.take_if(|at| *at <= now).is_some()
    }

    /// A run that holds the transaction after `since`, which must lie at or after the oldest
    /// start and before `committed`.
    pub fn after<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        store: &Store,
        committed: Zxid,
        since: Zxid,
    ) -> Result<Run<'_>, Lack> {
        let logs = &store.stored.logs;
        let Some(needed) = logs.get(store.stored.first_log_after(since)) else {
            return Err(if store.is_drained() { Lack::Damaged } else { Lack::Later });
        };
        let serves =
            |index: &Index| index.first_log <= needed.number && logs[0].number <= index.log;
        if !self.index.as_ref().is_some_and(serves) {
            if self.job.is_some() {
                return Err(Lack::Later);
            }
            let (log, spans, settled) = (needed.number, VecDeque::new(), Zxid::ZERO);
            self.index = Some(Index { first_log: log, log, offset: 0, wanted: 0, spans, settled });
        }
        let index = self.index.as_mut().expect("just made");
        while index.spans.pop_front_if(|span| span.log.number < logs[0].number).is_some() {}

        if index.settled <= since || index.spans.back().is_none_or(|span| span.last <= since) {
            match index.unscanned(logs) {
                Some(log) => {
                    let place = Place { file: File::Log(log.number), offset: index.offset };
                    let len = index.wanted.max(read_size(env));
                    let len = len.min((log.end - place.offset) as usize);
                    return Err(self.read(env, Purpose::Scan(log), place, len));
                }
                // With nothing queued, the files agree with the history in memory.
                None if store.is_drained() => index.settled = committed,
                None => return Err(Lack::Later),
            }
        }
        let next = index.spans.partition_point(|span| span.last <= since);
        let span = index.spans.get(next).filter(|span| span.after <= since);
        let span = span.ok_or(Lack::Damaged)?;
        let (base, last) = (span.after, span.last.min(index.settled).min(committed));
        let (log, place, len) = (span.log, span.place(), span.len);
        match self.cache.iter().rposition(|cached| cached.place == place) {
            Some(found) => Ok(Run { base, batches: &self.cache[found].batches, last }),
            None => Err(self.read(env, Purpose::Reload(log), place, len)),
        }
    }

    /// Hands `take` the next few slices of a snapshot's image, and says how many bytes it read.
    pub fn snapshot<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        cursor: &mut SnapshotCursor,
        take: impl FnMut(&[u8]) -> bool,
    ) -> Result<usize, Lack> {
        let place = Place { file: File::Snapshot(cursor.file.number), offset: cursor.offset };
        let Some((_, bytes)) = self.piece.take_if(|(read_at, _)| *read_at == place) else {
            let len = read_size(env).min((cursor.file.len - cursor.offset) as usize);
            return Err(self.read(env, Purpose::Snapshot, place, len));
        };
        cursor.offset += bytes.len() as u64;
        cursor.carried.extend_from_slice(&bytes);
        let used = each_block(&cursor.carried, take).ok_or(Lack::Damaged)?;
        cursor.carried.drain(..used);
        if cursor.is_done() && !cursor.carried.is_empty() {
            return Err(Lack::Damaged);
        }
        Ok(bytes.len())
    }

    /// Starts a read if the lane is free.
    fn read<H>(&mut self, env: &mut Env<H>, purpose: Purpose, place: Place, len: usize) -> Lack {
        if self.failures.iter().filter(|&&failed| failed == place).count() >= ATTEMPTS {
            return Lack::Damaged;
        }
        if self.job.is_none() && self.retry_at.is_none() {
            self.job = Some((purpose, place, len));
            let ops = vec![DiskOp::Read { file: place.file, offset: place.offset, len }];
            env.net.emit(Effect::Disk { lane: Lane::Feed, ops });
        }
        Lack::Later
    }

    pub fn job_finished<H: Hooks>(&mut self, env: &Env<H>, result: DiskResult) {
        let (purpose, place, len) = self.job.take().expect("a job was started");
        let taken = match result {
            _ if matches!(purpose, Purpose::Abandoned) => return,
            Ok(DiskOutput::Data(bytes)) if bytes.len() == len => {
                self.take_in(env, purpose, place, bytes).map_err(|damage| damage.to_string())
            }
            Ok(_) => Err(format!("{} is cut short", place.file)),
            Err(error) => Err(error.to_string()),
        };
        let Err(cause) = taken else { return self.failures.retain(|&failed| failed != place) };
        // The usual cause is a purge, after which nobody asks for this place again.
        tracing::info!("a read for the feed failed: {cause}");
        self.failures.truncate(16 * ATTEMPTS);
        self.failures.push_front(place);
        self.retry_at = Some(env.now.steady + env.config.tick / 32);
    }

    fn take_in<H: Hooks>(
        &mut self,
        env: &Env<H>,
        purpose: Purpose,
        place: Place,
        bytes: Bytes,
    ) -> Result<(), Damage> {
        let (Purpose::Scan(log) | Purpose::Reload(log)) = purpose else {
            self.piece = Some((place, bytes));
            return Ok(());
        };
        let Part { frames, len, wanted } = frame::read_part(&log, place.offset, &bytes)?;
        // Recovery has not looked at the logs before the newest snapshot.
        let mut records = frames.iter().flat_map(|frame| &frame.batch).flat_map(Batch::records);
        if !records.all(|record| is_well_formed(record.body)) {
            return Err(Damage::new(place.file, place.offset, "a transaction is malformed"));
        }
        if let (Purpose::Scan(_), Some(index)) = (purpose, &mut self.index) {
            (index.offset, index.wanted) = (place.offset + len as u64, wanted);
            let Some(first) = frames.first() else { return Ok(()) };
            let (after, mut last) = (first.after, first.after);
            if index.truncate(after) {
                env.hooks.mark(Mark::FeedPastTrunc);
            }
            for frame in &frames {
                last = frame.batch.as_ref().map_or(last, Batch::last);
                index.settled = index.settled.max(frame.committed.min(last));
            }
            if last > after {
                index.spans.push_back(Span { log, offset: place.offset, len, after, last });
            }
        }
        let batches = frames.into_iter().filter_map(|frame| frame.batch).collect();
        let mut held: usize = self.cache.iter().map(|cached| cached.bytes).sum();
        let limit = CACHE_BYTES.min(64 * read_size(env));
        while let Some(old) = self.cache.pop_front_if(|_| held > limit) {
            held -= old.bytes;
        }
        self.cache.push_back(Cached { place, batches, bytes: bytes.len().max(read_size(env)) });
        Ok(())
    }
}

impl Index {
    /// Moves on to the first log that has durable frames left to scan.
    fn unscanned(&mut self, logs: &[LogFile]) -> Option<LogFile> {
        for log in logs {
            if log.number > self.log {
                (self.log, self.offset, self.wanted) = (log.number, 0, 0);
            }
            if log.number == self.log && self.offset < log.end {
                return Some(*log);
            }
        }
        None
    }

    /// Drops the entries after `zxid`, and tells whether there were any.
    fn truncate(&mut self, zxid: Zxid) -> bool {
        let any = self.spans.back().is_some_and(|span| span.last > zxid);
        while self.spans.pop_back_if(|span| span.after >= zxid).is_some() {}
        if let Some(span) = self.spans.back_mut() {
            span.last = span.last.min(zxid);
        }
        any
    }
}

/// No more is checked at a time than a snapshot writes at a time.
fn read_size<H>(env: &Env<H>) -> usize {
    env.config.limits.snapshot_slice.max(frame::SECTOR)
}
