//! One connection's unanswered requests, in the order that their replies must keep.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use zoosim_wire::OpCode;

/// An idle queue keeps no more room for bodies than this.
const IDLE_CAPACITY: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Slot {
    pub xid: i32,
    pub opcode: OpCode,
    pub arrived: Duration,
    /// Roughly the memory that the request and its reply will take.
    pub weight: usize,
    /// Of the body that is kept for it. A write's has gone to the leader.
    pub body_len: usize,
}

#[derive(Default)]
pub struct Queue {
    slots: VecDeque<Slot>,
    bodies: BytesMut,
    weight: usize,
    writes: usize,
    syncs: usize,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn has_write(&self) -> bool {
        self.writes > 0
    }

    pub fn has_sync(&self) -> bool {
        self.syncs > 0
    }

    pub fn front(&self) -> Option<(Slot, &[u8])> {
        self.slots.front().map(|&slot| (slot, &self.bodies[..slot.body_len]))
    }

    pub fn push(&mut self, slot: Slot, body: &[u8]) {
        self.bodies.extend_from_slice(&body[..slot.body_len]);
        self.weight += slot.weight;
        self.writes += usize::from(slot.opcode.is_write());
        self.syncs += usize::from(slot.opcode == OpCode::Sync);
        self.slots.push_back(slot);
    }

    pub fn pop(&mut self) -> Slot {
        let slot = self.slots.pop_front().expect("a request to answer");
        self.bodies.advance(slot.body_len);
        if slot.body_len > IDLE_CAPACITY && self.bodies.is_empty() {
            self.bodies = BytesMut::new();
        }
        self.weight -= slot.weight;
        self.writes -= usize::from(slot.opcode.is_write());
        self.syncs -= usize::from(slot.opcode == OpCode::Sync);
        slot
    }
}
