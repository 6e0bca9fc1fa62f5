//! The async client.

pub(crate) mod call;
mod client;
mod driver;
mod error;
mod listeners;
mod multi;
pub(crate) mod nodes;
mod platform;
mod watch;

pub use call::Call;
pub use client::{Client, States};
pub use driver::Driver;
pub use error::{Error, Result};
pub use multi::{Op, OpOutcome, Read, ReadOutcome};
pub use nodes::CreateOptions;
pub use platform::{Platform, Task};
pub use watch::{Change, Watch};
