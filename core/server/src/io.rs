//! What passes between the server and its host. A host carries out effects and decides nothing.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::config::{Address, Membership, ServerId};

/// The host's two clocks, read together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// Time since any fixed moment. It never goes back, and all deadlines are on it.
    pub steady: Duration,
    /// Milliseconds since 1970. It may jump either way, and only stamps nodes.
    pub wall_ms: i64,
}

/// Names one connection, and is never used for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnId(pub u64);

impl ConnId {
    /// A small number that no other open connection has, to index a table with.
    pub fn slot(self) -> usize {
        self.0 as u32 as usize
    }
}

/// What a connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Port {
    Client,
    SecureClient,
    Quorum,
    Election,
}

/// Who is at the other end of an accepted connection.
#[derive(Clone, Debug)]
pub struct Remote {
    pub address: SocketAddr,
    /// The subject of the certificate that TLS verified, in RFC 2253 form.
    pub certificate: Option<String>,
}

impl Remote {
    /// A caller whose address proves nothing, as a proxy or a browser may stand in for it. It is
    /// given one from the block that routers discard, so that no real network's ACL admits it.
    pub const UNKNOWN: Remote = Remote {
        address: SocketAddr::new(IpAddr::V6(Ipv6Addr::new(0x100, 0, 0, 0, 0, 0, 0, 0)), 0),
        certificate: None,
    };
}

/// Something for the host to do, in the order given.
#[derive(Debug)]
pub enum Effect {
    /// Accept connections at `address`, in place of any earlier address for this port.
    Listen { port: Port, address: Address },
    /// Resolve `address` afresh and dial it. Bytes sent meanwhile wait; failure is a close.
    Connect { conn: ConnId, port: Port, server: ServerId, address: Address },
    /// Queue bytes, and report them with `handle_sent` as the network takes them.
    Send { conn: ConnId, bytes: Bytes },
    /// Stop or resume reading, so that the sender feels the pressure.
    Read { conn: ConnId, enabled: bool },
    /// Send what is queued, within a bounded time, then close. Nothing more is reported.
    Close { conn: ConnId },
    /// Run `ops` one after another up to the first failure, then call `handle_disk`.
    /// A lane has one job at a time; the lanes run side by side.
    Disk { lane: Lane, ops: Vec<DiskOp> },
    /// A reconfiguration took effect. The log is its record; a host may mirror it in files.
    Reconfigured(Arc<Membership>),
    /// The server has stopped: as it was asked to, or for the reason given.
    Exit(Result<(), String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// What replies and acks wait for.
    Log,
    /// Snapshots and purging.
    Background,
    /// Reads for the change feed.
    Feed,
}

/// The server's own folders under `dataDir` and `dataLogDir`. They may be the same folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dir {
    Data,
    Log,
}

/// Every file that the server keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum File {
    /// The epochs, and which snapshots and logs make up the history.
    Manifest,
    /// The next manifest, until it is renamed.
    ManifestDraft,
    Snapshot(u64),
    Log(u64),
}

impl File {
    pub fn dir(self) -> Dir {
        match self {
            File::Log(_) => Dir::Log,
            File::Manifest | File::ManifestDraft | File::Snapshot(_) => Dir::Data,
        }
    }

    /// The inverse of `Display`. Other names are not ours.
    pub fn from_name(name: &str) -> Option<File> {
        let file = match name.split_once('.') {
            None => File::Manifest,
            Some(("snapshot", number)) => File::Snapshot(number.parse().ok()?),
            Some(("log", number)) => File::Log(number.parse().ok()?),
            Some(_) => File::ManifestDraft,
        };
        (file.to_string() == name).then_some(file)
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            File::Manifest => write!(f, "manifest"),
            File::ManifestDraft => write!(f, "manifest.draft"),
            File::Snapshot(number) => write!(f, "snapshot.{number:010}"),
            File::Log(number) => write!(f, "log.{number:010}"),
        }
    }
}

/// One step on disk, with POSIX's promises and no more. A crash may land between any two.
#[derive(Clone, Debug)]
pub enum DiskOp {
    /// Lists our files in both folders.
    List,
    /// Reads up to `len` bytes: fewer only at the end of the file.
    Read {
        file: File,
        offset: u64,
        len: usize,
    },
    /// Makes the file if it is missing, and sets its length. The content reads as zeros, since a
    /// length above zero is given only to a file that was never written.
    Create {
        file: File,
        len: u64,
    },
    Write {
        file: File,
        offset: u64,
        bytes: Bytes,
    },
    /// Makes the content and length durable, but not the name.
    Sync(File),
    /// Replaces `to`, in the same folder.
    Rename {
        from: File,
        to: File,
    },
    /// Succeeds if the file is already gone.
    Remove(File),
    /// Makes the folder's names durable.
    SyncDir(Dir),
}

/// What the last operation of a job gave.
#[derive(Clone, Debug)]
pub enum DiskOutput {
    Done,
    /// Each file with its length, in any order.
    Listing(Vec<(File, u64)>),
    Data(Bytes),
}

/// Names the operation that failed, the file and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct DiskError(pub String);

pub type DiskResult = Result<DiskOutput, DiskError>;
