//! A ZooKeeper-compatible server as a state machine that does no IO.

mod access;
pub mod batch;
pub mod clients;
pub mod config;
pub mod db;
pub mod env;
pub mod hooks;
pub mod io;
mod map;
pub mod net;
pub mod prepare;
