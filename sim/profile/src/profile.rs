//! The figures, as they are printed and saved.

use std::collections::BTreeMap;
use std::io::Read;

use serde::{Deserialize, Serialize};
use zoosim_server::config::ServerId;

/// Far above any profile that can be measured.
const LARGEST_FILE: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The version of this format.
    pub zoosim_profile: u32,
    pub build: String,
    pub scenario: Option<String>,
    pub seed: u64,
    pub setup: Setup,
    /// By rising load.
    pub loads: Vec<Load>,
}

/// What was measured. Times are means.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub voters: usize,
    pub observers: usize,
    pub regions: u64,
    pub region_rtt_ms: f64,
    /// One way, within a region.
    pub link_ms: f64,
    pub fsync_ms: f64,
    /// Each disk and link that is slower than the rest, in words.
    pub slowed: Vec<String>,
    pub value_size: u16,
    /// A load of fewer writes in flight has one connection for each.
    pub connections: usize,
}

/// One closed loop: each reply makes room for the next write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub in_flight: usize,
    pub leader: ServerId,
    /// How many writes the figures rest on.
    pub writes: usize,
    pub per_second: f64,
    pub latency: Latency,
    /// By the role of the client's server.
    pub through: BTreeMap<Role, Latency>,
    /// Their means add up to that of `latency`.
    pub stages: BTreeMap<Stage, Latency>,
    pub per_write: PerWrite,
    /// Transactions in one fsync of a log.
    pub batch_size: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub mean_ms: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

/// Summed over all servers. A message is one write to a socket.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PerWrite {
    /// Between servers.
    pub messages: f64,
    pub bytes: f64,
    /// To and from clients.
    pub client_messages: f64,
    pub client_bytes: f64,
    pub logged_bytes: f64,
    pub fsyncs: f64,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Leader,
    Follower,
    Observer,
}

/// Each begins where the one before it ends.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    #[strum(to_string = "to leader")]
    ToLeader,
    Queued,
    Fsync,
    Quorum,
    Apply,
    Reply,
}

impl Stage {
    pub const ALL: [Stage; 6] =
        [Stage::ToLeader, Stage::Queued, Stage::Fsync, Stage::Quorum, Stage::Apply, Stage::Reply];

    pub fn ends_when(self) -> &'static str {
        match self {
            Stage::ToLeader => "the leader has taken the request in and given it a zxid",
            Stage::Queued => "the leader's earlier fsync is over, and this write's begins",
            Stage::Fsync => "the leader has synced the write, or a quorum has without it",
            Stage::Quorum => "a quorum has acknowledged it",
            Stage::Apply => "the client's server has heard of the commit, and applied it",
            Stage::Reply => "the client has the reply",
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadProfile {
    #[error("{0}")]
    Unreadable(#[from] std::io::Error),
    #[error("the file is larger than {} MiB", LARGEST_FILE >> 20)]
    TooLarge,
    #[error("it is not UTF-8 text: save it as UTF-8")]
    NotUtf8,
    #[error("expected what `zoosim profile --json` prints: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it has format {0}, and this build reads {known}", known = Profile::FORMAT)]
    Format(u32),
    #[error("it holds no loads")]
    Empty,
}

impl Profile {
    pub const FORMAT: u32 = 1;

    pub fn read(input: impl Read) -> Result<Profile, BadProfile> {
        #[derive(Deserialize)]
        struct Head {
            zoosim_profile: u32,
        }
        let mut bytes = Vec::new();
        if input.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64 > LARGEST_FILE {
            return Err(BadProfile::TooLarge);
        }
        let text = str::from_utf8(&bytes).map_err(|_| BadProfile::NotUtf8)?;
        let text = text.trim_start_matches('\u{feff}');
        match serde_json::from_str(text)? {
            Head { zoosim_profile: Profile::FORMAT } => {}
            Head { zoosim_profile } => return Err(BadProfile::Format(zoosim_profile)),
        }
        let profile: Profile = serde_json::from_str(text)?;
        if profile.loads.is_empty() { Err(BadProfile::Empty) } else { Ok(profile) }
    }
}

/// With so few digits a figure reads back from JSON exactly as it was.
pub(crate) fn rounded(figure: f64) -> f64 {
    (figure * 1e6).round() / 1e6
}

pub(crate) fn milliseconds(time: std::time::Duration) -> f64 {
    rounded(time.as_secs_f64() * 1e3)
}
