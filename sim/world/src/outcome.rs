//! What a run is asked for, and what comes of it.

use std::time::Duration;

use zoosim_check::{History, Violation};
use zoosim_server::hooks::Bug;

use crate::messages::Message;
use crate::meter::Reading;
use crate::service::Service;
use crate::story::{Beat, ServerState};

/// None of these but `bug` changes what happens in a run.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The known mistake that every server makes.
    pub bug: Option<Bug>,
    /// Stop at this time, and check what has happened so far.
    pub until: Option<Duration>,
    /// Fill in `Outcome::history`.
    pub history: bool,
    /// Fill in `Outcome::story` and `Outcome::servers`.
    pub story: bool,
    /// Fill in `Outcome::messages`.
    pub messages: bool,
    /// Fill in `Outcome::readings`.
    pub meter: bool,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// The first guarantee that broke.
    pub violation: Option<Violation>,
    /// A reconfiguration came to need a damaged voter, so L1 and L2 were no longer owed.
    pub overtaxed: bool,
    /// The run never returned, and its thread goes on using a core.
    pub hung: bool,
    /// Client requests that got a reply, not counting pings.
    pub ops: u64,
    /// The successful writes among `ops`.
    pub writes: u64,
    pub service: Service,
    /// Leaders established.
    pub elections: u64,
    /// Simulated time, with healing and the final checks.
    pub sim_time: Duration,
    /// Things that happened in the world: a measure of what the run cost.
    pub events: u64,
    /// How many faults of each kind had an effect, in the order of `FaultKind::ALL`.
    pub faults: Vec<u64>,
    /// For each of `Plan::faults`, when it struck, if it had an effect.
    pub struck: Vec<Option<Duration>>,
    /// How often each mark was hit, in the order of `Mark::ALL`.
    pub marks: Vec<u64>,
    /// Covers every event, and is the same on every machine and in every build profile.
    pub digest: u64,
    pub history: Option<History>,
    pub story: Vec<Beat>,
    pub messages: Vec<Message>,
    /// In the order of time.
    pub readings: Vec<Reading>,
    /// Each server when the run stopped.
    pub servers: Vec<ServerState>,
}
