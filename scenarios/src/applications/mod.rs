//! The applications that built-in scenarios run.
//!
//! Each public one has a `Ledger`, in which its actors say what they believe. More actors can be
//! added to it, and are held to the same invariants.

pub mod barrier;
mod feed;
pub mod locks;
pub mod membership;
pub mod overlord;
mod overlord_rules;
pub mod queues;
mod record;
mod routine;
pub mod updates;

use zoosim_app::AnyApplication;

/// A scenario picks one by its name, with the key `application`.
pub fn applications() -> Vec<AnyApplication> {
    vec![
        locks::lock().into(),
        locks::rw_lock().into(),
        locks::leader_election().into(),
        barrier::barrier().into(),
        updates::counter().into(),
        membership::membership().into(),
        updates::config().into(),
        queues::queue().into(),
        queues::priority_queue().into(),
        feed::application(),
        overlord::overlord().into(),
    ]
}
