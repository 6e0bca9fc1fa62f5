//! Files that take no time, and copy nothing until they are read.

use std::collections::BTreeMap;

use bytes::Bytes;
use zoosim_server::io::{DiskError, DiskOp, DiskOutput, DiskResult, File};

use crate::Costs;

/// Each file's length, and the writes that it has had.
#[derive(Clone, Default)]
pub struct Disk(BTreeMap<File, (u64, Vec<(u64, Bytes)>)>);

impl Disk {
    pub fn files(&self) -> Vec<File> {
        self.0.keys().copied().collect()
    }

    pub fn read(&self, file: File) -> Option<Vec<u8>> {
        let (len, writes) = self.0.get(&file)?;
        let mut content = vec![0; *len as usize];
        for (at, bytes) in writes {
            content[*at as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        Some(content)
    }

    /// `None` removes the file.
    pub fn replace(&mut self, file: File, content: Option<Vec<u8>>) {
        match content {
            Some(bytes) => self.0.insert(file, (bytes.len() as u64, vec![(0, bytes.into())])),
            None => self.0.remove(&file),
        };
    }

    /// Does a job, up to its first failure.
    pub fn run(&mut self, ops: Vec<DiskOp>, costs: &mut Costs) -> DiskResult {
        ops.into_iter().try_fold(DiskOutput::Done, |_, op| self.perform(op, costs))
    }

    fn perform(&mut self, op: DiskOp, costs: &mut Costs) -> DiskResult {
        let missing = |file| DiskError(format!("there is no {file}"));
        match op {
            DiskOp::List => {
                let lengths = self.0.iter().map(|(&file, (len, _))| (file, *len));
                return Ok(DiskOutput::Listing(lengths.collect()));
            }
            DiskOp::Read { file, offset, len } => {
                let content = Bytes::from(self.read(file).ok_or_else(|| missing(file))?);
                let start = content.len().min(offset as usize);
                let end = content.len().min(start.saturating_add(len));
                return Ok(DiskOutput::Data(content.slice(start..end)));
            }
            DiskOp::Create { file, len } => _ = self.0.insert(file, (len, Vec::new())),
            DiskOp::Write { file, offset, bytes } => {
                let (len, writes) = self.0.get_mut(&file).ok_or_else(|| missing(file))?;
                *len = (*len).max(offset + bytes.len() as u64);
                if bytes.iter().any(|&byte| byte != 0) {
                    costs.disk_bytes += bytes.len();
                }
                writes.push((offset, bytes));
            }
            DiskOp::Rename { from, to } => {
                let content = self.0.remove(&from).ok_or_else(|| missing(from))?;
                self.0.insert(to, content);
            }
            DiskOp::Remove(file) => _ = self.0.remove(&file),
            DiskOp::Sync(_) | DiskOp::SyncDir(_) => costs.syncs += 1,
        }
        Ok(DiskOutput::Done)
    }
}
