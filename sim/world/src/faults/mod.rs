//! Each fault of a plan waits, strikes, lasts and is lifted.

mod aim;
mod fairness;
mod inflict;
mod trigger;

use std::time::Duration;

pub use fairness::Memberships;
pub use trigger::{disk_moment, moments};

use crate::agenda::{Agenda, Due, Node};
use crate::clock::{Nanos, nanos};
use crate::plan::{FaultKind, Moment, Plan};
use crate::story::{Beat, Happening};
use crate::world::World;

enum Stage {
    Waiting { trigger: Option<Node> },
    InForce { targets: Vec<Node>, peers: Vec<Node> },
    Over,
}

struct FaultState {
    stage: Stage,
    /// How often its trigger's event has come.
    seen: u32,
    began: Option<Nanos>,
}

pub struct Faults {
    states: Vec<FaultState>,
    /// For each `Moment`, the faults that are counting it.
    armed: Vec<Vec<usize>>,
    /// Triggered with no delay, in the batch or disk step that is under way.
    imminent: Vec<usize>,
    /// Servers that were down when the faults ended, once for each fault that held them.
    pub still_down: Vec<Node>,
}

impl Faults {
    pub fn new(plan: &Plan, agenda: &mut Agenda) -> Faults {
        let mut armed = vec![Vec::new(); Moment::ALL.len()];
        for (index, fault) in plan.faults.iter().enumerate() {
            match &fault.on {
                // `reach` goes through these from the back.
                Some(trigger) => armed[trigger.event as usize].insert(0, index),
                None => agenda.at(nanos(fault.at), Due::Strike(index as u32)),
            }
        }
        let waiting =
            |_| FaultState { stage: Stage::Waiting { trigger: None }, seen: 0, began: None };
        Faults {
            states: plan.faults.iter().map(waiting).collect(),
            armed,
            imminent: Vec::new(),
            still_down: Vec::new(),
        }
    }

    pub fn any_in_force(&self) -> bool {
        self.states.iter().any(|state| matches!(state.stage, Stage::InForce { .. }))
    }
}

impl World {
    pub fn strike(&mut self, index: usize) {
        let plan = self.plan.clone();
        let (fault, now) = (&plan.faults[index], self.agenda.now());
        let Stage::Waiting { trigger } = self.faults.states[index].stage else { return };

        let mut targets = self.aim(&fault.target, fault.pick, trigger);
        let mut peers = match &fault.peer {
            Some(peer) => self.aim(peer, fault.pick, trigger),
            None if fault.kind.is_network() => (0..self.servers.len()).collect(),
            None => Vec::new(),
        };
        if targets.is_empty() || (fault.kind.is_network() && peers.is_empty()) {
            // A trigger's moment has passed, but a role may yet be filled.
            if trigger.is_none() {
                self.agenda.at(now + nanos(plan.ensemble.tick) / 4, Due::Strike(index as u32));
            }
            return;
        }
        // Where all are named on both sides, each is parted from each.
        if peers.iter().any(|peer| !targets.contains(peer)) {
            peers.retain(|peer| !targets.contains(peer));
        }

        let healing = nanos(plan.duration);
        let ends = fault.lasts.map_or(healing, |lasts| healing.min(now + nanos(lasts)));
        let story_so_far = self.story.len();
        self.unsettle();
        self.inflict(index, &mut targets, &peers, ends);
        if targets.is_empty() {
            self.faults.states[index].stage = Stage::Over;
            return self.settle();
        }
        self.digest.words(&[now, fault.kind as u64, targets[0] as u64]);
        let kind = fault.kind;
        if self.options.story {
            let parties =
                |nodes: &[Node]| nodes.iter().filter_map(|&node| self.party(node)).collect();
            let (targets, peers) = (parties(&targets), parties(&peers));
            let what = Happening::FaultBegan { fault: index, kind, targets, peers };
            // Ahead of what it has caused.
            self.story.insert(story_so_far, Beat { at: self.now(), server: None, what });
        }

        let state = &mut self.faults.states[index];
        state.began = Some(now);
        if kind.is_instant() {
            state.stage = Stage::Over;
            return self.settle();
        }
        state.stage = Stage::InForce { targets, peers };
        self.agenda.at(ends, Due::Lift(index as u32));
    }

    pub fn lift(&mut self, index: usize) {
        let stage = std::mem::replace(&mut self.faults.states[index].stage, Stage::Over);
        if let Stage::InForce { targets, .. } = stage {
            let kind = self.plan.faults[index].kind;
            self.tell(None, || Happening::FaultEnded { fault: index, kind });
            self.undo(index, &targets);
            self.settle();
        }
    }

    /// Lifts the faults in force and calls off the rest.
    pub fn lift_all(&mut self) {
        self.faults.armed.iter_mut().for_each(Vec::clear);
        (0..self.faults.states.len()).for_each(|index| self.lift(index));
        self.servers.iter_mut().for_each(|server| server.disk.forgive());
    }

    /// A pause ends with its process.
    pub fn drop_pauses(&mut self, node: Node) {
        for (state, fault) in self.faults.states.iter_mut().zip(&self.plan.faults) {
            if let (Stage::InForce { targets, .. }, FaultKind::Pause) =
                (&mut state.stage, fault.kind)
            {
                targets
                    .extract_if(.., |paused| *paused == node)
                    .for_each(|_| self.agenda.resume(node));
            }
        }
    }

    /// When each fault began, if it had any effect.
    pub fn struck(&self) -> Vec<Option<Duration>> {
        use FaultKind::*;
        let struck = |(index, state): (usize, &FaultState)| {
            let felt = match self.plan.faults[index].kind {
                DiskStall | SlowDisk | DiskError | DiskFull => {
                    self.servers.iter().any(|server| server.disk.felt.contains(&index))
                }
                Partition | OneWayOut | OneWayIn | Bridge | Flap | SlowLink | Refuse => {
                    self.net.links.felt.contains(&index)
                }
                Crash | PowerLoss | Stop | Pause | Wipe | BitRot | Reset | HalfOpen => true,
                ClockAhead | ClockBehind => true,
                Expire => self.troupe.expiries.contains(&index),
            };
            state.began.filter(|_| felt).map(Duration::from_nanos)
        };
        self.faults.states.iter().enumerate().map(struck).collect()
    }
}
