//! Hosts a client: carries its bytes and keeps its timer.

use zoosim_player::Client;

use crate::agenda::{Input, Node};
use crate::clock::{NEVER, Nanos, nanos};
use crate::net::End;
use crate::sockets::Sockets;
use crate::world::{self, World};

/// Keeps clients' random streams apart from those of servers with the same id.
pub const CLIENT_NAMES: u64 = 1 << 32;

pub struct Guest {
    pub id: u32,
    pub done: bool,
    /// Until its task takes it.
    client: Option<Client>,
}

struct Process {
    node: Node,
    client: Client,
    sockets: Sockets,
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
        self.guests.get(node.checked_sub(self.first_guest())?)
    }

    fn guest_mut(&mut self, node: Node) -> &mut Guest {
        let index = node - self.first_guest();
        &mut self.guests[index]
    }
}

async fn run(node: Node) {
    let mut process = None;
    world::take_turns(node, |shared| {
        let world = &mut shared.borrow_mut();
        let process = process.get_or_insert_with(|| {
            let client = world.guest_mut(node).client.take().expect("a client starts once");
            Process { node, client, sockets: Sockets::default() }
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
        let deadline = self.client.poll(world.now(), &mut world.checker, &mut self.sockets.effects);
        self.sockets.carry_out(world, self.node);
        world.guest_mut(self.node).done = self.client.is_done();
        // Never the same instant, so that time moves on whatever a client does.
        deadline.map_or(NEVER, |deadline| nanos(deadline).max(world.agenda.now() + 1))
    }

    fn read(&mut self, world: &mut World, end: End) {
        while let Some((conn, bytes)) = self.sockets.read(world, end) {
            let now = world.now();
            match bytes {
                Some(bytes) => self.client.handle_bytes(now, conn, &bytes, &mut world.checker),
                None => self.client.handle_closed(now, conn, &mut world.checker),
            }
        }
    }
}
