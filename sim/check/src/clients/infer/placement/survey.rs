//! Cuts each track into demands, at the clues that leave no doubt about it.

use std::ops::Range;

use foldhash::HashMap;
use zoosim_wire::EventType;

use super::board::{Aspect, Board, Slot};
use super::demand::{Demand, Life, Rule, Sighting, State};
use crate::clients::infer::clues::{self, Clue, Fact, Hint, Place, sequence_number};
use crate::model::{Model, PathId};

/// Whether a path was in a listing of its parent. Of a run that says the same, only its ends.
type Listed = Vec<(Place, bool)>;

pub struct Survey<'h> {
    pub demands: Vec<Demand<'h>>,
    /// For each track, its part of `demands`, which are in order.
    pub by_track: Vec<Range<usize>>,
    /// For each slot that has hints, its demand.
    pub by_slot: HashMap<Slot, usize>,
}

impl<'h> Survey<'h> {
    /// `model` is as a history begins. `None` if no piece is of the kind that some hint calls for.
    pub fn new(board: &Board<'_, 'h>, model: &Model) -> Option<Survey<'h>> {
        let (demands, by_track, by_slot) = Default::default();
        let (mut survey, listed) = (Survey { demands, by_track, by_slot }, listed(board));
        for (id, track) in board.tracks.iter().enumerate() {
            let first = survey.demands.len();
            let add = |slots: Range<Slot>, rule: &mut dyn FnMut() -> Rule<'h>| {
                if !slots.is_empty() && !board.pieces_near(id, &slots).is_empty() {
                    let demand = Demand { slots, track: id, rule: rule(), placed: Vec::new() };
                    survey.demands.push(demand);
                }
            };
            match track.aspect {
                Aspect::Node => {
                    let listed = listed.get(&track.path).map_or(&[][..], Vec::as_slice);
                    cut_node(board, model, track.path, listed, add);
                }
                aspect => cut_count(board, model, track.path, aspect, add),
            }
            survey.by_track.push(first..survey.demands.len());
        }
        for (slot, hints) in (0..).zip(&board.hints) {
            let telling = |hint: &&Hint| hint.kind != EventType::NodeChildrenChanged;
            let Some(hint) = hints.iter().max_by_key(telling) else { continue };
            let track = match hint.kind {
                EventType::NodeCreated => {
                    board.find_track(board.paths.parent(hint.path)?, Aspect::Births)
                }
                EventType::NodeChildrenChanged => board.find_track(hint.path, Aspect::Size),
                _ => board.find_track(hint.path, Aspect::Node),
            }?;
            survey.by_slot.insert(slot, survey.demands.len());
            let (slots, rule) = (slot..slot + 1, Rule::Filled);
            survey.demands.push(Demand { slots, track, rule, placed: Vec::new() });
        }
        Some(survey)
    }

    /// The demand of a track that covers `slot`.
    pub fn find(&self, track: usize, slot: Slot) -> Option<usize> {
        let ids = self.by_track[track].clone();
        let demands = &self.demands[ids.clone()];
        let index = demands.partition_point(|demand| demand.slots.end <= slot);
        demands.get(index)?.slots.contains(&slot).then_some(ids.start + index)
    }
}

/// Each clue, with whether it comes from a hint, and so stands for a piece.
fn sightings<'h>(board: &Board, clues: &[Clue<'h>]) -> impl Iterator<Item = (Sighting<'h>, bool)> {
    let mut after = 0;
    clues.iter().map(move |&Clue { place, fact, .. }| {
        let next = |after: Slot| board.zxids.get(after as usize).map(|&zxid| (zxid, false));
        if next(after).is_some_and(|next| next < place) {
            after = board.up_to(place);
        }
        (Sighting { after, zxid: place.0, fact }, next(after) == Some(place))
    })
}

/// All that bears on a node, in order.
fn node_sightings<'h>(
    board: &Board<'_, 'h>,
    path: PathId,
    listed: &[(Place, bool)],
) -> Vec<Sighting<'h>> {
    // A sequential create is not on the track of the name that it gets, so its hint has to do.
    let is_numbered = sequence_number(board.paths.name(path)).is_some();
    let own = sightings(board, board.clues.about(path)).filter_map(|(sighting, hinted)| {
        let fact = match sighting.fact {
            Fact::Created if is_numbered => Fact::Created,
            _ if hinted => return None,
            Fact::Children(_) | Fact::HasChildren | Fact::Sequence(_) | Fact::Child(_) => {
                Fact::Exists(true)
            }
            fact => fact,
        };
        Some(Sighting { fact, ..sighting })
    });
    let mut all: Vec<Sighting> = own.collect();
    let siblings = board.orphans.get(&path).map_or(&[][..], |orphan| orphan.siblings);
    let born = sightings(board, siblings)
        .filter(|(it, hinted)| matches!(it.fact, Fact::Child(1)) && !hinted);
    all.extend(born.map(|(sighting, _)| sighting));
    all.extend(listed.iter().map(|&(place, there)| Sighting {
        after: board.up_to(place),
        zxid: place.0,
        fact: Fact::Exists(there),
    }));
    all.sort_by_key(|sighting| sighting.zxid);
    all
}

fn cut_node<'h>(
    board: &Board<'_, 'h>,
    model: &Model,
    path: PathId,
    listed: &[(Place, bool)],
    mut add: impl FnMut(Range<Slot>, &mut dyn FnMut() -> Rule<'h>),
) {
    let mut start = model.node(path).map_or(State::Absent, |node| {
        State::Present(Some(Life { czxid: node.czxid, mzxid: node.mzxid, version: node.version }))
    });
    let mut birth = 0..0;
    if let Some(orphan) = board.orphans.get(&path) {
        (start, birth) = (State::Unborn(orphan.elders), board.birth_slots(orphan));
        add(0..birth.start, &mut || Rule::Node(State::Absent, Vec::new()));
    }
    let (mut from, mut pending) = (birth.start, Vec::<Sighting>::new());
    for sighting in node_sightings(board, path, listed) {
        let is_there = |sighting: &Sighting| matches!(sighting.fact, Fact::Exists(true));
        if is_there(&sighting)
            && pending.last_chunk::<2>().is_some_and(|it| it.iter().all(is_there))
        {
            pending.pop();
        }
        pending.push(sighting);
        let settles = match sighting.fact {
            Fact::Exists(false) => sighting.after >= birth.end,
            fact => matches!(fact, Fact::Stat(_) | Fact::Created | Fact::Deleted),
        };
        if settles {
            add(from..sighting.after, &mut || Rule::Node(start, pending.clone()));
            (start, from) = (State::Absent, from.max(sighting.after));
            start.see(&sighting);
            pending.clear();
        }
    }
    add(from..board.zxids.len() as Slot, &mut || Rule::Node(start, pending.clone()));
}

fn cut_count<'h>(
    board: &Board<'_, 'h>,
    model: &Model,
    path: PathId,
    aspect: Aspect,
    mut add: impl FnMut(Range<Slot>, &mut dyn FnMut() -> Rule<'h>),
) {
    let births = aspect == Aspect::Births;
    // From which slot on the count is what the known writes have made of it.
    let mut known =
        model.node(path).map(|node| (0, if births { node.created } else { node.children }));
    let mut names = Vec::new();
    for (Sighting { after, fact, .. }, hinted) in sightings(board, board.clues.about(path)) {
        let mut see = |count: i32| {
            if let Some((from, expected)) = known.replace((after, count)) {
                add(from..after, &mut || Rule::Sum(count.wrapping_sub(expected), names.clone()));
            }
            names.clear();
        };
        match fact {
            Fact::Numbered(number) if births => {
                names.extend(known.map(|(_, expected)| (after, number.wrapping_sub(expected))));
            }
            Fact::Sequence(next) if births => see(next),
            Fact::Children(count) if !births => see(count),
            Fact::Stat(stat) if births => see(clues::births(stat.cversion, stat.num_children)),
            Fact::Stat(stat) => see(stat.num_children),
            Fact::Created => (known, names) = (Some((after, 0)), Vec::new()),
            Fact::Deleted | Fact::Exists(false) => known = None,
            Fact::Child(more) if !hinted && (more > 0 || !births) => {
                known = known.map(|(from, count)| (from, count.wrapping_add(more)));
            }
            _ => {}
        }
    }
}

/// For each node that pieces would create or delete, what its parent's listings say of it.
fn listed(board: &Board) -> HashMap<PathId, Listed> {
    let mut families = HashMap::<PathId, Vec<PathId>>::default();
    for track in board.tracks.iter().filter(|track| track.aspect == Aspect::Node) {
        families
            .entry(board.paths.parent(track.path).unwrap_or(track.path))
            .or_default()
            .push(track.path);
    }
    let mut all = HashMap::default();
    for track in board.tracks.iter().filter(|track| track.aspect == Aspect::Size) {
        let Some(family) = families.get(&track.path) else { continue };
        let names = family.iter().enumerate().map(|(index, &path)| (board.paths.name(path), index));
        let names: HashMap<&[u8], usize> = names.collect();
        let (mut runs, mut there) = (vec![Listed::new(); family.len()], Vec::new());
        for &(place, _, listing) in board.clues.listings(track.path) {
            there.clear();
            there.resize(family.len(), false);
            listing
                .iter()
                .filter_map(|name| names.get(name?))
                .for_each(|&index| there[index] = true);
            for (run, &there) in runs.iter_mut().zip(&there) {
                if run.last_chunk::<2>().is_some_and(|last| last.iter().all(|it| it.1 == there)) {
                    run.pop();
                }
                run.push((place, there));
            }
        }
        all.extend(family.iter().copied().zip(runs).filter(|&(path, _)| path != track.path));
    }
    all
}
