//! The protocol's enumerations. Each converts with `as i32` and `from_repr`.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, FromRepr, IntoStaticStr};

use crate::{Malformed, Reader};

macro_rules! codes {
    ($(#[$meta:meta])* pub enum $name:ident $variants:tt) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Display, EnumIter, FromRepr, IntoStaticStr, Serialize, Deserialize)]
        $(#[$meta])*
        #[repr(i32)]
        pub enum $name $variants

        impl $name {
            #[inline]
            pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
                Self::from_repr(reader.int()?).ok_or(Malformed)
            }
        }
    };
}

codes! {
    /// The requests that a client may send.
    #[serde(rename_all = "camelCase")]
    #[strum(serialize_all = "camelCase")]
    pub enum OpCode {
        Create = 1,
        Delete = 2,
        Exists = 3,
        GetData = 4,
        SetData = 5,
        GetAcl = 6,
        SetAcl = 7,
        GetChildren = 8,
        Sync = 9,
        Ping = 11,
        GetChildren2 = 12,
        Check = 13,
        Multi = 14,
        Create2 = 15,
        Reconfig = 16,
        CheckWatches = 17,
        RemoveWatches = 18,
        CreateContainer = 19,
        CreateTtl = 21,
        MultiRead = 22,
        Auth = 100,
        SetWatches = 101,
        Sasl = 102,
        GetEphemerals = 103,
        GetAllChildrenNumber = 104,
        SetWatches2 = 105,
        AddWatch = 106,
        WhoAmI = 107,
        /// Not in ZooKeeper: see [`feed`](crate::feed).
        Feed = 9001,
        CloseSession = -11,
    }
}

impl OpCode {
    pub fn is_create(self) -> bool {
        use OpCode::*;
        matches!(self, Create | Create2 | CreateContainer | CreateTtl)
    }

    /// Whether the request becomes a transaction. A sync does not, nor does a check on its own.
    pub fn is_write(self) -> bool {
        use OpCode::*;
        self.is_create()
            || matches!(self, Delete | SetData | SetAcl | Multi | Reconfig | CloseSession)
    }
}

codes! {
    pub enum ErrorCode {
        /// Also marks the steps before the failing one in a failed multi.
        Ok = 0,
        SystemError = -1,
        /// Also marks the steps after the failing one in a failed multi.
        RuntimeInconsistency = -2,
        DataInconsistency = -3,
        ConnectionLoss = -4,
        MarshallingError = -5,
        Unimplemented = -6,
        OperationTimeout = -7,
        BadArguments = -8,
        UnknownSession = -12,
        NewConfigNoQuorum = -13,
        ReconfigInProgress = -14,
        ApiError = -100,
        NoNode = -101,
        NoAuth = -102,
        BadVersion = -103,
        NoChildrenForEphemerals = -108,
        NodeExists = -110,
        NotEmpty = -111,
        SessionExpired = -112,
        InvalidCallback = -113,
        InvalidAcl = -114,
        AuthFailed = -115,
        SessionMoved = -118,
        NotReadOnly = -119,
        EphemeralOnLocalSession = -120,
        NoWatcher = -121,
        RequestTimeout = -122,
        ReconfigDisabled = -123,
        SessionClosedRequireAuth = -124,
        QuotaExceeded = -125,
        Throttled = -127,
    }
}

impl std::error::Error for ErrorCode {}

impl From<Malformed> for ErrorCode {
    fn from(_: Malformed) -> ErrorCode {
        ErrorCode::MarshallingError
    }
}

codes! {
    /// The flags of a create.
    #[serde(rename_all = "kebab-case")]
    #[strum(serialize_all = "kebab-case")]
    pub enum CreateMode {
        Persistent = 0,
        Ephemeral = 1,
        Sequential = 2,
        EphemeralSequential = 3,
        Container = 4,
        Ttl = 5,
        TtlSequential = 6,
    }
}

impl CreateMode {
    pub fn is_ephemeral(self) -> bool {
        matches!(self, Self::Ephemeral | Self::EphemeralSequential)
    }

    pub fn is_sequential(self) -> bool {
        matches!(self, Self::Sequential | Self::EphemeralSequential | Self::TtlSequential)
    }

    pub fn is_ttl(self) -> bool {
        matches!(self, Self::Ttl | Self::TtlSequential)
    }
}

codes! {
    pub enum EventType {
        NodeCreated = 1,
        NodeDeleted = 2,
        NodeDataChanged = 3,
        NodeChildrenChanged = 4,
    }
}

codes! {
    /// What addWatch sets.
    #[serde(rename_all = "kebab-case")]
    #[strum(serialize_all = "kebab-case")]
    pub enum WatchMode {
        Persistent = 0,
        Recursive = 1,
    }
}

codes! {
    /// What checkWatches and removeWatches look for.
    #[serde(rename_all = "kebab-case")]
    #[strum(serialize_all = "kebab-case")]
    pub enum WatchType {
        Children = 1,
        Data = 2,
        Any = 3,
        Persistent = 4,
        Recursive = 5,
    }
}
