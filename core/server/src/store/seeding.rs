//! Makes the files of a server whose history begins with a state from elsewhere.

use zoosim_wire::Zxid;

use super::manifest::{Epochs, Manifest, SnapshotFile};
use crate::io::DiskOp;

pub struct Seeding(SnapshotFile);

impl Seeding {
    pub fn new(zxid: Zxid) -> Seeding {
        Seeding(SnapshotFile { number: 1, len: 0, zxid })
    }

    pub fn append(&mut self, slice: &[u8]) -> Vec<DiskOp> {
        self.0.append(slice)
    }

    pub fn finish(self, epochs: Epochs) -> Vec<DiskOp> {
        let mut ops = self.0.sync().to_vec();
        let mut manifest = Manifest::empty(epochs.standing);
        (manifest.epochs, manifest.starts) = (epochs, vec![Some(self.0)]);
        manifest.write(&mut ops);
        ops
    }

    /// Those that a manifest holds by now, if it can be read.
    pub fn epochs_in(manifest: &[u8]) -> Option<Epochs> {
        Manifest::read(manifest).ok().map(|manifest| manifest.epochs)
    }
}
