//! An actor's sessions: their bytes go to the network, and their traffic into the history.

use std::task::Waker;
use std::time::Duration;

use zoosim_check::Checker;
use zoosim_client::{Driver, Event};
use zoosim_player::{Conn, Line};
use zoosim_server::config::ServerId;
use zoosim_wire::{OpCode, Request};

use crate::agenda::{Input, Node};
use crate::clock::{NEVER, Nanos, nanos};
use crate::sockets::Sockets;
use crate::world::World;

/// They outlast the actor's lives, so that no two of its connections have one name.
pub struct Links {
    client: u32,
    servers: Vec<ServerId>,
    open: Vec<(Driver, Line)>,
    sockets: Sockets,
    tap: Tap,
}

#[derive(Default)]
struct Tap {
    last_conn: Conn,
    /// Sessions that a server has opened or resumed.
    welcomed: Vec<i64>,
}

impl Tap {
    fn carry(&mut self, now: Duration, event: Event<()>, line: &mut Line, checker: &mut Checker) {
        match &event {
            Event::Dial { .. } => {
                line.number_after(self.last_conn);
                self.last_conn += 1;
            }
            Event::Welcome(welcome) if !welcome.is_expired() => {
                self.welcomed.push(welcome.session_id);
            }
            // The feed is no part of ZooKeeper's protocol, and so of no history.
            Event::Sent { request: Request::Feed { .. }, .. } => {
                return checker.keep_alive(now, line.connection());
            }
            Event::Reply { answer, .. } if answer.opcode == OpCode::Feed => return,
            _ => {}
        }
        line.carry(now, event, checker);
    }
}

impl Links {
    pub fn new(client: u32, servers: Vec<ServerId>) -> Links {
        Links {
            client,
            servers,
            open: Vec::new(),
            sockets: Sockets::default(),
            tap: Tap::default(),
        }
    }

    pub fn add(&mut self, driver: Driver) {
        self.open.push((driver, Line::new(self.client, &self.servers, self.servers[0])));
    }

    pub fn take_welcomed(&mut self) -> Vec<i64> {
        std::mem::take(&mut self.tap.welcomed)
    }

    pub fn receive(&mut self, world: &mut World, node: Node) {
        let now = world.now();
        while let Some(input) = world.agenda.take_input(node) {
            let Input::Readable(end) = input else { continue };
            while let Some((conn, bytes)) = self.sockets.read(world, end) {
                let link = self.open.iter_mut().find(|(_, line)| line.is_current(conn));
                let Some((driver, line)) = link else { continue };
                let tap = &mut |it: Event<()>| self.tap.carry(now, it, line, &mut world.checker);
                match bytes {
                    Some(bytes) => driver.handle_bytes(now, &bytes, tap),
                    None => driver.handle_closed(now, tap),
                }
            }
        }
    }

    /// Sends what is queued, and returns the next deadline.
    pub fn send(&mut self, world: &mut World, node: Node, waker: &Waker) -> Nanos {
        let (now, mut earliest) = (world.now(), NEVER);
        self.open.retain_mut(|(driver, line)| {
            let tap = &mut |it: Event<()>| self.tap.carry(now, it, line, &mut world.checker);
            let deadline = driver.poll(now, waker, tap);
            line.take_effects(now, &mut self.sockets.effects);
            earliest = earliest.min(deadline.map_or(NEVER, nanos));
            deadline.is_some()
        });
        self.sockets.carry_out(world, node);
        earliest
    }

    /// The kernel closes a dead process's connections. What it had yet to send is lost.
    pub fn abandon(&mut self, world: &mut World, node: Node) {
        let now = world.now();
        for (driver, mut line) in self.open.drain(..) {
            driver.abandon(now, &mut |it| self.tap.carry(now, it, &mut line, &mut world.checker));
            line.take_effects(now, &mut self.sockets.effects);
        }
        self.sockets.carry_out(world, node);
    }
}
