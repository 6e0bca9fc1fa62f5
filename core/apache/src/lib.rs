//! The files in Apache ZooKeeper's `version-2` folders, from 3.5 to 3.9. This crate does no IO.
//!
//! [`State::load`] reads them and [`export`] writes them. Both meet our own files only through
//! [`zoosim_server::transfer`].

mod compression;
mod digest;
mod export;
mod load;
mod log;
mod name;
mod password;
mod snapshot;
mod state;
#[cfg(test)]
mod tests;
mod tree;
mod txn;

pub use export::{Image, export};
pub use load::ReadFile;
pub use name::Name;
pub use state::{Options, State};

/// Why a state cannot be moved whole.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Refusal(format!($($message)*))) };
}
use refuse;
