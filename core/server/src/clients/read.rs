//! The requests that a server answers from its own tree.

use bytes::BytesMut;
use zoosim_wire::ErrorCode::{
    self, BadArguments, MarshallingError, NoNode, NoWatcher, Throttled, Unimplemented,
};
use zoosim_wire::{
    Container, EventType, MultiHeader, OpCode, Put, Raw, Reader, ReplyHeader, Request, SetWatches,
    WatchEvent, WatchMode, WatchType, Zxid, perms, write_frame, xid,
};

use super::MAX_BURST;
use super::watches::{Kind, Watches};
use crate::access::{MAX_CHECKED, Who};
use crate::db::{Node, ROOT, Tree};
use crate::io::ConnId;

/// The work of visiting one node.
const NODE_WORK: usize = 16;

/// Appends a reply. Its body is dropped if `body` fails.
#[inline]
pub fn reply(
    out: &mut BytesMut,
    xid: i32,
    zxid: Zxid,
    body: impl FnOnce(&mut BytesMut) -> Result<(), ErrorCode>,
) {
    write_frame(out, |out| {
        let start = out.len();
        ReplyHeader { xid, zxid, err: ErrorCode::Ok }.encode(out);
        if let Err(err) = body(out) {
            out.truncate(start);
            ReplyHeader { xid, zxid, err }.encode(out);
        }
    });
}

/// A guess at the size of the reply, or at the work for it, made while the request waits.
pub fn reply_size(tree: &Tree, opcode: OpCode, body: &[u8]) -> usize {
    let node = || find(tree, Reader::new(body).buf().ok()?).ok();
    match opcode {
        OpCode::GetData => node().map_or(0, Node::data_len),
        OpCode::GetChildren | OpCode::GetChildren2 => node().map_or(0, |n| 32 * n.children().len()),
        OpCode::GetAllChildrenNumber | OpCode::GetEphemerals => NODE_WORK * tree.node_count(),
        OpCode::MultiRead | OpCode::SetWatches | OpCode::SetWatches2 => 64 * body.len(),
        _ => body.len(),
    }
}

fn find<'a>(tree: &'a Tree, path: Raw<'_>) -> Result<&'a Node, ErrorCode> {
    let path = path.ok_or(MarshallingError)?;
    tree.get(if path.is_empty() { ROOT } else { path }).ok_or(NoNode)
}

pub struct Read<'a> {
    pub tree: &'a Tree,
    pub watches: &'a mut Watches,
    pub conn: ConnId,
    pub session: i64,
    pub who: Who<'a>,
    pub max_reply: usize,
    /// The most that a multiRead may give just now.
    pub burst: usize,
    /// Effort that the size of the reply does not show: bytes that were looked at and not sent.
    pub work: usize,
}

impl<'a> Read<'a> {
    /// Appends the reply, after any events that the request itself brings about.
    #[inline]
    pub fn answer(
        &mut self,
        xid: i32,
        opcode: OpCode,
        body: &[u8],
        zxid: Zxid,
        out: &mut BytesMut,
    ) {
        let request = Request::decode(opcode, body);
        if let Ok(Request::SetWatches(set)) = &request {
            let result = self.set_watches(set, out);
            if let Err(code) = result {
                // ZooKeeper's Java client pays no heed to this reply.
                let session = format_args!("{:#x}", self.session);
                tracing::warn!(session, %code, "a client could not set all its watches again");
            }
            return reply(out, xid, zxid, |_| result);
        }
        let xid = if opcode == OpCode::Ping { xid::PING } else { xid };
        reply(out, xid, zxid, |out| {
            let start = out.len();
            let result = self.run(&request?, out);
            let size = out.len() - start;
            let result = if size > self.max_reply { Err(MarshallingError) } else { result };
            result.inspect_err(|_| self.work += size)
        });
    }

    fn run(&mut self, request: &Request<Raw<'_>>, out: &mut BytesMut) -> Result<(), ErrorCode> {
        match *request {
            Request::GetData { path, watch } => {
                let node = self.open(path, perms::READ)?;
                self.watch_if(watch, Kind::Data, path)?;
                out.write_buf(node.data());
                node.stat().encode(out);
            }
            Request::GetChildren { path, watch, stat } => {
                let node = self.open(path, perms::READ)?;
                self.watch_if(watch, Kind::Child, path)?;
                self.tree.put_listing(node, out);
                if stat {
                    node.stat().encode(out);
                }
            }
            Request::Exists { path, watch } => {
                if path.bytes().contains(&0) {
                    return Err(BadArguments);
                }
                let node = self.open(path, perms::READ);
                self.watch_if(watch && matches!(node, Ok(_) | Err(NoNode)), Kind::Data, path)?;
                node?.stat().encode(out);
            }
            Request::GetAcl { path } => {
                let node = self.open(path, perms::READ | perms::ADMIN)?;
                self.tree.acl(node.acl()).show(self.who, out);
                node.stat().encode(out);
            }
            Request::GetAllChildrenNumber { path } => {
                let (tree, node) = (self.tree, self.open(path, perms::READ)?);
                let all =
                    if path == Some(ROOT) { tree.node_count() } else { tree.subtree(node).count() };
                self.work += NODE_WORK * all;
                out.write_count(all - 1);
            }
            Request::GetEphemerals { prefix } => {
                let prefix =
                    if prefix.bytes().trim_ascii().is_empty() { ROOT } else { prefix.bytes() };
                let tree = self.tree;
                let owned = tree.ephemerals_of(self.session).map(|node| tree.path(node));
                let owned = owned.inspect(|path| self.work += NODE_WORK + path.len());
                let paths: Vec<_> = owned.filter(|path| path.starts_with(prefix)).collect();
                out.write_count(paths.len());
                paths.iter().for_each(|path| out.write_bytes(path));
            }
            Request::MultiRead { ref ops } => self.multi_read(ops, out)?,
            Request::AddWatch { path, mode } => {
                let kind =
                    if mode == WatchMode::Recursive { Kind::Recursive } else { Kind::Persistent };
                self.watches.add(kind, self.conn, path.ok_or(MarshallingError)?)?;
                out.write_int(0);
            }
            Request::CheckWatches { path, kind } => {
                let path = path.ok_or(MarshallingError)?;
                let held = |kind: &&Kind| self.watches.contains(**kind, self.conn, path);
                kinds(kind).iter().find(held).ok_or(NoWatcher)?;
            }
            Request::RemoveWatches { path, kind } => {
                let path = path.ok_or(MarshallingError)?;
                let removed = |kind: &&Kind| self.watches.remove(**kind, self.conn, path);
                if kinds(kind).iter().filter(removed).count() == 0 {
                    return Err(NoWatcher);
                }
            }
            Request::WhoAmI => self.who.describe().encode(out),
            Request::Sync { path } => out.write_buf(path),
            Request::Ping => {}
            _ => return Err(Unimplemented),
        }
        Ok(())
    }

    /// The node, if it exists and the client has one of these permissions on it.
    #[inline]
    fn open(&mut self, path: Raw<'_>, permissions: i32) -> Result<&'a Node, ErrorCode> {
        let node = find(self.tree, path)?;
        self.check(node, permissions).map(|()| node)
    }

    fn check(&mut self, node: &Node, permissions: i32) -> Result<(), ErrorCode> {
        let acl = self.tree.acl(node.acl());
        self.work += acl.0.len();
        acl.require(self.who, permissions)
    }

    fn watch_if(&mut self, watch: bool, kind: Kind, path: Raw<'_>) -> Result<(), ErrorCode> {
        if watch { self.watches.add(kind, self.conn, path.bytes()) } else { Ok(()) }
    }

    /// Each step succeeds or fails alone, and none sets a watch.
    fn multi_read(
        &mut self,
        ops: &[Request<Raw<'_>>],
        out: &mut BytesMut,
    ) -> Result<(), ErrorCode> {
        let size_limit = out.len() + self.burst;
        for op in ops {
            let (start, mut op) = (out.len(), op.clone());
            if let Request::GetData { watch, .. } | Request::GetChildren { watch, .. } = &mut op {
                *watch = false;
            }
            MultiHeader::success(op.opcode()).encode(out);
            let result = self.run(&op, out);
            if result == Err(MarshallingError) || self.work > MAX_CHECKED {
                return Err(MarshallingError);
            }
            if out.len() > size_limit {
                return Err(if self.burst < MAX_BURST { Throttled } else { MarshallingError });
            }
            if let Err(code) = result {
                out.truncate(start);
                MultiHeader::encode_failure(code, out);
            }
        }
        MultiHeader::END.encode(out);
        Ok(())
    }

    /// Fires at once each one-shot watch whose node has changed, and registers the rest.
    fn set_watches(
        &mut self,
        set: &SetWatches<Raw<'_>>,
        out: &mut BytesMut,
    ) -> Result<(), ErrorCode> {
        if set.lists().iter().any(|list| list.iter().any(|path| path.is_null())) {
            return Err(MarshallingError);
        }
        let since = set.relative_zxid;
        for path in set.data.iter() {
            self.catch_up(Kind::Data, path, out, |node| match node {
                None => Some(EventType::NodeDeleted),
                Some(node) => (node.meta().mzxid > since).then_some(EventType::NodeDataChanged),
            })?;
        }
        for path in set.exist.iter() {
            self.catch_up(Kind::Data, path, out, |node| node.and(Some(EventType::NodeCreated)))?;
        }
        for path in set.child.iter() {
            self.catch_up(Kind::Child, path, out, |node| match node {
                None => Some(EventType::NodeDeleted),
                Some(node) => (node.meta().pzxid > since).then_some(EventType::NodeChildrenChanged),
            })?;
        }
        for (kind, list) in [(Kind::Persistent, &set.persistent), (Kind::Recursive, &set.recursive)]
        {
            list.iter().try_for_each(|path| self.watches.add(kind, self.conn, path.bytes()))?;
        }
        Ok(())
    }

    fn catch_up(
        &mut self,
        kind: Kind,
        path: Raw<'_>,
        out: &mut BytesMut,
        missed: impl FnOnce(Option<&Node>) -> Option<EventType>,
    ) -> Result<(), ErrorCode> {
        let node = find(self.tree, path).ok();
        if self.work > MAX_CHECKED {
            return Err(MarshallingError);
        }
        match missed(node) {
            None => self.watches.add(kind, self.conn, path.bytes())?,
            Some(kind) if node.is_none_or(|node| self.check(node, perms::READ).is_ok()) => {
                WatchEvent { zxid: Zxid(-1), kind, path }.encode_frame(out);
            }
            Some(_) => {}
        }
        Ok(())
    }
}

fn kinds(selector: WatchType) -> &'static [Kind] {
    match selector {
        WatchType::Children => &[Kind::Child],
        WatchType::Data => &[Kind::Data],
        WatchType::Persistent => &[Kind::Persistent],
        WatchType::Recursive => &[Kind::Recursive],
        WatchType::Any => Kind::ALL,
    }
}
