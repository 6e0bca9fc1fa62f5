//! Runs each server and client as a madsim node with one task.
//!
//! The agenda decides whose turn it is, and wakes that task, with a madsim timer if time has
//! moved on. Any other task that madsim polls finds that the turn is not its own. So madsim's random
//! choices, which all share one stream, never reach a run.

use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use madsim::runtime::Handle;
use madsim::task::NodeId;
use madsim::time::{Sleep, TimeHandle};

use crate::agenda::Node;
use crate::clock::Nanos;

/// madsim's clock trails ours by less than this, its own shortest sleep. Turns that come closer
/// together need no timer.
const RESOLUTION: Nanos = 1_000_000;

/// Tells a node's processes apart. One that has ended may still be on the stack.
pub type Life = u32;

#[derive(Default)]
struct Slot {
    id: Option<NodeId>,
    life: Life,
    waker: Option<Waker>,
}

pub struct Executor {
    madsim: Handle,
    origin: Instant,
    timer: Sleep,
    last_timer: Nanos,
    turn: Option<Node>,
    /// The task that passed the turn on has to wait for the timer, even if the turn is its own.
    held_back: bool,
    running: Node,
    slots: Vec<Slot>,
}

impl Executor {
    /// Must be called inside madsim's runtime.
    pub fn new() -> Executor {
        let time = TimeHandle::current();
        let (origin, timer) = (time.now_instant(), time.sleep(Duration::ZERO));
        Executor {
            madsim: Handle::current(),
            origin,
            timer,
            last_timer: 0,
            turn: None,
            held_back: false,
            running: 0,
            slots: Vec::new(),
        }
    }

    pub fn add_node(&mut self) {
        self.slots.push(Slot::default());
    }

    /// Starts a process. A node always runs the `task` that it was first given.
    pub fn start<F: Future + 'static>(&mut self, node: Node, name: String, task: fn(Node) -> F) {
        match self.slots[node].id {
            Some(id) => self.madsim.restart(id),
            None => {
                let handle = self.madsim.create_node().name(name).init(move || task(node)).build();
                self.slots[node].id = Some(handle.id());
            }
        }
    }

    pub fn kill(&mut self, node: Node) {
        let slot = &mut self.slots[node];
        (slot.life, slot.waker) = (slot.life + 1, None);
        slot.id.inspect(|id| self.madsim.kill(id));
    }

    pub fn kill_all(&mut self) {
        (0..self.slots.len()).for_each(|node| self.kill(node));
    }

    pub fn set_paused(&self, node: Node, paused: bool) {
        match self.slots[node].id {
            Some(id) if paused => self.madsim.pause(id),
            Some(id) => self.madsim.resume(id),
            None => {}
        }
    }

    pub fn life(&self, node: Node) -> Life {
        self.slots[node].life
    }

    pub fn give_turn(&mut self, node: Node, at: Nanos) {
        self.turn = Some(node);
        // A task without a waker is new, and is about to be polled anyway.
        let Some(waker) = &self.slots[node].waker else { return };
        if at < self.last_timer + RESOLUTION {
            if self.running != node {
                waker.wake_by_ref();
            }
            return;
        }
        self.last_timer = at;
        let mut timer = Pin::new(&mut self.timer);
        timer.as_mut().reset(self.origin + Duration::from_nanos(at));
        if timer.poll(&mut Context::from_waker(waker)).is_ready() {
            waker.wake_by_ref();
        } else {
            self.held_back = true;
        }
    }

    pub fn poll_turn(&mut self, node: Node, life: Life, context: &Context<'_>) -> Poll<()> {
        let slot = &mut self.slots[node];
        if std::mem::take(&mut self.held_back) || slot.life != life {
            return Poll::Pending;
        }
        slot.waker.get_or_insert_with(|| context.waker().clone());
        match self.turn.take_if(|turn| *turn == node) {
            Some(_) => {
                self.running = node;
                Poll::Ready(())
            }
            None => Poll::Pending,
        }
    }
}
