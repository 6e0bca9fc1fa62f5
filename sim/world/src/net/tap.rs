//! A copy of every connection's bytes, with when each was sent and read. It only listens.

use std::collections::BTreeMap;

use zoosim_server::io::Port;

use super::End;
use crate::agenda::Node;
use crate::clock::Nanos;

#[derive(Default)]
pub struct Tap {
    /// By their numbers.
    pub connections: Vec<Tapped>,
    /// What each port of each node is for, once a server has listened on it.
    pub ports: BTreeMap<(Node, u16), Port>,
}

pub struct Tapped {
    pub from: Node,
    pub to: (Node, u16),
    /// From the dialler, and to it.
    pub streams: [Stream; 2],
}

#[derive(Default)]
pub struct Stream {
    pub bytes: Vec<u8>,
    pub sent: Progress,
    pub read: Progress,
}

/// Running totals of bytes, each with its time.
#[derive(Default)]
pub struct Progress(Vec<(usize, Nanos)>);

impl Progress {
    fn add(&mut self, count: usize, now: Nanos) {
        self.0.push((self.0.last().map_or(0, |&(total, _)| total) + count, now));
    }

    /// When the total came to `count`.
    pub fn when(&self, count: usize) -> Option<Nanos> {
        self.0.get(self.0.partition_point(|&(total, _)| total < count)).map(|&(_, time)| time)
    }
}

impl Tap {
    pub(super) fn dial(&mut self, from: Node, to: (Node, u16)) {
        self.connections.push(Tapped { from, to, streams: Default::default() });
    }

    #[cold]
    pub(super) fn send(&mut self, end: End, bytes: &[u8], now: Nanos) {
        let stream = self.stream(end);
        stream.bytes.extend_from_slice(bytes);
        stream.sent.add(bytes.len(), now);
    }

    #[cold]
    pub(super) fn read(&mut self, end: End, count: usize, now: Nanos) {
        self.stream(end.other()).read.add(count, now);
    }

    fn stream(&mut self, from: End) -> &mut Stream {
        let is_answer = from != End::dialler(from.connection());
        &mut self.connections[from.connection()].streams[usize::from(is_answer)]
    }
}
