//! What faults do to actors.

use zoosim_app::Lifecycle;

use crate::agenda::{Due, Node};
use crate::clock::nanos;
use crate::net::Hindrance;
use crate::plan::FaultKind;
use crate::world::World;

impl World {
    /// Returns whether there was anything to strike.
    pub fn inflict_on_actor(&mut self, fault: usize, node: Node) -> bool {
        let place = self.place_of(node);
        if !self.troupe.members[place].is_running() {
            return false;
        }
        match self.plan.faults[fault].kind {
            FaultKind::Crash => {
                self.troupe.members[place].held_down += 1;
                self.end_actor(place, "is down");
            }
            FaultKind::Pause => {
                let was_paused = self.agenda.is_paused(node);
                self.agenda.pause(node);
                if !was_paused {
                    self.befall(place, Lifecycle::Paused, "stands still");
                }
            }
            _ if !self.has_session(node) => return false,
            _ => {
                let servers: Vec<_> = (0..self.servers.len()).collect();
                self.net.links.obstruct_both_ways(fault, &[node], &servers, Hindrance::Blocked);
                self.await_expiry(fault);
            }
        }
        true
    }

    pub fn undo_on_actor(&mut self, fault: usize, node: Node) {
        let place = self.place_of(node);
        match self.plan.faults[fault].kind {
            FaultKind::Crash => {
                self.troupe.members[place].held_down -= 1;
                self.agenda.wake(node);
            }
            FaultKind::Pause => {
                self.agenda.resume(node);
                if !self.agenda.is_paused(node) {
                    self.befall(place, Lifecycle::Resumed, "goes on");
                }
            }
            _ => {}
        }
    }

    /// Lifts an `expire` fault if its targets have no session left.
    pub fn check_expiry(&mut self, fault: usize, targets: &[Node]) {
        if targets.iter().any(|&node| self.has_session(node)) {
            return self.await_expiry(fault);
        }
        self.troupe.expiries.push(fault);
        self.lift(fault);
    }

    fn await_expiry(&mut self, fault: usize) {
        let next = self.agenda.now() + nanos(self.plan.ensemble.tick) / 4;
        self.agenda.at(next, Due::Flap(fault as u32));
    }

    fn has_session(&self, node: Node) -> bool {
        self.troupe.sessions.values().any(|&place| place == self.place_of(node))
    }
}
