//! Test your own ZooKeeper code against a simulated ensemble under faults.
//!
//! Describe an [`Application`]: its actors, and its invariants. A [`Test`] runs it over many
//! seeds, while servers and actors crash, pause and lose each other. It shrinks the first failure,
//! and tells its story. The build needs `--cfg madsim` among its `rustflags`.
//!
//! ```
//! use zoosim_test::client::CreateMode;
//! use zoosim_test::{Application, Test};
//!
//! let application = Application::<Vec<String>>::new("tickets")
//!     .actors("buyer", 2, async |zk, actor| {
//!         while actor.running() {
//!             let (ticket, _) = zk.create("/ticket-", "", CreateMode::Sequential).await?;
//!             actor.update(|sold| sold.push(ticket));
//!             zk.sleep(std::time::Duration::from_secs(1)).await;
//!         }
//!         Ok(())
//!     })
//!     .always("no ticket is sold twice", |sold| {
//!         sold.split_last().is_none_or(|(last, earlier)| !earlier.contains(last))
//!     })
//!     .progress("tickets sold", |sold| sold.len() as u64);
//! Test::new(application).seeds(0..5).run();
//! ```

mod report;
mod rerun;
mod test;

/// Runs the examples in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/testing-your-code.md")]
struct Manual;

pub use report::Report;
pub use test::Test;
pub use zoosim_app::{
    Actor, ActorId, AnyApplication, Application, Count, History, Lifecycle, Outcome, Verdict,
};
pub use zoosim_check::Property;
pub use zoosim_client as client;
pub use zoosim_search::{Failure, Summary};
