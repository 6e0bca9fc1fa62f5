//! A simulated network, disks and clocks for zoosim ensembles.

#![allow(dead_code)]

mod outcome;
mod plan;
mod story;

pub use outcome::{Options, Outcome};
pub use plan::{
    DiskPlan, Ensemble, Fault, FaultKind, Moment, NetworkPlan, Plan, PlanError, Seat, ServerPlan,
    Target, Trigger, Who,
};
pub use story::{Activity, Beat, Happening, Party, Phase, ServerState};

/// The clients that a run adds for its final checks have ids from here on.
pub const FIRST_PROBE: u32 = 60_000;

/// Simulates and checks a plan that has passed [`Plan::validate`].
pub fn run(_: &Plan, _: &Options) -> Outcome {
    unimplemented!("there is no server to host yet")
}

/// The simulated time, and whose turn it is, if this thread is in a run. For stamping logs.
pub fn trace_stamp() -> Option<(std::time::Duration, Option<Party>)> {
    None
}
