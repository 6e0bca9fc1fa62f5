//! Each server reaches each other one through a pair of relays that no third server uses, which is
//! how a relay knows whose bytes it carries.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use zoosim_world::Party;

use super::Server;
use crate::network::{Dial, Network, Tap, Untapped, listen};

/// Apache's leader opens its quorum port only once it is elected, and its followers wait for that.
const QUORUM_RETRIES: u32 = 10;

/// Where one server finds another, or where it listens itself.
#[derive(Clone, Copy)]
pub struct Peer {
    pub quorum: SocketAddr,
    pub election: SocketAddr,
}

/// For each server, its view of all.
pub async fn connect(servers: &[Server], network: &Rc<Network>) -> io::Result<Vec<Vec<Peer>>> {
    let mut views: Vec<Vec<Peer>> = vec![servers.iter().map(Server::own).collect(); servers.len()];
    for a in 0..servers.len() {
        for b in 0..a {
            let aliases = [(); 2].map(|()| Rc::new(Cell::new(servers[a].own().election)));
            for (side, (from, to)) in [(a, b), (b, a)].into_iter().enumerate() {
                let (real, target) = (servers[from].own().election, servers[to].own());
                let dial = |address, retries| Dial {
                    from: Party::Server(servers[from].id),
                    to: Party::Server(servers[to].id),
                    address,
                    retries,
                };
                let alias = Rc::clone(&aliases[side]);
                let disguise = move || Disguise(Cell::new(Some((real, alias.get()))));
                let election = listen(network, dial(target.election, 0), disguise).await?;
                let quorum = dial(target.quorum, QUORUM_RETRIES);
                let quorum = listen(network, quorum, || Untapped).await?;
                aliases[1 - side].set(election);
                views[from][to] = Peer { quorum, election };
            }
        }
    }
    Ok(views)
}

/// An Apache server opens an election connection with its own address, and the other may dial that
/// back, past the relays. This swaps it for the address by which the other knows it.
struct Disguise(Cell<Option<(SocketAddr, SocketAddr)>>);

impl Tap for Disguise {
    fn outbound(&self, bytes: &mut [u8]) {
        let Some((real, alias)) = self.0.take() else { return };
        // Both ports have five digits, so no length in the message changes.
        let [real, alias] = [real, alias].map(|at| format!("{}:{:05}", at.ip(), at.port()));
        if let Some(start) = bytes.windows(real.len()).position(|part| part == real.as_bytes()) {
            bytes[start..][..alias.len()].copy_from_slice(alias.as_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_opening_message_is_disguised() {
        let [real, alias] = ["127.0.0.1:10003", "127.0.0.1:4000"].map(|at| at.parse().unwrap());
        let disguise = Disguise(Cell::new(Some((real, alias))));
        let [mut first, mut second] = [*b"\0\0\0\x0f127.0.0.1:10003!"; 2];
        disguise.outbound(&mut first);
        disguise.outbound(&mut second);
        assert_eq!(&first, b"\0\0\0\x0f127.0.0.1:04000!");
        assert_eq!(&second, b"\0\0\0\x0f127.0.0.1:10003!");
    }
}
