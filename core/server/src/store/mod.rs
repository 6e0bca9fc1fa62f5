//! What a server keeps on disk: a manifest, log files and snapshots.
//!
//! Everything that a role may wait for goes through one queue and reaches the disk in order.
//! Entries that arrive during one sync share the next, with no timer. This file fills the queue, and
//! [`jobs`] works it off.

mod archive;
mod background;
mod block;
mod frame;
mod jobs;
mod lane;
mod manifest;
mod recovery;
mod seeding;

use std::collections::VecDeque;
use std::time::Duration;

use zoosim_wire::Zxid;

pub use archive::{Archive, Lack, SnapshotCursor};
use background::Background;
pub use lane::LogLane;
use manifest::Manifest;
pub use manifest::{Epochs, SnapshotFile};
pub use recovery::{Audit, Progress, Recovery, audit};
pub use seeding::Seeding;

use crate::batch::Batch;
use crate::db::Database;
use crate::hooks::Standing;
use crate::io::{DiskOp, File};

/// Queued entries beyond this go into a frame of their own.
const FRAME_BYTES: usize = 4 << 20;
/// The queue holds so much before those who fill it must wait.
const QUEUE_BYTES: usize = 64 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{file} is damaged at byte {offset}: {what}")]
pub struct Damage {
    file: File,
    offset: u64,
    what: &'static str,
}

impl Damage {
    fn new(file: File, offset: u64, what: &'static str) -> Damage {
        Damage { file, offset, what }
    }
}

/// A place in the queue.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Ticket(u64);

enum Task {
    Log(Entries),
    Epochs(Epochs),
    /// Part of the leader's snapshot.
    Slices {
        file: File,
        ops: Vec<DiskOp>,
        bytes: usize,
    },
    Remove(File),
    /// The leader's snapshot takes the place of all else.
    Install(SnapshotFile),
    /// A snapshot of our own is durable.
    Publish(SnapshotFile),
}

struct Entries {
    after: Zxid,
    last: Zxid,
    committed: Zxid,
    batches: Vec<Batch>,
    bytes: usize,
    /// A log has been made to fit it. If it grew meanwhile it would need another, for ever.
    closed: bool,
}

pub struct Store {
    /// As of the job that is running.
    manifest: Manifest,
    /// As of the last job that finished.
    stored: Manifest,
    lane: LogLane,
    queue: VecDeque<Task>,
    /// `None` while the job only makes a new log for the next task.
    running: Option<Task>,
    running_since: Duration,
    issued: u64,
    finished: u64,
    queued_bytes: usize,
    /// Where the log will end when the queue is empty, and where it ends on disk.
    last: Zxid,
    durable: Zxid,
    /// How much of the last log has been written, if only with zeros.
    runway_end: u64,
    next_number: u64,
    background: Background,
}

impl Default for Store {
    fn default() -> Store {
        Store::new(Manifest::empty(Standing::Blank), &[], Zxid::ZERO)
    }
}

impl Store {
    fn new(manifest: Manifest, listing: &[(File, u64)], last: Zxid) -> Store {
        let numbers = listing.iter().copied().chain(manifest.files()).map(|(file, _)| match file {
            File::Snapshot(number) | File::Log(number) => number,
            File::Manifest | File::ManifestDraft => 0,
        });
        Store {
            next_number: numbers.max().unwrap_or(0) + 1,
            stored: manifest.clone(),
            manifest,
            lane: LogLane::default(),
            queue: VecDeque::new(),
            running: None,
            running_since: Duration::ZERO,
            issued: 0,
            finished: 0,
            queued_bytes: 0,
            last,
            durable: last,
            runway_end: 0,
            background: Background::default(),
        }
    }

    /// Takes over the files that recovery has read. What it replayed counts toward a snapshot.
    fn open(&mut self, manifest: Manifest, listing: &[(File, u64)], last: Zxid) {
        let mut background = std::mem::take(&mut self.background);
        background.open(&manifest, listing);
        *self = Store { background, ..Store::new(manifest, listing, last) };
    }

    /// The epochs that are on disk.
    pub fn epochs(&self) -> Epochs {
        self.stored.epochs
    }

    /// Lets a blank server take part in founding an ensemble. The next epoch stored records it.
    pub fn found(&mut self) {
        self.stored.epochs.standing = Standing::Intact;
        self.manifest.epochs.standing = Standing::Intact;
    }

    pub fn durable(&self) -> Zxid {
        self.durable
    }

    /// The place of the last task queued.
    pub fn ticket(&self) -> Ticket {
        Ticket(self.issued)
    }

    pub fn is_done(&self, ticket: Ticket) -> bool {
        ticket.0 <= self.finished
    }

    pub fn is_drained(&self) -> bool {
        self.is_done(self.ticket())
    }

    pub fn is_failing(&self) -> bool {
        self.lane.is_failing()
    }

    pub fn is_full(&self) -> bool {
        self.queued_bytes > QUEUE_BYTES
    }

    /// When the running job began.
    pub fn busy_since(&self) -> Option<Duration> {
        (!self.lane.is_free()).then_some(self.running_since)
    }

    pub fn deadline(&self) -> Duration {
        self.lane.deadline()
    }

    pub fn newest_snapshot(&self) -> Option<Zxid> {
        self.stored.starts.iter().flatten().last().map(|snapshot| snapshot.zxid)
    }

    /// The bytes in snapshots, and in logs.
    pub fn sizes(&self) -> (u64, u64) {
        let snapshots = self.manifest.starts.iter().flatten().map(|snapshot| snapshot.len);
        (snapshots.sum(), self.manifest.logs.iter().map(|log| log.end).sum())
    }

    fn push(&mut self, task: Task) -> Ticket {
        self.queue.push_back(task);
        self.issued += 1;
        self.ticket()
    }

    /// The queued frame that more entries can join, which is a new one if need be.
    fn open_frame(&mut self, committed: Zxid) -> &mut Entries {
        let last = self.last;
        if !matches!(self.queue.back(), Some(Task::Log(e)) if e.last == last && e.bytes < FRAME_BYTES && !e.closed)
        {
            self.push(Task::Log(Entries {
                after: last,
                last,
                committed,
                batches: Vec::new(),
                bytes: 0,
                closed: false,
            }));
        }
        let Some(Task::Log(entries)) = self.queue.back_mut() else { unreachable!() };
        entries.committed = committed;
        entries
    }

    pub fn append(&mut self, batch: Batch, committed: Zxid) {
        let (last, bytes) = (batch.last(), batch.bytes().len());
        let entries = self.open_frame(committed);
        entries.last = last;
        entries.bytes += bytes;
        entries.batches.push(batch);
        self.queued_bytes += bytes;
        self.last = last;
    }

    /// Records what is committed without waiting for more entries to carry the news.
    pub fn mark(&mut self, committed: Zxid) {
        self.open_frame(committed);
    }

    pub fn truncate(&mut self, to: Zxid, committed: Zxid) {
        self.last = to;
        self.mark(committed);
    }

    pub fn store_epochs(&mut self, epochs: Epochs) -> Ticket {
        self.push(Task::Epochs(epochs))
    }

    /// Makes a file for the snapshot that the leader is about to send.
    pub fn receive_snapshot(&mut self, db: &mut Database, zxid: Zxid) -> SnapshotFile {
        self.background.abandon(db);
        self.next_number += 1;
        SnapshotFile { number: self.next_number - 1, len: 0, zxid }
    }

    /// Slices are synced in the job that writes them, so that one that fails can be repeated alone.
    pub fn receive_slice(&mut self, file: &mut SnapshotFile, slice: &[u8]) {
        if !matches!(self.queue.back(), Some(&Task::Slices { bytes, .. }) if bytes < FRAME_BYTES) {
            self.push(Task::Slices {
                file: File::Snapshot(file.number),
                ops: Vec::new(),
                bytes: 0,
            });
        }
        let Some(Task::Slices { ops, bytes, .. }) = self.queue.back_mut() else { unreachable!() };
        ops.extend(file.append(slice));
        *bytes += slice.len();
        self.queued_bytes += slice.len();
    }

    /// Removes a snapshot that never arrived whole. Its slices may be what has filled the disk, so
    /// those that are still to be written are not waited for.
    pub fn discard(&mut self, file: SnapshotFile) {
        let file = File::Snapshot(file.number);
        for task in self.queue.iter_mut().chain(&mut self.running) {
            if let Task::Slices { bytes, .. } = task {
                self.queued_bytes -= *bytes;
                *task = Task::Remove(file);
            }
        }
        if matches!(self.running, Some(Task::Remove(_))) {
            self.lane.retry_with(vec![DiskOp::Remove(file)]);
        }
        self.push(Task::Remove(file));
    }

    pub fn install(&mut self, db: &mut Database, file: SnapshotFile) {
        self.background.abandon(db);
        self.last = file.zxid;
        self.push(Task::Install(file));
    }

    /// Tells the snapshot schedule of committed entries, which recovery would have to replay.
    pub fn count(&mut self, txns: u64, bytes: usize) {
        self.background.count(txns, bytes);
    }
}
