//! A ZooKeeper client over a transport and clock that it is given.
//!
//! [`Session`] is a state machine that does no IO. It speaks in the server's paths; [`Chroot`]
//! translates for an application that lives in a subtree.

#![warn(clippy::disallowed_macros, clippy::disallowed_methods, clippy::iter_over_hash_type)]

mod chroot;
mod event;
mod hosts;
mod pending;
mod session;
mod settings;
mod watches;

pub use chroot::Chroot;
pub use event::{Answer, Ending, Event, Loss, State};
pub use session::{NotConnected, Session};
pub use settings::Settings;
