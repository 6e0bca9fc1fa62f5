//! Histories, a reference model and checkers for ZooKeeper's guarantees.
//!
//! A testbed feeds a [`Checker`] with what clients and servers do. [`check`] takes a recorded
//! [`History`], with or without the servers' list of transactions. Nothing here knows the server's
//! code. `docs/guarantees.md` says what each [`Property`] means and how it is checked.

#![warn(clippy::disallowed_macros, clippy::disallowed_methods, clippy::iter_over_hash_type)]

mod clients;
mod history;
mod model;
mod observation;
mod property;
mod servers;
mod violation;

pub use clients::check;
pub use history::{
    BadHistory, Cause, ClosedBy, ConnectionId, Entry, History, Open, Record, Sent, ServerId,
    Settings, SyncPromise, Transaction,
};
pub use observation::{Disk, Membership, Observation, ServerEvent, StepDown, Timing};
pub use property::Property;
pub use servers::Checker;
pub use violation::{Evidence, Verdict, Violation};
