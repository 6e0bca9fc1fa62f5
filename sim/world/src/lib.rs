//! A simulated network, disks and clocks for zoosim ensembles.
//!
//! [`run`] takes a [`Plan`] and gives an [`Outcome`]. Servers and clients are state machines that
//! take turns in the order of one agenda; `director` leads them through the phases of a run.

#![warn(clippy::disallowed_macros, clippy::disallowed_methods, clippy::iter_over_hash_type)]

mod actors;
mod agenda;
mod clock;
mod digest;
mod director;
mod disk;
mod executor;
mod faults;
mod guest;
mod messages;
mod meter;
mod net;
mod outcome;
mod plan;
mod random;
mod run;
mod sandbox;
mod server;
mod service;
mod sockets;
mod story;
mod world;

pub use messages::{Channel, Message};
pub use meter::{Metered, Reading};
pub use outcome::{Options, Outcome};
pub use plan::{
    ActorPlan, ApplicationPlan, DiskPlan, Ensemble, Fault, FaultKind, Moment, NetworkPlan, Plan,
    PlanError, Seat, ServerPlan, Target, Trigger, Who,
};
pub use run::run;
pub use service::{Latencies, Service};
pub use story::{Activity, Beat, DiskState, Happening, Party, Phase, ServerState, WriteStep};
pub use world::trace_stamp;

/// The clients that a run adds for its final checks have ids from here on.
pub const FIRST_PROBE: u32 = 60_000;
