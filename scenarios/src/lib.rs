//! Workloads and built-in scenarios for the zoosim testbed.

mod pick;

pub use pick::{Dice, Pick, Ranged};

mod generate;
mod identities;
mod plan;
mod spec;

pub use generate::{Facts, generate};
pub use identities::{SUPER_DIGEST, SUPER_LOGIN, client_ip};
pub use plan::{Action, ClientPlan, Step};
pub use spec::{Move, SpecError, WorkloadSpec};
