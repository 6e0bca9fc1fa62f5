//! Locks, elections, barriers, counters, groups, configuration and queues.
//!
//! Each recipe takes a [`Client`](crate::Client) and a path of its own, and uses only standard
//! ZooKeeper operations. All keep these rules:
//!
//! - A call carries on through connection loss, and takes effect once.
//! - If the session ends while a write's outcome is unknown, the call fails with
//!   [`Error::ConnectionLoss`](crate::Error::ConnectionLoss), and took effect once or never. After
//!   any other error it took none.
//! - A future or a guard may be dropped at any point. Its nodes are removed in the background.
//! - A change wakes those who can act on it or have asked to hear of it, and nobody else.

mod barrier;
mod config;
mod counter;
mod election;
mod lock;
mod membership;
mod nodes;
mod once;
mod queue;
mod subscription;
mod ticket;

pub use barrier::Barrier;
pub use config::{Config, Versioned};
pub use counter::Counter;
pub use election::{Election, Leader};
pub use lock::{Lock, RwLock};
pub use membership::{Member, Members, Membership};
pub use once::multi_once;
pub use queue::{MAX_MESSAGE, Message, PriorityQueue, Queue};
pub use subscription::Subscription;
pub use ticket::Guard;

/// What a recipe refuses, or finds wrong with its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecipeError {
    #[error("someone else deleted this session's node")]
    Revoked,
    #[error("the counter's node does not hold a whole number of 64 bits")]
    NotANumber,
    #[error("the counter would overflow 64 bits")]
    Overflow,
    #[error("the name is empty or holds a separator, such as '/'")]
    BadName,
    #[error("something other than a queue has added or deleted nodes under the queue's path")]
    Damaged,
}
