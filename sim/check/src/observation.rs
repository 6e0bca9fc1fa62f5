//! What a testbed sees of servers and of its own faults.

use std::collections::BTreeMap;
use std::time::Duration;

use zoosim_wire::Zxid;

use crate::{Cause, ServerId};

/// What the bounds of the liveness checks are derived from.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub tick: Duration,
    /// In ticks.
    pub init_limit: u32,
    /// In ticks.
    pub sync_limit: u32,
    /// The longest that one message or one disk job takes while no fault is in force.
    pub lag: Duration,
}

#[derive(Clone, Copy, Debug)]
pub enum Observation<'a> {
    /// A fault struck: anything that may cost a connection, a role or more time than
    /// `Timing::lag`. Liveness is not owed again until `Healed`.
    Fault,
    /// No fault is in force, every server runs, and clocks are sane. A run starts so.
    Healed,
    Server {
        id: ServerId,
        /// The steady clock of the server's process.
        clock: Duration,
        /// The server's wall clock, in milliseconds since 1970.
        wall_ms: i64,
        event: ServerEvent<'a>,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum ServerEvent<'a> {
    /// A new process, before its first event.
    Started,
    /// The process is gone, for whatever reason.
    Stopped,
    /// All of its files were removed.
    Wiped,
    /// Some of its synced data was damaged.
    Rotted,
    /// A batch of inputs ended, in which it was handed bytes from these servers.
    Polled {
        heard: &'a [ServerId],
    },
    /// What recovery would find after a power cut now, or why it would fail.
    /// Most telling right after an ack and after a crash.
    Durable(Result<Disk, &'a str>),

    Recovered(Disk),
    Elected {
        leader: ServerId,
    },
    EpochChosen {
        epoch: u32,
        accepted: &'a [(ServerId, u32)],
    },
    Discovered {
        epoch: u32,
        quorum: &'a [ServerId],
    },
    Established {
        epoch: u32,
        last: Zxid,
        quorum: &'a [ServerId],
    },
    SteppedDown(StepDown),
    EpochsStored {
        accepted: u32,
        current: u32,
    },
    AckedEpoch {
        epoch: u32,
    },
    /// A follower learnt that a snapshot will replace its history.
    SnapStarted,
    Truncated {
        to: Zxid,
    },
    AckedNewLeader {
        epoch: u32,
        last: Zxid,
    },
    Acked {
        zxid: Zxid,
    },
    Proposed {
        zxid: Zxid,
        body: &'a [u8],
        cause: &'a Cause,
    },
    /// `Membership::version` is the zxid of the proposal.
    MembershipProposed(&'a Membership),
    Committed {
        zxid: Zxid,
        quorum: &'a [ServerId],
    },
    Applied {
        zxid: Zxid,
        body: &'a [u8],
        state: u64,
    },
    Loaded {
        zxid: Zxid,
        state: u64,
    },
    /// A standalone server need not report one.
    MembershipActive(&'a Membership),
    Serving {
        read_only: bool,
    },
    SessionHeard {
        session: i64,
        timeout_ms: i32,
    },
}

/// What a server's files hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Disk {
    pub accepted: u32,
    pub current: u32,
    /// The end of its history, committed or not.
    pub last: Zxid,
    /// It knows that it has lost part of its history. Having no files is not damage.
    pub damaged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepDown {
    /// Discovery and sync did not finish in time.
    InitTimeout,
    /// It lost its quorum or its leader.
    LostPeers,
    Outranked,
    DiskFailed,
    /// Zxids ran out, the membership changed, or it was told to shut down.
    Planned,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    /// The zxid of the transaction that set it, or zero for one from a file.
    pub version: Zxid,
    /// Each voter's weight, which counts only with groups.
    pub voters: BTreeMap<ServerId, u64>,
    pub observers: Vec<ServerId>,
    /// Empty for a plain majority.
    pub groups: Vec<Vec<ServerId>>,
}

impl Membership {
    pub(crate) fn has(&self, id: ServerId) -> bool {
        self.voters.contains_key(&id) || self.observers.contains(&id)
    }

    pub(crate) fn is_quorum(&self, counts: impl Fn(ServerId) -> bool) -> bool {
        // Each function gives how far the yeas outweigh the nays.
        let sign = |yes: bool| if yes { 1 } else { -1 };
        if self.groups.is_empty() {
            return self.voters.keys().map(|&id| sign(counts(id))).sum::<i128>() > 0;
        }
        let weight = |id: &ServerId| i128::from(self.voters.get(id).copied().unwrap_or(0));
        let lead = |group: &[ServerId]| -> i128 {
            group.iter().map(|id| weight(id) * sign(counts(*id))).sum()
        };
        let weighty = self.groups.iter().filter(|group| group.iter().any(|id| weight(id) > 0));
        weighty.map(|group| sign(lead(group) > 0)).sum::<i128>() > 0
    }
}
