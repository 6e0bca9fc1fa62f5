//! A server's settings.

mod dynamic_file;
mod error;
mod foreign_keys;
mod jaas;
mod membership;
mod membership_text;
mod properties;
mod reconfig;
#[cfg(test)]
mod tests;
mod zoo_cfg;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

pub use error::ConfigError;
pub use membership::{Address, Member, Membership, Role, ServerId};
pub use properties::Properties;
pub use reconfig::Reconfig;
pub use zoo_cfg::ReadFile;
use zoosim_wire::{MAX_REQUEST, ReplyHeader};

#[derive(Clone)]
pub struct Config {
    pub id: ServerId,
    /// From `zoo.cfg`. `None` is a standalone server.
    pub membership: Option<Membership>,
    pub client_address: Option<Address>,
    pub secure_client_address: Option<Address>,
    pub quorum_listen_on_all_ips: bool,
    /// Whether a member may have several addresses.
    pub multi_address: bool,

    pub tick: Duration,
    /// In ticks.
    pub init_limit: u32,
    /// In ticks.
    pub sync_limit: u32,
    pub min_session_timeout: Duration,
    pub max_session_timeout: Duration,
    /// How often the leader looks for containers and TTL nodes to remove.
    pub reap_interval: Duration,

    /// The operator vouches that this server, if it has no files, never had any.
    pub initialize: bool,
    pub reconfig_enabled: bool,
    /// Whether one voter means a standalone server, which an ensemble may then not shrink to.
    pub standalone_enabled: bool,
    pub read_only_mode: bool,
    pub extended_types: bool,
    pub enforce_quota: bool,
    pub skip_acl: bool,
    pub super_digest: Option<String>,
    /// Users and passwords for DIGEST-MD5, if SASL is set up.
    pub sasl_users: Option<BTreeMap<String, String>>,
    /// SASL users who pass every ACL check (`superUser`).
    pub sasl_super_users: Vec<String>,
    /// The certificate subject that passes every ACL check.
    pub x509_super_user: Option<String>,
    /// If not empty, a connection must log in by one of these schemes before it is served.
    pub required_auth: Vec<String>,
    /// `clientPortListenBacklog`, `dataDir` and `dataLogDir`. The host acts on them, and the
    /// four-letter words show them.
    pub listen_backlog: Option<i32>,
    pub data_dir: String,
    pub log_dir: String,
    /// The four-letter words to answer beside `srvr`, or `*`.
    pub words: Vec<String>,

    pub limits: Limits,
}

/// Sizes and counts. A testbed shrinks them, so that the paths at their edges are common.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// `jute.maxbuffer`: bytes in one request.
    pub max_request: usize,
    /// Bytes in the body of one reply. The default is all that a frame can hold.
    #[serde(skip)]
    pub max_reply: usize,
    /// `maxClientCnxns`: connections from one address, or 0 for any number.
    pub max_connections_per_address: usize,
    /// `maxCnxns`: client connections in all, or 0 for any number.
    pub max_connections: usize,
    /// `globalOutstandingLimit`: requests taken in and not yet answered.
    pub outstanding_requests: usize,
    /// Unsent bytes at which a client's requests are left unread.
    pub client_backlog: usize,
    /// Bytes of watches on this server, past which only connections that hold few get more.
    #[serde(skip)]
    pub watch_bytes: usize,
    /// Unsent bytes of all clients, past which little may pile up for any one.
    #[serde(skip)]
    pub total_client_backlog: usize,
    /// Unsent bytes at which a leader drops a follower.
    pub follower_backlog: usize,
    /// Bytes of committed transactions kept in memory to serve a DIFF.
    pub recent_bytes: usize,
    /// `snapCount`: transactions between snapshots.
    pub snap_count: u64,
    /// `snapSizeLimitInKb`, in bytes: logged between snapshots.
    pub snap_bytes: u64,
    /// Bytes in one slice of a snapshot.
    pub snapshot_slice: usize,
    /// `autopurge.snapRetainCount`: snapshots to keep with their logs.
    pub snapshots_kept: usize,
    /// Whether older files are removed.
    pub purge: bool,
    /// `preAllocSize`, in bytes: the size of a log file.
    pub log_size: u64,
    /// Transactions in one epoch, after which the leader makes way for a new one.
    pub epoch_length: u32,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            max_request: MAX_REQUEST,
            max_reply: i32::MAX as usize - ReplyHeader::SIZE,
            max_connections_per_address: 60,
            max_connections: 0,
            outstanding_requests: 1000,
            client_backlog: 1 << 20,
            watch_bytes: 4 << 30,
            total_client_backlog: 256 << 20,
            follower_backlog: 256 << 20,
            recent_bytes: 8 << 20,
            snap_count: 100_000,
            snap_bytes: 4 << 30,
            snapshot_slice: 256 << 10,
            snapshots_kept: 3,
            purge: true,
            log_size: 16 << 20,
            epoch_length: u32::MAX,
        }
    }
}

impl Default for Config {
    /// A standalone server on 127.0.0.1:2181, with ZooKeeper's defaults.
    fn default() -> Config {
        let tick = Duration::from_secs(3);
        Config {
            id: 0,
            membership: None,
            client_address: Some(Address { host: "127.0.0.1".into(), port: 2181 }),
            secure_client_address: None,
            quorum_listen_on_all_ips: false,
            multi_address: false,
            tick,
            init_limit: 10,
            sync_limit: 5,
            min_session_timeout: 2 * tick,
            max_session_timeout: 20 * tick,
            reap_interval: Duration::from_secs(60),
            initialize: false,
            reconfig_enabled: false,
            standalone_enabled: true,
            read_only_mode: false,
            extended_types: false,
            enforce_quota: false,
            skip_acl: false,
            super_digest: None,
            sasl_users: None,
            sasl_super_users: Vec::new(),
            x509_super_user: None,
            required_auth: Vec::new(),
            data_dir: String::new(),
            log_dir: String::new(),
            listen_backlog: None,
            words: Vec::new(),
            limits: Limits::default(),
        }
    }
}

impl Config {
    pub fn init_timeout(&self) -> Duration {
        self.tick * self.init_limit
    }

    pub fn sync_timeout(&self) -> Duration {
        self.tick * self.sync_limit
    }
}

/// Leaves out the super user's digest and the SASL passwords.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("id", &self.id)
            .field("membership", &self.membership)
            .field("client_address", &self.client_address)
            .field("secure_client_address", &self.secure_client_address)
            .field("tick", &self.tick)
            .field("init_limit", &self.init_limit)
            .field("sync_limit", &self.sync_limit)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
