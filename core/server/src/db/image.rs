//! An image is the exact state at one zxid, read out in slices while transactions go on.
//!
//! A cursor walks the slab. A node ahead of it is copied out before its first change, and a node
//! younger than the image is skipped. So nodes come in no set order.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};
use zoosim_wire::{Malformed, Put, Raw, Reader, Zxid};

use super::{Database, Lifetime, Meta, Node, NodeId, Session, Tree};
use crate::access::Acl;

const FORMAT_VERSION: u8 = 1;

/// What an image is made of: a start, then sessions and nodes, then an end.
pub enum Item<'a> {
    Start { zxid: Zxid, membership: Raw<'a> },
    Session { id: i64, session: Session },
    Node { path: &'a [u8], data: Raw<'a>, acl: Acl<'a>, meta: Meta },
    End { nodes: i64 },
}

impl<'a> Item<'a> {
    pub fn of(tree: &'a Tree, node: &'a Node, path: &'a [u8]) -> Item<'a> {
        Item::Node {
            path,
            data: node.replicated_data(),
            acl: tree.acl(node.acl),
            meta: node.meta(),
        }
    }

    pub(crate) fn encode(&self, out: &mut BytesMut) {
        match *self {
            Item::Start { zxid, membership } => {
                out.write_raw(&[b'I', FORMAT_VERSION]);
                out.write_zxid(zxid);
                out.write_buf(membership);
            }
            Item::Session { id, session } => {
                out.write_raw(b"S");
                out.write_long(id);
                out.write_int(session.timeout_ms);
                out.write_raw(&session.password);
            }
            Item::Node { path, data, acl, meta } => {
                out.write_raw(b"N");
                out.write_bytes(path);
                out.write_buf(data);
                out.write_bytes(acl.0);
                for long in [meta.czxid.0, meta.mzxid.0, meta.pzxid.0, meta.ctime, meta.mtime] {
                    out.write_long(long);
                }
                for int in [meta.version, meta.aversion, meta.created] {
                    out.write_int(int);
                }
                meta.lifetime.encode(out);
            }
            Item::End { nodes } => {
                out.write_raw(b"E");
                out.write_long(nodes);
            }
        }
    }

    pub fn decode(r: &mut Reader<'a>) -> Result<Item<'a>, Malformed> {
        Ok(match r.byte()? {
            b'I' if r.byte()? == FORMAT_VERSION => {
                Item::Start { zxid: r.zxid()?, membership: r.buf()? }
            }
            b'S' => Item::Session {
                id: r.long()?,
                session: Session { timeout_ms: r.int()?, password: r.array()? },
            },
            b'N' => Item::Node {
                path: r.bytes()?,
                data: r.buf()?,
                acl: Acl(r.bytes()?),
                meta: Meta {
                    czxid: r.zxid()?,
                    mzxid: r.zxid()?,
                    pzxid: r.zxid()?,
                    ctime: r.long()?,
                    mtime: r.long()?,
                    version: r.int()?,
                    aversion: r.int()?,
                    created: r.int()?,
                    lifetime: Lifetime::decode(r)?,
                },
            },
            b'E' => Item::End { nodes: r.long()? },
            _ => return Err(Malformed),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageId(u64);

struct Image {
    id: ImageId,
    zxid: Zxid,
    nodes: usize,
    /// The slots still to visit.
    ahead: std::ops::Range<u32>,
    /// A bit for each slot, set once its node is copied out.
    copied: Vec<u64>,
    /// Items that are encoded and wait for a slice, and the size of each.
    waiting: BytesMut,
    sizes: VecDeque<usize>,
}

impl Image {
    fn add(&mut self, item: Item<'_>) {
        let start = self.waiting.len();
        item.encode(&mut self.waiting);
        self.sizes.push_back(self.waiting.len() - start);
    }

    /// The node in this slot, if it belongs in the image and was not copied out.
    fn owed<'a>(&self, tree: &'a Tree, id: NodeId) -> Option<&'a Node> {
        let copied = self.copied[id.slot() / 64] >> (id.slot() % 64) & 1 == 1;
        tree.slab().get(id).filter(|node| !copied && node.czxid() <= self.zxid)
    }

    fn next_slice(&mut self, tree: &Tree, max_bytes: usize) -> (Bytes, bool) {
        let mut size = 0;
        while size < max_bytes {
            let Some(next) = self.sizes.pop_front() else { break };
            size += next;
        }
        let mut slice = self.waiting.split_to(size);
        slice.reserve(max_bytes.saturating_sub(size).min(256 * self.ahead.len()));
        while slice.len() < max_bytes {
            let Some(slot) = self.ahead.next() else {
                Item::End { nodes: self.nodes as i64 }.encode(&mut slice);
                return (slice.freeze(), true);
            };
            if let Some(node) = self.owed(tree, NodeId(slot)) {
                Item::of(tree, node, &tree.path(node)).encode(&mut slice);
            }
        }
        (slice.freeze(), false)
    }
}

/// The images under way.
#[derive(Default)]
pub(super) struct Images {
    begun: u64,
    open: Vec<Image>,
}

impl Images {
    pub fn any(&self) -> bool {
        !self.open.is_empty()
    }

    /// To be called before a node changes. Tells whether an image needed it.
    pub fn copy_out(&mut self, tree: &Tree, id: NodeId) -> bool {
        let mut needed = false;
        for image in self.open.iter_mut().filter(|image| image.ahead.contains(&id.0)) {
            if let Some(node) = image.owed(tree, id) {
                image.add(Item::of(tree, node, &tree.path(node)));
                image.copied[id.slot() / 64] |= 1 << (id.slot() % 64);
                needed = true;
            }
        }
        needed
    }
}

impl Database {
    /// Begins an image of the present state. Any number may be under way.
    pub fn begin_image(&mut self) -> ImageId {
        self.images.begun += 1;
        let (id, slots) = (ImageId(self.images.begun), self.tree.slab().slots());
        let mut image = Image {
            id,
            zxid: self.zxid,
            nodes: self.tree.node_count(),
            ahead: 0..slots,
            copied: vec![0; slots.div_ceil(64) as usize],
            waiting: BytesMut::new(),
            sizes: VecDeque::new(),
        };
        let text = self.membership.as_ref().map(ToString::to_string);
        image.add(Item::Start { zxid: self.zxid, membership: text.as_ref().map(String::as_bytes) });
        for (&id, &session) in &self.sessions {
            image.add(Item::Session { id, session });
        }
        self.images.open.push(image);
        id
    }

    /// Whole items, up to the first that reaches `max_bytes`, and whether the image ends there.
    pub fn next_slice(&mut self, id: ImageId, max_bytes: usize) -> (Bytes, bool) {
        let image = self.images.open.iter_mut().find(|image| image.id == id);
        let (slice, last) = image.expect("an open image").next_slice(&self.tree, max_bytes.max(1));
        if last {
            self.abandon_image(id);
        }
        (slice, last)
    }

    /// Does nothing if the image has ended.
    pub fn abandon_image(&mut self, id: ImageId) {
        self.images.open.retain(|image| image.id != id);
    }
}
