//! Runs real ZooKeeper-compatible servers through real faults, and checks what clients see.
//!
//! A scenario and a seed give a plan, as in the simulator. `adapt` cuts it down to what real
//! processes can do, and `round` plays it on a new ensemble. `program` puts a user's command in
//! place of the plan's clients. All of it shares one thread, and so one order of events.

mod adapt;
mod clients;
mod ensemble;
mod faults;
mod journal;
mod keeper;
mod network;
mod process;
mod program;
mod promises;
mod report;
mod round;
mod run;
mod stage;
mod text;

pub use ensemble::Launch;
pub use keeper::{Keep, keep};
pub use program::{Harm, Program};
pub use promises::Promises;
pub use report::{Files, Report};
pub use run::Live;

/// Bad input, or trouble that says nothing about the servers' guarantees.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Other(String),
}
