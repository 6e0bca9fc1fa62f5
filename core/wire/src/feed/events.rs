//! What the feed tells.

use bytes::Bytes;
use prost::{Message, Oneof};
use serde::{Serialize, Serializer};

/// The events of one transaction, which took effect together and in this order.
#[derive(Clone, PartialEq, Message, Serialize)]
pub struct Transaction {
    #[prost(int64, tag = "1")]
    pub zxid: i64,
    #[prost(int64, tag = "2")]
    pub time_ms: i64,
    #[prost(message, repeated, tag = "3")]
    pub events: Vec<Event>,
}

impl Transaction {
    /// The events of the kinds that this version knows.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.events.iter().filter_map(|event| event.change.as_ref())
    }
}

#[derive(Clone, PartialEq, Message, Serialize)]
#[serde(transparent)]
pub struct Event {
    /// `None` for a kind that a later version has added.
    #[prost(oneof = "Change", tags = "1, 2, 3, 4")]
    pub change: Option<Change>,
}

impl From<Change> for Event {
    fn from(change: Change) -> Event {
        Event { change: Some(change) }
    }
}

#[derive(Clone, PartialEq, Oneof, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Change {
    #[prost(message, tag = "1")]
    Created(Node),
    #[prost(message, tag = "2")]
    Deleted(Deleted),
    #[prost(message, tag = "3")]
    DataChanged(DataChanged),
    #[prost(message, tag = "4")]
    AclChanged(AclChanged),
}

macro_rules! with_path {
    ($path:ident) => {
        Change::Created(Node { $path, .. })
            | Change::Deleted(Deleted { $path })
            | Change::DataChanged(DataChanged { $path, .. })
            | Change::AclChanged(AclChanged { $path, .. })
    };
}

impl Change {
    pub fn path(&self) -> &str {
        match self {
            with_path!(path) => path,
        }
    }

    pub fn path_mut(&mut self) -> &mut String {
        match self {
            with_path!(path) => path,
        }
    }
}

/// A node as it was created, or as a copy holds it. A reader with neither READ nor ADMIN on it
/// gets the path alone.
#[derive(Clone, PartialEq, Message, Serialize)]
pub struct Node {
    #[prost(string, tag = "1")]
    pub path: String,
    /// Whether the reader had READ. If not, the data is left out.
    #[prost(bool, tag = "2")]
    pub readable: bool,
    #[prost(bytes = "bytes", optional, tag = "3")]
    #[serde(serialize_with = "text_or_bytes")]
    pub data: Option<Bytes>,
    #[prost(message, repeated, tag = "4")]
    pub acl: Vec<Acl>,
    #[prost(int32, tag = "5")]
    pub version: i32,
    #[prost(int32, tag = "6")]
    pub acl_version: i32,
    #[prost(int64, tag = "7")]
    pub czxid: i64,
    #[prost(int64, tag = "8")]
    pub mzxid: i64,
    #[prost(int64, tag = "9")]
    pub ctime: i64,
    #[prost(int64, tag = "10")]
    pub mtime: i64,
    #[prost(int64, tag = "11")]
    #[serde(skip_serializing_if = "is_default")]
    pub ephemeral_owner: i64,
    #[prost(bool, tag = "12")]
    #[serde(skip_serializing_if = "is_default")]
    pub container: bool,
    #[prost(int64, tag = "13")]
    #[serde(skip_serializing_if = "is_default")]
    pub ttl_ms: i64,
}

#[derive(Clone, PartialEq, Message, Serialize)]
pub struct Deleted {
    #[prost(string, tag = "1")]
    pub path: String,
}

#[derive(Clone, PartialEq, Message, Serialize)]
pub struct DataChanged {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(bytes = "bytes", optional, tag = "2")]
    #[serde(serialize_with = "text_or_bytes")]
    pub data: Option<Bytes>,
    #[prost(int32, tag = "3")]
    pub version: i32,
}

#[derive(Clone, PartialEq, Message, Serialize)]
pub struct AclChanged {
    #[prost(string, tag = "1")]
    pub path: String,
    /// Empty if the new ACL gives the reader neither READ nor ADMIN.
    #[prost(message, repeated, tag = "2")]
    pub acl: Vec<Acl>,
    #[prost(int32, tag = "3")]
    pub acl_version: i32,
    #[prost(bool, tag = "4")]
    pub was_readable: bool,
    #[prost(bool, tag = "5")]
    pub readable: bool,
}

#[derive(Clone, PartialEq, Eq, Message, Serialize)]
pub struct Acl {
    #[prost(int32, tag = "1")]
    pub perms: i32,
    #[prost(string, tag = "2")]
    pub scheme: String,
    #[prost(string, tag = "3")]
    pub id: String,
}

impl<B: crate::Container> From<crate::Acl<B>> for Acl {
    fn from(entry: crate::Acl<B>) -> Acl {
        let text = |field: B| String::from_utf8_lossy(field.bytes()).into_owned();
        Acl { perms: entry.perms, scheme: text(entry.scheme), id: text(entry.id) }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn text_or_bytes<S: Serializer>(data: &Option<Bytes>, serializer: S) -> Result<S::Ok, S::Error> {
    crate::Blob(data.clone()).serialize(serializer)
}
