//! Checks a history of clients alone, where unknown outcomes, expiries and the reaper's deletes
//! must be inferred.
//!
//! `suspects` lists what may have happened unseen, and `clues` what clients saw of it. From those,
//! three searches in turn guess the missing transactions:
//!
//! 1. `placement` knows only of writes, and is fast at any length.
//! 2. `repair` also knows of expiries and the reaper, and is for short histories.
//! 3. `search` runs on the model itself, and can try everything where there is little to try.
//!
//! A guess goes through the same replay as the servers' own list would. If that passes, the history
//! holds. If not, the guess may be at fault, so a violation is reported only with a proof that no
//! other would do: one from `proof`, or a search that has tried them all.

mod clues;
mod dice;
mod placement;
mod proof;
mod repair;
mod search;
mod silence;
mod sketch;
mod suspects;

use zoosim_wire::{Blob, Container, Request, Zxid};

use super::order::{self, Action, Step};
use super::replay::Replay;
use super::traffic::Traffic;
use super::{Complaint, replay_all};
use crate::model::{Model, PathId, Paths};
use crate::{Verdict, Violation};
use clues::Clues;
use proof::Prover;
use search::{Choice, Effort, End, Search};
use suspects::Suspects;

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
    let (mut replay, is_long) = (Replay::new(traffic), answered.len() > LONG);
    let gather = || {
        let suspects = Suspects::list(traffic, &mut replay.model.paths);
        let is_complete = suspects.all.is_empty() && !traffic.history.settings.reconfig_enabled;
        (!is_complete)
            .then(|| (suspects, Clues::gather(traffic, answered, &mut replay.model.paths)))
    };
    let (suspects, clues) = match both(is_long, plain_checks, gather) {
        (Err(violation), _) => return Verdict::Broken(violation),
        (Ok(()), None) => return super::verdict(replay_all(traffic, answered)),
        (Ok(()), Some(gathered)) => gathered,
    };
    let certain = |complaint: &Complaint, model: &Model| {
        let (Complaint { paths: involved, during, .. }, paths) = (complaint, &model.paths);
        let is_sure = |text: &Blob| {
            paths.find(text.bytes()).is_none_or(|path| {
                path != model.config && !suspects.cast_doubt(path, during.start, during.end, paths)
            })
        };
        !involved.is_empty() && involved.iter().all(is_sure)
    };
    let prove = |paths: &Paths| {
        Prover { traffic, answered, suspects: &suspects, clues: &clues, paths }.check().err()
    };

    let judge =
        |paths: &Paths, choices: &[_]| replay_with(traffic, answered, &suspects, paths, choices);

    let mut complaint = None;
    let passes = |choices: &[_]| {
        complaint = judge(&replay.model.paths, choices).err();
        complaint.is_none()
    };
    // A search that fails names the property better than a proof does, but takes far longer.
    let paths = &replay.model.paths;
    let early_proof = || is_long.then(|| prove(paths)).flatten();
    let guess = || placement::succeeds(&replay, answered, &suspects, &clues, passes);
    match both(is_long, early_proof, guess) {
        (Some(violation), _) => return Verdict::Broken(violation),
        (None, true) => return Verdict::Held,
        (None, false) => {}
    }
    // Of a very long history the search makes more only by knowing of expiries and the reaper.
    let is_very_long = answered.len() > VERY_LONG;
    match complaint {
        Some(it) if is_long && certain(&it, &replay.model) => return Verdict::Broken(it.violation),
        Some(it) if is_very_long && suspects.writes.len() == suspects.all.len() => {
            return Verdict::Undecided(it.violation);
        }
        _ => {}
    }

    let repaired =
        (!is_very_long).then(|| repair::guess(&mut replay, answered, &suspects, &clues, judge));
    if let Some(Ok(())) = repaired {
        return Verdict::Held;
    }

    let efforts: &[_] =
        if is_very_long { &[Effort::Quick] } else { &[Effort::Quick, Effort::Thorough] };
    let mut complaints = Vec::new();
    for &effort in efforts {
        let (end, choices) = Search::new(&mut replay, answered, &suspects, &clues, effort).run();
        let Err(complaint) = judge(&replay.model.paths, &choices) else { return Verdict::Held };
        let has_tried_all = (effort, end) == (Effort::Thorough, End::Exhausted);
        if has_tried_all || certain(&complaint, &replay.model) {
            return Verdict::Broken(complaint.violation);
        }
        complaints.push(complaint);
    }
    if !is_long && let Some(violation) = prove(&replay.model.paths) {
        return Verdict::Broken(violation);
    }
    // Where the best guess ends is most likely what is wrong with the history.
    complaints.extend(repaired.and_then(Result::err));
    let furthest = complaints.into_iter().max_by_key(|complaint| complaint.during.end);
    match furthest.expect("the quick search has complained") {
        it if certain(&it, &replay.model) => Verdict::Broken(it.violation),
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

/// Replays the answered requests together with a guess.
fn replay_with(
    traffic: &Traffic,
    answered: &[Step],
    suspects: &Suspects,
    paths: &Paths,
    choices: &[(Zxid, Choice)],
) -> Result<(), Box<Complaint>> {
    let text = |&(_, choice): &(Zxid, Choice)| match choice {
        Choice::Reap(path) => paths.text(path),
        _ => Vec::new(),
    };
    let texts: Vec<Vec<u8>> = choices.iter().map(text).collect();
    let guessed = choices.iter().zip(&texts).filter_map(|(&(zxid, choice), path)| {
        let action = match choice {
            Choice::Nothing => None,
            Choice::Suspect(id) => suspects.all[id].action,
            Choice::Reap(_) => Some(Action::Reap { path }),
        };
        Some(Step { zxid, action: action? })
    });
    let steps = order::merge(answered, guessed.collect());
    replay_all(traffic, &steps)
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
