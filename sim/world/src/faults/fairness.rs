//! How much lasting damage an ensemble can be asked to survive.
//!
//! A server that has lost files counts in no quorum until a leader has repaired it. So a wipe or
//! bit rot is fair only while the unharmed voters are a quorum of each membership in play.

use zoosim_server::config::{Membership, ServerId};
use zoosim_server::hooks::Standing;

use crate::agenda::Node;
use crate::story::Happening;
use crate::world::World;

/// Every membership that the run has seen.
pub struct Memberships {
    /// From the servers' files. A wiped server goes by it again, so it stays in play.
    first: Membership,
    newest: Membership,
    proposed: Vec<Membership>,
}

impl Memberships {
    pub fn new(first: Membership) -> Memberships {
        Memberships { newest: first.clone(), first, proposed: Vec::new() }
    }

    /// The last one that any server has made active.
    pub fn newest(&self) -> &Membership {
        &self.newest
    }

    pub fn activate(&mut self, membership: &Membership) {
        if membership.version > self.newest.version {
            self.newest = membership.clone();
        }
    }
}

impl World {
    /// Whether the other unharmed voters are a quorum, and so owe progress by themselves.
    pub fn can_do_without(&self, nodes: &[Node]) -> bool {
        let mut unharmed = self.unharmed();
        unharmed.retain(|&id| nodes.iter().all(|&node| id != self.servers[node].state.id));
        // A server may still go by any membership from its own on.
        let oldest = self.servers.iter().map(|server| server.membership_version).min();
        let later = self.memberships.proposed.iter().filter(|m| Some(m.version) >= oldest);
        let mut in_play = later.chain([&self.memberships.first]);
        in_play.all(|membership| membership.is_quorum(|id| unharmed.contains(&id)))
    }

    /// A membership that leans on a harmed server makes that harm unfair after the fact.
    pub fn note_proposed(&mut self, membership: Membership) {
        if self.servers.iter().any(|server| server.was_harmed) {
            let unharmed = self.unharmed();
            let counts = |id| unharmed.contains(&id);
            let would_count = |id| counts(id) || self.was_harmed(id);
            if !membership.is_quorum(counts) && membership.is_quorum(would_count) {
                self.overtaxed = true;
                self.tell(None, || Happening::BeyondRepair);
            }
        }
        self.memberships.proposed.push(membership);
    }

    fn was_harmed(&self, id: ServerId) -> bool {
        self.servers.iter().any(|server| server.state.id == id && server.was_harmed)
    }

    fn unharmed(&self) -> Vec<ServerId> {
        let unharmed = self.servers.iter().filter(|server| {
            let audit = server.audit();
            !server.disk.files.has_rot()
                && audit.is_ok_and(|found| found.standing == Standing::Intact && found.current >= 1)
        });
        unharmed.map(|server| server.state.id).collect()
    }
}
