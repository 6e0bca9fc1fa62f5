//! Election and ZAB. Read in this order:
//!
//! 1. [`election`]: servers agree on the one with the best history.
//! 2. [`message`], then [`leader`] and [`follower`]: discovery, sync and broadcast.
//!
//! [`lobby`], [`pass`] and [`ensemble_id`] only keep strangers out, and can be left for later. So
//! can every `hooks` call: `bug` and `buggify` are always false in a real server.
//!
//! | In the paper | Here |
//! | --- | --- |
//! | f.p, f.a | `Epochs::accepted`, `Epochs::current` |
//! | CEPOCH, NEWEPOCH, ACK-E | `Hello`, `NewEpoch`, `AckEpoch` |
//! | NEWLEADER with a history | `Diff`, `Trunc` or `Snap`, as `Learner::sync` chooses; then `NewLeader` |
//! | ACK-LD, COMMIT-LD | `AckNewLeader`; `Commit`, then `UpToDate` |
//!
//! Two things differ from the paper. A leader never fetches a better history: `Hello` ranks the
//! follower's, and the leader steps down. And a disk may be lost, so a server whose `Standing` is
//! not intact counts in no quorum until it is repaired.
//!
//! An election's `round` numbers its attempts. A leader's `round` numbers its pings, so that an
//! answer shows that a follower still followed at some time after that ping was sent.

mod election;
pub mod ensemble_id;
mod follower;
mod leader;
mod link;
mod lobby;
mod message;
pub mod pass;
mod quorums;

pub use election::{Election, Knock, Notice, Outcome, State, Subscribers, Vote};
pub use follower::Follower;
pub use leader::Leader;
pub use lobby::Lobby;
pub use message::{Hello, Message};
pub use quorums::Quorums;
