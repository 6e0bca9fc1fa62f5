//! What the clues ask of a stretch of slots, and how far the writes placed there are from it.

use std::ops::Range;

use zoosim_wire::{ANY_VERSION, Stat, Zxid};

use super::board::{Act, Slot};
use crate::clients::infer::clues::Fact;

pub struct Demand<'h> {
    pub slots: Range<Slot>,
    /// The one whose pieces can meet it.
    pub track: usize,
    pub rule: Rule<'h>,
    /// In order.
    pub placed: Vec<(Slot, Act)>,
}

pub enum Rule<'h> {
    /// A hint says that something happened at this one slot.
    Filled,
    /// What is added must come to this. At each of the slots a child is named after the sum so far.
    Sum(i32, Vec<(Slot, i32)>),
    /// The node starts so, and must pass each sighting.
    Node(State, Vec<Sighting<'h>>),
}

#[derive(Clone, Copy)]
pub struct Sighting<'h> {
    /// How many slots come before it.
    pub after: Slot,
    pub zxid: Zxid,
    pub fact: Fact<'h>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Absent,
    /// A sequential node that comes after so many more children of its parent.
    Unborn(i32),
    Present(Option<Life>),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Life {
    pub czxid: Zxid,
    pub mzxid: Zxid,
    pub version: i32,
}

impl Demand<'_> {
    /// About how many writes are missing or too many.
    pub fn distance(&self, zxids: &[Zxid]) -> i64 {
        match &self.rule {
            Rule::Filled => self.placed.is_empty().into(),
            Rule::Sum(wanted, names) => {
                let (mut sum, mut distance) = (0, 0);
                let mut placed = self.placed.iter().peekable();
                for &(slot, number) in names {
                    while let Some((_, act)) = placed.next_if(|(at, _)| *at < slot) {
                        sum += act.adds();
                    }
                    let (mut count, mut nearest) = (sum, None);
                    for (_, act) in placed.clone().take_while(|(at, _)| *at == slot) {
                        if *act == Act::Number {
                            nearest = nearest.into_iter().chain([number.abs_diff(count)]).min();
                        }
                        count += act.adds();
                    }
                    distance += i64::from(nearest.unwrap_or(number.abs_diff(sum)));
                }
                sum += placed.map(|(_, act)| act.adds()).sum::<i32>();
                distance + i64::from(wanted.abs_diff(sum))
            }
            Rule::Node(start, sightings) => {
                let (mut state, mut distance) = (*start, 0);
                let mut sightings = sightings.iter().peekable();
                for &(slot, act) in &self.placed {
                    while let Some(sighting) = sightings.next_if(|next| next.after <= slot) {
                        distance += state.see(sighting);
                    }
                    distance += state.undergo(act, zxids[slot as usize]);
                }
                distance + sightings.map(|sighting| state.see(sighting)).sum::<i64>()
            }
        }
    }
}

impl State {
    /// Returns how far the act was from being possible.
    fn undergo(&mut self, act: Act, zxid: Zxid) -> i64 {
        let wanted = match act {
            Act::Create => {
                let born = Life { czxid: zxid, mzxid: zxid, version: 0 };
                let before = std::mem::replace(self, State::Present(Some(born)));
                return matches!(before, State::Present(_)).into();
            }
            Act::Delete(version) | Act::Set(version) | Act::Check(version) => version,
            Act::Add(_) | Act::Number => {
                match *self {
                    State::Unborn(0) if act == Act::Number => _ = self.undergo(Act::Create, zxid),
                    State::Unborn(0) => *self = State::Absent,
                    State::Unborn(elders) => *self = State::Unborn(elders - 1),
                    _ => {}
                }
                return 0;
            }
        };
        let State::Present(life) = self else { return 2 };
        let is_wrong = wanted != ANY_VERSION && life.is_some_and(|life| life.version != wanted);
        match (act, life) {
            (Act::Delete(_), _) => *self = State::Absent,
            (Act::Set(_), Some(life)) => {
                (life.version, life.mzxid) = (life.version.wrapping_add(1), zxid);
            }
            _ => {}
        }
        is_wrong.into()
    }

    /// Goes by the sighting from here on, and returns how far off it was.
    pub fn see(&mut self, &Sighting { zxid, fact, .. }: &Sighting) -> i64 {
        let was_present = matches!(self, State::Present(_));
        match fact {
            // This stands for a sibling.
            Fact::Child(_) => return self.undergo(Act::Add(1), zxid),
            Fact::Exists(false) if matches!(self, State::Unborn(_)) => {}
            Fact::Exists(false) => *self = State::Absent,
            Fact::Created => _ = self.undergo(Act::Create, zxid),
            _ => {
                if !was_present {
                    *self = State::Present(None);
                }
                return i64::from(!was_present) + self.see_present(zxid, fact);
            }
        }
        was_present.into()
    }

    fn see_present(&mut self, zxid: Zxid, fact: Fact) -> i64 {
        match (fact, &mut *self) {
            (Fact::Deleted, _) => self.undergo(Act::Delete(ANY_VERSION), zxid),
            (Fact::Set, _) => self.undergo(Act::Set(ANY_VERSION), zxid),
            (Fact::Stat(&Stat { czxid, mzxid, version, .. }), State::Present(life)) => {
                life.replace(Life { czxid, mzxid, version }).map_or(0, |had| {
                    let stamps = i64::from(had.czxid != czxid) + i64::from(had.mzxid != mzxid);
                    stamps + i64::from(had.version.abs_diff(version))
                })
            }
            (Fact::Version(version), State::Present(Some(life))) => {
                std::mem::replace(&mut life.version, version).abs_diff(version).into()
            }
            (Fact::NotVersion(version), State::Present(Some(life))) => {
                (life.version == version).into()
            }
            (Fact::SetSince(since), State::Present(Some(life))) => (life.mzxid <= since).into(),
            _ => 0,
        }
    }
}
