//! The messages of the change feed, which ZooKeeper does not have. [`SCHEMA`] describes each field.
//!
//! They are protobuf: [`Message`] encodes and decodes them. With serde they give the feed's JSON.

mod events;

use std::time::Duration;

pub use events::{Acl, AclChanged, Change, DataChanged, Deleted, Event, Node, Transaction};
pub use prost::Message;

use crate::Request;

/// The published schema, `feed.proto`.
pub const SCHEMA: &str = include_str!("../../proto/feed.proto");

/// The longest that a server waits for an event.
pub const MAX_WAIT: Duration = Duration::from_secs(60);

/// The body of [`Request::Feed`].
#[derive(Clone, PartialEq, Eq, Message)]
pub struct Query {
    #[prost(int64, tag = "1")]
    pub since: i64,
    #[prost(fixed64, tag = "2")]
    pub history: u64,
    #[prost(string, tag = "3")]
    pub path: String,
    #[prost(uint32, tag = "4")]
    pub wait_ms: u32,
    #[prost(bool, tag = "5")]
    pub copy: bool,
    #[prost(uint64, tag = "6")]
    pub copy_id: u64,
    #[prost(uint32, tag = "7")]
    pub step: u32,
}

impl Query {
    pub fn request(&self) -> Request {
        Request::Feed { query: self.encode_to_vec().into() }
    }
}

/// The body of [`Response::Feed`](crate::Response::Feed).
#[derive(Clone, PartialEq, Message)]
pub struct Page {
    #[prost(enumeration = "Status", tag = "1")]
    pub status: i32,
    #[prost(fixed64, tag = "2")]
    pub history: u64,
    #[prost(int64, tag = "3")]
    pub position: i64,
    #[prost(int64, tag = "4")]
    pub newest: i64,
    #[prost(int64, tag = "5")]
    pub oldest: i64,
    #[prost(message, repeated, tag = "6")]
    pub transactions: Vec<Transaction>,
    #[prost(message, repeated, tag = "7")]
    pub nodes: Vec<Node>,
    #[prost(uint64, tag = "8")]
    pub copy_id: u64,
    #[prost(uint32, tag = "9")]
    pub step: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Status {
    Ok = 0,
    Purged = 1,
    UnknownPosition = 2,
    CopyLost = 3,
}
