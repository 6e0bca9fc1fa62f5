//! The `[workload]` table of a scenario: the ranges and weights that a seed picks from.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};

use crate::Pick;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkloadSpec {
    pub clients: Pick<u32>,
    /// Moves made by all clients together. Most are one request; some are a few.
    pub ops: Pick<u32>,
    /// How many nodes the clients fight over.
    pub paths: Pick<u32>,
    /// Requests in flight at most, picked for each client.
    pub window: Pick<u32>,
    /// The session timeout, picked for each client. Servers allow 2 to 20.
    pub timeout_ticks: Pick<u32>,
    /// The size in bytes that some values are filled up to.
    pub value_size: Pick<u32>,
    /// Whether each seed switches some moves off and skews the weights of the rest.
    pub swarm: bool,
    /// The weight of each move. If empty, all moves have their usual weights.
    pub mix: BTreeMap<Move, u32>,
}

impl Default for WorkloadSpec {
    fn default() -> WorkloadSpec {
        WorkloadSpec {
            clients: Pick::range(1, 6),
            ops: Pick::range(40, 500),
            paths: Pick::range(2, 12),
            window: Pick::range(2, 64),
            timeout_ticks: Pick::range(3, 20),
            value_size: Pick::range(1, 2000),
            swarm: true,
            mix: BTreeMap::new(),
        }
    }
}

impl WorkloadSpec {
    /// Names the first key whose value cannot work, and says what was expected.
    pub fn validate(&self) -> Result<(), SpecError> {
        let limits = [
            ("clients", &self.clients, 0..=1000),
            ("ops", &self.ops, 0..=1_000_000),
            ("paths", &self.paths, 1..=10_000),
            ("window", &self.window, 1..=10_000),
            ("timeout_ticks", &self.timeout_ticks, 2..=20),
            ("value_size", &self.value_size, 0..=u16::MAX.into()),
        ];
        for (key, pick, allowed) in limits {
            if !pick.written().iter().all(|value| allowed.contains(value)) {
                return Err(SpecError::Range { key, allowed });
            }
        }
        if !self.mix.is_empty() && self.mix.values().all(|&weight| weight == 0) {
            return Err(SpecError::NoMoves);
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SpecError {
    #[error(
        "expected values from {} to {}",
        allowed.start(),
        allowed.end()
    )]
    Range { key: &'static str, allowed: RangeInclusive<u32> },
    #[error("expected at least one weight above 0")]
    NoMoves,
}

impl SpecError {
    /// The key of the `[workload]` table that is wrong.
    pub fn key(&self) -> &'static str {
        match self {
            SpecError::Range { key, .. } => key,
            SpecError::NoMoves => "mix",
        }
    }
}

/// Something that a client does: one request, or a few that belong together.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Move {
    Create,
    Delete,
    Set,
    /// Reads a node, then writes it if its version still holds.
    Cas,
    Get,
    Exists,
    Children,
    /// Creates a sequential node, or deletes an earlier one.
    Sequential,
    Ephemeral,
    Multi,
    /// A multi with a step that must fail, perhaps pipelined between sequential creates.
    FailingMulti,
    /// A run of reads, writes and syncs, all sent at once.
    Pipeline,
    SyncRead,
    /// A read that sets a one-shot watch.
    Watch,
    /// addWatch, persistent or recursive.
    PersistentWatch,
    /// removeWatches or checkWatches.
    RemoveWatch,
    /// Moves to another server, perhaps with writes in flight, and goes on at once.
    Hop,
    /// Closes the session, perhaps pipelined with ephemeral creates.
    Close,
    Abandon,
    /// Sends nothing for about a session timeout.
    Silence,
    Container,
    Ttl,
    /// setACL or a create with an ACL, often with a write pipelined behind it.
    Acl,
    MultiRead,
    /// getACL, getEphemerals, getAllChildrenNumber or whoAmI.
    Inspect,
    /// Sets, reads or removes a quota.
    Quota,
    /// A request with a bad path, flag or ACL.
    Invalid,
    /// The super user changes the membership, if the ensemble allows that.
    Reconfig,
    /// A setACL that forbids writes or allows them again, with one pipelined behind it.
    AclRace,
}

impl Move {
    pub fn usual_weight(self) -> u32 {
        use Move::*;
        match self {
            Set => 60,
            Get | Watch => 40,
            Create | Sequential | Ephemeral | Multi => 25,
            Delete | Cas | Children | SyncRead | Hop | Reconfig => 15,
            Exists | FailingMulti | Acl => 10,
            Pipeline | PersistentWatch | Close | Container | Ttl | MultiRead | Inspect => 6,
            RemoveWatch | Silence => 4,
            Abandon | Quota | Invalid => 2,
            AclRace => 0,
        }
    }
}
