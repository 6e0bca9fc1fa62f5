//! Turns the store's queued tasks into disk jobs, one at a time, and takes in their results.

use bytes::Bytes;
use rand::RngExt;
use zoosim_wire::Zxid;

use super::manifest::LogFile;
use super::{Entries, Epochs, SnapshotFile, Store, Task, frame};
use crate::db::Database;
use crate::env::Env;
use crate::hooks::{Bug, Event, Hooks, Mark};
use crate::io::{Dir, DiskOp, DiskResult, File};

/// Syncing blocks that were written before costs half as much as syncing new ones, so small
/// frames are given a run of zeros to land on. Large ones would only be written twice.
static RUNWAY: [u8; 256 << 10] = [0; 256 << 10];
const SMALL_FRAME: usize = 4 << 10;

impl Store {
    /// Starts the next jobs. Snapshots start only if `may_snapshot`.
    pub fn poll<H: Hooks>(&mut self, env: &mut Env<H>, db: &mut Database, may_snapshot: bool) {
        self.lane.poll(env);
        if self.lane.is_free()
            && let Some(task) = self.queue.pop_front()
        {
            let ops = self.begin(env, task);
            self.running_since = env.now.steady;
            self.lane.start(env, ops);
        }
        self.background.poll(env, db, || {
            self.next_number += u64::from(may_snapshot);
            may_snapshot.then(|| self.next_number - 1)
        });
    }

    fn begin<H: Hooks>(&mut self, env: &mut Env<H>, mut task: Task) -> Vec<DiskOp> {
        let mut ops = Vec::new();
        match &mut task {
            Task::Log(entries) => {
                if !self.write_frame(env, entries, &mut ops) {
                    self.start_log(env, entries.bytes, &mut ops);
                    entries.closed = true;
                    self.queue.push_front(task);
                    return ops;
                }
            }
            Task::Slices { file, ops: writes, .. } => {
                ops = std::mem::take(writes);
                ops.extend((!env.hooks.bug(Bug::Zk2872)).then_some(DiskOp::Sync(*file)));
            }
            Task::Remove(file) => ops.push(DiskOp::Remove(*file)),
            Task::Epochs(epochs) => {
                self.manifest.epochs = *epochs;
                self.manifest.write(&mut ops);
            }
            Task::Install(file) => {
                ops.push(DiskOp::SyncDir(Dir::Data));
                self.manifest.starts = vec![Some(*file)];
                self.manifest.logs.clear();
                self.manifest.write(&mut ops);
            }
            Task::Publish(file) => {
                self.manifest.add_snapshot(*file, env.config.limits.snapshots_kept);
                self.manifest.write(&mut ops);
            }
        }
        self.running = Some(task);
        ops
    }

    /// Adds the steps that log these entries, unless the last log has no room for them.
    fn write_frame<H: Hooks>(
        &mut self,
        env: &Env<H>,
        entries: &Entries,
        ops: &mut Vec<DiskOp>,
    ) -> bool {
        let Some(log) = self.manifest.logs.last_mut() else { return false };
        let (file, start) = (File::Log(log.number), frame::start_after(log.end));
        let end = start + frame::size(entries.bytes) as u64;
        if end > log.len {
            return false;
        }
        let bytes = frame::encode(log, start, entries.after, entries.committed, &entries.batches);
        ops.push(DiskOp::Write { file, offset: start, bytes });
        if end > self.runway_end && entries.bytes <= SMALL_FRAME {
            let len = (log.len - end).min(log.len / 8).min(RUNWAY.len() as u64);
            let bytes = Bytes::from_static(&RUNWAY[..len as usize]);
            ops.push(DiskOp::Write { file, offset: end, bytes });
            self.runway_end = end + len;
        }
        ops.push(DiskOp::Sync(file));
        (log.end, log.highest) = (end, log.highest.max(entries.last));
        if entries.bytes > 0 {
            env.hooks.observe(|| Event::Logging { last: entries.last, file, start, end });
        }
        true
    }

    fn start_log<H: Hooks>(&mut self, env: &mut Env<H>, payload: usize, ops: &mut Vec<DiskOp>) {
        if !self.manifest.logs.is_empty() {
            env.hooks.mark(Mark::LogRolled);
        }
        let (number, len) =
            (self.next_number, env.config.limits.log_size.max(frame::size(payload) as u64));
        let file = File::Log(number);
        self.next_number += 1;
        self.runway_end = 0;
        self.manifest.logs.push(LogFile {
            number,
            len,
            salt: env.rng.random(),
            end: 0,
            highest: Zxid::ZERO,
        });
        ops.extend([DiskOp::Create { file, len }, DiskOp::Sync(file), DiskOp::SyncDir(Dir::Log)]);
        self.manifest.write(ops);
    }

    pub fn log_job_finished<H: Hooks>(&mut self, env: &mut Env<H>, result: DiskResult) {
        if let Err(error) = result
            && !(env.hooks.bug(Bug::Zk2307) && matches!(self.running, Some(Task::Epochs(_))))
        {
            return self.lane.fail(env, &error);
        }
        self.lane.finish();
        let Some(task) = self.running.take() else { return self.stored.clone_from(&self.manifest) };
        self.finished += 1;
        match task {
            Task::Log(Entries { last, bytes, .. }) => {
                env.counters.log_sync.record_since(self.running_since, env.now.steady);
                self.durable = last;
                if let Some((stored, log)) =
                    self.stored.logs.last_mut().zip(self.manifest.logs.last())
                {
                    *stored = *log;
                }
                self.queued_bytes -= bytes;
                return;
            }
            Task::Slices { bytes, .. } => return self.queued_bytes -= bytes,
            Task::Remove(_) => return,
            Task::Epochs(Epochs { accepted, current, standing, .. }) => {
                env.hooks.observe(|| Event::EpochsStored { accepted, current, standing });
            }
            Task::Install(SnapshotFile { zxid, .. }) | Task::Publish(SnapshotFile { zxid, .. }) => {
                // The leader's snapshot may end before an imported history that it replaces.
                let is_replaced = matches!(task, Task::Install(_));
                self.durable = if is_replaced { zxid } else { self.durable.max(zxid) };
                self.background.purge_soon();
                env.counters.last_snapshot = Some((zxid, env.now.wall_ms));
                env.hooks.observe(|| Event::SnapshotStored { zxid });
            }
        }
        self.stored.clone_from(&self.manifest);
    }

    pub fn background_job_finished<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &mut Database,
        result: DiskResult,
    ) {
        if let Some(file) = self.background.finished(env, db, &self.stored, result) {
            self.push(Task::Publish(file));
        }
    }
}
