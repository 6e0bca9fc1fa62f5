//! Which piece is in which slot, and how far each demand then is from being met.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::board::{Act, Board, PieceId, Slot};
use super::survey::Survey;

/// Hinted slots are filled this far ahead of other demands, which build on them.
const HINTS_AHEAD: Slot = 64;

#[derive(Clone, Copy)]
pub struct Move {
    pub piece: PieceId,
    /// `None` is off the board.
    pub to: Option<Slot>,
    /// Where the piece goes that is at `to`: a free slot, or the one that `piece` leaves.
    pub displaced_to: Option<Slot>,
}

impl Move {
    pub fn removal(piece: PieceId) -> Move {
        Move { piece, to: None, displaced_to: None }
    }
}

#[derive(Clone, Copy)]
struct Standing {
    distance: i64,
    weight: i64,
    visits: u32,
    queued: bool,
}

pub struct Layout<'a, 'h> {
    pub trials: usize,
    /// The first slot that has changed since this was last taken.
    pub changed_from: Option<Slot>,
    board: &'a Board<'a, 'h>,
    survey: Survey<'h>,
    /// By demand.
    standings: Vec<Standing>,
    occupants: Vec<Option<PieceId>>,
    positions: Vec<Option<Slot>>,
    /// Demands that may be unmet, by when they are due.
    agenda: BinaryHeap<Reverse<(Slot, usize)>>,
    /// The demands that the last move reached.
    touched: Vec<usize>,
}

impl<'a, 'h> Layout<'a, 'h> {
    pub fn new(board: &'a Board<'a, 'h>, survey: Survey<'h>) -> Self {
        let standing = Standing { distance: 0, weight: 1, visits: 0, queued: false };
        let mut layout = Layout {
            trials: 0,
            changed_from: None,
            board,
            standings: vec![standing; survey.demands.len()],
            survey,
            occupants: vec![None; board.zxids.len()],
            positions: vec![None; board.pieces.len()],
            agenda: BinaryHeap::new(),
            touched: Vec::new(),
        };
        (0..layout.standings.len()).for_each(|demand| layout.review(demand));
        layout
    }

    /// The unmet demand that is due first, and how often it has come up.
    pub fn next_unmet(&mut self) -> Option<(usize, u32)> {
        loop {
            let Reverse((_, demand)) = *self.agenda.peek()?;
            let standing = &mut self.standings[demand];
            if standing.distance > 0 {
                standing.visits += 1;
                return Some((demand, standing.visits));
            }
            standing.queued = false;
            self.agenda.pop();
        }
    }

    pub fn stress(&mut self, demand: usize) {
        self.standings[demand].weight += 1;
    }

    /// The slots in which the demand can be met, and its track.
    pub fn extent(&self, demand: usize) -> (Range<Slot>, usize) {
        let demand = &self.survey.demands[demand];
        (self.board.changeable(demand.track, demand.slots.clone()), demand.track)
    }

    pub fn placed_in(&self, demand: usize) -> Vec<PieceId> {
        let placed = &self.survey.demands[demand].placed;
        placed.chunk_by(|a, b| a.0 == b.0).filter_map(|acts| self.piece_at(acts[0].0)).collect()
    }

    pub fn placed(&self) -> impl Iterator<Item = (PieceId, Slot)> {
        (0..).zip(&self.occupants).filter_map(|(slot, piece)| Some(((*piece)?, slot)))
    }

    pub fn piece_at(&self, slot: Slot) -> Option<PieceId> {
        self.occupants[slot as usize]
    }

    pub fn slot_of(&self, piece: PieceId) -> Option<Slot> {
        self.positions[piece as usize]
    }

    pub fn make(&mut self, step: Move) {
        let slots = [self.changed_from, self.slot_of(step.piece), step.to, step.displaced_to];
        self.changed_from = slots.into_iter().flatten().min();
        self.shift(step);
        for demand in std::mem::take(&mut self.touched) {
            self.review(demand);
        }
    }

    /// What the move would add to the weighted distances, and whether any would grow.
    pub fn try_out(&mut self, step: Move) -> (i64, bool) {
        self.trials += 1;
        let (from, displaced) =
            (self.slot_of(step.piece), step.to.and_then(|to| self.piece_at(to)));
        self.shift(step);
        self.touched.sort_unstable();
        self.touched.dedup();
        let (mut cost, mut harms) = (0, false);
        for &demand in &self.touched {
            let Standing { distance, weight, .. } = self.standings[demand];
            let growth = self.survey.demands[demand].distance(&self.board.zxids) - distance;
            (cost, harms) = (cost + growth * weight, harms || growth > 0);
        }
        displaced.inspect(|&other| self.put(other, None));
        self.put(step.piece, from);
        displaced.inspect(|&other| self.put(other, step.to));
        self.touched.clear();
        (cost, harms)
    }

    fn shift(&mut self, Move { piece, to, displaced_to }: Move) {
        let displaced = to.and_then(|to| self.piece_at(to));
        displaced.inspect(|&other| self.put(other, None));
        self.put(piece, to);
        displaced.inspect(|&other| self.put(other, displaced_to));
    }

    /// `to` must be free.
    fn put(&mut self, piece: PieceId, to: Option<Slot>) {
        if let Some(from) = std::mem::replace(&mut self.positions[piece as usize], to) {
            self.occupants[from as usize] = None;
            self.each_act(piece, from, |placed, _| placed.retain(|&(slot, _)| slot != from));
        }
        if let Some(to) = to {
            self.occupants[to as usize] = Some(piece);
            self.each_act(piece, to, |placed, act| {
                placed.insert(placed.partition_point(|&(slot, _)| slot <= to), (to, act));
            });
        }
    }

    fn each_act(&mut self, piece: PieceId, slot: Slot, edit: impl Fn(&mut Vec<(Slot, Act)>, Act)) {
        let mut reach = |survey: &mut Survey, demand: usize, act| {
            edit(&mut survey.demands[demand].placed, act);
            self.touched.push(demand);
        };
        for &(track, act) in &self.board.pieces[piece as usize].acts {
            if let Some(demand) = self.survey.find(track, slot) {
                reach(&mut self.survey, demand, act);
            }
        }
        if !self.board.hints[slot as usize].is_empty() {
            let demand = self.survey.by_slot[&slot];
            reach(&mut self.survey, demand, Act::Add(1));
        }
    }

    fn review(&mut self, id: usize) {
        let (demand, standing) = (&self.survey.demands[id], &mut self.standings[id]);
        standing.distance = demand.distance(&self.board.zxids);
        if standing.distance > 0 && !std::mem::replace(&mut standing.queued, true) {
            // A value that was read names its write, so those go first.
            let hints = self.board.hints[demand.slots.start as usize];
            let is_filled = self.survey.by_slot.get(&demand.slots.start) == Some(&id);
            let is_named = is_filled && hints.iter().any(|hint| hint.data.is_some());
            let due = if is_filled {
                demand.slots.start.saturating_sub(HINTS_AHEAD)
            } else {
                demand.slots.end
            };
            self.agenda.push(Reverse((if is_named { 0 } else { due }, id)));
        }
    }
}
