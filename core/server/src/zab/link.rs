//! What the two ports between servers have in common.

use zoosim_wire::{Framer, Zxid};

use super::ensemble_id;
use super::message::Hello;
use crate::config::ServerId;
use crate::env::Env;
use crate::hooks::Standing;
use crate::replica::Replica;

/// The most that a connection may send before it has said who it is.
pub const GREETING_LIMIT: usize = 4096;
/// The most connections that may wait on each of the two ports between servers.
pub const WAITING_LIMIT: usize = 512;

/// Between servers that know each other, a frame is as large as its transactions.
pub fn peer_framer() -> Framer {
    Framer::new(i32::MAX as usize)
}

impl Hello {
    pub fn of<H>(env: &Env<H>, replica: &Replica) -> Hello {
        let (epochs, last) = (replica.store.epochs(), replica.history.last());
        Hello {
            id: env.config.id,
            ensemble: ensemble_id::claim(epochs.ensemble, last),
            standing: epochs.standing,
            accepted: epochs.accepted,
            current: epochs.current,
            last,
        }
    }

    pub fn is_intact(&self) -> bool {
        self.standing == Standing::Intact
    }

    /// Orders histories: the higher holds all that the lower could have seen committed.
    pub fn rank(&self) -> (u32, Zxid) {
        (self.current, self.last)
    }
}

/// Whether to talk to this server at all. With reconfiguration, it may be one that is to be added.
pub fn is_welcome<H>(env: &Env<H>, replica: &Replica, id: ServerId, ensemble: u64) -> bool {
    if !ensemble_id::agree(Hello::of(env, replica).ensemble, ensemble) {
        tracing::error!("refusing server {id}: its data is from another ensemble");
        return false;
    }
    let known = env.config.reconfig_enabled || replica.membership().members.contains_key(&id);
    if !known {
        tracing::warn!("refusing server {id}: zoo.cfg does not name it");
    }
    known && id != env.config.id
}
