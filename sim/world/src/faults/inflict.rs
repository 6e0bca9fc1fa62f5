//! What each kind of fault does, and how it is undone.

use zoosim_check::ServerEvent;

use super::Stage;
use crate::agenda::{Due, Input, Node};
use crate::clock::{Nanos, nanos};
use crate::disk::Trouble;
use crate::net::Hindrance;
use crate::plan::FaultKind::{self, *};
use crate::world::World;

impl World {
    /// Leaves in `targets` those that it could strike.
    pub(super) fn inflict(
        &mut self,
        index: usize,
        targets: &mut Vec<Node>,
        peers: &[Node],
        ends: Nanos,
    ) {
        let (kind, by) = (self.plan.faults[index].kind, nanos(self.plan.faults[index].by));
        if !kind.is_network() {
            return targets.retain(|&node| self.inflict_on(index, node));
        }
        let (now, links) = (self.agenda.now(), &mut self.net.links);
        match kind {
            Partition => links.obstruct_both_ways(index, targets, peers, Hindrance::Blocked),
            OneWayOut => links.obstruct(index, targets, peers, Hindrance::Blocked),
            OneWayIn => links.obstruct(index, peers, targets, Hindrance::Blocked),
            SlowLink => links.obstruct_both_ways(index, targets, peers, Hindrance::Slower(by)),
            Refuse => links.obstruct_both_ways(index, targets, peers, Hindrance::RefusesDials),
            Bridge => {
                let (left, right) = peers.split_at(peers.len() / 2);
                links.obstruct_both_ways(index, left, right, Hindrance::Blocked);
            }
            Flap => {
                links.obstruct_both_ways(index, targets, peers, Hindrance::Blocked);
                self.agenda.at(now + by, Due::Flap(index as u32));
            }
            _ => {
                let broken = self.net.ends_between(targets, peers);
                for &end in &broken {
                    self.net.reset(&mut self.agenda, end, if kind == Reset { now } else { ends });
                    if kind == Reset {
                        self.net.reset(&mut self.agenda, end.other(), now);
                    }
                }
                targets.retain(|_| !broken.is_empty());
            }
        }
    }

    /// Returns whether there was anything to strike.
    fn inflict_on(&mut self, index: usize, node: Node) -> bool {
        let (kind, by) = (self.plan.faults[index].kind, self.plan.faults[index].by);
        match kind {
            _ if self.actor(node).is_some() => return self.inflict_on_actor(index, node),
            Crash | Stop | Pause if !self.is_running(node) => return false,
            Stop if self.servers[node].stopping => return false,
            PowerLoss if !self.servers[node].powered => return false,
            Wipe | BitRot if !self.can_do_without(&[node]) => return false,
            Crash => self.crash(node),
            PowerLoss => self.cut_power(node),
            Stop => {
                self.servers[node].stopping = true;
                self.agenda.post(node, Input::Stop);
            }
            Pause => {
                self.agenda.pause(node);
                self.executor.set_paused(node, true);
            }
            Wipe => {
                self.crash(node);
                self.servers[node].wipe();
                self.report(node, ServerEvent::Wiped);
            }
            BitRot => {
                let Some(harm) = self.servers[node].disk.rot() else { return false };
                self.servers[node].was_harmed = true;
                self.servers[node].may_have_lost = true;
                self.report(node, ServerEvent::Rotted);
                self.tell_harm(node, [harm]);
            }
            DiskStall => self.servers[node].disk.afflict(index, Trouble::Stalled),
            SlowDisk => self.servers[node].disk.afflict(index, Trouble::Slower(nanos(by))),
            DiskError => self.servers[node].disk.afflict(index, Trouble::Failing),
            DiskFull => self.servers[node].disk.afflict(index, Trouble::Full),
            _ => self.servers[node].clock.skew_ms += skew_ms(kind, nanos(by)),
        }
        if matches!(kind, Crash | PowerLoss | Stop | Wipe) {
            self.servers[node].held_down += 1;
        }
        true
    }

    pub(super) fn undo(&mut self, index: usize, targets: &[Node]) {
        let (kind, by) = (self.plan.faults[index].kind, nanos(self.plan.faults[index].by));
        if self.net.links.clear(index) {
            self.net.retry_held(&mut self.agenda);
        }
        for &node in targets {
            match kind {
                _ if self.actor(node).is_some() => self.undo_on_actor(index, node),
                Crash | PowerLoss | Stop | Wipe => {
                    if self.now() < self.plan.duration {
                        self.release(node);
                    } else {
                        self.faults.still_down.push(node);
                    }
                }
                Pause => {
                    self.agenda.resume(node);
                    self.executor.set_paused(node, self.agenda.is_paused(node));
                }
                DiskStall | SlowDisk | DiskError | DiskFull => {
                    self.servers[node].disk.relieve(&mut self.agenda, index);
                }
                ClockAhead | ClockBehind => self.servers[node].clock.skew_ms -= skew_ms(kind, by),
                _ => {}
            }
        }
    }

    /// Opens a flapping partition that is shut, or shuts one that is open.
    pub fn flap(&mut self, index: usize) {
        let Stage::InForce { targets, peers } = &self.faults.states[index].stage else { return };
        if self.plan.faults[index].kind == Expire {
            return self.check_expiry(index, &targets.clone());
        }
        if self.net.links.clear(index) {
            self.net.retry_held(&mut self.agenda);
        } else {
            self.net.links.obstruct_both_ways(index, targets, peers, Hindrance::Blocked);
        }
        self.agenda
            .at(self.agenda.now() + nanos(self.plan.faults[index].by), Due::Flap(index as u32));
    }
}

fn skew_ms(kind: FaultKind, by: Nanos) -> i64 {
    let ms = (by / 1_000_000) as i64;
    if kind == ClockAhead { ms } else { -ms }
}
