//! Passes what a server reports on to the checker, the story and the triggers.

use zoosim_check::{self as check, Observation, ServerEvent};
use zoosim_server::config::Membership;
use zoosim_server::hooks::{Cause, Event, Standing, StepDown, SyncKind};
use zoosim_server::inspect;
use zoosim_wire::{ErrorCode, Zxid};

use super::{Ledger, trace};
use crate::agenda::Node;
use crate::faults::moments;
use crate::story::{Activity, Happening, WriteStep};
use crate::world::World;

impl World {
    pub(super) fn witness(&mut self, node: Node, event: &Event<'_>) {
        trace::step(event);
        self.digest.word((node as u64) << 8 | moments(event).0 as u64);
        // A trigger sees the role that a server steps down from, and otherwise the new one.
        let steps_down = matches!(event, Event::SteppedDown(_));
        if steps_down {
            self.note_event(node, event);
        }
        self.track(node, event);
        if !steps_down {
            self.note_event(node, event);
        }
        if self.options.story {
            for happening in [write_step(event), happening(event)].into_iter().flatten() {
                self.tell(Some(node), || happening);
            }
        }
        self.meter_event(node, event);
        self.pass_to_checker(node, event);
        match *event {
            Event::Acked { zxid } => {
                let machine = &mut self.servers[node];
                if machine.ledger.durable(&machine.disk.files) < zxid {
                    self.report_durable(node);
                }
            }
            Event::AckedEpoch { .. } | Event::AckedNewLeader { .. } => {
                _ = self.report_durable(node)
            }
            _ => {}
        }
    }

    pub fn report(&mut self, node: Node, event: ServerEvent<'_>) {
        let (id, now) = (self.servers[node].state.id, self.clock_of(node));
        self.observe(Observation::Server { id, clock: now.steady, wall_ms: now.wall_ms, event });
    }

    /// Shows the checker what the files hold, and returns where their history ends.
    pub(super) fn report_durable(&mut self, node: Node) -> Option<Zxid> {
        let audit = self.servers[node].audit();
        let found = audit.as_ref().map_err(String::as_str).map(|audit| check::Disk {
            accepted: audit.accepted,
            current: audit.current,
            last: audit.last,
            damaged: self.servers[node].admits_damage(audit.standing),
        });
        self.report(node, ServerEvent::Durable(found));
        found.ok().map(|disk| disk.last)
    }

    /// Keeps up the world's own picture of the server.
    fn track(&mut self, node: Node, event: &Event<'_>) {
        let machine = &mut self.servers[node];
        let state = &mut machine.state;
        machine.handled +=
            u64::from(matches!(event, Event::Proposed { .. } | Event::Applied { .. }));
        match *event {
            Event::Recovered { accepted, current, applied, logged, .. } => {
                (state.accepted_epoch, state.current_epoch) = (accepted, current);
                (state.applied, state.logged) = (applied, logged);
            }
            Event::Looking { .. } | Event::SteppedDown(_) => {
                state.activity = Activity::Looking;
                state.serving = false;
                self.note_uptime();
            }
            Event::Elected { leader } => {
                let leads = leader == state.id;
                state.activity = if leads { Activity::Leading } else { Activity::Following };
                machine.elected_at = self.agenda.now();
            }
            Event::Established { .. } => {
                state.activity = Activity::Leading;
                self.elections += 1;
            }
            Event::Serving { read_only } => {
                state.serving = !read_only;
                self.note_uptime();
            }
            Event::EpochsStored { accepted, current, standing } => {
                machine.may_have_lost |= standing == Standing::Intact;
                (state.accepted_epoch, state.current_epoch) = (accepted, current);
            }
            Event::Logging { last, file, start, end } => {
                state.logged = last;
                machine.ledger.announce(last, file, start..end);
            }
            Event::Truncated { to } => (state.logged, machine.ledger) = (to, Ledger::default()),
            Event::SyncStarted(SyncKind::Snap) => machine.ledger = Ledger::default(),
            Event::AckedNewLeader { last, .. } => state.logged = state.logged.max(last),
            Event::Applied { zxid, state: tree, .. } | Event::Loaded { zxid, state: tree } => {
                (state.applied, state.state) = (zxid, tree);
                self.digest.words(&[zxid.0 as u64, tree]);
            }
            Event::MembershipActive(membership) => {
                machine.membership_version = membership.version;
                self.memberships.activate(membership);
            }
            Event::MembershipProposed { zxid, membership } => {
                self.note_proposed(Membership { version: zxid, ..membership.clone() });
            }
            _ => {}
        }
    }

    fn pass_to_checker(&mut self, node: Node, event: &Event<'_>) {
        let event = match *event {
            Event::Recovered { accepted, current, logged, standing, .. } => {
                let damaged = self.servers[node].admits_damage(standing);
                ServerEvent::Recovered(check::Disk { accepted, current, last: logged, damaged })
            }
            Event::Elected { leader } => ServerEvent::Elected { leader },
            Event::EpochChosen { epoch, accepted } => ServerEvent::EpochChosen { epoch, accepted },
            Event::Discovered { epoch, quorum } => ServerEvent::Discovered { epoch, quorum },
            Event::Established { epoch, last, quorum } => {
                ServerEvent::Established { epoch, last, quorum }
            }
            Event::SteppedDown(why) => ServerEvent::SteppedDown(step_down(why)),
            Event::EpochsStored { accepted, current, .. } => {
                ServerEvent::EpochsStored { accepted, current }
            }
            Event::AckedEpoch { epoch } => ServerEvent::AckedEpoch { epoch },
            Event::SyncStarted(SyncKind::Snap) => ServerEvent::SnapStarted,
            Event::Truncated { to } => ServerEvent::Truncated { to },
            Event::AckedNewLeader { epoch, last } => ServerEvent::AckedNewLeader { epoch, last },
            Event::Acked { zxid } => ServerEvent::Acked { zxid },
            Event::Proposed { zxid, body, cause: why } => {
                ServerEvent::Proposed { zxid, body, cause: &cause(why) }
            }
            Event::MembershipProposed { zxid, membership } => {
                ServerEvent::MembershipProposed(&members(zxid, membership))
            }
            Event::Committed { zxid, quorum } => ServerEvent::Committed { zxid, quorum },
            Event::Applied { zxid, body, state } => ServerEvent::Applied { zxid, body, state },
            Event::Loaded { zxid, state } => ServerEvent::Loaded { zxid, state },
            Event::MembershipActive(membership) => {
                ServerEvent::MembershipActive(&members(membership.version, membership))
            }
            Event::Serving { read_only } => ServerEvent::Serving { read_only },
            Event::SessionHeard { session, timeout_ms } => {
                ServerEvent::SessionHeard { session, timeout_ms }
            }
            Event::Looking { .. }
            | Event::SyncStarted(_)
            | Event::Logging { .. }
            | Event::SnapshotStarted { .. }
            | Event::SnapshotStored { .. } => return,
        };
        self.report(node, event);
    }
}

fn step_down(why: StepDown) -> check::StepDown {
    match why {
        StepDown::InitTimeout => check::StepDown::InitTimeout,
        StepDown::LostQuorum | StepDown::LostLeader => check::StepDown::LostPeers,
        StepDown::Outranked => check::StepDown::Outranked,
        StepDown::DiskFailed => check::StepDown::DiskFailed,
        StepDown::ZxidsExhausted | StepDown::Reconfigured | StepDown::Shutdown => {
            check::StepDown::Planned
        }
    }
}

fn cause(cause: Cause<'_>) -> check::Cause {
    match cause {
        Cause::OpenSession { session, timeout_ms } => {
            check::Cause::OpenSession { session, timeout_ms }
        }
        Cause::RenewSession { session, timeout_ms } => {
            check::Cause::RenewSession { session, timeout_ms }
        }
        Cause::Request { session, xid, refused } => {
            check::Cause::Request { session, xid, refused: refused.and_then(ErrorCode::from_repr) }
        }
        Cause::ExpireSession { session } => check::Cause::ExpireSession { session },
        Cause::Reap { path } => check::Cause::Reap { path: path.into() },
        Cause::FirstMembership => check::Cause::FirstMembership,
    }
}

fn members(version: Zxid, membership: &Membership) -> check::Membership {
    check::Membership {
        version,
        voters: membership.voters().map(|id| (id, membership.weight(id))).collect(),
        observers: observers(membership),
        groups: membership.groups.values().cloned().collect(),
    }
}

fn observers(membership: &Membership) -> Vec<u64> {
    membership.members.keys().copied().filter(|&id| !membership.is_voter(id)).collect()
}

fn sorted(ids: &[u64]) -> Vec<u64> {
    let mut ids = ids.to_vec();
    ids.sort_unstable();
    ids
}

fn write_step(event: &Event<'_>) -> Option<Happening> {
    Some(Happening::Write(match *event {
        Event::Proposed { zxid, body, .. } => {
            WriteStep::Proposed { zxid, text: inspect::transaction(body) }
        }
        Event::Logging { last, .. } => WriteStep::Logging { last },
        Event::Acked { zxid } => WriteStep::Acked { last: zxid },
        Event::Committed { zxid, quorum } => {
            WriteStep::Committed { last: zxid, quorum: sorted(quorum) }
        }
        Event::Applied { zxid, .. } => WriteStep::Applied { zxid },
        Event::Loaded { zxid, .. } => WriteStep::Loaded { zxid },
        _ => return None,
    }))
}

fn happening(event: &Event<'_>) -> Option<Happening> {
    Some(match *event {
        Event::Recovered { accepted, current, applied, logged, standing } => {
            let standing = format!("{standing:?}").to_lowercase();
            Happening::Recovered { accepted, current, applied, logged, standing }
        }
        Event::Looking { .. } => Happening::Looking,
        Event::Elected { leader } => Happening::Elected { leader },
        Event::Established { epoch, last, quorum } => {
            Happening::Established { epoch, last, quorum: sorted(quorum) }
        }
        Event::SteppedDown(why) => Happening::SteppedDown { why: why.to_string() },
        Event::EpochsStored { accepted, current, .. } => {
            Happening::EpochsStored { accepted, current }
        }
        Event::SyncStarted(kind) => {
            Happening::SyncStarted { by: format!("{kind:?}").to_uppercase() }
        }
        Event::Truncated { to } => Happening::Truncated { to },
        Event::AckedNewLeader { epoch, last } => Happening::Joined { epoch, last },
        Event::SnapshotStored { zxid } => Happening::SnapshotStored { zxid },
        Event::MembershipActive(membership) if membership.version != Zxid::ZERO => {
            Happening::Membership {
                voters: membership.voters().collect(),
                observers: observers(membership),
            }
        }
        Event::Proposed { zxid, cause: Cause::ExpireSession { session }, .. } => {
            Happening::SessionExpiring { session, zxid }
        }
        Event::Serving { read_only } => Happening::Serving { read_only },
        _ => return None,
    })
}
