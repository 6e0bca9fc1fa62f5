//! A client's ends of its connections.

use bytes::Bytes;
use zoosim_player::{Conn, Effect};
use zoosim_server::config::ServerId;

use crate::agenda::Node;
use crate::net::End;
use crate::plan::Ensemble;
use crate::world::World;

#[derive(Default)]
pub struct Sockets {
    ends: Vec<(Conn, End)>,
    /// What the client has asked for since the last `carry_out`.
    pub effects: Vec<Effect>,
}

impl Sockets {
    pub fn carry_out(&mut self, world: &mut World, node: Node) {
        for effect in self.effects.drain(..) {
            match effect {
                Effect::Connect { conn, server } => {
                    let to = world.client_port(server);
                    let end = world.net.dial(&mut world.agenda, node, conn.into(), to);
                    self.ends.push((conn, end));
                }
                Effect::Send { conn, bytes } => {
                    world.effort.client_sends += 1;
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
    }

    /// A connection with its next bytes, or with `None` as it ends.
    pub fn read(&mut self, world: &mut World, end: End) -> Option<(Conn, Option<Bytes>)> {
        let (handle, bytes) = world.net.read(&mut world.agenda, end)?;
        let conn = handle as Conn;
        if bytes.is_none() {
            self.ends.retain(|&(open, _)| open != conn);
        }
        Some((conn, bytes))
    }
}

impl World {
    fn client_port(&self, id: ServerId) -> (Node, u16) {
        let node = self.servers.iter().position(|server| server.state.id == id);
        (node.expect("a client dials the servers that it was given"), Ensemble::CLIENT_PORT)
    }
}
