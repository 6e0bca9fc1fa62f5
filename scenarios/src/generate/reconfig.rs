//! The first client, as the super user, changes the membership.

use std::collections::BTreeMap;

use zoosim_wire::{Blob, Request};

use super::dice::Choices;
use super::{Facts, Script};
use crate::Action;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Seat {
    Voter,
    Observer,
    Outside,
}

/// A guess at the membership: what it would be if every change so far had succeeded.
pub struct Seats(BTreeMap<u64, Seat>);

impl Seats {
    pub fn new(facts: &Facts) -> Seats {
        let groups = [
            (&facts.voters, Seat::Voter),
            (&facts.observers, Seat::Observer),
            (&facts.spares, Seat::Outside),
        ];
        let seats = groups.iter().flat_map(|&(ids, seat)| ids.iter().map(move |&id| (id, seat)));
        Seats(seats.collect())
    }

    fn voters(&self) -> impl Iterator<Item = u64> {
        self.0.iter().filter(|&(_, &seat)| seat == Seat::Voter).map(|(&id, _)| id)
    }

    fn line(&self, id: u64) -> Option<String> {
        let role = match self.0[&id] {
            Seat::Voter => "participant",
            Seat::Observer => "observer",
            Seat::Outside => return None,
        };
        Some(format!("server.{id}=10.0.0.{id}:2888:3888:{role};10.0.0.{id}:2181"))
    }
}

fn listed(items: Vec<String>) -> Blob {
    if items.is_empty() { Blob::NULL } else { items.join(",").into() }
}

impl Script<'_> {
    pub(super) fn reconfig(&mut self) {
        self.client = 0;
        let request = self.membership_change();
        match self.dice.below(5) {
            0 => {
                self.send(Request::GetData { path: "/zookeeper/config".into(), watch: true });
                self.push(Action::Cas(request)).wait = true;
            }
            // The second finds the first still pending.
            1 => {
                self.send(request);
                self.send_with(Self::membership_change);
            }
            _ => {
                self.send(request);
                self.send_with(Self::write);
            }
        }
    }

    /// Gives a few servers other seats. Any of them may be the leader.
    fn membership_change(&mut self) -> Request {
        let mut changed = Vec::new();
        for _ in 0..self.dice.pick(&[1, 1, 1, 2, 3]) {
            let id = self.dice.pick(&self.servers);
            let seat = match self.seats.0[&id] {
                Seat::Voter if self.seats.voters().count() <= 2 => Seat::Voter,
                Seat::Voter => self.dice.pick(&[Seat::Observer, Seat::Outside]),
                Seat::Observer => self.dice.pick(&[Seat::Voter, Seat::Voter, Seat::Outside]),
                Seat::Outside => self.dice.pick(&[Seat::Voter, Seat::Voter, Seat::Observer]),
            };
            self.seats.0.insert(id, seat);
            changed.push(id);
        }
        changed.sort_unstable();
        changed.dedup();

        let (mut joining, mut leaving, mut members) = (Vec::new(), Vec::new(), Vec::new());
        if self.dice.percent(30) {
            members.extend(self.seats.0.keys().filter_map(|&id| self.seats.line(id)));
        } else {
            for id in changed {
                match self.seats.line(id) {
                    Some(line) => joining.push(line),
                    None => leaving.push(id.to_string()),
                }
            }
        }
        let [joining, leaving, members] = [joining, leaving, members].map(listed);
        Request::Reconfig { joining, leaving, members, version: -1 }
    }
}
