//! One-line forms of records, for stories and messages. They hold no control characters and no
//! credentials.

use std::fmt::{self, Display, Formatter, from_fn};

use crate::{
    ANY_VERSION, Acl, AclList, Container, CreateMode, OpResult, Raw, Reply, Request, Response,
    Stat, StrList, WatchEvent, perms,
};

const MAX_BYTES: usize = 80;
const MAX_ITEMS: usize = 8;

/// Bytes as one word: bare if they look like a path or name, otherwise quoted.
pub(crate) struct Word<'a>(pub Raw<'a>);

impl Display for Word<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(bytes) = self.0 else { return f.write_str("null") };
        if bytes.len() > MAX_BYTES {
            let start = &bytes[..MAX_BYTES / 2];
            write!(f, "\"{}...\" ({} bytes)", start.escape_ascii(), bytes.len())
        } else if !bytes.is_empty() && bytes != b"null" && bytes.iter().all(u8::is_ascii_graphic) {
            write!(f, "{}", bytes.escape_ascii())
        } else {
            write!(f, "\"{}\"", bytes.escape_ascii())
        }
    }
}

fn word(bytes: &impl Container) -> Word<'_> {
    Word(bytes.raw())
}

fn items(f: &mut Formatter<'_>, items: impl ExactSizeIterator<Item: Display>) -> fmt::Result {
    let count = items.len();
    f.write_str("[")?;
    for (index, item) in items.take(MAX_ITEMS).enumerate() {
        write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
    }
    if count > MAX_ITEMS {
        write!(f, ", and {} more", count - MAX_ITEMS)?;
    }
    f.write_str("]")
}

impl<B: Container> Display for StrList<B> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        items(f, self.iter().map(Word))
    }
}

impl<B: Container> Display for AclList<B> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        items(f, self.iter())
    }
}

impl<B: Container> Display for Acl<B> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        use perms::*;
        let id = self.id.raw().map(|id| match self.scheme.bytes() {
            b"digest" => id.split(|&byte| byte == b':').next().unwrap_or(id),
            _ => id,
        });
        write!(f, "{}:{}:", word(&self.scheme), Word(id))?;
        [(CREATE, "c"), (DELETE, "d"), (READ, "r"), (WRITE, "w"), (ADMIN, "a")]
            .into_iter()
            .filter(|(bit, _)| self.perms & bit != 0)
            .try_for_each(|(_, letter)| f.write_str(letter))
    }
}

impl Display for Stat {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "(version {}, mzxid {})", self.version, self.mzxid)
    }
}

fn condition(version: i32) -> impl Display {
    from_fn(
        move |f| if version == ANY_VERSION { Ok(()) } else { write!(f, " if version {version}") },
    )
}

impl<B: Container> Display for Request<B> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.opcode())?;
        if let Some(path) = self.path() {
            write!(f, " {}", word(path))?;
        }
        match self {
            Request::Create(create) => {
                write!(f, " = {}", word(&create.data))?;
                match create.mode() {
                    Some(CreateMode::Persistent) => {}
                    Some(mode) if mode.is_ttl() => write!(f, " {mode} {}ms", create.ttl)?,
                    Some(mode) => write!(f, " {mode}")?,
                    None => write!(f, " flags {}", create.flags)?,
                }
                if create.acl.is_open() { Ok(()) } else { write!(f, " {}", create.acl) }
            }
            Request::Delete { version, .. } | Request::Check { version, .. } => {
                condition(*version).fmt(f)
            }
            Request::Exists { watch: true, .. }
            | Request::GetData { watch: true, .. }
            | Request::GetChildren { watch: true, .. } => f.write_str(" watch"),
            Request::SetData { data, version, .. } => {
                write!(f, " = {}{}", word(data), condition(*version))
            }
            Request::SetAcl { acl, version, .. } => write!(f, " {acl}{}", condition(*version)),
            Request::Multi { ops } | Request::MultiRead { ops } => {
                f.write_str(" ")?;
                items(f, ops.iter())
            }
            Request::Reconfig { joining, leaving, members, version } => {
                for (label, text) in [("add", joining), ("remove", leaving), ("members", members)] {
                    if !text.bytes().is_empty() {
                        write!(f, " {label} {}", word(text))?;
                    }
                }
                if *version == -1 { Ok(()) } else { write!(f, " if version {version:#x}") }
            }
            Request::CheckWatches { kind, .. } | Request::RemoveWatches { kind, .. } => {
                write!(f, " {kind}")
            }
            Request::Auth { scheme: only, .. } | Request::GetEphemerals { prefix: only } => {
                write!(f, " {}", word(only))
            }
            Request::SetWatches(set) => {
                write!(f, " since {}", set.relative_zxid)?;
                let labels = ["data", "exist", "child", "persistent", "recursive"];
                (labels.into_iter().zip(set.lists()))
                    .filter(|(_, list)| !list.is_empty())
                    .try_for_each(|(label, list)| write!(f, " {label} {list}"))
            }
            Request::AddWatch { mode, .. } => write!(f, " {mode}"),
            _ => Ok(()),
        }
    }
}

impl<B: Container> Display for Response<B> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Response::Empty | Response::Stat(_) | Response::Token(_) | Response::Feed(_) => {
                f.write_str("ok")
            }
            Response::Path(bytes)
            | Response::Created { path: bytes, .. }
            | Response::Data { data: bytes, .. } => word(bytes).fmt(f),
            Response::Acl { acl, .. } => acl.fmt(f),
            Response::Children { names: list, .. } | Response::Ephemerals(list) => list.fmt(f),
            Response::Number(number) => number.fmt(f),
            Response::Identities(list) => items(
                f,
                list.iter()
                    .map(|id| from_fn(move |f| write!(f, "{}:{}", Word(id.scheme), Word(id.user)))),
            ),
            Response::Multi(results) => items(f, results.iter()),
        }?;
        self.stat().map_or(Ok(()), |stat| write!(f, " {stat}"))
    }
}

impl<B: Container> Display for OpResult<B> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            OpResult::Ok(_, response) => response.fmt(f),
            OpResult::Err(code) => code.fmt(f),
        }
    }
}

impl<B: Container> Display for Reply<B> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.result {
            Ok(response) => write!(f, "{response} at {}", self.zxid),
            Err(code) => write!(f, "{code} at {}", self.zxid),
        }
    }
}

impl<B: Container> Display for WatchEvent<B> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, word(&self.path))?;
        if self.zxid.0 < 0 { Ok(()) } else { write!(f, " at {}", self.zxid) }
    }
}
