//! Frames: a 32-bit length, then that many bytes.

use crate::Put;

/// The default of `jute.maxbuffer`: the largest payload of a request.
pub const MAX_REQUEST: usize = 0xf_ffff;

/// An idle framer keeps no more memory than this.
const IDLE_CAPACITY: usize = 16 << 10;

/// Appends a frame whose payload `write` appends, and returns what that returns.
#[inline]
pub fn write_frame<O: Put, T>(out: &mut O, write: impl FnOnce(&mut O) -> T) -> T {
    let start = out.len();
    out.write_int(0);
    let result = write(out);
    let length = i32::try_from(out.len() - start - 4).expect("a frame is below 2 GiB");
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    result
}

/// A frame's length is negative or above the limit. The stream cannot be read any further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("frame length {length} is outside 0..={limit}")]
pub struct BadLength {
    pub length: i32,
    pub limit: usize,
}

/// Cuts frames out of a byte stream. It holds only bytes that arrived and were not read.
#[derive(Debug)]
pub struct Framer {
    limit: usize,
    held: Vec<u8>,
    /// How much of `held` has been read.
    start: usize,
}

impl Default for Framer {
    fn default() -> Framer {
        Framer::new(MAX_REQUEST)
    }
}

impl Framer {
    /// Refuses payloads above `limit` bytes.
    pub fn new(limit: usize) -> Framer {
        Framer { limit, held: Vec::new(), start: 0 }
    }

    /// The number of bytes that wait to be read.
    pub fn held(&self) -> usize {
        self.held.len() - self.start
    }

    /// Reads what is held and then `input`. Whatever is unread when the result is dropped is kept,
    /// so a consumer may stop early and go on later with `feed(&[])`.
    #[inline]
    pub fn feed<'a>(&'a mut self, input: &'a [u8]) -> Frames<'a> {
        Frames { framer: self, input }
    }
}

/// See [`Framer::feed`].
#[derive(Debug)]
pub struct Frames<'a> {
    framer: &'a mut Framer,
    input: &'a [u8],
}

impl Frames<'_> {
    /// The next four bytes, left unread.
    #[inline]
    fn peek(&mut self) -> Option<[u8; 4]> {
        if self.framer.held() == 0 {
            return self.input.first_chunk().copied();
        }
        self.top_up(4);
        self.framer.held[self.framer.start..].first_chunk().copied()
    }

    /// The next whole payload. One that lies within the input is not copied.
    #[inline]
    pub fn next_frame(&mut self) -> Result<Option<&[u8]>, BadLength> {
        let Some(prefix) = self.peek() else { return Ok(None) };
        let (length, limit) = (i32::from_be_bytes(prefix), self.framer.limit);
        let size = match usize::try_from(length) {
            Ok(payload) if payload <= limit => payload + 4,
            _ => return Err(BadLength { length, limit }),
        };
        if self.framer.held() == 0 {
            return Ok(self.input.split_off(..size).map(|frame| &frame[4..]));
        }
        self.top_up(size);
        let Framer { held, start, .. } = self.framer;
        let payload = held.get(*start + 4..*start + size);
        if payload.is_some() {
            *start += size;
        }
        Ok(payload)
    }

    /// Moves input over until `size` bytes are held or the input runs out.
    fn top_up(&mut self, size: usize) {
        let count = size.saturating_sub(self.framer.held()).min(self.input.len());
        let (moved, rest) = self.input.split_at(count);
        self.framer.held.extend_from_slice(moved);
        self.input = rest;
    }
}

impl Drop for Frames<'_> {
    #[inline]
    fn drop(&mut self) {
        let Framer { held, start, .. } = self.framer;
        // Waiting until half is read keeps the cost linear for a consumer that pauses often.
        if *start > held.len() / 2 {
            held.drain(..std::mem::take(start));
            if held.is_empty() && self.input.is_empty() && held.capacity() > IDLE_CAPACITY {
                *held = Vec::new();
            }
        }
        held.extend_from_slice(self.input);
    }
}
