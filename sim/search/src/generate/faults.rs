//! Picks random faults.
//!
//! Bugs in a replicated log mostly need a second fault inside the recovery from a first, and faults
//! at random times almost never land there. So faults come in episodes: one strike at a time or in
//! ordinary work, and more that wait for steps of the recovery when an earlier one begins or ends.

use std::time::Duration;

use zoosim_scenarios::{ClientPlan, Dice, Pick, Ranged};
use zoosim_world::{Fault, FaultKind, Moment, Plan, Seat, Target, Trigger, Who};

use super::Stream;
use crate::scenario::Time;
use crate::scenario::settings::{FaultsSpec, Weights};

/// Of an episode to strike at the founding of the ensemble.
const AT_FOUNDING: f64 = 0.04;
/// What is left of a run after the last episode has begun, as a divisor.
const CODA: u32 = 4;
const SHORTEST_DELAY: Duration = Duration::from_micros(10);

pub fn draw(spec: &FaultsSpec, plan: &Plan, dice: &mut Stream) -> Vec<Fault> {
    let switch_off = spec.switch_off.draw(dice);
    let mut mix = Mix {
        spec,
        plan,
        kinds: skew(&spec.kinds, switch_off, dice),
        targets: skew(&spec.targets, switch_off / 2.0, dice),
        events: skew(&spec.events, switch_off, dice),
        recovery_events: skew(&spec.recovery_events, switch_off, dice),
        at_event: spec.at_event.draw(dice),
        dice,
    };
    let episodes = spec.episodes.draw(mix.dice);
    let mut faults: Vec<_> = (0..episodes).flat_map(|_| mix.episode()).collect();
    faults.retain(|fault| fault.at < plan.duration);
    faults.sort_by_key(|fault| fault.at);
    faults
}

/// Narrows some of the faults on all clients to one, now that the clients are known.
pub fn single_out_clients(faults: &mut [Fault], clients: &[ClientPlan], dice: &mut Stream) {
    for fault in faults.iter_mut().filter(|fault| fault.target == Who::Clients.into()) {
        if !clients.is_empty() && dice.chance(0.6) {
            fault.target = Target::Client { client: dice.one_of(clients).id };
        }
    }
}

/// Swarm testing: a seed that leaves most kinds out reaches states that the full mix drowns.
fn skew<T: Copy>(weights: &Weights<T>, switch_off: f64, dice: &mut Stream) -> Vec<(T, u32)> {
    let mut items: Vec<_> = weights.iter().map(|(&item, &weight)| (item, weight.into())).collect();
    if switch_off > 0.0 {
        let indexed: Vec<_> = items.iter().enumerate().map(|(at, item)| (at, item.1)).collect();
        let kept = dice.weighted(&indexed).copied();
        for (at, (_, weight)) in items.iter_mut().enumerate() {
            let on = kept == Some(at) || !dice.chance(switch_off);
            *weight *= if on { 1 << dice.between(0, 2) } else { 0 };
        }
    }
    items
}

/// What one seed has made of the scenario's weights.
struct Mix<'a> {
    spec: &'a FaultsSpec,
    plan: &'a Plan,
    kinds: Vec<(FaultKind, u32)>,
    targets: Vec<(Who, u32)>,
    events: Vec<(Moment, u32)>,
    recovery_events: Vec<(Moment, u32)>,
    at_event: f64,
    dice: &'a mut Stream,
}

fn choose<T: Copy>(items: &[(T, u32)], dice: &mut Stream) -> T {
    *dice.weighted(items).expect("a scenario with no weight is refused, and `skew` keeps one")
}

impl Mix<'_> {
    fn episode(&mut self) -> Vec<Fault> {
        let founding = self.dice.chance(AT_FOUNDING * self.at_event);
        let latest = self.plan.duration - self.plan.duration / CODA;
        let earliest = latest.min(self.plan.ensemble.tick);
        let mut at = if founding { Duration::ZERO } else { self.evenly(earliest, latest) };
        let mut faults: Vec<Fault> = Vec::new();
        let mut last_strike = 0;
        for _ in 0..self.spec.strikes.draw(self.dice) {
            let recovering = founding || !faults.is_empty();
            let on = self.dice.chance(self.at_event).then(|| self.trigger(recovering));
            if !faults.is_empty() {
                at = self.follow(&faults[last_strike..], on.is_some());
            }
            last_strike = faults.len();
            for _ in 0..self.spec.together.draw(self.dice) {
                faults.push(self.fault(at, on.clone()));
            }
        }
        faults
    }

    /// In whole milliseconds.
    fn evenly(&mut self, from: Duration, to: Duration) -> Duration {
        let length = (to - from).as_millis() as u64;
        from + Duration::from_millis(self.dice.between(0, length))
    }

    /// Recovery runs twice for a fault: without its victim as it begins, and with it as it ends.
    fn follow(&mut self, strike: &[Fault], waits: bool) -> Duration {
        let fault = self.dice.one_of(strike);
        let (begins, ends) = (fault.at, fault.at + fault.lasts.unwrap_or_default());
        match (waits, self.dice.between(0, 2)) {
            (true, 0) => begins,
            (true, _) => ends,
            (false, 0) => self.evenly(begins, ends),
            (false, 1) => ends,
            (false, _) => ends + self.delay(self.plan.ensemble.tick),
        }
    }

    fn delay(&mut self, longest: Duration) -> Duration {
        Duration::draw(SHORTEST_DELAY, longest.max(SHORTEST_DELAY), self.dice)
    }

    fn trigger(&mut self, recovering: bool) -> Trigger {
        let event =
            choose(if recovering { &self.recovery_events } else { &self.events }, self.dice);
        let mut trigger = Trigger::new(event);
        let servers = self.plan.ensemble.servers.len() as u64;
        let times = if is_frequent(event) { 24 } else { times_in_a_recovery(event, servers) };
        if self.dice.chance(0.75) {
            trigger.nth = self.dice.scaled(1, times) as u32;
        }
        if is_frequent(event) && !is_leaders(event) && self.dice.chance(0.5) {
            trigger.from = Some((*self.dice.one_of(&[Who::Leader, Who::Follower])).into());
        }
        // Long enough for the round trips and syncs of one step of the protocol.
        let (network, disk) = (&self.plan.network, &self.plan.disk);
        let step = 4 * (network.latency + network.spread + disk.sync_latency);
        match self.dice.between(0, 9) {
            0..=4 => {}
            5 => trigger.effects = Some(self.dice.between(0, 3) as u32),
            _ => trigger.delay = self.delay(step),
        }
        trigger
    }

    fn fault(&mut self, at: Duration, on: Option<Trigger>) -> Fault {
        let (spec, kind) = (self.spec, choose(&self.kinds, self.dice));
        let who = self.target(kind, on.is_some());
        let mut fault = Fault { at, on, peer: self.peer(kind, who), ..Fault::new(kind, who) };
        if who == Who::Actor && !self.plan.actors().is_empty() {
            // By its id, so that shrinking can drop the other actors.
            fault.target = Target::Client { client: self.dice.one_of(self.plan.actors()).id };
        } else if !matches!(
            who,
            Who::Leader | Who::Trigger | Who::Others | Who::All | Who::Followers | Who::Actors
        ) {
            fault.pick = self.dice.between(0, self.plan.ensemble.servers.len() as u64 - 1) as u32;
        }
        fault.lasts =
            (!kind.is_instant() && kind != FaultKind::Expire).then(|| self.time(&spec.lasts));
        fault.by = match kind {
            FaultKind::Flap => self.time(&spec.flap),
            FaultKind::ClockAhead | FaultKind::ClockBehind => self.time(&spec.clock_jump),
            _ if kind.has_size() => self.time(&spec.slowdown),
            _ => Duration::ZERO,
        };
        fault
    }

    fn time(&mut self, pick: &Pick<Time>) -> Duration {
        Time::draw(pick, self.plan.ensemble.tick, self.dice)
    }

    /// Where the chosen target cannot be struck, any server stands in.
    fn target(&mut self, kind: FaultKind, triggered: bool) -> Who {
        let servers = &self.plan.ensemble.servers;
        let who = choose(&self.targets, self.dice);
        let possible = match who {
            Who::Actor | Who::Actors => kind.strikes_actors() && self.plan.application.is_some(),
            _ if kind == FaultKind::Expire => return Who::Actor,
            Who::Trigger | Who::Others => triggered,
            Who::Observer => servers.iter().any(|server| server.seat != Seat::Voter),
            Who::Follower | Who::Followers | Who::Minority => servers.len() > 1,
            Who::Clients => kind.strikes_clients(),
            Who::Leader | Who::LeaderSide | Who::Any | Who::All => true,
        };
        if possible { who } else { Who::Any }
    }

    /// With none, a network fault is between its target and all other servers.
    fn peer(&mut self, kind: FaultKind, target: Who) -> Option<Target> {
        let peers: &[_] = match target {
            _ if !kind.is_network() || kind == FaultKind::Bridge => return None,
            Who::Actor | Who::Actors => return None,
            Who::Clients => &[(None, 2), (Some(Who::Any), 2), (Some(Who::Leader), 1)],
            _ if self.plan.ensemble.servers.len() == 1 => &[(Some(Who::Clients), 1)],
            Who::Leader => &[
                (None, 8),
                (Some(Who::Follower), 2),
                (Some(Who::Followers), 2),
                (Some(Who::Clients), 1),
            ],
            _ => &[(None, 8), (Some(Who::Leader), 3), (Some(Who::Clients), 1)],
        };
        choose(peers, self.dice).map(Target::from)
    }
}

/// Whether it comes with each transaction, rather than a few times in each recovery.
fn is_frequent(event: Moment) -> bool {
    use Moment::*;
    let of_disk = matches!(event, DiskStep | LogWritten | LogSynced | SnapshotWritten);
    of_disk || is_leaders(event) || matches!(event, Acked | Logging | Applied)
}

fn is_leaders(event: Moment) -> bool {
    matches!(event, Moment::Proposed | Moment::Committed | Moment::SessionHeard)
}

/// About how often it comes, so that a fault can wait for the last time as well as for the first.
fn times_in_a_recovery(event: Moment, servers: u64) -> u64 {
    use Moment::*;
    match event {
        // Each server stores the accepted epoch, and then the current one.
        EpochsStored | ManifestWritten | ManifestSynced | FileRenamed | FolderSynced => 2 * servers,
        Looking | Elected | Serving | FileRead => servers,
        _ => 2,
    }
}
