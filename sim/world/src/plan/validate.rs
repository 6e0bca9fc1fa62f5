//! Refuses a plan that cannot mean what its author wanted.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use zoosim_app::Role;
use zoosim_scenarios::Action;
use zoosim_wire::Request;

use super::{ApplicationPlan, Ensemble, Fault, FaultKind, Plan, Seat, Target, Who};

const MICRO: Duration = Duration::from_micros(1);
const MILLI: Duration = Duration::from_millis(1);
const MINUTE: Duration = Duration::from_secs(60);
/// Keeps every sum of times far inside 64 bits of nanoseconds.
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const MOST_CLIENTS: usize = 50_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct PlanError {
    /// The key, such as `faults[2].target`, with lists counted from 0.
    pub place: String,
    pub problem: String,
}

type Checked = Result<(), PlanError>;

fn require(holds: bool, place: impl Display, problem: impl Display) -> Checked {
    if holds {
        return Ok(());
    }
    Err(PlanError { place: place.to_string(), problem: problem.to_string() })
}

fn within<T: PartialOrd + std::fmt::Debug>(
    value: T,
    range: RangeInclusive<T>,
    place: impl Display,
) -> Checked {
    let (least, most) = (range.start(), range.end());
    require(
        range.contains(&value),
        place,
        format_args!("{value:?} is not from {least:?} to {most:?}"),
    )
}

fn under(parent: impl Display) -> impl FnOnce(PlanError) -> PlanError {
    move |error| PlanError { place: format!("{parent}.{}", error.place), ..error }
}

impl Plan {
    pub fn validate(&self) -> Checked {
        within(self.duration, Duration::ZERO..=YEAR, "duration")?;
        self.ensemble.validate().map_err(under("ensemble"))?;
        within(self.network.latency, MICRO..=MINUTE, "network.latency")?;
        within(self.network.spread, Duration::ZERO..=MINUTE, "network.spread")?;
        within(self.network.jitter, Duration::ZERO..=MINUTE, "network.jitter")?;
        within(self.network.fragmentation, 0.0..=1.0, "network.fragmentation")?;
        within(self.network.buffer, 1..=1 << 30, "network.buffer")?;
        within(self.network.regions, 1..=255, "network.regions")?;
        within(self.network.region_rtt, Duration::ZERO..=MINUTE, "network.region_rtt")?;
        within(self.disk.latency, MICRO..=MINUTE, "disk.latency")?;
        within(self.disk.sync_latency, MICRO..=MINUTE, "disk.sync_latency")?;
        for (point, &chance) in &self.buggify {
            within(chance, 0.0..=1.0, format_args!("buggify.{}", point.id()))?;
        }
        within(self.clients.len(), 0..=MOST_CLIENTS, "clients")?;
        let mut ids = BTreeSet::new();
        for (index, client) in self.clients.iter().enumerate() {
            let place = format_args!("clients[{index}].id");
            within(client.id, 0..=crate::FIRST_PROBE - 1, place)?;
            require(ids.insert(client.id), place, "another client has this id")?;
            for (number, step) in client.steps.iter().enumerate() {
                self.validate_action(&step.action)
                    .map_err(under(format_args!("clients[{index}].steps[{number}]")))?;
            }
        }
        if let Some(application) = &self.application {
            application.validate(ids).map_err(under("application"))?;
        }
        for (index, fault) in self.faults.iter().enumerate() {
            self.validate_fault(fault).map_err(under(format_args!("faults[{index}]")))?;
        }
        Ok(())
    }

    /// Either of these would be taken for a fault of the servers.
    fn validate_action(&self, action: &Action) -> Checked {
        if let Action::Hop { linger, .. } = *action {
            within(linger, Duration::ZERO..=self.ensemble.max_session_timeout(), "hop.linger")?;
        }
        let is_feed = matches!(action.request(), Some(Request::Feed { .. }));
        require(!is_feed, "send", "only an application's actors can read the feed")
    }

    fn validate_fault(&self, fault: &Fault) -> Checked {
        let kind = fault.kind;
        within(fault.at, Duration::ZERO..=YEAR, "at")?;
        within(fault.lasts.unwrap_or_default(), Duration::ZERO..=YEAR, "for")?;
        within(fault.by, Duration::ZERO..=YEAR, "by")?;
        if kind.has_size() {
            let least = if kind == FaultKind::Flap { MILLI } else { MICRO };
            require(fault.by >= least, "by", format_args!("{kind} needs at least {least:?}"))?;
        } else {
            require(fault.by.is_zero(), "by", format_args!("{kind} has no size"))?;
        }
        let lasts_rightly = fault.lasts.is_none() || !kind.is_instant();
        require(lasts_rightly, "for", format_args!("{kind} is over at once"))?;
        let at_actors = self.names_actors(&fault.target);
        let is_aimed = kind != FaultKind::Expire || at_actors;
        require(is_aimed, "target", "only an application's actors can be expired")?;
        let strikes_clients =
            if at_actors { kind.strikes_actors() } else { kind.strikes_clients() };
        self.validate_target(&fault.target, fault, strikes_clients, "target")?;
        if let Some(peer) = &fault.peer {
            require(kind.is_network(), "peer", format_args!("{kind} is not a network fault"))?;
            self.validate_target(peer, fault, true, "peer")?;
        }
        if let Some(on) = &fault.on {
            require(on.nth > 0, "on.nth", "events are counted from 1")?;
            within(on.delay, Duration::ZERO..=YEAR, "on.delay")?;
            let is_clear = on.delay.is_zero() || on.effects.is_none();
            require(is_clear, "on.effects", "give either `delay` or `effects`")?;
            if let Some(from) = &on.from {
                let circular = matches!(from, Target::Role(Who::Trigger | Who::Others));
                require(!circular, "on.from", "nobody has set off the trigger yet")?;
                self.validate_target(from, fault, false, "on.from")?;
            }
        }
        Ok(())
    }

    fn names_actors(&self, target: &Target) -> bool {
        match target {
            Target::Client { client } => self.actors().iter().any(|actor| actor.id == *client),
            _ => matches!(target, Target::Role(Who::Actor | Who::Actors)),
        }
    }

    fn validate_target(&self, target: &Target, fault: &Fault, clients: bool, key: &str) -> Checked {
        for id in target.servers() {
            let exists = self.ensemble.servers.iter().any(|server| server.id == *id);
            require(exists, key, format_args!("there is no server {id}"))?;
        }
        match target {
            Target::Client { client } if !self.has_client(*client) => {
                require(false, key, format_args!("there is no client {client}"))
            }
            Target::Servers(ids) => require(!ids.is_empty(), key, "the list is empty"),
            Target::Role(who @ (Who::Trigger | Who::Others)) => {
                require(fault.on.is_some(), key, format_args!("\"{who}\" needs a trigger in `on`"))
            }
            Target::Role(Who::Clients | Who::Actor | Who::Actors) | Target::Client { .. }
                if !clients =>
            {
                require(false, key, "only servers can be named here")
            }
            Target::Server(_) | Target::Role(_) | Target::Client { .. } => Ok(()),
        }
    }
}

impl ApplicationPlan {
    /// `ids` are those of the other clients.
    fn validate(&self, mut ids: BTreeSet<u32>) -> Checked {
        let roles = self.code.as_ref().map(|code| code.roles());
        require(roles.is_some(), "name", format_args!("there is no application {:?}", self.name))?;
        let roles = roles.unwrap_or_default();
        within(self.actors.len(), 0..=Self::MOST_ACTORS, "actors")?;
        for (index, actor) in self.actors.iter().enumerate() {
            let mut check = || {
                within(actor.id, 0..=crate::FIRST_PROBE - 1, "id")?;
                require(ids.insert(actor.id), "id", "another client has this id")?;
                let is_known = roles.iter().any(|role| role.name == actor.role);
                require(is_known, "role", format_args!("there is no role {:?}", actor.role))
            };
            check().map_err(under(format_args!("actors[{index}]")))?;
        }
        roles.iter().try_for_each(|Role { name, count, .. }| {
            let found = self.actors.iter().filter(|actor| actor.role == *name).count();
            let problem = format_args!("expected {count:?} with the role {name:?}, found {found}");
            require(count.contains(&found), "actors", problem)
        })
    }
}

impl Ensemble {
    fn validate(&self) -> Checked {
        within(self.tick, MILLI..=10 * MINUTE, "tick")?;
        within(self.init_limit, 1..=1000, "init_limit")?;
        within(self.sync_limit, 1..=1000, "sync_limit")?;
        within(self.reap_interval, MILLI..=YEAR, "reap_interval")?;
        within(self.batch_time, MICRO..=MINUTE, "batch_time")?;
        within(self.write_time, Duration::ZERO..=100 * MICRO, "write_time")?;
        let limits = &self.limits;
        // Recovery reads a whole log file.
        within(limits.log_size, 1..=1 << 30, "limits.log_size")?;
        // With less, no session could open, write and close.
        within(limits.max_request, 1024..=1 << 30, "limits.max_request")?;
        within(limits.epoch_length, 4..=u32::MAX, "limits.epoch_length")?;
        for (key, value) in [
            ("outstanding_requests", limits.outstanding_requests as u64),
            ("client_backlog", limits.client_backlog as u64),
            ("follower_backlog", limits.follower_backlog as u64),
            ("snap_count", limits.snap_count),
            ("snap_bytes", limits.snap_bytes),
            ("snapshot_slice", limits.snapshot_slice as u64),
            ("snapshots_kept", limits.snapshots_kept as u64),
        ] {
            require(value > 0, format_args!("limits.{key}"), "must be at least 1")?;
        }

        let grouped = self.servers.iter().any(|server| server.group.is_some());
        let mut ids = BTreeSet::new();
        for (index, server) in self.servers.iter().enumerate() {
            let mut check = || {
                within(server.id, 1..=255, "id")?;
                require(ids.insert(server.id), "id", "another server has this id")?;
                within(server.start, Duration::ZERO..=YEAR, "start")?;
                within(server.drift_ppm, -200_000..=200_000, "drift_ppm")?;
                within(server.distance, Duration::ZERO..=MINUTE, "distance")?;
                let fits = server.group.is_some() == (grouped && server.seat == Seat::Voter);
                require(fits, "group", "groups hold all of the voters and nobody else")?;
                let weighed = server.weight.is_none() || server.group.is_some();
                require(weighed, "weight", "a weight counts only in a group")?;
                let joinable = server.seat != Seat::Spare || self.reconfig;
                require(joinable, "seat", "a spare needs `reconfig = true`")
            };
            check().map_err(under(format_args!("servers[{index}]")))?;
        }
        let can_elect = self.first_membership().is_quorum(|_| true);
        require(can_elect, "servers", "there is no voter with any weight")?;
        let alone = !self.standalone || (self.servers.len() == 1 && !self.reconfig);
        require(alone, "standalone", "needs exactly one server, and no reconfig")
    }
}
