//! Plans from seeds, campaigns and shrinking.
//!
//! A [`Source`] is a [`Scenario`], from which each seed picks a plan, or a [`Case`], which holds
//! one. A [`Trial`] runs one plan and can shrink it. A [`Campaign`] runs many into a [`Summary`].

mod bug_choice;
mod campaign;
mod case;
mod digest;
mod generate;
mod hunt;
mod input;
mod merge;
mod scenario;
mod seeds;
mod service;
mod shrink;
mod source;
mod summary;
mod trial;

pub use bug_choice::BugChoice;
pub use campaign::{Campaign, Watcher};
pub use case::{Case, Found, plan_to_toml};
pub use digest::Digest;
pub use hunt::{Catch, Hunt, Hunter, Refresh};
pub use input::InputError;
pub use merge::{MergeError, Part, merge};
pub use scenario::Scenario;
pub use seeds::{Seeds, Shard};
pub use service::{Histogram, ServiceTotals};
pub use shrink::Size;
pub use source::{Content, Source};
pub use summary::{Ending, Failure, ScenarioRuns, Summary, Totals};
pub use trial::Trial;
