//! Turns a client's operation into a step, or refuses it. The order of the checks is
//! ZooKeeper's, since the first failure is what the client sees.

use std::cell::Cell;
use std::io::Write;

use bytes::BytesMut;
use zoosim_wire::ErrorCode::{
    self, BadArguments, BadVersion, MarshallingError, NoChildrenForEphemerals, NoNode, NodeExists,
    NotEmpty, QuotaExceeded, Unimplemented,
};
use zoosim_wire::{
    ANY_VERSION, AclList, Create, CreateMode, CreateOp, Raw, Request, Zxid, path, perms,
};

use super::leases::NewEphemerals;
use super::pending::{Outline, Part, Pending};
use crate::access::{Acl, Who, fix_up};
use crate::config::Config;
use crate::db::{Database, Excess, Lifetime, Path, SYSTEM_NODES, Step, Usage};

const MAX_TTL_MS: i64 = (1 << 40) - 1;
/// The paths of one session's ephemerals. One transaction has to name them all when it ends.
const MAX_EPHEMERAL_BYTES: usize = 64 << 20;

/// Appends the steps of one transaction, and notes their effect in the pending state.
pub struct Writer<'a> {
    pub db: &'a Database,
    pub pending: &'a mut Pending,
    pub zxid: Zxid,
    pub out: &'a mut BytesMut,
}

impl Writer<'_> {
    pub fn get(&self, path: &[u8]) -> Result<Outline, ErrorCode> {
        self.pending.get(self.db.tree(), path).ok_or(NoNode)
    }

    /// Deletes a node that exists and has no children.
    pub fn remove(&mut self, path: &[u8]) {
        let (parent_path, _) = path::split(path).expect("a node's path");
        let mut parent = self.get(parent_path).expect("a node has a parent");
        parent.children = parent.children.saturating_sub(1);
        self.pending.set(self.zxid, parent_path, Part::Parent, Some(parent));
        self.push(Step::Delete { path }, None);
    }

    fn push(&mut self, step: Step<'_>, result: Option<Outline>) {
        self.pending.set(self.zxid, step.path(), Part::Named, result);
        step.encode(self.out);
    }
}

/// A client's request, on its way to becoming steps. An operation that fails changes nothing.
pub struct Operations<'a> {
    pub writer: Writer<'a>,
    pub config: &'a Config,
    pub who: Who<'a>,
    pub session: i64,
    pub time: i64,
    pub in_multi: bool,
    pub ephemerals: &'a mut NewEphemerals,
    /// Room for an ACL.
    pub scratch: &'a mut Vec<u8>,
    /// Bytes of ACL checked so far.
    pub checked: Cell<usize>,
}

impl Operations<'_> {
    pub fn run(&mut self, request: &Request<Raw<'_>>) -> Result<(), ErrorCode> {
        match *request {
            Request::Create(ref create) => self.create(create),
            Request::Delete { path, version } => self.delete(path, version),
            Request::SetData { path, data, version } => self.set_data(path, data, version),
            Request::SetAcl { path, ref acl, version } => self.set_acl(valid(path)?, acl, version),
            Request::Check { path, version } => self.check(path, version),
            _ => Err(Unimplemented),
        }
    }

    fn create(&mut self, create: &Create<Raw<'_>>) -> Result<(), ErrorCode> {
        let mode = create.mode().ok_or(BadArguments)?;
        let lifetime = self.lifetime(create, mode)?;
        let (requested, parent_path) = with_parent(create.path)?;
        let acl = fix_up(&create.acl, self.who, self.config, self.scratch)?;
        let (db, mut parent) = (self.writer.db, self.writer.get(parent_path)?);
        require(parent.acl(db.tree()), self.who, perms::CREATE, &self.checked)?;
        let mut path = Path::from_slice(requested);
        if mode.is_sequential() {
            write!(path, "{:010}", parent.created).expect("writing to memory");
        }
        valid(Some(&path))?;
        refuse_if(self.writer.get(&path).is_ok(), NodeExists)?;
        refuse_if(matches!(parent.lifetime, Lifetime::Ephemeral { .. }), NoChildrenForEphemerals)?;
        let data_len = size(create.data);
        check_quota(db, self.config, &path, Usage { count: 1, bytes: data_len.into() })?;
        if mode.is_ephemeral() {
            let owned = self.ephemerals.owned_bytes(db, self.session);
            refuse_if(owned + path.len() > MAX_EPHEMERAL_BYTES, QuotaExceeded)?;
        }

        parent.created = parent.created.wrapping_add(1);
        parent.children += 1;
        self.writer.pending.set(self.writer.zxid, parent_path, Part::Parent, Some(parent));
        let node = Outline {
            version: 0,
            aversion: 0,
            created: 0,
            children: 0,
            data_len,
            mtime: self.time,
            lifetime,
            acl: acl.into(),
        };
        let with_stat = create.via != CreateOp::Create || lifetime == Lifetime::Container;
        let step = Step::Create { path: &path, data: create.data, acl, lifetime, with_stat };
        self.writer.push(step, Some(node));
        if mode.is_ephemeral() {
            self.ephemerals.push(self.writer.zxid, path);
        }
        Ok(())
    }

    fn lifetime(&self, create: &Create<Raw<'_>>, mode: CreateMode) -> Result<Lifetime, ErrorCode> {
        refuse_if(mode.is_ttl() && !self.config.extended_types, Unimplemented)?;
        let ttl_fits =
            if mode.is_ttl() { (1..=MAX_TTL_MS).contains(&create.ttl) } else { create.ttl < 0 };
        // Within a multi the flags alone decide.
        let opcode_fits = self.in_multi
            || (create.via == CreateOp::CreateContainer) == (mode == CreateMode::Container)
                && (create.via == CreateOp::CreateTtl) == mode.is_ttl();
        refuse_if(!(ttl_fits && opcode_fits), BadArguments)?;
        Ok(match mode {
            CreateMode::Container => Lifetime::Container,
            _ if mode.is_ttl() => Lifetime::Ttl { ms: create.ttl },
            _ if mode.is_ephemeral() => Lifetime::Ephemeral { session: self.session },
            _ => Lifetime::Persistent,
        })
    }

    fn delete(&mut self, path: Raw<'_>, version: i32) -> Result<(), ErrorCode> {
        let (path, parent_path) = with_parent(path)?;
        refuse_if(SYSTEM_NODES.contains(&path), BadArguments)?;
        self.open(parent_path, perms::DELETE)?;
        let node = self.writer.get(path)?;
        next_version(node.version, version)?;
        refuse_if(node.children > 0, NotEmpty)?;
        self.writer.remove(path);
        Ok(())
    }

    fn set_data(&mut self, path: Raw<'_>, data: Raw<'_>, expected: i32) -> Result<(), ErrorCode> {
        let ((path, node), data_len) = (self.open_valid(path, perms::WRITE)?, size(data));
        let bytes = i64::from(data_len) - i64::from(node.data_len);
        check_quota(self.writer.db, self.config, path, Usage { count: 0, bytes })?;
        let version = next_version(node.version, expected)?;
        let node = Outline { version, data_len, mtime: self.time, ..node };
        self.writer.push(Step::SetData { path, data, version }, Some(node));
        Ok(())
    }

    fn set_acl(
        &mut self,
        path: &[u8],
        list: &AclList<Raw<'_>>,
        expected: i32,
    ) -> Result<(), ErrorCode> {
        let node = self.open(path, perms::ADMIN);
        let acl = fix_up(list, self.who, self.config, self.scratch)?;
        let node = node?;
        let aversion = next_version(node.aversion, expected)?;
        let node = Outline { aversion, acl: acl.into(), ..node };
        self.writer.push(Step::SetAcl { path, acl, aversion }, Some(node));
        Ok(())
    }

    fn check(&mut self, path: Raw<'_>, expected: i32) -> Result<(), ErrorCode> {
        let (path, node) = self.open_valid(path, perms::READ)?;
        next_version(node.version, expected)?;
        Step::Check { path }.encode(self.writer.out);
        Ok(())
    }

    /// Bad syntax outranks a missing node. A path that names a node needs no such check.
    fn open_valid<'p>(
        &self,
        path: Raw<'p>,
        permission: i32,
    ) -> Result<(&'p [u8], Outline), ErrorCode> {
        let name = path.unwrap_or_default();
        self.open(name, permission)
            .map(|node| (name, node))
            .or_else(|code| valid(path).and(Err(code)))
    }

    /// The node, if it exists and the client has this permission on it.
    pub fn open(&self, path: &[u8], permission: i32) -> Result<Outline, ErrorCode> {
        let node = self.writer.get(path)?;
        require(node.acl(self.writer.db.tree()), self.who, permission, &self.checked)?;
        Ok(node)
    }
}

fn require(
    acl: Acl<'_>,
    who: Who<'_>,
    wanted: i32,
    checked: &Cell<usize>,
) -> Result<(), ErrorCode> {
    checked.update(|checked| checked + acl.0.len());
    acl.require(who, wanted)
}

pub fn refuse_if(condition: bool, code: ErrorCode) -> Result<(), ErrorCode> {
    if condition { Err(code) } else { Ok(()) }
}

fn valid(path: Raw<'_>) -> Result<&[u8], ErrorCode> {
    path.filter(|path| path::validate(path).is_ok()).ok_or(BadArguments)
}

/// The path and its parent's, of which little is asked at this point.
fn with_parent(path: Raw<'_>) -> Result<(&[u8], &[u8]), ErrorCode> {
    let path = path.ok_or(MarshallingError)?;
    let (parent, _) = path::split(path).filter(|_| !path.contains(&0)).ok_or(BadArguments)?;
    Ok((path, parent))
}

fn size(data: Raw<'_>) -> u32 {
    data.map_or(0, |data| data.len() as u32)
}

fn next_version(current: i32, expected: i32) -> Result<i32, ErrorCode> {
    refuse_if(expected != ANY_VERSION && expected != current, BadVersion)?;
    // A client that sent back a version of -1 would ask for no check at all.
    Ok(Some(current.wrapping_add(1)).filter(|&next| next != ANY_VERSION).unwrap_or(0))
}

fn check_quota(
    db: &Database,
    config: &Config,
    path: &[u8],
    change: Usage,
) -> Result<(), ErrorCode> {
    let Some(excess) = db.quota_excess(path, change) else { return Ok(()) };
    tracing::warn!(path = ?String::from_utf8_lossy(path), limit = ?excess, "a quota is exceeded");
    refuse_if(excess == Excess::Hard && config.enforce_quota, QuotaExceeded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_wrap_and_pass_over_the_one_that_matches_all() {
        let after = [0, i32::MAX, -2, -1].map(|version| next_version(version, version));
        assert_eq!(after, [1, i32::MIN, 0, 0].map(Ok));
    }
}
