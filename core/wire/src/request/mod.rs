//! What a client can ask.

mod codec;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{AclList, Blob, Container, CreateMode, OpCode, StrList, WatchMode, WatchType, Zxid};

/// The version that matches every version.
pub const ANY_VERSION: i32 = -1;

/// The body of a request. Decoding checks only its layout: a path may be null or malformed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
#[serde(bound(
    serialize = "B: Serialize, AclList<B>: Serialize, StrList<B>: Serialize",
    deserialize = "B: DeserializeOwned, Create<B>: DeserializeOwned, \
                   AclList<B>: DeserializeOwned, StrList<B>: DeserializeOwned"
))]
pub enum Request<B: Container = Blob> {
    Create(Create<B>),
    Delete {
        path: B,
        version: i32,
    },
    Exists {
        path: B,
        watch: bool,
    },
    GetData {
        path: B,
        watch: bool,
    },
    SetData {
        path: B,
        data: B,
        version: i32,
    },
    GetAcl {
        path: B,
    },
    SetAcl {
        path: B,
        acl: AclList<B>,
        version: i32,
    },
    /// With `stat` this is getChildren2.
    GetChildren {
        path: B,
        watch: bool,
        stat: bool,
    },
    Sync {
        path: B,
    },
    Ping,
    Check {
        path: B,
        version: i32,
    },
    /// Holds creates, deletes, setData and checks.
    Multi {
        ops: Vec<Request<B>>,
    },
    /// Holds getData and getChildren.
    MultiRead {
        ops: Vec<Request<B>>,
    },
    Reconfig {
        joining: B,
        leaving: B,
        members: B,
        version: i64,
    },
    CheckWatches {
        path: B,
        kind: WatchType,
    },
    RemoveWatches {
        path: B,
        kind: WatchType,
    },
    Auth {
        scheme: B,
        credentials: B,
    },
    SetWatches(Box<SetWatches<B>>),
    Sasl {
        token: B,
    },
    GetEphemerals {
        prefix: B,
    },
    GetAllChildrenNumber {
        path: B,
    },
    AddWatch {
        path: B,
        mode: WatchMode,
    },
    WhoAmI,
    /// Holds an encoded [`Query`](crate::feed::Query). Its reply keeps no order with others.
    Feed {
        query: B,
    },
    CloseSession,
}

/// Which of the four opcodes carries a create.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CreateOp {
    Create,
    Create2,
    CreateContainer,
    CreateTtl,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(bound(
    serialize = "B: Serialize, AclList<B>: Serialize",
    deserialize = "B: DeserializeOwned, AclList<B>: DeserializeOwned + Open"
))]
#[serde(deny_unknown_fields)]
pub struct Create<B: Container = Blob> {
    pub path: B,
    pub data: B,
    #[serde(default = "Open::open", skip_serializing_if = "AclList::is_open")]
    pub acl: AclList<B>,
    /// Perhaps no known [`CreateMode`].
    pub flags: i32,
    /// In milliseconds. Only createTtl carries it; it is -1 for the others.
    #[serde(default = "no_ttl", skip_serializing_if = "is_no_ttl")]
    pub ttl: i64,
    pub via: CreateOp,
}

/// Names the default ACL where serde needs it for any container.
pub trait Open {
    fn open() -> Self;
}

impl Open for AclList {
    fn open() -> AclList {
        AclList::OPEN
    }
}

fn no_ttl() -> i64 {
    -1
}

fn is_no_ttl(ttl: &i64) -> bool {
    *ttl == no_ttl()
}

impl Create {
    /// Open to all, with the opcode that suits `mode` and returns a `Stat`.
    pub fn new(path: impl Into<Blob>, data: impl Into<Blob>, mode: CreateMode) -> Create {
        let via = match mode {
            CreateMode::Container => CreateOp::CreateContainer,
            CreateMode::Ttl | CreateMode::TtlSequential => CreateOp::CreateTtl,
            _ => CreateOp::Create2,
        };
        let (path, data) = (path.into(), data.into());
        Create { path, data, acl: AclList::OPEN, flags: mode as i32, ttl: no_ttl(), via }
    }
}

impl<B: Container> Create<B> {
    pub fn mode(&self) -> Option<CreateMode> {
        CreateMode::from_repr(self.flags)
    }
}

/// The watches that a client had on its last connection. It is sent as setWatches2 if it has
/// persistent or recursive ones. Decoding refuses a null list.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[serde(bound(serialize = "StrList<B>: Serialize", deserialize = "StrList<B>: DeserializeOwned"))]
pub struct SetWatches<B: Container = Blob> {
    pub relative_zxid: Zxid,
    pub data: StrList<B>,
    pub exist: StrList<B>,
    pub child: StrList<B>,
    pub persistent: StrList<B>,
    pub recursive: StrList<B>,
}

impl<B: Container> SetWatches<B> {
    /// The lists in their order on the wire.
    pub fn lists(&self) -> [&StrList<B>; 5] {
        [&self.data, &self.exist, &self.child, &self.persistent, &self.recursive]
    }
}

impl<B: Container> Request<B> {
    #[inline]
    pub fn opcode(&self) -> OpCode {
        match self {
            Request::Create(create) => match create.via {
                CreateOp::Create => OpCode::Create,
                CreateOp::Create2 => OpCode::Create2,
                CreateOp::CreateContainer => OpCode::CreateContainer,
                CreateOp::CreateTtl => OpCode::CreateTtl,
            },
            Request::Delete { .. } => OpCode::Delete,
            Request::Exists { .. } => OpCode::Exists,
            Request::GetData { .. } => OpCode::GetData,
            Request::SetData { .. } => OpCode::SetData,
            Request::GetAcl { .. } => OpCode::GetAcl,
            Request::SetAcl { .. } => OpCode::SetAcl,
            Request::GetChildren { stat: false, .. } => OpCode::GetChildren,
            Request::GetChildren { stat: true, .. } => OpCode::GetChildren2,
            Request::Sync { .. } => OpCode::Sync,
            Request::Ping => OpCode::Ping,
            Request::Check { .. } => OpCode::Check,
            Request::Multi { .. } => OpCode::Multi,
            Request::MultiRead { .. } => OpCode::MultiRead,
            Request::Reconfig { .. } => OpCode::Reconfig,
            Request::CheckWatches { .. } => OpCode::CheckWatches,
            Request::RemoveWatches { .. } => OpCode::RemoveWatches,
            Request::Auth { .. } => OpCode::Auth,
            Request::SetWatches(set) if set.persistent.is_empty() && set.recursive.is_empty() => {
                OpCode::SetWatches
            }
            Request::SetWatches(_) => OpCode::SetWatches2,
            Request::Sasl { .. } => OpCode::Sasl,
            Request::GetEphemerals { .. } => OpCode::GetEphemerals,
            Request::GetAllChildrenNumber { .. } => OpCode::GetAllChildrenNumber,
            Request::AddWatch { .. } => OpCode::AddWatch,
            Request::WhoAmI => OpCode::WhoAmI,
            Request::Feed { .. } => OpCode::Feed,
            Request::CloseSession => OpCode::CloseSession,
        }
    }

    pub fn is_write(&self) -> bool {
        self.opcode().is_write()
    }
}

/// Matches every request that names one node, and binds its path.
macro_rules! with_path {
    ($path:ident) => {
        Request::Create(Create { $path, .. })
            | Request::Delete { $path, .. }
            | Request::Exists { $path, .. }
            | Request::GetData { $path, .. }
            | Request::SetData { $path, .. }
            | Request::GetAcl { $path }
            | Request::SetAcl { $path, .. }
            | Request::GetChildren { $path, .. }
            | Request::Sync { $path }
            | Request::Check { $path, .. }
            | Request::CheckWatches { $path, .. }
            | Request::RemoveWatches { $path, .. }
            | Request::GetAllChildrenNumber { $path }
            | Request::AddWatch { $path, .. }
    };
}

impl<B: Container> Request<B> {
    /// The path, if the request names one node.
    #[inline]
    pub fn path(&self) -> Option<&B> {
        match self {
            with_path!(path) => Some(path),
            _ => None,
        }
    }

    pub fn path_mut(&mut self) -> Option<&mut B> {
        match self {
            with_path!(path) => Some(path),
            _ => None,
        }
    }
}
