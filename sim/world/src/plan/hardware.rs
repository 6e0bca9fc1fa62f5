//! How the network and the disks behave while nothing is wrong with them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkPlan {
    /// The least time that bytes take from one node to another.
    #[serde(with = "humantime_serde")]
    pub latency: Duration,
    /// Each link, in each direction, is slower by a fixed part of this.
    #[serde(with = "humantime_serde")]
    pub spread: Duration,
    /// Each segment is later by up to this. A connection keeps its order.
    #[serde(with = "humantime_serde")]
    pub jitter: Duration,
    /// The chance, from 0 to 1, that a piece of data is cut in two, and so again for the rest.
    pub fragmentation: f64,
    /// Bytes that a connection holds in each direction before the sender has to wait.
    pub buffer: usize,
}

impl Default for NetworkPlan {
    fn default() -> NetworkPlan {
        NetworkPlan {
            latency: Duration::from_micros(200),
            spread: Duration::from_micros(200),
            jitter: Duration::from_micros(100),
            fragmentation: 0.02,
            buffer: 64 << 10,
        }
    }
}

/// Each operation takes from half to one and a half times its figure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DiskPlan {
    /// An operation that the page cache serves.
    #[serde(with = "humantime_serde")]
    pub latency: Duration,
    /// Syncing a file or a folder.
    #[serde(with = "humantime_serde")]
    pub sync_latency: Duration,
}

impl Default for DiskPlan {
    fn default() -> DiskPlan {
        DiskPlan { latency: Duration::from_micros(30), sync_latency: Duration::from_millis(1) }
    }
}
