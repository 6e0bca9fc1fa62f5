//! Checksummed blocks, of which the manifest and snapshot files are made.

use bytes::{Buf, BufMut, Bytes, BytesMut};

/// Length and checksum.
const HEADER: usize = 8;
/// Ends every block, so that a run of zeros is never one.
const END: u8 = 0xa5;

pub fn seal(payload: &[u8]) -> Bytes {
    let mut block = BytesMut::with_capacity(HEADER + payload.len() + 1);
    block.put_u32(u32::try_from(payload.len()).expect("a bounded block"));
    block.put_u32(crc32fast::hash(payload));
    block.put_slice(payload);
    block.put_u8(END);
    block.freeze()
}

#[derive(Debug, PartialEq)]
pub enum Opened<'a> {
    Block {
        payload: &'a [u8],
        rest: &'a [u8],
    },
    /// The block goes on beyond these bytes.
    Cut,
    Corrupt,
}

pub fn open(bytes: &[u8]) -> Opened<'_> {
    let Some((mut header, rest)) = bytes.split_at_checked(HEADER) else { return Opened::Cut };
    match rest.split_at_checked(header.get_u32() as usize) {
        None | Some((_, [])) => Opened::Cut,
        Some((payload, [END, rest @ ..])) if crc32fast::hash(payload) == header.get_u32() => {
            Opened::Block { payload, rest }
        }
        Some(_) => Opened::Corrupt,
    }
}
