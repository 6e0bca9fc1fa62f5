//! Byte streams as TCP gives them: a connection delivers a prefix of what was sent, in order,
//! and a partition holds bytes back rather than losing them.

mod connection;
mod links;
mod tap;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use bytes::Bytes;
use zoosim_server::io::Port;

pub use connection::End;
use connection::{Connection, Segment, Socket, State};
pub use links::{Hindrance, Links};
pub use tap::{Tap, Tapped};

use crate::agenda::{Agenda, Due, Input, Node};
use crate::clock::Nanos;
use crate::plan::NetworkPlan;

#[derive(Default)]
struct Machine {
    /// Without power it answers nothing, not even with a reset.
    dark: bool,
    listeners: Vec<(u16, Port)>,
}

pub struct Net {
    pub links: Links,
    /// If it is to be there, it is from the start.
    pub tap: Option<Box<Tap>>,
    buffer: usize,
    machines: Vec<Machine>,
    connections: Vec<Option<Box<Connection>>>,
    /// The connections that are not over, so that a fault need not pass all that ever were.
    live: BTreeSet<usize>,
}

impl Net {
    pub fn new(plan: &NetworkPlan, seed: u64) -> Net {
        let links = Links::new(plan, seed);
        Net {
            links,
            tap: None,
            buffer: plan.buffer,
            machines: Vec::new(),
            connections: Vec::new(),
            live: BTreeSet::new(),
        }
    }

    pub fn add_node(&mut self, name: u64, distance: Nanos) {
        self.links.add_node(name, distance);
        self.machines.push(Machine::default());
    }

    pub fn listen(&mut self, node: Node, number: u16, port: Port) {
        let listeners = &mut self.machines[node].listeners;
        listeners.retain(|&(_, earlier)| earlier != port);
        listeners.push((number, port));
        if let Some(tap) = &mut self.tap {
            tap.ports.insert((node, number), port);
        }
    }

    /// Bytes may be sent at once. A refusal shows as the end of the stream.
    pub fn dial(&mut self, agenda: &mut Agenda, from: Node, handle: u64, to: (Node, u16)) -> End {
        let end = End::dialler(self.connections.len());
        let mut connection = Box::new(Connection::new(from, handle, to.0));
        let handshake = self.links.delay(from, to.0) + self.links.delay(to.0, from);
        let delay = handshake + self.links.delay(from, to.0);
        connection.sockets(end).0.transmit(agenda, end, delay, Segment::Dial(to.1));
        self.connections.push(Some(connection));
        self.live.insert(end.connection());
        if let Some(tap) = &mut self.tap {
            tap.dial(from, to);
        }
        end
    }

    /// Gives an accepted end its owner's name for it.
    pub fn set_handle(&mut self, end: End, handle: u64) {
        if let Some((socket, _)) = self.owned(end) {
            socket.handle = handle;
        }
    }

    /// The owner's name for an end that it has not closed.
    pub fn handle(&mut self, end: End) -> Option<u64> {
        Some(self.owned(end)?.0.handle)
    }

    /// The node at the other end.
    pub fn peer(&mut self, end: End) -> Option<Node> {
        Some(self.sockets(end)?.1.node)
    }

    /// Returns how many bytes the network took. It reports the rest with `Input::Sent`.
    pub fn send(&mut self, agenda: &mut Agenda, end: End, bytes: Bytes) -> usize {
        if let Some(tap) = &mut self.tap {
            tap.send(end, &bytes, agenda.now());
        }
        let Some((socket, _)) = self.owned(end) else { return 0 };
        socket.unsent.push_back(bytes);
        self.pump(agenda, end, self.buffer)
    }

    /// The owner's handle with the next bytes, or with `None` as the stream ends and `end` closes.
    pub fn read(&mut self, agenda: &mut Agenda, end: End) -> Option<(u64, Option<Bytes>)> {
        let (socket, sender) = self.owned(end)?;
        let handle = socket.handle;
        if socket.state == State::Open {
            if !socket.reading {
                return None;
            }
            if let Segment::Data(bytes) = sender.take_arrived()? {
                if !sender.unsent.is_empty() {
                    self.refill(agenda, end.other());
                }
                if let Some(tap) = &mut self.tap {
                    tap.read(end, bytes.len(), agenda.now());
                }
                return Some((handle, Some(bytes)));
            }
        }
        self.release(agenda, end);
        Some((handle, None))
    }

    pub fn set_reading(&mut self, agenda: &mut Agenda, end: End, enabled: bool) {
        if let Some((socket, sender)) = self.owned(end) {
            socket.reading = enabled;
            if enabled && sender.arrived > 0 {
                agenda.post(socket.node, Input::Readable(end));
            }
        }
    }

    /// Closes behind all that was sent.
    pub fn close(&mut self, agenda: &mut Agenda, end: End) {
        self.pump(agenda, end, usize::MAX);
        self.release(agenda, end);
    }

    /// Delivers what was sent from `end` and is due.
    pub fn arrive(&mut self, agenda: &mut Agenda, end: End) {
        let now = agenda.now();
        let Some(connection) = &mut self.connections[end.connection()] else { return };
        let (sender, receiver) = connection.sockets(end);
        let due = sender.wire.range(sender.arrived..).take_while(|(at, _)| *at <= now).count();
        if due == 0 {
            return;
        }
        match receiver.state {
            State::Broken(_) => return,
            State::Silent(until) if now < until => return agenda.at(until, Due::Arrival(end)),
            _ => {}
        }
        let (from, to) = (sender.node, receiver.node);
        sender.held = self.links.hinders(from, to, Hindrance::Blocked) || self.machines[to].dark;
        if sender.held {
            return;
        }
        sender.arrived += due;
        if receiver.state == State::Unaware
            && let Some(Segment::Dial(number)) = sender.take_arrived()
            && let Some(&(_, port)) = self.machines[to].listeners.iter().find(|at| at.0 == number)
            && !self.links.hinders(from, to, Hindrance::RefusesDials)
        {
            receiver.state = State::Open;
            agenda.post(to, Input::Accepted { end: end.other(), port, from });
        }
        match receiver.state {
            State::Open if receiver.reading => agenda.post(to, Input::Readable(end.other())),
            State::Open | State::Broken(_) => {}
            State::Closed => self.discard(agenda, end),
            State::Unaware | State::Silent(_) => self.retire(agenda, end.other(), State::Closed),
        }
    }

    /// The node's process has ended: the kernel sends what it had taken, and closes.
    pub fn kill(&mut self, agenda: &mut Agenda, node: Node) {
        self.machines[node].listeners.clear();
        for end in self.ends(|socket, _| socket.node == node) {
            self.release(agenda, end);
        }
    }

    /// What is on its way arrives, unless something is in the way. Nobody is told.
    pub fn power_off(&mut self, agenda: &mut Agenda, node: Node) {
        self.machines[node] = Machine { dark: true, listeners: Vec::new() };
        for end in self.ends(|socket, _| socket.node == node && socket.state != State::Unaware) {
            if let Some((socket, _)) = self.sockets(end).filter(|(socket, _)| socket.held) {
                socket.drop_in_flight();
            }
            self.retire(agenda, end, State::Silent(0));
        }
    }

    pub fn power_on(&mut self, agenda: &mut Agenda, node: Node) {
        if std::mem::take(&mut self.machines[node].dark) {
            self.retry_held(agenda);
        }
    }

    /// The open ends that one of `these` has towards one of `those`.
    pub fn ends_between(&mut self, these: &[Node], those: &[Node]) -> Vec<End> {
        self.ends(|socket, other| {
            socket.state == State::Open
                && these.contains(&socket.node)
                && those.contains(&other.node)
        })
    }

    /// Breaks a connection so that only `end` sees it. What the other side sends goes unanswered
    /// up to `silent_until`, and then gets a reset.
    pub fn reset(&mut self, agenda: &mut Agenda, end: End, silent_until: Nanos) {
        if let Some((socket, _)) = self.owned(end) {
            socket.drop_in_flight();
            socket.state = State::Broken(silent_until);
            agenda.post(socket.node, Input::Readable(end));
        }
    }

    /// Sends again what could not arrive.
    pub fn retry_held(&mut self, agenda: &mut Agenda) {
        for end in self.ends(|socket, _| socket.held) {
            let Some((socket, other)) = self.sockets(end) else { continue };
            let (from, to) = (socket.node, other.node);
            agenda.at(agenda.now() + self.links.delay(from, to), Due::Arrival(end));
        }
    }

    /// Puts unsent bytes on the wire while it holds less than `limit`, and returns how many.
    fn pump(&mut self, agenda: &mut Agenda, end: End, limit: usize) -> usize {
        let Some(connection) = &mut self.connections[end.connection()] else { return 0 };
        let (socket, other) = connection.sockets(end);
        let before = socket.load;
        while socket.state == State::Open
            && socket.load < limit
            && let Some(mut bytes) = socket.unsent.pop_front()
        {
            let fits = bytes.len().min(limit - socket.load);
            let len = self.links.segment_len(socket.node, other.node, fits);
            if len < bytes.len() {
                socket.unsent.push_front(bytes.split_off(len));
            }
            socket.load += len;
            let delay = self.links.delay(socket.node, other.node);
            socket.transmit(agenda, end, delay, Segment::Data(bytes));
        }
        socket.load - before
    }

    /// Uses the room that the reader has made, and tells the sender.
    fn refill(&mut self, agenda: &mut Agenda, end: End) {
        let count = self.pump(agenda, end, self.buffer);
        if let Some((socket, _)) = self.owned(end).filter(|_| count > 0) {
            agenda.post(socket.node, Input::Sent { end, count });
        }
    }

    /// Drops what has arrived from `end`, as nobody is left to read it.
    fn discard(&mut self, agenda: &mut Agenda, end: End) {
        if let Some((socket, _)) = self.sockets(end) {
            while socket.take_arrived().is_some() {}
            self.refill(agenda, end);
        }
    }

    /// The owner lets go of its end.
    fn release(&mut self, agenda: &mut Agenda, end: End) {
        match self.owned(end).map(|(socket, _)| socket.state) {
            Some(State::Broken(until)) => self.retire(agenda, end, State::Silent(until)),
            Some(_) => self.retire(agenda, end, State::Closed),
            None => {}
        }
    }

    fn retire(&mut self, agenda: &mut Agenda, end: End, state: State) {
        let slot = &mut self.connections[end.connection()];
        let Some(connection) = slot else { return };
        connection.sockets(end).0.state = state;
        if connection.is_over() {
            *slot = None;
            self.live.remove(&end.connection());
            return;
        }
        let (socket, other) = connection.sockets(end);
        socket.unsent.clear();
        if state == State::Closed {
            socket.transmit(agenda, end, self.links.delay(socket.node, other.node), Segment::Last);
            self.discard(agenda, end.other());
        } else {
            // What was not read is sent again, and so meets the silence.
            other.arrived = 0;
            agenda.at(agenda.now(), Due::Arrival(end.other()));
        }
    }

    fn sockets(&mut self, end: End) -> Option<(&mut Socket, &mut Socket)> {
        Some(self.connections[end.connection()].as_mut()?.sockets(end))
    }

    fn owned(&mut self, end: End) -> Option<(&mut Socket, &mut Socket)> {
        self.sockets(end).filter(|(socket, _)| socket.is_owned())
    }

    fn ends(&mut self, fits: impl Fn(&Socket, &Socket) -> bool) -> Vec<End> {
        let diallers = self.live.iter().map(|&connection| End::dialler(connection));
        let mut ends: Vec<End> = diallers.flat_map(|end| [end, end.other()]).collect();
        ends.retain(|&end| self.sockets(end).is_some_and(|(socket, other)| fits(socket, other)));
        ends
    }
}
