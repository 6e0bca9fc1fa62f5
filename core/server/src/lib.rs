//! A ZooKeeper-compatible server as a state machine that does no IO.

pub mod batch;
pub mod config;
pub mod env;
pub mod hooks;
pub mod io;
pub mod net;
