//! Jute, ZooKeeper's encoding: big-endian fields back to back, with -1 as the length of null.

use std::ops::DerefMut;

use bytes::BytesMut;

use crate::{Raw, Zxid};

/// The bytes end too soon, or hold a value that the record cannot have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed record")]
pub struct Malformed;

/// Reads fields off the front of a slice, without copying.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Reader { rest: bytes }
    }

    /// What has not been read yet.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.rest.split_off(..count).ok_or(Malformed)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (head, rest) = self.rest.split_first_chunk().ok_or(Malformed)?;
        self.rest = rest;
        Ok(*head)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn bool(&mut self) -> Result<bool, Malformed> {
        Ok(self.byte()? != 0)
    }

    #[inline]
    pub fn int(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_be_bytes)
    }

    #[inline]
    pub fn long(&mut self) -> Result<i64, Malformed> {
        self.array().map(i64::from_be_bytes)
    }

    #[inline]
    pub fn zxid(&mut self) -> Result<Zxid, Malformed> {
        self.long().map(Zxid)
    }

    /// A `buf` or a `str`, which may be null.
    #[inline]
    pub fn buf(&mut self) -> Result<Raw<'a>, Malformed> {
        match self.int()? {
            -1 => Ok(None),
            length => self.take(usize::try_from(length).map_err(|_| Malformed)?).map(Some),
        }
    }

    /// A `buf` or a `str` that may not be null.
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        self.buf()?.ok_or(Malformed)
    }

    /// The length of a list, which may be null. Every item takes at least a byte, so a count above
    /// the bytes that remain is refused.
    #[inline]
    pub fn count(&mut self) -> Result<Option<usize>, Malformed> {
        match self.int()? {
            -1 => Ok(None),
            // Apache reads any other negative count as an empty list.
            ..0 => Ok(Some(0)),
            count if count as usize <= self.rest.len() => Ok(Some(count as usize)),
            _ => Err(Malformed),
        }
    }
}

/// Writes jute fields, on `BytesMut` or `Vec<u8>`.
pub trait Put: DerefMut<Target = [u8]> {
    /// Appends bytes as they are, with no length.
    fn write_raw(&mut self, bytes: &[u8]);

    #[inline]
    fn write_bool(&mut self, value: bool) {
        self.write_raw(&[value.into()]);
    }

    #[inline]
    fn write_int(&mut self, value: i32) {
        self.write_raw(&value.to_be_bytes());
    }

    #[inline]
    fn write_long(&mut self, value: i64) {
        self.write_raw(&value.to_be_bytes());
    }

    #[inline]
    fn write_zxid(&mut self, zxid: Zxid) {
        self.write_long(zxid.0);
    }

    /// The length of a list or buffer.
    #[inline]
    fn write_count(&mut self, count: usize) {
        self.write_int(count.try_into().expect("a length fits in 31 bits"));
    }

    /// A `buf` or a `str` that is not null.
    #[inline]
    fn write_bytes(&mut self, bytes: &[u8]) {
        self.write_count(bytes.len());
        self.write_raw(bytes);
    }

    /// A `buf` or a `str` that may be null.
    #[inline]
    fn write_buf(&mut self, bytes: Raw<'_>) {
        match bytes {
            Some(bytes) => self.write_bytes(bytes),
            None => self.write_int(-1),
        }
    }

    #[inline]
    fn write_text(&mut self, text: &str) {
        self.write_bytes(text.as_bytes());
    }
}

impl Put for BytesMut {
    #[inline]
    fn write_raw(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn write_raw(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}
