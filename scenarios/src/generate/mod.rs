//! Makes the clients' plans for one seed.

mod access;
mod data;
mod dice;
mod nodes;
mod reconfig;
mod schedule;
mod sessions;

use std::time::Duration;

use rand::{Rng, SeedableRng};
use strum::IntoEnumIterator;
use zoosim_wire::{Blob, Request};

use crate::identities::USERS;
use crate::{Action, ClientPlan, Dice, Move, SUPER_LOGIN, Step, WorkloadSpec};
pub use access::RACE_NODE;
use dice::{Choices, Stream};
use nodes::Nodes;
use reconfig::Seats;

/// Moves after which new children go to a fresh folder. Queues only grow, so without this the
/// bytes listed in a run would grow with the square of its length.
const MOVES_PER_FOLDER: usize = 2000;

/// What a workload needs to know of the rest of the plan.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// There is at least one.
    pub voters: Vec<u64>,
    pub observers: Vec<u64>,
    /// Servers that run outside the first membership.
    pub spares: Vec<u64>,
    pub tick: Duration,
    pub reconfig: bool,
    pub read_only_mode: bool,
    pub enforce_quota: bool,
    pub reap_interval: Duration,
    /// When faults strike. Work clusters there, so that they find requests in flight.
    pub fault_times: Vec<Duration>,
}

/// The plans of all clients, numbered from 1. `spec` must be valid.
pub fn generate(
    spec: &WorkloadSpec,
    facts: &Facts,
    duration: Duration,
    rng: &mut impl Rng,
) -> Vec<ClientPlan> {
    let mut dice = Stream::seed_from_u64(rng.next_u64());
    let mix = Mix::new(spec, facts, &mut dice);
    let ops = spec.ops.draw(&mut dice) as usize;
    let times = schedule::times(ops, duration, facts, &mut dice);
    let mut script = Script::new(spec, facts, &mix, dice);

    // Uneven shares give some runs one busy client beside quiet ones, and one that hops a lot.
    let count = script.clients.len();
    if count == 0 {
        return Vec::new();
    }
    let skews: &[u32] = if spec.swarm { &[1, 1, 2, 4] } else { &[1] };
    let shares: Vec<_> = (0..count).map(|client| (client, script.dice.pick(skews))).collect();
    let restless = (spec.swarm && mix.has(Move::Hop) && script.dice.percent(30))
        .then(|| script.dice.index(count));

    script.plant();
    let mut folders = script.plant_folders(ops.saturating_sub(1) / MOVES_PER_FOLDER).into_iter();
    for (made, at) in times.into_iter().enumerate() {
        if made > 0 && made.is_multiple_of(MOVES_PER_FOLDER) {
            script.nodes.folder = folders.next();
        }
        script.at = at;
        script.client = *script.dice.weighted(&shares).expect("there is a client");
        let hops = restless == Some(script.client) && script.dice.percent(30);
        let next = if hops { Move::Hop } else { mix.pick(&mut script.dice) };
        script.play(next);
    }
    script.clients.into_iter().filter(|client| !client.steps.is_empty()).collect()
}

/// The moves that this seed makes, and how often.
struct Mix(Vec<(Move, u32)>);

impl Mix {
    fn new(spec: &WorkloadSpec, facts: &Facts, dice: &mut Stream) -> Mix {
        let weight = |kind: Move| match kind {
            Move::Reconfig if !facts.reconfig => 0,
            _ if spec.mix.is_empty() => kind.usual_weight(),
            _ => spec.mix.get(&kind).copied().unwrap_or(0),
        };
        let mut weights: Vec<(Move, u32)> = Move::iter()
            .map(|kind| (kind, weight(kind)))
            .filter(|&(_, weight)| weight > 0)
            .collect();
        if spec.swarm && !weights.is_empty() {
            let (share, spared) = (dice.pick(&[30, 50, 70, 100]), dice.pick(&weights).0);
            weights.retain_mut(|(kind, weight)| {
                *weight = weight.saturating_mul(dice.pick(&[1, 2, 2, 4, 8]));
                // An ensemble that was set up for a feature gets to use it.
                let wanted = *kind == Move::Reconfig || *kind == Move::Quota && facts.enforce_quota;
                wanted || *kind == spared || dice.percent(share)
            });
        }
        if weights.is_empty() {
            weights.push((Move::Set, 1));
        }
        Mix(weights)
    }

    fn has(&self, kind: Move) -> bool {
        self.0.iter().any(|&(used, _)| used == kind)
    }

    fn pick(&self, dice: &mut Stream) -> Move {
        *dice.weighted(&self.0).expect("some move has weight")
    }
}

/// The plans as they grow. Moves are added in the order of their times.
struct Script<'a> {
    facts: &'a Facts,
    mix: &'a Mix,
    dice: Stream,
    nodes: Nodes,
    seats: Seats,
    servers: Vec<u64>,
    clients: Vec<ClientPlan>,
    /// Whose move it is, and when.
    client: usize,
    at: Duration,
    values: u32,
    value_size: u16,
    /// The percentage of writes whose values are filled up to `value_size`.
    padded: u64,
}

impl<'a> Script<'a> {
    fn new(spec: &WorkloadSpec, facts: &'a Facts, mix: &'a Mix, mut dice: Stream) -> Self {
        let servers = [&facts.voters[..], &facts.observers, &facts.spares].concat();
        let clients = (1..=spec.clients.draw(&mut dice)).map(|id| {
            let users = USERS.iter().filter(|_| mix.has(Move::Acl) && dice.percent(50));
            let mut logins: Vec<String> = users.map(|&(login, _)| login.into()).collect();
            if id == 1 && mix.has(Move::Reconfig) {
                logins.push(SUPER_LOGIN.into());
            }
            ClientPlan {
                id,
                server: dice.pick(&servers),
                timeout: facts.tick * spec.timeout_ticks.draw(&mut dice),
                window: spec.window.draw(&mut dice) as usize,
                read_only: facts.read_only_mode && dice.percent(50),
                logins,
                steps: Vec::new(),
            }
        });
        Script {
            facts,
            mix,
            clients: clients.collect(),
            nodes: Nodes::new(spec.paths.draw(&mut dice) as usize, &mut dice),
            seats: Seats::new(facts),
            servers,
            client: 0,
            at: Duration::ZERO,
            values: 0,
            value_size: spec.value_size.draw(&mut dice) as u16,
            padded: if spec.swarm { dice.pick(&[0, 5, 30, 100]) } else { 100 },
            dice,
        }
    }

    fn play(&mut self, kind: Move) {
        match kind {
            Move::Create => self.send_with(Self::create),
            Move::Delete => self.send_with(Self::delete),
            Move::Set => self.send_with(Self::set),
            Move::Cas => self.cas(),
            Move::Get => self.send_with(|script| script.get(false)),
            Move::Exists => self.send_with(|script| script.exists(false)),
            Move::Children => self.send_with(|script| script.children(false)),
            Move::Sequential => self.send_with(Self::enqueue_or_dequeue),
            Move::Ephemeral => self.send_with(Self::ephemeral),
            Move::Multi => self.send_with(Self::multi),
            Move::FailingMulti => self.failing_multi(),
            Move::Pipeline => self.pipeline(),
            Move::SyncRead => self.sync_read(),
            Move::Watch => self.send_with(|script| script.read(true)),
            Move::PersistentWatch => self.send_with(Self::add_watch),
            Move::RemoveWatch => self.send_with(Self::remove_watch),
            Move::Hop => self.hop(),
            Move::Close => self.close(),
            Move::Abandon => self.abandon(),
            Move::Silence => self.silence(),
            Move::Container => self.container(),
            Move::Ttl => self.ttl(),
            Move::Acl => self.change_access(),
            Move::AclRace => self.race_acl(),
            Move::MultiRead => self.send_with(Self::multi_read),
            Move::Inspect => self.send_with(Self::inspect),
            Move::Quota => self.quota(),
            Move::Invalid => self.send_with(Self::invalid),
            Move::Reconfig => self.reconfig(),
        }
    }

    fn push(&mut self, action: Action) -> &mut Step {
        let has_data = matches!(
            action.request(),
            Some(Request::Create(_) | Request::SetData { .. } | Request::Multi { .. })
        );
        let mut step = Step::new(self.at, action);
        if has_data && self.dice.percent(self.padded) {
            step.pad = self.value_size;
        }
        let steps = &mut self.clients[self.client].steps;
        // Only a close's own move goes behind it. Later ones wait for the next session.
        step.wait = steps.iter().rev().take(3).any(|earlier| {
            earlier.at < step.at && earlier.action.request() == Some(&Request::CloseSession)
        });
        steps.push_mut(step)
    }

    fn send(&mut self, request: Request) -> &mut Step {
        self.push(Action::Send(request))
    }

    fn send_with(&mut self, make: impl FnOnce(&mut Self) -> Request) {
        let request = make(self);
        self.send(request);
    }

    /// Data that no other write of the run has.
    fn value(&mut self) -> Blob {
        self.values += 1;
        format!("v{}", self.values).into()
    }
}
