//! Where the server listens, which a reconfiguration may change.

use crate::config::{Address, Member, Membership};
use crate::env::Env;
use crate::io::{Effect, Port};

#[derive(Default)]
pub struct Listeners {
    open: Vec<(Port, Address)>,
}

impl Listeners {
    /// The client ports open at once. Peers wait for recovery, which may find another membership.
    pub fn open_client_ports<H>(&mut self, env: &mut Env<H>) {
        self.listen(env, Port::Client, env.config.client_address.clone());
        self.listen(env, Port::SecureClient, env.config.secure_client_address.clone());
    }

    pub fn follow<H>(&mut self, env: &mut Env<H>, membership: &Membership) {
        let id = env.config.id;
        let Some(configured) = env.config.membership.as_ref() else { return };
        let configured = configured.members.get(&id);
        // A server that is no member keeps the addresses that it has, or else takes its file's.
        let has_any = self.open.iter().any(|(port, _)| *port == Port::Quorum);
        let Some(member) = membership.members.get(&id).or(configured.filter(|_| !has_any)) else {
            return;
        };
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
