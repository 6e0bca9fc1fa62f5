//! How a server that is at no listed address shows that it is one of ours.
//!
//! With reconfiguration, a server may be yet to be added, or have missed its own move. Its pass
//! comes from the super user's digest, which only those who run the ensemble know.

use sha1::{Digest, Sha1};

use super::message::Secret;
use crate::access::same_secret;
use crate::config::{Config, ServerId};

/// The pass that these settings give to a server, if any.
pub fn of(config: &Config, id: ServerId) -> Option<Secret> {
    // Without ACLs any client may read all and add a server, so there is nothing left to guard.
    let key = config.super_digest.as_deref().or(config.skip_acl.then_some(""));
    let key = key.filter(|_| config.reconfig_enabled)?;
    Sha1::digest(format!("server {id} of {key}")).first_chunk().copied()
}

pub fn is_valid(config: &Config, id: ServerId, shown: Option<Secret>) -> bool {
    of(config, id).zip(shown).is_some_and(|(ours, shown)| same_secret(&ours, &shown))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Server;
    use crate::hooks::NoHooks;
    use crate::io::{DiskOutput, Effect, Lane, Now, Port, Remote};
    use crate::zab::Knock;

    fn config(digest: &str) -> Config {
        let members = "server.1=a:1:2\nserver.2=b:1:2\nserver.3=c:1:2\nversion=0".parse().unwrap();
        let (membership, super_digest) = (Some(members), Some(digest.into()));
        Config { id: 1, membership, reconfig_enabled: true, super_digest, ..Config::default() }
    }

    /// Whether a server that seeks a leader dials server 9, which it does not know, after its knock.
    fn dials(pass: Option<Secret>, certificate: Option<&str>) -> bool {
        let (now, mut effects) = (Now { steady: Duration::ZERO, wall_ms: 0 }, Vec::new());
        let mut server = Server::new(config("ours"), [0; 32], NoHooks, now);
        server.handle_disk(now, Lane::Log, Ok(DiskOutput::Listing(Vec::new())));
        server.poll(now, &mut effects);
        let remote = Remote { certificate: certificate.map(Into::into), ..Remote::UNKNOWN };
        let (conn, mut bytes) = (server.handle_accept(now, Port::Election, remote), Vec::new());
        Knock { id: 9, address: "d:2".parse().ok(), pass }.write(&mut bytes);
        server.handle_bytes(now, conn, &bytes);
        server.poll(now, &mut effects);
        effects
            .iter()
            .any(|it| matches!(it, Effect::Connect { address, .. } if address.host == "d"))
    }

    #[test]
    fn only_one_of_ours_can_bring_a_new_address_into_an_election() {
        assert!(dials(of(&config("ours"), 9), None) && dials(None, Some("CN=d")));
        for pass in [None, of(&config("theirs"), 9), of(&config("ours"), 8)] {
            assert!(!dials(pass, None));
        }
    }
}
