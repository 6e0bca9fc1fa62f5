//! A run of transactions, encoded once. The same bytes go to the log and to every follower.
//!
//! Each record is `u32 body length, zxid, body`. Replication never looks inside a body.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use zoosim_wire::Zxid;

/// A builder gives up a larger buffer, which only a rare transaction needs.
const KEEP_UP_TO: usize = 4 << 20;

const HEADER: usize = 12;

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub zxid: Zxid,
    pub body: &'a [u8],
}

/// One or more records, each the successor of the one before.
#[derive(Clone, Debug)]
pub struct Batch {
    bytes: Bytes,
    last: Zxid,
}

impl Batch {
    /// Accepts only whole records that leave no gap.
    pub fn parse(bytes: Bytes) -> Option<Batch> {
        let mut records = Records(&bytes);
        let mut last = records.next()?.zxid;
        for record in &mut records {
            if !follows(last, record.zxid) {
                return None;
            }
            last = record.zxid;
        }
        records.0.is_empty().then_some(Batch { bytes, last })
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn first(&self) -> Zxid {
        self.records().next().expect("a batch is never empty").zxid
    }

    pub fn last(&self) -> Zxid {
        self.last
    }

    pub fn records(&self) -> Records<'_> {
        Records(&self.bytes)
    }

    /// The records up to and including `zxid`, and those after it.
    pub fn split(self, zxid: Zxid) -> (Option<Batch>, Option<Batch>) {
        if self.last <= zxid {
            return (Some(self), None);
        }
        let head = self.records().take_while(|record| record.zxid <= zxid);
        let (len, last) =
            head.fold((0, None), |(len, _), r| (len + HEADER + r.body.len(), Some(r.zxid)));
        let head = last.map(|last| Batch { bytes: self.bytes.slice(..len), last });
        (head, Some(Batch { bytes: self.bytes.slice(len..), last: self.last }))
    }
}

/// Whether `next` can come straight after `previous` in a history.
pub fn follows(previous: Zxid, next: Zxid) -> bool {
    next.0 == previous.0.wrapping_add(1) || (next.epoch() > previous.epoch() && next.counter() == 1)
}

pub struct Records<'a>(&'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    fn next(&mut self) -> Option<Record<'a>> {
        let (mut header, rest) = self.0.split_at_checked(HEADER)?;
        let (body, rest) = rest.split_at_checked(header.get_u32() as usize)?;
        self.0 = rest;
        Some(Record { zxid: Zxid(header.get_i64()), body })
    }
}

/// Hands out a leader's zxids, and gathers the transactions that take them.
pub struct BatchBuilder {
    bytes: BytesMut,
    last: Zxid,
    last_counter: u32,
}

impl BatchBuilder {
    /// Counters will run from 1 to `last_counter`.
    pub fn new(epoch: u32, last_counter: u32) -> BatchBuilder {
        BatchBuilder { bytes: BytesMut::new(), last: Zxid::new(epoch, 0), last_counter }
    }

    /// The last zxid handed out.
    pub fn last(&self) -> Zxid {
        self.last
    }

    pub fn next_zxid(&self) -> Zxid {
        Zxid(self.last.0 + 1)
    }

    /// The epoch's counter is used up, so nothing more may be pushed.
    pub fn is_exhausted(&self) -> bool {
        self.last.counter() >= self.last_counter
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Adds a transaction under the next zxid. `write` appends its body to the buffer.
    pub fn push<T>(&mut self, write: impl FnOnce(&mut BytesMut) -> T) -> T {
        self.last = self.next_zxid();
        let start = self.bytes.len();
        self.bytes.put_u32(0);
        self.bytes.put_i64(self.last.0);
        let result = write(&mut self.bytes);
        let len = u32::try_from(self.bytes.len() - start - HEADER).expect("a bounded transaction");
        self.bytes[start..start + 4].copy_from_slice(&len.to_be_bytes());
        result
    }

    pub fn take(&mut self) -> Option<Batch> {
        // The history keeps a batch, so a copy that fits is cheaper than a buffer with room to spare.
        let bytes = Bytes::copy_from_slice(&self.bytes);
        self.bytes.clear();
        if self.bytes.capacity() > KEEP_UP_TO {
            self.bytes = BytesMut::new();
        }
        (!bytes.is_empty()).then_some(Batch { bytes, last: self.last })
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// The first `count` transactions of `epoch`.
    pub fn batch(epoch: u32, count: u32) -> Batch {
        let mut builder = BatchBuilder::new(epoch, u32::MAX);
        for _ in 0..count {
            builder.push(|body| body.put_bytes(0xee, 200));
        }
        builder.take().unwrap()
    }

    #[test]
    fn a_cut_or_a_gap_is_refused() {
        let bytes = batch(1, 3).bytes;
        assert_eq!(Batch::parse(bytes.clone()).unwrap().last(), Zxid::new(1, 3));
        assert!(Batch::parse(bytes.slice(..bytes.len() - 1)).is_none());
        assert!(Batch::parse([&bytes[..212], &bytes[424..]].concat().into()).is_none());
    }
}
