//! The sum over the whole tree that Apache records since 3.6, with each transaction and snapshot.

use zoosim_wire::Put;

use crate::tree::{Tree, apache_path, owner};

/// The only one that a release has written.
pub const VERSION: i32 = 2;

/// Whether `tree` has this digest.
pub fn matches(tree: &Tree, digest: i64) -> bool {
    // Apache encodes paths in the JVM's default charset, which is ASCII where no locale is set.
    let in_ascii = |path: &[u8], out: &mut Vec<u8>| {
        out.extend(String::from_utf8_lossy(path).chars().map(|c| match c.is_ascii() {
            true => c as u8,
            false => b'?',
        }));
    };
    sum(tree, |path, out| out.write_raw(path)) == digest || sum(tree, in_ascii) == digest
}

fn sum(tree: &Tree, write_path: impl Fn(&[u8], &mut Vec<u8>)) -> i64 {
    let (mut sum, mut bytes) = (0, Vec::new());
    for (path, node) in tree.nodes().filter(|(path, _)| !path.starts_with(b"/zookeeper/")) {
        let meta = node.meta;
        bytes.clear();
        write_path(apache_path(path), &mut bytes);
        bytes.write_raw(node.data.as_deref().unwrap_or_default());
        for long in [meta.czxid.0, meta.mzxid.0, meta.pzxid.0, meta.ctime, meta.mtime] {
            bytes.write_long(long);
        }
        for int in [meta.version, meta.created, meta.aversion] {
            bytes.write_int(int);
        }
        bytes.write_long(owner(meta.lifetime));
        sum += i64::from(crc32fast::hash(&bytes));
    }
    sum
}
