//! What is said on the election port. A server that seeks a leader dials the others and knocks.
//! Each answers with a notice of where it stands, and sends another whenever that changes.

use std::sync::Arc;

use zoosim_wire::{Malformed, Put, Reader, Zxid, write_frame};

use crate::config::{Address, Membership, ServerId};
use crate::hooks::{Bug, Hooks};
use crate::zab::Quorums;
use crate::zab::message::{Hello, Message, PROTOCOL, Secret, read_epoch};

/// Two memberships of 255 servers with long names fit.
pub const NOTICE_LIMIT: usize = 1 << 20;

#[derive(Debug, PartialEq)]
pub struct Knock {
    pub id: ServerId,
    /// Where to knock in return, for a server whose membership is out of date.
    pub address: Option<Address>,
    pub pass: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Vote {
    pub id: ServerId,
    pub current: u32,
    pub last: Zxid,
    /// The candidate's, as they decide who must back it. Sent only if they can change.
    pub quorums: Option<Quorums>,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::FromRepr)]
#[repr(u8)]
pub enum State {
    Looking,
    Following,
    Leading,
    Established,
    /// Recovering, or waiting for its disk.
    Away,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub sender: Hello,
    /// The version of the last membership that the sender knows to be committed.
    pub membership: Zxid,
    pub state: State,
    pub round: u64,
    pub vote: Option<Vote>,
}

impl Vote {
    pub fn beats(&self, other: &Vote, hooks: &impl Hooks) -> bool {
        (self.current, self.last, self.id) > (other.current, other.last, other.id)
            || (hooks.bug(Bug::Zk1419) && self.last == other.last && self.id > other.id)
    }
}

impl Knock {
    pub fn write(&self, out: &mut impl Put) {
        write_frame(out, |out| {
            out.write_long(PROTOCOL);
            out.write_long(self.id as i64);
            write_text(out, self.address.as_ref());
            out.write_raw(self.pass.as_slice().as_flattened());
        });
    }

    pub fn read(frame: &[u8]) -> Result<Knock, Malformed> {
        let from = &mut Reader::new(frame);
        if from.long()? != PROTOCOL {
            return Err(Malformed);
        }
        Ok(Knock { id: from.long()? as u64, address: read_text(from)?, pass: from.array().ok() })
    }
}

impl Notice {
    pub fn write(&self, out: &mut impl Put) {
        write_frame(out, |out| {
            write_frame(out, |out| Message::Hello(self.sender, None).write(out));
            out.write_zxid(self.membership);
            out.write_raw(&[self.state as u8]);
            out.write_long(self.round as i64);
            if let Some(Vote { id, current, last, quorums }) = &self.vote {
                out.write_long(*id as i64);
                out.write_long((*current).into());
                out.write_zxid(*last);
                write_text(out, quorums.as_ref().map(|quorums| &quorums.active));
                write_text(out, quorums.as_ref().and_then(|quorums| quorums.pending.as_ref()));
            }
        });
    }

    pub fn read(frame: &[u8]) -> Result<Notice, Malformed> {
        let from = &mut Reader::new(frame);
        let Message::Hello(sender, _) = Message::read(from.buf()?.ok_or(Malformed)?)? else {
            return Err(Malformed);
        };
        Ok(Notice {
            sender,
            membership: from.zxid()?,
            state: State::from_repr(from.byte()?).ok_or(Malformed)?,
            round: u64::try_from(from.long()?).map_err(|_| Malformed)?,
            vote: if from.is_empty() { None } else { Some(read_vote(from)?) },
        })
    }
}

fn read_vote(from: &mut Reader<'_>) -> Result<Vote, Malformed> {
    let (id, current, last) = (from.long()? as u64, read_epoch(from)?, from.zxid()?);
    let active = read_text::<Membership>(from)?.map(Arc::new);
    let pending = read_text::<Membership>(from)?.map(Arc::new);
    Ok(Vote { id, current, last, quorums: active.map(|active| Quorums { active, pending }) })
}

fn write_text(out: &mut impl Put, value: Option<&impl ToString>) {
    out.write_buf(value.map(ToString::to_string).as_deref().map(str::as_bytes));
}

fn read_text<T: std::str::FromStr>(from: &mut Reader<'_>) -> Result<Option<T>, Malformed> {
    let parse = |bytes| str::from_utf8(bytes).ok()?.parse().ok();
    from.buf()?.map(|bytes| parse(bytes).ok_or(Malformed)).transpose()
}
