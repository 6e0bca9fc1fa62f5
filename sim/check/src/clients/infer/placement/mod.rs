//! Deals the unanswered writes into the free zxids, so that all versions and counts come out right.
//!
//! The clues become demands on stretches of those zxids, and a local search meets them. So a
//! mistake is mended where it was made, however many writes were in flight. Demands say less than
//! the model does, and nothing of expiries or the reaper, so the result is only a guess.

mod board;
mod demand;
mod layout;
mod orphans;
mod solver;
mod survey;

use zoosim_wire::Zxid;

use super::case::{Case, Choice, Guess};
use crate::clients::Complaint;
use crate::clients::order::Step;
use crate::clients::replay::Replay;
use crate::model::Model;
use board::{Board, PieceId, Slot};
use layout::{Layout, Move};
use solver::Solver;
use survey::Survey;

/// How often the pieces before one mismatch are dealt anew.
const SHAKES: usize = 60;
/// How many steps may be replayed a second time, beyond the history's own number.
const REPLAYS: usize = 1_000_000;

/// What the judge says of the last of at most two guesses. `None` if writes alone cannot explain
/// the hints. `model` is as a history begins.
pub fn guess(case: &Case, model: &Model) -> Option<Result<(), Box<Complaint>>> {
    let board = Board::new(case, &model.paths);
    let mut solver = Solver::new(&board, Layout::new(&board, Survey::new(&board, model)?));
    let offer = |solver: &Solver| {
        let choice = |(piece, slot): (PieceId, Slot)| {
            (board.zxids[slot as usize], Choice::Suspect(board.pieces[piece as usize].suspect))
        };
        case.judge(&solver.layout.placed().map(choice).collect::<Guess>(), &model.paths)
    };
    let solved = solver.solve();
    Some(match offer(&solver) {
        Err(_) if solved && mend(&mut solver, &board, case) => offer(&solver),
        judged => judged,
    })
}

/// Runs the layout on the model, and has the solver try again wherever the two disagree. Returns
/// whether the layout has changed, and the model now agrees with all of it.
fn mend(solver: &mut Solver, board: &Board, case: &Case) -> bool {
    let (mut replay, steps) = (Replay::new(case.traffic), case.answered);
    // For each slot passed, the next step and the model's mark as it was reached.
    let mut passed = Vec::<(usize, usize)>::new();
    let (mut next, mut budget) = (0, 2 * steps.len() + REPLAYS);
    let (mut furthest, mut shakes) = (None, 0);
    while let Some(left) = budget.checked_sub(1) {
        budget = left;
        let is_due = |&&zxid: &&Zxid| steps.get(next).is_none_or(|step| zxid <= step.zxid);
        let (step, piece) = if let Some(&zxid) = board.zxids.get(passed.len()).filter(is_due) {
            passed.push((next, replay.model.mark()));
            let Some(piece) = solver.layout.piece_at(passed.len() as Slot - 1) else { continue };
            let action = case.suspects.all[board.pieces[piece as usize].suspect].action();
            (Step { zxid, action: action.expect("a piece is a write") }, Some(piece))
        } else if let Some(&step) = steps.get(next) {
            next += 1;
            (step, None)
        } else {
            return furthest.is_some();
        };
        if replay.run(step).is_ok() {
            continue;
        }
        shakes = if furthest < Some(step.zxid) { 0 } else { shakes + 1 };
        furthest = furthest.max(Some(step.zxid));
        let paths = super::paths_of(&mut replay, step).into_iter();
        let paths = paths.filter_map(|path| board.paths.find(&replay.model.paths.text(path)));
        solver.layout.changed_from = None;
        piece.inspect(|&piece| solver.layout.make(Move::removal(piece)));
        solver.shake(&paths.collect::<Vec<_>>(), passed.len() as Slot, 4 + shakes);
        if shakes > SHAKES || !solver.solve() {
            return false;
        }
        let Some(last) = passed.len().checked_sub(1) else { return false };
        let from = solver.layout.changed_from.map_or(last, |slot| last.min(slot as usize));
        next = passed[from].0;
        replay.model.undo(passed[from].1);
        passed.truncate(from);
    }
    false
}
