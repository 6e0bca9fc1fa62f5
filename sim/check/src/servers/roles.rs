//! Who serves under which leader, and L4: that nobody serves long after losing touch. Silence is
//! measured on the server's own clock, so pauses and wrong clocks raise no alarm.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{At, Quorums};
use crate::{Membership, Property, ServerEvent, ServerId, Timing, Violation};

pub struct Roles {
    /// How long a server may serve in silence.
    patience: Duration,
    pub servers: BTreeMap<ServerId, Role>,
}

#[derive(Default)]
pub struct Role {
    /// The winner of its last vote, and when the vote ended.
    pub elected: Option<(ServerId, Duration)>,
    /// It takes writes.
    pub serving: bool,
    heard: BTreeMap<ServerId, Duration>,
    /// Silence counts from when it began to serve, or to need another quorum.
    since: Duration,
    next_check: Duration,
}

impl Role {
    pub fn serves_under(&self, leader: ServerId) -> bool {
        self.serving && self.elected.is_some_and(|(elected, _)| elected == leader)
    }
}

impl Roles {
    pub fn new(timing: Timing) -> Roles {
        Roles { patience: timing.tick * (timing.sync_limit + 2), servers: BTreeMap::new() }
    }

    pub fn leaders(&self) -> impl Iterator<Item = ServerId> {
        self.servers.iter().filter(|(id, role)| role.serves_under(**id)).map(|(id, _)| *id)
    }

    pub fn observe(
        &mut self,
        at: At,
        event: ServerEvent,
        quorums: &Quorums,
    ) -> Result<(), Violation> {
        let role = self.servers.entry(at.server).or_default();
        match event {
            ServerEvent::Started | ServerEvent::Stopped => *role = Role::default(),
            ServerEvent::SteppedDown(_) => (role.elected, role.serving) = (None, false),
            ServerEvent::Elected { leader } => {
                (role.elected, role.serving) = (Some((leader, at.time)), false);
            }
            ServerEvent::Serving { read_only } => {
                (role.serving, role.since) = (!read_only, at.clock)
            }
            ServerEvent::MembershipProposed(_) => role.since = at.clock,
            ServerEvent::Polled { heard } => {
                role.heard.extend(heard.iter().map(|&from| (from, at.clock)));
                if role.serving && at.clock >= role.next_check {
                    role.next_check = at.clock + self.patience / 16;
                    role.check_silence(at, self.patience, quorums)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Role {
    fn check_silence(
        &self,
        at: At,
        patience: Duration,
        quorums: &Quorums,
    ) -> Result<(), Violation> {
        let recent = |id| {
            let heard = self.heard.get(&id).map_or(self.since, |heard| self.since.max(*heard));
            id == at.server || at.clock <= heard + patience
        };
        let view = quorums.view(at.server);
        let lost = |membership: &&Membership| !membership.is_quorum(recent);
        let whom = match self.elected {
            Some((leader, _)) if !recent(leader) => format!("its leader, server {leader}"),
            Some((leader, _)) if leader == at.server => {
                let Some(lost) = view.active.iter().chain(&view.pending).find(lost) else {
                    return Ok(());
                };
                format!("a quorum of voters {:?}", lost.voters.keys())
            }
            _ => return Ok(()),
        };
        let what = format!("still serves after more than {patience:?} with no word from {whom}");
        at.broke(Property::L4, what)
    }
}
