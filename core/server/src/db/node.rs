//! One node, laid out so that a million leaves stay small.

use std::cell::OnceCell;

use bytes::Bytes;
use zoosim_wire::{Malformed, Put, Reader, Stat, Zxid};

use super::acl_table::AclId;
use super::slab::NodeId;

/// What, other than a delete, ends a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Lifetime {
    #[default]
    Persistent,
    Ephemeral {
        session: i64,
    },
    Container,
    Ttl {
        ms: i64,
    },
}

impl Lifetime {
    pub(super) fn encode(self, out: &mut impl Put) {
        let (tag, value) = match self {
            Lifetime::Persistent => (0, None),
            Lifetime::Ephemeral { session } => (1, Some(session)),
            Lifetime::Container => (2, None),
            Lifetime::Ttl { ms } => (3, Some(ms)),
        };
        out.write_raw(&[tag]);
        value.into_iter().for_each(|value| out.write_long(value));
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Lifetime, Malformed> {
        Ok(match reader.byte()? {
            0 => Lifetime::Persistent,
            1 => Lifetime::Ephemeral { session: reader.long()? },
            2 => Lifetime::Container,
            3 => Lifetime::Ttl { ms: reader.long()? },
            _ => return Err(Malformed),
        })
    }
}

/// All that is stored about a node, but for its path, data, ACL and children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Meta {
    pub czxid: Zxid,
    pub mzxid: Zxid,
    pub pzxid: Zxid,
    pub ctime: i64,
    pub mtime: i64,
    pub version: i32,
    pub aversion: i32,
    /// Children ever created, which is also the next sequence number.
    pub created: i32,
    pub lifetime: Lifetime,
}

impl Meta {
    pub fn new(zxid: Zxid, time: i64, lifetime: Lifetime) -> Meta {
        let (czxid, mzxid, pzxid) = (zxid, zxid, zxid);
        Meta { czxid, mzxid, pzxid, ctime: time, mtime: time, lifetime, ..Meta::default() }
    }
}

pub struct Node {
    /// The path, then the data.
    bytes: Box<[u8]>,
    path_len: u32,
    /// Null data differs from empty data.
    has_data: bool,
    czxid: Zxid,
    pub(super) mzxid: Zxid,
    ctime: i64,
    pub(super) mtime: i64,
    pub(super) version: i32,
    pub(super) acl: AclId,
    /// Of the path, so that the index grows without reading paths.
    pub(super) hash: u32,
    /// Among the parent's children.
    pub(super) position: u32,
    extra: Option<Box<Extra>>,
}

/// What a plain leaf has no use for.
#[derive(Default)]
pub(super) struct Extra {
    lifetime: Lifetime,
    pub aversion: i32,
    pub created: i32,
    pub pzxid: Zxid,
    pub children: Vec<NodeId>,
    /// The children's names as they go on the wire, kept if they are many.
    pub listing: OnceCell<Bytes>,
}

impl Node {
    pub(super) fn new(path: &[u8], data: Option<&[u8]>, acl: AclId, meta: Meta) -> Node {
        let Meta { czxid, mzxid, pzxid, ctime, mtime, version, aversion, created, lifetime } = meta;
        let plain = (lifetime, aversion, created, pzxid) == (Lifetime::Persistent, 0, 0, czxid);
        let extra = || Box::new(Extra { lifetime, aversion, created, pzxid, ..Extra::default() });
        Node {
            bytes: [path, data.unwrap_or_default()].concat().into(),
            path_len: path.len() as u32,
            has_data: data.is_some(),
            czxid,
            mzxid,
            ctime,
            mtime,
            version,
            acl,
            hash: 0,
            position: 0,
            extra: (!plain).then(extra),
        }
    }

    pub fn path(&self) -> &[u8] {
        &self.bytes[..self.path_len as usize]
    }

    pub fn data(&self) -> Option<&[u8]> {
        self.has_data.then(|| &self.bytes[self.path_len as usize..])
    }

    pub fn data_len(&self) -> usize {
        self.bytes.len() - self.path_len as usize
    }

    /// The data, unless no transaction has set it: `/zookeeper/config` starts with what this
    /// server's own file says, which other servers need not share.
    pub(super) fn replicated_data(&self) -> Option<&[u8]> {
        if self.mzxid == Zxid::ZERO { Some(b"") } else { self.data() }
    }

    pub fn acl(&self) -> AclId {
        self.acl
    }

    pub fn czxid(&self) -> Zxid {
        self.czxid
    }

    pub fn children(&self) -> &[NodeId] {
        self.extra.as_ref().map_or(&[], |extra| &extra.children)
    }

    pub fn meta(&self) -> Meta {
        let Node { czxid, mzxid, ctime, mtime, version, .. } = *self;
        let meta = Meta { czxid, mzxid, pzxid: czxid, ctime, mtime, version, ..Meta::default() };
        match self.extra.as_deref() {
            None => meta,
            Some(&Extra { lifetime, aversion, created, pzxid, .. }) => {
                Meta { lifetime, aversion, created, pzxid, ..meta }
            }
        }
    }

    pub fn stat(&self) -> Stat {
        let Meta { czxid, mzxid, pzxid, ctime, mtime, version, aversion, created, lifetime } =
            self.meta();
        let num_children = self.children().len() as i32;
        Stat {
            czxid,
            mzxid,
            pzxid,
            ctime,
            mtime,
            version,
            // Creates plus deletes.
            cversion: created.wrapping_mul(2).wrapping_sub(num_children),
            aversion,
            ephemeral_owner: if let Lifetime::Ephemeral { session } = lifetime {
                session
            } else {
                0
            },
            data_length: self.data_len() as i32,
            num_children,
        }
    }

    pub(super) fn set_data(&mut self, data: Option<&[u8]>) {
        self.has_data = data.is_some();
        let data = data.unwrap_or_default();
        if data.len() == self.data_len() {
            self.bytes[self.path_len as usize..].copy_from_slice(data);
        } else {
            self.bytes = [self.path(), data].concat().into();
        }
    }

    pub(super) fn extra(&self) -> Option<&Extra> {
        self.extra.as_deref()
    }

    pub(super) fn extra_mut(&mut self) -> &mut Extra {
        self.extra.get_or_insert_with(|| Box::new(Extra { pzxid: self.czxid, ..Extra::default() }))
    }
}
