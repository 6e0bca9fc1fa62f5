//! The one file that says what a server has promised and which files hold its history.
//!
//! It is replaced whole, by rename, so each change of epoch, log or snapshot is atomic. Since it
//! names every file with its length, a missing or shortened file is noticed.

use bytes::{Buf, BufMut, TryGetError};
use zoosim_wire::Zxid;

use super::Damage;
use super::block::{self, Opened};
use crate::hooks::Standing;
use crate::io::{Dir, DiskOp, File};

const MAGIC: u32 = u32::from_be_bytes(*b"ZSIM");
/// Covers the manifest and all the files that it names.
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Epochs {
    /// No leader of an older epoch will be followed.
    pub accepted: u32,
    /// The last epoch whose leader's history this server took over.
    pub current: u32,
    pub standing: Standing,
    /// Drawn at random when the ensemble was founded.
    pub ensemble: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SnapshotFile {
    pub number: u64,
    pub len: u64,
    pub zxid: Zxid,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogFile {
    pub number: u64,
    pub len: u64,
    /// Goes into the checksum of each frame header, so that no client's data can pass for one.
    pub salt: u64,
    /// Where its frames end. For the last log, only a lower bound.
    pub end: u64,
    /// The highest zxid that it holds. For the last log, only a lower bound.
    pub highest: Zxid,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub epochs: Epochs,
    /// The states that replay can start from, oldest first. `None` is the empty tree.
    pub starts: Vec<Option<SnapshotFile>>,
    /// All that was logged after the oldest start.
    pub logs: Vec<LogFile>,
}

#[derive(Debug, PartialEq)]
pub enum Unreadable {
    Damaged(Damage),
    /// A newer release wrote it.
    Version(u32),
}

impl Manifest {
    pub fn empty(standing: Standing) -> Manifest {
        let epochs = Epochs { accepted: 0, current: 0, standing, ensemble: 0 };
        Manifest { epochs, starts: vec![None], logs: Vec::new() }
    }

    /// The index of the first log that replay on top of `zxid` needs.
    pub fn first_log_after(&self, zxid: Zxid) -> usize {
        let sealed = &self.logs[..self.logs.len().saturating_sub(1)];
        sealed.iter().position(|log| log.highest > zxid).unwrap_or(sealed.len())
    }

    /// How much of a log may hold frames.
    pub fn extent(&self, index: usize) -> usize {
        let log = &self.logs[index];
        (if index + 1 == self.logs.len() { log.len } else { log.end }) as usize
    }

    /// Adds a snapshot, and lets go of all that the newest `kept` starts do not need.
    pub fn add_snapshot(&mut self, snapshot: SnapshotFile, kept: usize) {
        self.starts.push(Some(snapshot));
        self.starts.drain(..self.starts.len().saturating_sub(kept.max(1)));
        let oldest = self.starts[0].map_or(Zxid::ZERO, |snapshot| snapshot.zxid);
        self.logs.drain(..self.first_log_after(oldest));
    }

    pub fn files(&self) -> impl Iterator<Item = (File, u64)> {
        let snapshots = self.starts.iter().flatten().map(|s| (File::Snapshot(s.number), s.len));
        snapshots.chain(self.logs.iter().map(|log| (File::Log(log.number), log.len)))
    }

    pub fn write(&self, ops: &mut Vec<DiskOp>) {
        let file = File::ManifestDraft;
        ops.extend([
            DiskOp::Create { file, len: 0 },
            DiskOp::Write { file, offset: 0, bytes: block::seal(&self.encode()) },
            DiskOp::Sync(file),
            DiskOp::Rename { from: file, to: File::Manifest },
            DiskOp::SyncDir(Dir::Data),
        ]);
    }

    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(256);
        out.put_u32(MAGIC);
        out.put_u32(FORMAT_VERSION);
        out.put_u32(self.epochs.accepted);
        out.put_u32(self.epochs.current);
        out.put_u8(u8::from(self.epochs.standing == Standing::Intact));
        out.put_u64(self.epochs.ensemble);
        out.put_u8(u8::from(self.starts[0].is_none()));
        out.put_u32(self.starts.iter().flatten().count() as u32);
        for snapshot in self.starts.iter().flatten() {
            out.put_u64(snapshot.number);
            out.put_u64(snapshot.len);
            out.put_i64(snapshot.zxid.0);
        }
        for log in &self.logs {
            out.put_u64(log.number);
            out.put_u64(log.len);
            out.put_u64(log.salt);
            out.put_u64(log.end);
            out.put_i64(log.highest.0);
        }
        out
    }

    pub fn read(bytes: &[u8]) -> Result<Manifest, Unreadable> {
        let damaged = |what| Unreadable::Damaged(Damage::new(File::Manifest, 0, what));
        let Opened::Block { mut payload, rest: [] } = block::open(bytes) else {
            return Err(damaged("its checksum does not match"));
        };
        match (payload.try_get_u32(), payload.try_get_u32()) {
            (Ok(MAGIC), Ok(FORMAT_VERSION)) => {}
            (Ok(MAGIC), Ok(version)) => return Err(Unreadable::Version(version)),
            _ => return Err(damaged("it is not a manifest")),
        }
        let manifest = Manifest::decode(payload).ok().filter(|m| !m.starts.is_empty());
        manifest.ok_or_else(|| damaged("it is incomplete"))
    }

    fn decode(mut from: &[u8]) -> Result<Manifest, TryGetError> {
        let epochs = Epochs {
            accepted: from.try_get_u32()?,
            current: from.try_get_u32()?,
            standing: if from.try_get_u8()? == 1 { Standing::Intact } else { Standing::Damaged },
            ensemble: from.try_get_u64()?,
        };
        let mut starts = if from.try_get_u8()? == 1 { vec![None] } else { Vec::new() };
        for _ in 0..from.try_get_u32()? {
            starts.push(Some(SnapshotFile {
                number: from.try_get_u64()?,
                len: from.try_get_u64()?,
                zxid: Zxid(from.try_get_i64()?),
            }));
        }
        let mut logs = Vec::new();
        while !from.is_empty() {
            logs.push(LogFile {
                number: from.try_get_u64()?,
                len: from.try_get_u64()?,
                salt: from.try_get_u64()?,
                end: from.try_get_u64()?,
                highest: Zxid(from.try_get_i64()?),
            });
        }
        Ok(Manifest { epochs, starts, logs })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest() -> Manifest {
        let mut manifest = Manifest::empty(Standing::Intact);
        let log = |n| LogFile { number: n, len: 99, salt: 7, end: 8, highest: Zxid(10 * n as i64) };
        manifest.logs = vec![log(1), log(2), log(3)];
        manifest.add_snapshot(SnapshotFile { number: 4, len: 5, zxid: Zxid(15) }, 2);
        manifest
    }

    #[test]
    fn it_reads_back_and_any_flipped_bit_is_noticed() {
        let bytes = block::seal(&manifest().encode());
        assert_eq!(Manifest::read(&bytes), Ok(manifest()));
        for bit in 0..bytes.len() * 8 {
            let mut rotten = bytes.to_vec();
            rotten[bit / 8] ^= 1 << (bit % 8);
            assert!(matches!(Manifest::read(&rotten), Err(Unreadable::Damaged(_))));
        }
    }

    #[test]
    fn a_newer_format_is_not_taken_for_damage() {
        let mut payload = manifest().encode();
        payload[7] = 2;
        assert_eq!(Manifest::read(&block::seal(&payload)), Err(Unreadable::Version(2)));
    }

    #[test]
    fn logs_stay_until_the_oldest_start_is_past_them() {
        let mut manifest = manifest();
        assert_eq!(manifest.logs.len(), 3);
        manifest.add_snapshot(SnapshotFile { number: 5, len: 5, zxid: Zxid(40) }, 2);
        assert_eq!(manifest.logs.iter().map(|log| log.number).collect::<Vec<_>>(), [2, 3]);
    }
}
