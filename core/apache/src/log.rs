//! A log file: a header, then entries, then the zeros that it was made with.
//!
//! An entry is a checksum, a length, a transaction and the letter `B`.

use adler2::{Adler32, adler32_slice};
use zoosim_wire::{Malformed, Put, Reader};

use crate::txn::Txn;

/// The magic, the version and a database id that is never set.
const HEADER: &[u8; 16] = b"ZKLG\0\0\0\x02\0\0\0\0\0\0\0\0";
const MAGIC_AND_VERSION: usize = 8;
const END: u8 = b'B';

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("is damaged at byte {offset}: {what}")]
pub struct Damage {
    offset: usize,
    what: &'static str,
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Whole,
    /// The last entry was never written whole, so it was never acknowledged.
    Torn,
}

/// Hands each transaction to `take`, and stops at the first that it does not want.
pub fn read<'a>(bytes: &'a [u8], mut take: impl FnMut(Txn<'a>) -> bool) -> Result<Ending, Damage> {
    let written = &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    if HEADER.starts_with(written) {
        return Ok(Ending::Whole);
    }
    let entries = written.get(HEADER.len()..);
    let Some(mut rest) = entries.filter(|_| written.starts_with(&HEADER[..MAGIC_AND_VERSION]))
    else {
        return Err(Damage { offset: 0, what: "it has no header of a log" });
    };
    while !rest.is_empty() {
        let damage = |what| Damage { offset: written.len() - rest.len(), what };
        let mut entry = Reader::new(rest);
        let (checksum, body) = match read_entry(&mut entry) {
            Ok((checksum, body, END)) => (checksum, body),
            Err(Malformed) if is_torn(rest) => return Ok(Ending::Torn),
            _ => return Err(damage("an entry does not end where it should")),
        };
        if checksum != i64::from(adler32_slice(body)) {
            return Err(damage("a checksum does not match"));
        }
        if !take(Txn::decode(body).map_err(|_| damage("a transaction is of no known form"))?) {
            break;
        }
        rest = entry.rest();
    }
    Ok(Ending::Whole)
}

fn read_entry<'a>(r: &mut Reader<'a>) -> Result<(i64, &'a [u8], u8), Malformed> {
    Ok((r.long()?, r.bytes()?, r.byte()?))
}

/// Tells an entry that reaches past all that was written from a whole one whose length has
/// rotted, behind which good entries would be lost.
fn is_torn(entry: &[u8]) -> bool {
    let r = &mut Reader::new(entry);
    let (Ok(checksum), Ok(len)) = (r.long(), r.int()) else { return true };
    let mut sum = Adler32::new();
    let is_whole = r.rest().iter().any(|&byte| {
        let ends_here = byte == END && checksum == i64::from(sum.checksum());
        sum.write_slice(&[byte]);
        ends_here
    });
    len > 0 && u32::try_from(checksum).is_ok() && !is_whole
}

pub fn start() -> Vec<u8> {
    HEADER.to_vec()
}

pub fn append(log: &mut Vec<u8>, txn: &Txn<'_>) {
    let body = txn.encode();
    log.write_long(adler32_slice(&body).into());
    log.write_bytes(&body);
    log.push(END);
}
