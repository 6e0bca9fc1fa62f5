//! What goes wrong, to whom, when, and for how long.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Target, is_default};

/// ```toml
/// do = "power-loss"
/// target = "trigger"
/// on = { event = "epochs-stored", from = "follower", nth = 2 }
/// for = "1.5s"
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    #[serde(rename = "do")]
    pub kind: FaultKind,
    /// A fault at a time waits until a server has the role that it aims at.
    pub target: Target,
    /// Chooses among the servers that fit a role, counting round from the lowest id.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pick: u32,
    /// The other side of a network fault. If left out, all other servers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub peer: Option<Target>,
    /// When it strikes or, with `on`, from when events are counted.
    #[serde(default, with = "humantime_serde", skip_serializing_if = "is_default")]
    pub at: Duration,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on: Option<Trigger>,
    /// If left out, until the run heals.
    #[serde(rename = "for", default, with = "humantime_serde")]
    #[serde(skip_serializing_if = "is_default")]
    pub lasts: Option<Duration>,
    /// The size of the fault, for the kinds that have one.
    #[serde(default, with = "humantime_serde", skip_serializing_if = "is_default")]
    pub by: Duration,
}

impl Fault {
    /// Strikes at the start, and lasts until the run heals.
    pub fn new(kind: FaultKind, target: impl Into<Target>) -> Fault {
        Fault {
            kind,
            target: target.into(),
            pick: 0,
            peer: None,
            at: Duration::ZERO,
            on: None,
            lasts: None,
            by: Duration::ZERO,
        }
    }

    /// All whom it names, each with its key.
    pub fn targets(&self) -> impl Iterator<Item = (&'static str, &Target)> {
        let from = self.on.as_ref().and_then(|on| on.from.as_ref());
        let keys =
            [("target", Some(&self.target)), ("peer", self.peer.as_ref()), ("on.from", from)];
        keys.into_iter().filter_map(|(key, target)| Some((key, target?)))
    }

    pub(super) fn targets_mut(&mut self) -> impl Iterator<Item = &mut Target> {
        let from = self.on.as_mut().and_then(|on| on.from.as_mut());
        [Some(&mut self.target), self.peer.as_mut(), from].into_iter().flatten()
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FaultKind {
    /// The process is killed. The page cache survives, and peers see their connections end.
    Crash,
    /// The machine goes dark. What was not synced is dropped, torn or reordered; peers are not told.
    PowerLoss,
    /// The process is asked to shut down.
    Stop,
    /// The process, a server or a client, stands still while its clocks go on.
    Pause,
    /// A crash, after which the files are gone. Strikes only while an unharmed quorum remains.
    Wipe,

    /// One bit of synced data flips. Strikes only while an unharmed quorum remains.
    BitRot,
    /// No disk operation finishes.
    DiskStall,
    /// Each disk operation takes `by` longer.
    SlowDisk,
    /// The next disk operation fails, and so does each until the fault ends.
    DiskError,
    /// Creating and writing fail, the latter part of the way through.
    DiskFull,

    /// Bytes between target and peer are held, both ways.
    Partition,
    /// Bytes from the target to the peer are held.
    OneWayOut,
    /// Bytes from the peer to the target are held.
    OneWayIn,
    /// The peers split into two halves that reach the target but not each other.
    Bridge,
    /// A partition that comes and goes, every `by`.
    Flap,
    /// Bytes between target and peer take `by` longer.
    SlowLink,
    /// Connections between target and peer are reset, and what was under way is lost.
    Reset,
    /// Only the target sees the reset. The peer learns of it when it sends after the fault's end.
    HalfOpen,
    /// New connections between target and peer are refused.
    Refuse,

    /// The wall clock is ahead by `by`.
    ClockAhead,
    /// The wall clock is behind by `by`.
    ClockBehind,

    /// An actor is cut off from all servers until they have expired its sessions.
    Expire,
}

impl FaultKind {
    pub const ALL: &[FaultKind] = <FaultKind as strum::VariantArray>::VARIANTS;

    pub fn id(self) -> &'static str {
        self.into()
    }

    /// Whether it acts between a target and a `peer`.
    pub fn is_network(self) -> bool {
        (FaultKind::Partition..=FaultKind::Refuse).contains(&self)
    }

    pub fn strikes_clients(self) -> bool {
        self.is_network() || self == FaultKind::Pause
    }

    pub fn strikes_actors(self) -> bool {
        self.strikes_clients() || matches!(self, FaultKind::Crash | FaultKind::Expire)
    }

    /// Whether it needs `by`.
    pub fn has_size(self) -> bool {
        use FaultKind::*;
        matches!(self, SlowDisk | Flap | SlowLink | ClockAhead | ClockBehind)
    }

    /// Whether it is over as soon as it has struck, so that `for` means nothing.
    pub fn is_instant(self) -> bool {
        matches!(self, FaultKind::BitRot | FaultKind::Reset)
    }
}

/// The protocol step or disk step at which a fault strikes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    pub event: Moment,
    /// Whose events count. If left out, every server's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Option<Target>,
    /// Counted from 1.
    #[serde(default = "first", skip_serializing_if = "is_first")]
    pub nth: u32,
    /// With none, the fault lands before the server's next batch or the disk's next step.
    #[serde(default, with = "humantime_serde", skip_serializing_if = "is_default")]
    pub delay: Duration,
    /// With no delay: the fault lands after this many of the effects (sends, disk jobs) of the
    /// batch that held the event. If left out, after all of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effects: Option<u32>,
}

impl Trigger {
    /// The first time that any server gets there.
    pub fn new(event: Moment) -> Trigger {
        Trigger { event, from: None, nth: 1, delay: Duration::ZERO, effects: None }
    }
}

fn first() -> u32 {
    1
}

fn is_first(nth: &u32) -> bool {
    *nth == 1
}

/// Something that a server reports (see its `Event`), or a step that its disk has just finished.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Moment {
    Recovered,
    Looking,
    Elected,
    EpochChosen,
    Discovered,
    Established,
    SteppedDown,
    EpochsStored,
    AckedEpoch,
    /// Any of the three that follow.
    SyncStarted,
    DiffStarted,
    TruncStarted,
    SnapStarted,
    Truncated,
    AckedNewLeader,
    Acked,
    Logging,
    Proposed,
    /// The leader proposed to open a session.
    SessionOpening,
    /// The leader proposed to expire a session.
    SessionExpiring,
    MembershipProposed,
    Committed,
    Applied,
    Loaded,
    MembershipActive,
    SnapshotStarted,
    SnapshotStored,
    Serving,
    SessionHeard,

    /// Any of those that follow.
    DiskStep,
    FileRead,
    FileCreated,
    LogWritten,
    LogSynced,
    SnapshotWritten,
    SnapshotSynced,
    ManifestWritten,
    ManifestSynced,
    FileRenamed,
    FileRemoved,
    FolderSynced,
}

impl Moment {
    pub const ALL: &[Moment] = <Moment as strum::VariantArray>::VARIANTS;
}
