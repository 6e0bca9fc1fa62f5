//! Workloads and built-in scenarios for the zoosim testbed.

#![warn(clippy::disallowed_macros, clippy::disallowed_methods, clippy::iter_over_hash_type)]

pub mod applications;
mod built_in;
mod generate;
mod identities;
pub mod overlord;
mod pick;
mod plan;
mod spec;

pub use applications::applications;
pub use built_in::{ACTORS, BUILT_IN};
pub use generate::{Facts, RACE_NODE, generate};
pub use identities::{SUPER_DIGEST, SUPER_LOGIN, client_ip};
pub use pick::{Dice, Pick, Ranged};
pub use plan::{Action, ClientPlan, Step};
pub use spec::{Move, SpecError, WorkloadSpec};
