use std::time::Duration;

use zoosim_wire::{MAX_REQUEST, Zxid};

use crate::SaslLogin;

#[derive(Clone, Debug)]
pub struct Settings {
    /// How many servers there are. The session names them by index and tries them in turn.
    pub hosts: usize,
    pub first_host: usize,
    /// The session timeout to ask for. The server has the last word.
    pub timeout: Duration,
    /// Whether a server that is cut off from its quorum will do, for reading.
    pub read_only: bool,
    /// The pause after every host has failed once. It doubles with each further round, up to an
    /// eighth of the timeout.
    pub backoff: Duration,
    /// Makes the pauses of different clients differ.
    pub seed: u64,
    /// Watches are set again in requests of about this many bytes. Keep it well below the
    /// servers' `jute.maxbuffer`.
    pub watch_batch: usize,
    /// The largest reply to accept, in bytes.
    pub max_reply: usize,
    /// The largest request that a [`Client`](crate::Client) sends: the servers' `jute.maxbuffer`.
    pub max_request: usize,
    /// No server that is behind this will do.
    pub last_zxid: Zxid,
    /// The session counts as connected only once this login has succeeded.
    pub sasl: Option<SaslLogin>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            hosts: 1,
            first_host: 0,
            timeout: Duration::from_secs(30),
            read_only: false,
            backoff: Duration::from_millis(20),
            seed: 0,
            watch_batch: MAX_REQUEST / 8,
            max_reply: 64 << 20,
            max_request: MAX_REQUEST,
            last_zxid: Zxid::ZERO,
            sasl: None,
        }
    }
}
