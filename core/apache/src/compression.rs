//! The two ways in which `snapshot.compression.method` packs a snapshot.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use zoosim_wire::{Malformed, Reader};

/// That of snappy-java's stream, which is not Snappy's own framing. Two versions follow it.
const SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// At best, three bytes of Snappy give 64.
const SNAPPY_MAX_RATIO: usize = 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Compression {
    None,
    Gzip,
    Snappy,
}

impl Compression {
    pub(crate) fn unpack(self, packed: Vec<u8>) -> Result<Vec<u8>, Malformed> {
        match self {
            Compression::None => Ok(packed),
            Compression::Gzip => {
                let mut bytes = Vec::new();
                MultiGzDecoder::new(&packed[..]).read_to_end(&mut bytes).map_err(|_| Malformed)?;
                Ok(bytes)
            }
            Compression::Snappy => unpack_snappy(&packed),
        }
    }
}

fn unpack_snappy(packed: &[u8]) -> Result<Vec<u8>, Malformed> {
    let mut blocks = Reader::new(packed.strip_prefix(SNAPPY_MAGIC).ok_or(Malformed)?);
    blocks.take(8)?;
    let mut bytes = Vec::new();
    while !blocks.is_empty() {
        let block = blocks.bytes()?;
        let (start, len) = (bytes.len(), snap::raw::decompress_len(block).map_err(|_| Malformed)?);
        if len > block.len() * SNAPPY_MAX_RATIO {
            return Err(Malformed);
        }
        bytes.resize(start + len, 0);
        snap::raw::Decoder::new().decompress(block, &mut bytes[start..]).map_err(|_| Malformed)?;
    }
    Ok(bytes)
}
