//! Moves a whole state into or out of the files of a server that is not running.

use bytes::BytesMut;
use rand::SeedableRng;
use rand::rngs::StdRng;
use zoosim_wire::{Reader, Zxid};

pub use crate::access::Acl;
pub use crate::batch::follows;
use crate::config::{Config, Limits};
pub use crate::db::{
    Action, CONFIG, Item, Lifetime, Meta, QUOTA, SYSTEM_NODES, Session, Step, Txn, system_node,
};
use crate::env::Env;
use crate::hooks::{NoHooks, Standing};
use crate::io::{DiskError, DiskOp, DiskOutput, DiskResult, Now};
use crate::net::Net;
use crate::replica::Replica;
use crate::store::{Epochs, Progress, Recovery, Seeding};
use crate::zab::ensemble_id;

/// Runs a disk job to its end.
pub type Disk<'a> = &'a dyn Fn(&[DiskOp]) -> DiskResult;

/// Where a server stands in the order of leaders and of transactions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub accepted: u32,
    pub current: u32,
    pub last: Zxid,
}

/// Fills empty folders with an image. It counts only once the last step is done.
pub fn import<'a>(
    disk: Disk<'_>,
    Position { accepted, current, last }: Position,
    image: impl Iterator<Item = Item<'a>>,
) -> Result<(), DiskError> {
    let (mut seeding, mut slice) = (Seeding::new(last), BytesMut::new());
    let slice_size = Limits::default().snapshot_slice;
    for item in image {
        item.encode(&mut slice);
        if slice.len() >= slice_size || matches!(item, Item::End { .. }) {
            disk(&seeding.append(&slice))?;
            slice.clear();
        }
    }
    let ensemble = ensemble_id::IMPORTED;
    disk(&seeding.finish(Epochs { accepted, current, standing: Standing::Intact, ensemble }))?;
    Ok(())
}

/// Whether the server with this manifest has joined no epoch since its import, so that importing
/// again would lose no write and break no promise.
pub fn is_unused_import(manifest: &[u8]) -> bool {
    Seeding::epochs_in(manifest).is_some_and(|epochs| epochs.ensemble == ensemble_id::IMPORTED)
}

/// What a slice of one of our own images holds.
pub fn items(slice: &[u8]) -> impl Iterator<Item = Item<'_>> {
    let mut rest = Reader::new(slice);
    std::iter::from_fn(move || {
        (!rest.is_empty()).then(|| Item::decode(&mut rest).expect("our own image"))
    })
}

/// All that a server's files hold.
pub struct Stored(Replica);

impl Stored {
    /// Recovers as a server does, but writes nothing.
    pub fn read(disk: Disk<'_>) -> Result<Stored, String> {
        let (config, now, net) = (Config::default(), Now::default(), Net::default());
        let env = &mut Env {
            counters: Default::default(),
            config,
            now,
            net,
            hooks: NoHooks,
            rng: StdRng::seed_from_u64(0),
        };
        let (mut replica, mut recovery) = (Replica::new(env), Recovery::default());
        let mut job = Recovery::first_job();
        loop {
            let output = match job[..] {
                [DiskOp::List | DiskOp::Read { .. }] => disk(&job).map_err(|error| error.0)?,
                _ => DiskOutput::Done,
            };
            match recovery.advance(env, &mut replica, output) {
                Progress::Next(next) => job = next,
                Progress::Refused(reason) => return Err(reason),
                Progress::Done => break,
            }
        }
        match replica.store.epochs().standing {
            Standing::Intact => Ok(Stored(replica)),
            _ => Err("this server lost its data, and no leader has repaired it yet".into()),
        }
    }

    pub fn position(&self) -> Position {
        let Epochs { accepted, current, .. } = self.0.store.epochs();
        Position { accepted, current, last: self.0.history.last() }
    }

    /// Tells the state that is known to be committed, with its nodes in no set order.
    pub fn image(&mut self, mut tell: impl FnMut(Item<'_>)) {
        let (image, slice_size) = (self.0.db.begin_image(), Limits::default().snapshot_slice);
        loop {
            let (slice, last) = self.0.db.next_slice(image, slice_size);
            items(&slice).for_each(&mut tell);
            if last {
                return;
            }
        }
    }

    /// Tells what was logged after the image. Any of it may have been acknowledged.
    pub fn tail(&self, mut tell: impl FnMut(Zxid, Txn<'_>)) {
        for batch in self.0.history.after(self.0.history.committed()) {
            for record in batch.records() {
                tell(record.zxid, Txn::decode(record.body).expect("checked before it was logged"));
            }
        }
    }
}
