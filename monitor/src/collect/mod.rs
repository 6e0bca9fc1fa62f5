//! Collectors. Each starts at the beginning of a round, and keeps nothing that a restart would miss.

mod jobs;
mod server;
mod tally;

pub use jobs::{jobs, report};
pub use server::{Role, Sample, server};
pub use tally::{JobReport, Mean, Tally};
