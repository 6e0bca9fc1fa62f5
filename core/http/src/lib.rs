//! Bounded HTTP listeners and Prometheus's text format, for zoosim's server and monitor.

mod browsers;
mod exposition;
mod listener;
mod patient;

pub use browsers::{Names, same_site};
pub use exposition::Exposition;
pub use listener::{Caller, MAX_CONNECTIONS, serve};
