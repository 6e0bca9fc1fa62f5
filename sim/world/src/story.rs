//! A run in protocol terms: who led, which faults struck, and what they cost.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use zoosim_server::config::ServerId;
use zoosim_server::inspect::Contents;
use zoosim_wire::Zxid;

use crate::FaultKind;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Beat {
    #[serde(with = "humantime_serde")]
    pub at: Duration,
    /// Whom it is about, if it is about one server.
    pub server: Option<ServerId>,
    #[serde(flatten)]
    pub what: Happening,
}

/// `Display` gives a phrase to follow the server's name.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "what", rename_all = "kebab-case")]
pub enum Happening {
    Phase {
        phase: Phase,
    },
    /// `fault` is an index into `Plan::faults`.
    FaultBegan {
        fault: usize,
        kind: FaultKind,
        targets: Vec<Party>,
        peers: Vec<Party>,
    },
    FaultEnded {
        fault: usize,
        kind: FaultKind,
    },
    /// A proposed membership needs servers that were wiped or had bit rot.
    BeyondRepair,
    Started,
    /// The process ended, having logged up to `logged`, of which the disk holds up to `durable`.
    Down {
        logged: Zxid,
        durable: Option<Zxid>,
    },
    /// An operation on its disk gave an error.
    DiskFailed {
        op: String,
    },
    /// What power loss, an I/O error or rot did to one file.
    DiskHarmed {
        file: String,
        harm: String,
    },
    Recovered {
        accepted: u32,
        current: u32,
        applied: Zxid,
        logged: Zxid,
        standing: String,
    },
    Looking,
    Elected {
        leader: ServerId,
    },
    Established {
        epoch: u32,
        last: Zxid,
        quorum: Vec<ServerId>,
    },
    SteppedDown {
        why: String,
    },
    EpochsStored {
        accepted: u32,
        current: u32,
    },
    SyncStarted {
        by: String,
    },
    Truncated {
        to: Zxid,
    },
    Joined {
        epoch: u32,
        last: Zxid,
    },
    SnapshotStored {
        zxid: Zxid,
    },
    Membership {
        voters: Vec<ServerId>,
        observers: Vec<ServerId>,
    },
    SessionExpiring {
        session: i64,
        zxid: Zxid,
    },
    Serving {
        read_only: bool,
    },
    /// What an actor noted, or what befell it.
    Note {
        client: u32,
        text: String,
    },
    /// There are several for each transaction, so a story in JSON leaves them out.
    #[serde(skip)]
    Write(WriteStep),
}

/// A step of transactions on their way through a server.
#[derive(Clone, Debug, PartialEq)]
pub enum WriteStep {
    Proposed { zxid: Zxid, text: String },
    Logging { last: Zxid },
    Acked { last: Zxid },
    Committed { last: Zxid, quorum: Vec<ServerId> },
    Applied { zxid: Zxid },
    Loaded { zxid: Zxid },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    #[strum(to_string = "faults and workload begin")]
    Faults,
    #[strum(to_string = "all faults are healed")]
    Healing,
    #[strum(to_string = "the actors are told to wind down")]
    WindingDown,
    #[strum(to_string = "the ensemble is left in peace")]
    Quiet,
    #[strum(to_string = "all servers lose power and restart, and everything is read back")]
    ReadBack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Party {
    Server(ServerId),
    Client(u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Activity {
    #[default]
    Down,
    Recovering,
    Looking,
    Following,
    Leading,
}

/// A server as its events have shown it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ServerState {
    pub id: ServerId,
    pub activity: Activity,
    /// Whether it takes writes from clients.
    pub serving: bool,
    pub accepted_epoch: u32,
    pub current_epoch: u32,
    pub logged: Zxid,
    /// The end of the history that would survive power loss, if the files can be read.
    pub durable: Option<Zxid>,
    pub applied: Zxid,
    /// A digest of the tree at `applied`.
    pub state: u64,
    /// What else would survive power loss.
    pub disk: Option<DiskState>,
    /// Why the files cannot be read.
    pub unreadable: Option<String>,
    /// If it is down, as they were when it went down.
    #[serde(flatten)]
    pub contents: Contents,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DiskState {
    pub accepted_epoch: u32,
    pub current_epoch: u32,
    pub standing: String,
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Party::Server(id) => write!(f, "server {id}"),
            Party::Client(id) => write!(f, "client {id}"),
        }
    }
}

impl fmt::Display for Happening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Happening::*;
        match self {
            Phase { phase } => write!(f, "{phase}"),
            FaultBegan { kind, targets, peers, .. } if peers.is_empty() => {
                write!(f, "{kind} strikes {}", list(targets))
            }
            FaultBegan { kind, targets, peers, .. } => {
                write!(f, "{kind} strikes {} against {}", list(targets), list(peers))
            }
            FaultEnded { kind, .. } => write!(f, "{kind} ends"),
            BeyondRepair => {
                write!(
                    f,
                    "the new membership has no unharmed quorum: only safety is owed from here"
                )
            }
            Started => write!(f, "starts"),
            Down { logged, durable: Some(durable) } if durable < logged => {
                write!(f, "is down; it had logged up to {logged}, but only {durable} is durable")
            }
            Down { .. } => write!(f, "is down"),
            DiskFailed { op } => write!(f, "fails to {op}"),
            DiskHarmed { file, harm } => write!(f, "{file}: {harm}"),
            Recovered { accepted, current, applied, logged, standing } => write!(
                f,
                "recovers {standing}: epoch {current} (accepted {accepted}), \
                 applied {applied}, logged {logged}"
            ),
            Looking => write!(f, "looks for a leader"),
            Elected { leader } => write!(f, "elects server {leader}"),
            Established { epoch, last, quorum } => {
                write!(f, "leads epoch {epoch} from {last}, on the acks of {}", list(quorum))
            }
            SteppedDown { why } => write!(f, "gives up its role: {why}"),
            EpochsStored { accepted, current } => {
                write!(f, "stores epoch {current} (accepted {accepted})")
            }
            SyncStarted { by } => write!(f, "syncs by {by}"),
            Truncated { to } => write!(f, "truncates its log to {to}"),
            Joined { epoch, last } => {
                write!(f, "acknowledges epoch {epoch}'s history up to {last}")
            }
            SnapshotStored { zxid } => write!(f, "stores a snapshot at {zxid}"),
            Membership { voters, observers } if observers.is_empty() => {
                write!(f, "goes by voters {}", list(voters))
            }
            Membership { voters, observers } => {
                write!(f, "goes by voters {} and observers {}", list(voters), list(observers))
            }
            SessionExpiring { session, zxid } => {
                write!(f, "expires session {session:#x} at {zxid}")
            }
            Note { text, .. } => f.write_str(text),
            Serving { read_only: true } => write!(f, "serves reads only"),
            Serving { read_only: false } => write!(f, "serves clients"),
            Write(step) => step.fmt(f),
        }
    }
}

impl fmt::Display for WriteStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            WriteStep::Proposed { zxid, text } => write!(f, "proposes {zxid}: {text}"),
            WriteStep::Logging { last } => write!(f, "writes its log up to {last}"),
            WriteStep::Acked { last } => write!(f, "acknowledges up to {last}"),
            WriteStep::Committed { last, quorum } => {
                write!(f, "commits up to {last}, on the acks of {}", list(quorum))
            }
            WriteStep::Applied { zxid } => write!(f, "applies {zxid}"),
            WriteStep::Loaded { zxid } => write!(f, "loads a snapshot at {zxid}"),
        }
    }
}

fn list(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
