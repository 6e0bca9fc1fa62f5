//! Election and ZAB. Read in this order:
//!
//! 1. [`election`]: servers agree on the one with the best history.
//! 2. [`leader`] and [`follower`]: discovery, sync and broadcast, in the terms of [`message`].
//!
//! [`lobby`], [`pass`] and [`ensemble_id`] only keep strangers out, and can be left for later.

mod election;
pub mod ensemble_id;
mod follower;
mod leader;
mod link;
mod lobby;
mod message;
mod pass;
mod quorums;

pub use election::{Election, Knock, Notice, Outcome, State, Subscribers, Vote};
pub use follower::Follower;
pub use leader::Leader;
pub use lobby::Lobby;
pub use message::{Hello, Message};
pub use quorums::Quorums;
