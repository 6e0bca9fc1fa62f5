//! Hosts a client: carries its bytes and keeps its timer.

use zoosim_player::{Client, Conn, Effect};
use zoosim_server::config::ServerId;

use crate::agenda::{Input, Node};
use crate::clock::{NEVER, Nanos, nanos};
use crate::net::End;
use crate::plan::Ensemble;
use crate::world::{self, World};

/// Keeps clients' random streams apart from those of servers with the same id.
const CLIENT_NAMES: u64 = 1 << 32;

pub struct Guest {
    pub id: u32,
    pub done: bool,
    /// Until its task takes it.
    client: Option<Client>,
}

struct Process {
    node: Node,
    client: Client,
    ends: Vec<(Conn, End)>,
    effects: Vec<Effect>,
}

impl World {
    pub fn add_guest(&mut self, id: u32, client: Client) -> Node {
        let node = self.add_node(CLIENT_NAMES + u64::from(id), 0);
        self.guests.push(Guest { id, done: false, client: Some(client) });
        self.executor.start(node, format!("client-{id}"), run);
        self.agenda.wake(node);
        node
    }

    pub fn guest(&self, node: Node) -> Option<&Guest> {
        self.guests.get(node.checked_sub(self.director() + 1)?)
    }

    fn guest_mut(&mut self, node: Node) -> &mut Guest {
        let index = node - self.director() - 1;
        &mut self.guests[index]
    }

    fn client_port(&self, id: ServerId) -> (Node, u16) {
        let node = self.servers.iter().position(|server| server.state.id == id);
        (node.expect("a client dials the servers that it was given"), Ensemble::CLIENT_PORT)
    }
}

async fn run(node: Node) {
    let mut process = None;
    world::take_turns(node, |shared| {
        let world = &mut shared.borrow_mut();
        let process = process.get_or_insert_with(|| {
            let client = world.guest_mut(node).client.take().expect("a client starts once");
            Process { node, client, ends: Vec::new(), effects: Vec::new() }
        });
        (0, process.take_turn(world))
    })
    .await
}

impl Process {
    fn take_turn(&mut self, world: &mut World) -> Nanos {
        while let Some(input) = world.agenda.take_input(self.node) {
            match input {
                Input::Readable(end) => self.read(world, end),
                Input::Stop => self.client.wind_down(),
                Input::Sent { .. } | Input::Accepted { .. } | Input::Disk(..) => {}
            }
        }
        let deadline = self.client.poll(world.now(), &mut world.checker, &mut self.effects);
        for effect in self.effects.drain(..) {
            match effect {
                Effect::Connect { conn, server } => {
                    let to = world.client_port(server);
                    self.ends.push((
                        conn,
                        world.net.dial(&mut world.agenda, self.node, conn.into(), to),
                    ));
                }
                Effect::Send { conn, bytes } => {
                    world.client_sends += 1;
                    if let Some(&(_, end)) = self.ends.iter().find(|(open, _)| *open == conn) {
                        world.send(end, bytes);
                    }
                }
                Effect::Close { conn } => {
                    for (_, end) in self.ends.extract_if(.., |(open, _)| *open == conn) {
                        world.net.close(&mut world.agenda, end);
                    }
                }
            }
        }
        world.guest_mut(self.node).done = self.client.is_done();
        // Never the same instant, so that time moves on whatever a client does.
        deadline.map_or(NEVER, |deadline| nanos(deadline).max(world.agenda.now() + 1))
    }

    fn read(&mut self, world: &mut World, end: End) {
        while let Some((handle, bytes)) = world.net.read(&mut world.agenda, end) {
            let (now, conn) = (world.now(), handle as Conn);
            match bytes {
                Some(bytes) => self.client.handle_bytes(now, conn, &bytes, &mut world.checker),
                None => {
                    self.ends.retain(|&(open, _)| open != conn);
                    self.client.handle_closed(now, conn, &mut world.checker);
                }
            }
        }
    }
}
