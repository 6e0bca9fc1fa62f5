//! Requests that wait for their replies.

use std::collections::VecDeque;

use zoosim_wire::{OpCode, xid};

use crate::watches::Intent;

#[derive(Debug)]
pub struct Call<T> {
    pub xid: i32,
    pub opcode: OpCode,
    pub tag: Option<T>,
    pub intent: Option<Intent>,
}

#[derive(Debug)]
pub struct Pending<T> {
    ordered: VecDeque<Call<T>>,
    /// Servers may answer these out of turn.
    overtaking: VecDeque<Call<T>>,
    /// It runs on across connections, so that an xid names one request of the session.
    last_xid: i32,
}

impl<T> Pending<T> {
    pub fn new() -> Self {
        Pending { ordered: VecDeque::new(), overtaking: VecDeque::new(), last_xid: 0 }
    }

    /// Queues a call, and returns the xid to send it with.
    #[inline]
    pub fn push(&mut self, opcode: OpCode, tag: Option<T>, intent: Option<Intent>) -> i32 {
        let xid = match opcode {
            OpCode::Ping => xid::PING,
            OpCode::Auth => xid::AUTH,
            OpCode::SetWatches | OpCode::SetWatches2 => xid::SET_WATCHES,
            _ => {
                self.last_xid = self.last_xid % i32::MAX + 1;
                self.last_xid
            }
        };
        let queue = match opcode {
            OpCode::Ping | OpCode::Auth | OpCode::Sasl | OpCode::Feed => &mut self.overtaking,
            _ => &mut self.ordered,
        };
        queue.push_back(Call { xid, opcode, tag, intent });
        xid
    }

    /// The call that a reply answers, if it is that call's turn.
    #[inline]
    pub fn take(&mut self, xid: i32) -> Option<Call<T>> {
        self.ordered.pop_front_if(|call| call.xid == xid).or_else(|| {
            let index = self.overtaking.iter().position(|call| call.xid == xid)?;
            self.overtaking.remove(index)
        })
    }

    pub fn opcode_of(&self, xid: i32) -> Option<OpCode> {
        self.ordered.iter().find(|call| call.xid == xid).map(|call| call.opcode)
    }

    pub fn next_opcode(&self) -> Option<OpCode> {
        self.ordered.front().map(|call| call.opcode)
    }

    /// Pings, logins and the feed's requests are not counted.
    pub fn len(&self) -> usize {
        self.ordered.len()
    }

    pub fn drain_tags(&mut self) -> impl Iterator<Item = T> {
        self.overtaking.drain(..).chain(self.ordered.drain(..)).filter_map(|call| call.tag)
    }
}
