//! How a server that is at no listed address shows that it is one of ours.
//!
//! With reconfiguration, a server may be yet to be added, or have missed its own move. Its pass
//! comes from the super user's digest. It names the receiver too, so that whoever has come by a
//! retired member's address cannot use what is sent there.

use sha1::{Digest, Sha1};

use super::message::Secret;
use crate::access::same_secret;
use crate::config::{Config, ServerId};

/// What we show to this server, if our settings give us a pass.
pub fn to(config: &Config, receiver: ServerId) -> Option<Secret> {
    between(config, config.id, receiver)
}

pub fn is_valid(config: &Config, sender: ServerId, shown: Option<Secret>) -> bool {
    let expected = between(config, sender, config.id);
    expected.zip(shown).is_some_and(|(expected, shown)| same_secret(&expected, &shown))
}

/// Whether any client may read all and add a server, which leaves nothing for a pass to guard.
pub fn is_public(config: &Config) -> bool {
    let is_open = config.skip_acl && config.required_auth.is_empty();
    let has_plain_port = config.client_address.is_some();
    config.reconfig_enabled && config.super_digest.is_none() && is_open && has_plain_port
}

fn between(config: &Config, sender: ServerId, receiver: ServerId) -> Option<Secret> {
    let digest = config.super_digest.as_deref().filter(|_| config.reconfig_enabled);
    let key = digest.or(is_public(config).then_some(""))?;
    Sha1::digest(format!("server {sender} to {receiver} of {key}")).first_chunk().copied()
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
        let pass = |digest, id, receiver| to(&Config { id, ..config(digest) }, receiver);
        assert!(dials(pass("ours", 9, 1), None) && dials(None, Some("CN=d")));
        for pass in [None, pass("theirs", 9, 1), pass("ours", 8, 1), pass("ours", 9, 2)] {
            assert!(!dials(pass, None));
        }
    }
}
