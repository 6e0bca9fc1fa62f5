//! Actors and invariants: an application as the simulator runs it.
//!
//! An [`Application`] is some actors, each a process with a [`Client`](zoosim_client::Client), and
//! invariants over a state that they share. The state belongs to the test, and so outlives an
//! actor's crash. A run goes through these steps:
//!
//! 1. Faults strike servers and actors, for the scenario's duration.
//! 2. All is healed, and actors that are down start again. Each
//!    [`progress`](Application::progress) measure must grow.
//! 3. [`Actor::running`] turns false, and each [`eventually`](Application::eventually) must come
//!    to hold.
//! 4. Each [`audit`](Application::audit) runs, and then each [`finally`](Application::finally).
//! 5. The actors that are left are killed, and each [`review`](Application::review) reads the
//!    history.
//!
//! Each [`always`](Application::always) is checked throughout.

#![warn(clippy::disallowed_macros, clippy::disallowed_methods, clippy::iter_over_hash_type)]

mod actor;
mod application;
mod stage;

pub use actor::{Actor, ActorId, Lifecycle, Outcome};
pub use application::{AnyApplication, Application, Count, Role, Verdict};
pub use stage::{Breach, Instance, Report};
pub use zoosim_check::History;
