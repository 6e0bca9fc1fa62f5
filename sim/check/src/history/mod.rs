//! What clients sent and received.

mod file;
mod lines;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use zoosim_wire::{ConnectRequest, ConnectResponse, ErrorCode, Reply, Request, WatchEvent, Zxid};

use crate::Evidence;
pub use file::BadHistory;

/// The `N` of `server.N`.
pub type ServerId = u64;

/// Any number that no other connection of the history has.
pub type ConnectionId = u64;

/// A run as its clients saw it, from an empty tree on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    pub settings: Settings,
    /// In the order in which they happened.
    pub records: Vec<Record>,
    /// All that servers delivered, in order. Without it, the checker infers what it can.
    pub transactions: Option<Vec<Transaction>>,
}

/// What the model must know about the servers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub sync: SyncPromise,
    /// Allow Apache ZooKeeper's habits: setWatches reports changes to unreadable nodes, a read may
    /// follow its session's end, a read-only server may show writes that were never committed,
    /// replies may skip a write whose session has moved, and with a weak `sync` the leader answers
    /// one without applying all that it has committed.
    pub apache: bool,
    /// Who led each epoch, as far as is known. It narrows the last of those habits.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub leaders: BTreeMap<u32, ServerId>,
    pub extended_types: bool,
    pub enforce_quota: bool,
    pub reconfig_enabled: bool,
    pub skip_acl: bool,
    pub super_digest: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SyncPromise {
    /// A read after a sync sees all that any client saw before the sync was sent.
    #[default]
    Strong,
    /// The same, unless a newer epoch has begun: a deposed leader may answer a sync.
    Weak,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Record {
    /// Since the start of the run. A frame is sent no earlier, and received no later.
    #[serde(rename = "time_ns", with = "nanos")]
    pub time: Duration,
    pub connection: ConnectionId,
    #[serde(flatten)]
    pub entry: Entry,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// The client sent its handshake.
    Open(Open),
    /// The answer to the handshake. A timeout of 0 says that the session has expired.
    Connected(ConnectResponse),
    /// The client sent a request, which may be a ping.
    Request(Sent),
    Reply(Reply),
    Event(WatchEvent),
    /// Requests without a reply have unknown outcomes.
    Closed(ClosedBy),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Open {
    pub client: u32,
    pub server: ServerId,
    /// The client's, as the server sees it.
    pub address: IpAddr,
    pub handshake: ConnectRequest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sent {
    /// No two writes of a session have the same.
    pub xid: i32,
    pub body: Request,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClosedBy {
    Client,
    /// Or the network.
    Server,
}

/// A step of the write order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transaction {
    pub zxid: Zxid,
    /// When it was proposed.
    #[serde(rename = "time_ns", with = "nanos")]
    pub time: Duration,
    /// The leader's wall clock by then.
    pub wall_ms: Option<i64>,
    pub cause: Cause,
}

/// Why a transaction exists.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Cause {
    OpenSession {
        session: i64,
        timeout_ms: i32,
    },
    /// A session resumed with another timeout.
    RenewSession {
        session: i64,
        timeout_ms: i32,
    },
    /// A client's write. `refused` is the error if it changed nothing; for a multi, the culprit's.
    Request {
        session: i64,
        xid: i32,
        refused: Option<ErrorCode>,
    },
    ExpireSession {
        session: i64,
    },
    /// The reaper removed a container or TTL node.
    Reap {
        path: String,
    },
    /// The first leader of a reconfigurable ensemble recorded the membership.
    FirstMembership,
}

impl History {
    /// A record in words, such as `client 2: getData /a`.
    pub fn describe(&self, index: usize) -> Evidence {
        let Record { time, connection, entry } = &self.records[index];
        let open = self.records[..=index].iter().rev().find_map(|record| match &record.entry {
            Entry::Open(open) if record.connection == *connection => Some(open),
            _ => None,
        });
        let who = match open {
            Some(open) => format!("client {} at server {}", open.client, open.server),
            None => format!("connection {connection}"),
        };
        Evidence { time: *time, record: Some(index), text: format!("{who} {entry}") }
    }
}

impl std::fmt::Display for Entry {
    /// Goes on from "the client ".
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Entry::Open(Open { handshake, .. }) => {
                match handshake.session_id {
                    0 => write!(f, "asks for a session")?,
                    session => write!(f, "resumes session {session:#x}")?,
                }
                write!(f, ", having seen {}", handshake.last_zxid_seen)
            }
            Entry::Connected(ConnectResponse { timeout_ms: ..=0, .. }) => {
                write!(f, "is told that its session has expired")
            }
            Entry::Connected(ConnectResponse { session_id, timeout_ms, read_only, .. }) => {
                let mode = if *read_only == Some(true) { ", read-only" } else { "" };
                write!(f, "has session {session_id:#x}, timeout {timeout_ms}ms{mode}")
            }
            Entry::Request(Sent { xid, body }) => write!(f, "sends #{xid} {body}"),
            Entry::Reply(reply) => write!(f, "gets #{} {reply}", reply.xid),
            Entry::Event(event) => write!(f, "gets the event {event}"),
            Entry::Closed(ClosedBy::Client) => write!(f, "closes the connection"),
            Entry::Closed(ClosedBy::Server) => write!(f, "loses the connection"),
        }
    }
}

/// A time as a whole number of nanoseconds.
pub(crate) mod nanos {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(time.as_nanos() as u64)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        u64::deserialize(deserializer).map(Duration::from_nanos)
    }
}
