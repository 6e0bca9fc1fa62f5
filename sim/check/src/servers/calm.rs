//! What an ensemble owes while no fault is in force: L1, L2, and L6 as far as it is about leaders.
//!
//! After a fault heals, the ensemble has `Timing::settle_time` to *settle*: every member serves
//! under one leader and has caught up. It is *steady* once, besides, the timers that the fault
//! started have run out. Only then is every lost connection, role or session a violation.

use std::ops::Range;
use std::time::Duration;

use super::{At, Ledger, Quorums, Roles};
use crate::Property::*;
use crate::{ServerEvent, ServerId, StepDown, Timing, Violation};

impl Timing {
    /// How long an ensemble may take to settle after the last fault has healed: several rounds of
    /// timeouts, each with an election and a sync.
    pub fn settle_time(&self) -> Duration {
        4 * self.aftershock() + Duration::from_secs(10) + 1000 * self.lag
    }

    /// How long a fault may go on costing roles after it has healed.
    fn aftershock(&self) -> Duration {
        self.tick * (self.init_limit + self.sync_limit + 2)
    }
}

pub struct Calm {
    timing: Timing,
    /// When the ensemble was last disturbed, or `None` while a fault is in force.
    since: Option<Duration>,
    /// When the last disturbance can do no more harm.
    harmless: Duration,
    settled: Option<Duration>,
    /// How many deliveries every member must reach, and since when.
    goal: Option<(usize, Duration)>,
    /// A leader whose quorum formed in this calm, so that nothing stands in its way.
    unhindered: Option<ServerId>,
    steady_periods: Vec<Range<Duration>>,
}

impl Calm {
    pub fn new(timing: Timing) -> Calm {
        Calm {
            timing,
            since: Some(Duration::ZERO),
            harmless: Duration::ZERO,
            settled: None,
            goal: None,
            unhindered: None,
            steady_periods: Vec::new(),
        }
    }

    pub fn since(&self) -> Option<Duration> {
        self.since
    }

    pub fn is_settled(&self) -> bool {
        self.settled.is_some()
    }

    pub fn steady_since(&self, time: Duration) -> Option<Duration> {
        self.settled.map(|settled| settled.max(self.harmless)).filter(|&since| since <= time)
    }

    pub fn fault(&mut self, time: Duration) {
        self.unsettle(time);
        (self.since, self.unhindered) = (None, None);
    }

    pub fn heal(&mut self, time: Duration) {
        if self.since.is_none() {
            (self.since, self.harmless) = (Some(time), time + self.timing.aftershock());
        }
    }

    fn unsettle(&mut self, time: Duration) {
        if let Some(since) = self.steady_since(time) {
            self.steady_periods.push(since..time);
        }
        (self.settled, self.goal) = (None, None);
    }

    /// Something legal happened that costs as much as a brief fault.
    fn disturb(&mut self, time: Duration) {
        if self.since.is_some() {
            self.fault(time);
            self.heal(time);
        }
    }

    pub fn finish(mut self, time: Duration) -> (Timing, Vec<Range<Duration>>) {
        self.unsettle(time);
        (self.timing, self.steady_periods)
    }

    /// `roles` are as they were before the event.
    pub fn observe(
        &mut self,
        at: At,
        event: ServerEvent,
        roles: &Roles,
        quorums: &Quorums,
        ledger: &Ledger,
    ) -> Result<(), Violation> {
        let Some(since) = self.since else { return Ok(()) };
        match event {
            ServerEvent::Polled { .. } => self.check(at.time, roles, quorums, ledger)?,
            ServerEvent::Stopped => return at.broke(L2, "stopped with no fault in force".into()),
            ServerEvent::SteppedDown(StepDown::Planned) => self.disturb(at.time),
            // The first membership only puts on record what the files already say.
            ServerEvent::MembershipProposed(_) if ledger.delivered() > 0 => self.disturb(at.time),
            ServerEvent::Discovered { quorum, .. } => {
                let half_init = self.timing.tick * self.timing.init_limit / 2;
                let fresh = |id: &ServerId| {
                    let elected = roles.servers.get(id).and_then(|role| role.elected);
                    elected.is_some_and(|(leader, time)| {
                        leader == at.server && time > since && at.time < time + half_init
                    })
                };
                self.unhindered = quorum.iter().all(fresh).then_some(at.server);
            }
            // Messages that a fault delayed may still cost it its role, until it is steady.
            ServerEvent::Established { .. } => _ = self.unhindered.take_if(|id| *id == at.server),
            ServerEvent::SteppedDown(reason) => {
                self.step_down(at, reason, since, roles, quorums)?
            }
            _ => {}
        }
        Ok(())
    }

    fn step_down(
        &mut self,
        at: At,
        reason: StepDown,
        since: Duration,
        roles: &Roles,
        quorums: &Quorums,
    ) -> Result<(), Violation> {
        let steady = self.steady_since(at.time).is_some();
        let unhindered = self.unhindered.take_if(|leader| *leader == at.server).is_some();
        let timed_out = matches!(reason, StepDown::InitTimeout | StepDown::LostPeers);
        if (unhindered && timed_out) || (steady && roles.leaders().any(|id| id == at.server)) {
            let why = match reason {
                StepDown::InitTimeout => "its followers did not sync in time",
                StepDown::LostPeers => "it lost its quorum",
                StepDown::Outranked => "another server outranked it",
                StepDown::DiskFailed => "its disk failed",
                StepDown::Planned => "it planned to",
            };
            let calm = at.time - since;
            return at
                .broke(L6, format!("gave up leading as {why}, after {calm:?} without a fault"));
        }
        if !quorums.is_member(at.server) {
            // Its clients are cut off, but nothing is owed to them.
        } else if steady {
            self.disturb(at.time);
        } else {
            self.unsettle(at.time);
        }
        Ok(())
    }

    pub fn check(
        &mut self,
        time: Duration,
        roles: &Roles,
        quorums: &Quorums,
        ledger: &Ledger,
    ) -> Result<(), Violation> {
        let Some(since) = self.since else { return Ok(()) };
        let limit = self.timing.settle_time();
        let waiting_since = match self.goal {
            Some((_, set)) if self.is_settled() && time < set + self.timing.tick => return Ok(()),
            Some((_, set)) if self.is_settled() => set,
            _ => since,
        };
        let late = |property, what: String| match time > waiting_since + limit {
            true => {
                let message = format!("{what}, after {limit:?} without a fault.");
                Err(Violation::new(property, time, message))
            }
            false => Ok(()),
        };
        let members = || roles.servers.iter().filter(|(id, _)| quorums.is_member(**id));
        let following = |&leader: &ServerId| members().filter(|m| m.1.serves_under(leader)).count();
        let Some(leader) = roles.leaders().max_by_key(following) else {
            return late(L1, "No server leads".into());
        };
        if let Some((id, _)) = members().find(|(_, role)| !role.serves_under(leader)) {
            return late(L2, format!("Server {id} has not joined its leader, server {leader}"));
        }
        let (goal, _) = *self.goal.get_or_insert((ledger.delivered(), time));
        if let Some((&id, _)) = members().find(|(id, _)| ledger.position(**id) < goal) {
            let (has, goal) = (ledger.zxid_at(ledger.position(id)), ledger.zxid_at(goal));
            return late(L2, format!("Server {id} is still at {has} and lacks {goal}"));
        }
        self.settled.get_or_insert(time);
        self.goal = Some((ledger.delivered(), time));
        Ok(())
    }
}
