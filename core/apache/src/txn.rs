//! The transactions in Apache's log.

use zoosim_server::transfer::{Acl, Lifetime};
use zoosim_wire::{AclList, Malformed, Put, Raw, Reader, Zxid};

use crate::digest;

mod kind {
    pub const CREATE: i32 = 1;
    pub const DELETE: i32 = 2;
    pub const SET_DATA: i32 = 5;
    pub const SET_ACL: i32 = 7;
    pub const CHECK: i32 = 13;
    pub const MULTI: i32 = 14;
    pub const CREATE_2: i32 = 15;
    pub const RECONFIG: i32 = 16;
    pub const CREATE_CONTAINER: i32 = 19;
    pub const DELETE_CONTAINER: i32 = 20;
    pub const CREATE_TTL: i32 = 21;
    pub const OPEN_SESSION: i32 = -10;
    pub const CLOSE_SESSION: i32 = -11;
    pub const ERROR: i32 = -1;
}

/// A digest's version and value.
const DIGEST_SIZE: usize = 12;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Txn<'a> {
    pub session: i64,
    pub xid: i32,
    pub zxid: Zxid,
    pub time: i64,
    /// A request that failed has none.
    pub ops: Vec<Op<'a>>,
    /// Of the tree that it leaves.
    pub digest: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op<'a> {
    OpenSession {
        timeout_ms: i32,
    },
    /// Deletes whatever ephemerals the session still has.
    CloseSession,
    /// `parent_created` is the parent's count of creates from now on, unless it just goes up by one.
    Create {
        path: &'a [u8],
        data: Raw<'a>,
        acl: Acl<'a>,
        lifetime: Lifetime,
        parent_created: Option<i32>,
    },
    Delete {
        path: &'a [u8],
    },
    SetData {
        path: &'a [u8],
        data: Raw<'a>,
        version: i32,
    },
    SetAcl {
        path: &'a [u8],
        acl: Acl<'a>,
        aversion: i32,
    },
}

impl<'a> Txn<'a> {
    pub fn decode(bytes: &'a [u8]) -> Result<Txn<'a>, Malformed> {
        let r = &mut Reader::new(bytes);
        let (session, xid, zxid, time) = (r.long()?, r.int()?, r.zxid()?, r.long()?);
        let ops = match r.int()? {
            kind::MULTI => read_multi(r, session)?,
            kind::CLOSE_SESSION => read_close(r)?,
            kind => read_op(r, kind, session)?.into_iter().collect(),
        };
        let has_digest = !r.is_empty() && r.int()? == digest::VERSION;
        let digest = has_digest.then(|| r.long()).transpose()?;
        Ok(Txn { session, xid, zxid, time, ops, digest })
    }

    /// In the form of 3.5, which every later release reads. It has no digest.
    pub fn encode(&self) -> Vec<u8> {
        let mut body = Vec::new();
        let kind = match &self.ops[..] {
            [op] => op.encode(&mut body),
            ops => {
                body.write_count(ops.len());
                for op in ops {
                    let mut part = Vec::new();
                    body.write_int(op.encode(&mut part));
                    body.write_bytes(&part);
                }
                kind::MULTI
            }
        };
        let mut out = Vec::new();
        out.write_long(self.session);
        out.write_int(self.xid);
        out.write_zxid(self.zxid);
        out.write_long(self.time);
        out.write_int(kind);
        out.write_raw(&body);
        out
    }
}

fn read_multi<'a>(r: &mut Reader<'a>, session: i64) -> Result<Vec<Op<'a>>, Malformed> {
    let (mut ops, mut failed) = (Vec::new(), false);
    for _ in 0..r.count()?.unwrap_or(0) {
        let (kind, part) = (r.int()?, r.bytes()?);
        failed |= kind == kind::ERROR;
        ops.extend(read_op(&mut Reader::new(part), kind, session)?);
    }
    Ok(if failed { Vec::new() } else { ops })
}

/// Since 3.6 it lists the ephemerals, unless that is switched off.
fn read_close<'a>(r: &mut Reader<'a>) -> Result<Vec<Op<'a>>, Malformed> {
    // Read as a count, the digest's version would call for more paths than fit.
    let is_digest =
        r.rest().len() == DIGEST_SIZE && r.rest().starts_with(&digest::VERSION.to_be_bytes());
    let listed = if r.is_empty() || is_digest { None } else { r.count()? };
    let deletes = (0..listed.unwrap_or(0)).map(|_| Ok(Op::Delete { path: r.bytes()? }));
    deletes.chain([Ok(Op::CloseSession)]).collect()
}

/// `None` if it changes nothing.
fn read_op<'a>(r: &mut Reader<'a>, kind: i32, session: i64) -> Result<Option<Op<'a>>, Malformed> {
    Ok(Some(match kind {
        kind::OPEN_SESSION => Op::OpenSession { timeout_ms: r.int()? },
        kind::CREATE | kind::CREATE_2 | kind::CREATE_CONTAINER | kind::CREATE_TTL => {
            let (path, data, acl) = (r.bytes()?, r.buf()?, read_acl(r)?);
            let is_ephemeral = matches!(kind, kind::CREATE | kind::CREATE_2) && r.bool()?;
            let parent_created = Some(r.int()?).filter(|&created| created != -1);
            let lifetime = match kind {
                kind::CREATE_CONTAINER => Lifetime::Container,
                kind::CREATE_TTL => Lifetime::Ttl { ms: r.long()? },
                _ if is_ephemeral => Lifetime::Ephemeral { session },
                _ => Lifetime::Persistent,
            };
            Op::Create { path, data, acl, lifetime, parent_created }
        }
        kind::DELETE | kind::DELETE_CONTAINER => Op::Delete { path: r.bytes()? },
        kind::SET_DATA | kind::RECONFIG => {
            Op::SetData { path: r.bytes()?, data: r.buf()?, version: r.int()? }
        }
        kind::SET_ACL => Op::SetAcl { path: r.bytes()?, acl: read_acl(r)?, aversion: r.int()? },
        kind::CHECK => return r.buf().and_then(|_| r.int()).map(|_| None),
        kind::ERROR => return r.int().map(|_| None),
        _ => return Err(Malformed),
    }))
}

impl Op<'_> {
    /// Gives its kind.
    fn encode(&self, out: &mut Vec<u8>) -> i32 {
        match *self {
            Op::OpenSession { timeout_ms } => {
                out.write_int(timeout_ms);
                kind::OPEN_SESSION
            }
            Op::CloseSession => kind::CLOSE_SESSION,
            Op::Create { path, data, acl, lifetime, parent_created } => {
                out.write_bytes(path);
                out.write_buf(data);
                write_acl(acl, out);
                if let Lifetime::Persistent | Lifetime::Ephemeral { .. } = lifetime {
                    out.write_bool(lifetime != Lifetime::Persistent);
                }
                out.write_int(parent_created.unwrap_or(-1));
                match lifetime {
                    Lifetime::Persistent | Lifetime::Ephemeral { .. } => kind::CREATE,
                    Lifetime::Container => kind::CREATE_CONTAINER,
                    Lifetime::Ttl { ms } => {
                        out.write_long(ms);
                        kind::CREATE_TTL
                    }
                }
            }
            Op::Delete { path } => {
                out.write_bytes(path);
                kind::DELETE
            }
            Op::SetData { path, data, version } => {
                out.write_bytes(path);
                out.write_buf(data);
                out.write_int(version);
                kind::SET_DATA
            }
            Op::SetAcl { path, acl, aversion } => {
                out.write_bytes(path);
                write_acl(acl, out);
                out.write_int(aversion);
                kind::SET_ACL
            }
        }
    }
}

/// To Apache too, a null or empty list allows everything.
pub fn read_acl<'a>(r: &mut Reader<'a>) -> Result<Acl<'a>, Malformed> {
    let start = r.rest();
    let list = AclList::<Raw<'a>>::read(r, &|raw| raw)?;
    Ok(if list.is_open() { Acl::OPEN } else { Acl(&start[4..start.len() - r.rest().len()]) })
}

pub fn write_acl(acl: Acl<'_>, out: &mut Vec<u8>) {
    if acl.is_open() {
        return AclList::OPEN.encode(out);
    }
    out.write_count(acl.entries().count());
    out.write_raw(acl.0);
}
