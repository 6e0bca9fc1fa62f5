//! What a leader and a follower say to each other, in the order in which they first say it.
//!
//! Each message is a frame: a tag, then jute fields. Bytes that end up on disk carry a checksum,
//! since TCP's own lets errors through.

use bytes::Bytes;
use zoosim_wire::{Malformed, Put, Reader, Zxid, write_frame};

use crate::config::ServerId;
use crate::hooks::Standing;
use crate::io::ConnId;
use crate::net::Net;

/// Opens every connection between servers: "ZSIM", then the version of their protocol.
pub const PROTOCOL: i64 = 0x5a53_494d_0000_0001;

pub type Secret = [u8; 16];

/// Who a follower is and what it holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hello {
    pub id: ServerId,
    /// Zero until it has logged a transaction, and so belongs to one ensemble for good.
    pub ensemble: u64,
    pub standing: Standing,
    pub accepted: u32,
    pub current: u32,
    pub last: Zxid,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Message<'a> {
    // Discovery.
    /// With the sender's pass, if it has one.
    Hello(Hello, Option<Secret>),
    /// To the election port of the member that a `Hello` names.
    Challenge(Secret),
    Proof(Secret),
    NewEpoch {
        epoch: u32,
        ensemble: u64,
    },
    AckEpoch,

    // Sync. One of the first three, then proposals and slices, then `NewLeader`.
    Diff {
        target: Zxid,
    },
    Trunc {
        to: Zxid,
    },
    Snap {
        zxid: Zxid,
    },
    Slice {
        last: bool,
        bytes: &'a [u8],
    },
    NewLeader,
    AckNewLeader,
    /// A blank or damaged follower may take itself to be intact again.
    Repaired,
    AckRepaired,
    /// The leader is established and trusts this follower: it may serve clients.
    UpToDate,

    // Broadcast. Acks and commits cover everything up to their zxid.
    /// Requests that clients sent to the follower.
    Submit(&'a [u8]),
    Propose(&'a [u8]),
    Ack(Zxid),
    Commit(Zxid),
    /// The leader's reply to a request that made no transaction.
    Answer(&'a [u8]),
    Ping {
        round: u64,
    },
    /// With the ids of the sessions heard from since the last one.
    Pong {
        round: u64,
        sessions: &'a [u8],
    },
}

const PROPOSE: u8 = 12;

impl<'a> Message<'a> {
    pub fn send(self, net: &mut Net, conn: ConnId) {
        write_frame(net.out(conn), |out| self.write(out));
    }

    /// Sends a proposal without copying it for each follower.
    pub fn propose(net: &mut Net, conns: impl IntoIterator<Item = ConnId>, batch: &Bytes) {
        let mut sum = None;
        for conn in conns {
            let out = net.out(conn);
            out.write_count(9 + batch.len());
            out.write_raw(&[PROPOSE]);
            out.write_long(*sum.get_or_insert_with(|| checksum(batch)));
            net.share(conn, batch);
        }
    }

    pub fn write(self, out: &mut impl Put) {
        let mut put = |tag: u8, fields: &[i64], rest: &[u8]| {
            out.write_raw(&[tag]);
            fields.iter().for_each(|&field| out.write_long(field));
            out.write_raw(rest);
        };
        match self {
            Message::Hello(hello, pass) => put(1, &hello.fields(), pass.as_slice().as_flattened()),
            Message::Challenge(secret) => put(20, &[], &secret),
            Message::Proof(secret) => put(21, &[], &secret),
            Message::NewEpoch { epoch, ensemble } => put(2, &[epoch.into(), ensemble as i64], &[]),
            Message::AckEpoch => put(3, &[], &[]),
            Message::Diff { target } => put(4, &[target.0], &[]),
            Message::Trunc { to } => put(5, &[to.0], &[]),
            Message::Snap { zxid } => put(6, &[zxid.0], &[]),
            Message::Slice { last, bytes } => put(7, &[last.into(), checksum(bytes)], bytes),
            Message::NewLeader => put(8, &[], &[]),
            Message::AckNewLeader => put(9, &[], &[]),
            Message::Repaired => put(18, &[], &[]),
            Message::AckRepaired => put(19, &[], &[]),
            Message::UpToDate => put(10, &[], &[]),
            Message::Submit(bytes) => put(11, &[checksum(bytes)], bytes),
            Message::Propose(bytes) => put(PROPOSE, &[checksum(bytes)], bytes),
            Message::Ack(zxid) => put(13, &[zxid.0], &[]),
            Message::Commit(zxid) => put(14, &[zxid.0], &[]),
            Message::Answer(bytes) => put(15, &[], bytes),
            Message::Ping { round } => put(16, &[round as i64], &[]),
            Message::Pong { round, sessions } => put(17, &[round as i64], sessions),
        }
    }

    pub fn read(frame: &'a [u8]) -> Result<Message<'a>, Malformed> {
        let from = &mut Reader::new(frame);
        Ok(match from.byte()? {
            1 if from.long()? == PROTOCOL => Message::Hello(Hello::read(from)?, from.array().ok()),
            2 => Message::NewEpoch { epoch: read_epoch(from)?, ensemble: from.long()? as u64 },
            3 => Message::AckEpoch,
            4 => Message::Diff { target: from.zxid()? },
            5 => Message::Trunc { to: from.zxid()? },
            6 => Message::Snap { zxid: from.zxid()? },
            7 => Message::Slice { last: from.long()? != 0, bytes: checked(from)? },
            8 => Message::NewLeader,
            9 => Message::AckNewLeader,
            10 => Message::UpToDate,
            11 => Message::Submit(checked(from)?),
            PROPOSE => Message::Propose(checked(from)?),
            13 => Message::Ack(from.zxid()?),
            14 => Message::Commit(from.zxid()?),
            15 => Message::Answer(from.rest()),
            16 => Message::Ping { round: from.long()? as u64 },
            17 => Message::Pong { round: from.long()? as u64, sessions: from.rest() },
            18 => Message::Repaired,
            19 => Message::AckRepaired,
            20 => Message::Challenge(from.array()?),
            21 => Message::Proof(from.array()?),
            _ => return Err(Malformed),
        })
    }
}

impl Hello {
    fn fields(self) -> [i64; 7] {
        let Hello { id, ensemble, standing, accepted, current, last } = self;
        let (accepted, current) = (accepted.into(), current.into());
        [PROTOCOL, id as i64, ensemble as i64, standing as i64, accepted, current, last.0]
    }

    fn read(from: &mut Reader<'_>) -> Result<Hello, Malformed> {
        Ok(Hello {
            id: from.long()? as u64,
            ensemble: from.long()? as u64,
            standing: Standing::from_repr(from.long()? as usize).ok_or(Malformed)?,
            accepted: read_epoch(from)?,
            current: read_epoch(from)?,
            last: from.zxid()?,
        })
    }
}

fn checksum(bytes: &[u8]) -> i64 {
    crc32fast::hash(bytes).into()
}

fn checked<'a>(from: &mut Reader<'a>) -> Result<&'a [u8], Malformed> {
    (from.long()? == checksum(from.rest())).then(|| from.rest()).ok_or(Malformed)
}

/// An epoch fills the upper half of a positive zxid, and has a successor.
pub fn read_epoch(from: &mut Reader<'_>) -> Result<u32, Malformed> {
    u32::try_from(from.long()?).ok().filter(|&epoch| epoch < i32::MAX as u32).ok_or(Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_message_reads_back() {
        let (zxid, bytes) = (Zxid::new(3, 4), &b"bytes"[..]);
        let hello = Hello {
            id: 1,
            ensemble: u64::MAX,
            standing: Standing::Damaged,
            accepted: 5,
            current: 3,
            last: zxid,
        };
        for message in [
            Message::Hello(hello, None),
            Message::Hello(hello, Some([3; 16])),
            Message::Challenge([1; 16]),
            Message::Proof([2; 16]),
            Message::NewEpoch { epoch: 6, ensemble: 7 },
            Message::AckEpoch,
            Message::Diff { target: zxid },
            Message::Trunc { to: zxid },
            Message::Snap { zxid },
            Message::Slice { last: true, bytes },
            Message::NewLeader,
            Message::AckNewLeader,
            Message::Repaired,
            Message::AckRepaired,
            Message::UpToDate,
            Message::Submit(bytes),
            Message::Propose(bytes),
            Message::Ack(zxid),
            Message::Commit(zxid),
            Message::Answer(bytes),
            Message::Ping { round: 8 },
            Message::Pong { round: 8, sessions: bytes },
        ] {
            let mut frame = Vec::new();
            message.write(&mut frame);
            assert_eq!(Message::read(&frame), Ok(message));
        }
    }
}
