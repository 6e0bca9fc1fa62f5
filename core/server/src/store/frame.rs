//! The log's format. A log file is made at full length and filled with frames; one frame is one
//! write and one sync, so only the very last can be unsynced.
//!
//! Nothing is ever cut from a log. Each frame names the zxid that it follows, and one that names
//! an earlier zxid than the log has reached drops the entries in between.
//!
//! A bad last frame was either torn by power loss, and so never acknowledged, or damaged after it
//! was. Tearing leaves whole sectors as they were, which is zero. So a header never straddles two
//! sectors, it says how many of the frame's sectors are zero by right, and more than that is a tear.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use zoosim_wire::Zxid;

use super::Damage;
use super::manifest::LogFile;
use crate::batch::Batch;
use crate::io::File;

pub const SECTOR: usize = 512;
const ALIGN: usize = 8;
const HEADER: usize = 40;
const MAGIC: u64 = u64::from_be_bytes(*b"ZSIMLOG1");
/// Fills the rest of the last word, at least two bytes of it, so that it is never zero.
const FILL: u8 = 0xa5;

#[derive(Debug)]
pub struct Frame {
    pub after: Zxid,
    /// What the server knew to be committed when it wrote the frame.
    pub committed: Zxid,
    pub batch: Option<Batch>,
}

/// Where a frame goes if the one before it ends at `end`.
pub fn start_after(end: u64) -> u64 {
    let room = SECTOR as u64 - end % SECTOR as u64;
    if room < HEADER as u64 { end + room } else { end }
}

pub fn size(payload: usize) -> usize {
    (HEADER + payload + 2).next_multiple_of(ALIGN)
}

pub fn encode(log: &LogFile, start: u64, after: Zxid, committed: Zxid, batches: &[Batch]) -> Bytes {
    let payload: usize = batches.iter().map(|batch| batch.bytes().len()).sum();
    let mut frame = BytesMut::with_capacity(size(payload));
    frame.put_bytes(0, HEADER);
    batches.iter().for_each(|batch| frame.put_slice(batch.bytes()));
    frame.resize(size(payload), FILL);
    let header = Header {
        payload: u32::try_from(payload).expect("a bounded frame"),
        after,
        committed,
        zero_sectors: zero_sectors(&frame, start as usize),
        checksum: crc32fast::hash(&frame[HEADER..]),
    };
    header.put(&mut frame[..HEADER], log, start as usize);
    frame.freeze()
}

struct Header {
    payload: u32,
    after: Zxid,
    committed: Zxid,
    zero_sectors: u32,
    checksum: u32,
}

impl Header {
    fn put(&self, header: &mut [u8], log: &LogFile, start: usize) {
        let (fields, mut seal) = header.split_at_mut(HEADER - 4);
        let mut out = &mut *fields;
        out.put_u64(MAGIC);
        out.put_u32(self.payload);
        out.put_i64(self.after.0);
        out.put_i64(self.committed.0);
        out.put_u32(self.zero_sectors);
        out.put_u32(self.checksum);
        seal.put_u32(Header::seal(fields, log, start));
    }

    fn at(bytes: &[u8], log: &LogFile, start: usize) -> Option<Header> {
        Header::first_in(bytes.get(start..)?, log, start)
    }

    /// `bytes` lie at `start` in the log.
    fn first_in(bytes: &[u8], log: &LogFile, start: usize) -> Option<Header> {
        let (fields, mut seal) = bytes.get(..HEADER)?.split_at(HEADER - 4);
        let mut from = fields;
        (from.get_u64() == MAGIC && seal.get_u32() == Header::seal(fields, log, start)).then(|| {
            Header {
                payload: from.get_u32(),
                after: Zxid(from.get_i64()),
                committed: Zxid(from.get_i64()),
                zero_sectors: from.get_u32(),
                checksum: from.get_u32(),
            }
        })
    }

    fn seal(fields: &[u8], log: &LogFile, start: usize) -> u32 {
        let place = log.salt.wrapping_add(start as u64);
        let mut hasher = crc32fast::Hasher::new_with_initial((place ^ place >> 32) as u32);
        hasher.update(fields);
        hasher.finalize()
    }
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.chunks(SECTOR).all(|chunk| *chunk == [0; SECTOR][..chunk.len()])
}

/// Counts the frame's shares of the sectors after its first that hold only zeros.
fn zero_sectors(frame: &[u8], start: usize) -> u32 {
    let later = frame.get(SECTOR - start % SECTOR..).unwrap_or_default();
    later.chunks(SECTOR).filter(|chunk| is_zero(chunk)).count() as u32
}

#[derive(Debug, Default)]
pub struct Scan {
    pub frames: Vec<Frame>,
    /// Where the last good frame starts and ends.
    pub last_start: usize,
    pub end: usize,
    /// Where the remains of a torn frame end, or `end` if there are none.
    pub torn_end: usize,
}

/// Reads a log's frames. Bytes that are not given count as zeros.
pub fn scan(log: &LogFile, bytes: &[u8]) -> Result<Scan, Damage> {
    let mut scan = Scan::default();
    loop {
        let start = start_after(scan.end as u64) as usize;
        let damage = |what| Damage::new(File::Log(log.number), start as u64, what);
        let rest = bytes.get(start..).unwrap_or_default();
        let torn = match Header::at(bytes, log, start) {
            None => is_zero(&rest[..rest.len().min(HEADER)]),
            Some(header) => match rest.get(..size(header.payload as usize)) {
                None => true,
                Some(frame) if crc32fast::hash(&frame[HEADER..]) != header.checksum => {
                    zero_sectors(frame, start) > header.zero_sectors
                }
                Some(frame) => {
                    let payload = &frame[HEADER..HEADER + header.payload as usize];
                    let batch = Batch::parse(Bytes::copy_from_slice(payload));
                    if batch.is_none() && !payload.is_empty() {
                        return Err(damage("a frame holds broken records"));
                    }
                    let Header { after, committed, .. } = header;
                    scan.frames.push(Frame { after, committed, batch });
                    (scan.last_start, scan.end) = (start, start + frame.len());
                    continue;
                }
            },
        };
        let used = rest.chunks(SECTOR).rposition(|chunk| !is_zero(chunk));
        scan.torn_end = used.map_or(scan.end, |n| bytes.len().min(start + (n + 1) * SECTOR));
        let mut later = (start + ALIGN..scan.torn_end).step_by(ALIGN);
        let was_synced = (scan.end as u64) < log.end
            || later.any(|offset| Header::at(bytes, log, offset).is_some());
        return if torn && !was_synced {
            Ok(scan)
        } else {
            Err(damage("a checksum does not match"))
        };
    }
}

/// The frames at the front of a piece of log.
#[derive(Default)]
pub struct Part {
    /// Each follows the one before.
    pub frames: Vec<Frame>,
    /// The bytes that they fill.
    pub len: usize,
    /// The bytes from there to the end of the next frame, if that is cut.
    pub wanted: usize,
}

/// Reads bytes that were synced. They lie at `offset`, where a frame ends or the log begins.
pub fn read_part(log: &LogFile, offset: u64, bytes: &Bytes) -> Result<Part, Damage> {
    let (mut part, mut reached) = (Part::default(), None);
    loop {
        let start = start_after(offset + part.len as u64);
        let damage = || Damage::new(File::Log(log.number), start, "a checksum does not match");
        let at = (start - offset) as usize;
        if at + HEADER > bytes.len() {
            return if part.frames.is_empty() { Err(damage()) } else { Ok(part) };
        }
        let header = Header::first_in(&bytes[at..], log, start as usize).ok_or_else(damage)?;
        let Header { after, committed, .. } = header;
        let (payload, end) = (header.payload as usize, at + size(header.payload as usize));
        if offset + end as u64 > log.end {
            return Err(damage());
        }
        if end > bytes.len() || reached.is_some_and(|reached| reached != after) {
            return Ok(Part { wanted: end - part.len, ..part });
        }
        let batch = Batch::parse(bytes.slice(at + HEADER..at + HEADER + payload));
        let is_whole = crc32fast::hash(&bytes[at + HEADER..end]) == header.checksum;
        if !is_whole || batch.is_none() && payload > 0 {
            return Err(damage());
        }
        reached = Some(batch.as_ref().map_or(after, Batch::last));
        part.frames.push(Frame { after, committed, batch });
        part.len = end;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::batch::tests::batch;

    const LOG: LogFile = LogFile { number: 1, len: 1 << 16, salt: 5, end: 0, highest: Zxid::ZERO };

    /// A log with frames of these many entries, and where each frame lies.
    fn log(counts: &[u32]) -> (Vec<u8>, Vec<std::ops::Range<usize>>) {
        let (mut bytes, mut places) = (Vec::new(), Vec::new());
        for (epoch, &count) in (1..).zip(counts) {
            let start = start_after(bytes.len() as u64);
            bytes.resize(start as usize, 0);
            bytes.extend(encode(&LOG, start, Zxid::ZERO, Zxid::ZERO, &[batch(epoch, count)]));
            places.push(start as usize..bytes.len());
        }
        bytes.resize(LOG.len as usize, 0);
        (bytes, places)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default()
        })]

        #[test]
        fn a_tear_costs_only_the_last_frame(counts in prop::collection::vec(1..12u32, 1..6), lost: u8) {
            let (whole, places) = log(&counts);
            let (mut bytes, last) = (whole.clone(), places.last().unwrap().clone());
            for offset in last.clone() {
                if lost >> (offset / SECTOR - last.start / SECTOR) & 1 == 1 {
                    bytes[offset] = 0;
                }
            }
            let scan = scan(&LOG, &bytes).unwrap();
            prop_assert_eq!(scan.frames.len(), counts.len() - usize::from(bytes != whole));
            prop_assert!(is_zero(&bytes[scan.torn_end..]));
        }

        #[test]
        fn a_flipped_bit_is_never_taken_for_a_tear(
            counts in prop::collection::vec(1..12u32, 1..4),
            frame: prop::sample::Index, byte: prop::sample::Index, bit in 0..8u8,
        ) {
            let (mut bytes, places) = log(&counts);
            let place = frame.get(&places);
            bytes[place.start + byte.index(place.len())] ^= 1u8 << bit;
            prop_assert!(scan(&LOG, &bytes).is_err());
        }
    }

    #[test]
    fn a_zeroed_frame_before_a_good_one_is_damage() {
        let (mut bytes, places) = log(&[4, 4]);
        bytes[places[0].clone()].fill(0);
        assert!(scan(&LOG, &bytes).is_err());
    }

    #[test]
    fn a_sealed_log_must_reach_its_end() {
        let (mut bytes, places) = log(&[4, 4]);
        bytes[places[1].clone()].fill(0);
        assert!(scan(&LogFile { end: places[1].end as u64, ..LOG }, &bytes).is_err());
    }
}
