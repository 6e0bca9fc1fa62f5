//! What the protocol does, for checkers and for faults that strike at protocol steps.

use zoosim_wire::Zxid;

use crate::config::{Membership, ServerId};
use crate::io::File;

/// How far a server's files can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
pub enum Standing {
    /// It holds all that it ever acknowledged.
    Intact,
    /// It has no files: it is new or was wiped, and cannot tell which.
    Blank,
    /// It has lost part of its history.
    Damaged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncKind {
    Diff,
    Trunc,
    Snap,
}

/// Why a server stopped leading or following.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum StepDown {
    /// Discovery and sync did not finish within `initLimit`.
    InitTimeout,
    LostQuorum,
    LostLeader,
    /// Another server has a newer epoch or a longer history.
    Outranked,
    DiskFailed,
    ZxidsExhausted,
    Reconfigured,
    Shutdown,
}

/// Why a transaction exists.
#[derive(Clone, Copy, Debug)]
pub enum Cause<'a> {
    OpenSession {
        session: i64,
        timeout_ms: i32,
    },
    /// A session resumed with another timeout.
    RenewSession {
        session: i64,
        timeout_ms: i32,
    },
    /// A client's write, which may be a refusal, a reconfig or a closeSession.
    Request {
        session: i64,
        xid: i32,
        /// The error code if it changes nothing. For a multi, that of the step that failed.
        refused: Option<i32>,
    },
    ExpireSession {
        session: i64,
    },
    /// The reaper removed a container or TTL node.
    Reap {
        path: &'a str,
    },
    /// The first leader of a reconfigurable ensemble recorded the membership.
    FirstMembership,
}

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// Recovery ended. The tree is at `applied`; entries up to `logged` wait for a leader's word.
    Recovered {
        accepted: u32,
        current: u32,
        applied: Zxid,
        logged: Zxid,
        standing: Standing,
    },
    Looking {
        round: u64,
    },
    /// The vote is over, and this server will lead or follow.
    Elected {
        leader: ServerId,
    },
    /// The leader-to-be picked its epoch from these servers' accepted epochs, its own included.
    EpochChosen {
        epoch: u32,
        accepted: &'a [(ServerId, u32)],
    },
    /// The leader-to-be got past discovery on the promises of `quorum`.
    Discovered {
        epoch: u32,
        quorum: &'a [ServerId],
    },
    /// `quorum` holds the leader's history up to `last`, which is now committed.
    Established {
        epoch: u32,
        last: Zxid,
        quorum: &'a [ServerId],
    },
    SteppedDown(StepDown),
    /// These reached the disk.
    EpochsStored {
        accepted: u32,
        current: u32,
        standing: Standing,
    },
    /// A follower told its leader that it has stored the new epoch.
    AckedEpoch {
        epoch: u32,
    },
    /// A follower learnt how its leader will bring it level.
    SyncStarted(SyncKind),
    /// A follower was told to drop all entries after `to`.
    Truncated {
        to: Zxid,
    },
    /// A follower told its leader that it has stored the epoch and the history up to `last`.
    AckedNewLeader {
        epoch: u32,
        last: Zxid,
    },
    /// This server, leader or follower, vouched that its log is durable up to `zxid`.
    Acked {
        zxid: Zxid,
    },
    /// The entries up to `last` not yet named by this event are being written at `start..end`.
    Logging {
        last: Zxid,
        file: File,
        start: u64,
        end: u64,
    },
    Proposed {
        zxid: Zxid,
        body: &'a [u8],
        cause: Cause<'a>,
    },
    /// The last proposal, or the one that is pending in a new leader's history, sets this membership.
    MembershipProposed {
        zxid: Zxid,
        membership: &'a Membership,
    },
    /// The leader committed up to `zxid` on the acks of `quorum`.
    Committed {
        zxid: Zxid,
        quorum: &'a [ServerId],
    },
    /// A committed transaction reached the tree, by any route, replay included.
    /// `state` is a digest of the tree, ACLs and sessions after it.
    Applied {
        zxid: Zxid,
        body: &'a [u8],
        state: u64,
    },
    /// The tree was replaced by a snapshot, from disk or from the leader.
    Loaded {
        zxid: Zxid,
        state: u64,
    },
    /// The membership that this server goes by, at start and at each change.
    MembershipActive(&'a Membership),
    SnapshotStarted {
        zxid: Zxid,
    },
    SnapshotStored {
        zxid: Zxid,
    },
    /// Clients are served from here on, until the next `SteppedDown`, `Elected` or `Serving`.
    Serving {
        read_only: bool,
    },
    /// The leader heard of this session, which restarts its timer.
    SessionHeard {
        session: i64,
        timeout_ms: i32,
    },
}
