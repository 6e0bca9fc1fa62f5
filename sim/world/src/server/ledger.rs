//! Follows each stretch of the log from its announcement to the platter, so that an ordinary ack
//! is held against the disk without reading any file.

use std::collections::VecDeque;

use zoosim_server::io::{DiskOp, File};
use zoosim_wire::Zxid;

use crate::disk::Files;

struct Stretch {
    last: Zxid,
    file: File,
    unwritten: std::ops::Range<u64>,
    synced: bool,
}

/// It may know less than the files do, never more: it is emptied whenever the log is rewritten.
#[derive(Default)]
pub struct Ledger {
    stretches: VecDeque<Stretch>,
    durable: Zxid,
}

impl Ledger {
    pub fn announce(&mut self, last: Zxid, file: File, unwritten: std::ops::Range<u64>) {
        self.stretches.push_back(Stretch { last, file, unwritten, synced: false });
    }

    /// Takes an operation that succeeded.
    pub fn note(&mut self, op: &DiskOp) {
        for stretch in &mut self.stretches {
            match *op {
                DiskOp::Write { file, offset, ref bytes } if file == stretch.file => {
                    let written = offset..offset + bytes.len() as u64;
                    if written.contains(&stretch.unwritten.start) {
                        stretch.unwritten.start = written.end;
                    }
                }
                DiskOp::Sync(file) if file == stretch.file => {
                    stretch.synced = stretch.unwritten.is_empty();
                }
                _ => {}
            }
        }
    }

    /// The log is durable up to here, at least.
    pub fn durable(&mut self, files: &Files) -> Zxid {
        let is_safe = |stretch: &mut Stretch| stretch.synced && files.name_is_durable(stretch.file);
        while let Some(stretch) = self.stretches.pop_front_if(is_safe) {
            self.durable = stretch.last;
        }
        self.durable
    }
}

#[cfg(test)]
mod tests {
    use zoosim_server::io::Dir;

    use super::*;

    #[test]
    fn a_stretch_is_durable_once_wholly_written_then_synced_under_a_durable_name() {
        let file = File::Log(1);
        let write = |offset| DiskOp::Write { file, offset, bytes: vec![1; 10].into() };
        let (sync, name) = (|| DiskOp::Sync(file), || DiskOp::SyncDir(Dir::Log));
        let durable_after = |ops: &[DiskOp]| {
            let (mut ledger, mut files) = (Ledger::default(), Files::default());
            files.apply(&DiskOp::Create { file, len: 100 });
            ledger.announce(Zxid(5), file, 0..20);
            for op in ops {
                files.apply(op);
                ledger.note(op);
            }
            ledger.durable(&files)
        };
        assert_eq!(durable_after(&[write(0), write(10), sync(), name()]), Zxid(5));
        assert_eq!(durable_after(&[write(0), write(10), sync()]), Zxid::ZERO);
        assert_eq!(durable_after(&[write(0), sync(), write(10), name()]), Zxid::ZERO);
        assert_eq!(durable_after(&[write(10), sync(), name()]), Zxid::ZERO);
    }
}
