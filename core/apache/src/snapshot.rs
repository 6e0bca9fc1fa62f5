//! A snapshot file: a header, the sessions, a table of ACLs, the nodes with parents first, and a
//! seal. 3.6 adds the tree's digest and 3.9 a zxid, each with a seal of its own.

use std::collections::BTreeMap;

use adler2::Adler32;
use zoosim_server::transfer::{Acl, Meta};
use zoosim_wire::{Malformed, Put, Reader, Zxid};

use crate::digest;
use crate::tree::{Acls, Node, Tree, apache_path, lifetime, owner};
use crate::txn::{read_acl, write_acl};

const MAGIC_AND_VERSION: &[u8] = b"ZKSN\0\0\0\x02";
const DATABASE_ID: i64 = -1;
/// Ends the nodes, and each seal.
const END: &[u8] = b"/";
/// A checksum of all before it, and the end mark.
const SEAL_SIZE: usize = 13;
/// Stands for the open ACL without being in the table.
const OPEN_ACL: i64 = -1;
/// Bytes after which what is written is handed on.
const PIECE: usize = 256 << 10;

pub struct Snapshot {
    pub tree: Tree,
    /// The tree's digest at the last zxid that was applied when the snapshot ended.
    pub digest: Option<(Zxid, i64)>,
}

pub fn read(bytes: &[u8], acls: &mut Acls) -> Result<Snapshot, Malformed> {
    let r = &mut Reader::new(bytes);
    let (mut sum, mut summed) = (Adler32::new(), 0);
    let mut check_seal = |r: &mut Reader<'_>| {
        let end = bytes.len() - r.rest().len();
        sum.write_slice(&bytes[std::mem::replace(&mut summed, end)..end]);
        let holds = r.long()? == i64::from(sum.checksum()) && r.bytes()? == END;
        holds.then_some(()).ok_or(Malformed)
    };
    if r.take(MAGIC_AND_VERSION.len())? != MAGIC_AND_VERSION {
        return Err(Malformed);
    }
    r.long()?;
    let (tree, mut digest) = (read_tree(r, acls)?, None);
    check_seal(r)?;
    if r.rest().len() > size_of::<Zxid>() + SEAL_SIZE {
        let (zxid, version, value) = (r.zxid()?, r.int()?, r.long()?);
        digest = (version == digest::VERSION && zxid > Zxid::ZERO).then_some((zxid, value));
        check_seal(r)?;
    }
    if !r.is_empty() {
        r.zxid()?;
        check_seal(r)?;
    }
    Ok(Snapshot { tree, digest })
}

fn read_tree(r: &mut Reader<'_>, acls: &mut Acls) -> Result<Tree, Malformed> {
    let mut tree = Tree::default();
    for _ in 0..r.count()?.unwrap_or(0) {
        tree.sessions.insert(r.long()?, r.int()?);
    }
    let mut table = BTreeMap::from([(OPEN_ACL, acls.share(Acl::OPEN))]);
    for _ in 0..r.count()?.unwrap_or(0) {
        table.insert(r.long()?, acls.share(read_acl(r)?));
    }
    loop {
        let path = match r.bytes()? {
            END => return Ok(tree),
            b"" => b"/",
            path => path,
        };
        let (data, acl) = (r.buf()?.map(Box::from), table.get(&r.long()?).cloned());
        let meta = Meta {
            czxid: r.zxid()?,
            mzxid: r.zxid()?,
            ctime: r.long()?,
            mtime: r.long()?,
            version: r.int()?,
            created: r.int()?,
            aversion: r.int()?,
            lifetime: lifetime(r.long()?),
            pzxid: r.zxid()?,
        };
        tree.insert(path, Node { data, acl, meta });
    }
}

pub fn write(tree: &Tree) -> Vec<u8> {
    let mut file = Vec::new();
    write_pieces(tree, |piece| file.extend_from_slice(piece));
    file
}

/// In the form of 3.5, which every later release reads.
pub fn write_pieces(tree: &Tree, mut give: impl FnMut(&[u8])) {
    let (mut out, mut sum) = (MAGIC_AND_VERSION.to_vec(), Adler32::new());
    out.write_long(DATABASE_ID);
    out.write_count(tree.sessions.len());
    for (&id, &timeout_ms) in &tree.sessions {
        out.write_long(id);
        out.write_int(timeout_ms);
    }
    let mut table = BTreeMap::new();
    for acl in tree.nodes().filter_map(|(_, node)| node.acl.as_deref()) {
        let next = table.len() as i64 + 1;
        table.entry(acl).or_insert(next);
    }
    out.write_count(table.len());
    for (&acl, &id) in &table {
        out.write_long(id);
        write_acl(Acl(acl), &mut out);
    }
    for (path, Node { data, acl, meta }) in tree.nodes() {
        out.write_bytes(apache_path(path));
        out.write_buf(data.as_deref());
        out.write_long(table[acl.as_deref().expect("an exact tree has all its ACLs")]);
        for long in [meta.czxid.0, meta.mzxid.0, meta.ctime, meta.mtime] {
            out.write_long(long);
        }
        for int in [meta.version, meta.created, meta.aversion] {
            out.write_int(int);
        }
        out.write_long(owner(meta.lifetime));
        out.write_zxid(meta.pzxid);
        if out.len() >= PIECE {
            sum.write_slice(&out);
            give(&out);
            out.clear();
        }
    }
    out.write_bytes(END);
    sum.write_slice(&out);
    out.write_long(sum.checksum().into());
    out.write_bytes(END);
    give(&out);
}
