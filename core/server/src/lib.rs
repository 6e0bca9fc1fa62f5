//! A ZooKeeper-compatible server as a state machine that does no IO. Start at [`Server`].

#![warn(clippy::disallowed_macros, clippy::disallowed_methods, clippy::iter_over_hash_type)]

mod access;
mod batch;
mod clients;
pub mod config;
mod db;
mod env;
mod feed;
mod history;
pub mod hooks;
pub mod inspect;
pub mod io;
mod listeners;
mod map;
pub mod metrics;
mod net;
mod prepare;
mod replica;
#[cfg(test)]
mod rig;
mod server;
mod store;
pub mod transfer;
mod zab;

pub use server::Server;
pub use store::{Audit, audit};

/// What a host needs to pass on the admin server's commands.
pub mod admin {
    pub use crate::clients::{Answer, Command, Mode, Order, Refusal, VERSION};
    pub use crate::server::admin::Vitals;
}
