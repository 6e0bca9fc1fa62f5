//! ZooKeeper's client protocol: records, framing and error codes.

mod zxid;

pub use zxid::Zxid;
