//! Work that nobody waits for: writing snapshots in slices, and purging old files.

use rand::RngExt;

use super::block;
use super::manifest::{Manifest, SnapshotFile};
use crate::db::{Database, ImageId};
use crate::env::Env;
use crate::hooks::{Buggify, Event, Hooks, Mark, Standing};
use crate::io::{Dir, DiskOp, DiskOutput, DiskResult, Effect, File, Lane};

/// Syncing as we go keeps one great sync from stalling the log on a shared disk.
const SYNC_EVERY: u64 = 4 << 20;
/// A larger tree is written out again only for as much log, so that snapshots at most double the
/// writing, and the log at most doubles the reading at a restart.
const SMALL_SNAPSHOT: u64 = 1 << 20;

impl SnapshotFile {
    /// The steps that add a slice of an image to this file.
    pub(super) fn append(&mut self, slice: &[u8]) -> Vec<DiskOp> {
        let (file, offset, bytes) = (File::Snapshot(self.number), self.len, block::seal(slice));
        self.len += bytes.len() as u64;
        let mut ops = Vec::new();
        ops.extend((offset == 0).then_some(DiskOp::Create { file, len: 0 }));
        ops.push(DiskOp::Write { file, offset, bytes });
        ops
    }

    /// The steps that make it durable, before a manifest may name it.
    pub(super) fn sync(&self) -> [DiskOp; 2] {
        [DiskOp::Sync(File::Snapshot(self.number)), DiskOp::SyncDir(Dir::Data)]
    }
}

#[derive(Default)]
pub struct Background {
    busy: bool,
    writing: Option<Writing>,
    purge_due: bool,
    /// Files that a listing showed to be obsolete, and snapshots that failed.
    obsolete: Vec<File>,
    /// Logged since the last snapshot began.
    txns: u64,
    bytes: u64,
    /// Spreads the servers' snapshots apart: so many transactions count as logged already.
    head_start: u64,
    last_len: u64,
    last_began: std::time::Duration,
}

struct Writing {
    file: SnapshotFile,
    /// `None` once the last slice is on its way.
    image: Option<ImageId>,
}

impl Background {
    /// Clears away snapshots that a crash left unfinished. A damaged server's files all stay.
    pub fn open(&mut self, manifest: &Manifest, listing: &[(File, u64)]) {
        let newest = manifest.starts.iter().flatten().last();
        self.last_len = newest.map_or(0, |snapshot| snapshot.len);
        if manifest.epochs.standing == Standing::Intact {
            let is_later = |file: &File| matches!(*file, File::Snapshot(n) if newest.is_none_or(|newest| n > newest.number));
            self.obsolete.extend(listing.iter().map(|&(file, _)| file).filter(is_later));
            self.obsolete.sort();
        }
    }

    pub fn count(&mut self, txns: u64, bytes: usize) {
        self.txns += txns;
        self.bytes += bytes as u64;
    }

    pub fn purge_soon(&mut self) {
        self.purge_due = true;
    }

    /// Forgets a snapshot of a tree that is being replaced.
    pub fn abandon(&mut self, db: &mut Database) {
        if let Some(Writing { file, image }) = self.writing.take() {
            image.into_iter().for_each(|image| db.abandon_image(image));
            self.obsolete.push(File::Snapshot(file.number));
        }
    }

    fn is_due<H: Hooks>(&self, env: &Env<H>) -> bool {
        let limits = &env.config.limits;
        let counted = self.txns + self.head_start >= limits.snap_count
            && self.bytes + SMALL_SNAPSHOT >= self.last_len;
        self.txns > 0
            && (counted
                || self.bytes >= limits.snap_bytes
                || env.hooks.buggify(Buggify::EarlySnapshot))
    }

    /// Starts the next job. `number` gives a snapshot its file, or `None` if none may start now.
    pub fn poll<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &mut Database,
        number: impl FnOnce() -> Option<u64>,
    ) {
        if self.busy {
            return;
        }
        if self.writing.is_none()
            && self.is_due(env)
            && let Some(number) = number()
        {
            let file = SnapshotFile { number, len: 0, zxid: db.zxid() };
            self.writing = Some(Writing { file, image: Some(db.begin_image()) });
            self.head_start = env.rng.random_range(0..=env.config.limits.snap_count / 4);
            (self.txns, self.bytes) = (0, 0);
            self.last_began = env.now.steady;
            env.hooks.observe(|| Event::SnapshotStarted { zxid: file.zxid });
        }
        let ops = if !self.obsolete.is_empty() {
            self.obsolete.drain(..).map(DiskOp::Remove).collect()
        } else if std::mem::take(&mut self.purge_due) && env.config.limits.purge {
            vec![DiskOp::List]
        } else if let Some(Writing { file, image: image @ Some(_) }) = &mut self.writing {
            let (slice, last) =
                db.next_slice(image.expect("matched"), env.config.limits.snapshot_slice);
            let synced_before = file.len / SYNC_EVERY;
            let mut ops = file.append(&slice);
            if last {
                *image = None;
                ops.extend(file.sync());
            } else if file.len / SYNC_EVERY > synced_before {
                ops.push(DiskOp::Sync(File::Snapshot(file.number)));
            }
            ops
        } else {
            return;
        };
        self.busy = true;
        env.net.emit(Effect::Disk { lane: Lane::Background, ops });
    }

    /// Gives the snapshot if this job finished one. `stored` is the manifest that is on disk.
    pub fn finished<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &mut Database,
        stored: &Manifest,
        result: DiskResult,
    ) -> Option<SnapshotFile> {
        self.busy = false;
        match result {
            Ok(DiskOutput::Listing(files)) => {
                let mut files: Vec<File> = files.into_iter().map(|(file, _)| file).collect();
                files.sort();
                self.obsolete.extend(files.into_iter().filter(|&file| is_obsolete(file, stored)));
            }
            Ok(_) => {
                let file = self.writing.take_if(|writing| writing.image.is_none())?.file;
                self.last_len = file.len;
                env.counters.snapshot.record_since(self.last_began, env.now.steady);
                return Some(file);
            }
            Err(error) => {
                tracing::warn!("{error}; the next snapshot will make up for it");
                env.hooks.mark(Mark::SnapshotFailed);
                env.counters.snapshots_failed += 1;
                self.abandon(db);
            }
        }
        None
    }
}

/// File numbers only grow, so one below a named file of its kind will never be named again.
fn is_obsolete(file: File, stored: &Manifest) -> bool {
    let same_kind = |other: &File| std::mem::discriminant(other) == std::mem::discriminant(&file);
    let mut named = stored.files().map(|(file, _)| file).filter(same_kind);
    named.find(|&other| other >= file).is_some_and(|next| next != file)
}
