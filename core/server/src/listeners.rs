//! Where the server listens, which a reconfiguration may change.

use crate::config::{Address, Member, Membership};
use crate::env::Env;
use crate::io::{Effect, Port};

#[derive(Default)]
pub struct Listeners {
    open: Vec<(Port, Address)>,
}

impl Listeners {
    /// Peers are answered during recovery too, so that they do not found an ensemble without us.
    pub fn open<H>(&mut self, env: &mut Env<H>) {
        self.listen(env, Port::Client, env.config.client_address.clone());
        self.listen(env, Port::SecureClient, env.config.secure_client_address.clone());
        if let Some(membership) = env.config.membership.clone() {
            self.follow(env, &membership);
        }
    }

    pub fn follow<H>(&mut self, env: &mut Env<H>, membership: &Membership) {
        // A server that is no member keeps the addresses that it has.
        let Some(member) = membership.members.get(&env.config.id) else { return };
        let Member { quorum, election, client, .. } = member.clone();
        // A membership that names no interface does not widen the one that our file names.
        let client = client.map(|listed| match &env.config.client_address {
            Some(own) if listed.is_wildcard() => Address { port: listed.port, ..own.clone() },
            _ => listed,
        });
        let everywhere = env.config.quorum_listen_on_all_ips || quorum.len() > 1;
        for (port, addresses) in [(Port::Quorum, quorum), (Port::Election, election)] {
            let widen = |address: Address| match everywhere {
                true if address.host.contains(':') => Address { host: "::".into(), ..address },
                true => Address { host: "0.0.0.0".into(), ..address },
                false => address,
            };
            self.listen(env, port, addresses.into_iter().next().map(widen));
        }
        self.listen(env, Port::Client, client);
    }

    fn listen<H>(&mut self, env: &mut Env<H>, port: Port, address: Option<Address>) {
        let Some(address) = address else { return };
        if !self.open.contains(&(port, address.clone())) {
            self.open.retain(|(other, _)| *other != port);
            self.open.push((port, address.clone()));
            env.net.emit(Effect::Listen { port, address });
        }
    }
}
