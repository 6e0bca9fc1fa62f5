//! Checks a history of clients alone, where unknown outcomes, expiries and the reaper's deletes
//! must be inferred.
//!
//! `suspects` lists what may have happened unseen, and `clues` what clients saw of it. Together they
//! make a `case`, from which three searches in turn guess the missing transactions:
//!
//! 1. `placement` knows only of writes, and is fast at any length.
//! 2. `repair` also knows of expiries and the reaper, and is for short histories.
//! 3. `backtrack` runs on the model itself, and can try everything where there is little to try.
//!
//! A guess goes through the same replay as the servers' own list would. If that passes, the history
//! holds. If not, the guess may be at fault, so a violation is reported only if no other would do:
//! `proof` has found a contradiction, no suspect reaches the place of the failure, or `backtrack`
//! has tried every guess.

mod backtrack;
mod case;
mod clues;
mod dice;
mod placement;
mod proof;
mod repair;
mod silence;
mod sketch;
mod suspects;

use zoosim_wire::{Container, Request};

use super::order::Step;
use super::replay::Replay;
use super::replay_all;
use super::traffic::Traffic;
use crate::model::PathId;
use crate::{Verdict, Violation};
use backtrack::{Backtrack, Effort, End};
use case::Case;

/// A history of more steps is first tested for what can be proved without a guess.
const LONG: usize = 10_000;
/// Beyond this, only the searches that take linear time are tried.
const VERY_LONG: usize = 40_000;

/// `answered` are the requests that got a reply, in order. Nothing is guessed unless they pass
/// `plain_checks`.
pub fn check<'h>(
    traffic: &Traffic<'h>,
    answered: &[Step<'h>],
    plain_checks: impl FnOnce() -> Result<(), Violation> + Send,
) -> Verdict {
    let mut replay = Replay::new(traffic);
    let open = || Case::open(traffic, answered, &mut replay.model.paths);
    let case = match both(answered.len() > LONG, plain_checks, open) {
        (Err(violation), _) => return Verdict::Broken(violation),
        (Ok(()), None) => return super::verdict(replay_all(traffic, answered)),
        (Ok(()), Some(case)) => case,
    };
    match decide(&case, replay) {
        broken @ Verdict::Broken(_) => broken,
        // No search keeps the unanswered writes of a session in order.
        verdict => proof::check_session_order(&case).map_or_else(Verdict::Broken, |()| verdict),
    }
}

/// `replay` must not have begun.
fn decide<'h>(case: &Case<'_, 'h>, mut replay: Replay<'_, 'h>) -> Verdict {
    let (is_long, is_very_long) = (case.answered.len() > LONG, case.answered.len() > VERY_LONG);

    // A search that fails names the property better than a proof does, but takes far longer.
    let paths = &replay.model.paths;
    let early_proof = || if is_long { proof::check(case, paths) } else { Ok(()) };
    let placed = match both(is_long, early_proof, || placement::guess(case, &replay.model)) {
        (Err(violation), _) => return Verdict::Broken(violation),
        (Ok(()), Some(Ok(()))) => return Verdict::Held,
        (Ok(()), placed) => placed,
    };
    if is_long && let Some(Err(complaint)) = placed {
        if case.is_certain(&complaint, &mut replay.model) {
            return Verdict::Broken(complaint.violation);
        }
        // At this length the other searches do better only by knowing of expiries and the reaper.
        if is_very_long && case.suspects.writes.len() == case.suspects.all.len() {
            return Verdict::Undecided(complaint.violation);
        }
    }

    let repaired = match (!is_very_long).then(|| repair::guess(case, &mut replay.model)) {
        Some(Ok(())) => return Verdict::Held,
        repaired => repaired.and_then(Result::err),
    };

    let efforts: &[_] =
        if is_very_long { &[Effort::Quick] } else { &[Effort::Quick, Effort::Thorough] };
    let mut complaints = Vec::new();
    for &effort in efforts {
        let (end, guess) = Backtrack::new(case, &mut replay, effort).run();
        let Err(complaint) = case.judge(&guess, &replay.model.paths) else { return Verdict::Held };
        let has_tried_all = (effort, end) == (Effort::Thorough, End::Exhausted);
        if has_tried_all || case.is_certain(&complaint, &mut replay.model) {
            return Verdict::Broken(complaint.violation);
        }
        complaints.push(complaint);
    }
    if !is_long && let Err(violation) = proof::check(case, &replay.model.paths) {
        return Verdict::Broken(violation);
    }

    // Where the best guess ends is most likely what is wrong with the history.
    let furthest = complaints.into_iter().chain(repaired).max_by_key(|it| it.during.end);
    match furthest.expect("backtracking has complained") {
        it if case.is_certain(&it, &mut replay.model) => Verdict::Broken(it.violation),
        it => Verdict::Undecided(it.violation),
    }
}

/// Does two jobs, if they are long then side by side.
fn both<A: Send, B>(
    are_long: bool,
    one: impl FnOnce() -> A + Send,
    other: impl FnOnce() -> B,
) -> (A, B) {
    if !are_long {
        return (one(), other());
    }
    std::thread::scope(|scope| {
        let (one, other) = (scope.spawn(one), other());
        (one.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), other)
    })
}

/// The paths whose nodes most likely decide the answer to a step.
fn paths_of(replay: &mut Replay, step: Step) -> Vec<PathId> {
    let (Some(op), paths) = (step.op(), &mut replay.model.paths) else { return Vec::new() };
    let op = &replay.traffic.ops[op];
    match (super::replay::inputs(op.request), op.request) {
        (inputs, _) if !inputs.is_empty() => {
            inputs.iter().map(|path| paths.id(path.bytes())).collect()
        }
        (_, Request::GetAllChildrenNumber { path }) => {
            let mut subtree = vec![paths.id(path.bytes())];
            subtree.extend(paths.children(subtree[0]));
            subtree.sort_unstable();
            subtree
        }
        _ => replay.model.ephemeral_paths(replay.traffic.connection(op).session).to_vec(),
    }
}
