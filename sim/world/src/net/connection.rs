//! One connection: two sockets, each with the bytes that it has sent and the other has not read.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::agenda::{Agenda, Due, Node};
use crate::clock::Nanos;

/// One end of a connection. No two connections of a run share a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct End(u32);

impl End {
    pub(super) fn dialler(connection: usize) -> End {
        End(2 * connection as u32)
    }

    pub fn connection(self) -> usize {
        self.0 as usize / 2
    }

    pub fn other(self) -> End {
        End(self.0 ^ 1)
    }
}

#[derive(Debug)]
pub(super) enum Segment {
    /// Asks for whoever listens at this port.
    Dial(u16),
    Data(Bytes),
    /// A close or a reset: the reader cannot tell which.
    Last,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// The dial has not arrived yet.
    Unaware,
    Open,
    /// Reset, though its owner has yet to hear of it. Then it is silent up to this time.
    Broken(Nanos),
    /// Gone without a word. From this time on, it answers what arrives with a reset.
    Silent(Nanos),
    Closed,
}

pub(super) struct Socket {
    pub node: Node,
    pub state: State,
    /// What its owner calls it.
    pub handle: u64,
    pub reading: bool,
    /// Waiting for room in `wire`.
    pub unsent: VecDeque<Bytes>,
    /// Each with its time of arrival, in order.
    pub wire: VecDeque<(Nanos, Segment)>,
    /// How many segments at the front of `wire` are in the other side's buffer.
    pub arrived: usize,
    /// Bytes in `wire`.
    pub load: usize,
    /// Something could not arrive, and must be tried again when things change.
    pub held: bool,
}

impl Socket {
    fn new(node: Node, state: State, handle: u64) -> Socket {
        let (unsent, wire) = Default::default();
        Socket {
            node,
            state,
            handle,
            reading: true,
            unsent,
            wire,
            arrived: 0,
            load: 0,
            held: false,
        }
    }

    /// Whether a process has it open.
    pub fn is_owned(&self) -> bool {
        matches!(self.state, State::Open | State::Broken(_))
    }

    /// Puts a segment on the wire, behind the others.
    pub fn transmit(&mut self, agenda: &mut Agenda, end: End, delay: Nanos, segment: Segment) {
        let behind = self.wire.back().map_or(0, |&(arrival, _)| arrival);
        let arrival = behind.max(agenda.now() + delay);
        self.wire.push_back((arrival, segment));
        if arrival > behind {
            agenda.at(arrival, Due::Arrival(end));
        }
    }

    /// Takes the first segment that has arrived, which makes room for more.
    pub fn take_arrived(&mut self) -> Option<Segment> {
        self.arrived = self.arrived.checked_sub(1)?;
        let (_, segment) = self.wire.pop_front()?;
        if let Segment::Data(bytes) = &segment {
            self.load -= bytes.len();
        }
        Some(segment)
    }

    /// Loses whatever has not arrived.
    pub fn drop_in_flight(&mut self) {
        self.unsent.clear();
        self.wire.truncate(self.arrived);
    }
}

pub(super) struct Connection([Socket; 2]);

impl Connection {
    pub fn new(from: Node, handle: u64, to: Node) -> Connection {
        Connection([Socket::new(from, State::Open, handle), Socket::new(to, State::Unaware, 0)])
    }

    /// The socket at `end`, then the one opposite.
    pub fn sockets(&mut self, end: End) -> (&mut Socket, &mut Socket) {
        let [dialler, listener] = &mut self.0;
        if end.0.is_multiple_of(2) { (dialler, listener) } else { (listener, dialler) }
    }

    /// Whether no process holds it, or ever will.
    pub fn is_over(&self) -> bool {
        let [dialler, listener] = &self.0;
        let expected = listener.state == State::Unaware && !dialler.wire.is_empty();
        !dialler.is_owned() && !listener.is_owned() && !expected
    }
}
