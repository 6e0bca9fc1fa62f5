//! The names of Apache's files.

use std::fmt;

use zoosim_wire::Zxid;

use crate::compression::Compression;

/// Files of one kind sort oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    /// By the last transaction that was applied when it began.
    Snapshot(Zxid, Compression),
    /// By its first transaction.
    Log(Zxid),
    AcceptedEpoch,
    CurrentEpoch,
}

impl Name {
    /// The inverse of `Display`. Apache writes no other name, save for drafts.
    pub fn parse(text: &str) -> Option<Name> {
        let zxid = |hex| i64::from_str_radix(hex, 16).ok().filter(|&n| n >= 0).map(Zxid);
        let name = match text.split('.').collect::<Vec<_>>()[..] {
            ["snapshot", hex] => Name::Snapshot(zxid(hex)?, Compression::None),
            ["snapshot", hex, "gz"] => Name::Snapshot(zxid(hex)?, Compression::Gzip),
            ["snapshot", hex, "snappy"] => Name::Snapshot(zxid(hex)?, Compression::Snappy),
            ["log", hex] => Name::Log(zxid(hex)?),
            ["acceptedEpoch"] => Name::AcceptedEpoch,
            ["currentEpoch"] => Name::CurrentEpoch,
            _ => return None,
        };
        (name.to_string() == text).then_some(name)
    }

    pub fn is_log(self) -> bool {
        matches!(self, Name::Log(_))
    }

    /// That in the name of a snapshot or a log.
    pub fn zxid(self) -> Option<Zxid> {
        match self {
            Name::Snapshot(zxid, _) | Name::Log(zxid) => Some(zxid),
            Name::AcceptedEpoch | Name::CurrentEpoch => None,
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Name::Snapshot(zxid, Compression::None) => write!(f, "snapshot.{:x}", zxid.0),
            Name::Snapshot(zxid, Compression::Gzip) => write!(f, "snapshot.{:x}.gz", zxid.0),
            Name::Snapshot(zxid, Compression::Snappy) => write!(f, "snapshot.{:x}.snappy", zxid.0),
            Name::Log(zxid) => write!(f, "log.{:x}", zxid.0),
            Name::AcceptedEpoch => write!(f, "acceptedEpoch"),
            Name::CurrentEpoch => write!(f, "currentEpoch"),
        }
    }
}
