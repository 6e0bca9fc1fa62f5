//! Checks a history of clients alone, where unknown outcomes, expiries and the reaper's deletes
//! must be inferred.
//!
//! A search guesses the missing transactions, and the guess goes through the same replay as the
//! servers' own list would. If that passes, the history holds. If not, the guess may be at fault,
//! so a violation is reported only with a proof that no other guess would do.

mod clues;
mod proof;
mod search;
mod silence;
mod sketch;
mod suspects;

use zoosim_wire::{Blob, Container, Request, Zxid};

use super::order::{self, Action, Step};
use super::replay::Replay;
use super::traffic::Traffic;
use super::{Complaint, replay_all};
use crate::Verdict;
use crate::model::{PathId, Paths};
use clues::Clues;
use proof::Prover;
use search::{Choice, Effort, End, Search};
use suspects::Suspects;

/// Further attempts are made while they replay no more than this many steps in all.
const RETRY_STEPS: usize = 1_000_000;
const MAX_RETRIES: usize = 16;

/// `answered` are the requests that got a reply, in order.
pub fn check<'h>(traffic: &Traffic<'h>, answered: &[Step<'h>]) -> Verdict {
    let mut replay = Replay::new(traffic);
    let suspects = Suspects::list(traffic, &mut replay.model.paths);
    if suspects.all.is_empty() && !traffic.history.settings.reconfig_enabled {
        return super::verdict(replay_all(traffic, answered));
    }
    let clues = Clues::gather(traffic, answered, &mut replay.model.paths);
    let retries = (RETRY_STEPS / answered.len().max(1)).min(MAX_RETRIES);
    let mut efforts = [Effort::Quick { attempt: 0 }, Effort::Thorough]
        .into_iter()
        .chain((1..=retries).map(|attempt| Effort::Quick { attempt }));
    let mut obstacle = None;
    let verdict = efforts.find_map(|effort| {
        let (end, choices) = Search::new(&mut replay, answered, &suspects, &clues, effort).run();
        let paths = &replay.model.paths;
        let Err(complaint) = judge(traffic, answered, &suspects, paths, &choices) else {
            return Some(Verdict::Held);
        };
        let Complaint { violation, paths: involved, during } = *complaint;
        let certain = |text: &Blob| {
            paths.find(text.bytes()).is_none_or(|path| {
                path != replay.model.config
                    && !suspects.cast_doubt(path, during.start, during.end, paths)
            })
        };
        let exhausted = (effort, end) == (Effort::Thorough, End::Exhausted);
        if exhausted || !involved.is_empty() && involved.iter().all(certain) {
            return Some(Verdict::Broken(violation));
        }
        obstacle.get_or_insert(violation);
        let prover = Prover { traffic, suspects: &suspects, clues: &clues, paths };
        (effort == Effort::Thorough).then(|| prover.check().err().map(Verdict::Broken)).flatten()
    });
    verdict.or(obstacle.map(Verdict::Undecided)).expect("each attempt ends in one or the other")
}

/// Replays the answered requests together with a guess.
fn judge(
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
    let mut steps = answered.to_vec();
    steps.extend(choices.iter().zip(&texts).filter_map(|(&(zxid, choice), path)| {
        let action = match choice {
            Choice::Nothing => None,
            Choice::Suspect(id) => suspects.all[id].action,
            Choice::Reap(_) => Some(Action::Reap { path }),
        };
        Some(Step { zxid, action: action? })
    }));
    order::sort(&mut steps);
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
