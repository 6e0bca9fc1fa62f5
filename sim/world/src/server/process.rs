//! Hosts one process of the server: hands it batches of inputs and carries out its effects.

use std::cell::Cell;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::fast::FixedState;
use hashbrown::HashMap;
use zoosim_check::{Property, ServerEvent, Violation};
use zoosim_server::Server;
use zoosim_server::config::{Address, ServerId};
use zoosim_server::inspect::Contents;
use zoosim_server::io::{ConnId, DiskOp, Effect, Now, Remote};

use super::hooks::SimHooks;
use super::trace;
use crate::agenda::{Input, Node};
use crate::clock::{NEVER, Nanos, nanos};
use crate::executor::Life;
use crate::net::End;
use crate::plan::Ensemble;
use crate::sandbox;
use crate::story::Party;
use crate::world::{self, Cut, Shared, World};

struct Process {
    server: Server<SimHooks>,
    node: Node,
    life: Life,
    /// Not by slot: an accept may reuse one while the effects for its last connection still wait.
    ends: HashMap<ConnId, End, FixedState>,
    effects: Vec<Effect>,
    /// What the server has to be told of the effects that were just carried out.
    sent: Vec<(End, usize)>,
    undialled: Vec<ConnId>,
    heard: Vec<ServerId>,
    /// The last deadline, on the server's clock and in true time.
    deadline: (Duration, Nanos),
    remains: Option<Rc<Cell<Contents>>>,
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(remains) = &self.remains {
            // A server that panicked may have left its tree half changed.
            remains.set(sandbox::catch(|| self.server.contents()).unwrap_or_default());
        }
    }
}

pub async fn run(node: Node) {
    let mut process = None;
    world::take_turns(node, |world| {
        process.get_or_insert_with(|| Process::boot(world, node)).take_turn(world)
    })
    .await
}

impl Process {
    fn boot(shared: &Shared, node: Node) -> Process {
        let mut world = shared.borrow_mut();
        let (now, life) = (world.clock_of(node), world.executor.life(node));
        let config = world.plan.ensemble.config(world.servers[node].state.id);
        let entropy = world.servers[node].entropy.entropy();
        let hooks = SimHooks::new(shared.clone(), node, world.options.bug);
        let remains = world.options.story.then(Rc::default);
        world.servers[node].remains = remains.clone();
        drop(world);
        Process {
            server: Server::new(config, entropy, hooks, now),
            node,
            life,
            ends: HashMap::default(),
            effects: Vec::new(),
            sent: Vec::new(),
            undialled: Vec::new(),
            heard: Vec::new(),
            deadline: (Duration::MAX, NEVER),
            remains,
        }
    }

    /// The world is never borrowed across a call into the server, whose hooks borrow it too.
    /// Returns how long the server is busy, and its deadline.
    fn take_turn(&mut self, shared: &Shared) -> (Nanos, Nanos) {
        let now = shared.borrow().clock_of(self.node);
        let mut idle = true;
        while let Some(input) = { shared.borrow_mut().agenda.take_input(self.node) } {
            self.hand_over(shared, now, input);
            idle = false;
        }
        let deadline = loop {
            let deadline = self.server.poll(now, &mut self.effects);
            idle &= self.effects.is_empty();
            if !self.carry_out(&mut shared.borrow_mut()) {
                return (0, NEVER);
            }
            if self.sent.is_empty() && self.undialled.is_empty() {
                break deadline;
            }
            for (end, count) in self.sent.drain(..) {
                report_sent(&mut self.server, shared, now, end, count);
            }
            self.undialled.drain(..).for_each(|conn| self.server.handle_closed(now, conn));
        };

        let mut world = shared.borrow_mut();
        world.report(self.node, ServerEvent::Polled { heard: &self.heard });
        self.heard.clear();
        world.count_batch(self.node, idle && deadline <= now.steady);
        if deadline != self.deadline.0 {
            self.deadline = (deadline, world.servers[self.node].clock.when(deadline));
        }
        let handled = std::mem::take(&mut world.servers[self.node].handled);
        let Ensemble { batch_time, write_time, .. } = world.plan.ensemble;
        (nanos(batch_time) + handled * nanos(write_time), self.deadline.1)
    }

    fn hand_over(&mut self, shared: &Shared, now: Now, input: Input) {
        match input {
            Input::Accepted { end, port, from } => {
                let ip = match shared.borrow().party(from) {
                    Some(Party::Server(id)) => Ensemble::ip(id).into(),
                    Some(Party::Client(id)) => zoosim_scenarios::client_ip(id).into(),
                    None => unreachable!("the director dials nobody"),
                };
                let address = SocketAddr::new(ip, 0x8000 | end.connection() as u16);
                let conn =
                    self.server.handle_accept(now, port, Remote { address, certificate: None });
                shared.borrow_mut().net.set_handle(end, conn.0);
                self.ends.insert(conn, end);
            }
            Input::Readable(end) => {
                while let Some((conn, bytes)) = { self.read(&mut shared.borrow_mut(), end) } {
                    match bytes {
                        Some(bytes) => self.server.handle_bytes(now, conn, &bytes),
                        None => self.server.handle_closed(now, conn),
                    }
                }
            }
            Input::Sent { end, count } => report_sent(&mut self.server, shared, now, end, count),
            Input::Disk(lane, result) => self.server.handle_disk(now, lane, result),
            Input::Stop => self.server.handle_shutdown(now),
        }
    }

    fn read(&mut self, world: &mut World, end: End) -> Option<(ConnId, Option<Bytes>)> {
        let (handle, bytes) = world.net.read(&mut world.agenda, end)?;
        if bytes.is_none() {
            self.ends.remove(&ConnId(handle));
        } else if let Some(peer) = world.servers.get(world.net.peer(end)?)
            && !self.heard.contains(&peer.state.id)
        {
            self.heard.push(peer.state.id);
        }
        Some((ConnId(handle), bytes))
    }

    /// Returns whether the process and the run go on. A fault may land between two effects.
    fn carry_out(&mut self, world: &mut World) -> bool {
        let mut effects = std::mem::take(&mut self.effects);
        world.count_effects(self.node, effects.len());
        for (done, effect) in effects.drain(..).enumerate() {
            world.strike_imminent(Some(done));
            if world.executor.life(self.node) == self.life {
                self.perform(world, effect);
            }
        }
        self.effects = effects;
        world.strike_imminent(None);
        world.executor.life(self.node) == self.life && world.cut.is_none()
    }

    fn perform(&mut self, world: &mut World, effect: Effect) {
        trace::effect(&effect, |conn| {
            let peer = world.net.peer(*self.ends.get(&conn)?)?;
            world.party(peer)
        });
        let node = self.node;
        match effect {
            Effect::Listen { port, address } => world.net.listen(node, address.port, port),
            Effect::Connect { conn, address, .. } => {
                let Some(to) = resolve(world, &address) else { return self.undialled.push(conn) };
                self.ends.insert(conn, world.net.dial(&mut world.agenda, node, conn.0, to));
            }
            Effect::Send { conn, bytes } => {
                if let Some(&end) = self.ends.get(&conn) {
                    let taken = world.send(end, bytes);
                    self.sent.extend((taken > 0).then_some((end, taken)));
                }
            }
            Effect::Read { conn, enabled } => {
                if let Some(&end) = self.ends.get(&conn) {
                    world.net.set_reading(&mut world.agenda, end, enabled);
                }
            }
            Effect::Close { conn } => {
                self.undialled.retain(|&failed| failed != conn);
                if let Some(end) = self.ends.remove(&conn) {
                    world.net.close(&mut world.agenda, end);
                }
            }
            Effect::Disk { lane, ops } => {
                for op in &ops {
                    if let DiskOp::Write { bytes, .. } = op {
                        world.digest.bytes(bytes);
                    }
                }
                world.servers[node].disk.submit(&mut world.agenda, lane, ops);
            }
            Effect::Reconfigured(_) => {}
            Effect::Exit(Ok(())) if world.servers[node].stopping => {
                world.crash(node);
                world.revive(node);
                world.settle();
            }
            Effect::Exit(result) => {
                let why = result.err().unwrap_or_else(|| "for no reason".into());
                let message = format!("Server {} exited: {why}.", world.servers[node].state.id);
                // No damage to other servers excuses this.
                let violation = Violation::new(Property::L2, world.now(), message);
                world.cut.get_or_insert(Cut::Broken(violation));
            }
        }
    }
}

fn report_sent(server: &mut Server<SimHooks>, shared: &Shared, now: Now, end: End, count: usize) {
    let handle = shared.borrow_mut().net.handle(end);
    handle.inspect(|&handle| server.handle_sent(now, ConnId(handle), count));
}

fn resolve(world: &World, address: &Address) -> Option<(Node, u16)> {
    let ip: Ipv4Addr = address.host.parse().ok()?;
    let node = world.servers.iter().position(|server| Ensemble::ip(server.state.id) == ip)?;
    Some((node, address.port))
}
