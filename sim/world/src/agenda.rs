//! Everything that is due to happen, in one order that depends on nothing but the plan.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use zoosim_server::io::{DiskResult, Lane, Port};

use crate::clock::{NEVER, Nanos};
use crate::net::End;

/// The servers in the plan's order, then the director of the run, the actors and the other clients.
pub type Node = usize;

/// What waits for a node's next turn.
#[derive(Debug)]
pub enum Input {
    Accepted {
        end: End,
        port: Port,
        from: Node,
    },
    /// Bytes, or the end of the stream, may be there.
    Readable(End),
    Sent {
        end: End,
        count: usize,
    },
    Disk(Lane, DiskResult),
    /// A server should shut down; a client should start nothing new.
    Stop,
}

/// What the world has to do at some time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// Something that was sent from this end gets to the other.
    Arrival(End),
    DiskStep(u32, Lane),
    Strike(u32),
    /// A flapping link turns, or an `expire` looks whether it is over.
    Flap(u32),
    Lift(u32),
    FirstStart(u32),
    Halt,
}

pub enum Next {
    Turn(Node),
    Due(Due),
}

#[derive(Clone, Copy)]
enum Item {
    Due(Due),
    Timer(u32),
    /// The node is no longer busy.
    Free(u32),
}

struct Entry {
    /// The time, then the order of insertion.
    key: u128,
    item: Item,
}

#[derive(Default)]
struct Mailbox {
    inputs: VecDeque<Input>,
    deadline: Option<Nanos>,
    /// The earliest timer in the heap. A later deadline waits for it, and so costs no entry.
    armed: Option<Nanos>,
    busy_until: Nanos,
    pauses: u32,
    wants_turn: bool,
    /// It is in `ready`, or its `Free` is in the heap.
    queued: bool,
}

#[derive(Default)]
pub struct Agenda {
    now: Nanos,
    heap: BinaryHeap<Reverse<Entry>>,
    inserted: u64,
    ready: VecDeque<Node>,
    mailboxes: Vec<Mailbox>,
}

impl Agenda {
    pub fn now(&self) -> Nanos {
        self.now
    }

    pub fn add_node(&mut self) -> Node {
        self.mailboxes.push(Mailbox::default());
        self.mailboxes.len() - 1
    }

    pub fn at(&mut self, time: Nanos, due: Due) {
        self.insert(time, Item::Due(due));
    }

    pub fn post(&mut self, node: Node, input: Input) {
        self.mailboxes[node].inputs.push_back(input);
        self.wake(node);
    }

    pub fn take_input(&mut self, node: Node) -> Option<Input> {
        self.mailboxes[node].inputs.pop_front()
    }

    /// Gives the node a turn as soon as it is neither busy nor paused.
    pub fn wake(&mut self, node: Node) {
        let mailbox = &mut self.mailboxes[node];
        mailbox.wants_turn = true;
        if std::mem::replace(&mut mailbox.queued, true) {
            return;
        }
        match mailbox.busy_until {
            free if free > self.now => self.insert(free, Item::Free(node as u32)),
            _ => self.ready.push_back(node),
        }
    }

    /// Ends a turn. The next comes with input or at `deadline`, but not within `busy`.
    pub fn rest(&mut self, node: Node, busy: Nanos, deadline: Nanos) {
        let mailbox = &mut self.mailboxes[node];
        mailbox.busy_until = self.now + busy;
        mailbox.deadline = (deadline != NEVER).then_some(deadline);
        mailbox.queued = false;
        if mailbox.wants_turn {
            self.wake(node);
        }
        self.arm(node);
    }

    pub fn pause(&mut self, node: Node) {
        self.mailboxes[node].pauses += 1;
    }

    /// Undoes one `pause`.
    pub fn resume(&mut self, node: Node) {
        self.mailboxes[node].pauses -= 1;
        if self.mailboxes[node].wants_turn {
            self.wake(node);
        }
    }

    pub fn is_paused(&self, node: Node) -> bool {
        self.mailboxes[node].pauses > 0
    }

    /// Forgets all that waited for a process which has ended.
    pub fn clear(&mut self, node: Node) {
        let mailbox = &mut self.mailboxes[node];
        mailbox.inputs.clear();
        mailbox.deadline = None;
        mailbox.wants_turn = false;
    }

    /// Moves time on to the next thing that happens. A turn must be ended with `rest`.
    pub fn advance(&mut self) -> Option<Next> {
        loop {
            if let Some(node) = self.ready.pop_front() {
                let mailbox = &mut self.mailboxes[node];
                if mailbox.pauses == 0 && std::mem::take(&mut mailbox.wants_turn) {
                    return Some(Next::Turn(node));
                }
                mailbox.queued = false;
                continue;
            }
            let Reverse(Entry { key, item }) = self.heap.pop()?;
            self.now = (key >> 64) as Nanos;
            match item {
                Item::Due(due) => return Some(Next::Due(due)),
                Item::Free(node) => self.ready.push_back(node as Node),
                Item::Timer(node) => self.ring(node as Node),
            }
        }
    }

    fn ring(&mut self, node: Node) {
        let mailbox = &mut self.mailboxes[node];
        mailbox.armed.take_if(|armed| *armed <= self.now);
        match mailbox.deadline.take_if(|deadline| *deadline <= self.now) {
            Some(_) => self.wake(node),
            None => self.arm(node),
        }
    }

    fn arm(&mut self, node: Node) {
        let mailbox = &mut self.mailboxes[node];
        if let Some(deadline) = mailbox.deadline.filter(|&at| at < mailbox.armed.unwrap_or(NEVER)) {
            mailbox.armed = Some(deadline);
            self.insert(deadline, Item::Timer(node as u32));
        }
    }

    fn insert(&mut self, time: Nanos, item: Item) {
        self.inserted += 1;
        let key = u128::from(time.max(self.now)) << 64 | u128::from(self.inserted);
        self.heap.push(Reverse(Entry { key, item }));
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Entry) -> std::cmp::Ordering {
        self.key.cmp(&other.key)
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Entry) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Entry) -> bool {
        self.key == other.key
    }
}

impl Eq for Entry {}
