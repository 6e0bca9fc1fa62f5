//! An async ZooKeeper client that runs on tokio and in the zoosim simulator.
//!
//! Applications use [`Client`]. Code that also takes its time, randomness and tasks from the client
//! runs unchanged against `zoosim serve`, against Apache ZooKeeper and in the simulator.
//!
//! ```no_run
//! use zoosim_client::{Client, CreateMode};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let zk = Client::connect("127.0.0.1:2181").await?;
//! zk.create("/greeting", "hello", CreateMode::Persistent).await?;
//! let (_data, stat, mut watch) = zk.get_and_watch("/greeting").await?;
//! zk.set("/greeting", "goodbye", stat.version).await?;
//! println!("{:?}", watch.changed().await?);
//! # Ok(()) }
//! ```
//!
//! Underneath, [`Session`] is a state machine that does no IO, and a [`Platform`] supplies the
//! transport and the clock.

#![warn(clippy::disallowed_macros, clippy::disallowed_methods, clippy::iter_over_hash_type)]

mod api;
mod chroot;
mod event;
pub mod feed;
mod hosts;
mod pending;
#[cfg(feature = "tokio")]
mod real;
pub mod recipes;
mod sasl;
mod session;
mod settings;
mod watches;

pub use api::{
    Call, Change, Client, CreateOptions, Driver, Error, Op, OpOutcome, Platform, Read, ReadOutcome,
    Result, States, Task, Watch,
};
pub use bytes::Bytes;
pub use chroot::Chroot;
pub use event::{Answer, Ending, Event, Loss, State};
#[cfg(feature = "tokio")]
pub use real::{ConnectError, Connector};
pub use sasl::SaslLogin;
pub use session::{NotConnected, Session};
pub use settings::Settings;
#[cfg(feature = "tls")]
pub use tokio_rustls::rustls;
pub use zoosim_wire::{
    Acl, CreateMode, ErrorCode, EventType, Identity, Stat, WatchMode, WatchType, Zxid, perms,
};
