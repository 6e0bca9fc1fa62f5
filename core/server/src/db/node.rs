//! One node, laid out so that a million leaves stay small.

use std::cell::OnceCell;

use bytes::{Buf, BufMut, Bytes};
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

/// One cache line, and one allocation.
pub struct Node {
    /// Flags, then the label, then `mzxid` and `mtime` if the node has been set, then the data.
    bytes: Box<[u8]>,
    label_len: u32,
    /// The parent if the label is only a name, and `NO_STEM` if it is the whole path.
    stem: NodeId,
    czxid: Zxid,
    ctime: i64,
    version: i32,
    pub(super) acl: AclId,
    /// Of the path, so that the index grows without reading paths.
    pub(super) hash: u32,
    /// Among the parent's children.
    pub(super) position: u32,
    extra: Option<Box<Extra>>,
}

const _: () = assert!(size_of::<Option<Node>>() <= 64);

const NO_STEM: NodeId = NodeId::LAST;

/// Null data differs from empty data.
const HAS_DATA: u8 = 1;
const IS_SET: u8 = 2;
const STAMP_LEN: usize = 16;

/// As much of its path as a node holds. Most nodes are leaves, so most of each path is held once.
#[derive(Clone, Copy)]
pub(super) enum Label<'a> {
    Path(&'a [u8]),
    /// The parent holds its whole path.
    Name {
        parent: NodeId,
        name: &'a [u8],
    },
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
    pub(super) fn new(label: Label<'_>, data: Option<&[u8]>, acl: AclId, meta: Meta) -> Node {
        let Meta { czxid, mzxid, pzxid, ctime, mtime, version, aversion, created, lifetime } = meta;
        let plain = (lifetime, aversion, created, pzxid) == (Lifetime::Persistent, 0, 0, czxid);
        let extra = || Box::new(Extra { lifetime, aversion, created, pzxid, ..Extra::default() });
        let stamp = Some((mzxid, mtime)).filter(|&stamp| stamp != (czxid, ctime));
        let (stem, label) = label.parts();
        Node {
            bytes: pack(label, stamp, data),
            label_len: label.len() as u32,
            stem,
            czxid,
            ctime,
            version,
            acl,
            hash: 0,
            position: 0,
            extra: (!plain).then(extra),
        }
    }

    pub(super) fn label(&self) -> Label<'_> {
        let held = &self.bytes[1..self.label_end()];
        match self.stem {
            NO_STEM => Label::Path(held),
            parent => Label::Name { parent, name: held },
        }
    }

    pub(super) fn relabel(&mut self, label: Label<'_>) {
        let (stem, label) = label.parts();
        self.bytes = pack(label, self.stamp(), self.data());
        (self.stem, self.label_len) = (stem, label.len() as u32);
    }

    fn label_end(&self) -> usize {
        1 + self.label_len as usize
    }

    fn data_start(&self) -> usize {
        self.label_end() + if self.bytes[0] & IS_SET == 0 { 0 } else { STAMP_LEN }
    }

    /// `mzxid` and `mtime`, unless they are those of the node's creation.
    fn stamp(&self) -> Option<(Zxid, i64)> {
        let mut stamp = &self.bytes[self.label_end()..self.data_start()];
        (!stamp.is_empty()).then(|| (Zxid(stamp.get_i64_ne()), stamp.get_i64_ne()))
    }

    pub fn data(&self) -> Option<&[u8]> {
        (self.bytes[0] & HAS_DATA != 0).then(|| &self.bytes[self.data_start()..])
    }

    pub fn data_len(&self) -> usize {
        self.bytes.len() - self.data_start()
    }

    /// Whether a transaction has made or set it.
    pub(super) fn is_replicated(&self) -> bool {
        self.czxid != Zxid::ZERO || self.meta().mzxid != Zxid::ZERO
    }

    /// The data, unless no transaction has set it: `/zookeeper/config` starts with what this
    /// server's own file says, which other servers need not share.
    pub(super) fn replicated_data(&self) -> Option<&[u8]> {
        if self.is_replicated() { self.data() } else { Some(b"") }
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
        let Node { czxid, ctime, version, .. } = *self;
        let (mzxid, mtime) = self.stamp().unwrap_or((czxid, ctime));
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

    pub(super) fn set_data(&mut self, data: Option<&[u8]>, version: i32, zxid: Zxid, time: i64) {
        let (label_end, stamp) = (self.label_end(), Some((zxid, time)));
        self.version = version;
        match data {
            Some(data) if self.bytes[0] == HAS_DATA | IS_SET && data.len() == self.data_len() => {
                put_body(&mut &mut self.bytes[label_end..], stamp, data);
            }
            _ => self.bytes = pack(&self.bytes[1..label_end], stamp, data),
        }
    }

    /// Changes the data, but not when it was set.
    pub(super) fn overwrite(&mut self, data: &[u8], version: i32) {
        let Meta { mzxid, mtime, .. } = self.meta();
        self.set_data(Some(data), version, mzxid, mtime);
    }

    pub(super) fn extra(&self) -> Option<&Extra> {
        self.extra.as_deref()
    }

    pub(super) fn extra_mut(&mut self) -> &mut Extra {
        self.extra.get_or_insert_with(|| Box::new(Extra { pzxid: self.czxid, ..Extra::default() }))
    }
}

impl<'a> Label<'a> {
    fn parts(self) -> (NodeId, &'a [u8]) {
        match self {
            Label::Path(path) => (NO_STEM, path),
            Label::Name { parent, name } => (parent, name),
        }
    }
}

fn pack(label: &[u8], stamp: Option<(Zxid, i64)>, data: Option<&[u8]>) -> Box<[u8]> {
    let flags = data.map_or(0, |_| HAS_DATA) | stamp.map_or(0, |_| IS_SET);
    let data = data.unwrap_or_default();
    let mut bytes =
        Vec::with_capacity(1 + label.len() + stamp.map_or(0, |_| STAMP_LEN) + data.len());
    bytes.push(flags);
    bytes.put_slice(label);
    put_body(&mut bytes, stamp, data);
    bytes.into()
}

fn put_body(out: &mut impl BufMut, stamp: Option<(Zxid, i64)>, data: &[u8]) {
    if let Some((zxid, time)) = stamp {
        out.put_i64_ne(zxid.0);
        out.put_i64_ne(time);
    }
    out.put_slice(data);
}
