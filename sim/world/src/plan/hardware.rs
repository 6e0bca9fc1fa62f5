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
    /// Servers are dealt into this many regions by id. A client is where its first server is.
    #[serde(skip_serializing_if = "is_one")]
    pub regions: u64,
    /// Added to a round trip from one region to another, half each way.
    #[serde(with = "humantime_serde", skip_serializing_if = "is_usual_rtt")]
    pub region_rtt: Duration,
}

const USUAL_RTT: Duration = Duration::from_millis(70);

fn is_one(count: &u64) -> bool {
    *count == 1
}

fn is_usual_rtt(rtt: &Duration) -> bool {
    *rtt == USUAL_RTT
}

impl NetworkPlan {
    /// What the way to another region adds to a link, if there is another.
    pub(crate) fn crossing(&self) -> Duration {
        if self.regions > 1 { self.region_rtt / 2 } else { Duration::ZERO }
    }
}

impl Default for NetworkPlan {
    fn default() -> NetworkPlan {
        NetworkPlan {
            latency: Duration::from_micros(200),
            spread: Duration::from_micros(200),
            jitter: Duration::from_micros(100),
            fragmentation: 0.02,
            buffer: 64 << 10,
            regions: 1,
            region_rtt: USUAL_RTT,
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
