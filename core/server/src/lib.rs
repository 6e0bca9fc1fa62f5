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
