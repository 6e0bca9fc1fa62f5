//! The operations on one node, and on the ensemble's membership.

use std::time::Duration;

use bytes::Bytes;
use futures::future::try_join_all;
use zoosim_wire::{
    ANY_VERSION, Acl, AclList, Blob, Create, CreateMode, ErrorCode, Reply, Request, Response, Stat,
    StrList, Zxid, path,
};

use super::call::{bytes, text, unpack};
use super::{Call, Client, Error, Result};

/// How to make a node. A bare [`CreateMode`] converts into one that is open to all.
#[derive(Clone, Debug)]
pub struct CreateOptions {
    mode: CreateMode,
    acl: AclList,
    ttl: Option<Duration>,
}

impl CreateOptions {
    pub fn new(mode: CreateMode) -> CreateOptions {
        CreateOptions { mode, acl: AclList::OPEN, ttl: None }
    }

    pub fn acl(self, acl: impl IntoIterator<Item = Acl>) -> CreateOptions {
        CreateOptions { acl: AclList::new::<Blob>(acl), ..self }
    }

    /// The node goes once it has no children and has not changed for this long. The mode must be
    /// `Ttl` or `TtlSequential`, and the servers need `extendedTypesEnabled`.
    pub fn ttl(self, ttl: Duration) -> CreateOptions {
        CreateOptions { ttl: Some(ttl), ..self }
    }

    pub(super) fn request(self, path: &str, data: &[u8]) -> Request {
        let mut create = Create { acl: self.acl, ..Create::new(path, data, self.mode) };
        if let Some(ttl) = self.ttl {
            // Whatever the mode, so that the server refuses one that has no TTL.
            create.via = zoosim_wire::CreateOp::CreateTtl;
            create.ttl = ttl.as_millis().try_into().unwrap_or(i64::MAX);
        }
        Request::Create(create)
    }
}

impl From<CreateMode> for CreateOptions {
    fn from(mode: CreateMode) -> CreateOptions {
        CreateOptions::new(mode)
    }
}

/// Nodes. Where an operation takes a `version`, the node must have that version, and `None`
/// matches any.
impl Client {
    /// Returns the node's path, which for a sequential node ends in its number.
    pub fn create(
        &self,
        path: &str,
        data: impl AsRef<[u8]>,
        options: impl Into<CreateOptions>,
    ) -> Call<(String, Stat)> {
        let request = options.into().request(path, data.as_ref());
        self.call(request, unpack!(Response::Created { path, stat } => (text(&path), stat)))
    }

    pub fn delete(&self, path: &str, version: impl Into<Option<i32>>) -> Call<()> {
        let request = Request::Delete { path: path.into(), version: or_any(version) };
        self.call(request, unpack!(Response::Empty => ()))
    }

    pub fn exists(&self, path: &str) -> Call<Option<Stat>> {
        self.call(Request::Exists { path: path.into(), watch: false }, stat_if_any)
    }

    pub fn get(&self, path: &str) -> Call<(Bytes, Stat)> {
        self.call(Request::GetData { path: path.into(), watch: false }, data_of)
    }

    pub fn set(
        &self,
        path: &str,
        data: impl AsRef<[u8]>,
        version: impl Into<Option<i32>>,
    ) -> Call<Stat> {
        let (path, data, version) = (path.into(), data.as_ref().into(), or_any(version));
        self.call(Request::SetData { path, data, version }, unpack!(Response::Stat(stat) => stat))
    }

    /// The children's names, sorted, and the parent's `Stat`.
    pub fn children(&self, path: &str) -> Call<(Vec<String>, Stat)> {
        self.call(Request::GetChildren { path: path.into(), watch: false, stat: true }, children_of)
    }

    /// How many nodes lie below this one, at any depth.
    pub fn count_descendants(&self, path: &str) -> Call<usize> {
        let request = Request::GetAllChildrenNumber { path: path.into() };
        self.call(request, unpack!(Response::Number(count) => count as usize))
    }

    /// The paths, sorted, of this session's ephemeral nodes that start with `prefix`.
    pub fn ephemerals(&self, prefix: &str) -> Call<Vec<String>> {
        let request = Request::GetEphemerals { prefix: prefix.into() };
        self.call(request, unpack!(Response::Ephemerals(paths) => sorted(&paths)))
    }

    pub fn get_acl(&self, path: &str) -> Call<(Vec<Acl>, Stat)> {
        let request = Request::GetAcl { path: path.into() };
        self.call(request, unpack!(Response::Acl { acl, stat } => (acl.blobs().collect(), stat)))
    }

    /// `version` is held against [`Stat::aversion`].
    pub fn set_acl(
        &self,
        path: &str,
        acl: impl IntoIterator<Item = Acl>,
        version: impl Into<Option<i32>>,
    ) -> Call<Stat> {
        let (path, acl, version) = (path.into(), AclList::new::<Blob>(acl), or_any(version));
        self.call(Request::SetAcl { path, acl, version }, unpack!(Response::Stat(stat) => stat))
    }

    /// Reads made after this see every write that had completed, in any session, before it.
    pub fn sync(&self, path: &str) -> Call<()> {
        self.call(Request::Sync { path: path.into() }, unpack!(Response::Path(_) => ()))
    }

    /// Makes the node and its ancestors, empty, persistent and open to all, where they are missing.
    /// That includes the chroot. It carries on through connection loss.
    pub async fn ensure_path(&self, path: &str) -> Result<()> {
        path::validate(path.as_bytes())?;
        let (zk, path, mut missing) =
            (self.unrooted(), self.chroot.outer(path.as_bytes()), Vec::new());
        for node in path::ancestors(&path).map(|node| text(&Some(node))) {
            if zk.retry(|| zk.exists(&node)).await?.is_some() {
                break;
            }
            missing.push(node);
        }
        for node in missing.iter().rev() {
            let made = zk.retry(|| zk.create(node, "", CreateMode::Persistent)).await;
            unless(ErrorCode::NodeExists, made)?;
        }
        Ok(())
    }

    /// Deletes the node, if it exists, and all below it. It is not atomic, and fails with
    /// `NotEmpty` if nodes are added meanwhile. It carries on through connection loss.
    pub async fn delete_all(&self, path: &str) -> Result<()> {
        let mut levels = vec![vec![path.to_owned()]];
        while let Some(level) = levels.last().filter(|level| !level.is_empty()) {
            let below = level.iter().map(async |parent| {
                let listing = self.retry(|| self.children(parent)).await;
                let (names, _) = unless(ErrorCode::NoNode, listing)?.unwrap_or_default();
                let parent = parent.trim_end_matches('/');
                Ok::<Vec<_>, Error>(names.iter().map(|name| format!("{parent}/{name}")).collect())
            });
            let below = try_join_all(below.collect::<Vec<_>>()).await?.concat();
            levels.push(below);
        }
        for level in levels.iter().rev() {
            let deletes = level.iter().map(async |node| {
                unless(ErrorCode::NoNode, self.retry(|| self.delete(node, None)).await)
            });
            try_join_all(deletes.collect::<Vec<_>>()).await?;
        }
        Ok(())
    }
}

/// The ensemble's membership, whatever the chroot. Each call returns it as text, with a `Stat`
/// whose `mzxid` is its version. Servers are written as `server.4=host:2888:3888;2181`.
impl Client {
    pub fn config(&self) -> Call<(Bytes, Stat)> {
        self.unrooted().get("/zookeeper/config")
    }

    /// Adds or changes the `joining` servers, and removes those with the `leaving` ids.
    pub fn reconfig(
        &self,
        joining: &[&str],
        leaving: &[u64],
        version: impl Into<Option<Zxid>>,
    ) -> Call<(Bytes, Stat)> {
        let leaving: Vec<_> = leaving.iter().map(u64::to_string).collect();
        self.change_members([joining.join(","), leaving.join(","), String::new()], version.into())
    }

    /// Replaces the whole membership.
    pub fn set_members(
        &self,
        members: &[&str],
        version: impl Into<Option<Zxid>>,
    ) -> Call<(Bytes, Stat)> {
        self.change_members([String::new(), String::new(), members.join(",")], version.into())
    }

    fn change_members(&self, lists: [String; 3], version: Option<Zxid>) -> Call<(Bytes, Stat)> {
        let [joining, leaving, members] =
            lists.map(|list| if list.is_empty() { Blob::NULL } else { list.into() });
        let version = version.map_or(ANY_VERSION.into(), |zxid| zxid.0);
        self.call(Request::Reconfig { joining, leaving, members, version }, data_of)
    }
}

pub(super) fn or_any(version: impl Into<Option<i32>>) -> i32 {
    version.into().unwrap_or(ANY_VERSION)
}

/// Turns one refusal into `None`.
pub(crate) fn unless<T>(code: ErrorCode, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code() == Some(code) => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn sorted(names: &StrList) -> Vec<String> {
    let mut names: Vec<_> = names.iter().map(|name| text(&name)).collect();
    names.sort_unstable();
    names
}

pub(super) fn data_of(reply: Reply) -> Result<(Bytes, Stat)> {
    unpack!(Response::Data { data, stat } => (bytes(data), stat))(reply)
}

pub(super) fn children_of(reply: Reply) -> Result<(Vec<String>, Stat)> {
    unpack!(Response::Children { names, stat: Some(stat) } => (sorted(&names), stat))(reply)
}

pub(super) fn stat_if_any(reply: Reply) -> Result<Option<Stat>> {
    unless(ErrorCode::NoNode, unpack!(Response::Stat(stat) => stat)(reply))
}
