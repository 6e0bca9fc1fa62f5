//! Rebuilds the tree and the history from the files, one disk job at a time.

use std::borrow::Cow;
use std::mem;

use bytes::Bytes;
use zoosim_wire::Zxid;

use super::Damage;
use super::block::{self, Opened};
use super::frame::{self, Frame};
use super::manifest::{Manifest, SnapshotFile, Unreadable};
use crate::db::Loader;
use crate::env::Env;
use crate::history::History;
use crate::hooks::{Bug, Event, Hooks, Mark, Standing};
use crate::io::{Dir, DiskOp, DiskOutput, File};
use crate::replica::Replica;

/// Bytes of a snapshot to read at a time.
const READ_SIZE: usize = 4 << 20;

#[derive(Default)]
pub struct Recovery {
    listing: Vec<(File, u64)>,
    manifest: Option<Manifest>,
    awaiting: Awaiting,
}

#[derive(Default)]
enum Awaiting {
    #[default]
    Listing,
    Manifest,
    Snapshot(Box<Reading>),
    Log(usize),
    /// What was read may have been only in the page cache, and is being made durable.
    Sync,
}

struct Reading {
    snapshot: SnapshotFile,
    loader: Loader,
    offset: u64,
    /// The start of a block that the last read cut.
    carried: Vec<u8>,
}

pub enum Progress {
    Next(Vec<DiskOp>),
    Done,
    /// The server must not run on these files.
    Refused(String),
}

impl Recovery {
    pub fn first_job() -> Vec<DiskOp> {
        vec![DiskOp::List]
    }

    pub fn advance<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        output: DiskOutput,
    ) -> Progress {
        let step = match (mem::replace(&mut self.awaiting, Awaiting::Sync), output) {
            (Awaiting::Listing, DiskOutput::Listing(files)) => self.listed(env, replica, files),
            (Awaiting::Manifest, DiskOutput::Data(bytes)) => match Manifest::read(&bytes) {
                Ok(manifest) => self.read_manifest(env, replica, manifest),
                Err(Unreadable::Damaged(damage)) => Err(damage),
                Err(Unreadable::Version(version)) => Ok(Progress::Refused(format!(
                    "the data directory has format version {version}: use a newer zoosim"
                ))),
            },
            (Awaiting::Snapshot(reading), DiskOutput::Data(bytes)) => {
                self.read_snapshot(env, replica, reading, &bytes)
            }
            (Awaiting::Log(index), DiskOutput::Data(bytes)) => {
                self.read_log(env, replica, index, &bytes)
            }
            (Awaiting::Sync, _) => Ok(self.finish(env, replica)),
            (_, output) => panic!("the host answered a read with {output:?}"),
        };
        step.unwrap_or_else(|damage| self.give_up(env, replica, damage))
    }

    /// Takes a file that cannot be read for a damaged one. `None` if the job was no read.
    pub fn unreadable<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
    ) -> Option<Progress> {
        let damage = |file, offset| Damage::new(file, offset, "the disk cannot read it");
        let step = match self.awaiting {
            Awaiting::Listing | Awaiting::Sync => return None,
            Awaiting::Manifest => Err(damage(File::Manifest, 0)),
            Awaiting::Log(index) => Err(damage(File::Log(self.manifest().logs[index].number), 0)),
            Awaiting::Snapshot(ref reading) => {
                let damage = damage(File::Snapshot(reading.snapshot.number), reading.offset);
                self.awaiting = Awaiting::Sync;
                self.fall_back(env, replica, damage)
            }
        };
        Some(step.unwrap_or_else(|damage| self.give_up(env, replica, damage)))
    }

    fn manifest(&mut self) -> &mut Manifest {
        self.manifest.as_mut().expect("the manifest is read first")
    }

    fn len(&self, file: File) -> Option<u64> {
        self.listing.iter().find(|(listed, _)| *listed == file).map(|&(_, len)| len)
    }

    fn read(&mut self, awaiting: Awaiting, file: File, offset: u64, len: usize) -> Progress {
        self.awaiting = awaiting;
        Progress::Next(vec![DiskOp::Read { file, offset, len }])
    }

    fn listed<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        files: Vec<(File, u64)>,
    ) -> Result<Progress, Damage> {
        self.listing = files;
        if let Some(len) = self.len(File::Manifest) {
            return Ok(self.read(Awaiting::Manifest, File::Manifest, 0, len as usize));
        }
        if self.listing.iter().any(|&(file, _)| file != File::ManifestDraft) {
            return Err(Damage::new(File::Manifest, 0, "it is missing"));
        }
        let trusted = env.config.initialize || env.hooks.bug(Bug::Zk261);
        self.manifest =
            Some(Manifest::empty(if trusted { Standing::Intact } else { Standing::Blank }));
        Ok(self.finish(env, replica))
    }

    fn read_manifest<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        manifest: Manifest,
    ) -> Result<Progress, Damage> {
        self.manifest = Some(manifest);
        self.load_newest(env, replica)
    }

    fn load_newest<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
    ) -> Result<Progress, Damage> {
        let Some(&Some(snapshot)) = self.manifest().starts.last() else {
            return self.replay_from(replica);
        };
        let file = File::Snapshot(snapshot.number);
        if self.len(file) != Some(snapshot.len) {
            return self.fall_back(
                env,
                replica,
                Damage::new(file, 0, "it is missing or cut short"),
            );
        }
        let reading =
            Reading { snapshot, loader: Loader::new(env), offset: 0, carried: Vec::new() };
        Ok(self.read(Awaiting::Snapshot(Box::new(reading)), file, 0, READ_SIZE))
    }

    fn read_snapshot<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        mut reading: Box<Reading>,
        bytes: &[u8],
    ) -> Result<Progress, Damage> {
        let file = File::Snapshot(reading.snapshot.number);
        let damage = Damage::new(file, reading.offset, "a checksum does not match");
        reading.offset += bytes.len() as u64;
        reading.carried.extend_from_slice(bytes);
        let Reading { loader, carried, offset, snapshot } = &mut *reading;
        let Some(used) = each_block(carried, |slice| loader.feed(slice).is_ok()) else {
            return self.fall_back(env, replica, damage);
        };
        carried.drain(..used);
        if *offset < snapshot.len && !bytes.is_empty() {
            let offset = *offset;
            return Ok(self.read(Awaiting::Snapshot(reading), file, offset, READ_SIZE));
        }
        match reading.loader.finish(env) {
            Ok(db) if reading.carried.is_empty() && db.zxid() == reading.snapshot.zxid => {
                replica.load(env, db);
                self.replay_from(replica)
            }
            _ => self.fall_back(env, replica, damage),
        }
    }

    /// An older snapshot and more of the log give the same state.
    fn fall_back<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        damage: Damage,
    ) -> Result<Progress, Damage> {
        if self.manifest().starts.len() == 1 {
            return Err(damage);
        }
        tracing::warn!("{damage}; recovering from an older state");
        env.hooks.mark(Mark::OlderSnapshot);
        self.manifest().starts.pop();
        self.load_newest(env, replica)
    }

    fn replay_from(&mut self, replica: &Replica) -> Result<Progress, Damage> {
        let first = self.manifest().first_log_after(replica.db.zxid());
        self.open_log(first)
    }

    fn open_log(&mut self, index: usize) -> Result<Progress, Damage> {
        let Some(&log) = self.manifest().logs.get(index) else {
            return Ok(Progress::Next(vec![DiskOp::SyncDir(Dir::Data)]));
        };
        let file = File::Log(log.number);
        if self.len(file) != Some(log.len) {
            return Err(Damage::new(file, 0, "it is missing or cut short"));
        }
        let len = self.manifest().extent(index);
        Ok(self.read(Awaiting::Log(index), file, 0, len))
    }

    fn read_log<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        index: usize,
        bytes: &Bytes,
    ) -> Result<Progress, Damage> {
        let is_last = index + 1 == self.manifest().logs.len();
        let log = &mut self.manifest().logs[index];
        let file = File::Log(log.number);
        let scan = frame::scan(log, bytes)?;
        for frame in scan.frames {
            let committed = frame.committed;
            log.highest = log.highest.max(frame.batch.as_ref().map_or(Zxid::ZERO, |b| b.last()));
            replay(&mut replica.history, file, frame)?;
            replica.commit(env, committed);
        }
        if !is_last {
            return self.open_log(index + 1);
        }
        log.end = scan.end as u64;
        if scan.torn_end > scan.end {
            env.hooks.mark(Mark::TornTail);
            if env.hooks.bug(Bug::Zk2560) {
                return Ok(Progress::Refused(format!("{file} ends in a broken frame")));
            }
        }
        // A sync that failed before the restart may have left the last frame cached, clean and
        // yet not on disk. Only writing it again makes the next sync cover it.
        let mut end = bytes[scan.last_start..scan.end].to_vec();
        end.resize(scan.torn_end - scan.last_start, 0);
        Ok(Progress::Next(vec![
            DiskOp::Write { file, offset: scan.last_start as u64, bytes: end.into() },
            DiskOp::Sync(file),
            DiskOp::SyncDir(Dir::Data),
        ]))
    }

    /// Starts over with nothing, to be repaired. The files stay until a leader has been found.
    fn give_up<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        damage: Damage,
    ) -> Progress {
        env.hooks.mark(Mark::DamageFound);
        if env.config.membership.is_none() {
            return Progress::Refused(format!(
                "{damage}. Restore the data directory from a backup"
            ));
        }
        tracing::error!("{damage}; this server has no vote until a leader has repaired it");
        let mut empty = Manifest::empty(Standing::Damaged);
        if let Some(Manifest { epochs, .. }) = self.manifest {
            empty.epochs = super::Epochs { standing: Standing::Damaged, ..epochs };
        }
        self.manifest = Some(empty);
        replica.forget_all(env);
        self.finish(env, replica)
    }

    fn finish<H: Hooks>(&mut self, env: &mut Env<H>, replica: &mut Replica) -> Progress {
        let manifest = self.manifest.take().expect("the manifest is read first");
        let super::Epochs { accepted, current, standing, .. } = manifest.epochs;
        let (applied, logged) = (replica.db.zxid(), replica.history.last());
        if logged.epoch() > current {
            env.hooks.mark(Mark::LogAheadOfEpoch);
            if env.hooks.bug(Bug::Zk1653) {
                return Progress::Refused(format!("{logged} is beyond epoch {current}"));
            }
        }
        replica.store.open(manifest, &self.listing, logged);
        env.hooks.observe(|| Event::MembershipActive(replica.membership()));
        env.hooks.observe(|| Event::Recovered { accepted, current, applied, logged, standing });
        tracing::info!("recovered to {applied}; the log ends at {logged}, in epoch {current}");
        Progress::Done
    }
}

/// Hands each whole block to `take`, and says how many bytes they fill.
pub(super) fn each_block(bytes: &[u8], mut take: impl FnMut(&[u8]) -> bool) -> Option<usize> {
    let mut unread = bytes;
    loop {
        match block::open(unread) {
            Opened::Block { payload, rest } if take(payload) => unread = rest,
            Opened::Cut => return Some(bytes.len() - unread.len()),
            _ => return None,
        }
    }
}

fn replay(history: &mut History, file: File, frame: Frame) -> Result<(), Damage> {
    history.truncate(frame.after);
    // Entries that the snapshot covers are passed over.
    let committed = history.committed();
    if history.last() != frame.after.max(committed) {
        return Err(Damage::new(file, 0, "the entries before one of its frames are missing"));
    }
    match frame.batch.and_then(|batch| batch.split(committed).1) {
        Some(batch) if batch.first() <= history.last() => {
            Err(Damage::new(file, 0, "its entries are out of order"))
        }
        Some(batch) => {
            history.append(batch);
            Ok(())
        }
        None => Ok(()),
    }
}

/// What a set of files vouches for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Audit {
    pub accepted: u32,
    pub current: u32,
    pub last: Zxid,
    pub standing: Standing,
}

/// Finds what recovery would, without building a tree. Files may lack their trailing zeros.
pub fn audit<'a>(read: impl Fn(File) -> Option<Cow<'a, [u8]>>) -> Result<Audit, String> {
    let manifest = match read(File::Manifest).map(|bytes| Manifest::read(&bytes)) {
        None => Manifest::empty(Standing::Blank),
        Some(Ok(manifest)) => manifest,
        Some(Err(Unreadable::Damaged(damage))) => return Err(damage.to_string()),
        Some(Err(Unreadable::Version(version))) => return Err(format!("format version {version}")),
    };
    let is_whole = |snapshot: &SnapshotFile| {
        let used = read(File::Snapshot(snapshot.number)).and_then(|b| each_block(&b, |_| true));
        used == Some(snapshot.len as usize)
    };
    let start = manifest.starts.iter().rfind(|start| start.as_ref().is_none_or(is_whole));
    let start = start.ok_or("no snapshot is whole")?.map_or(Zxid::ZERO, |snapshot| snapshot.zxid);
    let mut history = History::starting_at(start);
    for (index, log) in manifest.logs.iter().enumerate().skip(manifest.first_log_after(start)) {
        let file = File::Log(log.number);
        let bytes = read(file).ok_or_else(|| format!("{file} is missing"))?;
        let bytes = &bytes[..bytes.len().min(manifest.extent(index))];
        for frame in frame::scan(log, bytes).map_err(|damage| damage.to_string())?.frames {
            replay(&mut history, file, frame).map_err(|damage| damage.to_string())?;
        }
    }
    let super::Epochs { accepted, current, standing, .. } = manifest.epochs;
    Ok(Audit { accepted, current, last: history.last(), standing })
}
