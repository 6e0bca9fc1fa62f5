//! ZooKeeper's client protocol: records, framing and error codes.
//!
//! Records are generic over their [`Container`] of bytes. With [`Raw`] they borrow from a frame,
//! which is how the server reads them. With [`Blob`], the default, they are owned, cheap to clone
//! and readable as JSON. Both keep null apart from empty, and neither insists on UTF-8.

mod acl;
mod blob;
mod codes;
mod display;
pub mod feed;
mod frame;
mod header;
mod jute;
mod list;
pub mod path;
mod request;
mod response;
pub mod sasl;
mod stat;
mod zxid;

pub use acl::{Acl, Identity, perms};
pub use blob::{Blob, Container, Raw};
pub use codes::{CreateMode, ErrorCode, EventType, OpCode, WatchMode, WatchType};
pub use frame::{BadLength, Framer, Frames, MAX_REQUEST, write_frame};
pub use header::{ConnectRequest, ConnectResponse, ReplyHeader, RequestHeader, xid};
pub use jute::{Malformed, Put, Reader};
pub use list::{AclList, IdentityList, Item, List, Str, StrList};
pub use request::{ANY_VERSION, Create, CreateOp, Request, SetWatches};
pub use response::{MultiHeader, OpResult, Reply, Response, WatchEvent};
pub use stat::Stat;
pub use zxid::Zxid;
