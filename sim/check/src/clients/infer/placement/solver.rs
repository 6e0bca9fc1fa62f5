//! The earliest demand that is not met gets the best of some moves, which may unsettle others. One
//! that keeps coming back gains weight, until it prevails.

use std::ops::Range;

use super::board::{Board, PieceId, Slot};
use super::layout::{Layout, Move};
use crate::clients::infer::dice::Dice;
use crate::model::PathId;

/// How often one demand may come up.
const PATIENCE: u32 = 1000;
const VISITS_TO_FORCE: u32 = 8;
const FORCED_TURNS: u32 = 20;
/// Moves that may be tried: so many, and more for each piece.
const FIRST_TRIALS: usize = 500_000;
const TRIALS_PER_PIECE: usize = 100;
/// How many of a track's pieces are looked at, the latest first, and how many of those are tried.
const LOOKED_AT: usize = 1024;
const TRIED: usize = 24;
/// How many free slots are tested for one that allows a piece.
const SLOTS_TESTED: usize = 16;
const BESIDE: Slot = 4;
/// How far back a shake may reach.
const SHAKEN_SLOTS: usize = 10_000;

pub struct Solver<'a, 'h> {
    board: &'a Board<'a, 'h>,
    pub layout: Layout<'a, 'h>,
    dice: Dice,
    /// Of the moves tried for the present demand, with what it would cost.
    best: Option<(i64, Move)>,
    /// A piece that was forced in, and for how many more turns it stays.
    forced: Option<(PieceId, u32)>,
}

impl<'a, 'h> Solver<'a, 'h> {
    pub fn new(board: &'a Board<'a, 'h>, layout: Layout<'a, 'h>) -> Self {
        Solver { board, layout, dice: Dice::default(), best: None, forced: None }
    }

    /// Returns whether every demand is met.
    pub fn solve(&mut self) -> bool {
        let most_trials = FIRST_TRIALS + TRIALS_PER_PIECE * self.board.pieces.len();
        while let Some((demand, visits)) = self.layout.next_unmet() {
            if visits > PATIENCE || self.layout.trials > most_trials {
                return false;
            }
            self.forced =
                self.forced.and_then(|(piece, turns)| Some((piece, turns.checked_sub(1)?)));
            if visits % VISITS_TO_FORCE == 0 && self.forced.is_none() {
                self.force_multi(demand, visits);
                continue;
            }
            self.best = None;
            let is_clean = self.explore(demand, visits).is_none();
            match self.best {
                Some((cost, step)) if is_clean || cost < 0 => self.layout.make(step),
                best => {
                    best.filter(|(cost, _)| *cost == 0)
                        .inspect(|(_, step)| self.layout.make(*step));
                    self.layout.stress(demand);
                }
            }
        }
        true
    }

    /// Takes off the board about half of the last `count` pieces before `end` that change `paths`.
    pub fn shake(&mut self, paths: &[PathId], end: Slot, count: usize) {
        let (board, layout) = (self.board, &self.layout);
        let concerns = |piece: &PieceId| {
            let mut tracks = board.pieces[*piece as usize].acts.iter();
            tracks.any(|&(track, _)| paths.contains(&board.tracks[track].path))
        };
        let earlier = (0..end).rev().take(SHAKEN_SLOTS).filter_map(|slot| layout.piece_at(slot));
        for piece in earlier.filter(concerns).take(count).collect::<Vec<_>>() {
            if self.dice.one_in(2) {
                self.layout.make(Move::removal(piece));
            }
        }
    }

    /// Single writes may fill all slots and still fall short. No one move leads from them to a
    /// multi that does the work of several, so one is put in whatever it costs.
    fn force_multi(&mut self, demand: usize, visits: u32) {
        let (slots, mut pieces) = self.candidates(demand, visits);
        pieces.retain(|&piece| self.board.pieces[piece as usize].steps > 1);
        for _ in 0..SLOTS_TESTED * pieces.len().min(1) {
            let piece = pieces[self.dice.below(pieces.len())];
            let to = self.dice.within(&slots);
            if self.board.allows(piece, to) && self.layout.slot_of(piece) != Some(to) {
                self.layout.make(Move { piece, to: Some(to), displaced_to: None });
                self.forced = Some((piece, FORCED_TURNS));
                return;
            }
        }
    }

    /// Leaves the best move in `best`. `None` as soon as one helps and harms nothing.
    fn explore(&mut self, demand: usize, visits: u32) -> Option<()> {
        let (slots, pieces) = self.candidates(demand, visits);
        let board = self.board;
        let within = |piece: PieceId| {
            let window = &board.pieces[piece as usize].window;
            window.start.max(slots.start)..window.end.min(slots.end)
        };
        for &piece in &pieces {
            let slots = within(piece);
            let from = if visits == 1 || self.dice.one_in(4) {
                slots.start
            } else {
                self.dice.within(&slots)
            };
            let to = self.free_slot(piece, (from..slots.end).chain(slots.start..from));
            if to.is_some() {
                self.consider(Move { piece, to, displaced_to: None })?;
            }
        }
        for piece in self.layout.placed_in(demand) {
            self.consider(Move::removal(piece))?;
            let window = &board.pieces[piece as usize].window;
            let reach = slots.len() as Slot + visits;
            let near = window.start.max(slots.start.saturating_sub(reach))
                ..window.end.min(slots.end + reach);
            self.consider_somewhere(piece, &near)?;
        }
        // In a wide gap the one place that helps may be between two pieces that lie close together.
        let placed = self.layout.placed_in(demand).into_iter();
        let anchors: Vec<Slot> = placed.filter_map(|piece| self.layout.slot_of(piece)).collect();
        for &piece in pieces.iter().filter(|_| !anchors.is_empty()) {
            let anchor = anchors[self.dice.below(anchors.len())];
            let beside =
                anchor.saturating_sub(BESIDE).max(slots.start)..slots.end.min(anchor + BESIDE);
            if !beside.is_empty() {
                self.consider_somewhere(piece, &beside)?;
            }
        }
        pieces.iter().try_for_each(|&piece| self.consider_somewhere(piece, &within(piece)))
    }

    /// The demand's slots, and pieces that could go there, the likeliest first.
    fn candidates(&mut self, demand: usize, visits: u32) -> (Range<Slot>, Vec<PieceId>) {
        let (board, (slots, track)) = (self.board, self.layout.extent(demand));
        let near = board.pieces_near(track, &slots).iter().rev().take(LOOKED_AT);
        let open = near.filter(|&&piece| board.pieces[piece as usize].window.end > slots.start);
        let mut ranked = Vec::new();
        for &id in open {
            let piece = &board.pieces[id as usize];
            let distance = piece.likely.abs_diff(piece.likely.clamp(slots.start, slots.end));
            let distance =
                if visits == 1 { distance } else { self.dice.within(&(0..distance + visits)) };
            // A multi saves slots, which may be scarce.
            let is_placed = self.layout.slot_of(id).is_some() && visits % 2 == 1;
            ranked.push((is_placed, distance / piece.steps as Slot, piece.steps == 1, id));
        }
        ranked.sort_unstable();
        let ids = ranked.into_iter().map(|(.., id)| id);
        let ids = ids.filter(|&id| slots.len() > 1 || board.allows(id, slots.start));
        (slots.clone(), ids.take(TRIED).collect())
    }

    /// Tries the piece at any of `slots`, and finds a place for the one that it displaces.
    fn consider_somewhere(&mut self, piece: PieceId, slots: &Range<Slot>) -> Option<()> {
        let to = self.dice.within(slots);
        if !self.board.allows(piece, to) || self.layout.slot_of(piece) == Some(to) {
            return Some(());
        }
        if let Some(other) = self.layout.piece_at(to) {
            let window = &self.board.pieces[other as usize].window;
            for displaced_to in [
                self.layout.slot_of(piece).filter(|&from| self.board.allows(other, from)),
                self.free_slot(other, to..window.end),
                self.free_slot(other, (window.start..to).rev()),
            ] {
                if displaced_to.is_some() {
                    self.consider(Move { piece, to: Some(to), displaced_to })?;
                }
            }
        }
        self.consider(Move { piece, to: Some(to), displaced_to: None })
    }

    fn consider(&mut self, step: Move) -> Option<()> {
        let displaced = step.to.and_then(|to| self.layout.piece_at(to));
        if self.forced.is_some_and(|(piece, _)| piece == step.piece || Some(piece) == displaced) {
            return Some(());
        }
        let (cost, harms) = self.layout.try_out(step);
        let is_clean = cost < 0 && !harms;
        let changes_nothing = cost == 0 && !harms && !self.dice.one_in(4);
        if is_clean || !changes_nothing && self.best.is_none_or(|(least, _)| cost < least) {
            self.best = Some((cost, step));
        }
        (!is_clean).then_some(())
    }

    fn free_slot(&self, piece: PieceId, slots: impl Iterator<Item = Slot>) -> Option<Slot> {
        let free = slots.take(LOOKED_AT).filter(|&slot| self.layout.piece_at(slot).is_none());
        free.take(SLOTS_TESTED).find(|&slot| self.board.allows(piece, slot))
    }
}
