//! What passes between the server that holds a connection and the leader, beside transactions.

use bytes::Bytes;
use zoosim_wire::{Malformed, OpCode, Put, Reader, write_frame};

use crate::access::Who;
use crate::db::{Route, Source};

/// What a connection needs of the leader.
#[derive(Clone, Copy)]
pub enum Submission<'a> {
    Open {
        route: Route,
        timeout_ms: i32,
    },
    Resume {
        route: Route,
        timeout_ms: i32,
        session: i64,
        password: &'a [u8],
    },
    Sync {
        route: Route,
    },
    /// The body is as the client sent it, and may be malformed.
    Write {
        source: Source,
        who: Who<'a>,
        opcode: OpCode,
        body: &'a [u8],
    },
}

impl<'a> Submission<'a> {
    /// Appends its length, and then itself.
    #[inline]
    pub fn encode_frame(&self, out: &mut impl Put) {
        write_frame(out, |out| {
            let mut start = |tag, route: Route| {
                out.write_raw(&[tag]);
                out.write_long(route.0);
            };
            match *self {
                Submission::Open { route, timeout_ms } => {
                    start(b'O', route);
                    out.write_int(timeout_ms);
                }
                Submission::Resume { route, timeout_ms, session, password } => {
                    start(b'R', route);
                    out.write_int(timeout_ms);
                    out.write_long(session);
                    out.write_raw(password);
                }
                Submission::Sync { route } => start(b'S', route),
                Submission::Write { source, who, opcode, body } => {
                    start(b'W', source.route);
                    out.write_long(source.session);
                    out.write_int(source.xid);
                    who.encode(out);
                    out.write_int(opcode as i32);
                    out.write_raw(body);
                }
            }
        });
    }

    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Result<Submission<'a>, Malformed> {
        let r = &mut Reader::new(bytes);
        let (tag, route) = (r.byte()?, Route(r.long()?));
        Ok(match tag {
            b'O' => Submission::Open { route, timeout_ms: r.int()? },
            b'R' => Submission::Resume {
                route,
                timeout_ms: r.int()?,
                session: r.long()?,
                password: r.rest(),
            },
            b'S' => Submission::Sync { route },
            b'W' => Submission::Write {
                source: Source { route, session: r.long()?, xid: r.int()? },
                who: Who::decode(r)?,
                opcode: OpCode::decode(r)?,
                body: r.rest(),
            },
            _ => return Err(Malformed),
        })
    }
}

/// The leader's word on a submission that needs no transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Verdict {
    Resumed = 1,
    Expired = 2,
    Synced = 3,
}

impl Verdict {
    pub(super) fn answer(self, route: Route) -> Answer {
        let bytes = [&[self as u8][..], &route.0.to_be_bytes()].concat().into();
        // A deposed leader may let a session go on, but not end one, nor vouch for freshness.
        Answer { bytes, confirm: self != Verdict::Resumed }
    }

    pub fn decode(answer: &[u8]) -> Result<(Verdict, Route), Malformed> {
        let r = &mut Reader::new(answer);
        Ok((Verdict::from_repr(r.byte()?).ok_or(Malformed)?, Route(r.long()?)))
    }
}

/// Goes back to the server that a submission came from.
#[derive(Debug)]
pub struct Answer {
    pub bytes: Bytes,
    /// It must wait until all proposed so far has committed and a quorum has confirmed the leader.
    pub confirm: bool,
}
