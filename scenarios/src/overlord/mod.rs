//! Overlord, a resource manager for super-villains: a worked example of an application.
//!
//! Admins give orders to agents, agents queue commands for resources, and resources carry them out
//! one at a time. It uses nothing but a [`Client`](zoosim_client::Client), so the same code runs in
//! the `overlord` scenario and against a real ensemble.
//!
//! | Under `/overlord/resources/NAME` and `/overlord/agents/NAME` | Holds |
//! | --- | --- |
//! | The node itself | A description |
//! | `status` | The [`State`] of the process that runs the unit. Ephemeral. |
//! | `control` | The admins' wish, a [`Control`] |
//! | `commands/` | Sequential nodes, each a [`Command`] |

mod admin;
mod command;
mod process;
mod roles;
mod unit;
mod view;

pub use admin::Admin;
pub use command::{Command, Stage};
pub use roles::{run_agent, run_resource};
pub use unit::{Control, Kind, State, Unit};
pub use view::{Entry, Status, View, survey, watch};

use zoosim_client::recipes::multi_once;
use zoosim_client::{Client, ErrorCode, Op, Result};

pub const ROOT: &str = "/overlord";

/// Every change goes through here, so a lost connection neither loses nor repeats one.
async fn commit(zk: &Client, ops: impl IntoIterator<Item = Op>) -> Result<()> {
    multi_once(zk, ROOT, ops).await.map(drop)
}

/// Turns these refusals into `None`.
fn unless<T>(codes: &[ErrorCode], result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code().is_some_and(|code| codes.contains(&code)) => Ok(None),
        result => result.map(Some),
    }
}

/// A node's data as one of an enumeration's words. People set `control` by hand too.
fn word<T: std::str::FromStr>(data: &[u8]) -> Option<T> {
    String::from_utf8_lossy(data).trim().to_lowercase().parse().ok()
}
